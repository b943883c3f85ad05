"""What a model takes and gives, once some of its outputs feed some of its inputs."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, cast

import numpy as np

from ..compiled.declaration import Declaration, FrameInput, TensorDescription
from ..core.errors import InvalidArgumentError, blame, require, require_known
from ..core.pictures import FrameFormat
from ..core.types import F32, Shape, convert
from ..executor.dmabufs import Dmabufs
from ..executor.feeds import Feed, Held, as_feed, fits, require_fit, wrong_shape
from ..gl.fence import Fence
from ..inputs.frame import Frame
from ..runtime.scheduler import GCScheduler
from ..runtime.tensor import GCTensor
from .origin import Options

Pairs = dict[int, int]  # from the position of an output to that of the input which it feeds at the next run


class Interface:
    """The inputs and results of a model as its callers see them. It checks and converts what they pass."""

    def __init__(self, declared: Declaration, options: Options, scheduler: GCScheduler) -> None:
        self.inputs = declared.inputs
        self.pairs = pairs = _pairs(declared, options)
        self.results = {index: info for index, info in enumerate(declared.outputs) if index not in pairs}
        self._declared = declared
        self._scheduler = scheduler
        self._frames = [frame.picture.name for frame in declared.frames]
        self._formats = _formats(declared, options)
        self.dmabufs = Dmabufs(scheduler)
        self._accepted = {*(info.name for info in self.inputs), *declared.unused_inputs}
        self._required = [info.name for index, info in enumerate(self.inputs) if index not in pairs.values()]
        self._required_set = set(self._required)
        require(len(set(pairs.values())) == len(pairs), "state names one input twice; give each its own output")
        for index in pairs:
            info = declared.outputs[index]
            self.require_feeds_back(index, info.dtype, cast(Shape, info.shape) if info.is_static else None)

    def require_feeds_back(self, output: int, dtype: np.dtype | None, shape: Shape | None) -> None:
        """Raises unless a state output suits its input. None stands for what is not known yet."""

        def suits(info: TensorDescription) -> bool:
            return (dtype is None or dtype == info.dtype) and (shape is None or fits(shape, info))

        wanted = self.inputs[self.pairs[output]]
        if not suits(wanted):
            name = self._declared.outputs[output].name
            found = TensorDescription(name, shape, wanted.dtype if dtype is None else dtype)
            choices = [info.name for info in self.inputs if suits(info)]
            raise InvalidArgumentError(
                f"the state output {found} cannot feed the input {wanted}; "
                + (f"choose from {choices}" if choices else f"it suits none of the inputs: {self._listed()}")
            )

    def feeds(
        self, inputs: Any, region: Any, state: Mapping[Any, Held], reads: list[Fence] | None = None
    ) -> dict[int, Feed | None]:
        """Returns the feeds by position: each input from the caller or else from `state`, and then each frame's region.

        Their shapes are left to `require_fit`, as a plan that admits them has checked them already.
        `reads` gets a fence for each dma-buf that the GPU has yet to read.
        """
        if type(inputs) is np.ndarray and len(self._required) == 1:
            inputs = {self._required[0]: inputs}
        elif type(inputs) is not dict or inputs.keys() != self._required_set:
            inputs = self._by_name(inputs)
        feeds: dict[int, Feed | None] = {}
        for index, info in enumerate(self.inputs):
            if info.name in inputs:
                value = inputs[info.name]
                is_ready = type(value) is np.ndarray and value.dtype == info.dtype
                feeds[index] = value if is_ready else self._converted(value, info, reads)
            elif index in state:
                feeds[index] = state[index]
            else:
                require(info.is_static, f"the state {info} has no fixed shape; pass it once after load() or reset()")
                feeds[index] = np.zeros(cast(Shape, info.shape), info.dtype)
        if self._frames or region is not None:
            feeds.update(enumerate(self._regions(region), start=len(feeds)))
        return feeds

    def require_fit(self, feeds: Mapping[int, Any]) -> None:
        """Raises if a feed has the wrong shape. A TFLite file may be resized, and a frame's format judges its shape."""
        if not self._declared.is_resizable:
            for feed, info in zip(feeds.values(), self.inputs):
                if info.name not in self._frames:
                    require_fit(feed.shape, info)

    def with_resized_inputs(self, error: InvalidArgumentError, feeds: Mapping[int, Any]) -> InvalidArgumentError:
        """Returns `error`, blaming an input whose shape is not the file's, if there is one."""
        for feed, info in zip(feeds.values(), self.inputs):
            if info.name not in self._frames and not fits(feed.shape, info):
                return InvalidArgumentError(f"{wrong_shape(feed.shape, info)}, at which the model fails: {error}")
        return error

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, GCTensor) or not isinstance(inputs, Mapping):
            if len(self._required) != (inputs is not None):
                raise InvalidArgumentError(f"pass a dict with the model's inputs: {self._listed()}")
            return dict.fromkeys(self._required, inputs)
        if aliases := self._declared.input_aliases:
            renamed = {aliases.get(name, name): value for name, value in inputs.items()}
            require(len(renamed) == len(inputs), f"{list(inputs)} gives an input twice, under both of its names")
            inputs = renamed
        if not self._required_set <= inputs.keys() <= self._accepted:
            raise InvalidArgumentError(f"got the inputs {list(inputs)}, but the model takes: {self._listed()}")
        return cast(Mapping[str, Any], inputs)

    def _converted(self, value: Any, info: TensorDescription, reads: list[Fence] | None) -> Feed:
        if isinstance(value, Frame):
            with blame(f"input {info.name!r}"):
                require(info.name in self._formats, "it takes no Frame; load the model with image=gcrt.ImageInput(...)")
                return value.as_feed(self._formats[info.name], self.dmabufs, [] if reads is None else reads)
        try:
            return as_feed(value, info, self._scheduler)
        except InvalidArgumentError as error:
            if info.quantization and isinstance(value, np.ndarray) and value.dtype.kind == "f":
                raise InvalidArgumentError(
                    f"{error}. It takes codes: quantize real numbers with the input's .quantization, "
                    "as gcrt.quantize_qasymm8 does"
                ) from None
            if isinstance(value, bytes):
                raise InvalidArgumentError(f"{error}, or describe a camera's bytes with gcrt.Frame") from None
            if isinstance(value, str | PathLike):
                raise InvalidArgumentError(f"{error}. gcrt.read_photo(path) reads a picture's file") from None
            raise

    def _regions(self, region: Any) -> list[np.ndarray | None]:
        """Returns matrices (N, 2, 3) or None for each frame. `region` serves all frames, or maps their names."""
        require(self._frames, "region needs a model that takes frames; load it with image=gcrt.ImageInput(...)")
        by_name = region if isinstance(region, Mapping) else dict.fromkeys(self._frames, region)
        by_name = {self._declared.input_aliases.get(name, name): matrices for name, matrices in by_name.items()}
        for name in by_name:
            require_known(name, self._frames, "image input")
        return [_checked_region(by_name.get(frame.picture.name), frame) for frame in self._declared.frames]

    def _listed(self) -> str:
        return "; ".join(map(str, self.inputs)) or "none"


