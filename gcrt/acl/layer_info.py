"""ACL's descriptions of layers, which the GC functions and the graph front end share."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from ..compiler import ops
from ..core.errors import require
from ..core.formula import Formula
from ..core.sliding import Sliding
from ..core.types import Shape, require_finite, require_kind, require_whole
from ..layers.activations import IDENTITY, Activation, affine, clipping, hard_swish, scaled_tanh
from ..layers.pooling import Pooling
from ..runtime.border import BorderMode
from ..runtime.data_types import DataLayout


class ActivationFunction(Enum):
    """The kind of an activation, whose numbers `a` and `b` come from its `ActivationLayerInfo`.

    - `LOGISTIC` is `1 / (1 + exp(-x))`, and `TANH` is `a * tanh(b * x)`.
    - `RELU` is `max(0, x)`, `BOUNDED_RELU` is `min(a, max(0, x))`, and `LU_BOUNDED_RELU` is `min(a, max(b, x))`.
    - Below 0, `LEAKY_RELU` is `a * x` and `ELU` is `a * (exp(x) - 1)`. Elsewhere both are `x`.
    - `SOFT_RELU` is `log(1 + exp(x))`, and `HARD_SWISH` is `x * min(6, max(0, x + 3)) / 6`.
    - `LINEAR` is `a * x + b`. `ABS`, `SQUARE`, `SQRT` and `IDENTITY` take no numbers.
    """

    LOGISTIC = 0
    TANH = auto()
    RELU = auto()
    BOUNDED_RELU = auto()
    LU_BOUNDED_RELU = auto()
    LEAKY_RELU = auto()
    SOFT_RELU = auto()
    ELU = auto()
    ABS = auto()
    SQUARE = auto()
    SQRT = auto()
    LINEAR = auto()
    IDENTITY = auto()
    HARD_SWISH = auto()


class ConvertPolicy(Enum):
    """What becomes of an integer that does not fit its type: it wraps around, or saturates at the type's limit."""

    WRAP = 0
    SATURATE = 1


class ConvolutionMethod(Enum):
    """The choice between plain sums of products and Winograd's method for a convolution.

    `DEFAULT` takes whichever is estimated to be faster. `GEMM` and `DIRECT` both mean plain sums. `WINOGRAD` takes that
    method wherever it applies: to floats, with a stride of 1 and a window of 2 to 5 pixels each way. Its relative error
    is about 1e-6, and follows the largest value in each patch of 6×6 pixels.
    """

    DEFAULT = auto()
    GEMM = auto()
    DIRECT = auto()
    WINOGRAD = auto()

    @property
    def winograd(self) -> bool | None:
        """Whether Winograd's method is asked for, or None if the choice is gcrt's."""
        return None if self is ConvolutionMethod.DEFAULT else self is ConvolutionMethod.WINOGRAD


class DimensionRoundingType(Enum):
    """How an output's size is rounded when the windows do not fill the input exactly.

    With `CEIL`, the last window still starts inside the input or its leading padding, as in ONNX and PyTorch.
    """

    FLOOR = 0
    CEIL = 1


class InterpolationPolicy(Enum):
    """How a value between pixels is found: from one pixel, from four, or as the mean over an output pixel's area."""

    NEAREST_NEIGHBOR = 0
    BILINEAR = 1
    AREA = 2


class NormType(Enum):
    """The neighbours of a local response normalisation: along a row, in a square, or across channels."""

    IN_MAP_1D = 0
    IN_MAP_2D = 1
    CROSS_MAP = 2


class PoolingType(Enum):
    """What a pooling takes of each window: the maximum, the mean, or (`L2`) the root mean square."""

    MAX = 0
    AVG = 1
    L2 = 2


class SamplingPolicy(Enum):
    """Which point of a pixel stands for it in a resize: its centre, or its top left corner."""

    CENTER = 0
    TOP_LEFT = 1


