"""gcrt behind the `onnx.backend` interface: `prepare`, `run_model`, `run_node` and `supports_device`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .core.errors import GCError, require
from .importers.formats import open_model
from .model import Model, load

__all__ = ["GCBackend", "GCBackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class GCBackendRep(base.BackendRep):
    """A prepared model, which `prepare` returns. Its attribute `model` is the `gcrt.Model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [info.name for info in model.outputs])

    def run(self, inputs: Any, **options: Any) -> tuple[np.ndarray, ...]:
        """Runs the model, and returns its outputs in a tuple that can also be indexed by name.

        `inputs` is a list in the model's order, a dict by name, or one array.
        """
        require(not options, f"run takes no options, not {list(options)}")
        if isinstance(inputs, list | tuple):
            names = [info.name for info in self.model.inputs]
            require(len(inputs) == len(names), f"got {len(inputs)} inputs, but the model takes {names}")
            inputs = dict(zip(names, inputs))
        results = self.model.run(inputs)
        return self._outputs(*(results[info.name] for info in self.model.outputs))


class GCBackend(base.Backend):
    """gcrt as an `onnx.backend.base.Backend`. The module offers its methods as plain functions too."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Returns whether `device` is "CPU" or "GPU". Both run on the GPU, which GCRT_DEVICE chooses."""
        return device.upper().split(":")[0] in ("CPU", "GPU")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """Returns whether gcrt has every operator that the model needs. This opens no device."""
        try:
            open_model(model.SerializeToString()).require_supported()
        except GCError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> GCBackendRep:
        """Loads the model. `options` go to `gcrt.load`, except the tolerances that ONNX's test runner adds."""
        require(
            cls.supports_device(device), f"the device {device!r} is not 'CPU' or 'GPU'; choose one with GCRT_DEVICE"
        )
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return GCBackendRep(load(model, **options))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
    ) -> tuple[np.ndarray, ...]:
        """Prepares a model and runs it once, on `inputs` as for `GCBackendRep.run`."""
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[np.ndarray, ...]:
        """Runs one node, on `inputs` as for `GCBackendRep.run`. The option `opset_version` defaults to the newest."""
        feeds = _feeds(node, inputs)
        helper = onnx.helper
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.run_model(model, feeds, device, **options)


def _feeds(node: onnx.NodeProto, inputs: Any) -> dict[str, np.ndarray]:
    """Returns the inputs by name. If the node reads an input twice, a list may hold it once or twice."""
    names = [name for name in node.input if name]
    if isinstance(inputs, Mapping):
        require(all(name in inputs for name in names), f"got the inputs {list(inputs)}, but the node takes {names}")
        return {name: np.asarray(inputs[name]) for name in names}
    values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
    if len(values) != len(names):
        names = list(dict.fromkeys(names))
    require(len(values) == len(names), f"got {len(values)} inputs, but the node takes {names}")
    return dict(zip(names, map(np.asarray, values)))


is_compatible = GCBackend.is_compatible
prepare = GCBackend.prepare
run_model = GCBackend.run_model
run_node = GCBackend.run_node
supports_device = GCBackend.supports_device
