"""The few GL entry points that ModernGL lacks, or calls without releasing the GIL."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_int64, c_ssize_t, c_uint, c_uint64, c_void_p
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.errors import DeviceError
from .limits import Limits

VENDOR, RENDERER, VERSION = 0x1F00, 0x1F01, 0x1F02
_EXTENSIONS, _EXTENSION_COUNT = 0x1F03, 0x821D
_WORK_GROUP_SIZE = 0x8267
_SUBGROUP_SIZE, _SUBGROUP_FEATURES, _SHUFFLE = 0x9532, 0x9534, 0x10
_STORAGE_BUFFER = 0x90D2
_READ = 0x1
_WRITE = 0x2
_INVALIDATE_BUFFER = 0x8
_PERSISTENT_COHERENT = 0xC0
_CLIENT_STORAGE = 0x200
_COMMANDS_COMPLETE = 0x9117
_FLUSH = 0x1
_TIMED_OUT = 0x911B
_Triple = c_int * 3

# name: (result, *arguments). A trailing * marks a function that ES has only with the suffix EXT.
_SIGNATURES: dict[str, tuple] = {
    "glActiveTexture": (None, c_uint),
    "glAttachShader": (None, c_uint, c_uint),
    "glBindBuffer": (None, c_uint, c_uint),
    "glBindBufferRange": (None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t),
    "glBindFramebuffer": (None, c_uint, c_uint),
    "glBindImageTexture": (None, c_uint, c_uint, c_int, c_uint, c_int, c_uint, c_uint),
    "glBindTexture": (None, c_uint, c_uint),
    "glBufferStorage*": (None, c_uint, c_ssize_t, c_void_p, c_uint),
    "glCheckFramebufferStatus": (c_uint, c_uint),
    "glClientWaitSync": (c_uint, c_void_p, c_uint, c_uint64),
    "glCompileShader": (None, c_uint),
    "glCreateProgram": (c_uint,),
    "glCreateShader": (c_uint, c_uint),
    "glDeleteFramebuffers": (None, c_int, c_void_p),
    "glDeleteProgram": (None, c_uint),
    "glDeleteQueries*": (None, c_int, c_void_p),
    "glDeleteShader": (None, c_uint),
    "glDeleteSync": (None, c_void_p),
    "glDeleteTextures": (None, c_int, c_void_p),
    "glDispatchCompute": (None, c_uint, c_uint, c_uint),
    "glEGLImageTargetTexture2DOES": (None, c_uint, c_void_p),
    "glFenceSync": (c_void_p, c_uint, c_uint),
    "glFinish": (None,),
    "glFlush": (None,),
    "glFramebufferTexture2D": (None, c_uint, c_uint, c_uint, c_uint, c_int),
    "glGenFramebuffers": (None, c_int, c_void_p),
    "glGenQueries*": (None, c_int, c_void_p),
    "glGenTextures": (None, c_int, c_void_p),
    "glGetError": (c_uint,),
    "glGetInteger64v": (None, c_uint, c_void_p),
    "glGetIntegeri_v": (None, c_uint, c_uint, c_void_p),
    "glGetProgramInterfaceiv": (None, c_uint, c_uint, c_uint, c_void_p),
    "glGetProgramResourceName": (None, c_uint, c_uint, c_uint, c_int, c_void_p, c_void_p),
    "glGetProgramResourceiv": (None, c_uint, c_uint, c_uint, c_int, c_void_p, c_int, c_void_p, c_void_p),
    "glGetProgramiv": (None, c_uint, c_uint, c_void_p),
    "glGetQueryObjectui64v*": (None, c_uint, c_uint, c_void_p),
    "glGetQueryiv*": (None, c_uint, c_uint, c_void_p),
    "glGetString": (c_char_p, c_uint),
    "glGetStringi": (c_char_p, c_uint, c_uint),
    "glGetUniformiv": (None, c_uint, c_int, c_void_p),
    "glLinkProgram": (None, c_uint),
    "glMapBufferRange": (c_void_p, c_uint, c_ssize_t, c_ssize_t, c_uint),
    "glMaxShaderCompilerThreadsKHR": (None, c_uint),
    "glProgramUniform1i": (None, c_uint, c_int, c_int),
    "glQueryCounter*": (None, c_uint, c_uint),
    "glReadPixels": (None, c_int, c_int, c_int, c_int, c_uint, c_uint, c_void_p),
    "glShaderSource": (None, c_uint, c_int, c_void_p, c_void_p),
    "glTexBuffer*": (None, c_uint, c_uint, c_uint),
    "glTexBufferRange*": (None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t),
    "glTexParameteri": (None, c_uint, c_uint, c_int),
    "glTexStorage2D": (None, c_uint, c_int, c_uint, c_int, c_int),
    "glTexSubImage2D": (None, c_uint, c_int, c_int, c_int, c_int, c_int, c_uint, c_uint, c_void_p),
    "glUniformBlockBinding": (None, c_uint, c_uint, c_uint),
    "glUnmapBuffer": (c_uint, c_uint),
    "glUseProgram": (None, c_uint),
}


def _lacking(name: str, *arguments: object) -> None:
    raise DeviceError(f"the driver lacks {name}; install its libGLESv2 (Debian's libgles2), or a newer driver")


class Api:
    """GL's functions by name. A missing core function is an error at once, and an extension's when it is called."""

    def __init__(self, address_of: Callable[[str], int], es: bool) -> None:
        for name, signature in _SIGNATURES.items():
            symbol = name.replace("*", "EXT" if es else "")
            address = address_of(symbol)
            if not address and not name.endswith(("*", "KHR", "OES")):
                _lacking(symbol)
            setattr(self, name.rstrip("*"), CFUNCTYPE(*signature)(address) if address else partial(_lacking, symbol))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def string(self, name: int) -> str:
        return (self.glGetString(name) or b"").decode(errors="replace")

    def integer(self, name: int) -> int:
        value = c_int64()
        self.glGetInteger64v(name, byref(value))
        return value.value

    def triple(self, name: int) -> tuple[int, int, int]:
        x, y, z = values = c_int(), c_int(), c_int()
        for axis, value in enumerate(values):
            self.glGetIntegeri_v(name, axis, byref(value))
        return x.value, y.value, z.value

    def extensions(self) -> frozenset[str]:
        return frozenset(self.glGetStringi(_EXTENSIONS, i).decode() for i in range(self.integer(_EXTENSION_COUNT)))

    def map_persistently(self, buffer: int, size: int) -> int:
        """Give a new buffer memory that the host and the GPU share. Returns its address."""
        access = _READ | _WRITE | _PERSISTENT_COHERENT
        self.glBindBuffer(_STORAGE_BUFFER, buffer)
        self.glBufferStorage(_STORAGE_BUFFER, size, None, access | _CLIENT_STORAGE)
        return self.glMapBufferRange(_STORAGE_BUFFER, 0, size, access)

    def map_to_rewrite(self, buffer: int, size: int) -> int:
        """Map a buffer for new contents, and return the address. The driver need not wait for work on the old ones."""
        self.glBindBuffer(_STORAGE_BUFFER, buffer)
        return self.glMapBufferRange(_STORAGE_BUFFER, 0, size, _WRITE | _INVALIDATE_BUFFER)

    def unmap(self, buffer: int) -> None:
        self.glBindBuffer(_STORAGE_BUFFER, buffer)
        self.glUnmapBuffer(_STORAGE_BUFFER)

    def fence(self) -> int:
        """Put a mark behind the commands so far, and return it."""
        return self.glFenceSync(_COMMANDS_COMPLETE, 0)

    def has_passed(self, fence: int, nanoseconds: int = 0) -> bool:
        """Whether the GPU passes `fence` within this time. It is also true if the wait fails, with a GL error."""
        return self.glClientWaitSync(fence, _FLUSH, nanoseconds) != _TIMED_OUT

    def limits(self) -> Limits:
        return Limits(
            invocations=self.integer(0x90EB),
            group_size=self.triple(0x91BF),
            group_count=self.triple(0x91BE),
            shared_bytes=self.integer(0x8262),
            blocks=self.integer(0x90DB),
            bindings=self.integer(0x90DD),
            block_bytes=min(self.integer(0x90DE), 1 << 31),  # shaders index with 32-bit integers
            alignment=self.integer(0x90DF),
        )

    def subgroup_size(self) -> int:
        """Return the size of a subgroup, or 1 if subgroups cannot shuffle. It needs KHR_shader_subgroup."""
        return self.integer(_SUBGROUP_SIZE) if self.integer(_SUBGROUP_FEATURES) & _SHUFFLE else 1

    def local_size(self, program: int) -> tuple[int, int, int]:
        size = _Triple()
        self.glGetProgramiv(program, _WORK_GROUP_SIZE, size)
        return size[0], size[1], size[2]
