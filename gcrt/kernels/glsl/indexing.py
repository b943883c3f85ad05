"""GLSL for the address of an element, or of four, from a kernel's coordinates.

A kernel may see a tensor under any shape of the same size; the arithmetic here does the reshaping. It counts
up from the tensor's lowest address, so no part of it is ever negative.
"""

import math
from collections.abc import Sequence

from ...core.layout import Axis, Layout, align
from ...core.sizes import is_multiple, same
from ...core.types import Shape, ceil_div
from .uniforms import SizeUniforms


def element_index(layout: Layout, shape: Shape, coordinates: Sequence[str], base: int, sizes: SizeUniforms) -> str:
    """Returns GLSL for the address of the element at `coordinates`, counted from `base`."""
    terms = []
    for dims, runs in align(shape, layout.runs()):
        terms += _terms([(coordinates[d], shape[d]) for d in dims], runs, sizes)
    return _sum(terms, layout.span()[0] - base, sizes)


def quad_index(
    layout: Layout, shape: Shape, quad_axis: int, coordinates: Sequence[str], base: int, sizes: SizeUniforms
) -> str:
    """Returns GLSL for the address, in vectors, of four elements along `quad_axis`. `holds_quads` must be true."""
    terms = []
    for dims, runs in align(shape, layout.runs()):
        quads = [Axis(run.extent, run.stride // 4) for run in runs]
        if quad_axis in dims:
            quads[-1] = Axis(ceil_div(runs[-1].extent, 4), runs[-1].stride // 4 if runs[-1].sliced else 1)
        named = [(coordinates[d], ceil_div(shape[d], 4) if d == quad_axis else shape[d]) for d in dims]
        terms += _terms(named, quads, sizes)
    return _sum(terms, (layout.span()[0] - base) // 4, sizes)


def holds_quads(layout: Layout, shape: Shape, quad_axis: int) -> bool:
    """Whether every four elements along dimension `quad_axis` are one aligned vector in memory."""
    lane_run, others = _lane_run(layout, shape, quad_axis)
    return (
        lane_run is not None
        and (lane_run.sliced or same(lane_run.stride, 1))
        and is_multiple(layout.offset, 4)
        and all(is_multiple(run.stride, 4) and not run.sliced for run in others)
    )


def repeats_lanes(layout: Layout, shape: Shape, quad_axis: int) -> bool:
    """Whether every four elements along dimension `quad_axis` are one element, broadcast."""
    lane_run, _ = _lane_run(layout, shape, quad_axis)
    return lane_run is not None and same(lane_run.stride, 0)


def _lane_run(layout: Layout, shape: Shape, quad_axis: int) -> tuple[Axis | None, list[Axis]]:
    """Returns the run of the layout that holds each four lanes together, or None, and all the other runs."""
    lane_run = None
    others = []
    for dims, runs in align(shape, layout.runs()):
        if runs and dims[-1] == quad_axis:
            one_to_one = len(dims) == len(runs) == 1
            if one_to_one or (is_multiple(shape[quad_axis], 4) and is_multiple(runs[-1].extent, 4)):
                lane_run = runs.pop()
        others += runs
    return lane_run, others


def _terms(coordinates: Sequence[tuple[str, int]], runs: Sequence[Axis], sizes: SizeUniforms) -> list[str]:
    """Returns the terms of an address: the (name, extent) `coordinates` make one index, which is spread over `runs`."""
    extents = [extent for _, extent in coordinates]
    flat = " + ".join(_times(name, math.prod(extents[i + 1 :]), sizes) for i, (name, _) in enumerate(coordinates))
    terms = []
    for i, run in enumerate(runs):
        if not run.sliced and (same(run.stride, 0) or same(run.extent, 1)):
            continue
        inner = math.prod(r.extent for r in runs[i + 1 :])
        index = f"({flat})" if same(inner, 1) else f"quotient({flat}, {sizes.glsl(inner)})"
        if i:
            index = f"remainder({index}, {sizes.glsl(run.extent)})"
        if run.sliced:
            terms.append(f"({index} >> 2) * {sizes.glsl(run.stride)} + ({index} & 3)")
        else:
            forwards = index if run.stride >= 0 else f"backwards({index}, {sizes.glsl(run.extent)})"
            terms.append(_times(forwards, abs(run.stride), sizes))
    return terms


def _times(name: str, factor: int, sizes: SizeUniforms) -> str:
    return name if same(factor, 1) else f"{name} * {sizes.glsl(factor)}"


def _sum(terms: list[str], constant: int, sizes: SizeUniforms) -> str:
    if not terms:  # NVIDIA's compiler can take a literal index for the end of an open array, and crash on later ones
        return f"opaque({sizes.glsl(constant)}, 1)"
    return " + ".join(terms if same(constant, 0) else [*terms, sizes.glsl(constant)])
