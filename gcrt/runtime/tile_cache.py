"""The tiles that `gcrt tune` found, kept per device in the user's cache folder."""

import hashlib
import json
import os
from pathlib import Path

from ..core.errors import InvalidArgumentError
from ..core.user_cache import cache_root
from ..gl.limits import Device, Pick
from .source import builtin_folder

Tiles = dict[str, Pick]


def cache_file(device: Device) -> Path | None:
    """Return the file of this device's tiles, or None if the cache is off.

    Another device, driver, profile, family or set of shaders has another file, so a stale one is never read.
    """
    root = cache_root()
    if root is None:
        return None
    digest = hashlib.sha256(repr((device.name, device.version, device.limits, device.family.name)).encode())
    for path in sorted([*builtin_folder().rglob("*.comp"), *builtin_folder().rglob("*.glsl")]):
        digest.update(path.read_bytes())
    return root / f"tiles-{digest.hexdigest()[:16]}.json"


def tile_files(root: Path) -> list[Path]:
    """Return the files of every device's tiles."""
    return list(root.glob(f"tiles-{'[0-9a-f]' * 16}.json"))


def load_tiles(device: Device) -> Tiles:
    """Return the stored tiles, or none if the file is missing or damaged. One that does not fit is ignored later."""
    path = cache_file(device)
    try:
        stored = json.loads(path.read_bytes()) if path else {}
        return {problem: Pick(str(variant), tuple(map(int, tile))) for problem, (variant, tile) in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


def save_tiles(device: Device, tiles: Tiles) -> Path:
    """Add `tiles` to those of other models."""
    from ..core.files import write_whole  # with zipfile, which a model's start is spared

    path = cache_file(device)
    if path is None:
        raise InvalidArgumentError("tuned tiles are kept in the cache, which is off; set GCRT_CACHE to a folder")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgumentError(f"cannot create {path.parent}: {error.strerror}; set GCRT_CACHE") from None
    with write_whole(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(json.dumps(load_tiles(device) | tiles).encode())
    return path
