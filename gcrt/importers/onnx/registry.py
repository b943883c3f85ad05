"""Translators: plain functions whose signatures say which inputs and attributes they implement.

    @translates("Flatten")
    def flatten(b: OnnxBuilder, x: Tensor, *, axis: int = 1) -> Tensor: ...

Positional parameters are the node's inputs, None where one is left out. Keyword-only parameters are its attributes; any
other attribute, or a value outside a `Literal`, is reported as unsupported before anything is built.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from ...graph.builder import Builder

Translator = TypeVar("Translator", bound=Callable[..., Any])

TRANSLATORS: dict[str, Callable[..., Any]] = {}


class OnnxBuilder(Builder):
    opset: int
    op_type: str  # of the node that is being translated
    outputs: list[str]  # its outputs' names, empty where one is not wanted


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
        elif get_origin(parameter.annotation) is Literal and value not in get_args(parameter.annotation):
            yield f"{name}={value!r} of {op_type}"
