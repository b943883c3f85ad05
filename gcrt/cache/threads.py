"""Work on files, shared among the cores. Hashing, reading and writing release the GIL."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_on_threads(function: Callable[[_Item], _Result], items: Sequence[_Item], most_threads: int) -> list[_Result]:
    threads = min(most_threads, len(items), os.cpu_count() or 1)
    if threads < 2:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor  # here, so that a small model's warm start does not import it

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
