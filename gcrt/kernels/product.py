"""The sum of products behind every convolution and matrix product: shaders/conv*.comp."""

import math
from typing import NamedTuple

import numpy as np

from ..core.sliding import Sliding
from ..core.types import Shape, ceil_div
from ..gl.families import SOFTWARE
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .access import Factor, Finish, Load, Port, Store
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
        spare = max(self._load_src(self.src, self.sizes.size).spare_registers, self._load_weights().spare_registers)
        out_slices, in_slices = ceil_div(outputs, 4), ceil_div(inputs, 4)
        return Work(groups, pixels, out_slices, in_slices, self.sliding.taps, in_front, not self.is_pointwise, spare)

    def kernels(self, device: Device) -> list[GCKernel]:
        work, (src, stride) = self.work, ((first := self.depthwise or self).src, first.sliding.stride)
        problem = f"conv {tuple(work)} stride {stride} {src.view.dtype} {self.weights.view.dtype}"
        return choose(device, problem, lambda: ranked_tiles(device, work), lambda tile: self._build(device, tile))

    def _load_src(self, src: Operand, size: Shape) -> Load:
        return Factor("src", src, (self.sizes.batch, self.sizes.groups, self.sizes.inputs, math.prod(size)), lanes=2)

    def _load_weights(self) -> Load:
        """Four outputs at a time, unless only four inputs lie together."""
        shape = (self.sizes.groups, self.sizes.outputs, self.sliding.taps, self.sizes.inputs)
        layout = self.weights.view.layout
        by_input = holds_quads(layout, shape, 3) and not holds_quads(layout, shape, 1)
        return Factor("weights", self.weights, shape, lanes=3 if by_input else 1)

    def _build(self, device: Device, tile: Tile) -> list[GCKernel]:
        batch, groups, inputs, outputs, size, output = self.sizes
        src, sliding, area, dtype = self.src, self.sliding, math.prod(output), self.src.loaded_type
        weights = self._load_weights()
        flops = 2 * batch * area * math.prod(weights.shape)
        ports: list[Port] = []
        if front := self.depthwise:
            between = front.dst.after_load(src.formula, *src.extras) if src.formula else front.dst
            ports += [
                Factor("depthwise_weights", front.weights, (inputs, front.sliding.taps), lanes=0),
                Finish("depthwise", between, dtype, (batch, inputs, area), lanes=1),
            ]
            src, sliding, size = front.src, front.sliding, front.size
            flops += 2 * batch * area * inputs * sliding.taps
        elif self.is_pointwise:
            sliding, size, output = Sliding.of((1,)), (area,), (area,)  # pixels need no coordinates
        source = self._load_src(src, size)
        ports += [source, weights, Store("dst", self.dst, dtype, (batch, groups, outputs, area), lanes=2)]
        defines = {
            **value_types(dtype),
            **window_defines(sliding, size, output),
            **{name.upper(): value for name, value in tile._asdict().items()},
            **{"BATCH": batch, "GROUPS": groups, "INPUTS": inputs, "OUTPUTS": outputs, "SCRATCH": tile.scratch},
            "SEPARABLE": int(front is not None),
            "IN_BLOCKS": bool(tile.passes(self.work) > 256 and _has_room_for_blocks(device, tile)),
            "WEIGHTS_BY_INPUT": weights.lanes == 3,
            "SRC_ALONG_SUM": _distance(source, 2, 4) < _distance(source, 3, 1),
            "WEIGHTS_ALONG_SUM": _distance(weights, 3, 1) <= _distance(weights, 1, 4),
        }
        shader = "conv_staged" if tile.depth else "conv_frugal" if device.family.is_frugal else "conv"
        return launch(device, shader, defines, ports, tile.groups(self.work), tile.threads, flops, origin=self)


def _has_room_for_blocks(device: Device, tile: Tile) -> bool:
    """Adding up in blocks takes a second set of sums, for which a GPU's larger tiles have no registers left."""
    return device.family is SOFTWARE or tile.sums <= (1 if device.family.is_frugal else 8)


def _distance(load: Load, axis: int, steps: int) -> float:
    """How far apart in memory two elements lie that are `steps` apart on an axis of the load."""
    shape = load.shape
    if steps >= shape[axis]:
        return math.inf
    runs = load.operand.view.layout.runs()
    index = np.unravel_index(steps * math.prod(shape[axis + 1 :]), [run.extent for run in runs])
    return abs(sum(run.at(int(i)) for run, i in zip(runs, index)))
