"""Matrix products and fully connected layers."""

import math

from ..acl.layer_info import FullyConnectedLayerInfo, GEMMInfo
from ..compiler.builder import Builder
from ..compiler.integer_nodes import Factor
from ..compiler.nodes import Tensor
from ..compiler.ops import MatMul
from ..core.errors import InvalidArgumentError, UnsupportedError, require
from ..core.types import Shape, require_finite, require_kind
from ..layers import elementwise
from ..layers.coded import Coded
from ..layers.products import gemm, integer_sums, weighted_sum
from ..runtime.data_types import DataLayout, DataType
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.tensor import GCTensor
from .arguments import FLOATS, QUANTIZED_8, activation, at_least, encoding, ranked, result_info, type_of
from .feature_maps import FeatureMaps
from .function import IGCSimpleFunction


def _matrices(builder: Builder, x: Tensor) -> Tensor:
    """Return `x` with at least two axes, so that a vector is one row."""
    return builder.reshape(x, at_least(2, x.shape))


def _shaped_like(builder: Builder, product: Tensor, a: GCTensor) -> Tensor:
    """Return `product`, as a vector if it is that of the vector `a` and one matrix."""
    is_vector = len(a.shape) < 2 and product.rank == 2
    return builder.squeeze(product, [0]) if is_vector else product


def _settings(gemm_info: GEMMInfo | None) -> GEMMInfo:
    settings = require_kind(gemm_info or GEMMInfo(), GEMMInfo, "gemm_info")
    if settings.is_a_reshaped() or settings.is_b_reshaped():
        raise UnsupportedError("matrices that are already interleaved or transposed are not taken; pass them plain")
    return settings


class GCGEMM(IGCSimpleFunction):
    """A function that computes the matrix product `output = alpha * a @ b + beta * c` of float tensors."""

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
        """Set the tensors and the factors.

        Leading axes broadcast, and so does `c`, which is not read if it is None or `beta` is 0. As in ACL, operands
        that `gemm_info` flags as reshaped are refused.
        """
        builder = self._builder()
        settings = _settings(gemm_info)
        left = _matrices(builder, builder.read(a, "a", FLOATS).tensor)
        data_type = a.info().data_type()
        right = builder.read_weights(b, "b", data_type, settings.reshape_b_only_on_first_run()).tensor
        right = _matrices(builder, right)
        shape = MatMul().infer(left.spec, right.spec).shape

        addend = None
        if require_finite(beta, "beta") and c is not None:
            addend = builder.read(c, "c", [data_type]).tensor
            addend = builder.reshape(addend, ranked(addend.shape, len(shape), "c"))
        total = gemm(builder, left, right, addend, require_finite(alpha, "alpha"), beta)
        require(total.shape == shape, f"c {addend and addend.shape} is larger than the product {shape}")
        total = elementwise.activate(builder, Coded(total), activation(settings.activation_info()), None)
        builder.write(output, result_info(output, a.info()), _shaped_like(builder, total, a))
        self._configure(builder)


class GCGEMMLowpMatrixMultiplyCore(IGCSimpleFunction):
    """A function that computes `output = (a - a's offset) @ (b - b's offset) + c` of 8-bit quantized matrices.

    It sums in int32. Offsets are subtracted, as in every other function. ACL has it for other backends than GLES.
    """

    def configure(
        self, a: GCTensor, b: GCTensor, c: GCTensor | None, output: GCTensor, gemm_info: GEMMInfo | None = None
    ) -> None:
        """Set the tensors.

        `c` is S32 with one value for each column, or None. The output is S32, unless it is given an 8-bit quantized
        type and a scale to requantize to. `b` may have a scale for each column.
        """
        builder = self._builder()
        settings = _settings(gemm_info)
        left = builder.read(a, "a", QUANTIZED_8)
        left = left._replace(tensor=_matrices(builder, left.tensor))
        right = builder.read_weights(b, "b", a.info().data_type(), settings.reshape_b_only_on_first_run())
        right = right._replace(tensor=_matrices(builder, right.tensor))
        bias = builder.read_biases(c, b, right.tensor.shape[-1])

        data_type = type_of(output) if type_of(output) in QUANTIZED_8 else DataType.S32
        result = result_info(output, a.info(), data_type, QuantizationInfo())
        act = activation(settings.activation_info())
        if data_type.is_quantized:
            total = weighted_sum(builder, MatMul(), left, right, bias, encoding(result), act)
        else:
            require(not settings.activation_info().enabled(), "an activation needs a quantized output, not S32")
            assert left.encoding
            codes = Factor.of(left.tensor, left.encoding.zero)
            total = integer_sums(builder, MatMul(), codes, right.factor(MatMul()), bias)
        builder.write(output, result, _shaped_like(builder, total, a))
        self._configure(builder)


