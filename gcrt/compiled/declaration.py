"""What a model's file says of itself: all that a caller can see of a model without running it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import printable
from ..runtime.quantization_info import QuantizationInfo


@dataclass(frozen=True)
class PixelConvention:
    """How a file's metadata says to scale pixels from 0 to 255: the input takes `(pixel - mean) / std`."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False


@dataclass(frozen=True)
class TensorDescription:
    """An input or an output of a model, as its file declares it.

    In `shape`, a size that varies is None or a name. The whole shape is None if even the rank is unknown. `dtype` is a
    NumPy type. `quantization` gives the scale and the zero point of integers, where the file has them.
    """

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: np.dtype
    quantization: QuantizationInfo | None = None
    pixels: PixelConvention = field(default=PixelConvention(), repr=False)

    @property
    def is_static(self) -> bool:
        """Whether every size of the shape is a fixed number."""
        return self.shape is not None and all(isinstance(n, int) for n in self.shape)

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if n is None else str(n) for n in self.shape)
        return printable(f"{self.name}: {self.dtype}[{sizes}]")


Ends = tuple[tuple[TensorDescription, ...], tuple[TensorDescription, ...]]  # inputs and outputs


class FrameInput(NamedTuple):
    """An input that takes a camera's frames."""

    picture: TensorDescription  # the file's own input
    batch: int | None  # how many regions a run must give; None for any number


class Declaration(NamedTuple):
    """A model's interface and metadata. `Importer` has the same fields, and explains them."""

    inputs: tuple[TensorDescription, ...]
    outputs: tuple[TensorDescription, ...]
    unused_inputs: tuple[str, ...]
    is_resizable: bool
    has_variables: bool
    metadata: Mapping[str, str | bytes]
    header: Mapping[str, Any]
    signatures: tuple[str, ...]
    input_aliases: Mapping[str, str]
    output_aliases: Mapping[str, str]
    frames: tuple[FrameInput, ...]
