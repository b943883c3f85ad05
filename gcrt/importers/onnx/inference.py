"""The sizes of a model's outputs that follow from those of its inputs, by ONNX's own rules."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import onnx

from ...compiled.declaration import Declaration, Ends, TensorDescription
from ...inputs.model_files import ModelFiles
from .importer import parse_model
from .interface import describe
from .values import text
from .wire import split


def infer(files: ModelFiles, declared: Declaration, named: Mapping[str, int], denoted: Mapping[str, int]) -> Ends:
    """Describe the inputs and outputs. `named` fixes open sizes by name, and `denoted` by lower-case denotation."""
    model = parse_model(split(files.main.contents()).model)
    for info in [*model.graph.input, *model.graph.output]:
        for size in info.type.tensor_type.shape.dim:
            if size.dim_value < 0:
                size.ClearField("dim_value")
            fixed = named.get(text(size.dim_param), denoted.get(text(size.denotation).lower()))
            if fixed is not None and not size.HasField("dim_value"):
                size.dim_value = fixed
    before = [describe(info, {}) for info in [*model.graph.input, *model.graph.output]]
    own_names = {size for info in before for size in info.shape or ()}
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    found = {text(info.name): describe(info, {}) for info in [*model.graph.output, *model.graph.input]}

    def refined(info: TensorDescription) -> TensorDescription:
        """Take the inferred shape, less the names that ONNX invents for sizes that it cannot work out."""
        known = found.get(info.name, info)
        shape = known.shape and tuple(n if isinstance(n, int) or n in own_names else None for n in known.shape)
        return replace(info, shape=shape, dtype=known.dtype if info.dtype is None else info.dtype)

    return tuple(map(refined, declared.inputs)), tuple(map(refined, declared.outputs))
