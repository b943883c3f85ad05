"""Neural networks and tensor kernels on any GPU with an OpenGL ES 3.1 driver.

Start with `gcrt.load`, which opens an ONNX or TFLite file as a `Model`. Importing gcrt opens no device.
"""

from lazy_loader import attach_stub as _attach_stub

__version__ = "0.3.0"

# `__init__.pyi` lists the public names, and each is imported on its first use. So pytest, which imports gcrt for its
# plugin, pays for none of them, and a model from the cache starts without the compiler and the parsers.
__getattr__, _, _names = _attach_stub(__name__, __file__)

# `from gcrt import *` leaves these modules out, as they are slow to import.
_TOOLS = {"compare", "litert", "onnx_backend", "ort", "quantize", "testing", "tune", "validate"}
__all__ = [name for name in _names if name not in _TOOLS]


def __dir__() -> list[str]:
    return [*_names, "__all__", "__version__"]
