"""Desktop GL on Mesa's off-screen software renderer (Mesa 25.0 and older)."""

from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p, create_string_buffer
from functools import cache, partial
from typing import Any

from ..core.errors import DeviceError
from .native import NativeContext, Undo, load_library

_UNSIGNED_BYTE = 0x1401
_PROFILE, _CORE_PROFILE, _MAJOR_VERSION, _MINOR_VERSION = 0x33, 0x34, 0x36, 0x37
_CORE_4_3 = (_PROFILE, _CORE_PROFILE, _MAJOR_VERSION, 4, _MINOR_VERSION, 3, 0)


@cache
def _osmesa() -> Any:
    library = load_library("libOSMesa.so.8")
    library.OSMesaCreateContextAttribs.restype = library.OSMesaGetCurrentContext.restype = c_void_p
    library.OSMesaGetProcAddress.restype = c_void_p
    library.OSMesaGetProcAddress.argtypes = [c_char_p]
    library.OSMesaMakeCurrent.argtypes = [c_void_p, c_void_p, c_uint, c_int, c_int]
    library.OSMesaGetColorBuffer.argtypes = [c_void_p] * 5
    library.OSMesaDestroyContext.argtypes = [c_void_p]
    return library


class OsMesaContext(NativeContext):
    """An OpenGL 4.3 context on OSMesa."""

    es = False

    def __init__(self) -> None:
        self._handle = _osmesa().OSMesaCreateContextAttribs((c_int * len(_CORE_4_3))(*_CORE_4_3), None)
        if not self._handle:
            raise DeviceError("OSMesa does not offer OpenGL 4.3")
        self._pixel = create_string_buffer(4)  # a context needs a surface; this one is never drawn to

    def load_opengl_function(self, name: str) -> int:
        return _osmesa().OSMesaGetProcAddress(name.encode()) or 0

    def bind(self, undo: Undo) -> None:
        osmesa = _osmesa()
        previous = osmesa.OSMesaGetCurrentContext()
        pixels = c_void_p()
        width = c_int()
        height = c_int()
        if previous:
            osmesa.OSMesaGetColorBuffer(previous, byref(width), byref(height), byref(c_int()), byref(pixels))
        undo.append(partial(osmesa.OSMesaMakeCurrent, previous, pixels, _UNSIGNED_BYTE, width, height))
        if not osmesa.OSMesaMakeCurrent(self._handle, self._pixel, _UNSIGNED_BYTE, 1, 1):
            raise DeviceError("cannot make the OSMesa context current")

    def release(self) -> None:
        _osmesa().OSMesaDestroyContext(self._handle)


def devices() -> Iterator[tuple[str, Callable[[], NativeContext]]]:
    yield "OSMesa", OsMesaContext
