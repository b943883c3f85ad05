"""Convolution and matrix products: shaders/conv.comp, conv_staged.comp and depthwise.comp."""

import math

import numpy as np

from ..core.layout import Layout
from ..core.sliding import Sliding
from ..core.types import Shape, ceil_div
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from .access import Load, Store
from .conv_tiles import Product, Tile, ranked_tiles
from .indexing import holds_quads
from .launch import MAX_PASSES, choose, launch, max_threads, value_types
from .operand import Operand
from .window import window_defines


def weights_layout(shape: Shape) -> Layout:
    """The best layout for weights (O, I, *window): 4x4 blocks of outputs and inputs, in reading order."""
    order = (0, *range(2, len(shape)), 1)
    return Layout.dense([shape[axis] for axis in order], sliced=0).transpose(np.argsort(order).tolist())


def convolution(
    device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding, groups: int = 1
) -> list[GCKernel]:
    """src (N, C, *size), weights (O, C / groups, *window), dst (N, O, *output). A bias belongs in dst's formula."""
    if not dst.view.layout.size:
        return []
    batch, outputs, inputs = src.shape[0], dst.shape[1], weights.shape[1]
    if batch > 1 and (src.oversize(device) or dst.oversize(device)):
        halves = zip(src.halves(0), dst.halves(0))
        return [k for x, y in halves for k in convolution(device, x, weights, y, sliding, groups)]
    if groups == 1 and outputs > 1 and (weights.oversize(device) or dst.oversize(device)):
        halves = zip(weights.halves(0), dst.halves(1))
        return [k for w, y in halves for k in convolution(device, src, w, y, sliding)]
    if inputs == 1 and groups > 1 and sliding.taps <= MAX_PASSES // 8:
        return _depthwise(device, src, weights, dst, sliding)
    weights = weights.transpose((0, *range(2, len(weights.shape)), 1))
    return _multiply(
        device, src, weights, dst, batch, groups, inputs, outputs // groups, sliding, src.shape[2:], dst.shape[2:]
    )


def matmul(device: Device, a: Operand, b: Operand, dst: Operand) -> list[GCKernel]:
    """a (..., M, K) times b (..., K, N) into dst (..., M, N). The leading axes broadcast."""
    if not dst.view.layout.size:
        return []
    *stack, rows, columns = dst.shape
    rank, depth = len(dst.shape), a.shape[-1]
    a = a.rearranged(lambda layout: layout.broadcast_to((*stack, rows, depth)))
    if columns > 1 and b.oversize(device):
        return [k for w, y in zip(b.halves(len(b.shape) - 1), dst.halves(rank - 1)) for k in matmul(device, a, w, y)]
    if rows > 1 and (a.oversize(device) or dst.oversize(device)):
        return [k for x, y in zip(a.halves(rank - 2), dst.halves(rank - 2)) for k in matmul(device, x, b, y)]

    if math.prod(b.shape[:-2]) == 1:  # one matrix serves the whole stack, whose rows all become pixels
        order, groups, rows = (rank - 1, *range(rank - 1)), 1, math.prod(stack) * rows
    else:
        order, groups = (*range(rank - 2), rank - 1, rank - 2), math.prod(stack)
        b = b.rearranged(lambda layout: layout.broadcast_to((*stack, depth, columns)))
    b = b.transpose((*range(len(b.shape) - 2), len(b.shape) - 1, len(b.shape) - 2))
    return _multiply(
        device,
        a.transpose(order),
        b,
        dst.transpose(order),
        1,
        groups,
        depth,
        columns,
        Sliding.of((1,)),
        (rows,),
        (rows,),
    )


