"""What the variants in this folder are asked to compute."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...core.formula import Formula
from ...core.sizes import hint
from ...core.sliding import Sliding
from ...core.types import Shape, ceil_div
from ...runtime.storage import View
from ..glsl.access import Factor, Load
from ..glsl.formulas import expression
from ..glsl.indexing import holds_quads
from ..operand import Operand
from .packed_weights import Packed

_X = Formula.input()


class Depthwise(NamedTuple):
    """A depthwise convolution of src, read as (N, C, *size), with weights (C, *window) into dst (N, C, *output)."""

    src: Operand
    weights: Operand
    dst: Operand
    sliding: Sliding

    @staticmethod
    def of(src: Operand, weights: Operand, dst: Operand, sliding: Sliding) -> "Depthwise":
        """Returns the convolution in which each channel of src gives the same number of consecutive channels of dst."""
        batch, sources, *size = src.shape
        repeated = (batch, sources, dst.shape[1] // sources, *size)
        src = src.rearranged(lambda layout: layout.unsqueeze(2).broadcast_to(repeated))
        return Depthwise(src, weights, dst, sliding)

    @property
    def size(self) -> Shape:
        return self.src.shape[-len(self.sliding.window) :]

    def load_weights(self) -> Factor:
        return Factor("depthwise_weights", self.weights, (self.dst.shape[1], self.sliding.taps), quad_axis=0)


class Sizes(NamedTuple):
    """The sizes of a grouped convolution."""

    batch: int
    groups: int
    inputs: int  # channels per group
    outputs: int
    size: Shape  # the spatial shape of src
    output: Shape  # and that of dst

    @property
    def results(self) -> Shape:
        """The shape under which a kernel stores the results: (batch, groups, outputs, pixels)."""
        return self.batch, self.groups, self.outputs, math.prod(self.output)


class Plane(NamedTuple):
    """The geometry of a 2-D convolution in which the windows of a column of pixels overlap. Pairs are (y, x)."""

    batch: int
    output: tuple[int, int]
    window: tuple[int, int]
    stride: tuple[int, int]


class Work(NamedTuple):
    """The sizes of a convolution that bear on its tile. Channels are in slices of four, per group."""

    groups: int
    pixels: int
    out_slices: int
    in_slices: int
    taps: int
    depthwise_taps: int = 0  # of a depthwise convolution that is computed on the way in
    slides: bool = False  # whether an output pixel's sources lie elsewhere than at that pixel
    spare: int = 0  # the registers that its loads take beside their results
    halves: bool = False  # whether a kernel that stages its operands multiplies them as halves
    is_packed: bool = False  # whether its weights must be unpacked
    plane: Plane | None = None

    @property
    def blocks(self) -> int:
        """The count of all products of a vector with a 4x4 block of weights."""
        return self.groups * self.pixels * self.out_slices * self.in_slices * self.taps

    def at_hand(self) -> "Work":
        """Returns the work with each size that varies replaced by its hint."""
        return Work(*hint(self))._replace(plane=self.plane and Plane(*hint(self.plane)))


class RowNorm(NamedTuple):
    """A norm of each row of a matrix product's src. With `centre`, each output's weights must add up to zero."""

    epsilon: float
    centre: bool


class Product(NamedTuple):
    """A convolution, or a matrix product as its 1x1 case.

    Read row-major, src and dst are (batch, groups, channels, *size), and weights (groups, outputs, taps, inputs). With
    `depthwise`, src is that convolution's result, which is worked out on the way in and never stored.
    """

    src: Operand
    weights: Operand
    dst: Operand
    sizes: Sizes
    sliding: Sliding
    depthwise: Depthwise | None = None
    packed: Packed | None = None  # the weights again, for a kernel that takes their words apart itself
    norm: RowNorm | None = None
    winograd: bool | None = None  # whether to take Winograd's method if it applies; None leaves it to the costs

    @property
    def work(self) -> Work:
        sizes = self.sizes
        return Work(
            groups=sizes.groups,
            pixels=sizes.batch * math.prod(sizes.output),
            out_slices=ceil_div(sizes.outputs, 4),
            in_slices=ceil_div(sizes.inputs, 4),
            taps=self.sliding.taps,
            depthwise_taps=self.depthwise.sliding.taps if self.depthwise else 0,
            slides=not self.sliding.is_pointwise,
            plane=self._plane(),
            is_packed=self.packed is not None,
        )

    @property
    def flops(self) -> int:
        """The operations of the direct method, without those of a `depthwise` convolution."""
        return 2 * math.prod(self.sizes.results) * self.sizes.inputs * self.sliding.taps

    def _plane(self) -> Plane | None:
        if self.sliding.dilation != (1, 1):
            return None
        height, width = self.sizes.output
        (window_y, window_x), (stride_y, stride_x) = self.sliding.window, self.sliding.stride
        plane = Plane(self.sizes.batch, (height, width), (window_y, window_x), (stride_y, stride_x))
        return plane if window_y > stride_y else None

    def load_src(self, src: Operand, size: Shape) -> Load:
        return Factor(
            "src", src, (self.sizes.batch, self.sizes.groups, self.sizes.inputs, math.prod(size)), quad_axis=2
        )

    def load_weights(self) -> Load:
        """Returns the port of the weights. A vector is four outputs, unless only four inputs lie together."""
        shape = (self.sizes.groups, self.sizes.outputs, self.sliding.taps, self.sizes.inputs)
        layout = self.weights.view.layout
        by_input = self.packed or (holds_quads(layout, shape, 3) and not holds_quads(layout, shape, 1))
        return Factor("weights", self.weights, shape, quad_axis=3 if by_input else 1)


class Attending(NamedTuple):
    """An attention of query (stack, rows, depth), key (stack, keys, depth) and value (stack, keys, width).

    The operands may have any shapes that read so in row-major order. dst is (stack, rows, width). `scores` is (stack,
    rows, keys), but only its formula and extras count: nothing is stored there.
    """

    query: Operand
    key: Operand
    value: Operand
    scores: Operand
    dst: Operand
    zero_if_masked: bool  # a row whose scores are all -inf gives zeros, and not NaN
    zero_if_nan: bool  # so does any other row whose softmax is NaN
    sinks: Operand | None = None  # (stack, rows): one more score of each row, which has no value
    reach: Operand | None = None  # (stack, rows, 2): the first key that has any weight, and the end of them
    bound: float = 0.0  # `reach` holds while no product of a query and a key is larger
    heads: int = 1  # neighbouring matrices of `scores` that count as one, as they have the same keys and values

    @property
    def stack(self) -> int:
        return math.prod(self.scores.shape[:-2]) // self.heads

    @property
    def rows(self) -> int:
        return self.scores.shape[-2] * self.heads

    @property
    def keys(self) -> int:
        return self.scores.shape[-1]

    @property
    def depth(self) -> int:
        return int(self.query.shape[-1])

    @property
    def width(self) -> int:
        return int(self.dst.shape[-1])


@dataclass(frozen=True)
class Cell:
    """The arithmetic of one step of a recurrent layer.

    `gates` is 1 for a plain layer, 3 for a GRU (update, reset, candidate), and 4 for an LSTM (input, output, forget,
    candidate). Each formula takes one float32.
    """

    gates: int
    gate: Formula = _X.apply("sigmoid")  # noqa: RUF009
    candidate: Formula = _X.apply("tanh")  # noqa: RUF009
    squash: Formula = _X.apply("tanh")  # noqa: RUF009  (an LSTM's output, from its cell)
    limit: Formula = _X  # applied to an LSTM's new cell
    coupled: bool = False  # an LSTM forgets as much as it admits
    reset_first: bool = False  # a GRU resets the state before the weights, not after

    @property
    def states(self) -> int:
        return 2 if self.gates == 4 else 1

    @property
    def defines(self) -> dict[str, int | str]:
        """The cell's macros in recurrent.glsl, which are equal for cells that compute the same."""
        formulas = {"GATE": self.gate, "CANDIDATE": self.candidate, "SQUASH": self.squash, "CELL": self.limit}
        texts = {name: expression(formula) for name, formula in formulas.items()}
        return {"GATES": self.gates, "COUPLED": self.coupled, "RESET_FIRST": self.reset_first, **texts}


class Recurrence(NamedTuple):
    """A recurrent layer over whole sequences. `ops.Recurrent` gives the shapes."""

    cell: Cell
    reverse: tuple[bool, ...]  # for each direction
    src: View
    weights: View
    initial: View
    dst: Operand

    @property
    def length(self) -> int:
        return self.src.shape[0]

    @property
    def batch(self) -> int:
        return self.src.shape[1]

    @property
    def hidden(self) -> int:
        return int(self.weights.shape[3])

    @property
    def step_flops(self) -> int:
        return 2 * self.cell.gates * self.batch * len(self.reverse) * self.hidden**2
