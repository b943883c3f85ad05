"""The names that `gcrt` offers besides those of `acl_names`."""

# ruff: noqa: F401
from .core.errors import DeviceError, ErrorCode, GCError, InvalidArgumentError, ShaderError, Status, UnsupportedError
from .inputs.frame import Frame
from .inputs.image_input import ImageInput
from .launcher.installing import install
from .model import Model, Pending, load
from .runtime.border import BorderMode, BorderSize, PaddingSize
from .runtime.context import GCRuntimeContext
from .runtime.data_types import DataLayout, DataType, Format
from .runtime.kernel import GCKernel
from .runtime.library import GCKernelLibrary
from .runtime.quantization_info import QuantizationInfo, UniformQuantizationInfo
from .runtime.scheduler import GCScheduler
from .runtime.tensor import GCImage, GCSubTensor, GCTensor, GCTensorAllocator
from .runtime.tensor_info import TensorInfo
from .runtime.tensor_shape import Coordinates, TensorShape, ValidRegion
from .runtime.texture import GCTexture