class Size2D(NamedTuple):
    """A width and a height. Any tuple (width, height) serves as well."""

    width: int = 0
    height: int = 0

    @staticmethod
    def of(size: Any, name: str) -> "Size2D":
        """Return the `Size2D` of a pair, or of one number for both sides. `name` is for the error message."""
        pair = tuple(size) if isinstance(size, tuple | list) else (size, size)
        require(len(pair) == 2, f"{name} is {size!r}; give a number or (width, height)")
        return Size2D(*(require_whole(extent, name, 1) for extent in pair))


class _Value:
    """The base of descriptions that compare and print by value. ACL reads their fields through getters."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = (f"{name[1:]}={getattr(value, 'name', value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(fields)})"


class ActivationLayerInfo(_Value):
    """An activation: the `ActivationFunction` `f`, with its numbers `a` and `b`.

    With no arguments, there is no activation. In the bounded kinds, `a` is the upper bound and `b` the lower.
    """

    ActivationFunction = ActivationFunction

    def __init__(self, f: Any = None, a: float = 0.0, b: float = 0.0) -> None:
        self._enabled = f is not None
        self._activation = require_kind(f, ActivationFunction, "f") if self._enabled else ActivationFunction.IDENTITY
        for name, value in (("a", a), ("b", b)):
            require(isinstance(value, numbers.Real) and not math.isnan(value), f"{name} is {value!r}; give a number")
        self._a = float(a)
        self._b = float(b)

    def activation(self) -> Any:
        """Return the `ActivationFunction`, which is `IDENTITY` if none was given."""
        return self._activation

    def a(self) -> float:
        """Return the activation's first number."""
        return self._a

    def b(self) -> float:
        """Return the activation's second number."""
        return self._b

    def enabled(self) -> bool:
        """Return whether an activation was given."""
        return self._enabled

    def as_layer(self) -> Activation:
        """Return the activation as gcrt's own layers take it."""
        kind, a, b = self._activation.name, self._a, self._b
        clips = {
            "IDENTITY": IDENTITY,
            "RELU": clipping(low=0),
            "BOUNDED_RELU": clipping(0, a),
            "LU_BOUNDED_RELU": clipping(b, a),
        }
        formulas: dict[str, Callable[[Formula], Formula]] = {
            "LOGISTIC": lambda x: x.apply("sigmoid"),
            "TANH": lambda x: scaled_tanh(x, a, b),
            "LEAKY_RELU": lambda x: x.apply("leaky_relu", a),
            "SOFT_RELU": lambda x: x.apply("softplus"),
            "ELU": lambda x: x.elu(a),
            "ABS": lambda x: x.apply("abs"),
            "SQUARE": lambda x: x * x,
            "SQRT": lambda x: x.apply("sqrt"),
            "LINEAR": lambda x: affine(x, a, b),
            "HARD_SWISH": hard_swish,
        }
        return clips[kind] if kind in clips else Activation(formulas[kind])


