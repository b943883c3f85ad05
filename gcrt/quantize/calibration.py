"""Measures the range of each activation. The GPU reduces each to two numbers, and only those come back."""

import math
from collections.abc import Iterable, Sequence

from onnx import TensorProto, helper

from ..core.errors import require
from ..model import load
from ..runtime.scheduler import GCScheduler
from .float_model import FloatModel

Range = tuple[float, float]


def calibrate(
    model: FloatModel, names: Sequence[str], samples: Iterable[object], scheduler: GCScheduler | None
) -> dict[str, Range]:
    """Return the range of each of the tensors `names` over the samples, widened to include 0, which padding needs."""
    probes = [
        helper.make_node(op_type, [name], [model.new_name(f"{name}_{op_type}")], keepdims=0)
        for name in names
        for op_type in ("ReduceMin", "ReduceMax")
    ]
    outputs = [helper.make_tensor_value_info(probe.output[0], TensorProto.FLOAT, ()) for probe in probes]
    ranges = dict.fromkeys(names, (0.0, 0.0))
    number = 0
    with load(model.serialize([*model.nodes, *probes], model.inputs, outputs), scheduler=scheduler) as probed:
        for number, sample in enumerate(samples, 1):
            values = [float(value) for value in probed.run(sample).values()]
            for name, low, high in zip(names, values[::2], values[1::2]):
                if low > high:  # the tensor is empty, as after a detector has found nothing
                    continue
                require(
                    math.isfinite(high - low),
                    f"on sample {number} the tensor {name!r} holds NaN or infinity; leave out or mend that sample",
                )
                ranges[name] = min(ranges[name][0], low), max(ranges[name][1], high)
    require(number, "there are no samples; give some inputs like those that the model will see")
    return ranges
