"""A few rows times a matrix, with a team of invocations for each result: teams.glsl."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...core.sizes import is_live
from ...core.types import F32, Shape, ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Factor, Load, Port, Store
from ..glsl.launch import launch
from ..operand import Operand
from ..variants import Tiles, Variant
from .packed_weights import Packed
from .problems import Product

_THREADS = 128
_STEPS_EACH = 4  # for an invocation, so that adding up a team's parts stays the smaller job
_LONGEST_ROW = 1 << 14


def suits_teams(device: Device, shape: Shape) -> bool:
    """Whether a left side of this shape is a single row of floats that is best left to `FewRows.times_floats`."""
    if not device.family.shared_memory or device.family.spills_if_unrolled or is_live(shape):
        return False
    return math.prod(shape) == shape[-1] <= _LONGEST_ROW and shape[-1] % 4 == 0


class FewRows(NamedTuple):
    """The left side `src` (..., K) of a product by teams.

    With an `epsilon`, each row is divided by its root mean square, which is taken before src's formula.
    """

    src: Operand
    epsilon: float | None = None

    def times_floats(self, device: Device, weights: Operand, dst: Operand) -> list[GCKernel]:
        """Multiplies the rows by `weights` (K, N), where K is a multiple of four."""
        depth, columns = weights.shape
        ports = [Factor("weights", weights.transpose((1, 0)), (columns, depth), quad_axis=0)]
        return self._launch(
            device, "row_product", {"SUM": "vec4"}, ports, _team(depth // 4, _THREADS), dst, quad_axis=1
        )

    def times_codes(self, device: Device, matrix: Packed, dst: Operand) -> list[GCKernel]:
        """Multiplies the rows by a matrix of packed codes."""
        defines, ports = matrix.defines() | {"SUM": "vec4", "COLUMNS": matrix.columns}, matrix.ports()
        if device.family.runs_in_turn:
            return self._launch(device, "packed_columns", defines, ports, 1, dst, quad_axis=1)
        if device.family.spills_if_unrolled:
            defines |= {"SUM": "float", "LANES": 1}
            return self._launch(device, "packed_product", defines, ports, _team(matrix.words, 32), dst, quad_axis=None)
        team = _team(2 * matrix.words, _THREADS)  # a word of four columns is a longer step
        return self._launch(device, "packed_product", defines | {"LANES": 4}, ports, team, dst, quad_axis=1)

    def _launch(
        self,
        device: Device,
        shader: str,
        defines: dict[str, Any],
        weights: Sequence[Port],
        team: int,
        dst: Operand,
        quad_axis: int | None,
    ) -> list[GCKernel]:
        *stack, depth = self.src.shape
        rows, columns = math.prod(stack), dst.shape[-1]
        results = rows * (columns if quad_axis is None else ceil_div(columns, 4))
        ports = [
            Load("src", self.src, (rows, depth), quad_axis=1),
            *weights,
            Store("dst", dst, F32, (rows, columns), quad_axis),
        ]
        defines = defines | {"ROWS": rows, "DEPTH": depth, "RESULTS": results, "TEAM": team, "NORMALIZED": 0}
        if self.epsilon is not None:
            ports.append(Load("unscaled", Operand(self.src.view), (rows, depth), quad_axis=1))
            defines |= {"NORMALIZED": 1, "EPSILON": float(self.epsilon)}
        groups = ceil_div(results * team, _THREADS)
        # An invocation shares its sum, and its squares.
        floats = (1 if quad_axis is None else 4) + (self.epsilon is not None)
        flops = 4 * rows * depth * columns
        return launch(device, shader, defines, ports, groups, _THREADS, flops, shared_bytes=4 * floats * _THREADS)


def _team(steps: int, largest: int) -> int:
    """Returns the size of a team for a sum of that many steps."""
    return min(next_power_of_two(ceil_div(steps, _STEPS_EACH)), largest)


def _as_rows(columns_first: Operand) -> Operand:
    return columns_first.transpose((*range(1, len(columns_first.shape)), 0))


def _refusal(device: Device, product: Product) -> str | None:
    weights = product.weights
    if len(weights.shape) != 2 or is_live(product.sizes.outputs) or weights.view.layout.sliced != 0:
        return "the weights are not one matrix in slices of outputs"
    depth, *stack = product.src.shape
    if product.src.loaded_type != F32 or not suits_teams(device, (*stack, depth)):
        return "it takes one row of floats, on a device with shared memory and room to unroll"
    return None


def _build(device: Device, product: Product, tile: tuple[int, ...]) -> list[GCKernel]:
    return FewRows(_as_rows(product.src)).times_floats(device, product.weights.transpose((1, 0)), _as_rows(product.dst))


TEAMS = Variant[Product]("row_product", lambda device, product: Tiles([()], [0]), _build, _refusal)