class PadStrideInfo(_Value):
    """The strides and the padding, in pixels, of a convolution's or a pooling's window.

    The arguments are `(stride_x, stride_y, pad_x, pad_y, round)` or `(stride_x, stride_y, pad_left, pad_right, pad_top,
    pad_bottom, round)`. Strides are 1 and padding is 0 by default.
    """

    def __init__(
        self,
        stride_x: int = 1,
        stride_y: int = 1,
        *pads: Any,
        round: DimensionRoundingType = DimensionRoundingType.FLOOR,
        **named_pads: int,
    ) -> None:
        if pads and isinstance(pads[-1], DimensionRoundingType):
            pads, round = pads[:-1], pads[-1]
        names = ("pad_x", "pad_y") if len(pads) <= 2 else ("pad_left", "pad_right", "pad_top", "pad_bottom")
        require(len(pads) in (0, 1, 2, 4), f"the padding {pads} must be (x, y) or (left, right, top, bottom)")
        given = {name: require_whole(pad, name) for name, pad in (*zip(names, pads), *named_pads.items())}
        x, y = given.pop("pad_x", 0), given.pop("pad_y", 0)
        self._stride = (require_whole(stride_x, "stride_x", 1), require_whole(stride_y, "stride_y", 1))
        self._pad_left = given.pop("pad_left", x)
        self._pad_right = given.pop("pad_right", x)
        self._pad_top = given.pop("pad_top", y)
        self._pad_bottom = given.pop("pad_bottom", y)
        self._round = require_kind(round, DimensionRoundingType, "round")
        require(not given, f"PadStrideInfo has no argument {', '.join(given)}")

    def stride(self) -> tuple[int, int]:
        """Return the strides (x, y)."""
        return self._stride

    def pad(self) -> tuple[int, int]:
        """Return the padding (x, y), which must be symmetric."""
        require(self.padding_is_symmetric(), "the padding is not symmetric; read it with pad_left() and its kin")
        return self._pad_left, self._pad_top

    def pad_left(self) -> int:
        """Return the number of columns added on the left."""
        return self._pad_left

    def pad_right(self) -> int:
        """Return the number of columns added on the right."""
        return self._pad_right

    def pad_top(self) -> int:
        """Return the number of rows added above."""
        return self._pad_top

    def pad_bottom(self) -> int:
        """Return the number of rows added below."""
        return self._pad_bottom

    def round(self) -> DimensionRoundingType:
        """Return how the output's size is rounded."""
        return self._round

    def has_padding(self) -> bool:
        """Return whether any side is padded."""
        return any((self._pad_left, self._pad_right, self._pad_top, self._pad_bottom))

    def padding_is_symmetric(self) -> bool:
        """Return whether opposite sides have equal padding."""
        return (self._pad_left, self._pad_top) == (self._pad_right, self._pad_bottom)

    def sliding(self, size: tuple[int, int], dilation: tuple[int, int] = (1, 1)) -> Sliding:
        """Return how a window of `size` moves, for gcrt's own layers. Both arguments are (x, y)."""
        return Sliding(
            Size2D.of(size, "the window")[::-1],
            self._stride[::-1],
            Size2D.of(dilation, "dilation")[::-1],
            (self._pad_top, self._pad_left),
            (self._pad_bottom, self._pad_right),
            self._round is DimensionRoundingType.CEIL,
        )


def scaled_dimensions(
    width: int,
    height: int,
    kernel_width: int,
    kernel_height: int,
    pad_stride_info: PadStrideInfo,
    dilation: tuple[int, int] = (1, 1),
) -> tuple[int, int]:
    """Return the width and height that a convolution or a pooling gives. `dilation` is (x, y)."""
    info = require_kind(pad_stride_info, PadStrideInfo, "pad_stride_info")
    rows, columns = info.sliding((kernel_width, kernel_height), dilation).output((height, width))
    return columns, rows


@dataclass
class PoolingLayerInfo:
    """The description of a pooling.

    `pool_size` is a number or (width, height). Without it, as in `PoolingLayerInfo(pool_type, data_layout)`, each whole
    plane is pooled. An `UNKNOWN` layout means the input's own. With `exclude_padding`, a mean leaves the padding out of
    its count. `fp_mixed_precision` asks for float32 sums, which they always are.
    """

    pool_type: PoolingType = PoolingType.MAX
    pool_size: Any = None  # a number or (width, height); kept as a Size2D
    data_layout: DataLayout = DataLayout.UNKNOWN
    pad_stride_info: PadStrideInfo = field(default_factory=PadStrideInfo)
    exclude_padding: bool = False
    fp_mixed_precision: bool = False
    is_global_pooling: bool = field(init=False)

    def __post_init__(self) -> None:
        if isinstance(self.pool_size, DataLayout):
            self.pool_size, self.data_layout = None, self.pool_size
        require_kind(self.pool_type, PoolingType, "pool_type")
        require_kind(self.data_layout, DataLayout, "data_layout, the third argument,")
        require_kind(self.pad_stride_info, PadStrideInfo, "pad_stride_info")
        self.is_global_pooling = self.pool_size is None
        self.pool_size = Size2D() if self.is_global_pooling else Size2D.of(self.pool_size, "pool_size")

    @property
    def kind(self) -> Pooling:
        """The `pool_type`, as gcrt's own layers name it."""
        kinds: dict[PoolingType, Pooling] = {PoolingType.MAX: "max", PoolingType.AVG: "mean", PoolingType.L2: "l2"}
        return kinds[self.pool_type]

    @property
    def counts_padding(self) -> bool:
        """Whether padding counts among the elements of a mean."""
        return self.pool_type is not PoolingType.MAX and not self.exclude_padding

    def sliding(self, size: Shape) -> Sliding:
        """Return how the window moves over an input of `size`, which is (height, width), for gcrt's own layers."""
        if self.is_global_pooling:
            require(not self.pad_stride_info.has_padding(), "global pooling takes no padding; give a pool_size")
            return Sliding.of(size)
        sliding = self.pad_stride_info.sliding(self.pool_size)
        always_meets_input = all(max(a, b) < k for a, b, k in zip(sliding.before, sliding.after, sliding.window))
        require(
            self.counts_padding or always_meets_input,
            f"a window of {tuple(self.pool_size)} could hold nothing but the padding of {self.pad_stride_info}; "
            "make the padding smaller than the window",
        )
        # A window larger than the padded input still gives one output, from all that it covers.
        reaching = zip(size, sliding.window, sliding.before, sliding.after)
        return replace(sliding, window=tuple(min(k, n + before + after) for n, k, before, after in reaching))


