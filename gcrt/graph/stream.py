"""`Stream` and `SubStream`: the end of a graph that grows by `<<`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from ..acl.layer_info import ConvolutionMethod
from ..compiled.config import GraphConfig
from ..compiler.graph import Graph
from ..compiler.nodes import Node, Tensor
from ..core.errors import DeviceError, InvalidArgumentError, blame, require
from ..core.types import require_kind
from ..runtime.tensor import GCTensor
from .accessors import Accessor, fetch, shaped
from .backends.backend import Executable, Target
from .backends.registry import BackendRegistry
from .tail import LayerBuilder, Tail

Layer = TypeVar("Layer", bound="ILayer")
AnyStream = TypeVar("AnyStream", bound="IStream")


class DepthwiseConvolutionMethod(Enum):
    """A hint of ACL's that a stream records, but that changes nothing: gcrt picks these kernels by their shapes."""

    DEFAULT = 1
    GEMV = 2
    OPTIMIZED_3x3 = 3


class FastMathHint(Enum):
    """A hint of ACL's that a stream records, but that changes nothing."""

    ENABLED = 1
    DISABLED = 2


@dataclass
class StreamHints:
    """The hints that a stream has been given with `<<`.

    The target is the default of `finalize`, and the convolution method holds for later layers. The other two change
    nothing.
    """

    target_hint: Target = Target.UNSPECIFIED
    convolution_method_hint: ConvolutionMethod = ConvolutionMethod.DEFAULT
    depthwise_convolution_method_hint: DepthwiseConvolutionMethod = DepthwiseConvolutionMethod.DEFAULT
    fast_math_hint: FastMathHint = FastMathHint.DISABLED


_HINTS = {type(value): name for name, value in vars(StreamHints()).items()}  # the field that each kind of hint sets


class ILayer(ABC):
    """The base of the layers that a stream takes with `<<`.

    A layer's sizes are in ACL's order, width first, and its arrays in NumPy's. Weights and other values come from an
    accessor: an array, a `.npy` path, or a function that returns an array. Axes of size 1 may be added or left out.
    """

    _name = ""

    def name(self) -> str:
        """Return the name that `set_name` gave, or an empty string."""
        return self._name

    def set_name(self: Layer, name: str) -> Layer:
        """Name the layer, and return it. Without a name, a stream calls it `convolution1`, `pooling2` and so on."""
        self._name = require_kind(name, str, "a layer's name")
        return self

    @abstractmethod
    def create_layer(self, stream: "IStream", b: LayerBuilder) -> Tail:
        """Add the layer's nodes through `b`, and return the stream's new end."""


class IStream:
    """The base of `Stream` and `SubStream`: a growing end of a graph, which takes layers and hints with `<<`."""

    def __init__(self, tail: Tail | None, hints: StreamHints) -> None:
        self._tail = tail
        self._hints = hints

    @property
    def root(self) -> "Stream":
        """The stream that owns the graph."""
        raise NotImplementedError

    def __lshift__(self: AnyStream, item: Any) -> AnyStream:
        if type(item) in _HINTS:
            setattr(self._hints, _HINTS[type(item)], item)
        else:
            self.add_layer(item)
        return self

    def add_layer(self, layer: ILayer) -> None:
        """Check `layer` and append it, as `<<` does. A layer that is refused leaves the stream as it was."""
        require(isinstance(layer, ILayer), f"a stream takes layers and hints, not {layer!r}")
        b = self.root.builder_for(layer)
        count = len(b.graph.nodes())
        try:
            with blame(f"layer {b.name!r} ({type(layer).__name__})"):
                self._tail = layer.create_layer(self, b)
        except BaseException:
            del b.graph.nodes()[count:]
            raise
        self.root.note_added(layer)

    def graph(self) -> Graph:
        """Return the graph as it was written or, once finalized, as the backend's passes left it."""
        return self.root.graph()

    def hints(self) -> StreamHints:
        """Return the hints that hold for the next layer."""
        return self._hints

    def tail(self) -> Tail:
        """Return the stream's present end, for `forward_tail`."""
        if self._tail is None:
            raise InvalidArgumentError("the stream has no input yet; start it with an InputLayer")
        return self._tail

    def tail_node(self) -> Node | None:
        """Return the node that computes the stream's present end, or None if there is none."""
        return self._tail.tensor.producer if self._tail else None

    def forward_tail(self, tail: Tail) -> None:
        """Go on from what `tail()` returned earlier, on any branch of this stream."""
        self._tail = require_kind(tail, Tail, "tail")


