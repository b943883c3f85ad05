"""An operand as one run of vectors, for a kernel that works out its own addresses.

Mesa's compilers neither move a port's arithmetic out of a loop nor regroup it. From strides, a kernel can.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from ...core.layout import Layout, align
from ...core.types import Shape, ceil_div
from .access import Factor, Port


class Flat(NamedTuple):
    """An operand as one run of vectors, which `VECTOR load_NAME(int place)` reads.

    Lanes past the end of the original port's axis hold anything.
    """

    load: Factor
    strides: Shape  # in vectors, for each of the port's coordinates


def flattened(port: Port) -> Flat | None:
    """Returns the port as a `Flat`, or None unless it reads whole vectors of one view with plain, forward strides."""
    operand, layout = port.operand, port.operand.view.layout
    if operand.extras or not port.arrays[0].quads:
        return None
    extents = [ceil_div(n, 4) if dim == port.quad_axis else n for dim, n in enumerate(port.shape)]
    strides = [0] * len(extents)
    for dims, runs in align(port.shape, layout.runs()):
        if len(runs) > 1 or any(run.stride < 0 for run in runs):
            return None
        for run in runs:
            is_dense_lanes = port.quad_axis in dims and not run.sliced
            innermost = 1 if is_dense_lanes else run.stride // 4
            for position, dim in enumerate(dims):
                strides[dim] = innermost * math.prod(extents[later] for later in dims[position + 1 :])

    elements = 4 * (1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides)))
    run_of_all = operand.rearranged(lambda _: replace(Layout.dense((elements,)), offset=layout.offset))
    return Flat(Factor(port.name, run_of_all, (elements,), quad_axis=0), tuple(strides))
