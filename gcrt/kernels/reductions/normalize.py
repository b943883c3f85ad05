"""Layer, group, instance and RMS normalisation: normalize.comp."""

from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from .walks import RowPass, Walk


def normalize(device: Device, walk: Walk, src: Operand, dst: Operand, epsilon: float, centre: bool) -> list[GCKernel]:
    """Divides each row of src, less its mean if `centre`, by the root of its mean square plus `epsilon`."""
    if not src.view.layout.size:
        return []
    defines = {"CENTRE": centre, "EPSILON": float(epsilon)}
    return RowPass("normalize", walk, src, dst, defines, keeps_rows=True, notes=4, flops=8).kernels(device)
