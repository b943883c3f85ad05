"""Checks that a rewritten float model is still the same network, by running both on one input."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..compiled.declaration import TensorDescription
from ..core.errors import GCError, InvalidArgumentError, UnsupportedError, printable
from ..inputs.files import sample_inputs
from ..inputs.model_files import ModelSource
from ..model import Model, load
from ..runtime.scheduler import GCScheduler

_TOLERANCE = 2e-3  # of a tensor's largest value
_OPEN_SIZES = (64, 224, 1, 16000)  # tried in turn: most networks take the first, and sound may need the last
_MAX_NOISE = 1 << 24  # elements of an input with such sizes


def require_same(
    before: ModelSource,
    after: ModelSource,
    names: Sequence[str],
    sample: object,
    change: str,
    scheduler: GCScheduler | None,
) -> None:
    """Require the tensors `names` to agree on `sample`, or on noise if that is None. `change` names the rewriting."""
    with load(before, outputs=names, seed=0, scheduler=scheduler) as model:
        if sample is None:
            sample, wanted = _run_on_noise(model, change)
        else:
            wanted = model.run(sample)
    advice = "export it again with a later opset, or with its batch norms folded"
    try:
        with load(after, outputs=names, seed=0, scheduler=scheduler) as model:
            results = model.run(sample)
    except (InvalidArgumentError, UnsupportedError) as error:
        raise UnsupportedError(f"{change} breaks the model ({error}); {advice}") from None
    for name in names:
        if not _is_close(results[name], wanted[name]):
            raise UnsupportedError(printable(f"{change} changes the model's tensor {name!r}; {advice}"))


def _is_close(got: np.ndarray, want: np.ndarray) -> bool:
    if got.shape != want.shape or want.dtype.kind != "f":
        return np.array_equal(got, want)
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got, want, rtol=0, atol=_TOLERANCE * largest, equal_nan=True)


def _run_on_noise(model: Model, change: str) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Try noise of several sizes, and return the first that the model takes, with the results."""
    reason = "its inputs' sizes are unknown"
    for inputs in _with_guessed_sizes(model.inputs):
        try:
            noise = sample_inputs(inputs)
            return noise, model.run(noise)
        except GCError as error:
            reason = str(error)
    raise InvalidArgumentError(
        f"{change} must be checked, and the model does not run on noise ({reason}); give one sample of its inputs"
    )


def _with_guessed_sizes(inputs: Sequence[TensorDescription]) -> Iterator[list[TensorDescription]]:
    for size in _OPEN_SIZES:
        shapes = [_guess_shape(info.shape or (), size) for info in inputs]
        if all(info.is_static or math.prod(shape) <= _MAX_NOISE for info, shape in zip(inputs, shapes)):
            yield [replace(info, shape=shape) for info, shape in zip(inputs, shapes)]


def _guess_shape(declared: Sequence[int | str | None], size: int) -> tuple[int, ...]:
    """Fill in open sizes. A batch is 1, and a decoder has no past yet, so that its mask is as long as its tokens."""

    def guess(axis: int, extent: int | str | None) -> int:
        if isinstance(extent, int):
            return extent
        if extent and extent.startswith("past") and "+" not in extent:
            return 0
        return 1 if axis == 0 and len(declared) > 1 else size

    return tuple(guess(axis, extent) for axis, extent in enumerate(declared))
