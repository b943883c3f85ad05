"""Reads the input files and label files that users name on the command line."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..compiled.declaration import TensorDescription
from ..core.errors import InvalidArgumentError, blame, require, require_known
from ..core.files import read_arrays
from ..core.types import Shape, Spec
from .image_input import ImageInput


def read_inputs(
    arguments: Sequence[str],
    wanted: Sequence[TensorDescription],
    images: ImageInput,
    report: Callable[[str], object] | None = None,
) -> dict[str, np.ndarray]:
    """Read a model's inputs from files. Each argument is NAME=FILE, or a file for the next input that has none.

    A .npz may hold several inputs, and supplies those that have no file yet. `images` says how a photo is prepared, and
    `report` is called with a line that describes that.
    """
    infos = {info.name: info for info in wanted}
    listed = "; ".join(map(str, wanted)) or "none"
    named = [_split_name(argument, infos) for argument in arguments]
    feeds: dict[str, np.ndarray] = {}
    for given, path in sorted(named, key=lambda pair: pair[0] is None):
        with blame(path):
            require(
                "=" not in path or os.path.exists(path),
                f"there is no such file, nor such an input; the model takes: {listed}",
            )
            name = given or next((n for n in infos if n not in feeds), None)
            if name is None or name in feeds:
                raise InvalidArgumentError(f"one file too many; the model takes: {listed}")
            if not path.lower().endswith((".npy", ".npz")):
                from .images import describe_preparation, read_image  # they bring in the compiler

                feeds[name] = read_image(path, infos[name], images)
                if report:
                    report(f"{path} as {name}: {describe_preparation(infos[name], images)}")
            elif isinstance(data := read_arrays(path), dict):
                feeds = _from_archive(data, name, [name] if given else list(infos)) | feeds
            else:
                feeds[name] = data
    require(
        len(feeds) == len(infos),
        f"no file was given for {[n for n in infos if n not in feeds]}; the model takes: {listed}",
    )
    return feeds


def inputs_or_noise(
    arguments: Sequence[str], wanted: Sequence[TensorDescription], images: ImageInput, shapes: Mapping[str, Shape]
) -> dict[str, np.ndarray]:
    """Give each input in `shapes` noise of that shape. The others are read from `arguments`, or get noise too."""
    for name in shapes:
        require_known(name, [info.name for info in wanted], "input")
    shaped = [replace(info, shape=shapes[info.name]) for info in wanted if info.name in shapes]
    others = [info for info in wanted if info.name not in shapes]
    return sample_inputs(shaped) | (read_inputs(arguments, others, images) if arguments else sample_inputs(others))


def possible_paths(arguments: Sequence[str]) -> list[str]:
    """Return the paths that `read_inputs` may open: each argument whole, and its part after NAME=."""
    return [*arguments, *(argument.split("=", 1)[-1] for argument in arguments)]


def archive_keys(names: list[str]) -> list[list[str]]:
    """Return the lists of keys under which a .npz may hold the inputs `names`: by name first, then by position."""
    return [names, *([f"{prefix}_{i}" for i in range(len(names))] for prefix in ("arr", "input"))]


def _from_archive(arrays: dict[str, np.ndarray], next_name: str, names: list[str]) -> dict[str, np.ndarray]:
    """Match the arrays of a .npz to inputs. A lone array goes to the input of its name, or else to `next_name`."""
    if len(arrays) == 1:
        ((key, array),) = arrays.items()
        return {key if key in names else next_name: array}
    for keys in archive_keys(names):
        if found := {name: arrays[key] for name, key in zip(names, keys) if key in arrays}:
            return found
    raise InvalidArgumentError(f"the arrays are named {list(arrays)}, but the model's inputs are {names}")


def sample_inputs(wanted: Sequence[TensorDescription]) -> dict[str, np.ndarray]:
    """Make seeded noise for each input: normal floats, any bytes, or wider integers of 0 or 1. An open batch is 1."""
    from ..compiler.size_limits import require_reasonable

    random = np.random.default_rng(0)
    feeds = {}
    unsized = [info for info in wanted if info.shape is None or not all(isinstance(n, int) for n in info.shape[1:])]
    listed = "; ".join(map(str, unsized))
    require(not unsized, f"some inputs have no fixed size ({listed}); pass files, or --shape NAME=SIZES for each")
    for info in wanted:
        shape = [n if isinstance(n, int) else 1 for n in info.shape or ()]
        require_reasonable(Spec(tuple(shape), info.dtype))
        high = 256 if info.dtype.name in ("int8", "uint8") else 2
        values = random.standard_normal(shape) if info.dtype.kind == "f" else random.integers(0, high, shape)
        feeds[info.name] = np.asarray(values).astype(info.dtype)
    return feeds


def read_labels(path: str | Path) -> list[str]:
    """Read one label from each line that is not blank."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InvalidArgumentError(f"{path}: cannot read the labels: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{path}: the labels are not UTF-8 text; save the file as UTF-8") from None
    require(not any("\0" in line for line in lines), f"{path}: the labels are not UTF-8 text; save the file as UTF-8")
    return [line.strip() for line in lines if line.strip()]


def _split_name(argument: str, names: Iterable[str]) -> tuple[str | None, str]:
    """Split NAME=FILE if NAME is one of `names`. Any other argument is a path, even if it contains "="."""
    for name in names:
        if argument.startswith(f"{name}="):
            return name, argument.removeprefix(f"{name}=")
    return None, argument
