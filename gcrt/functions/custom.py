"""A user's own kernel, lowered: its bindings, borders, window and layout uniforms (shaders/tensor.glsl)."""

import math
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..compiler.lowering import Lowered
from ..core.errors import UnsupportedError, blame, require
from ..core.layout import Layout
from ..core.types import Shape, ceil_div, require_finite, require_kind, round_up
from ..gl.limits import Device
from ..gl.program import Program
from ..kernels.movement.border import fill_border
from ..kernels.pointwise import copy
from ..runtime.border import BorderMode, BorderSize
from ..runtime.kernel import Binding, GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.steps import loop_fault, require_fitting_tensors
from ..runtime.storage import ALIGNMENT, Storage, View
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from ..runtime.tensor_shape import TensorShape
from .arguments import border_value
from .axes import higher_axes_in_use
from .parts import Part, cut, whole_launch_name
from .window import Window

_ASSUMED_FLOPS = 256  # for each position of a kernel that states none
_HIGHER_SIZE = re.compile(r"\.\s*size\b(?!\s*\.\s*x\b)")


class _Argument(NamedTuple):
    """A tensor as a user's kernel gets it, with the kernels that copy it or fill its border before and after."""

    view: View  # with four axes
    span: tuple[int, int]  # the elements to bind: for an input, its border too
    before: list[GCKernel]
    after: list[GCKernel]


