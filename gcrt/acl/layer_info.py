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
    WRAP = 0
    SATURATE = 1


class ConvolutionMethod(Enum):
    """By default gcrt takes Winograd's method where it pays. GEMM and DIRECT both mean plain sums of products."""

    DEFAULT = auto()
    GEMM = auto()
    DIRECT = auto()
    WINOGRAD = auto()

    @property
    def winograd(self) -> bool | None:
        """As `ops.Conv` takes it."""
        return None if self is ConvolutionMethod.DEFAULT else self is ConvolutionMethod.WINOGRAD


class DimensionRoundingType(Enum):
    FLOOR = 0
    CEIL = 1


class InterpolationPolicy(Enum):
    NEAREST_NEIGHBOR = 0
    BILINEAR = 1
    AREA = 2


class NormType(Enum):
    IN_MAP_1D = 0
    IN_MAP_2D = 1
    CROSS_MAP = 2


class PoolingType(Enum):
    MAX = 0
    AVG = 1
    L2 = 2


class SamplingPolicy(Enum):
    CENTER = 0
    TOP_LEFT = 1


class Size2D(NamedTuple):
    """Any (width, height) tuple serves as well."""

    width: int = 0
    height: int = 0

    @staticmethod
    def of(size: Any, name: str) -> "Size2D":
        """From a pair, or from one number for both."""
        pair = tuple(size) if isinstance(size, tuple | list) else (size, size)
        require(len(pair) == 2, f"{name} is {size!r}; give a number or (width, height)")
        return Size2D(*(require_whole(extent, name, 1) for extent in pair))


class _Value:
    """ACL reads these classes through getters, so their fields are private; they compare and print by value."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = (f"{name[1:]}={getattr(value, 'name', value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(fields)})"


class ActivationLayerInfo(_Value):
    """With no arguments, no activation. In the bounded kinds `a` is the upper bound and `b` the lower."""

    ActivationFunction = ActivationFunction

    def __init__(self, f: Any = None, a: float = 0.0, b: float = 0.0) -> None:
        self._enabled = f is not None
        self._activation = require_kind(f, ActivationFunction, "f") if self._enabled else ActivationFunction.IDENTITY
        for name, value in (("a", a), ("b", b)):
            require(isinstance(value, numbers.Real) and not math.isnan(value), f"{name} is {value!r}; give a number")
        self._a = float(a)
        self._b = float(b)

    def activation(self) -> Any:
        return self._activation

    def a(self) -> float:
        return self._a

    def b(self) -> float:
        return self._b

    def enabled(self) -> bool:
        return self._enabled

    def as_layer(self) -> Activation:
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
    """`(stride_x, stride_y, pad_x, pad_y, round)` or `(stride_x, stride_y, left, right, top, bottom, round)`."""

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
        return self._stride

    def pad(self) -> tuple[int, int]:
        require(self.padding_is_symmetric(), "the padding is not symmetric; read it with pad_left() and its kin")
        return self._pad_left, self._pad_top

    def pad_left(self) -> int:
        return self._pad_left

    def pad_right(self) -> int:
        return self._pad_right

    def pad_top(self) -> int:
        return self._pad_top

    def pad_bottom(self) -> int:
        return self._pad_bottom

    def round(self) -> DimensionRoundingType:
        return self._round

    def has_padding(self) -> bool:
        return any((self._pad_left, self._pad_right, self._pad_top, self._pad_bottom))

    def padding_is_symmetric(self) -> bool:
        return (self._pad_left, self._pad_top) == (self._pad_right, self._pad_bottom)

    def sliding(self, size: tuple[int, int], dilation: tuple[int, int] = (1, 1)) -> Sliding:
        """How a window of `size` moves. Both arguments are (x, y); the result is in NumPy order."""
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
    """The width and height that a convolution or a pooling gives."""
    info = require_kind(pad_stride_info, PadStrideInfo, "pad_stride_info")
    rows, columns = info.sliding((kernel_width, kernel_height), dilation).output((height, width))
    return columns, rows


@dataclass
class PoolingLayerInfo:
    """`PoolingLayerInfo(pool_type, data_layout)` pools globally. An UNKNOWN layout means the input's own."""

    pool_type: PoolingType = PoolingType.MAX
    pool_size: Any = None  # a number or (width, height); kept as a Size2D
    data_layout: DataLayout = DataLayout.UNKNOWN
    pad_stride_info: PadStrideInfo = field(default_factory=PadStrideInfo)
    exclude_padding: bool = False
    fp_mixed_precision: bool = False  # asks for float32 sums, which they always are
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
        kinds: dict[PoolingType, Pooling] = {PoolingType.MAX: "max", PoolingType.AVG: "mean", PoolingType.L2: "l2"}
        return kinds[self.pool_type]

    @property
    def counts_padding(self) -> bool:
        return self.pool_type is not PoolingType.MAX and not self.exclude_padding

    def sliding(self, size: Shape) -> Sliding:
        """How the window moves over an input of `size`, (height, width)."""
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
    """x / (kappa + scale_coeff() * S) ** beta, where S sums the squares in a window of `norm_size`."""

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
        return self._type

    def norm_size(self) -> int:
        return self._norm_size

    def alpha(self) -> float:
        return self._alpha

    def beta(self) -> float:
        return self._beta

    def kappa(self) -> float:
        return self._kappa

    def is_scaled(self) -> bool:
        return self._is_scaled

    def is_cross_map(self) -> bool:
        return self._type is NormType.CROSS_MAP

    def is_in_map(self) -> bool:
        return not self.is_cross_map()

    def scale_coeff(self) -> float:
        elements = self._norm_size**2 if self._type is NormType.IN_MAP_2D else self._norm_size
        return self._alpha / elements if self._is_scaled else self._alpha

    def as_operator(self, channels_last: bool) -> ops.LRN:
        """For feature maps of four axes."""
        require(self._norm_size % 2, f"norm_size is {self._norm_size}; it must be odd, so that the window has a centre")
        channels, height, width = (3, 1, 2) if channels_last else (1, 2, 3)
        axes = {NormType.IN_MAP_1D: (width,), NormType.IN_MAP_2D: (height, width), NormType.CROSS_MAP: (channels,)}
        return ops.LRN(axes[self._type], self._norm_size, self.scale_coeff(), self._beta, self._kappa)


