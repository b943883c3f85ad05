"""How a kernel's GLSL names the sizes that vary. They are uniforms, so they cost no storage block."""

from typing import Any

from ...core.polynomials import Polynomial
from ...core.sizes import Size, is_live, settled
from ...runtime.source import literal

_LANES = "xyzw"


class SizeUniforms:
    """The uniforms of one kernel that hold its varying sizes, four to a vector.

    They are numbered in the order in which they are met, so kernels that differ only in those sizes have one source.
    """

    def __init__(self) -> None:
        self._places: dict[Polynomial, int] = {}
        self._sizes: list[Size] = []

    def glsl(self, value: Any) -> str:
        """Returns GLSL for a literal or a size that varies. A list becomes the arguments of a constructor."""
        value = settled(value)
        if isinstance(value, list):
            return ", ".join(map(self.glsl, value))
        if not is_live(value):
            return literal(value)
        if isinstance(value, tuple):
            return f"ivec{len(value)}({self.glsl(list(value))})"
        if value.polynomial not in self._places:
            self._places[value.polynomial] = len(self._sizes)
            self._sizes.append(value)
        vector, lane = divmod(self._places[value.polynomial], 4)
        return f"sizes{vector}.{_LANES[lane]}"

    def values(self) -> dict[str, tuple[Any, ...]]:
        padded = [*self._sizes, 0, 0, 0]
        return {f"sizes{first // 4}": tuple(padded[first : first + 4]) for first in range(0, len(self._sizes), 4)}

    def declarations(self) -> str:
        return " ".join(f"uniform ivec4 {name};" for name in self.values())
