"""Translators of pooling, reductions and normalisation."""

from ...core.fixed_point import multiplier_and_shift, rounded_mean
from ...core.types import normalize_axis
from ...graph import composites, ops
from ...graph.graph import Tensor, constant
from ...graph.ops.quantized import WidePool
from ...kernels.quantized import window_counts
from ...kernels.reduce import ReduceKind
from .builder import TFLiteBuilder, is_exact
from .products import SameOrValid, sliding_over
from .registry import exact, translates

_KINDS: dict[str, ReduceKind] = {
    "MEAN": "mean",
    "REDUCE_ALL": "min",
    "REDUCE_ANY": "max",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "SUM": "sum",
}


@translates("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
@exact("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(
    b: TFLiteBuilder,
    x: Tensor,
    *,
    padding: SameOrValid,
    stride_h: int,
    stride_w: int,
    filter_height: int,
    filter_width: int,
) -> Tensor:
    kind, sliding = b.operator.type, sliding_over(x, (filter_height, filter_width), (stride_h, stride_w), None, padding)
    op = ops.Pool("max" if kind == "MAX_POOL_2D" else "mean", sliding, channels_last=True)
    if kind == "L2_POOL_2D":
        return b.apply("sqrt", b.add(op, b.apply("mul", x, x)))
    if not is_exact(b.operator):
        return b.add(op, x)
    out = b.result_encoding()
    if kind == "MAX_POOL_2D":
        return b.map(lambda top: out.saturate(out.centered(top)), b.add(op, x))
    total, counts = b.add(WidePool("sum", sliding, channels_last=True), x), window_counts(sliding, x.shape[1:3])
    return b.map(lambda total, n: out.saturate(rounded_mean(total, n) - out.zero), total, constant(counts[..., None]))


@translates(*_KINDS)
def reduction(b: TFLiteBuilder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    kind, along = _KINDS[b.operator.type], b.ints(axes)
    if kind == "mean" and x.dtype.kind in "iu":
        result = composites.integer_mean(b, x, along)
    else:
        result = b.reduce(kind, x, along)
    return result if keep_dims else b.squeeze(result, along)


@exact("MEAN", "SUM")
def exact_sum(b: TFLiteBuilder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    source, out = b.encoding(), b.result_encoding()
    total = b.reduce("sum", x, b.ints(axes), term=source.centered)
    multiplier, shift = map(int, multiplier_and_shift(source.scale / out.scale))
    if b.operator.type == "MEAN" and x.spec.size:  # the division goes into the multiplier
        count = x.spec.size // total.spec.size
        bits = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << bits) // count, shift - bits
    result = b.map(lambda total: out.saturate(total.apply("rescale", multiplier, shift)), total)
    return result if keep_dims else b.squeeze(result, b.ints(axes))


@translates("ARG_MAX", "ARG_MIN", stored=True)
def arg_extreme(b: TFLiteBuilder, x: Tensor, axis: Tensor) -> Tensor:
    places = b.arg_extreme(x, b.integer(axis), largest=b.operator.type == "ARG_MAX", keep=False)
    return b.cast(places, b.operator.outputs[0].dtype)


@translates("TOPK_V2", stored=True)
def top_k(b: TFLiteBuilder, x: Tensor, count: Tensor) -> list[Tensor]:
    values, places = b.top_k(x, b.integer(count))
    return [values, b.cast(places, b.operator.outputs[-1].dtype)]


@translates("CUMSUM")
def cumsum(b: TFLiteBuilder, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return b.cumsum(x, b.integer(axis), exclusive, reverse)


@translates("SOFTMAX")
def softmax(b: TFLiteBuilder, x: Tensor, *, beta: float = 0) -> Tensor:
    return b.add(ops.Softmax((normalize_axis(-1, x.rank),)), x if beta == 1 else b.map(lambda x: x * beta, x))


@translates("LOG_SOFTMAX")
def log_softmax(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return b.add(ops.Softmax((normalize_axis(-1, x.rank),), log=True), x)


@translates("L2_NORMALIZATION")
def l2_normalization(b: TFLiteBuilder, x: Tensor) -> Tensor:
    squares = b.reduce("sum", x, [-1], term=lambda x: x * x)
    return b.map(lambda x, squares: x / squares.apply("sqrt").apply("max", 1e-6), x, squares)


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response(b: TFLiteBuilder, x: Tensor, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    axis = normalize_axis(-1, x.rank)
    return b.add(ops.LRN((axis,), 2 * min(radius, x.shape[axis]) + 1, alpha, beta, bias), x)
