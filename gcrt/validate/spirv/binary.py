"""The words of a SPIR-V binary, cut into instructions."""

from collections.abc import Iterator

import numpy as np

from .opcodes import CORE

COMPUTE = 5  # an execution model
Words = tuple[int, ...]

_MAGIC = 0x07230203


def instructions_of(binary: bytes) -> Iterator[tuple[str, Words]]:
    """Yields each instruction's name and operands. A damaged binary raises `ValueError` or `IndexError`."""
    words = tuple(np.frombuffer(binary, "<u4").tolist())
    if words[0] != _MAGIC:
        raise ValueError("wrong magic number")
    position = 5
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        if not 0 < length <= len(words) - position:
            raise ValueError(f"an instruction of {length} words at word {position}")
        yield CORE.get(opcode) or f"opcode {opcode}", words[position + 1 : position + length]
        position += length


def text_of(words: Words) -> str:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0].decode(errors="replace")
