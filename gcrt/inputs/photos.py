"""Reading image files, with Pillow."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import GCError, InvalidArgumentError, require

if TYPE_CHECKING:
    from PIL import Image

_TIFF_BITS_PER_SAMPLE = 258


def read_photo(path: str | PathLike[str]) -> np.ndarray:
    """Return the picture in an image file as RGB bytes of shape (height, width, 3), for an `ImageInput("rgb")`.

    The picture is read as a viewer shows it: it is turned upright by its EXIF tag, 16-bit pixels are scaled to 8 bits,
    and anything transparent lies on white. A file that cannot be read raises `InvalidArgumentError`.
    """
    return np.array(open_photo(path).convert("RGB"))


def open_photo(path: str | PathLike[str]) -> "Image.Image":
    """Open an image file as a viewer shows it: upright, 8-bit, and with anything transparent on white."""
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
    """Return the value that white has in the file's pixels."""
    is_16_bit = file.mode.startswith("I;16") or (file.mode == "I" and file.format in ("PNG", "PPM"))
    if is_16_bit:
        bits = getattr(file, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))
        return (1 << bits[0]) - 1
    require(
        file.mode not in ("I", "F"),
        "an image of 32-bit, signed or floating-point pixels has no fixed range; save its values as a .npy file",
    )
    return 255
