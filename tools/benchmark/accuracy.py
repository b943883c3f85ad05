"""How far a runtime's results are from the expected ones."""

from collections.abc import Iterable

import numpy as np


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    got, want = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def worst_error(got: Iterable[np.ndarray], want: Iterable[np.ndarray]) -> float:
    return float(np.max(list(map(relative_error, got, want))))  # Python's max would pass over a NaN
