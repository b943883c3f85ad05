"""A product whose operands come straight from memory: conv.comp."""

from functools import lru_cache

from ...gl.limits import Device
from ..variants import Tiles
from .problems import Product, Work
from .product import tiled_variant
from .product_costs import priced
from .product_tiles import CHOICES, Tile, fitting, suits


def _refusal(device: Device, product: Product) -> str | None:
    return "its unrolled loops would spill" if device.family.spills_if_unrolled else None


@lru_cache(maxsize=256)
def direct_tiles(device: Device, work: Work) -> Tiles:
    table = fitting(device, CHOICES)
    tile = Tile(*table)
    return priced(device, work, table[:, suits(tile, work) & (tile.sums <= 8)])


DIRECT = tiled_variant("conv", lambda device, product: direct_tiles(device, product.work.at_hand()), _refusal)
