"""Going through a routine, segment by segment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from ..compiler.nodes import evaluate
from ..compiler.ops import Concat
from ..core.errors import InvalidArgumentError, require
from ..core.types import Shape, Spec, normalize_axis
from ..executor.feeds import Held
from .routine import Routine, require_few_trips
from .tracing import Carried, Place, SegmentRun, Trace
from .values import Constant, Data, Known, Name, Value


class Walk(ABC):
    """The `Host` of interpreted nodes. A subclass says how a segment runs, and how data moves."""

    @abstractmethod
    def run_segment(
        self, routine: Routine, place: Place, values: Mapping[Name, Value]
    ) -> tuple[Trace, SegmentRun] | None:
        """Run the segment at `place`, or return None if the node there must be interpreted.

        The model's last segment is left to the subclass to finish.
        """

    @abstractmethod
    def concatenate(self, parts: Sequence[Data], axis: int, spec: Spec) -> Data:
        """Join the parts into a result of `spec`."""

    def call(self, routine: Routine, values: Mapping[Name, Value]) -> list[Value]:
        values = dict(values)
        place = Place()
        while True:
            if segment := self.run_segment(routine, place, values):
                trace, run = segment
                if trace.is_last:
                    return []
                values |= {name: export(run) for name, export in trace.exports.items()}
                place = trace.end
                if place.node == len(routine.flows):
                    return [values[name] for name in routine.outputs]
            else:
                values.update(zip(routine.flows[place.node].writes, routine.interpret(place.node, values, self)))
                place = Place(place.node + 1)
            values = {name: value for name, value in values.items() if _last_read(routine, name) >= place.node}

    def read(self, value: Value) -> np.ndarray:
        return np.asarray(self._data(value))

    def as_data(self, value: Value) -> Value:
        if isinstance(value, Constant):
            return evaluate(value.tensor, {})
        return value.array if isinstance(value, Known) else value

    def shape(self, value: Value) -> Shape:
        return self._spec(value).shape

    def part(self, value: Value, axis: int, start: int, count: int | None) -> Value:
        data = self._data(value)
        shape = list(data.shape)
        shape[axis : axis + 1] = [] if count is None else [count]
        if isinstance(data, Held):
            layout = data.view.layout.slice(axis, start, 1 if count is None else count)
            assert layout
            return Held(data.view.laid_out(layout.squeeze(axis) if count is None else layout), data.dtype)
        return np.asarray(data).take(range(start, start + (1 if count is None else count)), axis).reshape(shape)

    def join(self, values: Sequence[Value], axis: int, new_axis: bool) -> Value:
        require(values, "the sequence is empty")
        parts = list(map(self._data, values))
        axis = normalize_axis(axis, len(parts[0].shape) + new_axis)
        if new_axis:
            parts = [_with_axis(part, axis) for part in parts]
        return self.concatenate(parts, axis, Concat(axis).infer(*map(self._spec, parts)))

    def another_trip(self, trips: int) -> bool:
        require_few_trips(trips + 1)
        return True

    def _data(self, value: Value) -> Data:
        data = self.as_data(value)
        if not isinstance(data, Data):
            raise InvalidArgumentError("a tensor is needed, not a sequence")
        return data

    def _spec(self, value: Value) -> Spec:
        tensor = value.tensor if isinstance(value, Constant) else self._data(value)
        return Spec(tensor.shape, tensor.dtype)


def _last_read(routine: Routine, name: Name) -> int:
    return name.node if isinstance(name, Carried) else routine.last_reads.get(name, -1)


def _with_axis(data: Data, axis: int) -> Data:
    if isinstance(data, Held):
        return Held(data.view.laid_out(data.view.layout.unsqueeze(axis)), data.dtype)
    return np.expand_dims(np.asarray(data), axis)