class NormalizationLayerInfo(_Value):
    """The description of a local response normalisation, `x / (kappa + scale_coeff() * S) ** beta`.

    S is the sum of the squares in a window of `norm_size` around x, along the axes that `type` names.
    """

    def __init__(
        self,
        type: NormType,
        norm_size: int = 5,
        alpha: float = 0.0001,
        beta: float = 0.5,
        kappa: float = 1.0,
        is_scaled: bool = True,
    ) -> None:
        self._type = require_kind(type, NormType, "type")
        self._norm_size = require_whole(norm_size, "norm_size", 1)
        self._alpha = require_finite(alpha, "alpha")
        self._beta = require_finite(beta, "beta")
        self._kappa = require_finite(kappa, "kappa")
        self._is_scaled = bool(is_scaled)

    def type(self) -> NormType:
        """Return along which axes the window lies."""
        return self._type

    def norm_size(self) -> int:
        """Return the window's side."""
        return self._norm_size

    def alpha(self) -> float:
        """Return the weight of the sum of squares, before any scaling."""
        return self._alpha

    def beta(self) -> float:
        """Return the exponent."""
        return self._beta

    def kappa(self) -> float:
        """Return the constant that is added to the weighted sum."""
        return self._kappa

    def is_scaled(self) -> bool:
        """Return whether `alpha` is divided by the number of elements in the window."""
        return self._is_scaled

    def is_cross_map(self) -> bool:
        """Return whether the window lies across channels."""
        return self._type is NormType.CROSS_MAP

    def is_in_map(self) -> bool:
        """Return whether the window lies within one plane."""
        return not self.is_cross_map()

    def scale_coeff(self) -> float:
        """Return `alpha`, divided by the number of elements in the window if `is_scaled`."""
        elements = self._norm_size**2 if self._type is NormType.IN_MAP_2D else self._norm_size
        return self._alpha / elements if self._is_scaled else self._alpha

    def as_operator(self, channels_last: bool) -> ops.LRN:
        """Return gcrt's own operator for this normalisation of feature maps with four axes."""
        require(self._norm_size % 2, f"norm_size is {self._norm_size}; it must be odd, so that the window has a centre")
        channels, height, width = (3, 1, 2) if channels_last else (1, 2, 3)
        axes = {NormType.IN_MAP_1D: (width,), NormType.IN_MAP_2D: (height, width), NormType.CROSS_MAP: (channels,)}
        return ops.LRN(axes[self._type], self._norm_size, self.scale_coeff(), self._beta, self._kappa)


@dataclass
class FullyConnectedLayerInfo:
    """The options of a `GCFullyConnectedLayer`.

    Weights are (outputs, inputs) if `transpose_weights and not are_weights_reshaped`, and otherwise (inputs, outputs).
    They expect a feature map to be flattened in the order of `weights_trained_layout`. `retain_internal_weights` keeps
    the weights tensor of the previous `configure`. `fp_mixed_precision` asks for float32 sums, which they always are.
    """

    weights_trained_layout: DataLayout = DataLayout.NCHW
    transpose_weights: bool = True
    are_weights_reshaped: bool = False
    retain_internal_weights: bool = False
    fp_mixed_precision: bool = False
    activation_info: ActivationLayerInfo = field(default_factory=ActivationLayerInfo)

    def set_weights_trained_layout(self, layout: DataLayout) -> "FullyConnectedLayerInfo":
        """Set `weights_trained_layout`, and return this description."""
        self.weights_trained_layout = layout
        return self

    def set_transpose_weights(self, should_transpose_weights: bool) -> "FullyConnectedLayerInfo":
        """Set `transpose_weights`, and return this description."""
        self.transpose_weights = should_transpose_weights
        return self


