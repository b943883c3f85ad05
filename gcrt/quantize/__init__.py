"""Post-training quantization of float32 ONNX models.

The result is a standard QDQ model: its float operators stand between QuantizeLinear and DequantizeLinear nodes.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, islice
from os import PathLike
from typing import Literal, NamedTuple

import numpy as np
from numpy.linalg import norm

from ..core.errors import require
from ..inputs.model_files import ModelSource
from ..model import Model
from ..runtime.scheduler import GCScheduler
from .calibration import calibrate
from .float_model import BLOCK_OPSET, OPSET, FloatModel
from .qdq import choose_activations, require_weights, write_qdq
from .samples import Samples

__all__ = ["Agreement", "Samples", "agreement", "quantize_model"]


def quantize_model(
    source: ModelSource,
    samples: Iterable[object] | None = None,
    *,
    weights: Literal["int8", "int4"] | None = None,
    keep_float32: Collection[str] = (),
    scheduler: GCScheduler | None = None,
) -> bytes:
    """Quantize a float32 ONNX model, and return the bytes of the new file.

    - `source` is the model, in any form that `gcrt.load` takes.
    - `samples` is an iterable of what `Model.run` takes, such as a `Samples`. The model runs on each, and an
      activation's range is its least and greatest value over them. Weights and activations become int8.
    - `weights` quantizes only the weights, and needs no samples. With "int4", matrices and embedding tables get a scale
      and a zero point for each 32 weights, and convolutions get int8.
    - `keep_float32` names nodes that keep their float weights and read their inputs unquantized.
    - `scheduler` chooses the GPU that runs the model.

    The model is first brought to opset 13 (21 for int4) if it is older, with its functions inlined and its batch norms
    folded. That version is run beside the original, on the first sample or else on noise. If the two differ,
    `UnsupportedError` is raised. A model that does not run on noise therefore needs one sample, even with `weights`.
    """
    require(weights in (None, "int8", "int4"), f"weights is {weights!r}; choose int8 or int4")
    require(samples is not None or weights, "give samples to calibrate on, or weights= to need none")
    require(
        not isinstance(samples, str | PathLike | Mapping),
        f"samples is a {type(samples).__name__}; give a list of inputs, or for files Samples(path, model.inputs)",
    )
    remaining = iter(() if samples is None else samples)
    first = list(islice(remaining, 1))
    opset = BLOCK_OPSET if weights == "int4" else OPSET
    model = FloatModel(source, keep_float32, opset, first[0] if first else None, scheduler)
    require_weights(model)
    if weights:
        return write_qdq(model, {}, {}, 4 if weights == "int4" else 8)
    activations = choose_activations(model)
    measured = list(dict.fromkeys(activations.values()))
    ranges = calibrate(model, measured, chain(first, remaining), scheduler) if activations else {}
    return write_qdq(model, activations, ranges)


class Agreement(NamedTuple):
    """How closely one output of a model agrees with the original's, sample by sample.

    `cosines` holds the cosine similarities, and `errors` the relative L2 errors. An output's size may depend on data. A
    sample on which the sizes differ appears only in `other_sizes`, as the number of elements in the model and in the
    original.
    """

    cosines: list[float]
    errors: list[float]
    other_sizes: list[tuple[int, int]]


def agreement(model: Model, original: Model, samples: Iterable[object]) -> dict[str, Agreement]:
    """Run `model` and `original` on each of the `samples`, and return an `Agreement` for each output by name."""
    found = {info.name: Agreement([], [], []) for info in original.outputs}
    for sample in samples:
        results = model.run(sample)
        for name, result in original.run(sample).items():
            got, want = (np.ravel(array).astype(np.float64) for array in (results[name], result))
            if got.size != want.size:
                found[name].other_sizes.append((got.size, want.size))
                continue
            found[name].cosines.append(_cosine(got, want))
            found[name].errors.append(_relative_error(got, want))
    return found


def _cosine(got: np.ndarray, want: np.ndarray) -> float:
    """Return the cosine similarity. With a vector of zeros it is 1 if the other is zeros too, and else 0."""
    norms = norm(got) * norm(want)
    return float(got @ want / norms) if norms else float(np.array_equal(got, want))


def _relative_error(got: np.ndarray, want: np.ndarray) -> float:
    distance, size = float(norm(got - want)), float(norm(want))
    if size:
        return distance / size
    return np.inf if distance else 0.0
