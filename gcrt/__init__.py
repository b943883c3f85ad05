"""Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver."""

from . import graph
from .core.errors import DeviceError, ErrorCode, GCError, InvalidArgumentError, ShaderError, Status, UnsupportedError
from .core.shape import TensorShape
from .core.tensor_info import TensorInfo
from .core.types import DataLayout, DataType
from .functions import *  # noqa: F403
from .model import Model, load
from .runtime.kernel import GCKernel
from .runtime.library import GCKernelLibrary
from .runtime.scheduler import GCScheduler
from .runtime.tensor import GCTensor, GCTensorAllocator
