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
    """A description of a camera's frames, and of how the GPU turns them into a model's input.

    Pass it to `load` as `image=`. The model then takes frames of any size, as uint8 arrays, `GCTensor`s or `Frame`s.

    - `format` says how a frame is stored. Arrays have OpenCV's shapes: (h, w, 3) for "rgb" and "bgr"; (h, w, 4) for
      "rgba" and "bgra", whose alpha is not read; (h, w) for "gray"; (h * 3 / 2, w) for "nv12", "nv21" and "i420"; and
      (h, w, 2) for "yuyv" and "uyvy".
    - `yuv` is the colour standard of a YUV format: "bt601" (as in OpenCV), "bt709", "bt601-full" or "bt709-full". The
      first two have the limited range, in which luma below 16 counts as 16.
    - `fit` says how a frame gets the input's size: "stretch", "letterbox" (centred, on whole pixels) or "crop" (the
      centre).
    - `fill` is the pixel beside a letterbox and outside the frame: one number from 0 to 255, or three.
    - `antialias` resizes as Pillow's bilinear filter does, and shrinks a side at most 2,048 times, or a region 64
      times. Without it, resizing is bilinear as in `cv2.resize`.
    - `scale`, `mean` and `std` give the model `(pixel / 255 * scale - mean) / std`, quantized if its input is. `mean`
      and `std` are one number or three. If all three are left out, the model's metadata decides. Without metadata, a
      float input gets values from 0 to 1, a uint8 input the pixels, and an int8 input the pixels less 128.
    - `bgr` says whether the model takes blue first, whatever the `format`. By default its metadata decides, or else it
      takes red first.

    `fill`, `mean` and `std` are in the model's channel order.
    """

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
        """Return the 2x3 matrix that `fit` uses, which maps the model's pixel (x, y) to the frame's.

        `frame` and `model` are the two sizes as (height, width). Use the matrix to map a detection back to the frame.
        """
        require(len(frame) == len(model) == 2, f"give both sizes as (height, width), not {frame} and {model}")
        frame, model = (tuple(require_whole(side, "a side", 1) for side in size) for size in (frame, model))
        return fitted_region(self.fit, frame, model).astype(F32)

    def frame_shape(self) -> tuple[int | None, ...]:
        """Return the shape of a frame's array in this format, with None for the two sizes that may vary."""
        return (None, None, CHANNELS[self.format]) if self.format in CHANNELS else (None, None)
