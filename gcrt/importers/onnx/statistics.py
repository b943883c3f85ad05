"""Translators of reductions and normalisation."""

from collections.abc import Callable, Sequence
from typing import Literal

from ...compiler import ops
from ...compiler.nodes import Tensor
from ...core.fixed_point import saturating_cast
from ...core.formula import Formula, widened
from ...core.types import F32, I32, normalize_axis
from ...kernels.reductions.reduce import ReduceKind
from ...layers import normalization
from ...layers.coded import Coded
from ...layers.elementwise import has_wrapped
from ...layers.means import integer_mean
from .builder import OnnxBuilder
from .registry import Ints, Translators

translates = Translators()

Map = Callable[[Formula], Formula] | None


def _square(x: Formula) -> Formula:
    x = widened(x) if x.dtype.kind == "f" else x
    return x * x


# What is done to each element, how they combine, and what is done to the result.
_REDUCTIONS: dict[str, tuple[Map, ReduceKind, Map]] = {
    "ReduceL1": (lambda x: x.apply("abs"), "sum", None),
    "ReduceL2": (lambda x: _square(widened(x)), "sum", lambda x: x.apply("sqrt")),
    "ReduceLogSum": (widened, "sum", lambda x: x.apply("log")),
    "ReduceMax": (None, "max", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMin": (None, "min", None),
    "ReduceProd": (None, "prod", None),
    "ReduceSum": (None, "sum", None),
    "ReduceSumSquare": (_square, "sum", None),
}


@translates(*_REDUCTIONS, "ReduceLogSumExp")
def reduction(
    b: OnnxBuilder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axes: Ints = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    """An int32 result that does not fit saturates."""
    along = (b.ints(given) if given else axes) or range(0 if noop_with_empty_axes else x.rank)
    if b.op_type == "ReduceLogSumExp":
        result = _log_sum_exp(b, x, along)
    elif b.op_type == "ReduceMean" and x.dtype.kind in "iu":
        result = integer_mean(b, x, along)
    else:
        term, kind, finish = _REDUCTIONS[b.op_type]
        result = b.reduce(kind, x, along, term=term)
        if result.dtype == I32 and kind in ("sum", "prod"):
            estimate = b.reduce(kind, x, along, term=lambda x: term(widened(x)) if term else widened(x))
            result = b.map(_saturated, result, estimate)
        result = b.map(finish, result) if finish else result
    if x.dtype == I32 and result.dtype == F32:
        result = b.map(lambda real: saturating_cast(real, I32), result)
    return b.squeeze(b.cast(result, x.dtype), () if keepdims else along)


def _log_sum_exp(b: OnnxBuilder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Take the maximum off first, so that no exponential overflows, unless it is infinite and would give NaN."""
    top = b.reduce("max", x, axes, term=widened)
    top = b.map(lambda top: top.apply("select", 0, top.apply("is_inf").apply("not")), top)
    total = b.reduce("sum", b.map(lambda x, top: (widened(x) - top).apply("exp"), x, top), axes)
    return b.map(lambda total, top: total.apply("log") + top, total, top)


def _saturated(wrapped: Formula, estimate: Formula) -> Formula:
    """Return an int32 result, or the nearest int32 if the same result in floats shows that it has wrapped."""
    return saturating_cast(estimate, I32).apply("select", wrapped, has_wrapped(wrapped, estimate))


@translates("ArgMax", "ArgMin")
def arg_extreme(b: OnnxBuilder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return b.arg_extreme(x, axis, b.op_type == "ArgMax", bool(select_last_index), bool(keepdims))


@translates("TopK")
def top_k(
    b: OnnxBuilder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = -1,
    k: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> list[Tensor]:
    """The result is always sorted."""
    return b.top_k(x, b.integer(given) if given else k, axis, bool(largest))


@translates("CumSum")
def cumsum(b: OnnxBuilder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return b.cumsum(x, b.integer(axis), bool(exclusive), bool(reverse))


@translates("Softmax", "LogSoftmax")
def softmax(b: OnnxBuilder, x: Tensor, *, axis: int | None = None) -> Tensor:
    """Before opset 13 the tensor counts as a matrix, whose rows run from `axis` to the end."""
    return normalization.softmax(b, Coded(x), softmax_axes(x, axis, b.opset), log=b.op_type == "LogSoftmax")


def softmax_axes(x: Tensor, axis: int | None, opset: int) -> Sequence[int]:
    if opset >= 13:
        return [-1 if axis is None else axis]
    return range(normalize_axis(1 if axis is None else axis, x.rank), x.rank)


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
    spatial: int = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    """Training mode is not supported."""
    is_per_element = x.rank < 2 or (not spatial and scale.rank > 1)
    features = b.reshape(x, (*x.shape[:1], -1)) if is_per_element else x
    result = normalization.batch_norm(b, Coded(features), mean, variance, scale, bias, epsilon, axis=1)
    return b.reshape(result, x.shape)


@translates("InstanceNormalization")
def instance_normalization(b: OnnxBuilder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return normalization.instance_norm(b, x, scale, bias, epsilon)


@translates("GroupNormalization")
def group_normalization(
    b: OnnxBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Scale and bias are per channel, or per group as before opset 21."""
    return normalization.group_norm(b, x, scale, bias, num_groups, epsilon)


@translates("LayerNormalization", "RMSNormalization")
def layer_normalization(
    b: OnnxBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    """Statistics are float32, whatever `stash_type` says."""
    return list(normalization.layer_norm(b, x, scale, bias, axis, epsilon, centre=b.op_type == "LayerNormalization"))


@translates("LpNormalization")
def lp_normalization(b: OnnxBuilder, x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    return normalization.lp_norm(b, x, axis, p)


@translates("LRN")
def lrn(b: OnnxBuilder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    return normalization.local_response_norm(b, ops.LRN((1,), size, alpha / max(size, 1), beta, bias), Coded(x))