@dataclass
class FullyConnectedLayerInfo:
    """Weights are (outputs, inputs) if `transpose_weights and not are_weights_reshaped`, else (inputs, outputs)."""

    weights_trained_layout: DataLayout = DataLayout.NCHW  # the order in which they expect a feature map flattened
    transpose_weights: bool = True
    are_weights_reshaped: bool = False
    retain_internal_weights: bool = False
    fp_mixed_precision: bool = False  # asks for float32 sums, which they always are
    activation_info: ActivationLayerInfo = field(default_factory=ActivationLayerInfo)

    def set_weights_trained_layout(self, layout: DataLayout) -> "FullyConnectedLayerInfo":
        self.weights_trained_layout = layout
        return self

    def set_transpose_weights(self, should_transpose_weights: bool) -> "FullyConnectedLayerInfo":
        self.transpose_weights = should_transpose_weights
        return self


class GEMMInfo(_Value):
    """`reshape_b_only_on_first_run` says that B seldom changes, so that a repacked copy of it pays."""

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
        return self._is_a_reshaped

    def is_b_reshaped(self) -> bool:
        return self._is_b_reshaped

    def reshape_b_only_on_first_run(self) -> bool:
        return self._reshape_b_only_on_first_run

    def activation_info(self) -> ActivationLayerInfo:
        return self._activation_info


class WeightsInfo(_Value):
    """With `are_reshaped`, the weights are the matrix that `GCConvolutionLayerReshapeWeights` writes."""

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
        return self._are_reshaped

    def kernel_size(self) -> tuple[int, int]:
        return self._kernel_size

    def num_kernels(self) -> int:
        return self._num_kernels

    def retain_internal_weights(self) -> bool:
        return self._retain_internal_weights


@dataclass
class ScaleKernelInfo:
    """An UNKNOWN layout means the input's own."""

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode = BorderMode.UNDEFINED
    constant_border_value: float = 0
    sampling_policy: SamplingPolicy = SamplingPolicy.CENTER
    use_padding: bool = True  # permits the use of padding, which is never needed
    align_corners: bool = False
    data_layout: DataLayout = DataLayout.UNKNOWN

    def __post_init__(self) -> None:
        require_kind(self.interpolation_policy, InterpolationPolicy, "interpolation_policy")
        require_kind(self.border_mode, BorderMode, "border_mode")
        require_kind(self.sampling_policy, SamplingPolicy, "sampling_policy")
        require_kind(self.data_layout, DataLayout, "data_layout")
