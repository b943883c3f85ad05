"""Winograd's convolution in one kernel: conv_winograd.comp."""

import math
from typing import NamedTuple

from ...core.sizes import hint
from ...core.types import ceil_div, round_up
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import BatchedStore
from ..glsl.launch import launch, max_threads
from ..variants import Tiles, Variant
from .problems import Product
from .winograd import SPAN, block, count_patches, load_factors, preference, winograd_defines, winograd_refusal


class WinogradTile(NamedTuple):
    """A tile of conv_winograd.comp."""

    own_patches: int  # per invocation
    slices: int
    patch_threads: int  # per team
    slice_threads: int

    @property
    def team(self) -> int:
        return self.patch_threads * self.slice_threads

    @property
    def threads(self) -> int:
        return 2 * SPAN * self.team

    @property
    def width(self) -> int:
        """The patches of a work group."""
        return self.own_patches * self.patch_threads

    @property
    def height(self) -> int:
        """The slices of a work group."""
        return self.slices * self.slice_threads

    @property
    def pitch(self) -> int:
        """The vectors of one row of all items, with their gaps."""
        items = max(self.width + 4 * self.height, 2 * self.team)
        return round_up(SPAN * items + items // 4, 8) + 1

    def groups(self, product: Product) -> int:
        patch_tiles = ceil_div(count_patches(product), self.width)
        return product.sizes.groups * patch_tiles * ceil_div(product.sizes.outputs, 4 * self.height)


# Each tile, with the cycles that a group takes for an input slice and for all else. The last fits any device.
_CYCLES = {
    WinogradTile(8, 1, 4, 8): (3600, 13600),
    WinogradTile(4, 1, 4, 8): (2350, 6000),
    WinogradTile(4, 1, 8, 4): (2700, 7200),
    WinogradTile(4, 1, 4, 4): (2100, 5500),
    WinogradTile(2, 1, 4, 2): (2000, 5500),
}
_DISPATCH_CYCLES = 14000


def _fitting(device: Device) -> list[WinogradTile]:
    room = device.limits.shared_bytes
    return [tile for tile in _CYCLES if tile.threads <= max_threads(device) and 16 * SPAN * tile.pitch <= room]


def _refusal(device: Device, product: Product) -> str | None:
    if device.family.cost_model != "cycles":
        return "it takes the registers of a large GPU"
    return winograd_refusal(product) if _fitting(device) else "no tile fits a work group"


def _cost(device: Device, product: Product, tile: WinogradTile) -> float:
    per_slice, per_group = _CYCLES[tile]
    slices = math.prod(product.sliding.window[:-2]) * ceil_div(hint(product.sizes.inputs), 4)
    rounds = ceil_div(hint(tile.groups(product)), device.cores)
    return float(_DISPATCH_CYCLES + rounds * (slices * per_slice + per_group)) * preference(device, product)


def _tiles(device: Device, product: Product) -> Tiles:
    tiles = _fitting(device)
    return Tiles(tiles, [_cost(device, product, tile) for tile in tiles])


def _build(device: Device, product: Product, numbers: tuple[int, ...]) -> list[GCKernel]:
    tile = WinogradTile(*numbers)
    defines = winograd_defines(product) | {name.upper(): value for name, value in tile._asdict().items()}
    defines["PITCH"] = tile.pitch
    dst = BatchedStore("dst", product.dst, product.src.loaded_type, product.sizes.results, 2, block(product)[0])
    ports = [*load_factors(product), dst]
    # It takes the flops of the direct method, which it does if it must repair every result.
    return launch(device, "conv_winograd", defines, ports, tile.groups(product), tile.threads, product.flops)


FUSED = Variant[Product]("conv_winograd", _tiles, _build, _refusal)
