"""The calls that bind a kernel's uniform blocks, images and textures."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import require
from ..core.types import round_up
from ..gl.buffer import Buffer
from ..gl.interface import UniformBlock
from ..gl.program import Program
from .kernel import ARGUMENT_BLOCK, GCKernel
from .late_calls import Call


def resource_calls(kernel: GCKernel, program: Program, uniforms: Mapping[str, Any]) -> tuple[Call, ...]:
    """Return the calls for one kernel, inside the context. They keep what they bind alive."""
    context, interface = program.context, program.interface
    interface.require_bindable()
    for what, given, units in (
        ("images", kernel.images, interface.images),
        ("textures", kernel.textures, interface.textures),
    ):
        unbound = sorted(units.keys() - given.keys())
        unknown = sorted(given.keys() - units.keys())
        require(not unknown, f"the shader has no active {what} {unknown}; it has: {', '.join(units) or 'none'}")
        require(not unbound, f"the shader uses the {what} {unbound}, but nothing is bound there")

    has_argument_block = any(block.name == ARGUMENT_BLOCK for block in interface.blocks)
    require(has_argument_block or not kernel.arguments, f"the shader has no active uniform block {ARGUMENT_BLOCK!r}")

    calls: list[Call] = []
    for block in interface.blocks:
        data = _contents(block, kernel, uniforms)
        buffer = Buffer(context, data.size, data)
        calls.append(partial(buffer.bind_uniform_block, block.binding))
    for name, unit in interface.textures.items():
        texture = kernel.textures[name].on_device(context, name, unit.kind, None)
        calls.append(partial(texture.bind_texture, unit.number))
    for name, unit in interface.images.items():
        texture = kernel.images[name].on_device(context, name, unit.kind, declared_format(kernel.source.code, name))
        calls.append(partial(texture.bind_image, unit.number))
    if interface.images or interface.textures:  # their hazards are not tracked
        calls.append(context.barrier())
    return tuple(calls)


def _contents(block: UniformBlock, kernel: GCKernel, uniforms: Mapping[str, Any]) -> np.ndarray:
    """The block's bytes, from the kernel's arguments or from its members' values."""
    if block.name != ARGUMENT_BLOCK or not kernel.arguments:
        return block.pack(uniforms)
    given = kernel.argument_count
    wanted = round_up(block.size, 16) // 4
    require(given == wanted, f"the block {ARGUMENT_BLOCK!r} has {wanted} words, but the arguments fill {given}")
    return kernel.argument_words().view(np.uint8)


def declared_format(code: str, name: str) -> str | None:
    """Return the format qualifier of an image, from the text, as GL has no query for it. None if a macro hides it."""
    qualifier = r"\b(r(?:g|gba)?\d+(?:f|u?i|_snorm)?)\b"  # such as rgba8 or r32ui
    rest_of_layout = r"[^;()]*\)"
    declaration = rf"[^;]*image2D\b[^;]*\b{re.escape(name)}\b"
    formats = set(re.findall(qualifier + rest_of_layout + declaration, code))
    return formats.pop() if len(formats) == 1 else None
