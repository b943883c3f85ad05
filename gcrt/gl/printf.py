"""Removes `debugPrintfEXT` from a shader. Only the validator's checked run prints; no GL driver knows it."""

import re

STRING = r'"(?:\\.|[^"\\\n])*"'
COMMENT = r"//[^\n]*|/\*.*?\*/"

_PARTS = re.compile(
    rf"(?P<kept>{COMMENT}|(?:#[ \t]*(?:define|undef|ifn?def)|\bdefined)[ \t(]+debugPrintfEXT\b)"
    rf"|(?P<string>{STRING})"
    r"|#[ \t]*extension[ \t]+GL_EXT_debug_printf[ \t]*:[ \t]*\w+"
    r"|\bdebugPrintfEXT\b",
    re.DOTALL,
)


def without_printf(text: str) -> str:
    """Turn `debugPrintfEXT("%d", i++)` into `(0, i++)`, which only evaluates the arguments. Lines keep their numbers.

    GLSL has no other use for strings, so this also holds where a macro passes the format on.
    """
    return _PARTS.sub(_replacement, text) if "rintf" in text else text


def _replacement(part: re.Match[str]) -> str:
    if part["string"]:
        return "0" + " \\\n" * part[0].count("\n")
    return part["kept"] or ""
