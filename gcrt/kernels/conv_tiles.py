"""How shaders/conv.comp shares out its work, and the rule that picks a way."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ..core.errors import UnsupportedError
from ..core.types import ceil_div, next_power_of_two
from ..gl.limits import Device
from .launch import MAX_PASSES, max_threads, powers_of_two


class Product(NamedTuple):
    """The sizes of a convolution that bear on its tile. Channels are in slices of four, per group."""

    groups: int
    pixels: int
    out_slices: int
    in_slices: int
    taps: int


class Tile(NamedTuple):
    pixels: int  # per invocation
    slices: int
    pixel_threads: int  # per work group
    slice_threads: int
    input_split: int
    tap_split: int

    @property
    def split(self) -> int:
        return self.input_split * self.tap_split

    @property
    def threads(self) -> int:
        return self.pixel_threads * self.slice_threads * self.split

    def groups(self, work: Product) -> int:
        pixel_tiles = ceil_div(work.pixels, self.pixels * self.pixel_threads)
        return work.groups * pixel_tiles * ceil_div(work.out_slices, self.slices * self.slice_threads)

    def passes(self, work: Product) -> int:
        return ceil_div(work.taps, self.tap_split) * ceil_div(work.in_slices, self.input_split)


@lru_cache(maxsize=1024)
def ranked_tiles(device: Device, work: Product) -> list[Tile]:
    """Every eligible tile, the cheapest by estimate first."""
    widest = max_threads(device)
    pixel_room, slice_room = next_power_of_two(work.pixels), next_power_of_two(work.out_slices)
    input_room = next_power_of_two(work.in_slices)
    splits = [(n, 1) for n in powers_of_two(min(input_room, widest))]
    splits += [(input_room, n) for n in powers_of_two(min(work.taps, widest // input_room), 2)]
    tiles = []
    for pixels, slices, pixel_threads, slice_threads in product(
        (1, 2, 4, 8), (1, 2, 4), (1, 4, 8, 16, 32, 64), (1, 2, 4, 8, 16)
    ):
        if pixels * pixel_threads > max(pixel_room, 1) or slices * slice_threads > slice_room or pixels * slices > 16:
            continue
        for split in splits:
            tile = Tile(pixels, slices, pixel_threads, slice_threads, *split)
            shared = 16 * tile.threads * pixels * slices if tile.split > 1 else 0
            registers = tile.threads * (4 * pixels * slices + 5 * pixels + 36)
            if tile.threads <= widest and shared <= device.limits.shared_bytes and registers <= 65536:
                tiles.append(tile)
    tiles = [tile for tile in tiles if tile.passes(work) <= MAX_PASSES]
    if not tiles:
        raise UnsupportedError(
            f"a sum of {4 * work.in_slices * work.taps:,} products per output is too long for this device"
        )
    cost = _software_cost if device.software else _gpu_cost
    return sorted(tiles, key=lambda tile: cost(device, work, tile))


def _gpu_cost(device: Device, work: Product, tile: Tile) -> float:
    sums, passes = tile.pixels * tile.slices, tile.passes(work)
    warps = ceil_div(tile.groups(work), device.cores) * ceil_div(tile.threads, 32)
    instructions = 16 * sums + 8 * tile.pixels + 24 * tile.slices
    finish = 20 * sums + (30 * sums + 2 * tile.split if tile.split > 1 else 0)
    scattered = 1 + 2 / tile.pixel_threads
    return warps / 4 * (passes * instructions * scattered + finish + 50) + passes * (150 + instructions) * ceil_div(
        warps, 32
    )


def _software_cost(device: Device, work: Product, tile: Tile) -> float:
    """Seconds on llvmpipe, where loads dominate and compiling a large tile can take longer than running it."""
    sums = tile.pixels * tile.slices
    batches = tile.groups(work) * ceil_div(tile.threads, 8)
    per_batch = (
        tile.passes(work) * (tile.pixels + 4 * tile.slices + 0.2 * sums) + sums * (2 if tile.split == 1 else 12) + 2
    )
    return (batches * per_batch + 20 * tile.groups(work)) * 2e-8 + 0.01 * (
        sums + tile.pixels + tile.slices + 2 * (tile.split > 1)
    )
