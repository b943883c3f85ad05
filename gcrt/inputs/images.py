"""A photo as a model's input."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ..compiled.config import GraphConfig
from ..compiled.declaration import TensorDescription
from ..compiler.builder import Builder
from ..compiler.compiling import compile_graph
from ..core.errors import GCError, InvalidArgumentError, require
from ..core.symbols import Symbols
from ..core.types import U8, Spec
from ..executor.plan import Plan
from ..runtime.scheduler import GCScheduler
from ..segments.assumptions import OpenAxis, open_shape
from .image_input import ImageInput
from .pictures import PictureInput, not_a_picture

if TYPE_CHECKING:
    from PIL import Image

_TIFF_BITS_PER_SAMPLE = 258
_FITTED = {"stretch": "stretched", "letterbox": "letterboxed", "crop": "cropped"}


def read_image(path: str | PathLike[str], info: TensorDescription, options: ImageInput | None = None) -> np.ndarray:
    """The image, upright, resized and laid out for the input `info`, as an `ImageInput` with `antialias` does it."""
    options = options or ImageInput(antialias=True)
    taken = _one_picture(info, options)
    photo = open_photo(path)
    is_grey = photo.mode == "L"
    pixels = np.asarray(photo if is_grey else photo.convert("RGB"))
    camera = replace(options, format="gray" if is_grey else "rgb")

    b = Builder(name="the photo")
    symbols = b.graph.symbols = Symbols()  # with its size open, one shader serves every photo
    _, shape = open_shape(pixels, [OpenAxis(), OpenAxis(), None], symbols)
    b.graph.add_output(taken.from_frame(b, camera, b.input("photo", Spec(shape, U8)), None))
    scheduler = GCScheduler.get()
    (values,) = Plan(scheduler, compile_graph(b.graph, scheduler.device, GraphConfig())).run([pixels])
    return values


def describe_preparation(info: TensorDescription, options: ImageInput) -> str:
    """What `read_image` does, in one line."""
    _, _, channels, height, width, is_bgr, normalization = _one_picture(info, options)
    colours = "grey" if channels == 1 else "BGR" if is_bgr else "RGB"
    size = f"{_FITTED[options.fit]} to {width or 'its width'} x {height or 'its height'}"
    if normalization:
        values = f"{normalization}{'' if info.dtype.kind == 'f' else ', then quantized'}"
    else:
        values = f"pixels {'less 128' if info.dtype == np.int8 else 'as they are'}, with no scale, mean or std"
    return f"{colours}, {size if width or height else 'at its own size'}; {values}"


def _one_picture(info: TensorDescription, options: ImageInput) -> PictureInput:
    taken = PictureInput.of(info, options)
    if isinstance(taken.batch, int) and taken.batch != 1:
        raise not_a_picture(info)
    return taken


def open_photo(path: str | PathLike[str]) -> "Image.Image":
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