def _multiply(
    device: Device,
    src: Operand,
    weights: Operand,
    dst: Operand,
    batch: int,
    groups: int,
    inputs: int,
    outputs: int,
    sliding: Sliding,
    size: Shape,
    output: Shape,
) -> list[GCKernel]:
    """Read row-major, src and dst are (batch, groups, channels, *size), weights (groups, outputs, taps, inputs)."""
    area, dtype = math.prod(output), src.loaded_type
    if sliding.taps == 1 and size == output and max(sliding.stride) == 1 and not any(sliding.before):
        sliding, size, output = Sliding.of((1,)), (area,), (area,)  # pixels need no coordinates
    src_shape, weights_shape = (batch, groups, inputs, math.prod(size)), (groups, outputs, sliding.taps, inputs)
    by_input = holds_quads(weights.view.layout, weights_shape, 3) and not holds_quads(
        weights.view.layout, weights_shape, 1
    )
    work = Product(groups, batch * area, ceil_div(outputs, 4), ceil_div(inputs, 4), sliding.taps)

    def build(tile: Tile) -> list[GCKernel]:
        defines = {
            **value_types(dtype),
            **window_defines(sliding, size, output),
            **{name.upper(): value for name, value in tile._asdict().items()},
            **{"BATCH": batch, "GROUPS": groups, "INPUTS": inputs, "OUTPUTS": outputs, "WEIGHTS_BY_INPUT": by_input},
            "SCRATCH": tile.scratch(device),
            "SRC_ALONG_SUM": _distance(src, src_shape, 2, 4) < _distance(src, src_shape, 3, 1),
            "WEIGHTS_ALONG_SUM": _distance(weights, weights_shape, 3, 1) <= _distance(weights, weights_shape, 1, 4),
        }
        ports = [
            Load("src", src, src_shape, lanes=2),
            Load("weights", weights, weights_shape, lanes=3 if by_input else 1),
            Store("dst", dst, dtype, (batch, groups, outputs, area), lanes=2),
        ]
        flops = 2 * batch * area * math.prod(weights_shape)
        return launch(
            device, "conv_staged" if tile.depth else "conv", defines, ports, tile.groups(work), tile.threads, flops
        )

    problem = f"conv {tuple(work)} stride {sliding.stride} {src.view.dtype} {weights.view.dtype}"
    return choose(device, problem, lambda: ranked_tiles(device, work), build)


def _distance(operand: Operand, shape: Shape, axis: int, steps: int) -> float:
    """How far apart in memory two elements lie that are `steps` apart on an axis of the operand read as `shape`."""
    if steps >= shape[axis]:
        return math.inf
    runs = operand.view.layout.runs()
    index = np.unravel_index(steps * math.prod(shape[axis + 1 :]), [run.extent for run in runs])
    return abs(sum(run.at(int(i)) for run, i in zip(runs, index)))


def _depthwise(device: Device, src: Operand, weights: Operand, dst: Operand, sliding: Sliding) -> list[GCKernel]:
    (batch, sources, *size), (_, channels, *output) = src.shape, dst.shape
    src = src.rearranged(lambda layout: layout.unsqueeze(2).broadcast_to((batch, sources, channels // sources, *size)))
    area, height, dtype = math.prod(output), output[-2] if len(output) > 1 else 1, src.loaded_type
    vectors = batch * ceil_div(channels, 4) * area

    def candidates() -> list[tuple[int, int]]:
        """(rows, threads): taller strips once there is more than enough work for every core."""
        best = (
            1 if device.software else 4 if vectors > 4096 * device.cores else 2 if vectors > 512 * device.cores else 1
        )
        tiles = [(rows, threads) for rows in (1, 2, 4) for threads in (128, 64, 256, 512) if rows <= height]
        return sorted((tile for tile in tiles if tile[1] <= max_threads(device)), key=lambda tile: abs(tile[0] - best))

    def build(tile: tuple[int, int]) -> list[GCKernel]:
        rows, threads = tile
        defines = {
            **value_types(dtype),
            **window_defines(sliding, tuple(size), tuple(output)),
            **{"BATCH": batch, "CHANNELS": channels, "ROWS": rows},
        }
        ports = [
            Load("src", src, (batch, channels, math.prod(size)), lanes=1),
            Load("weights", weights, (channels, sliding.taps), lanes=0),
            Store("dst", dst, dtype, (batch, channels, area), lanes=1),
        ]
        groups = ceil_div(vectors // height * ceil_div(height, rows), threads)
        return launch(device, "depthwise", defines, ports, groups, threads, 2 * batch * channels * area * sliding.taps)

    return choose(
        device, f"depthwise {dst.shape} {sliding.window} stride {sliding.stride} {src.view.dtype}", candidates, build
    )
