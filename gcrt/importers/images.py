"""A photo as a model's input."""

import math
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, require
from ..core.fixed_point import Encoding
from ..core.formula import Formula
from .importer import TensorDescription

if TYPE_CHECKING:
    from PIL import Image

_TIFF_BITS_PER_SAMPLE = 258


@dataclass(frozen=True)
class ImageOptions:
    """An input is `(pixel / 255 * scale - mean) / std`, with `mean` and `std` in the model's channel order.

    Where none of the three is given, the model's metadata decides, as it does for a `bgr` of None.
    """

    scale: float | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool | None = None
    crop: bool = False

    def __post_init__(self) -> None:
        numbers = (self.scale or 0, *(self.mean or ()), *(self.std or ()))
        require(all(map(math.isfinite, numbers)), "scale, mean and std must be finite")
        require(all(self.std or ()), f"std {self.std} must not be zero")


@dataclass(frozen=True)
class Normalization:
    """`(pixel / 255 * scale - mean) / std`, and who said so."""

    source: str
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @staticmethod
    def of(info: TensorDescription, options: ImageOptions) -> "Normalization | None":
        """None for an input that takes the pixels as they are."""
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


def read_image(path: str | PathLike[str], info: TensorDescription, options: ImageOptions | None = None) -> np.ndarray:
    """The image, upright, resized and laid out for the input `info`."""
    from PIL import Image, ImageOps

    options = options or ImageOptions()
    channels_last, channels, height, width = _geometry(info)
    image = _open(path).convert("L" if channels == 1 else "RGB")
    width, height = width or image.width, height or image.height
    if options.crop:
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    else:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image).reshape(height, width, channels)
    if _is_bgr(info, options):
        pixels = pixels[..., ::-1]

    values = _values(pixels, info, Normalization.of(info, options))
    values = (values if channels_last else values.transpose(2, 0, 1)).astype(info.dtype, order="C")
    assert info.shape is not None
    shape = (1, *values.shape) if _has_channels(info) else (1, height, width)
    return values.reshape(shape[-len(info.shape) :])


def describe_preparation(info: TensorDescription, options: ImageOptions) -> str:
    """What `read_image` does, in one line."""
    _, channels, height, width = _geometry(info)
    colours = "grey" if channels == 1 else "BGR" if _is_bgr(info, options) else "RGB"
    size = f"{'cropped' if options.crop else 'stretched'} to {width or 'its width'} x {height or 'its height'}"
    if normalization := Normalization.of(info, options):
        values = f"{normalization}{'' if info.dtype.kind == 'f' else ', then quantized'}"
    else:
        values = f"pixels {'less 128' if info.dtype == np.int8 else 'as they are'}, with no scale, mean or std"
    return f"{colours}, {size if width or height else 'at its own size'}; {values}"


def _values(pixels: np.ndarray, info: TensorDescription, normalization: Normalization | None) -> np.ndarray:
    """From (H, W, C) bytes to the input's numbers."""
    if normalization is None:
        return pixels.astype(np.int16) - (128 if info.dtype == np.int8 else 0)
    channels = pixels.shape[-1]
    mean = normalization.mean
    std = normalization.std
    require({len(mean), len(std)} <= {1, channels}, f"mean and std need 1 or {channels} values for {info}")
    reals = (pixels * (normalization.scale / 255) - mean) / std
    encoding = _encoding(info)
    return encoding.quantize(Formula.input()).evaluate(reals) if encoding else reals


def _encoding(info: TensorDescription) -> Encoding | None:
    if info.quantization is None or len(info.quantization.scale()) != 1:
        return None
    uniform = info.quantization.uniform()
    return Encoding(uniform.scale, uniform.offset, info.dtype)


def _is_bgr(info: TensorDescription, options: ImageOptions) -> bool:
    return info.pixels.bgr if options.bgr is None else options.bgr


def _has_channels(info: TensorDescription) -> bool:
    """False for (H, W) and (N, H, W)."""
    shape = info.shape or ()
    if len(shape) == 3:
        return shape[0] == 3 or shape[2] in (1, 3)
    return len(shape) == 4


def _geometry(info: TensorDescription) -> tuple[bool, int, int | None, int | None]:
    """Whether channels come last, how many there are, and the height and width where the model fixes them."""
    sizes = [n if isinstance(n, int) else None for n in info.shape or ()]
    if len(sizes) in (2, 3) and not _has_channels(info):
        sizes.insert(-2, 1)
    if len(sizes) in (3, 4) and sizes[:-3] in ([], [1], [None]):
        for count in (3, 1):
            if sizes[-3] == count:
                return False, count, sizes[-2], sizes[-1]
            if sizes[-1] == count:
                return True, count, sizes[-3], sizes[-2]
    raise InvalidArgumentError(f"the input {info} is not one image of 1 or 3 channels; pass a .npy file instead")


def _open(path: str | PathLike[str]) -> "Image.Image":
    """The picture as a viewer shows it: upright, 8-bit, and with anything transparent on white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            white = _white_level(file)
            image = ImageOps.exif_transpose(file)
    except GCError:
        raise
    except Exception as error:  # each of Pillow's decoders has errors of its own for a damaged file
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgumentError(f"cannot read the image: {reason}; inputs are images, .npy or .npz files") from None
    if white > 255:  # Pillow would clip such a picture rather than scale it
        image = Image.fromarray(np.rint(np.asarray(image) * (255 / white)).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _white_level(file: "Image.Image") -> int:
    is_16_bit = file.mode.startswith("I;16") or (file.mode == "I" and file.format in ("PNG", "PPM"))
    if is_16_bit:
        bits = getattr(file, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))
        return (1 << bits[0]) - 1
    require(
        file.mode not in ("I", "F"),
        "an image of 32-bit, signed or floating-point pixels has no fixed range; save its values as a .npy file",
    )
    return 255
