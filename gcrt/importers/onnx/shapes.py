"""Translators of constants, shapes and branches, and of operators that only rearrange."""

import math
from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, require
from ...core.sizes import hint
from ...core.types import BOOL, F32, I64, ceil_div, normalize_axis
from ...layers import ranges, rearranging
from ...segments.values import Tensors
from .builder import OnnxBuilder
from .reader import Body
from .registry import Ints, Translators

translates = Translators()


@translates("Constant")
def constant_node(
    b: OnnxBuilder,
    *,
    value: np.ndarray | None = None,
    sparse_value: np.ndarray | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: Ints = None,
) -> Tensor:
    """Strings are not supported."""
    forms = [(value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64)]
    given = [
        constant(data, dtype, b.name)
        for data, dtype in (*forms, (value, None), (sparse_value, None))
        if data is not None
    ]
    require(len(given) == 1, "a Constant has exactly one value")
    return given[0]


@translates("ConstantOfShape")
def constant_of_shape(b: OnnxBuilder, shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    return b.expand(b.reshape(constant(np.zeros(1, F32) if value is None else value), ()), b.ints(shape))


@translates("Range")
def arange(b: OnnxBuilder, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    first, end, step = map(b.scalar, (start, limit, delta))
    is_finite = hint(step) and math.isfinite((hint(end) - hint(first)) / hint(step))
    require(is_finite, f"there is no range from {first} to {end} in steps of {step}")
    return ranges.arange(b, first, step, ranges.steps_before(first, end, step), start.dtype)


@translates("Shape")
def shape(b: OnnxBuilder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.sizes(x.shape[start:end], I64)


@translates("Size")
def size(b: OnnxBuilder, x: Tensor) -> Tensor:
    return b.sizes(x.spec.size, I64)


@translates("If")
def branch(b: OnnxBuilder, condition: Tensor, *, then_branch: Body, else_branch: Body) -> list[Tensor]:
    return b.run(then_branch if b.scalar(condition) else else_branch, {})


@translates("Identity")
def identity(b: OnnxBuilder, x: Tensor | Tensors) -> Tensor | Tensors:
    return x


@translates("Dropout")
def dropout(
    b: OnnxBuilder,
    x: Tensor,
    given_ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Tensor]:
    """Training mode is not supported."""
    if training and b.scalar(training) and (b.scalar(given_ratio) if given_ratio else ratio):
        raise UnsupportedError("training mode is not implemented; export the model for inference")
    if not any(b.outputs[1:]):
        return [x]
    mask_type = BOOL if b.opset >= 10 else x.dtype
    return [x, b.full(x.shape, 1, mask_type)]


@translates("Reshape")
def reshape(b: OnnxBuilder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = b.ints(shape)
    for axis, size in enumerate(sizes[: x.rank]):
        if size == 0 and not allowzero:  # it stands for the input's size
            sizes[axis] = x.shape[axis]
    return b.reshape(x, sizes)


@translates("Flatten")
def flatten(b: OnnxBuilder, x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"axis {axis} is outside a tensor of rank {x.rank}")
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@translates("Squeeze")
def squeeze(b: OnnxBuilder, x: Tensor, given: Tensor | None = None, *, axes: Ints = None) -> Tensor:
    return b.squeeze(x, (b.ints(given) if given else axes) or [axis for axis, n in enumerate(x.shape) if n == 1])


@translates("Unsqueeze")
def unsqueeze(b: OnnxBuilder, x: Tensor, given: Tensor | None = None, *, axes: Ints = None) -> Tensor:
    require(given or axes is not None, "the node has no axes")
    return b.unsqueeze(x, b.ints(given) if given else axes or [])


@translates("Transpose")
def transpose(b: OnnxBuilder, x: Tensor, *, perm: Ints = None) -> Tensor:
    return b.transpose(x, perm or reversed(range(x.rank)))


@translates("Expand")
def expand(b: OnnxBuilder, x: Tensor, shape: Tensor) -> Tensor:
    return b.expand(x, b.ints(shape))


@translates("Tile")
def tile(b: OnnxBuilder, x: Tensor, repeats: Tensor) -> Tensor:
    return b.tile(x, b.ints(repeats))


@translates("Concat")
def concat(b: OnnxBuilder, first: Tensor, *others: Tensor, axis: int) -> Tensor:
    return b.concat([first, *others], axis)


@translates("Split")
def split(
    b: OnnxBuilder, x: Tensor, given: Tensor | None = None, *, axis: int = 0, num_outputs: int = 0, split: Ints = None
) -> list[Tensor]:
    extent = x.shape[normalize_axis(axis, x.rank)]
    count = len(b.outputs)
    sizes = (b.ints(given) if given else split) or _even_parts(extent, count)
    require(len(sizes) == count and num_outputs in (0, count), f"the node's {count} outputs are not one for each part")
    return b.split(x, axis, sizes)


def _even_parts(extent: int, count: int) -> list[int]:
    """Cut `extent` into `count` equal sizes, of which the last ones are smaller if they must be."""
    if count and extent % count == 0:
        return [extent // count] * count
    each = ceil_div(extent, max(count, 1))
    return [min(each, max(extent - index * each, 0)) for index in range(count)]


@translates("Slice")
def slice_node(
    b: OnnxBuilder,
    x: Tensor,
    given_starts: Tensor | None = None,
    given_ends: Tensor | None = None,
    given_axes: Tensor | None = None,
    given_steps: Tensor | None = None,
    *,
    starts: Ints = None,
    ends: Ints = None,
    axes: Ints = None,
) -> Tensor:
    starts = b.ints(given_starts) if given_starts else starts or []
    ends = b.ints(given_ends) if given_ends else ends or []
    axes = (b.ints(given_axes) if given_axes else axes) or list(range(len(starts)))
    steps = b.ints(given_steps) if given_steps else [1] * len(starts)
    slices = {}
    for axis, start, end, step in zip(axes, starts, ends, steps):
        axis = normalize_axis(axis, x.rank)
        slices[axis] = slice(max(start, -x.shape[axis]) if step < 0 else start, end, step)
    require(
        len(slices) == len(starts) == len(ends) == len(axes) == len(steps),
        f"the starts {starts}, ends {ends} and steps {steps} are not one for each of the distinct axes {axes}",
    )
    return b.slice(x, slices)


@translates("DepthToSpace", "SpaceToDepth")
def blocks(b: OnnxBuilder, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    require(x.rank == 4 and blocksize >= 1, f"blocks of {blocksize} do not fit the shape {x.shape}")
    if b.op_type == "SpaceToDepth":
        return rearranging.space_to_depth(b, x, [blocksize] * 2, 1 if mode == "DCR" else x.shape[1])
    return rearranging.depth_to_space(b, x, [blocksize] * 2, 1 if mode == "DCR" else x.shape[1] // blocksize**2)
