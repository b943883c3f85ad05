"""`onnxruntime.backend`: ONNX's backend interface, over sessions."""

from typing import Any

import numpy as np

from .errors import check
from .session import InferenceSession


class OnnxRuntimeBackendRep:
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **engine_options: object) -> list[np.ndarray]:
        """Runs the model on a list of inputs in the model's order, or on its only input."""
        names = [argument.name for argument in self._session.get_inputs()]
        arrays = inputs if isinstance(inputs, list) else [inputs]
        check(len(arrays) == len(names), f"got {len(arrays)} inputs, but the model takes {names}")
        return self._session.run(None, dict(zip(names, arrays)))


def supports_device(device: str) -> bool:
    return device in ("CPU", "GPU")


def is_compatible(model: Any, device: str | None = None, **engine_options: object) -> bool:
    return supports_device(device or "GPU")


def prepare(model: Any, device: str | None = None, **engine_options: object) -> OnnxRuntimeBackendRep:
    """Prepares a session, or anything that a session can load."""
    check(is_compatible(model, device), f"the device {device!r} is not 'CPU' or 'GPU'; choose one with GCRT_DEVICE")
    if isinstance(model, OnnxRuntimeBackendRep):
        return model
    return OnnxRuntimeBackendRep(model if isinstance(model, InferenceSession) else InferenceSession(model))


def run(model: Any, inputs: Any, device: str | None = None, **engine_options: object) -> list[np.ndarray]:
    return prepare(model, device).run(inputs)
