"""A 2-D convolution in columns of pixels, from a patch of the image in shared memory: conv_column.comp."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...core.types import ceil_div, round_up
from ...gl.limits import Device
from ..glsl.launch import MAX_PASSES
from ..variants import Tiles
from .problems import Plane, Product, Work
from .product import tiled_variant, work_on
from .product_costs import priced
from .product_tiles import Demand, Tile, combinations, has_room

_LARGEST_WINDOW = 11
_LARGEST_STRIDE = 2
_SUMS_AT_ONCE = 8  # that the parts add up between two barriers


class ColumnTile(Tile):
    """A tile that is a rectangle, `pixels` high and `pixel_threads` wide. A chunk has `depth` input slices per part."""

    @property
    def in_columns(self) -> bool:
        return True

    def is_unrolled(self, work: Work) -> Any:
        return self.in_halves(work)

    def staged(self, work: Work) -> Any:
        plane = _plane(work)
        rows, columns = self._patch(plane)
        patch = (rows * round_up(columns, plane.stride[1])) | 1  # an odd pitch, as PLANE in the shader
        return self._chunk * patch + self.height * work.taps * (4 * self._chunk + 1)

    def registers(self, work: Work) -> Any:
        rows, _ = self._patch(_plane(work))
        return 4 * self.sums * (1 + work.halves) + 4 * rows + 5 * ceil_div(self.staged(work), self.threads) + 24

    def scratch(self, work: Work) -> Any:
        rounds = ceil_div(self.sums, _SUMS_AT_ONCE)
        at_once = ceil_div(self.sums, rounds)
        return np.maximum(np.where(self.split > 1, at_once * self.threads, 1), self.staged(work))

    def groups(self, work: Work) -> Any:
        batch, (height, width), _, _ = _plane(work)
        patches = batch * ceil_div(height, self.pixels) * ceil_div(width, self.pixel_threads)
        return work.groups * patches * ceil_div(work.out_slices, self.height)

    def passes(self, work: Work) -> Any:
        return ceil_div(work.in_slices, self._chunk * (1 + work.halves)) * self._steps_per_chunk(_plane(work))

    def demand(self, work: Work) -> Demand:
        plane = _plane(work)
        rows, columns = self._patch(plane)
        steps = self._steps_per_chunk(plane)
        sources = self._chunk * rows * columns
        weights = self._chunk * 4 * self.height * work.taps
        return Demand(
            blocks=self.slices * plane.window[0],
            sources=rows,
            fetched_sources=ceil_div(sources, self.threads) / steps,
            fetched_weights=ceil_div(weights, self.threads) / steps,
            distinct=(sources + weights) / (steps * self.split),
            per_chunk=steps,
        )

    @property
    def _chunk(self) -> Any:
        return self.depth * self.input_split

    def _steps_per_chunk(self, plane: Plane) -> Any:
        return self.depth * plane.window[1] // self.tap_split

    def _patch(self, plane: Plane) -> tuple[Any, Any]:
        """Returns the rows and columns of the source that lie under the tile."""
        (window_y, window_x), (stride_y, stride_x) = plane.window, plane.stride
        return (self.pixels - 1) * stride_y + window_y, (self.pixel_threads - 1) * stride_x + window_x


def _plane(work: Work) -> Plane:
    assert work.plane
    return work.plane


def _refusal(device: Device, product: Product) -> str | None:
    if not device.family.shared_memory:
        return "the device's shared memory is not on the chip"
    if device.family.spills_if_unrolled:
        return "the patch that it fetches ahead would spill"
    plane = product.work.plane
    if plane is None:
        return "the windows of a column of pixels do not overlap"
    if max(plane.window) > _LARGEST_WINDOW or max(plane.stride) > _LARGEST_STRIDE:
        return "the patch under a tile would be too large"
    return None


@lru_cache(maxsize=256)
def _tiles(device: Device, work: Work) -> Tiles:
    _, (height, width), (_, window_x), _ = _plane(work)
    choices = Tile(
        pixels=(2, 4, 5, 7),
        slices=(1,) if work.halves else (1, 2),
        pixel_threads=(4, 8, 16, 32) if work.out_slices <= 2 else (4, 8, 16),
        slice_threads=(1, 2, 4, 8, 16),
        input_split=(1, 2, 4, 8, 16),
        tap_split=tuple(parts for parts in range(1, window_x + 1) if window_x % parts == 0),
        depth=(1, 2, 4),
    )
    table = combinations(device, choices)
    tile = ColumnTile(*table)
    fits = has_room(device, tile, work)
    stages_well = (tile.threads % 32 == 0) & (tile.staged(work) <= 9 * tile.threads)
    mostly_busy = (
        (tile.pixels < 2 * height)
        & (tile.pixel_threads < 2 * width)
        & (tile.height < 2 * work.out_slices)
        & (tile.input_split * tile.depth < 2 * work.in_slices)
    )
    is_short = tile.passes(work) * tile.demand(work).blocks <= MAX_PASSES
    return priced(device, work, table[:, fits & stages_well & mostly_busy & is_short], ColumnTile)


COLUMNS = tiled_variant(
    "conv_column", lambda device, product: _tiles(device, work_on(device, product).at_hand()), _refusal, ColumnTile
)
