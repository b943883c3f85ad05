"""An operator that stores straight through the reshapes and transpositions that follow it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.formula import Formula
from ...core.layout import Layout
from ...core.rearrangement import Move, Rearrangement
from ...core.types import Shape, Spec, computed_type
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.pointwise import copy, pointwise
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .linear import Conv, MatMul
from .op import Example, sample
from .pointwise import Fused


@dataclass(frozen=True)
class Rearranged(Fused):
    """A `Fused` operator followed by `moves`. The inputs from `first_late` on broadcast to the shape after those.

    The kernels are `op`'s own. They see the output, and those late inputs, as they would lie before the moves.
    """

    moves: Rearrangement
    first_late: int
    sliced: int | None = None  # the axis on which the output is best sliced

    def __str__(self) -> str:
        return f"{super().__str__()}+moves"

    def infer(self, *inputs: Spec) -> Spec:
        return Spec(self.moves.after, self.formula.dtype)

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        late = (self.moves.inverse.of_array(np.broadcast_to(x, self.moves.after)) for x in inputs[self.first_late :])
        return self.moves.of_array(super().reference(*inputs[: self.first_late], *late))

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return self.sliced

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        (output,) = outputs
        back = self.moves.inverse
        is_cut = any(Operand(view).oversize(device) for view in (*inputs, output.view))
        reshape = Layout.reshape if is_cut else Layout.regroup  # a split axis cannot be cut

        kernels = []
        operands = list(inputs[: self.first_late])
        for view in inputs[self.first_late :]:
            view = view.broadcast_to(self.moves.after)
            layout = back.of_layout(view.layout, reshape)
            copies, view = ([], view.laid_out(layout)) if layout else _by_copies(device, view, back)
            kernels += copies
            operands.append(view)

        if layout := back.of_layout(output.view.layout, reshape):
            return kernels + super().lower(device, operands, [replace(output, view=output.view.laid_out(layout))])
        aside = View.scratch(self.moves.before, computed_type(output.view.dtype))
        kernels += super().lower(device, operands, [Operand(aside)])
        copies, result = _by_copies(device, aside, self.moves)
        return kernels + copies + pointwise(device, Operand(result), output)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        formula = (Formula.input(0) + Formula.input(1)) * Formula.input(2)
        to_space = Rearrangement((1, 32, 3, 2), (Move((2, 2, 8, 3, 2), (2, 3, 0, 4, 1)),), (1, 8, 6, 4))
        inputs = [sample(1, 5, 3, 2), sample(32, 5, 1, 1), sample(32, 1, 1), sample(8, 1, 4)]
        yield Example(cls(Conv.of((1, 1)), 2, formula, to_space, 3), inputs, [1, 2])
        no_view = Rearrangement((3, 4), (Move((4, 3), (1, 0)),), (2, 6))
        inputs = [sample(3, 5), sample(5, 4), sample(4), sample(6)]
        yield Example(cls(MatMul(), 2, formula, no_view, 3), inputs, [1, 2])


def _by_copies(device: Device, view: View, moves: Rearrangement) -> tuple[list[GCKernel], View]:
    """Return the copies that the moves need, and the view after the moves."""
    kernels: list[GCKernel] = []

    def reshaped(view: View, shape: Shape) -> View:
        if layout := view.layout.reshape(shape):
            return view.laid_out(layout)
        dense = View.scratch(view.shape, view.dtype)
        kernels.extend(copy(device, view, dense))
        return dense.laid_out(Layout.dense(shape))

    for shape, order in moves.moves:
        view = reshaped(view, shape).transpose(order)
    return kernels, reshaped(view, moves.after)
