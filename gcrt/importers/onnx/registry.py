"""Translators: plain functions whose signatures say which inputs and attributes they implement.

    @translates("Flatten")
    def flatten(b: OnnxBuilder, x: Tensor, *, axis: int = 1) -> Tensor: ...

Positional parameters are the node's inputs, None where one is left out. Keyword-only parameters are its attributes; any
other attribute, or a value outside a `Literal`, is reported as unsupported before anything is built. The first
paragraph of a docstring is the operator's note in docs/operators.md.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from ...core.errors import InvalidArgumentError

Translator = Callable[..., Any]
Ints = list[int] | None
_T = TypeVar("_T", bound=Translator)

signature = cache(inspect.signature)


class Translators(dict[str, Translator]):
    """Translators by operator, and the decorator that adds one. Each module has its own; table.py joins them."""

    def __init__(self, *others: "Translators") -> None:
        for other in others:
            self.update(other)

    def __call__(self, *op_types: str) -> Callable[[_T], _T]:
        def register(translator: _T) -> _T:
            self.update(dict.fromkeys(op_types, translator))
            return translator

        return register


def with_attributes_of(source: Callable[..., Any]) -> Callable[[_T], _T]:
    """Declare that a translator's `**attributes` are the keyword-only parameters of `source`, which gets them."""

    def declare(translator: Any) -> Any:
        own = [each for each in inspect.signature(translator).parameters.values() if each.kind is not each.VAR_KEYWORD]
        shared = [each for each in signature(source).parameters.values() if each.kind is each.KEYWORD_ONLY]
        translator.__signature__ = inspect.Signature(own + shared)
        return translator

    return declare


def unsupported_attributes(translator: Translator, op_type: str, attributes: dict[str, Any]) -> Iterator[str]:
    for name, value in attributes.items():
        parameter = signature(translator).parameters.get(name)
        if parameter is None or parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"attribute {name} of {op_type}"
        elif get_origin(parameter.annotation) is Literal and not _fits(value, parameter.annotation):
            yield f"{name}={value!r:.60} of {op_type}"


def check_arguments(translator: Translator, inputs: Sequence[object], attributes: dict[str, Any]) -> None:
    try:
        bound = signature(translator).bind(None, *inputs, **attributes)
    except TypeError as error:
        raise InvalidArgumentError(f"the node is malformed: {error}") from None
    _builder, *arguments = bound.arguments.items()
    for name, value in arguments:
        wanted = signature(translator).parameters[name].annotation
        values = value if isinstance(value, tuple) else [value]
        if not all(_fits(each, wanted) for each in values):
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
