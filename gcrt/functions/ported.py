"""`IGCKernel`: the base of a kernel that was written for ACL, and passes its tensors' layouts as words."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partialmethod

from ..core.errors import InvalidArgumentError, require
from ..core.types import require_kind, require_whole, round_up
from ..runtime.border import BorderSize
from ..runtime.context import Owner, scheduler_of
from ..runtime.kernel import GCKernel
from ..runtime.tensor import GCTensor
from ..runtime.tensor_shape import Coordinates
from .window import Window


class IGCKernel(ABC):
    """The base of a kernel that was written for ACL, and passes its tensors' layouts as words of a uniform block.

    A subclass's `configure` sets `_kernel` to a `GCKernel`, and ends in `super().configure(window)`.
    `GCScheduler.dispatch` then calls its `run`.
    """

    _kernel: GCKernel | None = None
    _window: Window | None = None
    _lws_hint: Sequence[int] = (1, 1, 1)
    _ctx: Owner = None

    @abstractmethod
    def run(self, window: Window) -> None:
        """Set the arguments, and `enqueue` each slice of `window`."""

    def configure(self, window: Window) -> None:
        """Check and keep the largest window over which the kernel can run."""
        require_kind(window, Window, "window").validate()
        self._window = window

    def kernel(self) -> GCKernel:
        """Return the `GCKernel` that the subclass has set."""
        if self._kernel is None:
            raise InvalidArgumentError(f"{type(self).__name__} has no kernel; set `_kernel` in configure()")
        return self._kernel

    def window(self) -> Window:
        """Return the window that was given to `configure`."""
        if self._window is None:
            raise InvalidArgumentError(f"{type(self).__name__} has no window; call super().configure(window)")
        return self._window

    def border_size(self) -> BorderSize:
        """Return how far the kernel reads past a plane's edges: not at all, unless a subclass says so."""
        return BorderSize()

    def is_parallelisable(self) -> bool:
        """Return whether parts of the window can run apart: True, unless a subclass says otherwise."""
        return True

    def set_lws_hint(self, lws_hint: Sequence[int]) -> None:
        """Set the shader's local size (x, y, z), which `enqueue` uses by default."""
        self._lws_hint = lws_hint

    def num_arguments_per_tensor(self, rank: int) -> int:
        """Return how many words `add_tensor_argument` sets, as `num_arguments_per_2D_tensor()` does for rank 2."""
        return round_up(2 * rank + 1, 4)

    def add_tensor_argument(self, rank: int, idx: int, tensor: GCTensor, binding_point: int, window: Window) -> int:
        """Bind `tensor`, set the words of its layout from `idx` on, and return the next free index.

        The words count bytes: each dimension's stride and step, and then where the window starts. ACL's names, from
        `add_1D_tensor_argument` to `add_3D_tensor_argument`, supply the `rank`.
        """
        kernel = self.kernel()
        info = require_kind(tensor, GCTensor, "tensor").info()
        kernel.bind(binding_point, tensor.root)
        self._ctx = tensor.scheduler

        origin = info.offset_first_element_in_bytes()
        words = []
        for dim in range(rank):
            stride = info.offset_element_in_bytes(_unit(dim)) - origin
            words += [stride, stride * window[dim].step()]
        starts = Coordinates(*(dimension.start() for dimension in window))
        words.append(info.offset_element_in_bytes(starts))

        count = self.num_arguments_per_tensor(rank)
        for offset in range(count):
            kernel.set_argument(idx + offset, words[offset] if offset < len(words) else 0)
        return idx + count

    num_arguments_per_1D_tensor = partialmethod(num_arguments_per_tensor, 1)
    num_arguments_per_2D_tensor = partialmethod(num_arguments_per_tensor, 2)
    num_arguments_per_3D_tensor = partialmethod(num_arguments_per_tensor, 3)
    add_1D_tensor_argument = partialmethod(add_tensor_argument, 1)
    add_2D_tensor_argument = partialmethod(add_tensor_argument, 2)
    add_3D_tensor_argument = partialmethod(add_tensor_argument, 3)


def enqueue(kernel: IGCKernel, window: Window, lws: Sequence[int] | None = None) -> None:
    """Queue one invocation for each step of the window's three lowest dimensions, where the kernel's tensors are.

    `lws` is the shader's local size, by default the kernel's hint.
    """
    sizes = [*(lws or kernel._lws_hint), 1, 1]
    groups = []
    for dim in range(3):
        steps = window.num_iterations(dim)
        size = require_whole(sizes[dim], "lws", 1)
        require(steps % size == 0, f"dimension {dim} of the window has {steps} steps, not a multiple of lws {size}")
        groups.append(steps // size)
    x, y, z = groups
    kernel.kernel().groups = (x, y, z)
    scheduler_of(kernel._ctx).dispatch(kernel.kernel(), flush=False)


def _unit(dim: int) -> Coordinates:
    return Coordinates(*[0] * dim, 1)