def _pairs(declared: Declaration, options: Options) -> Pairs:
    """Returns the state's pairs of positions. Where `outputs` were chosen, the state's outputs follow them."""
    if options.outputs is None:
        outputs = [_position(name, declared.outputs, declared.output_aliases, "output") for name, _ in options.state]
    else:
        outputs = list(range(len(options.outputs), len(declared.outputs)))
    inputs = [_position(name, declared.inputs, declared.input_aliases, "input") for _, name in options.state]
    return dict(zip(outputs, inputs))


def _formats(declared: Declaration, options: Options) -> dict[str, FrameFormat]:
    """Returns the format of each input that takes frames."""
    if isinstance(options.image, Mapping):
        return {declared.input_aliases.get(name, name): camera.format for name, camera in options.image.items()}
    return {declared.inputs[0].name: options.image.format} if options.image else {}


def _position(name: str, infos: Sequence[TensorDescription], aliases: Mapping[str, str], kind: str) -> int:
    names = [info.name for info in infos]
    name = aliases.get(name, name)
    require_known(name, names, kind)
    return names.index(name)


def _checked_region(region: Any, frame: FrameInput) -> np.ndarray | None:
    matrices = None if region is None else convert(region, F32, "region")
    if matrices is not None:
        require(
            matrices.ndim in (2, 3) and matrices.shape[-2:] == (2, 3),
            f"region has shape {matrices.shape}; give a matrix (2, 3), or (n, 2, 3) for a batch",
        )
        require(np.isfinite(matrices).all(), "region holds NaN or infinity; give a finite matrix")
        matrices = matrices.reshape(-1, 2, 3)
    count = 1 if matrices is None else len(matrices)
    if frame.batch not in (None, count):
        raise InvalidArgumentError(
            f"the input {frame.picture} takes {frame.batch} picture(s), and region gives {count}; "
            "run it for each region in turn, or export the model with a batch that may vary"
        )
    return matrices
