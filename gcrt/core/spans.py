"""What `range` is to ints, for sizes that may vary."""

from typing import NamedTuple

from .errors import require
from .sizes import Dim
from .types import ceil_div


class Span(NamedTuple):
    """A range of indices whose start and length may vary from run to run."""

    start: Dim
    length: Dim
    step: int = 1

    @staticmethod
    def of(part: slice, extent: Dim) -> "Span":
        """The indices that a Python slice takes of `extent`."""
        step = 1 if part.step is None else int(part.step)
        require(step, "the step of a slice cannot be 0")
        low, high = (0, extent) if step > 0 else (-1, extent - 1)

        def place(index: Dim | None, default: Dim) -> Dim:
            if index is None:
                return default
            return max(index + extent, low) if index < 0 else min(index, high)

        start = place(part.start, low if step > 0 else high)
        stop = place(part.stop, high if step > 0 else low)
        distance = stop - start if step > 0 else start - stop
        return Span(start, max(ceil_div(distance, abs(step)), 0), step)

    @property
    def last(self) -> Dim:
        return self.start + (self.length - 1) * self.step

    def as_slice(self) -> slice:
        if not self.length:
            return slice(0)
        stop = self.last + (1 if self.step > 0 else -1)
        return slice(self.start, stop if stop >= 0 else None, self.step)
