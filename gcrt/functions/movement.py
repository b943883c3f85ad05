"""Functions that move elements without changing them. They take tensors of any type."""

import math

from ..core.border import BorderMode, BorderSize
from ..core.types import ceil_div, require_kind
from ..kernels.border import fill, fill_border
from ..kernels.pointwise import copy
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import border_value, info_of, require_same_codes, result_info
from .function import IGCSimpleFunction
from .plan import Plan, part, with_rank


def _swapped(view: View) -> View:
    rank = max(len(view.shape), 2)
    return with_rank(view, rank).transpose((*range(rank - 2), rank - 1, rank - 2))


class GCTranspose(IGCSimpleFunction):
    """Swaps the last two axes."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        info = info_of(input, "input")
        result = result_info(output, _swapped(input.view()).shape, info)
        require_same_codes(info, result)

        def build(plan: Plan) -> None:
            plan.add(copy, _swapped(input.view()), plan.write(output, result.shape))

        self._configure(build, {output: result}, input=input)


class GCFullyConnectedLayerReshapeWeights(GCTranspose):
    """(outputs, inputs) to the (inputs, outputs) that `are_weights_reshaped` stands for."""


class _Interleave(IGCSimpleFunction):
    def _configure_interleave(self, input: GCTensor, output: GCTensor, width: int, transposed: bool) -> None:
        """output[r // width, c * width + r % width] = input[r, c], with zeros past the last row."""

        def matrices() -> View:
            return _swapped(input.view()) if transposed else with_rank(input.view(), max(len(input.shape), 2))

        info, (*stack, rows, columns) = input.info(), matrices().shape
        count, blocks, (whole, rest) = math.prod(stack), ceil_div(rows, width), divmod(rows, width)
        result = result_info(output, (*stack, blocks, columns * width), info)
        require_same_codes(info, result)

        def build(plan: Plan) -> None:
            x = plan.reshaped(matrices(), (count, rows, columns))
            y = plan.write(output, (count, blocks, columns, width)).transpose((0, 1, 3, 2))
            body = plan.reshaped(part(x, 1, 0, whole * width), (count, whole, width, columns))
            plan.add(copy, body, part(y, 1, 0, whole))
            if rest:
                tail = plan.reshaped(part(x, 1, rows - rest, rest), (count, 1, rest, columns))
                last = part(y, 1, whole, 1)
                plan.add(copy, tail, part(last, 2, 0, rest))
                plan.add(fill, part(last, 2, rest, width - rest), 0)

        self._configure(build, {output: result}, input=input)


class GCGEMMInterleave4x4(_Interleave):
    """output[r // 4, 4 * c + r % 4] = input[r, c]. Slots past the last row hold 0."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        info_of(input, "input")
        self._configure_interleave(input, output, 4, transposed=False)


class GCGEMMTranspose1xW(_Interleave):
    """output[c // w, r * w + c % w] = input[r, c], where w elements are 16 bytes. Slots past the last column hold 0."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        self._configure_interleave(input, output, 16 // info_of(input, "input").element_size(), transposed=True)


class GCFillBorder(IGCSimpleFunction):
    """Fills a ring around each plane, in the tensor's padding. Each side is cut down to the padding that it has."""

    def configure(
        self,
        tensor: GCTensor,
        border_width: BorderSize | int,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        value, border = border_value(constant_border_value, info_of(tensor, "tensor")), BorderSize.of(border_width)
        require_kind(border_mode, BorderMode, "border_mode")

        def build(plan: Plan) -> None:
            ring = BorderSize.of(border)
            ring.limit(tensor.info().padding())
            plan.add(fill_border, tensor.view().laid_out(tensor.info().bordered_layout(ring)), ring, border_mode, value)

        self._configure(build, {}, tensor=tensor)


class GCTensorShift(IGCSimpleFunction):
    """The identity. ACL's kernels wrote rows from the padding's edge, and this moved them; ours write them in place."""

    def configure(self, input: GCTensor) -> None:
        info_of(input, "input")
        self._configure(lambda plan: None, {}, input=input)
