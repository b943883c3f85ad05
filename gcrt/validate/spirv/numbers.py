"""Numbers as a user gives them, for a uniform or a constant."""

import re
from typing import Any

import numpy as np

from ...core.errors import InvalidArgumentError, require
from .cells import encoded
from .types import Type


def numbers_of(what: str, value: Any) -> np.ndarray:
    """Returns a user's number, sequence or text such as "8,8" as a flat array. `what` names it in an error."""
    if isinstance(value, str):
        value = [{"true": "1", "false": "0"}.get(part.lower(), part) for part in re.split(r"\s*,\s*", value.strip())]
    try:
        return np.array([_number(part) for part in np.ravel(value)], np.float64)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{what} takes numbers, not {value!r}") from None


def cells_of(what: str, value: Any, held: Type) -> np.ndarray:
    """Returns the cells of a user's value as the type `held`, and refuses a value that does not fit."""
    numbers = numbers_of(what, value)
    codes = held.codes[:, 0]
    require(len(numbers) == len(codes), f"{what} takes {len(codes)} numbers, not {len(numbers)}")
    for number, dtype in zip(numbers, map(np.dtype, codes)):
        if dtype.kind in "iu":
            span = np.iinfo(dtype.name)
            fits = number.is_integer() and span.min <= number <= span.max
            require(fits, f"{what} is a {8 * dtype.itemsize}-bit int or uint, and cannot hold {value!r}")
    return encoded(codes, numbers, numbers)


def _number(part: Any) -> float:
    if isinstance(part, str) and re.fullmatch(r"-?(0x[0-9a-f]+|\d+)u?", part, re.IGNORECASE):
        return int(part.rstrip("uU"), 16 if "x" in part.lower() else 10)
    return float(part)
