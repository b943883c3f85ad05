"""Tells the buffers that a test leaked from those that its fixtures hold."""

import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType

from ..gl.buffer import Buffer
from ..gl.context import Context


def leaked_buffers(context: Context, before: int, owners: Iterable[object]) -> int:
    """Returns how many more buffers there are than `before`, leaving out all that `owners` lead to."""
    if context.count()["buffers"] <= before:
        return 0
    gc.collect()
    surplus = context.count()["buffers"] - before
    pending = list(owners)
    seen = set()
    while pending and surplus > 0:
        item = pending.pop()
        if id(item) in seen or _is_global(item):
            continue
        seen.add(id(item))
        if isinstance(item, Buffer) and item.context is context:
            surplus -= 1
        pending += (item.__closure__ or ()) if isinstance(item, FunctionType) else gc.get_referents(item)
    return max(surplus, 0)


def _is_global(item: object) -> bool:
    """Whether the search must stop at this object, as anything could be reached through it."""
    return isinstance(item, type | ModuleType) or type(item).__module__.startswith(("_pytest", "pluggy"))
