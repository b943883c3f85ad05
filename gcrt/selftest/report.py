"""What a bug report needs to know of the machine, with nothing that tells whose it is."""

import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from .. import __version__
from ..gl.context import Context
from ..runtime.library import builtin_folder

_PACKAGES = ("moderngl", "numpy")


def report(context: Context, results: list[str]) -> str:
    device = context.device
    dependencies = [f"{name} {version(name)}" for name in _PACKAGES]
    facts = {
        "packages": ", ".join([f"gcrt {__version__}", *dependencies]),
        "Python": platform.python_version(),
        "system": f"{_system_name()} on {platform.machine()}",
        "device": device.name,
        "version": f"{device.version} (context: {context.kind})",
        "family": device.family.name,
        "limits": device.limits,
        "extensions": " ".join(sorted(device.extensions)),
    }
    lines = [f"{name:<12}{value}" for name, value in facts.items()]
    return "\n".join(["gcrt selftest", *lines, "", *map(_without_folders, results), ""])


def _system_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def _without_folders(text: str) -> str:
    """Removes the folders from shaders' paths, as those may hold the user's name."""
    for folder in (builtin_folder().resolve(), builtin_folder(), Path(__file__).parent):
        text = text.replace(f"{folder}/", "")
    return text