class GEMMInfo(_Value):
    """The options of a `GCGEMM` or a `GCGEMMLowpMatrixMultiplyCore`."""

    def __init__(
        self,
        is_a_reshaped: bool = False,
        is_b_reshaped: bool = False,
        reshape_b_only_on_first_run: bool = True,
        *,
        activation_info: ActivationLayerInfo | None = None,
    ) -> None:
        self._is_a_reshaped = bool(is_a_reshaped)
        self._is_b_reshaped = bool(is_b_reshaped)
        self._reshape_b_only_on_first_run = bool(reshape_b_only_on_first_run)
        self._activation_info = activation_info or ActivationLayerInfo()

    def is_a_reshaped(self) -> bool:
        """Return whether A is flagged as interleaved already, which the functions refuse."""
        return self._is_a_reshaped

    def is_b_reshaped(self) -> bool:
        """Return whether B is flagged as transposed already, which the functions refuse."""
        return self._is_b_reshaped

    def reshape_b_only_on_first_run(self) -> bool:
        """Return whether B seldom changes, so that a packed copy of it pays. Later writes to B count either way."""
        return self._reshape_b_only_on_first_run

    def activation_info(self) -> ActivationLayerInfo:
        """Return the activation that is applied to the result."""
        return self._activation_info


class WeightsInfo(_Value):
    """The description of a `GCConvolutionLayer`'s weights. A size of 0 is left open."""

    def __init__(
        self,
        are_reshaped: bool = False,
        kernel_width: int = 0,
        kernel_height: int = 0,
        num_kernels: int = 0,
        retain_internal_weights: bool = False,
    ) -> None:
        self._are_reshaped = bool(are_reshaped)
        self._retain_internal_weights = bool(retain_internal_weights)
        self._kernel_size = (require_whole(kernel_width, "kernel_width"), require_whole(kernel_height, "kernel_height"))
        self._num_kernels = require_whole(num_kernels, "num_kernels")

    def are_reshaped(self) -> bool:
        """Return whether the weights are the matrix that `GCConvolutionLayerReshapeWeights` writes."""
        return self._are_reshaped

    def kernel_size(self) -> tuple[int, int]:
        """Return the window's width and height."""
        return self._kernel_size

    def num_kernels(self) -> int:
        """Return the number of output channels."""
        return self._num_kernels

    def retain_internal_weights(self) -> bool:
        """Return whether a function keeps the weights tensor of its previous `configure`."""
        return self._retain_internal_weights


@dataclass
class ScaleKernelInfo:
    """The options of a `GCScale`.

    Bilinear interpolation reads `constant_border_value` beyond the edges under a `CONSTANT` border, and otherwise
    repeats them. `align_corners` makes the corner pixels of both images meet; it needs `SamplingPolicy.TOP_LEFT`, and
    does not go with `AREA`. `use_padding` permits the use of padding, which is never needed. An `UNKNOWN` layout means
    the input's own.
    """

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode = BorderMode.UNDEFINED
    constant_border_value: float = 0
    sampling_policy: SamplingPolicy = SamplingPolicy.CENTER
    use_padding: bool = True
    align_corners: bool = False
    data_layout: DataLayout = DataLayout.UNKNOWN

    def __post_init__(self) -> None:
        require_kind(self.interpolation_policy, InterpolationPolicy, "interpolation_policy")
        require_kind(self.border_mode, BorderMode, "border_mode")
        require_kind(self.sampling_policy, SamplingPolicy, "sampling_policy")
        require_kind(self.data_layout, DataLayout, "data_layout")
