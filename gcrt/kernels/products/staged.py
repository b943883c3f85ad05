"""A product whose operands come through shared memory, tap by tap: conv_staged.comp."""

from functools import cache, lru_cache

import numpy as np

from ...core.sizes import is_live
from ...gl.limits import Device
from ..variants import Tiles
from .problems import Product, Work
from .product import tiled_variant
from .product_costs import priced
from .product_tiles import ANY_WORK, CHOICES, Tile, fitting, suits

_CHOICES = CHOICES._replace(tap_split=(1,), depth=(2, 4, 8))


def _refusal(device: Device, product: Product) -> str | None:
    return "the chunk that it fetches ahead would spill" if device.family.spills_if_unrolled else None


def can_normalize(device: Device, depth: int) -> bool:
    """Whether a matrix product whose rows have that length can have a `norm`."""
    family = device.family
    return family.shared_memory and not family.spills_if_unrolled and not is_live(depth) and depth % 4 == 0


@cache
def _staging_well(device: Device) -> np.ndarray:
    table = fitting(device, _CHOICES)
    tile = Tile(*table)
    return table[:, (tile.threads % 32 == 0) & (tile.staged(ANY_WORK) <= 12 * tile.threads)]


@lru_cache(maxsize=256)
def staged_tiles(device: Device, work: Work) -> Tiles:
    table = _staging_well(device)
    return priced(device, work, table[:, suits(Tile(*table), work)])


STAGED = tiled_variant("conv_staged", lambda device, product: staged_tiles(device, product.work.at_hand()), _refusal)
