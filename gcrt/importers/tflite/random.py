"""Translators of operators that draw random numbers."""

from ...compiler.nodes import Tensor
from .builder import TFLiteBuilder
from .registry import Translators

translates = Translators()


@translates("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def draw(b: TFLiteBuilder, shape: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not LiteRT's."""
    distribution = b.random.uniform if b.operator.type == "RANDOM_UNIFORM" else b.random.normal
    return distribution(tuple(b.ints(shape)), _joined(seed, seed2))


@translates("MULTINOMIAL")
def multinomial(b: TFLiteBuilder, logits: Tensor, count: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not LiteRT's."""
    return b.cast(b.random.classes(logits, b.integer(count), _joined(seed, seed2)), b.operator.outputs[0].dtype)


def _joined(seed: int, seed2: int) -> int | None:
    """Join the two seeds into one. Two zeros mean that there is no seed."""
    return (seed % 2**64 << 64 | seed2 % 2**64) or None
