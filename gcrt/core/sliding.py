"""The one shape rule for sliding windows: convolution, pooling and their transposes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .errors import UnsupportedError, require
from .sizes import larger, same
from .types import I32, Shape, ceil_div

MAX_WINDOW = 1 << 24


@dataclass(frozen=True)
class Sliding:
    """A window that slides over the spatial axes. Each field has one entry per axis, in NumPy order."""

    window: Shape
    stride: Shape
    dilation: Shape
    before: Shape  # padding
    after: Shape
    ceil: bool = False

    def __post_init__(self) -> None:
        fields = (self.window, self.stride, self.dilation, self.before, self.after)
        require(
            len({len(field) for field in fields}) == 1, f"window, stride, dilation and padding differ in rank: {fields}"
        )
        for name in ("window", "stride", "dilation"):
            require(min(getattr(self, name), default=1) >= 1, f"{name} {getattr(self, name)} must be 1 or more")
        lengths = (*self.reach, *self.stride, *self.before, *self.after, self.taps)
        if any(not -MAX_WINDOW <= length <= MAX_WINDOW for length in lengths):
            raise UnsupportedError(f"the window, stride or padding is beyond the limit of {MAX_WINDOW:,}: {fields}")

    @staticmethod
    def of(
        window: Sequence[int],
        stride: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        ceil: bool = False,
    ) -> "Sliding":
        """Make a window with defaults. `pads` lists every axis's leading padding, then every trailing one."""
        rank = len(window)
        ones = (1,) * rank
        pads = tuple(pads or (0,) * 2 * rank)
        return Sliding(
            tuple(map(int, window)), tuple(stride or ones), tuple(dilation or ones), pads[:rank], pads[rank:], ceil
        )

    @property
    def taps(self) -> int:
        return math.prod(self.window)

    @property
    def is_pointwise(self) -> bool:
        """Whether each output sees just the input at its own place."""
        return self.taps == max(self.stride) == 1 and all(same(pad, 0) for pad in self.before + self.after)

    @property
    def reach(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilation))

    def only_along(self, axes: Sequence[int]) -> "Sliding":
        """Return a window that slides only along `axes`, and leaves each of the other axes as it is."""

        def kept(field: Shape, otherwise: int) -> Shape:
            return tuple(value if axis in axes else otherwise for axis, value in enumerate(field))

        window, stride, dilation = (kept(field, 1) for field in (self.window, self.stride, self.dilation))
        return Sliding(window, stride, dilation, kept(self.before, 0), kept(self.after, 0), self.ceil)

    def same(self, size: Shape, lower: bool = False) -> "Sliding":
        """Return this window, padded so that the output is `ceil(size / stride)`.

        Where the padding is odd, the extra element goes last, or first if `lower`.
        """
        last_starts = [(ceil_div(n, stride) - 1) * stride for n, stride in zip(size, self.stride)]
        total = [larger(start + reach - n, 0) for start, reach, n in zip(last_starts, self.reach, size)]
        before = tuple((t + lower) // 2 for t in total)
        return replace(self, before=before, after=tuple(t - b for t, b in zip(total, before)), ceil=False)

    def output(self, size: Shape) -> Shape:
        require(len(size) == len(self.window), f"a {len(self.window)}-D window cannot slide over the size {size}")
        result = []
        for n, reach, stride, before, after in zip(size, self.reach, self.stride, self.before, self.after):
            room = n + before + after - reach
            count = (ceil_div(room, stride) if self.ceil else room // stride) + 1
            if self.ceil and (count - 1) * stride >= n + before:
                count -= 1  # the last window starts inside the input or its leading padding
            require(
                count >= 1,
                f"a window of {self.reach} does not fit the size {size} with padding {self.before}, {self.after}; "
                "use a larger input or more padding",
            )
            result.append(count)
        return tuple(result)

    def overlaps(self, size: Shape, output: Shape) -> Iterator[tuple[tuple, tuple, tuple]]:
        """Yield, for each tap that touches the input, NumPy indices of the tap, of its inputs and of their outputs."""
        per_axis = []
        for n, count, k, stride, dilation, before in zip(
            size, output, self.window, self.stride, self.dilation, self.before
        ):
            hits = []
            for tap in range(k):
                shift = tap * dilation - before
                first = max(ceil_div(-shift, stride), 0)
                end = min(ceil_div(n - shift, stride), count)
                if first < end:
                    read = slice(first * stride + shift, (end - 1) * stride + shift + 1, stride)
                    hits.append((tap, read, slice(first, end)))
            per_axis.append(hits)
        for hit in product(*per_axis):
            taps, reads, outputs = zip(*hit)
            yield (..., *taps), (..., *reads), (..., *outputs)

    def counts(self, size: Shape, count_padding: bool = False) -> np.ndarray:
        """Return how many real elements lie under each window, or a single number where all are alike.

        With `count_padding` the declared padding is real too.
        """
        counts = np.ones((), I32)
        for axis, outputs in enumerate(self.output(size)):
            first = -self.before[axis] if count_padding else 0
            last = size[axis] - 1 + (self.after[axis] if count_padding else 0)
            starts = np.arange(outputs) * self.stride[axis] - self.before[axis]
            taps_too_early = np.maximum(-((starts - first) // self.dilation[axis]), 0)
            taps_up_to_last = np.minimum((last - starts) // self.dilation[axis] + 1, self.window[axis])
            taps = np.maximum(taps_up_to_last - taps_too_early, 1)
            counts = np.multiply.outer(counts, taps.astype(I32))
        return np.asarray(counts.max()) if counts.min() == counts.max() else counts
