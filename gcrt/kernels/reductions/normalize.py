"""Layer, group, instance and RMS normalisation: normalize.comp."""

from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..operand import Operand
from ..variants import Variant, choose
from .problems import Normalization
from .walks import Tile, Walk


def normalize(device: Device, walk: Walk, src: Operand, dst: Operand, epsilon: float, centre: bool) -> list[GCKernel]:
    """Each row of src, less its mean if `centre`, over the root of its mean square plus `epsilon`."""
    if not src.view.layout.size:
        return []
    return choose(device, f"normalize {walk.key}", Normalization(walk, src, dst, epsilon, centre), NORMALIZE_VARIANTS)


def _build(device: Device, problem: Normalization, tile: tuple[int, ...]) -> list[GCKernel]:
    walk, src, dst, epsilon, centre = problem
    defines = {"CENTRE": centre, "EPSILON": float(epsilon)}
    return walk.launch(device, "normalize", Tile(*tile), src, dst, defines, keeps_rows=True, notes=4, flops=8)


NORMALIZE_VARIANTS = [
    Variant[Normalization]("normalize", lambda device, problem: problem.walk.tiles(device, keeps_rows=True), _build),
]
