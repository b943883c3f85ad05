"""Compiling many shaders on the driver's threads. ModernGL compiles one at a time, but then finds each cached.

NVIDIA's driver shares only its compiler's front end among threads. The back end holds one lock for the process,
whatever the context. Other processes cannot help: a program's binary holds only the front end's result, and this
process would not see what they add to the driver's cache.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int

from .context import Context
from .receipts import with_receipt

_COMPUTE_SHADER, _LINK_STATUS = 0x91B9, 0x8B82
_THREADS = 4  # enough to keep the back end busy; each holds on to its memory


def can_precompile(context: Context) -> bool:
    return context.device.family.caches_programs and "GL_KHR_parallel_shader_compile" in context.device.extensions


def precompile(context: Context, texts: Iterable[str]) -> None:
    """Inside the context, fill the driver's cache. A shader that does not compile is left for `Program` to report."""
    api = context.api
    api.glMaxShaderCompilerThreadsKHR(_THREADS)
    with ExitStack() as cleanup:
        programs = []
        for text in texts:
            shader = api.glCreateShader(_COMPUTE_SHADER)
            cleanup.callback(api.glDeleteShader, shader)
            api.glShaderSource(shader, 1, byref(c_char_p(with_receipt(text).encode())), None)
            api.glCompileShader(shader)

            program = api.glCreateProgram()
            cleanup.callback(api.glDeleteProgram, program)
            api.glAttachShader(program, shader)
            api.glLinkProgram(program)
            programs.append(program)
        for program in programs:
            api.glGetProgramiv(program, _LINK_STATUS, byref(c_int()))  # it waits
