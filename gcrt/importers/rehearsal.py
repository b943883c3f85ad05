"""Goes through a model with made-up data and no GPU, to find what is unsupported only at some shapes or types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ..compiled.config import GraphConfig
from ..compiled.declaration import TensorDescription
from ..compiler.passes import optimize
from ..compiler.size_limits import require_reasonable
from ..core.errors import InvalidArgumentError, blame
from ..core.symbols import Symbols
from ..core.types import Spec, storage_type
from ..executor.feeds import Described
from ..gl.limits import Device
from ..segments.routine import NeedsHost, Routine
from ..segments.tracing import Place, SegmentRun, Trace, trace
from ..segments.values import Data, Name, Value
from ..segments.walk import Walk
from .importer import Importer

_GUESSES = (32, 1)  # for a size that varies


def rehearse(importer: Importer) -> None:
    """Raise the error with which a run would refuse the model. An error that made-up data may cause is dropped."""
    if any(info.shape is None for info in importer.inputs):
        return
    is_static = all(info.is_static for info in importer.inputs)
    for guess in _GUESSES:
        routine = importer.routine()
        rehearsal = _Rehearsal(routine)
        try:
            feeds = {name: _made_up(_spec(info, guess)) for name, info in zip(routine.inputs, importer.inputs)}
            rehearsal.call(routine, feeds)
            return
        except InvalidArgumentError:
            if is_static and not rehearsal.has_guessed:
                raise


class _Rehearsal(Walk):
    """A walk through a model that builds each segment, and makes up its results in place of running it."""

    def __init__(self, model: Routine) -> None:
        self.has_guessed = False  # whether anything has depended on made-up values
        self._model = model

    def run_segment(
        self, routine: Routine, place: Place, values: Mapping[Name, Value]
    ) -> tuple[Trace, SegmentRun] | None:
        with suppress(NeedsHost):
            segment = trace(routine, place, self._watched(values), None, routine is self._model)
            for node in optimize(segment.graph, Device(), GraphConfig(use_fusion=False)).nodes():
                with blame(node.label):
                    for tensor in (*node.inputs, *node.outputs):
                        storage_type(tensor.dtype)
            self.has_guessed = True
            return segment, SegmentRun(
                values, Symbols().hints, [_made_up(tensor.spec) for tensor in segment.graph.outputs()]
            )
        self.has_guessed = True
        return None

    def concatenate(self, parts: Sequence[Data], axis: int, spec: Spec) -> Data:
        return _made_up(spec)

    def another_trip(self, trips: int) -> bool:
        return trips == 0

    def _watched(self, values: Mapping[Name, Value]) -> dict[Name, Value]:
        """Wrap the arrays, so that reading one sets `has_guessed`."""

        def read(array: np.ndarray) -> np.ndarray:
            self.has_guessed = True
            return array

        return {
            name: Described(value.shape, value.dtype, partial(read, value)) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
        }


def _spec(info: TensorDescription, guess: int) -> Spec:
    """Fill in an input's shape: an open batch is 1, and any other open size is `guess`."""
    sizes = []
    for axis, size in enumerate(info.shape or ()):
        made_up = guess if axis else 1
        sizes.append(size if isinstance(size, int) else made_up)
    return Spec(tuple(sizes), info.dtype)


def _made_up(spec: Spec) -> np.ndarray:
    require_reasonable(spec)
    return np.broadcast_to(np.ones((), spec.dtype), spec.shape)
