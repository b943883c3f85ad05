"""Translators: plain functions whose signatures say which inputs and options they read.

    @translates("SOFTMAX")
    def softmax(b: TFLiteBuilder, x: Tensor, *, beta: float = 0) -> Tensor: ...

Positional parameters are the operator's inputs, None where one is left out. Keyword-only parameters are its options,
named as in the schema. Any other option that a file sets, or a value outside a `Literal`, is reported as unsupported
before anything is built. The first paragraph of a docstring is the operator's note in docs/operators.md.

A translator sees real numbers: quantized inputs are dequantized for it, and its results activated and quantized. Those
registered as `stored` see the file's own integers, and those registered as `exact` replace the usual one between
8-bit tensors, where they repeat LiteRT's integer arithmetic.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from .reader import Operator

Translator = Callable[..., Any]
_T = TypeVar("_T", bound=Translator)

# Options that no translator needs to read.
_SETTLED_ELSEWHERE = {
    *("depth_multiplier", "num", "num_splits", "values_count"),  # the shapes say the same
    *("in_data_type", "out_data_type", "out_type", "output_type", "quantized_bias_type"),  # as do the tensors' types
    *("asymmetric_quantize_inputs", "pot_scale_int16"),  # how LiteRT rounds where gcrt computes in floats
    *("name", "version", "composite_attributes", "composite_attributes_format"),  # a composite's subgraph holds these
}


class Translators(dict[str, Translator]):
    """Translators by operator, and the decorator that adds one. Each module has its own; table.py joins them."""

    def __init__(self, *others: "Translators") -> None:
        self.stored: set[str] = set()
        for other in others:
            self.update(other)
            self.stored |= other.stored

    def __call__(self, *types: str, stored: bool = False) -> Callable[[_T], _T]:
        def register(translator: _T) -> _T:
            self.update(dict.fromkeys(types, translator))
            if stored:
                self.stored.update(types)
            return translator

        return register


signature = cache(inspect.signature)


def options_read_by(translator: Translator, options: dict[str, Any]) -> dict[str, Any]:
    parameters = signature(translator).parameters.values()
    return {p.name: options[p.name] for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in options}


def own_activation(translator: Translator, operator: Operator) -> int:
    """Return the fused activation that the builder must apply: none if the translator reads that option itself."""
    key = "fused_activation_function"
    return 0 if key in options_read_by(translator, operator.options) else operator.options.get(key, 0)


def unsupported_options(translators: Translators, operator: Operator) -> Iterator[str]:
    translator = translators[operator.type]
    read = options_read_by(translator, operator.options)
    for name, value in read.items():
        annotation = signature(translator).parameters[name].annotation
        if get_origin(annotation) is Literal and value not in get_args(annotation):
            yield f"{name}={value!r}"
    for name in operator.non_default:
        is_applied_by_builder = name == "fused_activation_function" and operator.type not in translators.stored
        if not (name in read or name in _SETTLED_ELSEWHERE or is_applied_by_builder):
            yield f"option {name}"
