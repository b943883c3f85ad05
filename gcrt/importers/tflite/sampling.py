"""Translators of padding and resizing."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor
from ...core import resizing, sampling
from ...core.errors import require
from ...core.fixed_point import rounded_mean
from ...core.sampling import AnyTaps, Taps
from ...core.sizes import agree
from ...core.types import F32, I32
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()
exact = Translators()


def amounts(b: TFLiteBuilder, pairs: Tensor, rank: int) -> tuple[list[int], list[int]]:
    """Read pairs of amounts into what goes before and what goes after, on each of `rank` axes."""
    numbers = b.ints(pairs)
    require(len(numbers) == 2 * rank and all(n >= 0 for n in numbers), f"{numbers} are not {rank} pairs of amounts")
    return numbers[::2], numbers[1::2]


def stored_zero(b: TFLiteBuilder) -> int:
    """Return the number that stands for 0 in the operator's first input."""
    return b.encoding().zero if b.entry(0).is_quantized else 0


@translates("PAD", "PADV2", stored=True)
def pad(b: TFLiteBuilder, x: Tensor, pairs: Tensor, value: Tensor | None = None) -> Tensor:
    before, after = amounts(b, pairs, x.rank)
    return b.pad(x, before, after, value=value or stored_zero(b))


@translates("MIRROR_PAD", stored=True)
def mirror_pad(b: TFLiteBuilder, x: Tensor, pairs: Tensor, *, mode: Literal[0, 1] = 0) -> Tensor:
    return b.pad(x, *amounts(b, pairs, x.rank), "symmetric" if mode else "reflect")


def _tables(
    b: TFLiteBuilder,
    x: Tensor,
    size: Tensor,
    taps: Callable[..., Taps],
    align_corners: bool,
    half_pixel_centers: bool,
    shifts: bool = False,
) -> dict[int, AnyTaps]:
    """Return the taps of each axis that changes size, or with `shifts` of both."""
    wanted = b.ints(size)
    is_valid = x.rank == 4 and len(wanted) == 2 and all(n > 0 for n in (*wanted, *x.shape))
    require(is_valid, f"cannot resize {x.shape} to {wanted}")
    return {
        axis: sampling.taps_for(count, taps, x.shape[axis], count, align_corners, half_pixel_centers)
        for axis, count in enumerate(wanted, 1)
        if shifts or not agree(count, x.shape[axis])
    }


@translates("RESIZE_NEAREST_NEIGHBOR", stored=True)
def resize_nearest(
    b: TFLiteBuilder, x: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    shifts = align_corners and half_pixel_centers  # each adds half a pixel, even where the extent stays
    return b.resample(x, _tables(b, x, size, resizing.litert_nearest, align_corners, half_pixel_centers, shifts))


@translates("RESIZE_BILINEAR")
def resize_bilinear(
    b: TFLiteBuilder, x: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return b.resample(x, _tables(b, x, size, resizing.litert_linear, align_corners, half_pixel_centers))


@exact("RESIZE_BILINEAR")
def exact_bilinear(
    b: TFLiteBuilder, x: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """LiteRT interpolates uint8 in floats, and int8 with positions and weights in 1024ths."""
    if x.dtype == np.uint8:
        mean = resize_bilinear(b, x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
        return b.map(lambda mean: (mean.cast(F32) + 0.5).cast(x.dtype), mean)

    tables = _tables(b, x, size, resizing.litert_fixed_point, align_corners, half_pixel_centers)
    total = b.resample(x, tables)
    return b.map(lambda total: rounded_mean(total.cast(I32), 1024 ** len(tables)).cast(x.dtype), total)
