"""Finds out when llvmpipe has cut a user's loops short.

Before Mesa 25, all the loops of a shader draw on one count of passes, which the invocations of a SIMD vector share.
Once that is spent, every loop ends after its first pass. So a last loop of two passes tells whether any was cut.
"""

import re

from .context import Context
from .limits import LOOP_CAP
from .printf import COMMENT

CODE_UNIFORM = "gcrt_cut_code"  # positive; the shader stores it in its fault word
CUT_SHORT = (
    f"llvmpipe cut the shader's loops short, so its results are wrong: it allows {LOOP_CAP:,} passes over all the "
    "loops of an invocation. Share the work among more invocations or dispatches, or use Mesa 25 or later"
)

_STORAGE_BINDINGS = 0x90DD
_MAIN = re.compile(r"\bmain\b")
_LOOP = re.compile(r"\b(for|while)\b")
_CHECKING_MAIN = """
layout(std430, binding = {slot}) buffer gcrt_Fault {{ highp int gcrt_fault; }};
uniform highp int gcrt_cut_code;
void main() {{
    gcrt_looping();
    highp int gcrt_passes = 0;
    while (gcrt_passes < 2 + (gcrt_cut_code >> 31)) ++gcrt_passes;  // 2, but the compiler must not know and unroll it
    if (gcrt_passes < 2) atomicMax(gcrt_fault, gcrt_cut_code);
}}
"""


def may_be_cut(context: Context, text: str) -> bool:
    return "llvmpipe" in context.device.name and bool(_LOOP.search(re.sub(COMMENT, " ", text, flags=re.DOTALL)))


def fault_slot(context: Context) -> int:
    """Inside the context, return the driver's last storage binding, which is far beyond those that shaders use."""
    return context.api.integer(_STORAGE_BINDINGS) - 1


def with_loop_check(text: str, slot: int) -> str:
    """Return the shader with a last loop that reports a cut at `slot`. Its lines keep their numbers."""
    return _MAIN.sub("gcrt_looping", text) + _CHECKING_MAIN.format(slot=slot)
