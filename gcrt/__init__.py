"""Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver."""

import importlib
from types import ModuleType

from . import graph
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
from .core.errors import DeviceError, ErrorCode, GCError, InvalidArgumentError, ShaderError, Status, UnsupportedError
from .functions import *  # noqa: F403
from .functions.ported import IGCKernel, enqueue
from .functions.vision import *  # noqa: F403
from .functions.window import Dimension, Window
from .importers.image_input import ImageInput
from .model import Model, Pending, load
from .runtime.border import BorderMode, BorderSize, PaddingSize
from .runtime.context import GCRuntimeContext
from .runtime.data_types import DataLayout, DataType, Format
from .runtime.kernel import GCKernel
from .runtime.library import GCKernelLibrary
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
from .runtime.quantization_info import QuantizationInfo, UniformQuantizationInfo
from .runtime.scheduler import GCScheduler
from .runtime.tensor import GCImage, GCSubTensor, GCTensor, GCTensorAllocator
from .runtime.tensor_info import TensorInfo
from .runtime.tensor_shape import Coordinates, TensorShape, ValidRegion
from .runtime.texture import GCTexture

_LOADED_ON_USE = ("compare", "litert", "onnx_backend", "ort", "quantize", "tune", "validate")  # they bring in parsers


def __getattr__(name: str) -> ModuleType:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'gcrt' has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
