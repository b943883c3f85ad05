"""Uniforms that a user's shader declares, but that the driver has optimised away. Setting one does nothing."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

from ..gl.program import Program
from .kernel import GCKernel
from .source import Source

_UNIFORM = re.compile(r"\buniform\b(?:[^;{]*\{(?P<members>[^}]*)\}|(?P<names>[^;{]*;))")
_STRUCT = re.compile(r"\bstruct\b[^;{]*\{([^}]*)\}")
_BRACKETS = re.compile(r"\[[^\]]*\]|\([^;]*?\)|=[^,;(]*")


def without_unused(kernel: GCKernel, program: Program) -> GCKernel:
    """Return `kernel` without the settings of such uniforms. A name that is not declared stays, to be refused."""
    interface = program.interface
    active = {*program.uniforms, *interface.members, *interface.images, *interface.textures}
    given = {*kernel.uniforms, *kernel.images, *kernel.textures}
    unused = {name for name in given - active if _is_declared(name, kernel.source) and not _overlaps(name, active)}
    if not unused:
        return kernel
    return replace(
        kernel,
        uniforms={name: value for name, value in kernel.uniforms.items() if name not in unused},
        images={name: image for name, image in kernel.images.items() if name not in unused},
        textures={name: texture for name, texture in kernel.textures.items() if name not in unused},
    )


def _is_declared(name: str, source: Source) -> bool:
    uniforms, struct_members = _declared(source)
    uniform, *members = re.sub(r"\[\d+\]", "", str(name)).split(".")
    return uniform in uniforms and struct_members.issuperset(members)


def _overlaps(name: str, active: Collection[str]) -> bool:
    """Whether `name` is a part of an active uniform, or a struct with an active member."""
    return any(
        whole.startswith((f"{part}.", f"{part}[")) for other in active for whole, part in ((name, other), (other, name))
    )


@lru_cache(maxsize=64)
def _declared(source: Source) -> tuple[set[str], set[str]]:
    """Return the names of the shader's uniforms, and those of its structs' members, under any condition."""
    uniforms = " ".join(found["members"] or found["names"] or "" for found in _UNIFORM.finditer(source.code))
    return _names(uniforms), _names(" ".join(_STRUCT.findall(source.code)))


def _names(declarations: str) -> set[str]:
    return set(re.findall(r"(\w+)\s*[,;]", _BRACKETS.sub(" ", declarations)))