class SubStream(IStream):
    """A branch from the end of `parent`, which a `BranchLayer` merges. An empty one is a skip connection."""

    def __init__(self, parent: IStream) -> None:
        require_kind(parent, IStream, "a sub-stream's parent")
        super().__init__(parent._tail, replace(parent.hints()))
        self._root = parent.root

    @property
    def root(self) -> "Stream":
        """The stream that owns the graph."""
        return self._root


class Stream(IStream):
    """A network that is written layer by layer with `<<`, compiled by `finalize`, and then run.

    `<<` also takes a hint: a `Target` sets the default of `finalize`, and a `ConvolutionMethod` holds for later
    convolutions. `id` and `name` only label the graph.
    """

    def __init__(self, id: int = 0, name: str = "") -> None:
        super().__init__(None, StreamHints())
        self.sources: list[Accessor] = []  # one for each input of the graph
        self.sinks: list[Callable[[np.ndarray], object] | None] = []  # one for each output
        self._graph = Graph(id, name)
        self._unnamed: Counter[str] = Counter()
        self._executable: Executable | None = None

    @property
    def root(self) -> "Stream":
        """This stream itself, as it owns the graph."""
        return self

    def graph(self) -> Graph:
        """Return the graph as it was written or, once finalized, as the backend's passes left it."""
        return self._graph

    def builder_for(self, layer: ILayer) -> LayerBuilder:
        """Return the builder through which `layer` adds its nodes, under its name or else its kind and a number."""
        require(self._executable is None, "the stream is finalized, so it takes no more layers")
        kind = _kind_of(layer)
        return LayerBuilder(graph=self._graph, name=layer.name() or f"{kind}{self._unnamed[kind] + 1}")

    def note_added(self, layer: ILayer) -> None:
        """Count a layer that has been added, so that the next one without a name gets the next number."""
        if not layer.name():
            self._unnamed[_kind_of(layer)] += 1

    def finalize(self, target: Target | str = Target.UNSPECIFIED, config: GraphConfig | None = None) -> None:
        """Compile for `target`: by default the hinted one, else the GPU. No other target ever stands in for it."""
        require(self._executable is None, "the stream is already finalized")
        require(self._graph.outputs(), "the stream has no output; end it with an OutputLayer")
        config = replace(require_kind(config or GraphConfig(), GraphConfig, "config"))  # a copy, checked anew
        if target is Target.UNSPECIFIED:
            target = self._hints.target_hint
        if target is Target.UNSPECIFIED:
            target = Target.GC
        backend = BackendRegistry.get().find_backend(target)
        if not backend.is_backend_supported():
            raise DeviceError(f"the target {target} is not available on this machine; `gcrt info` checks the GPU")
        backend.initialize_backend()
        self._executable = backend.compile(self._graph, config)
        self._graph = self._executable.graph
        self._tail = None

    def executable(self) -> Executable:
        """Return what `finalize` compiled."""
        if self._executable is None:
            raise InvalidArgumentError("the stream is not finalized; call finalize() first")
        return self._executable

    def run(self, *inputs: Accessor) -> list[np.ndarray]:
        """Return the outputs, in the order of their layers. `inputs`, if given, replace the input layers' accessors."""
        executable = self.executable()
        wanted = self._graph.inputs()
        if len(inputs) not in (0, len(wanted)):
            raise InvalidArgumentError(f"got {len(inputs)} inputs, but the stream takes {[t.name for t in wanted]}")
        feeds = [_feed(accessor, tensor) for accessor, tensor in zip(inputs or self.sources, wanted)]
        results = executable.run(feeds)
        for sink, result in zip(self.sinks, results):
            if sink is not None:
                sink(result)
        return results


def _kind_of(layer: ILayer) -> str:
    return type(layer).__name__.removesuffix("Layer").lower()


def _feed(accessor: Accessor, tensor: Tensor) -> np.ndarray | GCTensor:
    """Return an input's value. A `GCTensor` stays on the device, unless it adds or leaves out axes of size 1."""
    what = f"input {tensor.name!r}"
    value = fetch(accessor, what)
    if isinstance(value, GCTensor) and value.shape == tensor.shape:
        return value
    return shaped(value, tensor.shape, tensor.dtype, what)
