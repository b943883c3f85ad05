"""The input and the outputs that tools/fetch_models.py has recorded beside a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def recorded_input(model: Path) -> NDArray[np.float32]:
    return np.array(np.load(model.with_suffix(".io.npz"))["input_0"])


def check_outputs(model: Path, outputs: Sequence[NDArray[np.float32]], way: str) -> None:
    """Fail unless these are the recorded outputs, to a relative error of 1e-4 in the L2 norm."""
    recording = np.load(model.with_suffix(".io.npz"))
    expected = [recording[name] for name in recording if name.startswith("output")]
    for got, want in zip(outputs, expected, strict=True):
        assert got.shape == want.shape
        assert np.linalg.norm(got - want) <= 1e-4 * np.linalg.norm(want), f"{model.name} is wrong through {way}"
    print(f"{model.name} is right through {way}")
