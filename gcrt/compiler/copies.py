"""Copies on the GPU whose ends change from run to run.

They are dispatches, as the Raspberry Pi's and Mali's drivers make `glCopyBufferSubData` wait for the GPU.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..core.formula import Formula
from ..core.types import BOOL, I32, ceil_div, round_up
from ..gl.buffer import Buffer
from ..gl.limits import Device
from ..kernels.operand import Operand
from ..kernels.pointwise import copy, pointwise
from ..runtime.kernel import GCKernel
from ..runtime.storage import ALIGNMENT, Storage, View


class Move(NamedTuple):
    """Bytes from one buffer to another. The offsets are multiples of ALIGNMENT."""

    source: Buffer
    source_offset: int
    target: Buffer
    target_offset: int
    size: int

    @staticmethod
    def between(source: Storage, target: Storage, size: int) -> "Move":
        assert source.buffer and target.buffer
        return Move(source.buffer, source.offset, target.buffer, target.offset, size)

    def kernels(self, device: Device) -> list[GCKernel]:
        source, target, kernels = _word_copy(device, ceil_div(self.size, I32.itemsize))
        ends = {
            source: Storage.at(self.source, self.source_offset, self.size),
            target: Storage.at(self.target, self.target_offset, self.size),
        }
        return [kernel.rebound(ends) for kernel in kernels]


def joined(moves: Sequence[Move]) -> list[Move]:
    """The same bytes in fewer moves, where one starts at the next aligned place after another at both ends."""
    result: list[Move] = []
    for move in moves:
        if result:
            last = result[-1]
            step = round_up(last.size, ALIGNMENT)
            if move[:4] == (last.source, last.source_offset + step, last.target, last.target_offset + step):
                result[-1] = last._replace(size=step + move.size)
                continue
        result.append(move)
    return result


def copy_kernels(device: Device, pairs: Sequence[tuple[View, View]]) -> list[GCKernel]:
    """From each source to its plain target, of the same shape. The two have one type, or are bytes and bools."""
    kernels, moves = [], []
    for source, target in pairs:
        if source.dtype != target.dtype:
            kernels += pointwise(device, Operand(source, Formula.input(0, source.dtype).cast(BOOL)), Operand(target))
        elif source.is_plain:
            moves.append(Move.between(source.storage, target.storage, source.layout.size * source.dtype.itemsize))
        else:
            kernels += copy(device, source, target)
    return kernels + [kernel for move in joined(moves) for kernel in move.kernels(device)]


@lru_cache(maxsize=256)
def _word_copy(device: Device, words: int) -> tuple[Storage, Storage, list[GCKernel]]:
    """Kernels between two storages that only stand in for real ones."""
    source = View.scratch((words,), I32)
    target = View.scratch((words,), I32)
    return source.storage, target.storage, copy(device, source, target)
