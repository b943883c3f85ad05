"""The values of the checked run.

A value is `(data, poison, basis)`, a plain tuple for speed:

- `data` has a row per scalar and a column per invocation, or one column if all invocations agree.
- `poison` is None, or broadcasts against `data`: 0 where a scalar is sound, else the number of the hazard that spoilt
  it. A hazard is reported only when its poison decides something, so computing garbage and dropping it is fine.
- `basis` says what the value rests on, as a sum of the flags below.
"""

import mmap
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..spirv.cells import bits, stack

Poison = np.ndarray | None
Value = tuple[np.ndarray, Poison, int]

INVENTED = 1  # data or a uniform that the validator made up
LOOSE = 2  # a made-up value whose range the shader has not narrowed, so it may break what callers promise
SCATTERED = 4  # a made-up value that differs from invocation to invocation
GROUPS = 8  # the number of work groups
CONSTANT = 16  # a specialization constant that the validator made up
LENGTH = 32  # a made-up length that the shader has asked for
TIED = 64  # a length that the user has tied to made-up uniforms
COVERED = 128  # a real length that an invented launch was made to get past
MEASURES = [256 << k for k in range(48)]  # one of these goes with LENGTH, and tells which array or image was measured

NEVER_WRITTEN = -1  # poison in memory; a load turns it into a hazard


def sparse_zeros(count: int, dtype: DTypeLike) -> np.ndarray:
    """Returns zeros of which only the touched pages take memory. NumPy itself would ask for huge pages."""
    if count < 1 << 16:
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype)


def worst(poisons: Iterable[Poison]) -> Poison:
    """Returns the poison of an element-wise result."""
    result = None
    for poison in poisons:
        if poison is not None:
            result = poison if result is None else np.maximum(result, poison)
    return result


def rows(value: Value, chosen: slice | list[int]) -> Value:
    """Returns the chosen scalars of a value."""
    data, poison, basis = value
    return data[chosen], poison if poison is None or len(poison) == 1 else poison[chosen], basis


def join(values: Sequence[Value], dtype: np.dtype) -> Value:
    """Returns one value with the scalars of all `values`."""
    data = stack([part if part.dtype == dtype else bits(part).astype(dtype, copy=False) for part, _, _ in values])
    basis, poison = 0, None
    for value in values:
        basis |= value[2]
    if any(value[1] is not None for value in values):
        poisons = ((len(part), np.zeros((1, 1), np.int32) if p is None else p) for part, p, _ in values)
        poison = stack([np.broadcast_to(p, (count, p.shape[1])) for count, p in poisons])
    return data, poison, basis


def choose(condition: np.ndarray, a: Value, b: Value) -> Value:
    """Returns `a` where `condition` holds, and `b` elsewhere."""
    a_data, a_poison, a_basis = a
    b_data, b_poison, b_basis = b
    poison = None
    if a_poison is not None or b_poison is not None:
        poison = np.where(condition, 0 if a_poison is None else a_poison, 0 if b_poison is None else b_poison)
    return np.where(condition, a_data, b_data), poison, a_basis | b_basis
