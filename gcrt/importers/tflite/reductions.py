"""Translators of pooling, reductions and normalisation."""

import operator

from ...compiler import ops
from ...compiler.nodes import Tensor
from ...core.fixed_point import multiplier_and_shift
from ...core.size_functions import whole_log2
from ...core.sizes import derive, smaller
from ...core.types import normalize_axis
from ...kernels.reductions.reduce import ReduceKind
from ...layers import normalization, pooling
from ...layers.coded import Coded
from ...layers.means import integer_mean
from .builder import TFLiteBuilder
from .products import SameOrValid, sliding_over
from .registry import Translators

translates = Translators()
exact = Translators()

_POOLINGS: dict[str, pooling.Pooling] = {"AVERAGE_POOL_2D": "mean", "L2_POOL_2D": "l2", "MAX_POOL_2D": "max"}
_KINDS: dict[str, ReduceKind] = {
    "MEAN": "mean",
    "REDUCE_ALL": "min",
    "REDUCE_ANY": "max",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "prod",
    "SUM": "sum",
}


@translates(*_POOLINGS)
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
    kind = _POOLINGS[b.operator.type]
    sliding = sliding_over(x, (filter_height, filter_width), (stride_h, stride_w), None, padding)
    if b.is_exact and kind == "mean":  # LiteRT rounds the mean of the codes themselves
        result = pooling.integer_window_mean(b, x, 0, sliding, count_padding=False, channels_last=True)
    else:
        result = pooling.pool(b, kind, Coded(x), sliding, channels_last=True)
    if not b.is_exact:
        return result
    out = b.result_encoding()
    return b.map(lambda code: out.saturate(out.centered(code)), result)


@translates(*_KINDS)
def reduction(b: TFLiteBuilder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    kind = _KINDS[b.operator.type]
    along = b.ints(axes)
    is_integer_mean = kind == "mean" and x.dtype.kind in "iu"
    result = integer_mean(b, x, along) if is_integer_mean else b.reduce(kind, x, along)
    return result if keep_dims else b.squeeze(result, along)


@exact("MEAN", "SUM")
def exact_sum(b: TFLiteBuilder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    source, out = b.encoding(), b.result_encoding()
    total = b.reduce("sum", x, b.ints(axes), term=source.centered)
    multiplier, shift = map(int, multiplier_and_shift(source.scale / out.scale))
    if b.operator.type == "MEAN" and x.spec.size:  # the division goes into the multiplier
        count = x.spec.size // total.spec.size
        bits = smaller(derive(whole_log2, count), 31 + shift)
        multiplier = derive(operator.lshift, multiplier, bits) // count
        shift = shift - bits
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
    return normalization.softmax(b, Coded(x), [-1], beta)


@translates("LOG_SOFTMAX")
def log_softmax(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return normalization.softmax(b, Coded(x), [-1], log=True)


@translates("L2_NORMALIZATION")
def l2_normalization(b: TFLiteBuilder, x: Tensor) -> Tensor:
    return normalization.lp_norm(b, x, -1, p=2, min_norm=1e-6)


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response(b: TFLiteBuilder, x: Tensor, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    axis = normalize_axis(-1, x.rank)
    op = ops.LRN((axis,), 2 * min(radius, x.shape[axis]) + 1, alpha, beta, bias)
    return normalization.local_response_norm(b, op, Coded(x))
