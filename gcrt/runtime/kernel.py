"""`GCKernel`: everything one dispatch needs, as plain data."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..core.errors import InvalidArgumentError, require
from ..core.sizes import now
from ..core.types import Shape, require_whole, round_up
from ..gl.limits import Pick
from .source import Source
from .storage import Storage
from .texture import GCTexture

ARGUMENT_BLOCK = "shader_params"
ROUND_UNIFORM = "this_round"


class Binding(NamedTuple):
    """A range of bytes of a storage, bound to a slot."""

    slot: int
    storage: Storage
    offset: int
    size: int
    writes: bool
    holds: tuple[np.dtype, Shape] | None = None  # of a user's tensor, to check against the shader's block
    texels: str | None = None  # a format such as "rgba32f" if it is read as a buffer texture, whose unit is `slot`


class Bindable(Protocol):
    """What a kernel needs of a `GCTensor`."""

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def shape(self) -> Shape: ...

    def binding(self, slot: int, writes: bool) -> Binding: ...


@runtime_checkable
class Runnable(Protocol):
    """What the scheduler needs of a function."""

    def run(self) -> None: ...


@runtime_checkable
class Windowed(Protocol):
    """What the scheduler needs of an `IGCKernel`."""

    def window(self) -> Any: ...

    def run(self, window: Any) -> None: ...


class Choice(NamedTuple):
    """How a kernel was picked, and the other ways to build it, for tuning and for tests."""

    problem: str  # the key of `Device.tiles`
    pick: Pick
    candidates: Callable[[], list[Pick]]  # the variants take turns, and each offers its cheapest tiles first
    build: Callable[[Pick], list["GCKernel"]]


class Fault(NamedTuple):
    """How a kernel reports a value that it cannot handle.

    It stores its code in the word at `slot`, and the run raises `message`.
    """

    slot: int
    message: str


@dataclass(eq=False)
class GCKernel:
    """A shader with its bindings, its uniforms and its count of work groups: all that one dispatch needs.

    `GCKernelLibrary.create_kernel` makes one. Give it to a function's `configure_kernel`, or else `bind` its tensors,
    set `groups` to the counts (x, y, z), and pass it to `GCScheduler.dispatch`. Its `flops`, if you state them, help to
    keep a long launch within the time that a driver allows.
    """

    shader: str
    source: Source
    bindings: list[Binding] = field(default_factory=list)
    groups: tuple[int, int, int] = (1, 1, 1)
    uniforms: MutableMapping[str, Any] = field(default_factory=dict)
    label: str = ""  # the graph nodes that it computes
    flops: int = 0
    traffic: int = 0  # bytes of its operands
    fault: Fault | None = None
    choice: Choice | None = None
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # uniforms that the compiler may find unused
    images: dict[str, GCTexture] = field(default_factory=dict)
    textures: dict[str, GCTexture] = field(default_factory=dict)
    arguments: dict[int, bytes] = field(default_factory=dict)  # the words of the uniform block ARGUMENT_BLOCK
    # It is dispatched this many times, with barriers between. Unless that is once, its groups lie along x, and its
    # shader gets their count from 0 as ROUND_UNIFORM. Its flops and traffic are those of all the rounds.
    rounds: int = 1

    def __repr__(self) -> str:
        return f"GCKernel({self.shader!r}, groups={self.groups}, label={self.label!r})"

    @property
    def work(self) -> int:
        """The amount that the kernel counts for in a family's `work_budget`."""
        return self.flops + self.traffic

    @property
    def settings(self) -> tuple[dict, ...]:
        """A copy of what may be set anew between two runs of a function."""
        return dict(self.uniforms), dict(self.arguments), dict(self.images), dict(self.textures)

    def name(self) -> str:
        """Return the shader's name."""
        return self.shader

    def set_uniform(self, name: str, value: Any) -> None:
        """Set a uniform, or a uniform block's member by its own name, from the next dispatch on.

        `value` is a number or a sequence. Matrices go by column, and an array takes all its elements, even if the
        shader uses only the first few. A uniform that the shader declares but does not use may be set; any other name
        is an error.
        """
        try:
            value = np.asarray(value).tolist()
        except ValueError:
            raise InvalidArgumentError(
                f"the uniform {name!r} cannot take {value!r}: its rows differ in length"
            ) from None
        self.uniforms[name] = tuple(value) if isinstance(value, list) else value
        Storage.touch()

    def set_argument(self, idx: int, value: float) -> None:
        """Set word `idx` of the uniform block `shader_params` to a 32-bit integer, or to a float as float32."""
        require_whole(idx, "idx")
        if isinstance(value, float | np.floating):
            word = np.float32(value).tobytes()
        else:
            is_word = isinstance(value, int | np.integer) and -(1 << 31) <= value < 1 << 32
            require(is_word, f"argument {idx} must be a float or a 32-bit integer, not {value!r}")
            word = np.int64(value).astype(np.uint32).tobytes()
        self.arguments[idx] = word
        Storage.touch()

    def clear_arguments(self) -> None:
        """Forget the words that `set_argument` has set."""
        self.arguments.clear()
        Storage.touch()

    @property
    def argument_count(self) -> int:
        """The number of words up to the last that is set, rounded up to whole vectors as std140 has them."""
        return round_up(max(self.arguments) + 1, 4)

    def argument_words(self) -> np.ndarray:
        """Return the contents of `shader_params`, with 0 for each word that is not set."""
        indices = range(self.argument_count)
        return np.frombuffer(b"".join(self.arguments.get(index, bytes(4)) for index in indices), np.uint32)

    def bind(self, slot: int, tensor: Bindable, writes: bool = True) -> None:
        """Bind all of `tensor`'s memory, padding included. `writes=False` spares barriers between readers."""
        if not isinstance(slot, (int, np.integer)):
            raise InvalidArgumentError(f"a binding is a whole number, as in layout(binding = 0), not {slot!r}")
        require(hasattr(tensor, "binding"), f"binding {slot} must be a GCTensor; use GCTensor.from_numpy()")
        others = [binding for binding in self.bindings if binding.slot != slot]
        binding = tensor.binding(slot, writes)._replace(holds=(tensor.dtype, tensor.shape))
        self.bindings = [*others, binding]

    def bind_image(self, name: str, image: GCTexture) -> None:
        """Bind a `GCTexture` to the shader's image uniform `name`."""
        require(isinstance(image, GCTexture), f"the image {name!r} must be a GCTexture; use GCTexture(array)")
        self.images[name] = image
        Storage.touch()

    def bind_texture(self, name: str, texture: GCTexture) -> None:
        """Bind a `GCTexture` to the shader's sampler uniform `name`."""
        require(isinstance(texture, GCTexture), f"the texture {name!r} must be a GCTexture; use GCTexture(array)")
        self.textures[name] = texture
        Storage.touch()

    @property
    def now(self) -> "GCKernel":
        """A copy in which every size that varies is the number that it has in the present run."""
        uniforms = {name: now(value) for name, value in {**self.sizes, **self.uniforms}.items()}
        figures = {"groups": now(self.groups), "flops": now(self.flops), "traffic": now(self.traffic)}
        bindings = [binding._replace(size=now(binding.size)) for binding in self.bindings]
        return replace(self, uniforms=uniforms, sizes={}, bindings=bindings, rounds=now(self.rounds), **figures)

    def each_round(self) -> list["GCKernel"]:
        """Return a kernel for each of this one's dispatches in the present run."""
        kernel = self.now
        if kernel.rounds == 1:
            return [kernel]
        return [replace(kernel, uniforms={**kernel.uniforms, ROUND_UNIFORM: n}, rounds=1) for n in range(kernel.rounds)]


def storages(kernels: Iterable[GCKernel], writes: bool | None = None) -> list[Storage]:
    """Return the storages that the kernels bind: all, or only the written or only the read ones, as `writes` says."""
    bindings = (binding for kernel in kernels for binding in kernel.bindings)
    return list(dict.fromkeys(binding.storage for binding in bindings if writes in (None, binding.writes)))
