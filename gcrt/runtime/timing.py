"""The time of work that runs over and over, by the host's clock. Timer queries have stalled a GPU."""

import statistics
import time
from collections.abc import Callable

_BATCH_SECONDS = 0.01  # a batch this long makes its one wait for the GPU count for little
_MOST_REPEATS = 4096


def median_seconds(batch: Callable[[int], float], limit: float, most_repeats: int = _MOST_REPEATS) -> float:
    """Return the median time of one run, after measuring for about `limit` seconds.

    `batch(n)` gives the seconds of n runs and one wait. The work must have run once already, as some drivers compile
    only then.
    """
    start = time.perf_counter()

    def has_time_for(seconds: float) -> bool:
        return time.perf_counter() - start + seconds < limit

    repeats = 1
    while (taken := batch(repeats)) < _BATCH_SECONDS and repeats < most_repeats and has_time_for(2 * taken):
        repeats = min(2 * repeats, most_repeats)
    times = [taken]
    while has_time_for(times[-1]):
        times.append(batch(repeats))
    warm = times[len(times) // 3 :]  # the others have brought the GPU's clock up
    return statistics.median(warm) / repeats
