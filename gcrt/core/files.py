"""Array files, and output files that are written whole or not at all."""

import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .errors import InvalidArgumentError, require


def read_arrays(path: str | Path) -> np.ndarray | dict[str, np.ndarray]:
    """Return a .npy file's array, or a .npz file's arrays without its other members. Nothing is unpickled."""
    try:
        with open(path, "rb") as file:
            data = np.load(file, allow_pickle=False)
            if isinstance(data, np.ndarray):
                return data
            return {name: member for name, member in data.items() if isinstance(member, np.ndarray)}
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the arrays: {error.strerror or error}") from None
    except Exception:  # NumPy, zipfile and each decompressor have errors of their own for a damaged file
        raise InvalidArgumentError(
            "this is not a whole .npy or .npz file of numbers; write it with numpy.save"
        ) from None


def refuse_overwrite(output: str | Path, sources: Sequence[str | Path]) -> None:
    for source in sources:
        same = os.path.exists(output) and os.path.exists(source) and os.path.samefile(output, source)
        require(not same, f"{output} is also an input; choose another name for the output")


@contextmanager
def write_whole(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file for writing, which takes `path`'s place only once it is complete."""
    target = Path(os.path.realpath(path))
    require(os.path.isfile(target) or not os.path.exists(target), f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".gcrt-{secrets.token_hex(6)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                os.chmod(draft, target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def write_arrays(path: str | Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a .npz file. `numpy.savez` would take the names "file" and "allow_pickle" for its own arguments."""
    with write_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
