"""A user's own kernel in a plan: its bindings, borders, window and layout uniforms (shaders/tensor.glsl)."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.border import BorderMode, BorderSize
from ..core.errors import require
from ..core.layout import Layout
from ..core.shape import TensorShape
from ..core.tensor_info import TensorInfo
from ..core.types import Shape, ceil_div, require_kind, round_up
from ..core.window import Window
from ..kernels.border import fill_border
from ..kernels.pointwise import copy
from ..runtime.kernel import Binding, GCKernel
from ..runtime.storage import ALIGNMENT, Storage, View
from ..runtime.tensor import GCTensor
from .arguments import border_value
from .plan import Plan


class CustomKernel:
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
        self._kernel, self._inputs, self._outputs = require_kind(kernel, GCKernel, "kernel"), {**inputs}, {**outputs}
        self._border, self._mode = BorderSize.of(border), require_kind(mode, BorderMode, "border_mode")
        self._values = {name: border_value(value, tensor.info()) for name, tensor in inputs.items()}
        if window is None:
            window = Window()
            window.use_tensor_dimensions(_four_axes(next(iter(outputs.values())).shape))
        require_kind(window, Window, "window").validate()
        require(window.shift_dimensions(4) == Window(), "a kernel's window has four dimensions; collapse() the others")
        self._counts = tuple(map(window.num_iterations, range(4)))
        self._window = {
            "window_start": tuple(window[dim].start() for dim in range(4)),
            "window_step": tuple(window[dim].step() for dim in range(4)),
            "window_count": self._counts,
        }
        for tensor in inputs.values():
            if tensor.root is tensor and tensor.info().is_resizable():
                tensor.info().extend_padding(self._border)

    def build(self, plan: Plan) -> None:
        kernel = self._kernel
        program = plan.scheduler.programs.get(kernel.shader, kernel.source)
        uniforms: dict[str, Any] = dict(self._window)
        bindings = []
        for slot, (name, tensor) in enumerate((*self._inputs.items(), *self._outputs.items())):
            strided, writes = f"{name}.stride" in program.uniforms, name in self._outputs
            require(
                strided or writes or self._border.empty(),
                f"to read the border of {name!r}, the shader must address it through `uniform Tensor {name};`",
            )
            view, (first, end) = self._target(plan, tensor, strided) if writes else self._source(plan, name, strided)
            size = view.dtype.itemsize
            start = first * size // ALIGNMENT * ALIGNMENT
            bindings.append(Binding(slot, view.storage, start, max(round_up(end * size, 4) - start, 4), writes))
            uniforms[f"{name}.size"], uniforms[f"{name}.stride"] = view.shape[::-1], view.layout.strides[::-1]
            uniforms[f"{name}.first"] = view.layout.offset - start // size

        (x, y, z, w), local = self._counts, program.local_size
        groups = (ceil_div(x, local[0]), ceil_div(y, local[1]), ceil_div(z * w, local[2]))
        program.launcher(groups)  # refuses now what is beyond the device's limits
        layouts = {name: value for name, value in uniforms.items() if name in program.uniforms}
        traffic = sum(binding.size for binding in bindings)
        bound = replace(kernel, bindings=bindings, groups=groups, traffic=traffic)
        bound.uniforms = ChainMap(kernel.uniforms, layouts)  # follows later calls of `set_uniform`
        plan.add(lambda device: [bound] if all(groups) else [])

    def _source(self, plan: Plan, name: str, strided: bool) -> tuple[View, tuple[int, int]]:
        """An input with its border filled, and the elements that both span. One that does not suit is copied."""
        tensor, border = self._inputs[name], self._border
        view, info = tensor.view(), tensor.info()
        if not _suits(view, strided) or any(need > have for need, have in zip(border, info.padding())):
            info = TensorInfo(info.shape, 1, info.data_type())
            info.extend_padding(border)
            view = View(Storage(info.total_size()), info.layout(), view.dtype)
            plan.add(copy, tensor.view(), view)
        planes = view.laid_out(info.bordered_layout(border))
        plan.add(fill_border, planes, border, self._mode, self._values[name])
        return _addressed(view, info), planes.layout.span()

    def _target(self, plan: Plan, tensor: GCTensor, strided: bool) -> tuple[View, tuple[int, int]]:
        view, info = tensor.view(), tensor.info()
        if not _suits(view, strided) or any(view.overlaps(other.view()) for other in self._inputs.values()):
            view, info = plan.stand_in(view, view.shape), TensorInfo(info.shape, 1, info.data_type())
            plan.add(copy, tensor.view(), view)  # the kernel may add to what is there, or leave some of it
        return _addressed(view, info), view.layout.span()


def _four_axes(shape: Shape) -> Shape:
    full = TensorShape.of(shape)
    return (math.prod(shape[:-3]), full[2], full[1], full[0])


def _suits(view: View, strided: bool) -> bool:
    """A shader that ignores strides sees a tensor as a plain array."""
    if strided:
        return view.layout.reshape(_four_axes(view.shape)) is not None
    return view.same_elements(view.laid_out(Layout.dense(view.shape)))


def _addressed(view: View, info: TensorInfo) -> View:
    """With four axes. A plane of one row or one column keeps its strides, which lead into the border."""
    layout = view.layout.reshape(_four_axes(view.shape))
    assert layout
    return view.laid_out(replace(layout, strides=layout.strides[:2] + info.bordered_layout(BorderSize()).strides[-2:]))
