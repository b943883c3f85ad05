"""What some drivers need beyond the specification. This follows the real driver, whatever GCRT_FAMILY says."""

import re
from dataclasses import dataclass

from .families import ADRENO, Family, is_nvidias_driver

_STORAGE_BARRIER, _FRAMEBUFFER_BARRIER = 0x2000, 0x400
_VERSION_LINE = re.compile(r"^[ \t]*#[ \t]*version\b.*\n", re.MULTILINE)
_BOUNDED_FETCH = "#define texelFetch(sampler, place, level) texelFetch(sampler, max(place, -65536), level)"


@dataclass(frozen=True)
class Quirks:
    """The workarounds for one driver. The defaults are for a driver that needs none."""

    merges_flushes: bool = False  # whether it holds flushed work back, and submits it as one job with what follows
    hazard_bits: int = _STORAGE_BARRIER  # of the barrier between two dispatches that share memory
    flushes_at_barriers: bool = False
    misfolds_texel_offsets: bool = False  # whether `texelFetch` at a constant less an invocation's ID reads zeros
    writes_jump_queue: bool = False  # whether `glBufferSubData` can overtake dispatches that still read the buffer


def quirks_of(renderer: str, vendor: str, family: Family) -> Quirks:
    if family is not ADRENO and not re.search(ADRENO.renderers, f"{renderer} {vendor}", re.IGNORECASE):
        is_nvidia = is_nvidias_driver(vendor)
        return Quirks(misfolds_texel_offsets=is_nvidia, writes_jump_queue=is_nvidia)
    return Quirks(
        merges_flushes=True,
        # For the storage bit freedreno only waits. The other also invalidates the 7xx's incoherent caches.
        hazard_bits=_STORAGE_BARRIER | _FRAMEBUFFER_BARRIER,
        # Qualcomm's own driver is reported to be slower without, and on older GPUs wrong.
        flushes_at_barriers=vendor.lower().startswith("qualcomm"),
    )


def with_bounded_fetches(text: str) -> str:
    """Give each `texelFetch` coordinate a bound that no texel reaches, so that the compiler cannot take it apart.

    The lines keep their numbers.
    """
    version = _VERSION_LINE.search(text)
    if version is None or "texelFetch" not in text:
        return text
    head, body = text[: version.end()], text[version.end() :]
    next_line = head.count("\n") + 1
    return f"{head}{_BOUNDED_FETCH}\n#line {next_line}\n{body}"
