"""Cuts the window of a user's kernel into parts, each within the limits on groups and on the work of a job."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..core.types import Shape, ceil_div
from ..runtime.source import Source, builtin_folder

_WHOLE_LAUNCH = re.compile(r"\b(gl_GlobalInvocationID|gl_WorkGroupID|gl_NumWorkGroups|window_start|window_count)\b")


class Part(NamedTuple):
    """A box of a window's positions, along (x, y, z, w)."""

    first: Shape
    counts: Shape


def whole_launch_name(source: Source) -> str | None:
    """Return a name in the shader's own lines by which it could tell a part from the whole launch, or None."""
    header = str((builtin_folder() / "tensor.glsl").resolve())
    own_lines = (line for line, (file, _) in zip(source.code.split("\n"), source.origins) if file != header)
    found = _WHOLE_LAUNCH.search("\n".join(own_lines))
    return found[0] if found else None


def cut(counts: Shape, local_size: Shape, group_limits: Shape, share: float) -> Iterator[Part]:
    """Yield parts made of whole groups. Each has at most that `share` of the window's groups, or else one group."""
    units = (*local_size, 1)
    groups = [ceil_div(count, unit) for count, unit in zip(counts, units)]
    room = max(int(math.prod(groups) * share), 1)
    extents: list[int] = []  # of a part, in groups
    for axis, total in enumerate(groups):
        limit = group_limits[axis] if axis < 3 else group_limits[2] // extents[2]  # z and w share the launch's z
        most = max(min(limit, room // math.prod(extents)), 1)
        extents.append(ceil_div(total, ceil_div(total, most)))  # parts of even size
    sizes = [extent * unit for extent, unit in zip(extents, units)]
    starts = [range(0, count, size) for count, size in zip(counts, sizes)]
    for slowest_first in itertools.product(*reversed(starts)):
        first = slowest_first[::-1]
        yield Part(first, tuple(min(size, count - start) for size, count, start in zip(sizes, counts, first)))
