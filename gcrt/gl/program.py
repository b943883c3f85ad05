"""Compiled compute shaders."""

import math
import re
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.errors import InvalidArgumentError, ShaderError, UnsupportedError, require
from . import buffer_textures, loop_cap
from .context import Context
from .interface import ProgramInterface
from .printf import without_printf
from .quirks import with_bounded_fetches
from .receipts import with_receipt
from .storage_blocks import StorageBlock


class Program:
    """A compiled compute shader, with its uniforms and bindings."""

    def __init__(self, context: Context, text: str, checks_loops: bool = False) -> None:
        """Compile `text`, or raise a `ShaderError` with the driver's log and its first line number.

        With `checks_loops`, a shader whose loops the driver may cut short needs a fault word at `loop_fault_slot`.
        """
        import moderngl

        self.context = context
        text = without_printf(text)
        fetches_buffers = buffer_textures.EXTENSION_LINE in text  # with a `texelFetch` that takes no level
        if not context.es:
            text = buffer_textures.for_desktop(text)
        if not context.es and "GL_ARB_ES3_1_compatibility" not in context.device.extensions:
            text = text.replace("#version 310 es", "#version 430", 1)
        self._text = text = text.replace("#include", "# include")  # ModernGL would expand one even in a comment
        if context.quirks.misfolds_texel_offsets and not fetches_buffers:
            text = with_bounded_fetches(text)
        with context:
            slot = loop_cap.fault_slot(context) if checks_loops and loop_cap.may_be_cut(context, text) else None
            try:
                self._gl, self.leaves_receipt, self.loop_fault_slot = _compile(context, text, slot)
            except moderngl.Error as error:
                raise _compile_error(str(error)) from None
            context.adopt(self, self._gl, programs=1)
            self.local_size = context.api.local_size(self._gl.glo)
            self.interface = ProgramInterface(context.api, self._gl.glo)
            self.bindings = [slot for slot in self.interface.storage_bindings() if slot != self.loop_fault_slot]
            context.check("compile a shader")
        loose = frozenset(name for name in self._gl if isinstance(self._gl[name], moderngl.Uniform))
        self.uniforms = loose.difference(self.interface.images, self.interface.textures, self.interface.buffer_textures)

    @property
    def number(self) -> int:
        """A positive number that no other live program of the context has."""
        return int(self._gl.glo)

    def blocks_at(self, slot: int) -> list[StorageBlock]:
        return [block for block in self.storage_blocks if block.binding == slot]

    @cached_property
    def storage_blocks(self) -> list[StorageBlock]:
        with self.context:
            return self.interface.storage_blocks()

    @cached_property
    def _uniform_arrays(self) -> frozenset[str]:
        return self.interface.uniform_arrays()

    def setter(self, name: str, value: Any) -> Callable[[], None]:
        """A call that sets a uniform, for use inside the context."""
        import moderngl

        if name not in self.uniforms:
            names = ", ".join(sorted((self.uniforms | self.interface.members) - {loop_cap.CODE_UNIFORM})) or "none"
            raise InvalidArgumentError(f"the shader has no active uniform {name!r}; it has: {names}")
        uniform = self._gl[name]
        try:
            call = partial(setattr, uniform, "value", self._as_taken(name, value))
            call()
        except (moderngl.Error, struct.error, TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"the uniform {name!r} cannot take {value!r}: {error}") from None
        return call

    def _as_taken(self, name: str, value: Any) -> Any:
        """Return `value` as ModernGL takes it: a matrix as one row by column, and of an array only the used part."""
        uniform = self._gl[name]
        used, scalars = uniform.array_length, uniform.dimension
        is_one_item = not isinstance(value, tuple | list) or (len(value) == scalars > 1 and np.isscalar(value[0]))
        if used == 1 and is_one_item and not uniform.matrix:
            return value
        items = np.reshape(np.array(value, object), (-1, scalars))
        if len(items) < used or (len(items) > used and len(items) > self._declared_length(name)):
            raise ValueError(f"the shader uses {used * scalars} numbers, and takes no more than it declares")
        taken = items[:used, 0] if scalars == 1 else items[:used]
        return taken.tolist() if used > 1 else taken.tolist()[0]

    def _declared_length(self, name: str) -> float:
        """Return an array's length from the text, as GL tells only the used part. It is infinite if not shown."""
        if name not in self._uniform_arrays:
            return 1
        lengths = re.findall(rf"^[ \t]*uniform\b[\w \t]*\b{re.escape(name)}\s*\[\s*(\w+)", self._text, re.MULTILINE)
        return max(map(int, lengths)) if lengths and all(map(str.isdigit, lengths)) else math.inf

    def writer(self, name: str) -> Callable[[bytes], None]:
        """Return the function that sets an active uniform from its bytes, for use inside the context."""
        write: Callable[[bytes], None] = self._gl[name].write
        return write

    def require_complete(self, slots: Collection[int], uniforms: Collection[str]) -> None:
        """Raise if a kernel leaves out a block or a uniform, which would keep the previous kernel's value."""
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
            raise UnsupportedError(
                f"{groups} work groups exceed the device's limit of {limits.group_count}. Give each group more work, "
                "or spread the groups over x, y and z. configure_kernel() splits the launch of a shader that takes its "
                "position from locate() alone"
            )
        x, y, z = self.local_size
        if x * y * z > limits.invocations or any(n > limit for n, limit in zip(self.local_size, limits.group_size)):
            raise UnsupportedError(
                f"a local size of {self.local_size} exceeds the device's limit of {limits.invocations} invocations "
                f"within {limits.group_size}"
            )
        return partial(self.dispatch, *groups)

    @property
    def dispatch(self) -> Callable[[int, int, int], None]:
        """The function that dispatches groups (x, y, z), whose counts must be known to be within the limits."""
        return self._run_without_gil if self.context.device.software else self._gl.mglo.run

    def _run_without_gil(self, x: int, y: int, z: int) -> None:
        """Dispatch on a software renderer, which computes inside the call while ModernGL would hold the GIL."""
        self.context.api.glUseProgram(self._gl.glo)
        self.context.api.glDispatchCompute(x, y, z)


def _compile(context: Context, text: str, loop_fault_slot: int | None) -> tuple[Any, bool, int | None]:
    """Return ModernGL's shader, whether it leaves a receipt, and the fault word's slot if it checks its loops."""
    import moderngl

    if loop_fault_slot is not None:
        with suppress(moderngl.Error):
            checking = loop_cap.with_loop_check(text, loop_fault_slot)
            return context.gl.compute_shader(with_receipt(checking)), True, loop_fault_slot
    with suppress(moderngl.Error):  # an error is reported for the text as it was written, below
        return context.gl.compute_shader(with_receipt(text)), True, None
    return context.gl.compute_shader(text), False, None


def _compile_error(report: str) -> ShaderError:
    log = re.sub(r"\A.*?\n=+\n", "", report, flags=re.DOTALL).strip()  # drop ModernGL's heading
    errors = [line for line in log.splitlines() if "warning" not in line.lower()]
    place = re.search(r"\b0[:(](\d+)", "\n".join(errors))  # Mesa and Mali write 0:LINE, NVIDIA 0(LINE)
    return ShaderError(log, line=int(place[1]) if place else None)
