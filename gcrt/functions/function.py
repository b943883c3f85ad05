"""`IGCSimpleFunction`: configure once, run many times."""

from collections.abc import Callable, Mapping
from typing import Any

from ..core.border import BorderMode, BorderSize
from ..core.errors import GCError, InvalidArgumentError, Status, require
from ..core.tensor_info import TensorInfo
from ..core.types import require_kind
from ..core.window import Window
from ..runtime.context import Owner, scheduler_of
from ..runtime.kernel import GCKernel
from ..runtime.memory import MemoryManagerOnDemand
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage
from ..runtime.tensor import GCTensor
from .arguments import info_of
from .configured import Build, Configured
from .custom import CustomKernel


class IGCSimpleFunction:
    """A subclass's `configure` checks its arguments and ends in `configure_kernel`.

    With no `ctx`, the function runs where its tensors are. Its scratch memory comes from `memory_manager`, if given.
    """

    configure: Callable[..., None]
    _state: Configured | None = None
    _scheduler: GCScheduler | None = None
    _memory_manager: MemoryManagerOnDemand | None = None
    _validating = False

    def __init__(
        self, ctx: Owner | MemoryManagerOnDemand = None, memory_manager: MemoryManagerOnDemand | None = None
    ) -> None:
        if isinstance(ctx, MemoryManagerOnDemand):  # ACL's constructors take one or the other first
            ctx, memory_manager = None, ctx
        self._scheduler = scheduler_of(ctx) if ctx else None
        self._memory_manager = memory_manager and require_kind(memory_manager, MemoryManagerOnDemand, "memory_manager")

    @classmethod
    def validate(cls, *arguments: Any, **named: Any) -> Status:
        """Whether `configure` would accept these arguments, with a `TensorInfo` for each tensor. Needs no GPU."""
        function = cls()
        function._validating = True

        def stand_in(value: Any) -> Any:
            if isinstance(value, list | tuple) and any(isinstance(item, TensorInfo | GCTensor) for item in value):
                return [stand_in(item) for item in value]
            if not isinstance(value, TensorInfo | GCTensor):
                return value
            tensor = GCTensor()
            tensor.allocator().init(value if isinstance(value, TensorInfo) else value.info())
            return tensor

        try:
            function.configure(*map(stand_in, arguments), **{name: stand_in(value) for name, value in named.items()})
        except GCError as error:
            return Status(error)
        return Status()

    def configure_kernel(
        self,
        kernel: GCKernel,
        inputs: Mapping[str, GCTensor],
        outputs: Mapping[str, GCTensor],
        window: Window | None = None,
        border_size: BorderSize | int = 0,
        border_mode: BorderMode = BorderMode.REPLICATE,
        constant_border_value: float = 0,
    ) -> None:
        """Make `run` dispatch `kernel` over `window`, by default the whole of the first output.

        The inputs, then the outputs, are bound from slot 0 up. A `Tensor` uniform (shaders/tensor.glsl) of the same
        name receives each one's layout. The kernel may read `border_size` elements past the edges of an input's planes.
        """
        for name, tensor in (*inputs.items(), *outputs.items()):
            info_of(tensor, name)
        custom = CustomKernel(kernel, inputs, outputs, window, border_size, border_mode, constant_border_value)
        self._configure(custom.build, {tensor: tensor.info() for tensor in outputs.values()}, **inputs)
        self.kernel = kernel

    @property
    def kernels(self) -> list[GCKernel]:
        """What each run dispatches."""
        return self._configured().plan.kernels()

    def prepare(self) -> None:
        """Do now what the first `run` would: allocate the outputs and scratch memory, and pack the weights."""
        state = self._configured()
        with state.group:
            state.resolve()
            state.refresh()

    def run(self) -> None:
        state = self._state or self._configured()
        if state.epoch is Storage.epoch:
            state.submit()
        else:
            with state.group:
                state.resolve()
                state.submit()

    def _configure(self, build: Build, outputs: Mapping[GCTensor, TensorInfo], /, **inputs: GCTensor | None) -> None:
        """Give each output its description, and let `build` add the kernels to a plan.

        `build` runs again if a view changes, as when padding grows.
        """
        if self._validating:
            return
        given = {name: tensor for name, tensor in inputs.items() if tensor is not None}
        tensors = [*given.values(), *outputs]
        scheduler = self._scheduler or tensors[0].scheduler
        require(
            all(tensor.scheduler is scheduler for tensor in tensors),
            "the tensors and the function belong to different contexts; make every one with the same ctx",
        )
        self._state = None
        for tensor, result in outputs.items():
            info = tensor.info()
            if not info.initialized:
                info.set_tensor_shape(info.shape if info.has_shape else result.shape).set_data_type(result.data_type())
            info.set_data_layout(result.data_layout()).set_quantization_info(result.quantization_info())
        self._state = Configured(type(self).__name__, scheduler, build, given, list(outputs), self._memory_manager)

    def _retained(self, weights: GCTensor, retain: bool) -> GCTensor:
        """`weights`; or, with ACL's `retain_internal_weights`, those that the function was last configured with."""
        return self._state.inputs["weights"] if retain and self._state else weights

    def _configured(self) -> Configured:
        if self._state is None:
            raise InvalidArgumentError(f"{type(self).__name__} is not configured; call configure() before run()")
        return self._state
