"""A load in two steps, for a kernel that fetches ahead. Converting a value waits for memory, so that is put off."""

from ...core.types import F32
from .access import Factor, Load
from .blocks import Array
from .formulas import vector_type


class LateFactor(Factor):
    """A load in two steps: `load_NAME` returns the raw words as the bits of a vector, and `decode_NAME` their values.

    For float32, `decode_NAME` only applies the operand's formula. The load reads a storage block, never a texture.
    """

    def __init__(self, load: Load) -> None:
        super().__init__(load.name, load.operand, load.shape, load.quad_axis)

    @staticmethod
    def suits(load: Load) -> bool:
        """Whether the load has anything to decode, and reads whole vectors of a single view."""
        array, *extras = load.arrays
        is_narrow = array.view.dtype.kind in "iuf" and array.view.dtype.itemsize < 4
        has_formula = array.view.dtype == F32 and load.operand.formula is not None
        return (is_narrow or has_formula) and array.quads and not extras and load._sure_lanes == 4

    def _read(self, array: Array) -> str:
        if array.view.dtype == F32:
            return "uintBitsToFloat(words)"
        words = "words.x" if array.view.dtype.itemsize == 1 else "words.xy"
        return f"unpack_{array.view.dtype.name}({words})"

    def _definition(self, rolls_loops: bool) -> list[str]:
        (array,) = self.arrays
        helper, statements, dtype = self._compute(self.arrays, None, rolls_loops)
        vector = vector_type(dtype)
        to_vector, to_words = ("uintBitsToFloat", "floatBitsToUint") if dtype.kind == "f" else ("ivec4", "uvec4")
        padding = ", 0u" * (4 - array.view.dtype.itemsize)
        element = f"{array.name}[{self._index(array)}]"
        words = f"floatBitsToUint({element})" if array.view.dtype == F32 else f"uvec4({element}{padding})"
        loading = f"return {to_vector}({words});"
        decoding = [f"uvec4 words = {to_words}(bits);", *statements, "return result;"]
        decode = [f"{vector} decode_{self.name}({vector} bits) {{", *(f"    {line}" for line in decoding), "}"]
        return helper + self._function(vector, f"load_{self.name}", [], [loading]) + decode
