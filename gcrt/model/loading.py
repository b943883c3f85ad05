"""`load`"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral

from ..compiler.config import GraphConfig
from ..core.errors import require
from ..core.types import require_kind
from ..gl.heap import return_freed_memory
from ..importers.cutting import require_known
from ..importers.formats import ModelSource, open_model
from ..importers.framed import FramedImporter
from ..importers.image_input import ImageInput
from ..importers.importer import Importer
from ..runtime.context import Owner, scheduler_of
from .interface import Pairs
from .model import Model


def load(
    source: ModelSource,
    precision: str | None = None,
    *,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    image: ImageInput | Mapping[str, ImageInput] | None = None,
    signature: str | None = None,
    seed: int | None = None,
    keep_float32: Sequence[str] = (),
    config: GraphConfig | None = None,
    scheduler: Owner = None,
) -> Model:
    """Open an ONNX or TFLite model from a path, bytes, a binary file or an `onnx.ModelProto`.

    `outputs` names any tensors in place of the file's outputs. `state` maps outputs to the inputs that they feed at
    the next run. With `image`, the input, or each one named, takes a camera's frames.

    `signature` is one of a TFLite file's. `seed` fixes what random operators draw.

    `precision` is "f32", the default, or "f16", under which the nodes named in `keep_float32` stay float32.
    Both override `config`.
    """
    scheduler = scheduler_of(scheduler, "scheduler")
    config = require_kind(config or GraphConfig(), GraphConfig, "config")
    config = replace(
        config,
        precision=config.precision if precision is None else precision,
        keep_float32=keep_float32 or config.keep_float32,
    )
    state = {} if state is None else state
    require(isinstance(state, Mapping), f"state maps outputs to inputs, as in {{'hn': 'h'}}; got {state!r}")
    if outputs is None:
        importer = open_model(source, signature=signature)
        state_outputs = [_position(name, importer, "output") for name in state]
    else:
        names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
        require(names, "outputs is empty; name at least one tensor, or leave it out")
        importer = open_model(source, [*names, *state], signature)
        state_outputs = list(range(len(names), len(importer.outputs)))
    require(seed is None or (isinstance(seed, Integral) and seed >= 0), f"seed is {seed!r}; give a whole number from 0")
    importer.seed = seed
    pairs: Pairs = {output: _position(name, importer, "input") for output, name in zip(state_outputs, state.values())}

    model = Model(importer if image is None else FramedImporter(importer, image), config, scheduler, pairs)
    return_freed_memory()  # the parser's
    model._compile_if_static()
    return model


def _position(name: str, importer: Importer, kind: str) -> int:
    names = [info.name for info in (importer.inputs if kind == "input" else importer.outputs)]
    name = (importer.input_aliases if kind == "input" else importer.output_aliases).get(name, name)
    require_known(name, names, kind)
    return names.index(name)
