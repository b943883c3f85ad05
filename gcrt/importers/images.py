"""A photo as a model's input."""

import math
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InvalidArgumentError, require
from .importer import TensorDescription

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class ImageOptions:
    """A float input is `(pixel / 255 * scale - mean) / std`, with `mean` and `std` in the model's channel order."""

    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    crop: bool = False

    def __post_init__(self) -> None:
        require(all(map(math.isfinite, (self.scale, *self.mean, *self.std))), "scale, mean and std must be finite")
        require(all(self.std), f"std {self.std} must not be zero")


def read_image(path: str | PathLike[str], info: TensorDescription, options: ImageOptions | None = None) -> np.ndarray:
    """The image, upright, resized and laid out for the input `info`. An 8-bit input takes the pixels as they are."""
    from PIL import Image, ImageOps

    options = options or ImageOptions()
    channels_last, channels, height, width = _geometry(info)
    image = _open(path).convert("L" if channels == 1 else "RGB")
    size = (width or image.width, height or image.height)
    image = (
        ImageOps.fit(image, size, Image.Resampling.BILINEAR)
        if options.crop
        else image.resize(size, Image.Resampling.BILINEAR)
    )
    pixels = np.asarray(image).reshape(size[1], size[0], channels)[..., :: -1 if options.bgr else 1]
    if info.dtype.kind == "f":
        require(
            {len(options.mean), len(options.std)} <= {1, channels},
            f"mean and std need 1 or {channels} values for {info}",
        )
        pixels = (pixels * (options.scale / 255) - options.mean) / options.std
    else:
        plain = ImageOptions(bgr=options.bgr, crop=options.crop)
        require(options == plain, f"{info} takes pixels as they are; leave out scale, mean and std")
        pixels = pixels.astype(np.int16) - 128 * (info.dtype == np.int8)
    pixels = (pixels if channels_last else pixels.transpose(2, 0, 1)).astype(info.dtype, order="C")
    assert info.shape is not None
    shape = (1, *pixels.shape)
    return pixels.reshape(
        shape[-len(info.shape) :] if _has_channels(info) else (1, size[1], size[0])[-len(info.shape) :]
    )


def _has_channels(info: TensorDescription) -> bool:
    """False for (H, W) and (N, H, W)."""
    shape = info.shape or ()
    return len(shape) == 4 or (len(shape) == 3 and 3 in (shape[0], shape[2])) or (len(shape) == 3 and shape[2] == 1)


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
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgumentError(f"cannot read the image: {reason}; inputs are images, .npy or .npz files") from None
    require(image.mode != "F", "a floating-point image has no fixed range; save its values as a .npy file")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
