"""Headless contexts over EGL: true OpenGL ES, and desktop GL through glcontext."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int, c_uint, c_uint64, c_void_p, cast
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from ..core.errors import DeviceError
from .api import RENDERER, VENDOR, Api
from .native import LINEAR, DmabufImage, NativeContext, Undo, load_library
from .nodes import drm_nodes, gbm_device

_NONE, _DRAW, _READ = 0x3038, 0x3059, 0x305A
_ES_API = 0x30A0
_DEVICE_PLATFORM, _SURFACELESS_PLATFORM, _GBM_PLATFORM = 0x313F, 0x31DD, 0x31D7
_SURFACE_TYPE, _NO_SURFACE, _PBUFFER = 0x3033, 0, 1
_ES3 = (0x3040, 0x40)
_ONE_PIXEL = (0x3057, 1, 0x3056, 1)
_VERSION_3_1 = (0x3098, 3, 0x30FB, 1)
_ROBUST_ACCESS = (0x30BF, 1)  # stray accesses stay in their buffer
_REPORT_RESETS = (0x3138, 0x31BF)
_EGL_VENDOR, _EXTENSIONS = 0x3053, 0x3055
_NATIVE_FENCE = 0x3144
_DMABUF = 0x3270
_DMABUF_KEYS = (0x3272, 0x3271, 0x3057, 0x3056, 0x3273, 0x3274)  # for the fields of a `DmabufImage`, in their order
_MODIFIER_LOW, _MODIFIER_HIGH = 0x3443, 0x3444

_ERRORS = {
    0x3001: "the driver did not start",
    0x3002: "the device or context is in use, or access to it is denied",
    0x3003: "out of memory",
    0x3005: "no suitable configuration",
    0x3009: "the driver does not offer this version",
    0x300E: "the context was lost",
}

_SIGNATURES: dict[str, tuple] = {
    "eglBindAPI": (c_uint, c_uint),
    "eglChooseConfig": (c_uint, c_void_p, c_void_p, c_void_p, c_int, c_void_p),
    "eglCreateContext": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglDestroyContext": (c_uint, c_void_p, c_void_p),
    "eglGetCurrentContext": (c_void_p,),
    "eglGetCurrentDisplay": (c_void_p,),
    "eglGetCurrentSurface": (c_void_p, c_int),
    "eglGetDisplay": (c_void_p, c_void_p),
    "eglGetError": (c_int,),
    "eglGetProcAddress": (c_void_p, c_char_p),
    "eglInitialize": (c_uint, c_void_p, c_void_p, c_void_p),
    "eglMakeCurrent": (c_uint, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglQueryAPI": (c_uint,),
    "eglQueryString": (c_char_p, c_void_p, c_int),
}


@cache
def _egl() -> Any:
    library = load_library("libEGL.so.1", "libEGL.so")  # the second is Android's name
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name, None)
        if function is None:
            raise DeviceError(f"the EGL library lacks {name}")
        function.restype = result
        function.argtypes = arguments
    return library


def _extension(name: str, *signature: Any) -> Any:
    address = _egl().eglGetProcAddress(name.encode())
    if not address:
        raise DeviceError(f"no installed EGL driver has {name}")
    return CFUNCTYPE(*signature)(address)


def _has_extension(display: int, name: str) -> bool:
    return name.encode() in (_egl().eglQueryString(display, _EXTENSIONS) or b"").split()


def _exported(name: str, es: bool) -> int:
    """The address of a function in GL's own library, or 0. EGL 1.4 need not know the core functions."""
    libraries = ("libGLESv2.so.2", "libGLESv2.so") if es else ("libGL.so.1",)
    with suppress(DeviceError, AttributeError):
        return cast(load_library(*libraries)[name], c_void_p).value or 0
    return 0


def _failure(action: str) -> DeviceError:
    code = _egl().eglGetError()
    return DeviceError(f"cannot {action}: {_ERRORS.get(code, 'no EGL driver answered')} (EGL code {code:#x})")


def _attributes(*pairs: int) -> Any:
    return (c_int * (len(pairs) + 1))(*pairs, _NONE)


def _remember_current(display: int | None) -> Callable[[], object]:
    """A call that makes the thread's present context, or the lack of one, current again."""
    egl = _egl()
    context = egl.eglGetCurrentContext()
    if not context:
        return partial(egl.eglMakeCurrent, display, None, None, None)
    draw, read = egl.eglGetCurrentSurface(_DRAW), egl.eglGetCurrentSurface(_READ)
    return partial(egl.eglMakeCurrent, egl.eglGetCurrentDisplay(), draw, read, context)


