"""A product straight from memory, in loops that stay loops and with few registers: conv_frugal.comp."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...gl.limits import Device
from ..variants import Tiles
from .problems import Product, Work
from .product import tiled_variant
from .product_costs import priced, priced_written_out
from .product_tiles import ANY_WORK, Tile, combinations, suits

FRUGAL_CHOICES = Tile(
    pixels=(1, 2, 3, 4, 6, 8),
    slices=(1, 2, 3, 4),
    pixel_threads=(1, 2, 4, 8, 16, 32, 64),
    slice_threads=(1, 2, 4, 8, 16, 32, 64),
    input_split=(1, 2, 4, 8, 16, 32, 64, 128, 256),
    tap_split=(1, 3, 9, 32, 128),
    depth=(0,),
)

# For a software renderer, whose group is one vector of eight lanes
_WRITTEN_OUT_CHOICES = Tile(
    pixels=(1, 2, 3, 4, 5, 6, 7, 8),
    slices=(1, 2, 3, 4),
    pixel_threads=(1, 2, 4, 8),
    slice_threads=(1, 2, 4, 8),
    input_split=(1,),
    tap_split=(1,),
    depth=(0,),
)
_MAX_WRITTEN_SUMS = 16  # more are no faster, and slower to compile


def frugal_work(product: Product) -> Work:
    """Returns the product's work, with the registers that its loads need."""
    loads = (product.load_src(product.src, product.sizes.size), product.load_weights())
    return product.work.at_hand()._replace(spare=max(load.spare_registers for load in loads))


def frugal_registers(tile: Tile, work: Work) -> Any:
    """Estimates an invocation's registers. It errs high wherever the Pi's or Mali's compiler spills."""
    per_pixel = 7 if work.slides else 5  # its source and place, and its window's origin
    weights = 13 + 3 * tile.slices  # one block, and the start of each further one
    return 4 * tile.sums + per_pixel * tile.pixels + weights + work.spare


def _refusal(device: Device, product: Product) -> str | None:
    if not (device.family.spills_if_unrolled or device.family.runs_in_turn):
        return "the device has room to unroll its loops"
    return "it has no registers for a depthwise convolution" if product.depthwise else None


@cache
def _fitting(device: Device) -> np.ndarray:
    table = combinations(device, FRUGAL_CHOICES)
    return table[:, 16 * Tile(*table).scratch(ANY_WORK) <= device.limits.shared_bytes]


@lru_cache(maxsize=256)
def _tiles(device: Device, work: Work) -> Tiles:
    if not device.family.spills_if_unrolled:
        return _written_out_tiles(device, work)
    table = _fitting(device)
    tile = Tile(*table)
    has_room = (frugal_registers(tile, work) <= device.family.registers) | (tile.sums == 1)
    return priced(device, work, table[:, suits(tile, work) & has_room])


def _written_out_tiles(device: Device, work: Work) -> Tiles:
    table = combinations(device, _WRITTEN_OUT_CHOICES)
    tile = Tile(*table)
    is_modest = (tile.threads <= 8) & (tile.sums <= _MAX_WRITTEN_SUMS)
    return priced_written_out(work, table[:, suits(tile, work) & is_modest])


FRUGAL = tiled_variant("conv_frugal", lambda device, product: _tiles(device, frugal_work(product)), _refusal)
