"""The tiles that `gcrt tune` found, kept per device in the user's cache folder."""

import hashlib
import json
from pathlib import Path

from platformdirs import user_cache_path

from ..core.errors import InvalidArgumentError
from ..core.files import write_whole
from ..gl.limits import Device
from .library import builtin_folder

Tiles = dict[str, tuple[int, ...]]


def cache_file(device: Device) -> Path:
    """Another device, driver, profile, family or set of shaders has another file, so a stale one is never read."""
    digest = hashlib.sha256(repr((device.name, device.version, device.limits, device.family.name)).encode())
    for path in sorted([*builtin_folder().glob("*.comp"), *builtin_folder().glob("*.glsl")]):
        digest.update(path.read_bytes())
    return user_cache_path("gcrt") / f"tiles-{digest.hexdigest()[:16]}.json"


def load_tiles(device: Device) -> Tiles:
    """Nothing from a missing or damaged file. A tile that is not eligible is ignored where it is used."""
    try:
        stored = json.loads(cache_file(device).read_bytes())
        return {problem: tuple(map(int, tile)) for problem, tile in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


def save_tiles(device: Device, tiles: Tiles) -> Path:
    """Add `tiles` to those of other models."""
    path = cache_file(device)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgumentError(f"cannot create {path.parent}: {error.strerror}; set XDG_CACHE_HOME") from None
    with write_whole(path) as file:
        file.write(json.dumps(load_tiles(device) | tiles).encode())
    return path
