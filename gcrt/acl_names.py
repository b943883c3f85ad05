"""The functions and value types that gcrt takes over from the Arm Compute Library. `gcrt` loads them on first use."""

from .acl.host_quantization import (
    RoundingPolicy,
    dequantize,
    dequantize_qasymm8,
    dequantize_qasymm8_signed,
    dequantize_qasymm16,
    dequantize_qsymm8,
    dequantize_qsymm8_per_channel,
    dequantize_qsymm16,
    quantize_qasymm8,
    quantize_qasymm8_signed,
    quantize_qasymm16,
    quantize_qsymm8,
    quantize_qsymm8_per_channel,
    quantize_qsymm16,
)
from .acl.layer_info import (
    ActivationFunction,
    ActivationLayerInfo,
    ConvertPolicy,
    ConvolutionMethod,
    DimensionRoundingType,
    FullyConnectedLayerInfo,
    GEMMInfo,
    InterpolationPolicy,
    NormalizationLayerInfo,
    NormType,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    SamplingPolicy,
    ScaleKernelInfo,
    Size2D,
    WeightsInfo,
    scaled_dimensions,
)
from .acl.vision_info import (
    ROI,
    SCALE_PYRAMID_HALF,
    Channel,
    Coordinates2D,
    DetectionWindow,
    HOGInfo,
    HOGNormType,
    KeyPoint,
    MagnitudeType,
    MatrixPattern,
    NonLinearFilterFunction,
    PhaseType,
    PyramidInfo,
    ReductionOperation,
    ROIPoolingLayerInfo,
    Termination,
    ThresholdKernelInfo,
    ThresholdType,
)
from .functions import *  # noqa: F403
from .functions.ported import IGCKernel, enqueue
from .functions.vision import *  # noqa: F403
from .functions.window import Dimension, Window
from .runtime.memory import (
    BlobInfo,
    BlobLifetimeManager,
    BlobMemoryPool,
    GCBufferAllocator,
    MappingType,
    MemoryGroup,
    MemoryGroupResourceScope,
    MemoryManagerOnDemand,
    PoolManager,
)
