"""A matrix of packed codes, as the kernels that include packed.glsl read it."""

from typing import Any, NamedTuple

from ...runtime.source import literal
from ..glsl.access import Load
from ..operand import Operand

Levels = tuple[float, ...]  # the number that each packed code stands for; empty where a code stands for itself


class Packed(NamedTuple):
    """A matrix of packed codes. `weights` are (columns, blocks, words in a block, codes in a word)."""

    weights: Operand
    levels: Levels

    @property
    def columns(self) -> int:
        return self.weights.shape[0]

    @property
    def words(self) -> int:
        """The words of one column."""
        return self.weights.shape[1] * self.weights.shape[2]

    def defines(self) -> dict[str, Any]:
        _, _, block_words, per_word = self.weights.shape
        zeros = self.weights.extras[-1]
        defines: dict[str, Any] = {"WORDS": self.words, "BLOCK_WORDS": block_words, "BITS": 32 // per_word}
        defines["ZERO"] = "float" if zeros.dtype.kind == "f" else "int"
        if self.levels:
            defines["LEVELS"] = ", ".join(map(literal, self.levels))
        return defines

    def ports(self) -> list[Load]:
        by_word = self.weights.slice(3, 0, 1)  # the shader takes the codes apart itself
        by_block = by_word.slice(2, 0, 1)
        _, scales, zeros = by_block.extras
        return [
            Load("codes", Operand(by_word.view), (self.columns, self.words)),
            Load("scale", Operand(scales), by_block.shape[:2]),
            Load("zero", Operand(zeros), by_block.shape[:2]),
        ]