class CustomKernel:
    """A user's kernel with the checked arguments of `configure_kernel`, ready to be lowered."""

    def __init__(
        self,
        kernel: GCKernel,
        inputs: Mapping[str, GCTensor],
        outputs: Mapping[str, GCTensor],
        window: Window | None,
        border: BorderSize | int,
        mode: BorderMode,
        value: float,
    ) -> None:
        require(outputs, "a kernel needs at least one output")
        require(not inputs.keys() & outputs.keys(), "an input and an output have one name; give each its own")
        self._kernel = require_kind(kernel, GCKernel, "kernel")
        self._inputs = dict(inputs)
        self._outputs = dict(outputs)
        self._border = BorderSize.of(border)
        self._mode = require_kind(mode, BorderMode, "border_mode")
        require(
            self._border.empty() or not any(tensor.dtype.names for tensor in inputs.values()),
            "a tensor of records has no border; clamp the positions in the shader",
        )
        require(require_finite(kernel.flops, "kernel.flops") >= 0, "kernel.flops must not be negative")
        self._values = {name: border_value(value, tensor.info()) for name, tensor in inputs.items()}
        whole = Window()
        whole.use_tensor_dimensions(_four_axes(next(iter(outputs.values())).shape))
        if window is None:
            window = whole
        require_kind(window, Window, "window").validate()
        require(window.shift_dimensions(4) == Window(), "a kernel's window has four dimensions; collapse() the others")
        self._counts = tuple(map(window.num_iterations, range(4)))
        self._is_whole = all(window[dim].end() == whole[dim].end() for dim in range(4)) and all(
            window[dim].step() == 1 for dim in range(1, 4)
        )
        self._window = {
            "window_start": tuple(window[dim].start() for dim in range(4)),
            "window_step": tuple(window[dim].step() for dim in range(4)),
            "window_count": self._counts,
        }
        for tensor in inputs.values():
            if tensor.root is tensor and tensor.info().is_resizable():
                tensor.info().extend_padding(self._border)

    def lower(self, scheduler: GCScheduler) -> Lowered:
        kernel = self._kernel
        program = scheduler.programs.get(kernel.shader, kernel.source)
        tensors = self._inputs | self._outputs
        uniforms: dict[str, Any] = dict(self._window)
        bindings = []
        before: list[GCKernel] = []
        after: list[GCKernel] = []
        for slot, name in enumerate(tensors):
            strided = f"{name}.stride" in program.uniforms
            writes = name in self._outputs
            require(
                strided or writes or self._border.empty(),
                f"to read the border of {name!r}, the shader must address it through `uniform Tensor {name};`",
            )
            prepare = self._target if writes else self._source
            holds_records = bool(tensors[name].dtype.names)
            argument = prepare(scheduler.device, name, strided and not holds_records)
            before += argument.before
            after += argument.after

            view = argument.view
            first_byte, end_byte = (element * view.dtype.itemsize for element in argument.span)
            start = first_byte // ALIGNMENT * ALIGNMENT
            size = max(round_up(end_byte, 4) - start, 4)
            holds = tensors[name].dtype, tensors[name].shape
            bindings.append(Binding(slot, view.storage, start, size, writes, holds))
            layout = Layout.dense(_four_axes(tensors[name].shape)) if holds_records else view.layout
            uniforms[f"{name}.size"] = layout.shape[::-1]
            uniforms[f"{name}.stride"] = layout.strides[::-1]
            uniforms[f"{name}.first"] = layout.offset - start // view.dtype.itemsize

        layouts = {name: value for name, value in uniforms.items() if name in program.uniforms}
        bound = replace(
            kernel, bindings=bindings, flops=int(kernel.flops), traffic=sum(binding.size for binding in bindings)
        )
        bound.fault = loop_fault(program)  # so that `run` itself raises it
        bound.uniforms = ChainMap(kernel.uniforms, layouts)  # follows later calls of `set_uniform`
        with blame(kernel.shader):
            bound.groups = _groups(self._invocations(scheduler, program), program)
            require_fitting_tensors(bound, program)
            parts = self._parts(bound, program, scheduler.device) if all(bound.groups) else []
            for part in parts:
                program.launcher(part.groups)  # refuses now what is beyond the device's limits
        kernels = [*before, *parts, *after] if parts else []
        return Lowered(kernels, borrowed={tensor.storage for tensor in tensors.values()})

    def _parts(self, whole: GCKernel, program: Program, device: Device) -> list[GCKernel]:
        """Return the kernel's dispatches. There are several only if the shader cannot tell the difference."""
        limits = device.limits.group_count
        if not {"window_start", "window_count"} <= program.uniforms:
            return [whole]
        if name := whole_launch_name(whole.source):
            if any(count > limit for count, limit in zip(whole.groups, limits)):
                raise UnsupportedError(
                    f"{whole.groups} work groups exceed the device's limit of {limits}, and the launch cannot be "
                    f"split, as the shader reads {name}; work that out from the position which locate() gives"
                )
            return [whole]
        positions = math.prod(self._counts)
        flops = whole.flops or _ASSUMED_FLOPS * positions
        share = device.family.work_budget / (flops + whole.traffic)

        def kernel_of(part: Part) -> GCKernel:
            x, y, z, w = part.counts
            origin = zip(self._window["window_start"], self._window["window_step"], part.first)
            window = {"window_start": tuple(start + step * n for start, step, n in origin), "window_count": part.counts}
            own = math.prod(part.counts)
            return replace(
                whole,
                groups=_groups((x, y, z * w), program),
                uniforms=ChainMap(window, whole.uniforms),
                flops=flops * own // positions,
                traffic=whole.traffic * own // positions,
            )

        parts = list(cut(self._counts, program.local_size, limits, share))
        return list(map(kernel_of, parts)) if len(parts) > 1 else [replace(whole, flops=flops)]

    def _invocations(self, scheduler: GCScheduler, program: Program) -> tuple[int, int, int]:
        """Return the invocations along x, y and z.

        A shader that tells them apart by x alone sees its tensors as vectors.
        """
        x, y, z, w = self._counts
        require(
            "window_start" in program.uniforms or not any(self._window["window_start"]),
            "the window does not start at 0, which the shader cannot know; take the position from locate()",
        )
        if "window_count" in program.uniforms or y * z * w <= 1:
            return x, y, z * w
        uses_y, uses_z = higher_axes_in_use(scheduler, self._kernel)
        is_plain = not any(f"{name}.stride" in program.uniforms for name in self._inputs | self._outputs)
        unravels = program.local_size[1:] == (1, 1) and bool(_HIGHER_SIZE.search(self._kernel.source.code))
        if not uses_y and not uses_z and (is_plain or unravels) and self._is_whole:
            return x * y * z * w, 1, 1
        for axis, count, is_used in ("y", y, uses_y), ("z", z * w, uses_z):
            require(
                is_used or count == 1,
                f"the window has {count} positions along {axis}, but the shader ignores its invocation's {axis}; "
                f"take the position from locate(), or pass a window with one position along {axis}",
            )
        return x, y, z * w

    def _source(self, device: Device, name: str, strided: bool) -> _Argument:
        """Prepare an input: fill its border, in a copy if its layout or its padding does not suit."""
        tensor = self._inputs[name]
        border = self._border
        view, info = tensor.view(), tensor.info()
        before = []
        if not _suits(view, strided) or any(need > have for need, have in zip(border, info.padding())):
            info = TensorInfo(info.shape, 1, info.data_type())
            info.extend_padding(border)
            view = View(Storage(info.total_size()), info.layout(), view.dtype)
            before += copy(device, tensor.view(), view)
        planes = view.laid_out(info.bordered_layout(border))
        before += fill_border(device, planes, border, self._mode, self._values[name])
        return _Argument(_addressed(view, info), planes.layout.span(), before, [])

    def _target(self, device: Device, name: str, strided: bool) -> _Argument:
        """Prepare an output: the kernel writes to a copy if the layout does not suit or an input overlaps it."""
        tensor = self._outputs[name]
        view = tensor.view()
        if _suits(view, strided) and not any(view.overlaps(other.view()) for other in self._inputs.values()):
            return _Argument(_addressed(view, tensor.info()), view.layout.span(), [], [])
        aside = View.scratch(view.shape, view.dtype)
        info = TensorInfo(view.shape, 1, tensor.info().data_type())
        before = copy(device, view, aside)  # the kernel may add to what is there, or leave some of it
        return _Argument(_addressed(aside, info), aside.layout.span(), before, copy(device, aside, view))


def _groups(invocations: Shape, program: Program) -> tuple[int, int, int]:
    x, y, z = map(ceil_div, invocations, program.local_size)
    return x, y, z


def _four_axes(shape: Shape) -> Shape:
    full = TensorShape.of(shape)
    return (math.prod(shape[:-3]), full[2], full[1], full[0])


def _suits(view: View, strided: bool) -> bool:
    """Whether the shader can address the view where it lies. One that ignores strides needs a plain array."""
    if strided:
        return view.layout.reshape(_four_axes(view.shape)) is not None
    return view.is_plain


def _addressed(view: View, info: TensorInfo) -> View:
    """Return the view with four axes. A plane of one row or column keeps its strides, which lead into the border."""
    layout = view.layout.reshape(_four_axes(view.shape))
    assert layout
    plane_strides = info.bordered_layout(BorderSize()).strides[-2:]
    return view.laid_out(replace(layout, strides=layout.strides[:2] + plane_strides))
