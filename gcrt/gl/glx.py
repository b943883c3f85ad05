"""A windowed host program's GLX context, which must step aside before any EGL context can be current."""

import os
from collections.abc import Callable
from ctypes import CDLL, c_void_p
from functools import partial


def release_current() -> Callable[[], object] | None:
    """Release the thread's GLX context, if it has one. The result makes it current again."""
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
