"""Calibration inputs, from a folder or a file of arrays."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..compiled.declaration import TensorDescription
from ..core.errors import InvalidArgumentError, blame, require
from ..core.files import read_arrays
from ..core.types import Shape
from ..inputs.files import archive_keys
from ..inputs.image_input import ImageInput
from ..inputs.images import read_image

Feeds = dict[str, np.ndarray]
_ARRAY_SUFFIXES = (".npy", ".npz")


class Samples:
    """The inputs in a folder or a file, as an iterable for `quantize_model` and `agreement`.

    - `path` is an image, a .npy file or a .npz file, or a folder that is searched for those at any depth. Hidden files
      are skipped. An array holds one sample, or several along its first axis or along an extra one. A model with
      several inputs needs .npz files with an array for each.
    - `inputs` is the model's `inputs`.
    - `images` says how images are prepared. Its `format` plays no part, as each file has its own. The default is
      `ImageInput(antialias=True)`.

    `len` gives the number of samples, and `files` lists the files. Only one file is in memory at a time.
    """

    def __init__(self, path: str | Path, inputs: Sequence[TensorDescription], images: ImageInput | None = None) -> None:
        from PIL import Image

        self._inputs = inputs
        self._images = images
        path = Path(path)
        require(path.exists(), f"{path}: there is no such file or folder of samples")
        pictures = (suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN)
        suffixes = {*_ARRAY_SUFFIXES, *pictures}
        self.files = _visible_files(path, suffixes) if path.is_dir() else [path]
        self._count = sum(len(self._read(file)) if file.suffix.lower() in _ARRAY_SUFFIXES else 1 for file in self.files)
        require(self._count, f"{path} holds no samples; give a folder of images, or a .npz of inputs")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Feeds]:
        for file in self.files:
            yield from self._read(file)

    def _read(self, file: Path) -> list[Feeds]:
        names = [info.name for info in self._inputs]
        with blame(str(file)):
            data = read_arrays(file) if file.suffix.lower() in _ARRAY_SUFFIXES else None
            if not isinstance(data, dict):
                require(len(names) == 1, f"the model has the inputs {names}; give a .npz with an array for each")
                return self._split([read_image(file, self._inputs[0], self._images) if data is None else data])
            if len(names) == 1 and names[0] not in data:  # any names will do, and labels beside them do no harm
                fitting = [array for array in data.values() if _items(array, self._inputs[0]) is not None]
                return [feeds for array in fitting or data.values() for feeds in self._split([array])]
            for keys in archive_keys(names):
                if all(key in data for key in keys):
                    return self._split([data[key] for key in keys])
            raise InvalidArgumentError(f"the arrays are named {list(data)}, but the model's inputs are {names}")

    def _split(self, arrays: list[np.ndarray]) -> list[Feeds]:
        """Cut one array for each input into samples."""
        columns = {}
        for array, info in zip(arrays, self._inputs):
            items = _items(array, info)
            require(items is not None, f"an array of shape {array.shape} holds no samples for the input {info}")
            columns[info.name] = items or []
        counts = {name: len(items) for name, items in columns.items()}
        if len(set(counts.values())) == 1:
            return [dict(zip(columns, row)) for row in zip(*columns.values())]
        as_they_are = all(_fits(array.shape, info) for array, info in zip(arrays, self._inputs))
        require(as_they_are, f"the inputs have different numbers of samples: {counts}")
        return [dict(zip(columns, arrays))]  # a dynamic first axis that is no batch


def _items(array: np.ndarray, info: TensorDescription) -> list[np.ndarray] | None:
    """Cut an array into samples for one input, or return None if it does not fit. An open batch is 1."""
    if info.shape is None:
        return [array]
    if array.ndim == len(info.shape) + 1:
        items = list(array)
    elif array.ndim == len(info.shape) > 0:
        batch = info.shape[0] if isinstance(info.shape[0], int) else 1
        items = [array[start : start + batch] for start in range(0, len(array) - batch + 1, max(batch, 1))]
    else:
        items = [array[None] if array.ndim < len(info.shape) else array]
    return items if items and _fits(np.shape(items[0]), info) else None


def _fits(shape: Shape, info: TensorDescription) -> bool:
    declared = shape if info.shape is None else info.shape
    return len(shape) == len(declared) and all(not isinstance(n, int) or n == m for n, m in zip(declared, shape))


def _visible_files(folder: Path, suffixes: set[str]) -> list[Path]:
    found = []
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in suffixes and file.is_file() and not is_hidden:
            found.append(file)
    return sorted(found)
