"""Options that several commands share."""

import functools
import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from ..compiled.config import PRECISIONS, GraphConfig
from ..core.types import Shape
from ..gl.discovery import KINDS
from ..gl.limits import PROFILES
from ..inputs.image_input import ImageInput
from ..runtime.scheduler import GCScheduler

Command = Callable[..., Any]
Numbers = tuple[float, ...] | None


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, option: option(f), reversed(options), command)


device_choice = stacked(
    click.option(
        "--device",
        metavar="INDEX|NAME",
        help="The GPU to use, by its number or name in `gcrt info`. [env: GCRT_DEVICE]",
    ),
    click.option(
        "--context", type=click.Choice(list(KINDS)), help="The kind of OpenGL context to open. [env: GCRT_CONTEXT]"
    ),
    click.option(
        "--limits",
        type=click.Choice(list(PROFILES)),
        help="Act as if the GPU had only the limits of this kind of device. [env: GCRT_PROFILE]",
    ),
)


def _tensor_names(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
    names = [name for text in lists for name in re.split(r"(?<!\\),", text)]
    return [name.replace("\\,", ",") for name in names] or None


def _shapes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, Shape]:
    shapes = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=(\d{1,10}(?:[,x]\d{1,10})*)?", text)):
            raise click.BadParameter(f"{text!r} is not an input's name and its sizes, such as x=1,3,48,320")
        shapes[match[1]] = tuple(map(int, re.findall(r"\d+", match[2] or "")))
    return shapes


outputs_option = click.option(
    "--outputs",
    metavar="NAME,...",
    multiple=True,
    callback=_tensor_names,
    help="Compute these tensors in place of the model's outputs. Write a comma in a name as \\,",
)
signature_option = click.option(
    "--signature", metavar="NAME", help="Use this signature (entry point) of a TFLite file."
)
shape_option = click.option(
    "--shape",
    "shapes",
    metavar="NAME=1,3,48,320",
    multiple=True,
    callback=_shapes,
    help="Give this input noise of this shape, where the model leaves sizes open. Repeat it for more inputs.",
)


def on_device(command: Command) -> Command:
    """Adds the device options. The command gets `scheduler`, open on that device."""

    @device_choice
    @functools.wraps(command)
    def wrapper(device: str | None, context: str | None, limits: str | None, **arguments: object) -> object:
        scheduler = GCScheduler() if device or context or limits else GCScheduler.get()
        scheduler.default_init(device, context, limits)
        return command(scheduler=scheduler, **arguments)

    return wrapper


def with_config(command: Command) -> Command:
    """Adds the options for compiling a model. The command gets `config`, a `GraphConfig`."""

    @click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        default="f32",
        show_default=True,
        help="f16 stores weights and feature maps as 16-bit floats.",
    )
    @click.option(
        "--keep-float32",
        metavar="NODE",
        multiple=True,
        help="Keep this node in float32 under --precision f16. Repeat it for more nodes.",
    )
    @functools.wraps(command)
    def wrapper(precision: str, keep_float32: tuple[str, ...], **arguments: object) -> object:
        return command(config=GraphConfig(precision=precision, keep_float32=keep_float32), **arguments)

    return wrapper


def _duration(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise click.BadParameter(f"{text!r} is not a number of seconds, such as 0.5 or 60")


def seconds_option(default: float, help: str) -> Callable[[Command], Command]:
    return click.option("--seconds", type=_duration, metavar="SECONDS", default=default, show_default=True, help=help)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not one number, or one for each channel as in 0.485,0.456,0.406"
        ) from None


def _warn_of_forgotten_scale(images: ImageInput) -> None:
    """Warns of a mean that is meant for pixels of 0 to 255, and would flatten those of 0 to 1."""
    if images.scale is None and images.mean and max(images.mean) > 1:
        warnings.warn(
            f"--mean {max(images.mean):g} is more than a white pixel, 1; for pixels from 0 to 255, add --scale 255",
            stacklevel=1,
        )


def with_images(command: Command) -> Command:
    """Adds the options for image inputs. The command gets `images`, an `ImageInput`."""

    @click.option(
        "--scale",
        type=float,
        help="An image becomes (pixel / 255 * scale - mean) / std. Without --scale, --mean and --std, "
        "the model's metadata or its input's type decides.  [default: 1]",
    )
    @click.option(
        "--mean",
        type=_numbers,
        metavar="M[,M,M]",
        help="The mean to subtract from an image: one number, or one for each channel.  [default: 0]",
    )
    @click.option(
        "--std",
        type=_numbers,
        metavar="S[,S,S]",
        help="What to divide an image by: one number, or one for each channel.  [default: 1]",
    )
    @click.option(
        "--channels",
        type=click.Choice(["rgb", "bgr"], False),
        help="The model's channel order.  [default: the model's, or rgb]",
    )
    @click.option(
        "--crop", is_flag=True, help="Crop an image's centre to the model's proportions, instead of stretching it."
    )
    @functools.wraps(command)
    def wrapper(
        scale: float | None, mean: Numbers, std: Numbers, channels: str | None, crop: bool, **arguments: object
    ) -> object:
        bgr = None if channels is None else channels == "bgr"
        images = ImageInput(fit="crop" if crop else "stretch", antialias=True, scale=scale, mean=mean, std=std, bgr=bgr)
        _warn_of_forgotten_scale(images)
        return command(images=images, **arguments)

    return wrapper