def _release_glx() -> Callable[[], object] | None:
    """Release a windowed host program's GLX context, beside which no EGL context can be current.

    Return the call that makes it current again, or None if the thread has none.
    """
    try:
        glx = CDLL("libGLX.so.0", os.RTLD_NOLOAD)
    except OSError:
        return None
    getters = [glx[f"glXGetCurrent{what}"] for what in ("Display", "Drawable", "ReadDrawable", "Context")]
    for getter in getters:
        getter.restype = c_void_p
    display, drawable, read_drawable, context = (getter() for getter in getters)
    if not context:
        return None
    glx.glXMakeContextCurrent.argtypes = [c_void_p] * 4
    glx.glXMakeContextCurrent(display, None, None, None)
    return partial(glx.glXMakeContextCurrent, display, drawable, read_drawable, context)


class EglContext(NativeContext):
    """A context that EGL made, of OpenGL ES or of desktop GL."""

    def __init__(self, display: int, handle: int, es: bool) -> None:
        self._display = display
        self._handle = handle
        self._surface: int | None = None
        self.es = es
        self._make_current = partial(_egl().eglMakeCurrent, display, None, None, handle)

    def add_surface(self, config: int) -> None:
        """Add a surface that is never drawn to. Where the platform has no such surface, the context stays without."""
        create = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p)(("eglCreatePbufferSurface", _egl()))
        self._surface = surface = create(self._display, config, _attributes(*_ONE_PIXEL))
        self._make_current = partial(_egl().eglMakeCurrent, self._display, surface, surface, self._handle)

    def load_opengl_function(self, name: str) -> int:
        return _egl().eglGetProcAddress(name.encode()) or _exported(name, self.es)

    def bind(self, undo: Undo) -> None:
        undo.append(_remember_current(self._display))
        if not self._make_current():
            if restore_glx := _release_glx():
                undo.insert(-1, restore_glx)
            if not self._make_current():
                raise _failure("make the context current")

    def release(self) -> None:
        _egl().eglDestroyContext(self._display, self._handle)  # never eglTerminate: others share the display
        if self._surface:
            _egl().eglDestroySurface(c_void_p(self._display), c_void_p(self._surface))

    def make_native_fence(self) -> bool:
        if self._sync_functions is None:
            return False
        create, destroy = self._sync_functions
        sync = create(self._display, _NATIVE_FENCE, None)
        if sync:
            destroy(self._display, sync)
        return bool(sync)

    def import_dmabuf(self, image: DmabufImage, attach: Callable[[int], None]) -> bool:
        display = self._display
        if not _has_extension(display, "EGL_EXT_image_dma_buf_import"):
            return False
        pairs = [number for pair in zip(_DMABUF_KEYS, image) for number in pair]
        has_modifiers = _has_extension(display, "EGL_EXT_image_dma_buf_import_modifiers")
        if image.modifier != LINEAR and not (has_modifiers and image.modifier in _modifiers(display, image.fourcc)):
            return False  # a driver may ignore a modifier that it does not know
        if has_modifiers:  # or else the driver chooses
            pairs += [_MODIFIER_LOW, image.modifier & 0xFFFFFFFF, _MODIFIER_HIGH, image.modifier >> 32]
        create = _extension("eglCreateImageKHR", c_void_p, c_void_p, c_void_p, c_uint, c_void_p, c_void_p)
        destroy = _extension("eglDestroyImageKHR", c_uint, c_void_p, c_void_p)
        handle = create(display, None, _DMABUF, None, _attributes(*pairs))
        if not handle:
            return False
        try:
            attach(handle)
        finally:
            destroy(display, handle)
        return True

    @cached_property
    def _sync_functions(self) -> tuple[Any, Any] | None:
        if not _has_extension(self._display, "EGL_ANDROID_native_fence_sync"):
            return None
        create = _extension("eglCreateSyncKHR", c_void_p, c_void_p, c_uint, c_void_p)
        return create, _extension("eglDestroySyncKHR", c_uint, c_void_p, c_void_p)


def _modifiers(display: int, fourcc: int) -> list[int]:
    """Return the modifiers with which the driver imports a format."""
    query = _extension("eglQueryDmaBufModifiersEXT", c_uint, c_void_p, c_int, c_int, c_void_p, c_void_p, c_void_p)
    modifiers, count = (c_uint64 * 256)(), c_int()
    query(display, fourcc, len(modifiers), modifiers, None, byref(count))
    return modifiers[: count.value]


def _devices() -> list[int]:
    devices = (c_void_p * 64)()
    count = c_int()
    _extension("eglQueryDevicesEXT", c_uint, c_int, c_void_p, c_void_p)(len(devices), devices, byref(count))
    if not count.value:
        raise DeviceError("EGL lists no devices")
    return [device for device in devices[: count.value] if device]


