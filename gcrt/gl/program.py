"""Compiled compute shaders."""

import re
from collections.abc import Callable
from ctypes import c_int
from functools import partial
from typing import Any

from ..core.errors import InvalidArgumentError, ShaderError, UnsupportedError, require
from .context import Context

_WORK_GROUP_SIZE = 0x8267


class Program:
    def __init__(self, context: Context, text: str) -> None:
        """A `ShaderError` carries the driver's log, and its first line number in `text`."""
        import moderngl

        self.context = context
        if not context.es and "GL_ARB_ES3_1_compatibility" not in context.device.extensions:
            text = text.replace("#version 310 es", "#version 430", 1)
        with context:
            try:
                self._gl = context.gl.compute_shader(text)
            except moderngl.Error as error:
                raise _compile_error(str(error)) from None
            context.adopt(self, self._gl, programs=1)
            size = (c_int * 3)()
            context.api.glGetProgramiv(self._gl.glo, _WORK_GROUP_SIZE, size)
            context.check("compile a shader")
        self.local_size = (size[0], size[1], size[2])

    def setter(self, name: str, value: Any) -> Callable[[], None]:
        """A call that sets a uniform, for use inside the context."""
        uniform = self._gl.get(name, None)
        if uniform is None:
            names = ", ".join(self._gl) or "none"
            raise InvalidArgumentError(f"the shader has no active uniform {name!r}; it has: {names}")
        return partial(setattr, uniform, "value", value)

    def launcher(self, groups: tuple[int, int, int]) -> Callable[[], None]:
        """A call that dispatches `groups`, for use inside the context."""
        limits = self.context.device.limits
        require(min(groups) >= 0, f"the group counts {groups} must not be negative")
        if any(count > limit for count, limit in zip(groups, limits.group_count)):
            raise UnsupportedError(f"{groups} work groups exceed the device's limit of {limits.group_count}")
        x, y, z = self.local_size
        if x * y * z > limits.invocations or any(n > limit for n, limit in zip(self.local_size, limits.group_size)):
            raise UnsupportedError(
                f"a local size of {self.local_size} exceeds the device's limit of {limits.invocations} invocations "
                f"within {limits.group_size}"
            )
        return partial(self._run_without_gil if self.context.device.software else self._gl.run, *groups)

    def _run_without_gil(self, x: int, y: int, z: int) -> None:
        """A software renderer computes inside the dispatch call, and ModernGL would hold the GIL throughout."""
        self.context.api.glUseProgram(self._gl.glo)
        self.context.api.glDispatchCompute(x, y, z)


def _compile_error(report: str) -> ShaderError:
    log = re.sub(r"\A.*?\n=+\n", "", report, flags=re.DOTALL).strip()  # drop ModernGL's heading
    errors = [line for line in log.splitlines() if "warning" not in line.lower()]
    place = re.search(r"\b0[:(](\d+)", "\n".join(errors))  # Mesa and Mali write 0:LINE, NVIDIA 0(LINE)
    return ShaderError(log, line=int(place[1]) if place else None)
