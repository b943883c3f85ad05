"""Lucas-Kanade optical flow over two pyramids."""

from collections.abc import Sequence
from typing import NamedTuple

from ...compiler.builder import Builder
from ...compiler.nodes import Tensor
from ...compiler.ops.features import Track
from ...core.formula import Formula
from ...core.pictures import Fill
from ...core.types import F32, I32
from .points import Listed, rows_of

_STATUS = 5  # among the fields of a key point


class Tracking(NamedTuple):
    """The settings of the search for each point."""

    window: int
    least_step: Tensor  # squared
    most_steps: Tensor
    fill: Fill


def follow(
    b: Builder, old: Sequence[Tensor], new: Sequence[Tensor], points: Listed, estimates: Tensor, search: Tracking
) -> Tensor:
    """Return the rows of `points`, each with its new place and status. Levels are (H, W), the finest first."""
    capacity = points.rows.shape[0]
    origins, middle, status, error = b.split(points.rows, 1, [2, _STATUS - 2, 1, 1])

    def is_wanted(status: Formula, index: Formula, count: Formula) -> Formula:
        return status.apply("select", 0, index.apply("less", count)).cast(F32)

    wanted = b.map(is_wanted, b.squeeze(status, [1]), b.iota(capacity, I32), points.length)
    settings = rows_of(b, [wanted, search.least_step, search.most_steps, 0], capacity)
    places = _scaled(b, b.slice(estimates, {1: slice(2)}), 0.5 ** len(old))
    for level in reversed(range(len(old))):
        known = b.concat([_scaled(b, origins, 0.5**level), _scaled(b, places, 2), settings], 1)
        found = b.add(Track(search.window, search.fill), old[level], new[level], known)
        places, status, _ = b.split(found, 1, [2, 1, 1])
    return b.concat([places, middle, status, error], 1)


def _scaled(b: Builder, x: Tensor, factor: float) -> Tensor:
    return b.map(lambda x: x * factor, x)
