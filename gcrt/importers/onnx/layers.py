"""Translators of convolution, pooling, matrix products and normalisation."""

from typing import Literal

from ...core.errors import UnsupportedError, require
from ...core.sliding import Sliding
from ...core.types import normalize_axis
from ...graph import ops
from ...graph.graph import Tensor
from .registry import OnnxBuilder, translates

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = list[int] | None


def sliding_over(
    x: Tensor, window: list[int], strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: int = 0
) -> Sliding:
    explicit = auto_pad in ("NOTSET", "")
    sliding = Sliding.of(window, strides, dilations, pads if explicit else None, bool(ceil))
    return sliding.same(x.shape[2:], auto_pad == "SAME_LOWER") if auto_pad.startswith("SAME") else sliding


@translates("Conv")
def conv(
    b: OnnxBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    sliding = sliding_over(x, kernel_shape or list(weights.shape[2:]), strides, dilations, pads, auto_pad)
    return b.add(ops.Conv(sliding, group), x, weights, *filter(None, [bias]))


@translates("MaxPool", "AveragePool")
def pool(
    b: OnnxBuilder,
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
) -> Tensor:
    if any(b.outputs[1:]):
        raise UnsupportedError("the indices of MaxPool are not implemented")
    sliding = sliding_over(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return b.add(ops.Pool("max" if b.op_type == "MaxPool" else "mean", sliding, bool(count_include_pad)), x)


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.reduce("max" if b.op_type == "GlobalMaxPool" else "mean", x, range(2, x.rank))


@translates("ReduceMean")
def reduce_mean(
    b: OnnxBuilder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axes: Ints = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    axes = b.ints(given) if given else axes
    return b.reduce("mean", x, axes or range(0 if noop_with_empty_axes else x.rank), bool(keepdims))


@translates("MatMul")
def matmul(b: OnnxBuilder, x: Tensor, y: Tensor) -> Tensor:
    return b.matmul(x, y)


@translates("Gemm")
def gemm(
    b: OnnxBuilder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(x.rank == y.rank == 2, f"Gemm takes matrices, not {x.shape} and {y.shape}")
    result = b.matmul(b.transpose(x, (1, 0)) if transA else x, b.transpose(y, (1, 0)) if transB else y)
    if alpha != 1:
        result = b.map(lambda x: x * alpha, result)
    return b.apply("add", result, c if beta == 1 else b.map(lambda c: c * beta, c)) if c and beta else result


@translates("BatchNormalization")
def batch_normalization(
    b: OnnxBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # it only concerns training
    spatial: Literal[1] = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    factor = b.map(lambda s, v: s.cast(v.dtype) / (v + epsilon).apply("sqrt"), scale, variance)
    shift = b.map(lambda bias, mean, factor: bias.cast(mean.dtype) - mean * factor, bias, mean, factor)
    factor, shift = (b.reshape(b.cast(t, x.dtype), (-1, *(1,) * (x.rank - 2))) for t in (factor, shift))
    return b.apply("add", b.apply("mul", x, factor), shift)


@translates("Softmax", "LogSoftmax")
def softmax(b: OnnxBuilder, x: Tensor, *, axis: int | None = None) -> Tensor:
    """Before opset 13 the tensor counts as a matrix, whose rows run from `axis` to the end."""
    modern = b.opset >= 13
    first = normalize_axis((-1 if modern else 1) if axis is None else axis, x.rank)
    return b.add(ops.Softmax((first,) if modern else tuple(range(first, x.rank)), b.op_type == "LogSoftmax"), x)
