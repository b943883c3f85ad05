"""`load`, which checks its options and opens a `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral

from ..compiled.config import GraphConfig
from ..core.errors import require
from ..core.types import require_kind
from ..inputs.image_input import ImageInput
from ..inputs.model_files import ModelFiles, ModelSource
from ..runtime.context import Owner, scheduler_of
from .model import Model
from .origin import Options, Origin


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
    cache: bool = True,
) -> Model:
    """Opens an ONNX or TFLite model, and returns it as a `Model` that runs on the GPU.

    The format is told from the content, and the file needs no conversion. A model whose input sizes are all fixed is
    compiled now. Any other is compiled at its first run.

    - `source` is a path, bytes, a binary file or an `onnx.ModelProto`. Give a path if the weights are in other files,
      which must lie in the model's folder or below it.
    - `precision` is `"f32"`, the default, or `"f16"`, which stores weights and feature maps as 16-bit floats. Sums stay
      float32, and a result that overflows raises an error that names its node.
    - `keep_float32` names the nodes that stay float32 under `"f16"`.
    - `outputs` names any tensors of the file, to be computed in place of its own outputs. Nodes that they do not need
      are never imported, so those may be operators that gcrt lacks.
    - `state` maps outputs to the inputs that they feed at the next run, as in `{"hn": "h"}`. Such an output stays on
      the GPU, and is left out of the results. Passing its input sets the state. It starts as zeros if its shape is
      fixed, and otherwise must be passed once.
    - `image` is an `ImageInput`, which makes the input take a camera's frames. For a model with several inputs, give a
      dict of them by input name.
    - `signature` picks one of a TFLite file's signatures. By default the file's first subgraph is the model.
    - `seed` is a whole number from 0, which fixes the sequence that random operators draw.
    - `config` is a `gcrt.graph.GraphConfig`. `precision` and `keep_float32` override its fields.
    - `scheduler` is a `GCScheduler` or a `GCRuntimeContext`, for a device other than the default one.
    - `cache=False` keeps the model out of the disk cache. By default, a model from a path is compiled once and then
      found there.

    A damaged file or a bad option raises `InvalidArgumentError`. A model that needs something gcrt lacks raises one
    `UnsupportedError`, which lists every such operator. Nothing falls back to the CPU.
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
    if outputs is not None:
        outputs = (outputs,) if isinstance(outputs, str) else tuple(dict.fromkeys(outputs))
        require(outputs, "outputs is empty; name at least one tensor, or leave it out")
    require(seed is None or (isinstance(seed, Integral) and seed >= 0), f"seed is {seed!r}; give a whole number from 0")
    require(cache in (True, False), f"cache is {cache!r}; give True or False, and choose the folder with GCRT_CACHE")
    image = dict(image) if isinstance(image, Mapping) else image

    options = Options(config, outputs, tuple(state.items()), image, signature)
    model = Model(Origin(ModelFiles.of(source, cache), options), seed, scheduler)
    model._compile_if_static()
    return model
