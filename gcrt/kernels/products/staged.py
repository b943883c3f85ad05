"""A product whose operands come through shared memory, tap by tap: conv_staged.comp."""

from functools import cache, lru_cache

import numpy as np

from ...core.sizes import is_live
from ...gl.limits import Device
from ..variants import Tiles
from .problems import Product, Work
from .product import tiled_variant, work_on
from .product_costs import priced
from .product_tiles import ANY_WORK, CHOICES, Tile, fitting, has_room, suits

_SMALL_CHOICES = CHOICES._replace(tap_split=(1,), depth=(2, 4, 8))
# These cut a middling product into just as many groups as there are cores.
_LARGE_CHOICES = Tile(
    pixels=(4, 5, 6, 7, 8, 10, 12),
    slices=(1, 2, 3),
    pixel_threads=(2, 4, 8, 16),
    slice_threads=(2, 4, 6, 8, 12, 16),
    input_split=(1, 2, 3, 4, 6, 8, 12, 16, 24, 32),
    tap_split=(1,),
    depth=(2, 4),
)
_LARGE_GROUPS = (128, 192, 256, 384, 512)
_LARGE_BLOCKS = 1 << 15  # for each core; with fewer, those tiles lose more to their longer code than they gain
_HUGE_BLOCKS = 1 << 22  # for each core; such a product keeps all cores busy with any tile, and plain ones are faster


def _refusal(device: Device, product: Product) -> str | None:
    return "the chunk that it fetches ahead would spill" if device.family.spills_if_unrolled else None


def can_normalize(device: Device, depth: int) -> bool:
    """Whether a matrix product whose rows have that length can have a `norm`."""
    family = device.family
    return family.shared_memory and not family.spills_if_unrolled and not is_live(depth) and depth % 4 == 0


@cache
def _staging_well(device: Device, is_large: bool) -> np.ndarray:
    """Returns the tiles whose groups are whole warps, in which each invocation fetches only a few vectors."""
    table = np.hstack([_small_tiles(device), _large_tiles(device)]) if is_large else _small_tiles(device)
    table = table[:, np.unique(np.ravel_multi_index(table, table.max(1) + 1), return_index=True)[1]]  # each once
    tile = Tile(*table)
    return table[:, (tile.threads % 32 == 0) & (tile.staged(ANY_WORK) <= 13 * tile.threads)]


def _small_tiles(device: Device) -> np.ndarray:
    table = fitting(device, _SMALL_CHOICES)
    tile = Tile(*table)
    return table[:, (tile.sums <= 4) | (tile.sums == 8) & (tile.depth <= 4)]


def _large_tiles(device: Device) -> np.ndarray:
    table = fitting(device, _LARGE_CHOICES)
    tile = Tile(*table)
    is_compact = (tile.sums <= 24) & (tile.pixels <= 8 * tile.slices)
    # NVIDIA's compiler squeezes these into few registers, so that more groups fit, and then some run at half speed.
    is_squeezed = (tile.sums > 12) & (tile.depth == 2) & (tile.threads < 384)
    return table[:, np.isin(tile.threads, _LARGE_GROUPS) & is_compact & ~is_squeezed]


@lru_cache(maxsize=256)
def staged_tiles(device: Device, work: Work) -> Tiles:
    table = _staging_well(device, work.blocks >= _LARGE_BLOCKS * device.cores)
    tile = Tile(*table)
    is_offered = suits(tile, work) & has_room(device, tile, work)
    is_plain = is_offered & np.isin(tile.pixels, (1, 2, 4, 8)) & (tile.slices <= 2) & (tile.threads <= 128)
    if work.blocks >= _HUGE_BLOCKS * device.cores and is_plain.any():
        is_offered = is_plain
    return priced(device, work, table[:, is_offered])


STAGED = tiled_variant(
    "conv_staged", lambda device, product: staged_tiles(device, work_on(device, product).at_hand()), _refusal
)
