"""Changes to a shader's text, within each line, that carry what SPIR-V for Vulkan would otherwise lack."""

import re
from collections.abc import Iterator

from ...gl.printf import COMMENT, STRING
from ...runtime.source import without_comments

COUNTER_BLOCK = "AtomicCounters_"

_COMMENT_OR_STRING = re.compile(f"{COMMENT}|{STRING}", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_OPAQUE_LAYOUT = re.compile(r"(\blayout\s*\([^()]*?)\b(?:shared|packed)\b")
_EXTERNAL = re.compile(r"\b(samplerExternalOES|__samplerExternal2DY2YEXT)\b")
_EXTERNAL_EXTENSION = re.compile(r"#\s*extension\s+GL_(OES_EGL_image_external|EXT_YUV_target).*")
_COUNTERS = re.compile(r"(?:layout\s*\([^()]*\)\s*)*uniform\s+(?:highp\s+)?atomic_uint\b([^;]*);")
_COUNTER_FUNCTIONS = {
    "atomicCounter(c)": "atomicAdd(counters_[c],0u)",
    "atomicCounterIncrement(c)": "atomicAdd(counters_[c],1u)",
    "atomicCounterDecrement(c)": "(atomicAdd(counters_[c],0xFFFFFFFFu)-1u)",
    "atomicCounterSubtract(c,x)": "atomicAdd(counters_[c],0u-(x))",
    "atomicCounterCompSwap(c,x,y)": "atomicCompSwap(counters_[c],x,y)",
    **{
        f"atomicCounter{name}(c,x)": f"atomic{name}(counters_[c],x)"
        for name in ("Add", "Min", "Max", "And", "Or", "Xor", "Exchange")
    },
}
_VULKAN_WORDS = "sampler samplerShadow texture2D texture3D textureCube texture2DArray textureBuffer subpassInput"
_NAME = r"\w+(?:\s*\[\s*\d+u?\s*\])*"  # an array of a named length may be one that cannot be assigned
_BARE_DECLARATION = re.compile(
    rf"\s*(?:(?:highp|mediump|lowp|precise)\s+)*(?!(?:return|else|do)\b){_NAME}\s+(?P<names>{_NAME}(?:\s*,\s*{_NAME})*)\s*;"
)

# The macros that go with `as_vulkan`
MACROS = [*(f"{word}={word}_" for word in _VULKAN_WORDS.split()), *map("=".join, _COUNTER_FUNCTIONS.items())]


def as_vulkan(text: str) -> str:
    """Rewrites what only OpenGL allows in Vulkan's terms. An atomic counter becomes an index into one buffer."""
    text = re.sub(r"\bVULKAN\b", "VULKAN_UNSET", _OPAQUE_LAYOUT.sub(r"\1std140", text))
    text = _EXTERNAL.sub("sampler2D", _EXTERNAL_EXTENSION.sub("", text))
    if "atomic_uint" not in text:
        return text
    count = 0

    def indices(declaration: re.Match) -> str:
        nonlocal count
        block = "" if count else f"layout(std430) buffer {COUNTER_BLOCK} {{ uint counters_[]; }};"
        for name, size in re.findall(r"(\w+)\s*(?:\[\s*(\d+)u?\s*\])?", declaration[1]):
            numbers = ",".join(f"{count + offset}u" for offset in range(int(size or 1)))
            block += f"const uint {name}[{size}] = uint[]({numbers});" if size else f"const uint {name} = {numbers};"
            count += int(size or 1)
        return block * bool(count) + "\n" * declaration[0].count("\n")

    text = _COUNTERS.sub(indices, re.sub(r"precision\s+highp\s+atomic_uint\s*;", "", without_comments(text)))
    return re.sub(r"\batomic_uint\b", "uint", text)


def with_fresh_variables(text: str) -> str:
    """Marks each variable that is declared in a loop without a value, so that every pass starts it afresh.

    SPIR-V declares all variables at the start of their function, where they would outlast a pass. So `x = (x = x);` is
    put after the declaration. No real shader has that statement, and the interpreter takes it as an order to forget x.
    """
    for end, names in reversed(list(_declared_in_loops(_blanked(_DIRECTIVE, _blanked(_COMMENT_OR_STRING, text))))):
        text = text[:end] + "".join(f" {name} = ({name} = {name});" for name in names) + text[end:]
    return text


def _blanked(pattern: re.Pattern, text: str) -> str:
    return pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def _declared_in_loops(code: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the end and the names of each declaration without a value that lies in a loop."""
    in_loop = [False]  # for each open brace
    depth = 0  # how many parentheses are open
    start = 0  # where the present statement begins
    for mark in re.finditer(r"[(){};]", code):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth or mark[0] == ")":
            continue
        statement = code[start : mark.end()]
        start = mark.end()
        if mark[0] == "{":
            is_loop = bool(re.search(r"\b(for|while|do)\b", statement))
            in_loop.append((in_loop[-1] or is_loop) and not re.search(r"\bstruct\b", statement))
        elif mark[0] == "}":
            in_loop = in_loop[:-1] or [False]
        elif in_loop[-1] and (declaration := _BARE_DECLARATION.fullmatch(statement)):
            yield start, re.sub(r"\[[^\]]*\]|\s", "", declaration["names"]).split(",")
