"""Translators of the StableHLO operators that pad, slide and index, which converters from JAX and PyTorch leave."""

from collections.abc import Sequence
from typing import Literal

from tflite import ReduceWindowFunction as Function

from ...compiler.nodes import Tensor
from ...core.elementwise import Operation
from ...core.errors import UnsupportedError, require
from ...core.formula import Formula
from ...core.types import BOOL, I32, Shape
from ...kernels.reductions.reduce import ReduceKind
from ...layers import scatter, windows
from ...layers.rearranging import unstack
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()

_KINDS: dict[Operation, ReduceKind] = {"add": "sum", "mul": "prod", "min": "min", "max": "max"}
_FUNCTIONS: dict[int, Operation] = {
    Function.ADD: "add",
    Function.MUL: "mul",
    **dict.fromkeys((Function.MINIMUM, Function.ALL), "min"),
    **dict.fromkeys((Function.MAXIMUM, Function.ANY), "max"),
}
_BODIES: dict[str, Operation] = {
    **dict.fromkeys(("ADD", "STABLEHLO_ADD"), "add"),
    **dict.fromkeys(("MUL", "STABLEHLO_MULTIPLY"), "mul"),
    **dict.fromkeys(("MINIMUM", "STABLEHLO_MINIMUM"), "min"),
    **dict.fromkeys(("MAXIMUM", "STABLEHLO_MAXIMUM"), "max"),
}
_BODIES_OF_BOOLS: dict[str, Operation] = {
    **dict.fromkeys(("LOGICAL_AND", "STABLEHLO_AND", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM"), "min"),
    **dict.fromkeys(("LOGICAL_OR", "STABLEHLO_OR", "STABLEHLO_ADD", "STABLEHLO_MAXIMUM"), "max"),
}


def _combination(b: TFLiteBuilder, index: int, x: Tensor) -> Operation:
    """Return the operation with which the subgraph `index` combines two elements of x."""
    body = b.subgraph(index)
    known = _BODIES_OF_BOOLS if x.dtype == BOOL else _BODIES
    types = [operator.type for operator in body.operators]
    if len(types) != 1 or types[0] not in known or set(body.operators[0].inputs) != set(body.inputs):
        raise UnsupportedError(f"the body must be one of {', '.join(known)} on its two inputs, not {types}")
    return known[types[0]]


@translates("STABLEHLO_PAD", stored=True)
def pad(
    b: TFLiteBuilder,
    x: Tensor,
    fill: Tensor,
    *,
    edge_padding_low: list[int],
    edge_padding_high: list[int],
    interior_padding: list[int],
) -> Tensor:
    spread = windows.dilate(b, x, [gap + 1 for gap in interior_padding], fill)
    return b.pad(spread, edge_padding_low, edge_padding_high, value=fill)


def _reduced(b: TFLiteBuilder, combination: Operation, x: Tensor, start: Tensor, *geometry: Sequence[int]) -> Tensor:
    return b.apply(combination, windows.reduce_windows(b, _KINDS[combination], x, *geometry), b.reshape(start, ()))


@translates("REDUCE_WINDOW", stored=True)
def reduce_window(
    b: TFLiteBuilder,
    x: Tensor,
    start: Tensor,
    window: Tensor,
    strides: Tensor,
    dilations: Tensor,
    *,
    reduce_function: Literal[1, 2, 3, 4, 5, 6],
) -> Tensor:
    return _reduced(b, _FUNCTIONS[reduce_function], x, start, *map(b.ints, (window, strides, dilations)))


@translates("STABLEHLO_REDUCE_WINDOW", stored=True)
def reduce_padded_window(
    b: TFLiteBuilder,
    x: Tensor,
    start: Tensor,
    *,
    window_dimensions: list[int],
    window_strides: list[int],
    base_dilations: list[int],
    window_dilations: list[int],
    padding: list[int],
    body_subgraph_index: int,
) -> Tensor:
    """One input. The body is one sum, product, minimum, maximum, "and" or "or"."""
    ones = [1] * x.rank
    padding = padding or [0, 0] * x.rank
    padded = b.pad(windows.dilate(b, x, base_dilations or ones, start), padding[::2], padding[1::2], value=start)
    geometry = window_dimensions, window_strides or ones, window_dilations or ones
    return _reduced(b, _combination(b, body_subgraph_index, x), padded, start, *geometry)


def _other_axes(axes: Sequence[int], rank: int) -> list[int]:
    others = [axis for axis in range(rank) if axis not in axes]
    require(len(others) + len(axes) == rank, f"{axes} are not distinct axes among {rank}")
    return others


def _corners(b: TFLiteBuilder, indices: Tensor, vector_axis: int, axes: Sequence[int], rank: int) -> list[Tensor]:
    """Return where the windows start on each of `rank` axes. `indices` has those of `axes` along `vector_axis`."""
    vectors = b.unsqueeze(indices, [-1]) if vector_axis == indices.rank else b.move_axis(indices, vector_axis, -1)
    corners = dict(zip(axes, unstack(b, b.cast(vectors, I32), -1, len(axes))))
    corners |= dict.fromkeys(_other_axes(axes, rank), b.full(vectors.shape[:-1], 0, I32))
    return [corners[axis] for axis in range(rank)]


def _places(b: TFLiteBuilder, corners: Sequence[Tensor], window: Shape, shape: Shape) -> Tensor:
    """Return (*windows, *window): the row-major place in `shape` of each element of each window, or -1 outside."""
    places = b.full(corners[0].shape, 0, I32)
    for corner, length, extent in zip(corners, window, shape):

        def further(place: Formula, start: Formula, tap: Formula, extent: int = extent) -> Formula:
            inside = (place * extent + start + tap).apply("select", -1, windows.is_below(start + tap, extent))
            return place.apply("select", inside, place.apply("less", 0))

        places = b.unsqueeze(places, [-1])
        places = b.map(further, places, b.unsqueeze(corner, range(corner.rank, places.rank)), b.iota(length, I32))
    return places


@translates("STABLEHLO_GATHER", stored=True)
def gather(
    b: TFLiteBuilder,
    x: Tensor,
    indices: Tensor,
    *,
    offset_dims: list[int],
    collapsed_slice_dims: list[int],
    start_index_map: list[int],
    index_vector_dim: int,
    slice_sizes: list[int],
    indices_are_sorted: bool,
) -> Tensor:
    require(
        0 < x.rank == len(slice_sizes) == len(offset_dims) + len(collapsed_slice_dims)
        and all(0 <= length <= extent for length, extent in zip(slice_sizes, x.shape)),
        f"slices of {slice_sizes}, without the axes {collapsed_slice_dims}, do not fit the shape {x.shape}",
    )

    def moved_inside(corner: Tensor, length: int, extent: int) -> Tensor:
        return b.map(lambda start: start.clip(0, extent - length), corner)

    corners = _corners(b, indices, index_vector_dim, start_index_map, x.rank)
    places = _places(b, list(map(moved_inside, corners, slice_sizes, x.shape)), tuple(slice_sizes), x.shape)
    kept = [slice_sizes[axis] for axis in _other_axes(collapsed_slice_dims, x.rank)]
    slices = b.reshape(b.gather(b.reshape(x, [x.spec.size]), places), (*corners[0].shape, *kept))
    targets = _other_axes(offset_dims, slices.rank) + offset_dims
    return b.transpose(slices, map(targets.index, range(slices.rank)))


@translates("STABLEHLO_SCATTER", stored=True)
def scatter_windows(
    b: TFLiteBuilder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    update_window_dims: list[int],
    inserted_window_dims: list[int],
    scatter_dims_to_operand_dims: list[int],
    index_vector_dim: int,
    update_computation_subgraph_index: int,
    indices_are_sorted: bool,
    unique_indices: bool,
) -> Tensor:
    """One input. The body gives the update, or is one sum, product, minimum, maximum, "and" or "or"."""
    body = b.subgraph(update_computation_subgraph_index)
    combination = _combination(b, update_computation_subgraph_index, x) if body.operators else None
    corners = _corners(b, indices, index_vector_dim, scatter_dims_to_operand_dims, x.rank)
    spanned = _other_axes(inserted_window_dims, x.rank)
    listing = _other_axes(update_window_dims, updates.rank)
    require(
        x.rank
        and len(spanned) == len(update_window_dims)
        and corners[0].shape == tuple(updates.shape[i] for i in listing),
        f"updates {updates.shape} and indices {indices.shape} do not fit the shape {x.shape}",
    )
    updates = b.transpose(updates, listing + update_window_dims)
    lengths = dict(zip(spanned, updates.shape[len(listing) :]))
    places = _places(b, corners, tuple(lengths.get(axis, 1) for axis in range(x.rank)), x.shape)
    flat = b.reshape(x, [x.spec.size])
    return b.reshape(scatter.scatter_rows(b, flat, b.reshape(places, updates.shape), updates, combination), x.shape)
