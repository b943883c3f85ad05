"""Winograd's convolution as a batched product between transforms of their own: winograd_transform.comp."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.sizes import hint
from ...core.sliding import Sliding
from ...core.types import F32, Shape, ceil_div, round_up
from ...gl.limits import MIB, Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Port, Store
from ..glsl.launch import launch, with_uniforms
from ..operand import Operand
from ..variants import Tiles, Variant, choose
from .problems import Product, Sizes
from .winograd import POINTS, SPAN, block, count_patches, load_factors, preference, winograd_defines, winograd_refusal

_PATCH_STAGE, _WINDOW_STAGE, _SUM_STAGE = range(3)
_THREADS = 64
_ITEM_FLOPS = 1500  # of one transform, for one slice
_BAND_BYTES = 16 * MIB  # of transformed patches and their sums, on a GPU that shares the host's memory
_CPU_BAND_BYTES = 4 * MIB  # so that they stay in its cache
_FEWEST_IN_BAND = 64  # patches, as each band reads all the weights


class _Prices(NamedTuple):
    """The costs of each transform for one slice, and of a dispatch, in the unit of the family's `cost_model`."""

    patch: float
    window: float
    sums: float
    dispatch: float
    margin: float = 1  # a factor on the whole, where the prices are counted and not timed


def _prices(device: Device) -> _Prices:
    if device.family.cost_model == "cycles":
        per_item = 100 / device.cores
        return _Prices(per_item, per_item, per_item, 9000)
    if device.family.cost_model == "seconds":
        return _Prices(4.5e-7, 3e-7, 3e-7, 1.5e-4)
    return _Prices(540, 370, 400, 200 * device.invocations_to_fill, margin=1.25)


def _depth(product: Product) -> int:
    """Returns the length of the sum at each point: the inputs in whole slices, for each plane of the window."""
    return math.prod(product.sliding.window[:-2]) * round_up(product.sizes.inputs, 4)


def _bytes_per_patch(product: Product) -> int:
    """Returns the scratch memory that one patch needs, for its transform and its sums."""
    sizes = product.sizes
    return 4 * POINTS * sizes.groups * (_depth(product) + round_up(sizes.outputs, 4))


def _count_bands(device: Device, product: Product) -> int:
    """Returns the number of *bands*: sets of patches that take turns in the scratch memory."""
    patch_bytes = hint(_bytes_per_patch(product))
    room = device.limits.block_bytes
    if not device.family.is_discrete:
        wanted = _CPU_BAND_BYTES if device.family.runs_in_turn else _BAND_BYTES
        room = min(max(wanted, _FEWEST_IN_BAND * patch_bytes), room)
    return int(ceil_div(hint(count_patches(product)), max(room // patch_bytes, 1)))


def _at_points(product: Product, bands: int) -> Product:
    """Returns the matrix product for one band of patches, which has a channel group for each point."""
    groups, inputs, outputs = product.sizes.groups, _depth(product), product.sizes.outputs
    count = ceil_div(count_patches(product), bands)
    src = View.scratch((POINTS, groups, inputs, count), F32, sliced=2)
    weights = View.scratch((POINTS, groups, outputs, inputs), F32, sliced=2)
    dst = View.scratch((POINTS, groups, outputs, count), F32, sliced=2)
    sizes = Sizes(1, POINTS * groups, inputs, outputs, (count,), (count,))
    return Product(Operand(src), Operand(weights), Operand(dst), sizes, Sliding.of((1,)))


def _items(points: Operand) -> Shape:
    """Returns the extents (numbers, slices, groups) of the items in one of that product's operands."""
    _, groups, channels, count = points.shape
    return count, ceil_div(channels, 4), groups


def _refusal(device: Device, product: Product) -> str | None:
    if reason := winograd_refusal(product):
        return reason
    if not device.family.lean_registers:
        return "the device's compiler spills the transforms"
    operands = (product.src, product.weights, product.dst)
    storages = {view.storage for operand in operands for view in operand.views}
    can_fault = any(operand.overflow or (operand.formula and operand.formula.faults()) for operand in operands)
    if len(storages) + can_fault >= device.limits.slots:
        return "no storage block is left for the sums"
    inner = _at_points(product, _count_bands(device, product))
    if any(operand.view.storage.size > device.limits.block_bytes for operand in inner[:3]):
        return "a transformed operand exceeds the block limit"
    return None


def in_steps(multipliers: Sequence[Variant[Product]]) -> Variant[Product]:
    """Returns the variant whose product the cheapest of `multipliers` computes. Its one tile is the count of bands."""

    def tiles(device: Device, product: Product) -> Tiles:
        bands = _count_bands(device, product)
        inner = _at_points(product, bands)
        offers = (each.tiles(device, inner) for each in multipliers if not each.refusal(device, inner))
        multiplying = min(np.min(offer.costs) for offer in offers)
        patches, windows, sums = (math.prod(hint(_items(operand))) for operand in inner[:3])
        prices = _prices(device)
        per_band = prices.patch * patches + multiplying + prices.sums * sums + 2 * prices.dispatch
        cost = prices.window * windows + prices.dispatch + bands * per_band
        return Tiles([(bands,)], [cost * prices.margin * preference(device, product)])

    def build(device: Device, product: Product, tile: tuple[int, ...]) -> list[GCKernel]:
        (bands,) = tile
        inner = _at_points(product, bands)
        return _around(device, product, inner, bands, choose(device, "Winograd's points", inner, multipliers))

    return Variant("winograd", tiles, build, _refusal)


def _around(
    device: Device, product: Product, inner: Product, bands: int, multiplying: list[GCKernel]
) -> list[GCKernel]:
    """Puts the transforms around the kernels that multiply. The windows are transformed once, and all else by bands."""
    src, weights = load_factors(product)
    dst = Store("dst", product.dst, F32, product.sizes.results, quad_axis=2)

    def transform(stage: int, points: Operand, ports: Sequence[Port], rows: int, repairs: int = 0) -> list[GCKernel]:
        items = _items(points)
        defines = winograd_defines(product) | {"STAGE": stage, "ITEMS": items}
        groups = rows * ceil_div(math.prod(items), _THREADS)
        flops = _ITEM_FLOPS * math.prod(items) + repairs
        return launch(device, "winograd_transform", defines, ports, groups, _THREADS, flops)

    def store(points: Operand) -> Store:
        return Store("points", points, F32, points.shape, quad_axis=2)

    sums = Load("points", inner.dst, inner.dst.shape, quad_axis=2)
    before = transform(_PATCH_STAGE, inner.src, [src, store(inner.src)], SPAN)
    after = transform(_SUM_STAGE, inner.dst, [sums, src, weights, dst], block(product)[0], product.flops // bands)
    kernels = transform(_WINDOW_STAGE, inner.weights, [weights, store(inner.weights)], SPAN)
    for band in range(bands):
        start = band * inner.src.shape[-1]
        kernels += with_uniforms(before, band_start=start)
        kernels += with_uniforms(multiplying)  # copies, as each place in a plan has a kernel of its own
        kernels += with_uniforms(after, band_start=start)
    return kernels
