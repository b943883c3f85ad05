"""The ways in which conv_strip.comp can share out a product, and what each costs."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import product as every_combination
from typing import NamedTuple

import numpy as np

from ...core.sizes import hint, is_live
from ...core.types import F16, F32, ceil_div
from ...gl.limits import Device
from ...runtime.storage import View
from ..glsl.flat import Flat, flattened
from ..glsl.launch import MAX_PASSES
from ..operand import Operand, exact_terms
from ..variants import Tiles
from .problems import Product
from .product_costs import weights_cost

_ALL_ROWS = 1 << 30
_MOST_SCRATCH_BYTES = 8 << 20  # for the parts of the sums, and for a copy of the source


class Strip(NamedTuple):
    """A tile of conv_strip.comp."""

    pixels: int
    slices: int
    rows: int  # of the window, that one step serves
    halves: int  # the input slices of a step whose products are halves; 0 for floats
    pixel_threads: int
    slice_threads: int
    parts: int
    copies: int  # 1 if it reads a copy of the source, which holds the padding and has the products' type

    @property
    def sums(self) -> int:
        return self.pixels * self.slices

    @property
    def threads(self) -> int:
        return self.pixel_threads * self.slice_threads


class Layer(NamedTuple):
    """The facts about a product that bear on its strips. One without a window is a row of pixels. Pairs are (y, x)."""

    batch: int
    groups: int
    in_slices: int
    out_slices: int
    output: tuple[int, int]
    window: tuple[int, int]
    stride: int  # of the rows
    is_pointwise: bool
    rows_overlap: bool  # whether the windows of a column of pixels overlap
    rows_outside: tuple[int, int]
    flat_source: bool
    exact_terms: int  # integer products that a float can add up; 0 if the operands are floats
    half_source: bool
    half_weights: bool
    is_fixed: bool  # whether no size varies
    copy_vectors: int  # of a padded copy of the source; 0 if there can be none
    converts: bool  # whether an operand is anything but plain float32

    @staticmethod
    def of(product: Product) -> "Layer":
        work, sliding = product.work, product.sliding
        output = (1, math.prod(product.sizes.output)) if sliding.is_pointwise else product.sizes.output
        operands = (product.src, product.weights)
        return Layer(
            batch=product.sizes.batch,
            groups=work.groups,
            in_slices=int(work.in_slices),
            out_slices=int(work.out_slices),
            output=(output[0], output[1]),
            window=(sliding.window[0], sliding.taps // sliding.window[0]),
            stride=sliding.stride[0],
            is_pointwise=sliding.is_pointwise,
            rows_overlap=work.plane is not None,
            rows_outside=rows_outside(product),
            flat_source=flat_source(product) is not None,
            exact_terms=exact_terms(product.src, product.weights),
            half_source=product.src.view.dtype == F16,
            half_weights=product.weights.view.dtype == F16 and not (product.src.formula or product.weights.formula),
            is_fixed=not is_live(product.src.shape, product.dst.shape),
            copy_vectors=over_padded_copy(product, F32).src.view.storage.size // 16 if can_copy_source(product) else 0,
            converts=any(operand.view.dtype != F32 or operand.formula for operand in operands),
        )

    def strips(self, tile: Strip) -> int:
        """Returns the strips of one image."""
        height, width = self.output
        if self.is_pointwise:
            return width - (tile.pixels - 1) * (width // tile.pixels)
        return ceil_div(height, tile.pixels) * width

    def work_groups(self, tile: Strip) -> int:
        pixel_tiles = ceil_div(self.batch * self.strips(tile), tile.pixel_threads)
        return tile.parts * self.groups * pixel_tiles * ceil_div(self.out_slices, tile.slices * tile.slice_threads)

    def loads(self, tile: Strip) -> int:
        """Returns the loads of the source in one step."""
        return tile.pixels if tile.rows == 1 else (tile.pixels - 1) * self.stride + tile.rows

    def steps(self, tile: Strip) -> int:
        return math.prod(self.window) // tile.rows * self.in_slices // tile.parts

    def in_runs(self, tile: Strip) -> bool:
        """Whether a part's sum of integers is too long for a float."""
        return 0 < self.exact_terms < 4 * tile.rows * self.steps(tile)

    def run(self, tile: Strip) -> int:
        """Returns the input slices that the inner loop covers."""
        slices = self.in_slices // tile.parts
        longest = min(self.exact_terms // (4 * tile.rows), slices) if self.exact_terms else slices
        return next(run for run in range(longest, 0, -1) if slices % run == 0)


def flat_source(product: Product) -> Flat | None:
    return flattened(product.load_src(product.src, product.sizes.size))


def can_copy_source(product: Product) -> bool:
    src, sliding = product.src, product.sliding
    is_plain = src.view.dtype.kind == "f" and not src.formula and not is_live(src.shape, sliding.before, sliding.after)
    if not is_plain or sliding.is_pointwise or sliding.ceil or min(sliding.before + sliding.after) < 0:
        return False
    return flat_source(over_padded_copy(product, F32)) is not None


def over_padded_copy(product: Product, dtype: np.dtype) -> Product:
    """Returns the same product over new scratch memory, which is to hold its source with the padding."""
    batch, channels, *size = product.src.shape
    padded = tuple(map(sum, zip(product.sliding.before, size, product.sliding.after)))
    copy = Operand(View.scratch((batch, channels, *padded), dtype, sliced=1))
    unpadded = replace(product.sliding, before=(0, 0), after=(0, 0))
    return product._replace(src=copy, sizes=product.sizes._replace(size=padded), sliding=unpadded)


def _registers(device: Device, layer: Layer, tile: Strip) -> int:
    """Estimates an invocation's registers. It errs high wherever a compiler spills."""
    sums = 8 if tile.halves or layer.in_runs(tile) else 4  # with their totals
    floats = 4 * layer.loads(tile) + layer.converts
    packed_bytes = layer.loads(tile) + 2 * tile.pixels  # they are converted only as they are used
    sources = packed_bytes if layer.exact_terms else floats
    spacing = layer.stride if tile.rows == 1 else 1
    edges = 0 if tile.copies else min(sum(ceil_div(rows, spacing) for rows in layer.rows_outside), layer.loads(tile))
    has_plain_taps = layer.is_pointwise or (tile.copies and not device.family.branches_freely)
    window = 0 if has_plain_taps else 2 * max(edges - 2, 0) + (tile.rows == 1 or spacing < layer.stride) * 5
    offsets = (0 if layer.is_fixed else layer.loads(tile)) + (tile.parts > 1 and tile.rows == 1)
    offsets += layer.is_pointwise and layer.groups > 1
    return sums * tile.sums + sources + 4 * tile.slices + window + offsets + 16


def _cost(device: Device, layer: Layer, tile: Strip) -> float:
    """Estimates the time in loads of one vector, the unit of conv_frugal's tiles."""
    family = device.family
    selects_all = not (family.branches_freely or tile.copies or layer.is_pointwise)
    sources = (1 if selects_all else 0.5) * layer.loads(tile)
    weights = weights_cost(family, tile.slice_threads == 1) + 16 / tile.pixel_threads
    step = sources + tile.rows * (tile.slices * weights + 0.5 * tile.sums) + 1
    if tile.halves:  # two at a time, but their sums must move to the totals
        step = 0.5 * step + 0.25 * tile.sums / tile.halves
    adding_parts = 8 * tile.sums if tile.parts > 1 else 0
    per_invocation = layer.steps(tile) * step + 2 * tile.sums + adding_parts
    invocations = max(layer.work_groups(tile) * tile.threads, device.invocations_to_fill)
    copying = 8 * layer.copy_vectors * tile.copies
    more_dispatches = 200 * device.invocations_to_fill * ((tile.parts > 1) + tile.copies)
    against_integers = 0.5 if layer.exact_terms else 1  # which the other variants multiply, at a quarter of the rate
    return float(per_invocation * invocations + copying + more_dispatches) * against_integers


def _suits(device: Device, layer: Layer, tile: Strip) -> bool:
    length = layer.output[1 if layer.is_pointwise else 0]
    out_vectors = layer.batch * layer.groups * layer.out_slices * math.prod(layer.output)
    scratch_vectors = max(tile.copies * layer.copy_vectors, tile.parts * out_vectors * (tile.parts > 1))
    return (
        tile.pixels <= length
        and tile.slices <= layer.out_slices
        and layer.in_slices % (tile.parts * max(tile.halves, 1)) == 0
        and 32 * scratch_vectors <= min(2 * _MOST_SCRATCH_BYTES, device.limits.block_bytes)
        and tile.rows * layer.steps(tile) <= MAX_PASSES
        and (_registers(device, layer, tile) <= device.family.lean_registers or tile.sums == tile.rows == 1)
    )


def _forms(device: Device, layer: Layer) -> list[tuple[int, int, int]]:
    """Returns the values of `rows`, `halves` and `copies` that can go together in a tile."""
    rows = (1, layer.window[0]) if layer.rows_overlap and layer.window[0] <= 5 else (1,)
    copies = [0] if layer.flat_source else []
    if layer.copy_vectors and not (layer.flat_source and device.family.branches_freely):
        copies.append(1)
    forms = list(every_combination(rows, (0,), copies))
    has_halves = layer.half_source and layer.flat_source
    can_copy = layer.copy_vectors and device.limits.slots >= 8  # the kernel then binds the source as well as its copy
    if device.halves_allowed and device.family.pairs_halves and layer.half_weights and (has_halves or can_copy):
        # With more rows or slices in a step, the error would pass twice that of rounding the tensors to halves.
        steps = [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (2, 2), (3, 1), (3, 2)]
        forms += [(count, halves, int(not has_halves)) for count, halves in steps if count in rows]
    return forms


@lru_cache(maxsize=256)
def _priced(device: Device, layer: Layer) -> Tiles:
    groups = [(width, max(device.family.smallest_group // width, 1)) for width in (64, 32, 16)]
    parts = (1, 2, 3, 4, 6, 8, 16) if layer.is_fixed else (1,)
    tiles = []
    for pixels, slices, form in every_combination((1, 2, 3, 4, 5, 7, 8), (1, 2, 3, 4), _forms(device, layer)):
        rows, halves, copies = form
        for count in parts:
            shapes = [Strip(pixels, slices, rows, halves, *group, count, copies) for group in groups]
            tiles += shapes if _suits(device, layer, shapes[0]) else []
    return Tiles(tiles, [_cost(device, layer, tile) for tile in tiles])


def strip_tiles(device: Device, product: Product) -> Tiles:
    return _priced(device, Layer(*hint(tuple(Layer.of(product)))))


def rows_outside(product: Product) -> tuple[int, int]:
    """Returns the most rows that a strip's windows reach above the image, and below it."""
    sliding = product.sliding
    if sliding.is_pointwise:
        return 0, 0
    height, rows, above = product.sizes.size[0], product.sizes.output[0], sliding.before[0]
    if is_live(height, rows, above):  # the image may even be shorter than a strip
        return _ALL_ROWS, _ALL_ROWS
    below = (rows - 1) * sliding.stride[0] + sliding.reach[0] - above - height
    return max(above, 0), max(below, 0)
