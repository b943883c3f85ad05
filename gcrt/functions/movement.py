"""Functions that move elements without changing them. They take tensors of any type."""

from ..compiler.builder import Builder
from ..compiler.lowering import Lowered
from ..compiler.nodes import Tensor
from ..core.errors import require
from ..core.types import ceil_div, require_kind
from ..kernels.movement.border import fill_border
from ..runtime.border import BorderMode, BorderSize
from ..runtime.scheduler import GCScheduler
from ..runtime.tensor import GCTensor
from .arguments import at_least, border_value, info_of, require_same_codes, require_unpacked, result_info
from .builder import FunctionBuilder
from .function import IGCSimpleFunction


def _read_matrices(b: FunctionBuilder, input: GCTensor) -> Tensor:
    x = b.read(input, "input").tensor
    return b.reshape(x, at_least(2, x.shape))


def _write_moved(b: FunctionBuilder, input: GCTensor, output: GCTensor, moved: Tensor) -> None:
    result = result_info(output, input.info())
    require_same_codes(input.info(), result)
    b.write(output, result, moved)


def _interleave_rows(b: Builder, x: Tensor, width: int) -> Tensor:
    """result[r // width, c * width + r % width] = x[r, c], with zeros past the last row."""
    *stack, rows, columns = x.shape
    blocks = ceil_div(rows, width)
    missing = [0] * x.rank
    missing[-2] = blocks * width - rows
    x = b.pad(x, [0] * x.rank, missing)
    x = b.move_axis(b.reshape(x, (*stack, blocks, width, columns)), -2, -1)
    return b.reshape(x, (*stack, blocks, columns * width))


class GCTranspose(IGCSimpleFunction):
    """A function that swaps the last two axes of a tensor of any type.

    In an image that was given an interleaved `Format`, it swaps the rows and the columns.
    """

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the tensors."""
        b = self._builder()
        x = _read_matrices(b, input)
        info = input.info()
        if info.num_channels() == 1:
            _write_moved(b, input, output, b.move_axis(x, -2, -1))
        else:
            require_unpacked(info, "input")
            b.write(output, result_info(output, info).set_format(info.format()), b.move_axis(x, -3, -2))
        self._configure(b)


class GCFullyConnectedLayerReshapeWeights(GCTranspose):
    """A transposition of weights (outputs, inputs) to the (inputs, outputs) that `are_weights_reshaped` stands for.

    It takes any type. It exists for programs from ACL: `GCFullyConnectedLayer` never needs it.
    """


class GCGEMMInterleave4x4(IGCSimpleFunction):
    """A function that interleaves each four rows: `output[r

    4, 4 * c + r % 4] = input[r, c]`. It takes any type. Slots past the last row hold 0.
    """

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the tensors."""
        b = self._builder()
        _write_moved(b, input, output, _interleave_rows(b, _read_matrices(b, input), 4))
        self._configure(b)


class GCGEMMTranspose1xW(IGCSimpleFunction):
    """A function that transposes runs of 16 bytes: `output[c

    w, r * w + c % w] = input[r, c]`. It takes any type, of which `w` elements fill 16 bytes. Slots past the last column
    hold 0.
    """

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the tensors."""
        b = self._builder()
        columns = b.move_axis(_read_matrices(b, input), -2, -1)
        _write_moved(b, input, output, _interleave_rows(b, columns, 16 // input.dtype.itemsize))
        self._configure(b)


class GCFillBorder(IGCSimpleFunction):
    """A function that fills a ring around each plane of a tensor, in the tensor's padding.

    It takes any type, but no interleaved `Format`.
    """

    def configure(
        self,
        tensor: GCTensor,
        border_width: BorderSize | int,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the tensor and the ring. As in ACL, each side of `border_width` is cut down to the tensor's padding."""
        value = border_value(constant_border_value, info_of(tensor, "tensor"))
        require(
            tensor.info().num_channels() == 1,
            f"the tensor is {tensor.info().format().name}, and its padding does not lie around its pixels; "
            "take each channel with GCChannelExtract",
        )
        border = BorderSize.of(border_width)
        require_kind(border_mode, BorderMode, "border_mode")

        def lower(scheduler: GCScheduler) -> Lowered:
            ring = BorderSize.of(border)
            ring.limit(tensor.info().padding())
            planes = tensor.view().laid_out(tensor.info().bordered_layout(ring))
            return Lowered(fill_border(scheduler.device, planes, ring, border_mode, value), borrowed={tensor.storage})

        self._configure_lowering(lower, {"tensor": tensor}, {})


class GCTensorShift(IGCSimpleFunction):
    """A function that does nothing, for a tensor of any type.

    ACL's kernels wrote rows from the padding's edge and needed this function to move them. gcrt's write them in place.
    """

    def configure(self, input: GCTensor) -> None:
        """Check that `input` is a tensor."""
        b = self._builder()
        b.read(input, "input")
        self._configure(b)
