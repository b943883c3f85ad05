"""Turns an image file into a model's input, on the GPU."""

from dataclasses import replace
from os import PathLike

import numpy as np

from ..compiled.config import GraphConfig
from ..compiled.declaration import TensorDescription
from ..compiler.builder import Builder
from ..compiler.compiling import compile_graph
from ..core.symbols import Symbols
from ..core.types import U8, Spec
from ..executor.plan import Plan
from ..runtime.scheduler import GCScheduler
from ..segments.assumptions import OpenAxis, open_shape
from .image_input import ImageInput
from .photos import open_photo
from .pictures import PictureInput, not_a_picture

_FITTED = {"stretch": "stretched", "letterbox": "letterboxed", "crop": "cropped"}


def read_image(path: str | PathLike[str], info: TensorDescription, options: ImageInput | None = None) -> np.ndarray:
    """Read an image file, and prepare it for the input `info` as `options` say. The file decides the format."""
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
    """Say in one line what `read_image` does."""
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
