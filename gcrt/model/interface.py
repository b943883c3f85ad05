"""What a model takes and gives, once some of its outputs feed some of its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..compiler.feeds import Feed, Held, checked_feed, fits, wrong_shape
from ..core.errors import InvalidArgumentError, require
from ..core.types import Shape
from ..importers.importer import Importer, TensorDescription

Pairs = dict[int, int]  # from the position of an output to that of the input which it feeds at the next run


class Interface:
    def __init__(self, importer: Importer, pairs: Pairs) -> None:
        self.inputs = importer.inputs
        self.pairs = pairs
        self.results = {index: info for index, info in enumerate(importer.outputs) if index not in pairs}
        self.aliases = importer.output_aliases
        self._input_aliases = importer.input_aliases
        self._outputs = importer.outputs
        self._frames = importer.frames  # whose shapes their formats judge
        self._taken = [
            replace(info, shape=None) if importer.is_resizable or info.name in self._frames else info
            for info in self.inputs
        ]
        self._accepted = {*(info.name for info in self.inputs), *importer.unused_inputs}
        self._required = [info.name for index, info in enumerate(self.inputs) if index not in pairs.values()]
        require(len(set(pairs.values())) == len(pairs), "state names one input twice; give each its own output")
        for index in pairs:
            info = importer.outputs[index]
            self.require_feeds_back(index, info.dtype, cast(Shape, info.shape) if info.is_static else None)

    def require_feeds_back(self, output: int, dtype: np.dtype | None, shape: Shape | None) -> None:
        """Raise unless a state output suits its input. None stands for what is not known yet."""

        def suits(info: TensorDescription) -> bool:
            return (dtype is None or dtype == info.dtype) and (shape is None or fits(shape, info))

        wanted = self.inputs[self.pairs[output]]
        if not suits(wanted):
            found = TensorDescription(self._outputs[output].name, shape, wanted.dtype if dtype is None else dtype)
            choices = [info.name for info in self.inputs if suits(info)]
            raise InvalidArgumentError(
                f"the state output {found} cannot feed the input {wanted}; "
                + (f"choose from {choices}" if choices else f"it suits none of the inputs: {self._listed()}")
            )

    def feeds(self, inputs: Any, state: Mapping[Any, Held]) -> list[Feed]:
        """One for each input: what the caller gives, or else its `state`, by position."""
        if self._input_aliases and isinstance(inputs, Mapping):
            renamed = {self._input_aliases.get(name, name): value for name, value in inputs.items()}
            require(len(renamed) == len(inputs), f"{list(inputs)} gives an input twice, under both of its names")
            inputs = renamed
        if not isinstance(inputs, Mapping):
            if len(self._required) != (inputs is not None):
                raise InvalidArgumentError(f"pass a dict with the model's inputs: {self._listed()}")
            inputs = dict.fromkeys(self._required, inputs)
        elif not self._accepted.issuperset(inputs) or not all(name in inputs for name in self._required):
            raise InvalidArgumentError(f"got the inputs {list(inputs)}, but the model takes: {self._listed()}")

        feeds: list[Feed] = []
        for index, info in enumerate(self.inputs):
            if info.name in inputs:
                feeds.append(_checked(inputs[info.name], self._taken[index]))
            elif index in state:
                feeds.append(state[index])
            else:
                require(info.is_static, f"the state {info} has no fixed shape; pass it once after load() or reset()")
                feeds.append(np.zeros(cast(Shape, info.shape), info.dtype))
        return feeds

    def with_resized_inputs(self, error: InvalidArgumentError, feeds: Sequence[Feed]) -> InvalidArgumentError:
        """If an input has another shape than the file declares, that is the likely cause."""
        for feed, info in zip(feeds, self.inputs):
            if info.name not in self._frames and not fits(feed.shape, info):
                return InvalidArgumentError(f"{wrong_shape(feed.shape, info)}, at which the model fails: {error}")
        return error

    def _listed(self) -> str:
        return "; ".join(map(str, self.inputs)) or "none"


def _checked(value: Any, info: TensorDescription) -> Feed:
    try:
        return checked_feed(value, info)
    except InvalidArgumentError as error:
        if info.quantization and isinstance(value, np.ndarray) and value.dtype.kind == "f":
            hint = "It takes codes: quantize real numbers with the input's .quantization, as gcrt.quantize_qasymm8 does"
            raise InvalidArgumentError(f"{error}. {hint}") from None
        raise