def _open_platform(platform: int, native: int | None) -> EglContext:
    get_display = _extension("eglGetPlatformDisplayEXT", c_void_p, c_uint, c_void_p, c_void_p)
    return _open_es(get_display(platform, native, None))


def _open_gbm(node: Path) -> EglContext:
    return _open_platform(_GBM_PLATFORM, gbm_device(node))


def _open_default() -> EglContext:
    return _open_es(_egl().eglGetDisplay(None))


def _wishes(display: int) -> list[tuple[int, ...]]:
    """Attributes for a new context, the best first.

    NVIDIA's driver waits for the GPU whenever a context that reports resets is left, so that no runs could overlap.
    Receipts show a reset there. (With EGL_CONTEXT_RELEASE_BEHAVIOR_NONE it would not wait, but results among threads
    are then wrong.)
    """
    if _egl().eglQueryString(display, _EGL_VENDOR) == b"NVIDIA":
        return [_ROBUST_ACCESS, ()]
    return [_ROBUST_ACCESS + _REPORT_RESETS, _ROBUST_ACCESS, ()]


def _open_es(display: int | None) -> EglContext:
    egl = _egl()
    if not display or not egl.eglInitialize(display, None, None):
        raise _failure("open the display")
    config = _config(display, _PBUFFER) or _config(display, _NO_SURFACE)
    if not config:
        raise DeviceError("the driver was built without OpenGL ES 3")
    context = _create_es(display, config)
    try:
        # PowerVR's glFenceSync is reported to crash without a surface.
        if not _has_extension(display, "EGL_KHR_surfaceless_context") or _is_powervr(context):
            context.add_surface(config)
    except DeviceError:
        context.release()
        raise
    return context


def _config(display: int, surface_type: int) -> int | None:
    config, count = c_void_p(), c_int()
    _egl().eglChooseConfig(display, _attributes(_SURFACE_TYPE, surface_type, *_ES3), byref(config), 1, byref(count))
    return config.value if count.value else None


def _create_es(display: int, config: int) -> EglContext:
    egl = _egl()
    api = egl.eglQueryAPI()
    egl.eglBindAPI(_ES_API)
    try:
        for wishes in _wishes(display):
            if handle := egl.eglCreateContext(display, config, None, _attributes(*_VERSION_3_1, *wishes)):
                return EglContext(display, handle, es=True)
        raise _failure("create an OpenGL ES 3.1 context")
    finally:
        egl.eglBindAPI(api)


def _is_powervr(context: EglContext) -> bool:
    """Whether the GPU is a PowerVR. Only GL can tell, as EGL's vendor may be Android or Mesa."""
    undo: Undo = []
    try:
        context.bind(undo)
        api = Api(context.load_opengl_function, es=True)
        return bool(re.search("PowerVR|Imagination", api.string(RENDERER) + api.string(VENDOR)))
    finally:
        for call in filter(None, reversed(undo)):
            call()


def _open_desktop(index: int) -> EglContext:
    import glcontext

    egl = _egl()
    api = egl.eglQueryAPI()
    had_context = egl.eglGetCurrentContext()
    restore = _remember_current(None)
    restore_glx = _release_glx()
    try:
        # glcontext leaves its new context current, which is how we learn its handles.
        glcontext.get_backend_by_name("egl")(
            mode="standalone", glversion=430, device_index=index, libegl="libEGL.so.1", libgl="libGL.so.1"
        )
        context = EglContext(egl.eglGetCurrentDisplay(), egl.eglGetCurrentContext(), es=False)
        if not had_context:
            restore = partial(egl.eglMakeCurrent, egl.eglGetCurrentDisplay(), None, None, None)
        return context
    except Exception as error:  # glcontext raises plain Exception
        raise DeviceError(f"cannot create an OpenGL 4.3 context: {error}") from None
    finally:
        restore()
        egl.eglBindAPI(api)
        if restore_glx:
            restore_glx()


Opener = tuple[str, Callable[[], NativeContext]]


def es_devices() -> Iterator[Opener]:
    for index, device in enumerate(_devices()):
        yield f"EGL device {index}", partial(_open_platform, _DEVICE_PLATFORM, device)


def es_surfaceless() -> Iterator[Opener]:
    yield "EGL surfaceless", partial(_open_platform, _SURFACELESS_PLATFORM, None)


def es_gbm() -> Iterator[Opener]:
    """Offer a GBM display on each DRM node. Arm's own driver has only those and the default display."""
    for node in drm_nodes():
        yield f"GBM on {node}", partial(_open_gbm, node)


def es_default_display() -> Iterator[Opener]:
    yield "EGL default display", _open_default


def desktop_devices() -> Iterator[Opener]:
    for index in range(len(_devices())):
        yield f"EGL device {index}", partial(_open_desktop, index)
