"""The constants of shaders/window.glsl."""

from typing import Any

from ...core.sizes import is_live
from ...core.sliding import Sliding
from ...core.types import Shape


def xyz(values: Shape, fill: int = 1) -> Shape:
    """NumPy-order spatial values as GLSL's (x, y, z)."""
    return (*reversed(values), *(fill,) * (3 - len(values)))


def pointwise_defines(area: int) -> dict[str, Any]:
    """Returns the macros for a window of one tap over `area` pixels, which never falls outside."""
    return window_defines(Sliding.of((1,)), (area,), (area,)) | {"OVERHANG": (0, 0, 0)}


def window_defines(sliding: Sliding, size: Shape, output: Shape) -> dict[str, Any]:
    overhang = tuple(map(_overhangs, size, output, sliding.stride, sliding.before, sliding.reach))
    return {
        "IN_SIZE": xyz(size),
        "OUT_SIZE": xyz(output),
        "WINDOW": xyz(sliding.window),
        "STRIDE": xyz(sliding.stride),
        "DILATION": xyz(sliding.dilation),
        "PAD": xyz(sliding.before, 0),
        "OVERHANG": xyz(overhang, 0),
    }


def _overhangs(extent: int, outputs: int, stride: int, before: int, reach: int) -> int:
    """1 if some window may reach outside an axis of this extent, and else 0."""
    if is_live(extent, outputs, before) or before > 0:
        return 1
    last_start = (outputs - 1) * stride - before
    return int(last_start + reach > extent)
