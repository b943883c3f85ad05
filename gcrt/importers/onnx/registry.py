"""Translators: plain functions whose signatures say which inputs and attributes they implement.

    @translates("Flatten")
    def flatten(b: OnnxBuilder, x: Tensor, *, axis: int = 1) -> Tensor: ...

Positional parameters are the node's inputs, None where one is left out. Keyword-only parameters are its attributes; any
other attribute, or a value outside a `Literal`, is reported as unsupported before anything is built. The first
paragraph of a docstring is the operator's note in docs/operators.md.
"""

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from ...core.errors import InvalidArgumentError, UnsupportedError, blame, require
from ...graph.builder import Builder, InputReader
from ...graph.graph import Tensor, constant
from .reader import Body, Step

Translator = TypeVar("Translator", bound=Callable[..., Any])
Ints = list[int] | None

TRANSLATORS: dict[str, Callable[..., Any]] = {}


class OnnxBuilder(Builder):
    op_type: str  # of the node that is being translated
    opset: int
    outputs: list[str]  # its outputs' names, empty where one is not wanted

    def __init__(self, read_input: InputReader) -> None:
        super().__init__(read_input)
        self.scope: ChainMap[str, Tensor | None] = ChainMap()

    def run(self, body: Body, inputs: Mapping[str, Tensor | None]) -> list[Tensor]:
        """Translate `body`, which also sees the names around it, and return its outputs."""
        weights = {name: constant(array, name=name) for name, array in body.weights.items()}
        self.scope = self.scope.new_child({**weights, **inputs})
        for step in body.steps:
            with blame(f"node {step.name} ({step.op_type})"):
                results = self._translate(step)
            self.scope.update(zip(step.outputs, results if isinstance(results, list) else [results]))
        outputs = list(map(self._look_up, body.outputs))
        require(None not in outputs, f"one of the outputs {body.outputs} is an input that was left out")
        self.scope = self.scope.parents
        return list(filter(None, outputs))

    def _look_up(self, name: str) -> Tensor | None:
        if name not in self.scope:
            raise UnsupportedError(f"{name!r} is an output that its operator does not have, or has only in training")
        return self.scope[name]

    def _translate(self, step: Step) -> Tensor | list[Tensor]:
        self.name, self.op_type, self.opset, self.outputs = step.name, step.op_type, step.opset, step.outputs
        inputs = [self._look_up(name) if name else None for name in step.inputs]
        if step.function:
            return self.run(
                step.function, dict.fromkeys(step.function.inputs) | dict(zip(step.function.inputs, inputs))
            )
        _check_arguments(step, inputs)
        return TRANSLATORS[step.op_type](self, *inputs, **step.attributes)


def translates(*op_types: str) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(op_types, translator))
        return translator

    return register


@cache
def signature(op_type: str) -> inspect.Signature:
    return inspect.signature(TRANSLATORS[op_type])


def unsupported_attributes(op_type: str, attributes: dict[str, Any]) -> Iterator[str]:
    for name, value in attributes.items():
        parameter = signature(op_type).parameters.get(name)
        if parameter is None or parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"attribute {name} of {op_type}"
        elif get_origin(parameter.annotation) is Literal and not _fits(value, parameter.annotation):
            yield f"{name}={value!r:.60} of {op_type}"


def _check_arguments(step: Step, inputs: list[Tensor | None]) -> None:
    try:
        arguments = signature(step.op_type).bind(None, *inputs, **step.attributes).arguments
    except TypeError as error:
        raise InvalidArgumentError(f"the node is malformed: {error}") from None
    for name, value in list(arguments.items())[1:]:
        wanted = signature(step.op_type).parameters[name].annotation
        if not all(_fits(each, wanted) for each in (value if isinstance(value, tuple) else [value])):
            raise InvalidArgumentError(f"the node is malformed: its {name} is missing or has the wrong type")


def _fits(value: Any, annotation: Any) -> bool:
    origin, options = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return isinstance(value, int | str) and value in options
    if origin is list:
        return isinstance(value, list) and all(_fits(item, options[0]) for item in value)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in options)
    return isinstance(value, int | float if annotation is float else annotation)
