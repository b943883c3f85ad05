"""Finding the devices of this machine, and choosing one."""

import os
import warnings
from collections.abc import Callable, Iterator

from ..core.errors import DeviceError, require
from . import egl, osmesa
from .context import Context
from .fork import claim_driver
from .limits import profile_limits

# Each kind's sources of devices, in the order tried. The first source that yields a device is used.
KINDS: dict[str, list[Callable[[], Iterator[egl.Opener]]]] = {
    "gles": [egl.es_devices, egl.es_surfaceless],
    "gl": [egl.desktop_devices],
    "osmesa": [osmesa.devices],
}

_REMEDY = """\
On Debian or Ubuntu, install Mesa:  sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri
(the `gl` context also needs libgl1, and `osmesa` needs libosmesa6).
In a container, pass the GPU in: --device /dev/dri, or for NVIDIA --gpus all -e NVIDIA_DRIVER_CAPABILITIES=graphics."""


def open_all(kind: str | None = None, profile: str | None = None) -> list[Context]:
    """A context on every device of the first kind that works. Arguments default to GCRT_CONTEXT and GCRT_PROFILE."""
    kind = kind or os.environ.get("GCRT_CONTEXT") or None
    profile = profile or os.environ.get("GCRT_PROFILE") or None
    require(kind is None or kind in KINDS, f"there is no context kind {kind!r}; choose one of {', '.join(KINDS)}")
    if profile:
        profile_limits(profile)
    claim_driver()
    tried: list[str] = []
    for name in [kind] if kind else KINDS:
        for source in KINDS[name]:
            if contexts := list(_open_source(source, name, profile, tried)):
                return contexts
    attempts = "".join(f"  {attempt}\n" for attempt in dict.fromkeys(tried))
    raise DeviceError(f"no device can run OpenGL ES 3.1 compute shaders. Tried:\n{attempts}{_REMEDY}")


def _open_source(
    source: Callable[[], Iterator[egl.Opener]], kind: str, profile: str | None, tried: list[str]
) -> Iterator[Context]:
    try:
        openers = list(source())
    except DeviceError as error:
        tried.append(f"{kind}: {error}")
        return
    if not openers:
        tried.append(f"{kind}: EGL lists no devices")
    for place, open_native in openers:
        try:
            yield Context(open_native(), kind, profile)
        except DeviceError as error:
            tried.append(f"{kind}, {place}: {error}")


def choose(contexts: list[Context], wanted: str | int | None = None) -> Context:
    """The device with this index or part of a name (default: GCRT_DEVICE), or else the best one."""
    wanted = str(os.environ.get("GCRT_DEVICE", "") if wanted is None else wanted).strip()
    if not wanted:
        return max(contexts, key=lambda context: (not context.device.software, context.device.cores))
    matches = [context for index, context in enumerate(contexts) if wanted == str(index)]
    if len(wanted) > 2 or not wanted.isdigit():  # "4090" is part of a name; "1" is only ever an index
        matches += [context for context in contexts if wanted.lower() in context.device.name.lower()]
    if not matches:
        names = "".join(f"\n  {index}: {context.device.name}" for index, context in enumerate(contexts))
        raise DeviceError(f"no device matches {wanted!r}; give an index or part of a name:{names}")
    return matches[0]


def open_context(device: str | int | None = None, kind: str | None = None, profile: str | None = None) -> Context:
    context = choose(open_all(kind, profile), device)  # the others close as they are dropped
    if context.device.software and device is None and not os.environ.get("GCRT_DEVICE"):
        warnings.warn(
            f"gcrt is using the software renderer {context.device.name}, as it found no GPU: results are right "
            "but slow. `gcrt info` lists devices; GCRT_DEVICE=0 chooses this one without a warning.",
            RuntimeWarning,
            stacklevel=2,
        )
    return context
