"""The sum of products behind every convolution and matrix product: shaders/conv.comp and conv_staged.comp."""

import math
from typing import NamedTuple

import numpy as np

from ..core.sliding import Sliding
from ..core.types import Shape, ceil_div
from ..gl.families import SOFTWARE
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .access import Finish, Load, Port, Store
from .depthwise import Depthwise
from .indexing import holds_quads
from .launch import choose, launch, value_types
from .operand import Operand
from .product_costs import ranked_tiles
from .product_tiles import Tile, Work
from .window import window_defines


class Sizes(NamedTuple):
    batch: int
    groups: int
    inputs: int  # channels per group
    outputs: int
    size: Shape
    output: Shape


class Product(NamedTuple):
    """Read row-major, src and dst are (batch, groups, channels, *size), weights (groups, outputs, taps, inputs).

    With `depthwise`, src is that convolution's result, which is worked out on the way in and never stored.
    """

    src: Operand
    weights: Operand
    dst: Operand
    sizes: Sizes
    sliding: Sliding
    depthwise: Depthwise | None = None

    @property
    def is_pointwise(self) -> bool:
        sliding = self.sliding
        return sliding.taps == max(sliding.stride) == 1 and not any(sliding.before + sliding.after)

    @property
    def work(self) -> Work:
        batch, groups, inputs, outputs, _, output = self.sizes
        pixels, in_front = batch * math.prod(output), self.depthwise.sliding.taps if self.depthwise else 0
        return Work(groups, pixels, ceil_div(outputs, 4), ceil_div(inputs, 4), self.sliding.taps, in_front)

    def kernels(self, device: Device) -> list[GCKernel]:
        work, (src, stride) = self.work, ((first := self.depthwise or self).src, first.sliding.stride)
        problem = f"conv {tuple(work)} stride {stride} {src.view.dtype} {self.weights.view.dtype}"
        return choose(device, problem, lambda: ranked_tiles(device, work), lambda tile: self._build(device, tile))

    def _build(self, device: Device, tile: Tile) -> list[GCKernel]:
        batch, groups, inputs, outputs, size, output = self.sizes
        src, sliding, area, dtype = self.src, self.sliding, math.prod(output), self.src.loaded_type
        weights_shape = (groups, outputs, sliding.taps, inputs)
        layout = self.weights.view.layout
        by_input = holds_quads(layout, weights_shape, 3) and not holds_quads(layout, weights_shape, 1)
        flops = 2 * batch * area * math.prod(weights_shape)
        ports: list[Port] = []
        if front := self.depthwise:
            between = front.dst.after_load(src.formula, *src.extras) if src.formula else front.dst
            ports += [
                Load("depthwise_weights", front.weights, (inputs, front.sliding.taps), lanes=0),
                Finish("depthwise", between, dtype, (batch, inputs, area), lanes=1),
            ]
            src, sliding, size = front.src, front.sliding, front.size
            flops += 2 * batch * area * inputs * sliding.taps
        elif self.is_pointwise:
            sliding, size, output = Sliding.of((1,)), (area,), (area,)  # pixels need no coordinates
        src_shape = (batch, groups, inputs, math.prod(size))
        ports += [
            Load("src", src, src_shape, lanes=2),
            Load("weights", self.weights, weights_shape, lanes=3 if by_input else 1),
            Store("dst", self.dst, dtype, (batch, groups, outputs, area), lanes=2),
        ]
        defines = {
            **value_types(dtype),
            **window_defines(sliding, size, output),
            **{name.upper(): value for name, value in tile._asdict().items()},
            **{"BATCH": batch, "GROUPS": groups, "INPUTS": inputs, "OUTPUTS": outputs, "SCRATCH": tile.scratch},
            "SEPARABLE": int(front is not None),
            # Blocks take a second set of sums, for which a GPU's largest tiles have no registers left.
            "IN_BLOCKS": bool(tile.passes(self.work) > 256 and (device.family is SOFTWARE or tile.sums <= 8)),
            "WEIGHTS_BY_INPUT": by_input,
            "SRC_ALONG_SUM": _distance(src, src_shape, 2, 4) < _distance(src, src_shape, 3, 1),
            "WEIGHTS_ALONG_SUM": _distance(self.weights, weights_shape, 3, 1)
            <= _distance(self.weights, weights_shape, 1, 4),
        }
        shader = "conv_staged" if tile.depth else "conv"
        return launch(device, shader, defines, ports, tile.groups(self.work), tile.threads, flops, origin=self)


def _distance(operand: Operand, shape: Shape, axis: int, steps: int) -> float:
    """How far apart in memory two elements lie that are `steps` apart on an axis of the operand read as `shape`."""
    if steps >= shape[axis]:
        return math.inf
    runs = operand.view.layout.runs()
    index = np.unravel_index(steps * math.prod(shape[axis + 1 :]), [run.extent for run in runs])
    return abs(sum(run.at(int(i)) for run, i in zip(runs, index)))
