"""How an input of a model takes a picture: its layout, its channel order, and the numbers that pixels become."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..compiled.declaration import TensorDescription
from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..core.errors import InvalidArgumentError, require
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from ..core.pictures import Yuv
from ..core.types import F32
from ..kernels.vision.colour import Sampling
from ..layers.vision import frames
from .image_input import ImageInput


@dataclass(frozen=True)
class Normalization:
    """The formula `(pixel / 255 * scale - mean) / std`. `source` tells the user where its numbers came from."""

    source: str
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @staticmethod
    def of(info: TensorDescription, options: ImageInput) -> "Normalization | None":
        """Choose the formula for an input. Return None if the input takes the pixels as they are."""
        takes_reals = info.dtype.kind == "f" or _encoding(info) is not None
        if (options.scale, options.mean, options.std) != (None, None, None):
            require(takes_reals, f"{info} takes pixels as they are; leave out scale, mean and std")
            scale = 1.0 if options.scale is None else options.scale
            return Normalization("as given", scale, options.mean or (0.0,), options.std or (1.0,))
        if takes_reals and info.pixels.mean:
            return Normalization("as the model's metadata says", 255, info.pixels.mean, info.pixels.std)
        if takes_reals and info.dtype.itemsize > 1:
            return Normalization("by default: give the scale, mean and std of the model's training if they differ")
        return None

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"scale {self.scale:g}, mean {mean} and std {std}, {self.source}"


class PictureInput(NamedTuple):
    """An input of a model that takes pictures, with the layout and the values that it expects."""

    info: TensorDescription
    channels_last: bool
    channels: int
    height: int | None  # None where the model leaves it open
    width: int | None
    is_bgr: bool
    normalization: Normalization | None

    @staticmethod
    def of(info: TensorDescription, options: ImageInput) -> "PictureInput":
        channels_last, channels, height, width = _geometry(info)
        normalization = Normalization.of(info, options)
        if normalization:
            lengths = {len(normalization.mean), len(normalization.std)}
            wanted = "one value each" if channels == 1 else f"1 or {channels} values"
            require(lengths <= {1, channels}, f"mean and std need {wanted} for {info}")
        is_bgr = channels == 3 and (info.pixels.bgr if options.bgr is None else options.bgr)
        return PictureInput(info, channels_last, channels, height, width, is_bgr, normalization)

    @property
    def has_batch(self) -> bool:
        return len(self.info.shape or ()) == 3 + _has_channels(self.info)

    @property
    def batch(self) -> int | str | None:
        """The number of pictures that the input takes, as the file declares it."""
        return (self.info.shape or ())[0] if self.has_batch else 1

    def from_frame(self, b: Builder, camera: ImageInput, frame: Tensor, regions: Tensor | None) -> Tensor:
        """Add the nodes that make the input from a frame. A side that the model leaves open is the frame's."""
        planes = frames.planes_of(b, frame, camera.format, self.is_bgr)
        shape = (self.height or planes.size[0], self.width or planes.size[1], self.channels)
        yuv = Yuv.named(camera.yuv) if planes.is_yuv else None
        sampling = Sampling(yuv, camera.antialias, regions is not None, (camera.fill * 3)[:3], self.is_bgr)
        if regions is None:
            return self.from_pixels(b, frames.fitted(b, planes, camera.fit, shape, sampling))
        return self.from_pixels(b, frames.sampled(b, planes, regions, shape, sampling))

    def from_pixels(self, b: Builder, pictures: Tensor) -> Tensor:
        """Turn pictures (N, H, W, C), whose floats are whole numbers, into the input's values and layout."""
        values = self._values(b, pictures)
        if not _has_channels(self.info):
            values = b.squeeze(values, [3])
        elif not self.channels_last:
            values = b.move_axis(values, 3, 1)
        return values if self.has_batch else b.squeeze(values, [0])

    def _values(self, b: Builder, pictures: Tensor) -> Tensor:
        dtype, encoding, normalization = self.info.dtype, _encoding(self.info), self.normalization
        if normalization is None:
            return b.map(lambda pixel: (pixel - (128 if dtype == np.int8 else 0)).cast(dtype), pictures)

        # The pixel's distance from the mean is exact where it is small, so a value near 0 keeps its digits
        unit = normalization.scale / 255
        if unit:
            centres, factors = np.divide(normalization.mean, unit), unit / np.array(normalization.std)
        else:
            pictures = b.map(lambda pixel: pixel * 0, pictures)
            centres, factors = np.array(normalization.mean), 1 / np.array(normalization.std)

        def normalized(pixel: Formula, centre: Formula, factor: Formula) -> Formula:
            value = (pixel - centre) * factor
            return encoding.quantize(value) if encoding else value.cast(dtype)

        return b.map(normalized, pictures, constant(centres, F32), constant(factors, F32))


def _encoding(info: TensorDescription) -> Encoding | None:
    if info.quantization is None or len(info.quantization.scale()) != 1:
        return None
    uniform = info.quantization.uniform()
    return Encoding(uniform.scale, uniform.offset, info.dtype)


def _has_channels(info: TensorDescription) -> bool:
    """Tell whether the input has an axis of channels, which (H, W) and (N, H, W) lack."""
    shape = info.shape or ()
    if len(shape) == 3:
        return shape[0] == 3 or shape[2] in (1, 3)
    return len(shape) == 4


def _geometry(info: TensorDescription) -> tuple[bool, int, int | None, int | None]:
    """Return whether channels come last, their number, and the height and width where the model fixes them."""
    sizes = [n if isinstance(n, int) else None for n in info.shape or ()]
    if len(sizes) in (2, 3) and not _has_channels(info):
        sizes.insert(-2, 1)
    if len(sizes) in (3, 4):
        for count in (3, 1):
            if sizes[-3] == count:
                return False, count, sizes[-2], sizes[-1]
            if sizes[-1] == count:
                return True, count, sizes[-3], sizes[-2]
    raise not_a_picture(info)


def not_a_picture(info: TensorDescription) -> InvalidArgumentError:
    return InvalidArgumentError(f"the input {info} is not one image of 1 or 3 channels; pass its array, or a .npy file")
