"""`IGCSimpleFunction`: configure once, run many times."""

from collections.abc import Callable, Sequence

from ..core.errors import GCError, InvalidArgumentError, Status, require
from ..core.tensor_info import TensorInfo
from ..core.types import DataLayout, DataType, Spec
from ..gl.buffer import Buffer
from ..runtime.commands import Step
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage, View
from ..runtime.tensor import GCTensor

_EAGER_TRAFFIC = 1 << 22  # bytes; larger work starts at once, so that it overlaps the host's


class IGCSimpleFunction:
    """A subclass's `configure` checks its arguments and calls `_configure`."""

    def __init__(self, scheduler: GCScheduler | None = None) -> None:
        self.scheduler = scheduler or GCScheduler.get()
        self.kernels: list[GCKernel] = []
        self._build: Callable[[], list[GCKernel]] | None = None
        self._epoch: object = None

    def _configure(
        self, build: Callable[[], list[GCKernel]], inputs: Sequence[GCTensor], outputs: Sequence[GCTensor]
    ) -> None:
        """`build` makes the kernels from the tensors' views. It runs again if a view changes, as when padding grows."""
        for tensor in (*inputs, *outputs):
            require(tensor.scheduler is self.scheduler, "the tensors and the function belong to different contexts")
        self._build, self._inputs, self._outputs, self._epoch = None, list(inputs), list(outputs), None
        self._specs = [tensor.info().spec for tensor in (*inputs, *outputs)]
        self._make_kernels(build)
        self._build = build

    def prepare(self) -> None:
        """Do now what the first `run` would: allocate the outputs and scratch memory, and resolve the kernels."""
        if self._build is None:
            raise InvalidArgumentError(f"{type(self).__name__} is not configured; call configure() before run()")
        tensors = (*self._inputs, *self._outputs)
        require(not any(tensor.is_mapped for tensor in tensors), "a tensor is still mapped; call unmap() before run()")
        require(
            [t.info().spec for t in tensors] == self._specs,
            "a tensor changed its shape or type; call configure() again",
        )
        for number, tensor in enumerate(self._inputs, 1):
            require(
                tensor.storage.buffer, f"input {number} has no values; write to it, or run the function that fills it"
            )
        for tensor in self._outputs:
            tensor.allocator().allocate()
        if self._current_views() != self._views:
            self._make_kernels(self._build)
        for kernel in self.kernels:
            for storage in (binding.storage for binding in kernel.bindings if binding.storage.buffer is None):
                storage.place(Buffer(self.scheduler.context, storage.size, storage.data))
        epoch = Storage.epoch
        self._steps: list[Step] = [self.scheduler.resolve(kernel) for kernel in self.kernels]
        self._eager = sum(kernel.traffic for kernel in self.kernels) > _EAGER_TRAFFIC
        self._epoch = epoch

    def run(self) -> None:
        if self._epoch is not Storage.epoch:
            self.prepare()
        self.scheduler.enqueue(self._steps, self._eager)
        for tensor in self._outputs:
            tensor.storage.version += 1

    def _current_views(self) -> list[View]:
        return [tensor.view() for tensor in (*self._inputs, *self._outputs)]

    def _make_kernels(self, build: Callable[[], list[GCKernel]]) -> None:
        kernels = build()
        for kernel in kernels:
            kernel.label = type(self).__name__
        self.scheduler.compile(kernels)
        self.kernels, self._views = kernels, self._current_views()


def status_of(check: Callable[[], object]) -> Status:
    try:
        check()
    except GCError as error:
        return Status(error)
    return Status()


def infos(**tensors: GCTensor) -> list[TensorInfo]:
    for name, tensor in tensors.items():
        require(
            isinstance(tensor, GCTensor),
            f"{name} must be a GCTensor, not {type(tensor).__name__}; use GCTensor.from_numpy()",
        )
    return [tensor.info() for tensor in tensors.values()]


def check_output(output: TensorInfo, spec: Spec) -> None:
    if output.initialized:
        require(
            output.spec == spec,
            f"the output is {output.spec.dtype} {output.shape}, but the result is {spec.dtype} {spec.shape}; "
            "pass an empty GCTensor() to have it inferred",
        )


def init_output(output: GCTensor, spec: Spec, data_layout: DataLayout) -> None:
    if not output.info().initialized:
        output.allocator().init(TensorInfo(spec.shape, 1, DataType.of(spec.dtype), data_layout))
