"""Where each row's largest or smallest element lies: arg_extreme.comp."""

from ...core.formula import Formula
from ...core.types import F32
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..operand import Operand
from .walks import RowPass, Walk

_HIGHEST = 0x7FFFFFFF
_INFINITY_BITS = 0x7F800000


def arg_extreme(device: Device, src: View, dst: Operand, axis: int, largest: bool, last: bool) -> list[GCKernel]:
    """Finds the index of the first, or `last`, largest or smallest element along `axis`. NaN beats every number."""
    keys = Operand(src, _key(Formula.input(0, Operand(src).loaded_type), largest))
    walk = Walk.along(keys, [axis])
    if not walk.rows:
        return []
    return RowPass("arg_extreme", walk, keys, dst, {"LAST": last}, keeps_rows=False, notes=2, flops=4).kernels(device)


def _key(x: Formula, largest: bool) -> Formula:
    """Returns an int32 that is higher for an element that wins, and equal for equal ones."""
    if x.dtype != F32:
        return x if largest else x.apply("xor", -1)
    bits = x.apply("float_to_bits")
    size = bits.apply("and", _HIGHEST)
    if_negative, otherwise = (size.apply("neg"), size) if largest else (size, size.apply("neg"))
    key = if_negative.apply("select", otherwise, bits.apply("less", 0))
    return key.apply("select", _HIGHEST, size.apply("less_equal", _INFINITY_BITS))