class GCFullyConnectedLayer(IGCSimpleFunction):
    """A function that computes `output = act(weights @ x + biases)` for each vector or flattened feature map x.

    It takes float and 8-bit quantized tensors, with the arithmetic of `GCConvolutionLayer`. Unlike in ACL, the
    `activation_info` and `weights_trained_layout` of `fc_info` take effect.
    """

    def configure(
        self,
        input: GCTensor,
        weights: GCTensor,
        biases: GCTensor | None,
        output: GCTensor,
        fc_info: FullyConnectedLayerInfo | None = None,
    ) -> None:
        """Set the tensors. Weights are (outputs, inputs) unless `fc_info` says otherwise, and `biases` may be None."""
        b = self._builder()
        layer = require_kind(fc_info or FullyConnectedLayerInfo(), FullyConnectedLayerInfo, "fc_info")
        trained = require_kind(layer.weights_trained_layout, DataLayout, "weights_trained_layout")
        x = b.read(input, "input", (*FLOATS, *QUANTIZED_8))

        weights = self._retained(weights, layer.retain_internal_weights)
        stored = b.read_weights(weights, "weights", input.info().data_type())
        matrix = b.reshape(stored.tensor, ranked(weights.shape, 2, "weights"))
        if layer.transpose_weights and not layer.are_weights_reshaped:
            matrix = b.transpose(matrix, (1, 0))
        inputs, outputs = matrix.shape
        bias = b.read_biases(biases, weights, outputs)

        batches = _batches(input.shape, inputs, weights.shape)
        maps = FeatureMaps.of(input.info())
        vectors = x.tensor
        if math.prod(maps.planes) == inputs and trained is not DataLayout.UNKNOWN:  # flatten as in training
            trained_axis = 3 if trained is DataLayout.NHWC else 1
            vectors = b.move_axis(maps.with_four_axes(b, x).tensor, maps.channel_axis, trained_axis)
        rows = x._replace(tensor=b.reshape(vectors, (math.prod(batches), inputs)))

        result = result_info(output, input.info(), None, QuantizationInfo())
        act = activation(layer.activation_info)
        y = weighted_sum(b, MatMul(), rows, stored._replace(tensor=matrix), bias, encoding(result), act)
        if output.info().has_shape and math.prod(output.shape[:-1]) == math.prod(batches):
            batches = output.shape[:-1]  # the caller may group the rows in any way
        b.write(output, result, b.reshape(y, (*batches, outputs)))
        self._configure(b)


def _batches(shape: Shape, inputs: int, weights: Shape) -> Shape:
    """Return the axes that are left when the last ones, by preference three, are flattened to `inputs` values."""
    for count in (3, 1, 2, *range(4, len(shape) + 1), 0):
        kept = len(shape) - count
        if kept >= 0 and math.prod(shape[kept:]) == inputs:
            return shape[:kept]
    raise InvalidArgumentError(
        f"weights {weights} take {inputs} inputs, which the last axes of the input {shape} do not multiply to; "
        "weights are (outputs, inputs), or (inputs, outputs) with transpose_weights=False"
    )
