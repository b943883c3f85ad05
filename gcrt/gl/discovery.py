"""Finding the devices of this machine, and choosing one."""

import os
import warnings
from collections.abc import Callable, Iterator

from ..core.errors import DeviceError, printable, require
from . import egl, nodes, osmesa
from .context import Context
from .families import chip_of, family_named
from .fork import claim_driver
from .limits import profile_limits

_Source = Callable[[], Iterator[egl.Opener]]

# Each kind's sources of devices, in the order tried.
KINDS: dict[str, list[_Source]] = {
    "gles": [egl.es_devices, egl.es_surfaceless, egl.es_gbm, egl.es_default_display],
    "gl": [egl.desktop_devices],
    "osmesa": [osmesa.devices],
}

_REMEDY = """\
On Debian or Ubuntu, install Mesa:  sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri
(the `gl` context also needs libgl1, and `osmesa` needs libosmesa6).
In a container, pass the GPU in: --device /dev/dri, or for NVIDIA --gpus all -e NVIDIA_DRIVER_CAPABILITIES=graphics."""


class DeviceSearch:
    """A search of the machine, which opens a context on every device of the first kind of context that works.

    The arguments default to GCRT_CONTEXT and GCRT_PROFILE. GCRT_FAMILY gives the devices another family's kernels.
    """

    def __init__(self, kind: str | None = None, profile: str | None = None) -> None:
        kind = kind or os.environ.get("GCRT_CONTEXT") or None
        require(kind is None or kind in KINDS, f"there is no context kind {kind!r}; choose one of {', '.join(KINDS)}")
        self._profile = profile or os.environ.get("GCRT_PROFILE") or None
        if self._profile:
            profile_limits(self._profile)
        family = os.environ.get("GCRT_FAMILY")
        self._family = family_named(family) if family else None
        self._failures: list[str] = []

        claim_driver()
        for name in [kind] if kind else KINDS:
            self.contexts = self._open_kind(name)
            if self.contexts:
                return
        raise DeviceError(f"no device can run OpenGL ES 3.1 compute shaders. Tried:\n{self.why_no_gpu()}\n{_REMEDY}")

    @property
    def found_gpu(self) -> bool:
        return _has_gpu(self.contexts)

    def why_no_gpu(self) -> str:
        """Return an indented line for each reason why no GPU opened."""
        causes = [*self._failures, *nodes.access_problems()]
        causes = causes or ["no installed driver knows the GPU; install a newer Mesa, or the vendor's EGL driver"]
        return "\n".join(f"  {printable(cause)}" for cause in dict.fromkeys(causes))

    def _open_kind(self, kind: str) -> list[Context]:
        """Open the devices of the first source that has any. If /dev shows a GPU, software does not end the search."""
        found: list[Context] = []
        for source in KINDS[kind]:
            contexts = list(self._open_source(source, kind))
            if _has_gpu(contexts):
                return contexts + found
            found = found or contexts
            if found and not nodes.gpu_nodes():
                break
        return found

    def _open_source(self, source: _Source, kind: str) -> Iterator[Context]:
        try:
            openers = list(source())
        except DeviceError as error:
            self._failures.append(f"{kind}: {error}")
            return
        for place, open_native in openers:
            try:
                yield Context(open_native(), kind, self._profile, self._family)
            except DeviceError as error:
                self._failures.append(f"{kind}, {place}: {error}")


def _has_gpu(contexts: list[Context]) -> bool:
    return any(not context.device.software for context in contexts)


def _rank(context: Context) -> tuple[int, ...]:
    """Return a key that ranks hardware above software, discrete above integrated, and then more cores above fewer."""
    device = context.device
    chip = chip_of(device.name)
    return not device.software, chip.is_discrete, device.cores, chip.cores


def choose(contexts: list[Context], wanted: str | int | None = None) -> Context:
    """The device with this index or part of a name (default: GCRT_DEVICE), or else the best one."""
    wanted = str(os.environ.get("GCRT_DEVICE", "") if wanted is None else wanted).strip()
    if not wanted:
        return max(contexts, key=_rank)
    matches = [context for index, context in enumerate(contexts) if wanted == str(index)]
    if len(wanted) > 2 or not wanted.isdigit():  # "4090" is part of a name; "1" is only ever an index
        matches += [context for context in contexts if wanted.lower() in context.device.name.lower()]
    if not matches:
        names = "".join(f"\n  {index}: {context.device.name}" for index, context in enumerate(contexts))
        raise DeviceError(f"no device matches {wanted!r}; give an index or part of a name:{names}")
    return matches[0]


def open_context(device: str | int | None = None, kind: str | None = None, profile: str | None = None) -> Context:
    search = DeviceSearch(kind, profile)
    context = choose(search.contexts, device)  # the others close as they are dropped
    if not search.found_gpu and device is None and not os.environ.get("GCRT_DEVICE"):
        warnings.warn(
            f"gcrt is using the software renderer {context.device.name}, as no GPU opened:\n{search.why_no_gpu()}\n"
            "Results are right but slow. GCRT_DEVICE=0 chooses this device without a warning.",
            RuntimeWarning,
            stacklevel=2,
        )
    return context
