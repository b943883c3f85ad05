"""Providers and places. Every provider means gcrt's GPU, and so does every kind of device but "cpu"."""

from dataclasses import dataclass, field
from enum import IntEnum

from .errors import check

PROVIDER = "GcrtExecutionProvider"
PROVIDERS = (PROVIDER, "CPUExecutionProvider")  # applications look for the second
HOST = "cpu"


class OrtHardwareDeviceType(IntEnum):
    """The kind of an `OrtHardwareDevice`."""

    CPU = 0
    GPU = 1
    NPU = 2


class OrtMemoryInfoDeviceType(IntEnum):
    """The kind of device that some memory is on."""

    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceMemoryType(IntEnum):
    """Whether the host can reach a device's memory."""

    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtDeviceVendorId(IntEnum):
    """The PCI numbers of devices' makers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtAllocatorType(IntEnum):
    """onnxruntime's kinds of allocator, which gcrt does not use."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    """onnxruntime's roles of memory, which gcrt does not use."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


_Kind = OrtMemoryInfoDeviceType
_KINDS = {HOST: _Kind.CPU, "npu": _Kind.NPU, "cann": _Kind.NPU}
_KINDS |= dict.fromkeys(("gpu", "cuda", "dml", "webgpu"), _Kind.GPU)


def place(device_type: str) -> str:
    """Returns the name of a kind of device in lower case, and refuses an unknown one."""
    name = device_type.lower()
    check(name in _KINDS, f"the device type {device_type!r} is unknown; give 'cpu', or 'gpu' to stay on the GPU")
    return name


@dataclass(frozen=True)
class OrtDevice:
    """A description of a device. It only keeps what it was made with."""

    _kind: int
    _memory: int = OrtDeviceMemoryType.DEFAULT
    _number: int = 0
    _vendor: int = OrtDeviceVendorId.NONE

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        """Returns the description of a device type such as "cpu" or "cuda"."""
        return OrtDevice(_KINDS[place(ort_device_name)], OrtDeviceMemoryType.DEFAULT, device_id, max(vendor_id, 0))

    def device_type(self) -> int:
        return self._kind

    def device_mem_type(self) -> int:
        return self._memory

    def device_id(self) -> int:
        return self._number

    def device_vendor_id(self) -> int:
        return self._vendor


@dataclass(frozen=True)
class OrtMemoryInfo:
    """A description of memory. Any `name` but "Cpu" means gcrt's GPU."""

    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = OrtDeviceVendorId.NONE


@dataclass(frozen=True)
class OrtHardwareDevice:
    """A description of a piece of hardware, which is always a GPU."""

    type: OrtHardwareDeviceType = OrtHardwareDeviceType.GPU
    vendor: str = ""
    vendor_id: int = OrtDeviceVendorId.NONE
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider with its device, as `get_ep_devices` lists them."""

    ep_name: str = PROVIDER
    ep_vendor: str = "gcrt"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)
