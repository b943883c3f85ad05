"""Post-training quantization: from a float32 ONNX model and some inputs to a standard int8 QDQ model."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm

from ..core.errors import require
from ..importers.formats import ModelSource
from ..model import Model
from ..runtime.scheduler import GCScheduler
from .calibration import calibrate
from .float_model import FloatModel
from .qdq import choose_activations, write_qdq
from .samples import Samples

__all__ = ["Agreement", "Samples", "agreement", "quantize_model"]


def quantize_model(
    source: ModelSource,
    samples: Iterable[Any],
    *,
    keep_float32: Collection[str] = (),
    scheduler: GCScheduler | None = None,
) -> bytes:
    """The bytes of the QDQ model. Each sample is what `Model.run` takes; they run once each, on the GPU.

    The nodes named in `keep_float32` keep their float weights, and read their inputs unquantized.
    """
    model = FloatModel(source, keep_float32)
    activations = choose_activations(model)
    return write_qdq(
        model, activations, calibrate(model, list(dict.fromkeys(activations.values())), samples, scheduler)
    )


class Agreement(NamedTuple):
    """Of one output of two models, with one entry for each sample."""

    cosines: list[float]
    errors: list[float]  # relative L2


def agreement(model: Model, original: Model, samples: Iterable[Any]) -> dict[str, Agreement]:
    found = {info.name: Agreement([], []) for info in original.outputs}
    for sample in samples:
        results = model.run(sample)
        for name, result in original.run(sample).items():
            got, want = (np.ravel(array).astype(np.float64) for array in (results[name], result))
            require(got.shape == want.shape, f"the output {name!r} has {got.size} elements instead of {want.size}")
            got_norm, want_norm, distance, product = map(float, (norm(got), norm(want), norm(got - want), got @ want))
            norms = got_norm * want_norm
            found[name].cosines.append(product / norms if norms else float(not distance))
            found[name].errors.append(distance / want_norm if want_norm else np.inf if distance else 0.0)
    return found
