"""Matrix products and fully connected layers."""

import math

from ..core.errors import InvalidArgumentError, UnsupportedError, require
from ..core.formula import Formula
from ..core.layer_info import FullyConnectedLayerInfo, GEMMInfo
from ..core.layout import Layout
from ..core.quantization import QuantizationInfo
from ..core.tensor_info import TensorInfo
from ..core.types import DataLayout, DataType, Shape, broadcast_shapes, require_finite, require_kind
from ..kernels.conv import matmul
from ..kernels.operand import Operand
from ..runtime.storage import View
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED_8, FeatureMaps, activation, info_of, ranked, result_info, tensor_of
from .function import IGCSimpleFunction
from .plan import Plan, with_rank
from .products import INPUT_TYPES, Product, weights_info_of


def _matrices(shape: Shape) -> Shape:
    """A vector is one row."""
    return (1,) * (2 - len(shape)) + shape


def _product_shape(a: TensorInfo, b: TensorInfo) -> Shape:
    (*stack_a, rows, depth), (*stack_b, depth_b, columns) = _matrices(a.shape), _matrices(b.shape)
    require(depth == depth_b, f"cannot multiply {a.shape} by {b.shape}; the shapes must be (..., M, K) and (..., K, N)")
    stack = broadcast_shapes([tuple(stack_a), tuple(stack_b)])
    return (*stack, rows, columns) if stack or len(a.shape) > 1 else (columns,)


def _settings(gemm_info: GEMMInfo | None) -> GEMMInfo:
    settings = require_kind(gemm_info or GEMMInfo(), GEMMInfo, "gemm_info")
    if settings.is_a_reshaped() or settings.is_b_reshaped():
        raise UnsupportedError("matrices that are already interleaved or transposed are not taken; pass them plain")
    return settings


def _layout_for(plan: Plan, b: View, seldom_changes: bool = True) -> Layout | None:
    """The layout to pack B into, if any: slices of four columns, in which one beyond the block limit can be split."""
    wanted = seldom_changes or Operand(b).oversize(plan.device)
    return Layout.dense(b.shape, sliced=len(b.shape) - 1) if wanted else None


class GCGEMM(IGCSimpleFunction):
    """output = alpha * a @ b + beta * c. Leading axes broadcast, and so does c, which is not read if beta is 0."""

    def configure(
        self,
        a: GCTensor,
        b: GCTensor,
        c: GCTensor | None,
        output: GCTensor,
        alpha: float = 1.0,
        beta: float = 0.0,
        gemm_info: GEMMInfo | None = None,
    ) -> None:
        left, settings = info_of(a, "a", FLOATS), _settings(gemm_info)
        result = result_info(output, _product_shape(left, info_of(b, "b", [left.data_type()])), left)
        shape, value = _matrices(result.shape), Formula.input(0) * require_finite(alpha, "alpha")
        addend = c if require_finite(beta, "beta") else None
        if addend is not None:
            given = ranked(info_of(addend, "c", [left.data_type()]).shape, len(shape), "c")
            require(broadcast_shapes([given, shape]) == shape, f"c {given} is larger than the product {shape}")
            value = value + Formula.input(1) * beta
        value = activation(settings.activation_info()).formula(value)

        def build(plan: Plan) -> None:
            x, w = (plan.read(tensor, _matrices(tensor.shape)) for tensor in (a, b))
            if layout := _layout_for(plan, w, settings.reshape_b_only_on_first_run()):
                w = plan.packed(w, layout)
            extras = [] if addend is None else [with_rank(addend.view(), len(shape))]
            plan.add(matmul, Operand(x), Operand(w), Operand(plan.write(output, shape)).before_store(value, *extras))

        self._configure(build, {output: result}, a=a, b=b, c=addend)


