"""ACL's descriptions of products, normalisations and resizes, and the choices that they name."""

from dataclasses import dataclass, field
from enum import Enum, auto

from ..compiler import ops
from ..core.errors import require
from ..core.types import require_finite, require_kind, require_whole
from ..runtime.border import BorderMode
from ..runtime.data_types import DataLayout
from .activation_info import ActivationLayerInfo
from .description import Description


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


class SamplingPolicy(Enum):
    """Which point of a pixel stands for it in a resize: its centre, or its top left corner."""

    CENTER = 0
    TOP_LEFT = 1


class NormalizationLayerInfo(Description):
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


class GEMMInfo(Description):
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


class WeightsInfo(Description):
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
