"""Translators of constants, and of operators that only rearrange."""

import math

import onnx

from ...core.errors import require
from ...core.types import F32, I64
from ...graph.graph import Tensor, constant
from .registry import OnnxBuilder, translates
from .values import array_of


@translates("Constant")
def constant_node(
    b: OnnxBuilder,
    *,
    value: onnx.TensorProto | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    forms = [
        (value_float, F32),
        (value_floats, F32),
        (value_int, I64),
        (value_ints, I64),
        (value and array_of(value), None),
    ]
    given = [constant(data, dtype, b.name) for data, dtype in forms if data is not None]
    require(len(given) == 1, "a Constant has exactly one value")
    return given[0]


@translates("Identity")
def identity(b: OnnxBuilder, x: Tensor) -> Tensor:
    return x


@translates("Dropout")
def dropout(
    b: OnnxBuilder, x: Tensor, given_ratio: Tensor | None = None, *, ratio: float = 0.5, seed: int = 0
) -> Tensor:
    return x


@translates("Reshape")
def reshape(b: OnnxBuilder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = b.ints(shape)
    return b.reshape(x, (x.shape[i] if n == 0 and not allowzero and i < x.rank else n for i, n in enumerate(sizes)))


@translates("Flatten")
def flatten(b: OnnxBuilder, x: Tensor, *, axis: int = 1) -> Tensor:
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@translates("Transpose")
def transpose(b: OnnxBuilder, x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return b.transpose(x, perm or reversed(range(x.rank)))


@translates("Concat")
def concat(b: OnnxBuilder, first: Tensor, *others: Tensor, axis: int) -> Tensor:
    return b.concat([first, *others], axis)