class GCGEMMLowpMatrixMultiplyCore(IGCSimpleFunction):
    """output = (a - its offset) @ (b - its offset) + c, summed in int32. c is S32, one value for each column.

    The output is S32, unless it is given a quantized type and a scale to requantize to.
    """

    def configure(
        self, a: GCTensor, b: GCTensor, c: GCTensor | None, output: GCTensor, gemm_info: GEMMInfo | None = None
    ) -> None:
        left, settings = info_of(a, "a", QUANTIZED_8), _settings(gemm_info)
        right, wanted = weights_info_of(b, left, "b"), tensor_of(output, "output").info().data_type()
        data_type, act = wanted if wanted in QUANTIZED_8 else DataType.S32, activation(settings.activation_info())
        require(data_type.is_quantized or not act.enabled(), "an activation needs a quantized output, not S32")
        result = result_info(output, _product_shape(left, right), left, data_type, QuantizationInfo())
        shape = _matrices(result.shape)
        product = Product(left, right, c, result, shape[-1], act)

        def build(plan: Plan) -> None:
            x, w = (plan.read(tensor, _matrices(tensor.shape)) for tensor in (a, b))
            layout = _layout_for(plan, w, settings.reshape_b_only_on_first_run())
            plan.add(matmul, *product.operands(plan, x, w, layout, plan.write(output, shape), spatial_axes=0))

        self._configure(build, {output: result}, a=a, b=b, c=c)


class GCFullyConnectedLayer(IGCSimpleFunction):
    """output = act(weights @ x + biases) for each vector x of the input, or each feature map of it, flattened."""

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        fc_info: FullyConnectedLayerInfo | None = None,
    ) -> None:
        layer = require_kind(fc_info or FullyConnectedLayerInfo(), FullyConnectedLayerInfo, "fc_info")
        trained = require_kind(layer.weights_trained_layout, DataLayout, "weights_trained_layout")
        weights = self._retained(weights, layer.retain_internal_weights)
        info = info_of(input, "input", INPUT_TYPES)
        matrix = weights_info_of(weights, info)
        order = (1, 0) if layer.transpose_weights and not layer.are_weights_reshaped else (0, 1)
        inputs, outputs = (ranked(matrix.shape, 2, "weights")[axis] for axis in order)
        batches, maps = _batches(info.shape, inputs, matrix.shape), FeatureMaps.of(info)
        rows, given = math.prod(batches), tensor_of(output, "output").info()
        keeps_shape = given.has_shape and given.shape[-1:] == (outputs,) and math.prod(given.shape[:-1]) == rows
        result = result_info(
            output, given.shape if keeps_shape else (*batches, outputs), info, None, QuantizationInfo()
        )
        product = Product(info, matrix, biases, result, outputs, activation(layer.activation_info))
        reorders = math.prod(maps.planes) == inputs and trained is not DataLayout.UNKNOWN

        def build(plan: Plan) -> None:
            x = input.view()
            if reorders and maps.channels_last != (trained is DataLayout.NHWC):
                x = maps.read(plan, input).transpose((0, 1, 2, 3) if maps.channels_last else (0, 2, 3, 1))
            x, w = plan.reshaped(x, (rows, inputs)), with_rank(weights.view(), 2).transpose(order)
            y = plan.write(output, (rows, outputs))
            plan.add(matmul, *product.operands(plan, x, w, _layout_for(plan, w), y, spatial_axes=0))

        self._configure(build, {output: result}, input=input, weights=weights, biases=biases)


def _batches(shape: Shape, inputs: int, weights: Shape) -> Shape:
    """The axes that are left once the last ones have been flattened to `inputs` values: three if that fits."""
    for count in (3, 1, 2, *range(4, len(shape) + 1), 0):
        if count <= len(shape) and math.prod(shape[len(shape) - count :]) == inputs:
            return shape[: len(shape) - count]
    raise InvalidArgumentError(
        f"weights {weights} take {inputs} inputs, which the last axes of the input {shape} do not multiply to; "
        "weights are (outputs, inputs), or (inputs, outputs) with transpose_weights=False"
    )
