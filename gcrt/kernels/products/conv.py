"""Convolution and matrix products, cut to the device's block limit and handed to the kernel that suits them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.layout import Layout
from ...core.sizes import hint, same
from ...core.sliding import Sliding
from ...core.types import Shape, round_up
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import Storage, View
from ..glsl.indexing import holds_quads
from ..glsl.launch import MAX_PASSES
from ..operand import Operand
from ..pointwise import copy, pointwise
from ..reductions.normalize import normalize
from ..reductions.walks import Walk
from ..variants import Tiles, Variant, choose
from .columns import COLUMNS
from .depthwise import BY_COLUMNS, BY_PIXELS
from .direct import DIRECT, direct_tiles
from .frugal import FRUGAL
from .problems import Depthwise, Product, RowNorm, Sizes, Work
from .staged import STAGED, can_normalize, staged_tiles
from .strips import STRIPS
from .teams import TEAMS
from .winograd_fused import FUSED
from .winograd_steps import in_steps

_REUSE_TO_REPACK = 64  # products per input element, from which a copy in slices of four channels pays
_WORK_TO_REPACK = 1 << 22  # products in all; below this the extra dispatch costs more


def _apart_refusal(device: Device, product: Product) -> str | None:
    if product.depthwise is None:
        return "no depthwise convolution goes before the product"
    return "the result between the two exceeds the block limit" if product.src.oversize(device) else None


def _build_apart(device: Device, product: Product, tile: tuple[int, ...]) -> list[GCKernel]:
    assert product.depthwise
    return depthwise_kernels(device, product.depthwise) + product_kernels(device, product._replace(depthwise=None))


# A separable pair as two kernels. It costs the most, as `worth_merging` has already decided against it.
_APART = Variant[Product]("apart", lambda device, product: Tiles([()], [math.inf]), _build_apart, _apart_refusal)


def _build_norm_apart(device: Device, product: Product, tile: tuple[int, ...]) -> list[GCKernel]:
    assert product.norm
    rows = Operand(View.scratch(product.src.shape, product.src.loaded_type, sliced=0))
    kernels = normalize(device, Walk.along(product.src, [0]), product.src, rows, *product.norm)
    return kernels + product_kernels(device, product._replace(src=rows, norm=None))


# A norm and its matrix product as two kernels, for where no staged tile applies.
_NORM_APART = Variant[Product]("norm_apart", lambda device, product: Tiles([()], [math.inf]), _build_norm_apart)

PRODUCT_VARIANTS = [
    TEAMS,
    DIRECT,
    FRUGAL,
    STRIPS,
    STAGED,
    COLUMNS,
    in_steps([DIRECT, FRUGAL, STRIPS, STAGED]),
    FUSED,
    _APART,
]
DEPTHWISE_VARIANTS = [
    BY_PIXELS,
    BY_COLUMNS,
]


def product_kernels(device: Device, product: Product) -> list[GCKernel]:
    first = product.depthwise or product  # the convolution that reads from memory
    key = f"conv {hint(product.work)} stride {first.sliding.stride} {first.src.view.dtype} {product.weights.view.dtype}"
    if product.norm:
        merged = [STAGED] if can_normalize(device, product.sizes.inputs) else []
        return choose(device, f"normalized {key}", product, [*merged, _NORM_APART])
    return choose(device, key, product, PRODUCT_VARIANTS)


def depthwise_kernels(device: Device, problem: Depthwise) -> list[GCKernel]:
    sliding = problem.sliding
    key = f"depthwise {problem.dst.shape} {sliding.window} stride {sliding.stride} {problem.src.view.dtype}"
    return choose(device, key, problem, DEPTHWISE_VARIANTS)


def weights_layout(shape: Shape) -> Layout:
    """Returns the best layout for weights (O, I, *window): 4x4 blocks of outputs and inputs, in reading order."""
    order = (0, *range(2, len(shape)), 1)
    return Layout.dense([shape[axis] for axis in order], sliced=0).transpose(np.argsort(order).tolist())


def is_depthwise(inputs: int, groups: int, sliding: Sliding) -> bool:
    """Whether a convolution with `inputs` channels in each group suits the depthwise kernels."""
    return inputs == 1 and groups > 1 and sliding.taps <= MAX_PASSES


def pays_to_repack(device: Device, src: View, weights: Shape, sliding: Sliding) -> bool:
    """Whether a convolution of src (N, C, *size) is faster after a copy into slices of four channels."""
    batch, channels, *size = src.shape
    inputs = weights[1]
    products = batch * math.prod(sliding.output(tuple(size))) * math.prod(weights)
    fills_slices = inputs % 4 == 0 or (inputs == channels and inputs > 2)
    copy_bytes = batch * round_up(channels, 4) * math.prod(size) * src.dtype.itemsize
    return (
        products >= max(_WORK_TO_REPACK, _REUSE_TO_REPACK * src.layout.size)
        and fills_slices
        and not holds_quads(src.layout, src.shape, 1)
        and copy_bytes <= device.limits.block_bytes
    )


class Convolution(NamedTuple):
    """A convolution of src (N, C, *size) with weights (O, C / groups, *window) into dst (N, O, *output).

    A bias belongs in dst's formula.
    """

    src: Operand
    weights: Operand
    dst: Operand
    sliding: Sliding
    groups: int = 1
    winograd: bool | None = None

    def kernels(self, device: Device) -> list[GCKernel]:
        """Returns its kernels. What exceeds the block limit is cut by images, by rows or by output channels."""
        if not self.dst.view.layout.size:
            return []
        if self.src.oversize(device) or self.dst.oversize(device):
            if self.src.shape[0] > 1:
                halves = [self._replace(src=x, dst=y) for x, y in zip(self.src.halves(0), self.dst.halves(0))]
                return [kernel for half in halves for kernel in half.kernels(device)]
            if bands := self._in_bands(device):
                return bands
        if self.groups == 1 and (self.weights.oversize(device) or self.dst.oversize(device)) and self.dst.shape[1] > 1:
            halves = [self._replace(weights=w, dst=y) for w, y in zip(self.weights.halves(0), self.dst.halves(1))]
            return [kernel for half in halves for kernel in half.kernels(device)]
        if is_depthwise(self.weights.shape[1], self.groups, self.sliding):
            return depthwise_kernels(device, self.as_depthwise())
        return product_kernels(device, self.as_product())

    def as_depthwise(self) -> Depthwise:
        return Depthwise.of(self.src, self.weights, self.dst, self.sliding)

    def as_product(self) -> Product:
        outputs, inputs = self.weights.shape[:2]
        sizes = Sizes(
            self.src.shape[0], self.groups, inputs, outputs // self.groups, self.src.shape[2:], self.dst.shape[2:]
        )
        inputs_last = self.weights.transpose((0, *range(2, len(self.weights.shape)), 1))
        return Product(self.src, inputs_last, self.dst, sizes, self.sliding, winograd=self.winograd)

    def _in_bands(self, device: Device) -> list[GCKernel]:
        """Convolves one image that exceeds the block limit, a band of rows at a time, through scratch memory.

        It returns no kernels if not even one row fits.
        """
        src, dst, sliding = self.src, self.dst, self.sliding
        limit = device.limits.block_bytes
        stride = sliding.stride[0]
        reach = sliding.reach[0]
        height = src.shape[2]
        band = min((_rows_within(limit, src) - reach) // stride + 1, _rows_within(limit, dst))
        if band < 1:
            return []

        kernels = []
        x_memory = Storage(limit)
        y_memory = Storage(limit)
        for row in range(0, dst.shape[2], band):
            result = dst.slice(2, row, min(band, dst.shape[2] - row))
            top = row * stride - sliding.before[0]  # of the band's windows, which may reach into the padding
            bottom = top + (result.shape[2] - 1) * stride + reach
            first = min(max(top, 0), height - 1)
            source = src.slice(2, first, max(min(bottom, height) - first, 1))
            x = Operand(View(x_memory, Layout.dense(source.shape, sliced=1), src.loaded_type))
            y = Operand(View(y_memory, Layout.dense(result.shape, sliced=1), src.loaded_type))
            shifted = replace(sliding, before=(first - top, *sliding.before[1:]))
            kernels += pointwise(device, source, x)
            kernels += self._replace(src=x, dst=y, sliding=shifted).kernels(device)
            kernels += pointwise(device, y, result)
        return kernels


def _rows_within(limit: int, maps: Operand) -> int:
    """Returns how many rows of one image fit `limit` bytes, in slices of 32-bit channels."""
    return limit // (4 * round_up(maps.shape[1], 4) * math.prod(maps.shape[3:]))


def worth_merging(device: Device, work: Work) -> bool:
    """Whether a depthwise convolution is better computed inside the product that follows it than ahead of it."""
    if device.family.cost_model != "cycles":  # the others have no price for the dispatch that is saved
        return False

    def cycles(work: Work) -> float:
        return min(tiles(device, work).costs.min(initial=math.inf) for tiles in (direct_tiles, staged_tiles))

    loads = work.pixels * work.in_slices * math.sqrt(work.depthwise_taps)  # alone, a column of pixels shares them
    depthwise_alone = 11000 + 0.7 * loads / device.cores
    return bool(cycles(work) < cycles(work._replace(depthwise_taps=0)) + depthwise_alone)


def separable(device: Device, depthwise: Convolution, one_by_one: Convolution) -> list[GCKernel]:
    """Computes a depthwise convolution and a 1x1 in one kernel, or in two if an operand exceeds the block limit."""
    operands = (depthwise.src, depthwise.weights, one_by_one.weights, one_by_one.dst)
    if any(operand.oversize(device) for operand in operands):
        return depthwise.kernels(device) + one_by_one.kernels(device)
    return product_kernels(device, one_by_one.as_product()._replace(depthwise=depthwise.as_depthwise()))


def matmul(device: Device, a: Operand, b: Operand, dst: Operand, norm: RowNorm | None = None) -> list[GCKernel]:
    """Multiplies a (..., M, K) by b (..., K, N) into dst (..., M, N). The leading axes broadcast."""
    if not dst.view.layout.size:
        return []
    *stack, rows, columns = dst.shape
    rank = len(dst.shape)
    depth = a.shape[-1]
    a = a.rearranged(lambda layout: layout.broadcast_to((*stack, rows, depth)))
    if b.oversize(device) and columns > 1:
        return _by_columns(device, a, b, dst, norm)
    if (a.oversize(device) or dst.oversize(device)) and rows > 1:
        halves = zip(a.halves(rank - 2), dst.halves(rank - 2))
        return [kernel for x, y in halves for kernel in matmul(device, x, b, y, norm)]

    # As a convolution, the columns of a and of dst are channels, and their rows are pixels.
    if same(math.prod(b.shape[:-2]), 1):  # one matrix serves the whole stack
        order = (rank - 1, *range(rank - 1))
        groups = 1
        pixels = math.prod(stack) * rows
    else:
        order = _last_two_swapped(rank)
        groups = math.prod(stack)
        pixels = rows
        b = b.rearranged(lambda layout: layout.broadcast_to((*stack, depth, columns)))
    weights = b.transpose(_last_two_swapped(len(b.shape)))
    sizes = Sizes(1, groups, depth, columns, (pixels,), (pixels,))
    product = Product(a.transpose(order), weights, dst.transpose(order), sizes, Sliding.of((1,)), norm=norm)
    return product_kernels(device, product)


def _by_columns(device: Device, a: Operand, b: Operand, dst: Operand, norm: RowNorm | None) -> list[GCKernel]:
    """Multiplies by each half of the columns of a b that exceeds the block limit.

    Columns that interleave in memory are first copied apart.
    """
    last = len(b.shape) - 1
    if b.view.layout.longest_axis() != last and b.view.layout.sliced != last:
        apart = View.scratch(b.shape, b.view.dtype, sliced=last)
        return copy(device, b.view, apart) + matmul(device, a, replace(b, view=apart), dst, norm)
    halves = zip(b.halves(last), dst.halves(len(dst.shape) - 1))
    return [kernel for w, y in halves for kernel in matmul(device, a, w, y, norm)]


def _last_two_swapped(rank: int) -> Shape:
    return (*range(rank - 2), rank - 1, rank - 2)
