"""`ImageInput`: what a camera gives, and how it becomes a model's input."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, get_args

import numpy as np

from ..core.errors import require
from ..core.pictures import CHANNELS, YUV_NAMES, FrameFormat
from ..core.regions import Fit, fitted_region
from ..core.types import F32, Shape, convert, require_finite, require_whole


@dataclass(frozen=True)
class ImageInput:
    """A value is `(pixel / 255 * scale - mean) / std`. That, and the pixel `fill`, are in the model's channel order."""

    format: FrameFormat = "rgb"
    _: KW_ONLY
    yuv: str = "bt601"
    fit: Fit = "stretch"
    fill: Any = 0
    antialias: bool = False
    scale: float | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool | None = None

    def __post_init__(self) -> None:
        for name, choices in (("format", get_args(FrameFormat)), ("yuv", YUV_NAMES), ("fit", get_args(Fit))):
            value = getattr(self, name)
            require(value in choices, f"{name} is {value!r}; choose from {', '.join(choices)}")
        for name in ("fill", "mean", "std"):
            if getattr(self, name) is not None:
                numbers = convert(getattr(self, name), np.dtype(float), name).ravel()
                object.__setattr__(self, name, tuple(numbers.tolist()))
        is_pixel = len(self.fill or ()) in (1, 3) and all(level in range(256) for level in self.fill)
        require(is_pixel, f"fill is {self.fill}; give one or three whole numbers from 0 to 255")
        if self.scale is not None:
            require_finite(self.scale, "scale")
        require(all(map(math.isfinite, (*(self.mean or ()), *(self.std or ())))), "mean and std must be finite")
        require(all(self.std or ()), f"std {self.std} must not be zero")

    def region(self, frame: Shape, model: Shape) -> np.ndarray:
        """The 2x3 matrix that `fit` uses, from the model's pixel (x, y) to the frame's. Sizes are (height, width)."""
        require(len(frame) == len(model) == 2, f"give both sizes as (height, width), not {frame} and {model}")
        frame, model = (tuple(require_whole(side, "a side", 1) for side in size) for size in (frame, model))
        return fitted_region(self.fit, frame, model).astype(F32)

    def frame_shape(self) -> tuple[int | None, ...]:
        return (None, None, CHANNELS[self.format]) if self.format in CHANNELS else (None, None)
