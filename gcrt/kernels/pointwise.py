"""Element-wise work, copies and changes of layout: shaders/pointwise.comp."""

from typing import NamedTuple

from ..core.layout import Layout
from ..core.sizes import hint, is_live
from ..core.types import ceil_div
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import View
from .glsl.access import Load, Store
from .glsl.indexing import holds_quads
from .glsl.launch import MAX_PASSES, launch, max_threads, value_types
from .operand import Operand
from .turning import turn
from .variants import Tiles, Variant, choose


class Tile(NamedTuple):
    """A way to share out a copy among invocations."""

    threads: int
    items: int  # vectors that an invocation loads at once
    passes: int = 1  # how many times it loads and stores that many


class Elements(NamedTuple):
    """A copy from src to dst, both read as `shape`, whose first axis is taken in fours."""

    src: Operand
    dst: Operand
    shape: tuple[int, int]

    @staticmethod
    def in_order_of(layout: Layout, src: Operand, dst: Operand) -> "Elements":
        """Returns the copy that visits the elements in the order in which they lie in `layout`."""
        order = sorted(range(len(layout.shape)), key=lambda a: (a != layout.sliced, -abs(hint(layout.strides[a]))))
        src, dst = src.transpose(order), dst.transpose(order)
        quad_extent = layout.size if layout.sliced is None else dst.shape[0]
        return Elements(src, dst, (quad_extent, layout.size // quad_extent))

    @property
    def lie_alike(self) -> bool:
        """Whether every tensor, other than a single number, has the same steps from one element to the next."""
        layouts = [view.layout for view in (*self.src.views, *self.dst.views)]
        steps = {(hint(layout.strides), layout.sliced) for layout in layouts if any(hint(layout.strides))}
        return len(steps) == 1

    @property
    def vectors(self) -> int:
        return ceil_div(self.shape[0], 4) * self.shape[1]


def pointwise(device: Device, src: Operand, dst: Operand) -> list[GCKernel]:
    """Copies src to dst through their formulas. They have one shape, and either do not overlap or are one view."""
    size = dst.view.layout.size
    if not size:
        return []
    if large := src.oversize(device) or dst.oversize(device):
        axis = large.layout.longest_axis()
        return [k for half in zip(src.halves(axis), dst.halves(axis)) for k in pointwise(device, *half)]

    if kernels := turn(device, src, dst):
        return kernels

    problem = Elements.in_order_of(dst.view.layout, src, dst)
    if _stores_singly(device, problem.dst.view):  # with its lanes far apart, neighbouring invocations store neighbours
        problem = problem._replace(shape=(4, size // 4))
    return choose(device, f"pointwise {problem.vectors} {len(src.views) + len(dst.views)}", problem, POINTWISE_VARIANTS)


def _stores_singly(device: Device, dst: View) -> bool:
    """Whether words are stored one by one anyway, on a GPU that has the registers for each lane's address."""
    layout = dst.layout
    if device.family.spills_if_unrolled or device.family.runs_in_turn or layout.is_live or layout.sliced is not None:
        return False
    return dst.dtype.itemsize == 4 and layout.size % 4 == 0 and not holds_quads(layout, (layout.size,), 0)


def copy(device: Device, src: View, dst: View) -> list[GCKernel]:
    """Copies src to dst. That takes no kernel if they are the same elements already."""
    return [] if src.same_elements(dst) else pointwise(device, Operand(src), Operand(dst))


def _tiles(device: Device, problem: Elements) -> Tiles:
    """Ranks the tiles. An invocation takes one vector while that leaves cores idle, and otherwise several at once.

    Where all tensors lie alike, memory is the limit. Then a few groups stream through the data, as a second wave of
    groups halves the bandwidth. Elsewhere it takes many invocations to hide the arithmetic of the indices.
    """
    count, widest = problem.vectors, max_threads(device)
    small, medium, large = Tile(min(128, widest), 1), Tile(widest, 1), Tile(min(256, widest), 4)
    if device.family.spills_if_unrolled or is_live(count):
        tiles = [small, medium]
    elif device.family.runs_in_turn or count <= device.invocations_to_fill:
        tiles = [small, medium, large]
    elif count <= 2 * widest * device.cores:
        tiles = [medium, large, small]
    else:
        passes = min(ceil_div(hint(count), 4 * device.invocations_to_fill), MAX_PASSES // 16)
        streaming = Tile(min(512, widest), 4, passes)
        tiles = [streaming, large, medium, small] if problem.lie_alike else [large, streaming, medium, small]
    return Tiles.in_order(list(dict.fromkeys(tiles)))  # on a small device, two are the same


def _build(device: Device, problem: Elements, tile: tuple[int, ...]) -> list[GCKernel]:
    src, dst, shape = problem
    threads, items, passes = tile
    dtype = src.loaded_type
    defines = {
        **value_types(dtype),
        "QUADS": ceil_div(shape[0], 4),
        "PLANE": shape[1],
        "ITEMS": items,
        "PASSES": passes,
    }
    ports = [Load("src", src, shape, quad_axis=0), Store("dst", dst, dtype, shape, quad_axis=0)]
    groups = ceil_div(problem.vectors, threads * items * passes)
    terms = sum(len(operand.formula.terms()) for operand in (src, dst) if operand.formula)
    return launch(device, "pointwise", defines, ports, groups, threads, flops=dst.view.layout.size * terms // 2)


POINTWISE_VARIANTS = [
    Variant[Elements]("pointwise", _tiles, _build),
]
