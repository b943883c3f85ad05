"""Conversions between typed scalars and cells, the unsigned numbers that hold their bits in memory."""

from collections.abc import Sequence

import numpy as np

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def bits(data: np.ndarray) -> np.ndarray:
    """Returns the bits of each scalar, as unsigned numbers of 32 bits or more."""
    unsigned = data.view(_UNSIGNED[data.itemsize])
    return unsigned.astype(np.uint32) if data.itemsize < 4 else unsigned


def typed(cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns the scalars of this type that `cells` hold."""
    if dtype.kind == "b":
        return cells != 0
    return cells.astype(_UNSIGNED[dtype.itemsize], copy=False).view(dtype)


def encoded(codes: np.ndarray, floats: np.ndarray, integers: np.ndarray) -> np.ndarray:
    """Returns the cells of scalars whose types are `codes`, each taken from `floats` or `integers` as suits it."""
    cells = np.zeros(len(codes), np.uint64)
    for code in np.unique(codes):
        dtype = np.dtype(code)
        with np.errstate(all="ignore"):
            cells = np.where(codes == code, bits((floats if dtype.kind == "f" else integers).astype(dtype)), cells)
    return cells


def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the rows of all `parts`. A part with one column is repeated to the width of the others."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate([part if part.shape[1] == width else part.repeat(width, 1) for part in parts])
