"""Compiled compute shaders."""

import re
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, ShaderError, UnsupportedError, require
from .context import Context
from .interface import Interface
from .receipts import with_receipt


class Program:
    def __init__(self, context: Context, text: str) -> None:
        """A `ShaderError` carries the driver's log, and its first line number in `text`."""
        import moderngl

        self.context = context
        if not context.es and "GL_ARB_ES3_1_compatibility" not in context.device.extensions:
            text = text.replace("#version 310 es", "#version 430", 1)
        with context:
            try:
                self._gl, self.leaves_receipt = _compile(context, text)
            except moderngl.Error as error:
                raise _compile_error(str(error)) from None
            context.adopt(self, self._gl, programs=1)
            self.local_size = context.api.local_size(self._gl.glo)
            self.interface = Interface(context.api, self._gl.glo)
            self.bindings = self.interface.storage_bindings()
            context.check("compile a shader")
        loose = frozenset(name for name in self._gl if isinstance(self._gl[name], moderngl.Uniform))
        self.uniforms = loose.difference(self.interface.images, self.interface.textures)

    def setter(self, name: str, value: Any) -> Callable[[], None]:
        """A call that sets a uniform, for use inside the context."""
        if name not in self.uniforms:
            names = ", ".join(sorted(self.uniforms | self.interface.members)) or "none"
            raise InvalidArgumentError(f"the shader has no active uniform {name!r}; it has: {names}")
        uniform = self._gl[name]
        try:
            call = partial(setattr, uniform, "value", _flat_matrices(value, uniform) if uniform.matrix else value)
            call()
        except (struct.error, TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"the uniform {name!r} cannot take {value!r}: {error}") from None
        return call

    def writer(self, name: str) -> Callable[[bytes], None]:
        """What sets an active uniform from its bytes, for use inside the context."""
        write: Callable[[bytes], None] = self._gl[name].write
        return write

    def require_complete(self, slots: Collection[int], uniforms: Collection[str]) -> None:
        """A block or uniform that a kernel leaves out would keep what the previous kernel put there."""
        if len(self.bindings) > (limit := self.context.device.limits.blocks):
            raise UnsupportedError(f"the shader uses {len(self.bindings)} storage blocks; the device has {limit}")
        unbound = set(self.bindings).difference(slots)
        unset = self.uniforms.difference(uniforms)
        require(not unbound, f"the shader uses the bindings {sorted(unbound)}, but no tensor is bound there")
        require(not unset, f"the shader's uniforms {sorted(unset)} have no value; set them")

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
        return partial(self.dispatch, *groups)

    @property
    def dispatch(self) -> Callable[[int, int, int], None]:
        """For group counts that are known to be within the limits."""
        return self._run_without_gil if self.context.device.software else self._gl.mglo.run

    def _run_without_gil(self, x: int, y: int, z: int) -> None:
        """A software renderer computes inside the dispatch call, and ModernGL would hold the GIL throughout."""
        self.context.api.glUseProgram(self._gl.glo)
        self.context.api.glDispatchCompute(x, y, z)


def _flat_matrices(value: Any, uniform: Any) -> Any:
    """ModernGL takes each matrix as one row of numbers, column after column."""
    shape = (uniform.array_length, uniform.dimension) if uniform.array_length > 1 else (uniform.dimension,)
    return np.reshape(value, shape).tolist()


def _compile(context: Context, text: str) -> tuple[Any, bool]:
    """ModernGL's shader, and whether it leaves a receipt."""
    import moderngl

    with suppress(moderngl.Error):  # a fault is best reported of the text as it was written
        return context.gl.compute_shader(with_receipt(text)), True
    return context.gl.compute_shader(text), False


def _compile_error(report: str) -> ShaderError:
    log = re.sub(r"\A.*?\n=+\n", "", report, flags=re.DOTALL).strip()  # drop ModernGL's heading
    errors = [line for line in log.splitlines() if "warning" not in line.lower()]
    place = re.search(r"\b0[:(](\d+)", "\n".join(errors))  # Mesa and Mali write 0:LINE, NVIDIA 0(LINE)
    return ShaderError(log, line=int(place[1]) if place else None)
