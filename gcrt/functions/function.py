"""`IGCSimpleFunction`: configure once, run many times."""

from collections.abc import Callable, Mapping

from ..core.errors import GCError, InvalidArgumentError, Status, require
from ..core.types import require_kind
from ..runtime.border import BorderMode, BorderSize
from ..runtime.context import Owner, scheduler_of
from ..runtime.kernel import GCKernel
from ..runtime.memory import MemoryManagerOnDemand
from ..runtime.scheduler import GCScheduler
from ..runtime.storage import Storage
from ..runtime.tensor import GCTensor
from ..runtime.tensor_info import TensorInfo
from .arguments import info_of
from .builder import FunctionBuilder
from .custom import CustomKernel
from .tracking import Lowering, Tracker
from .window import Window


class IGCSimpleFunction:
    """The base of every function: one operation on tensors, which is configured once and run many times.

    `configure` checks the arguments, infers the outputs and compiles. `run` queues the work, and reading a tensor waits
    for it. All functions share these rules:

    - An empty `GCTensor()` as an output gets its shape and type from `configure`, and its memory from the first `run`.
    - An output may be an input, or overlap one. Padded tensors and sub-tensors give the same results as plain ones.
    - "Float" is F32 or F16. F16 is only stored: arithmetic is in float32, and a result past 65,504 becomes infinity.
    - An image is (height, width), or (height, width, channels) with up to four channels, and may have any size.
    - A vision function's threshold, matrix, mask or table is numbers, which `configure` copies, or a `GCTensor`, which
      is read at each run. New values compile nothing either way.
    - Weights are packed into a second copy at the first run and after each later write, so they must stay allocated.
    - Element-wise functions, concatenation, convolution, matrix products and scaling split a tensor that exceeds the
      device's largest storage block. What cannot be split is refused.

    `ctx` is a `GCRuntimeContext`; without one, the function runs where its tensors are. With a `memory_manager`, each
    run borrows its scratch memory from that manager's pool: a large convolution's repacked input, the partial sums of a
    long reduction, or a result that overlaps an input.

    For a function of your own, write a subclass whose `configure` ends in `configure_kernel`.
    """

    configure: Callable[..., None]
    _tracker: Tracker | None = None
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
    def validate(cls, *arguments: object, **named: object) -> Status:
        """Return a `Status` that says whether `configure` would accept these arguments.

        Pass a `TensorInfo` for each tensor. No GPU is needed.
        """
        function = cls()
        function._validating = True

        def stand_in(value: object) -> object:
            if isinstance(value, list | tuple) and any(isinstance(item, TensorInfo | GCTensor) for item in value):
                return [stand_in(item) for item in value]
            if not isinstance(value, TensorInfo) and type(value) is not GCTensor:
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
        """Make `run` dispatch `kernel` over `window`, which by default is every element of the first output.

        The inputs, and then the outputs, are bound from binding 0 up. The shader must write only to outputs, as the
        barriers follow from that. A `Tensor` uniform (from `tensor.glsl`) with a tensor's name receives its layout. The
        window has at most four dimensions.

        The shader may read `border_size` elements past the edges of each input's planes, and finds there what
        `border_mode` and `constant_border_value` say. An input that is not yet allocated gets the padding for that; one
        that has too little is copied on each run.
        """
        for name, tensor in (*inputs.items(), *outputs.items()):
            info_of(tensor, name)
        custom = CustomKernel(kernel, inputs, outputs, window, border_size, border_mode, constant_border_value)
        self._configure_lowering(custom.lower, dict(inputs), {tensor: tensor.info() for tensor in outputs.values()})
        self.kernel = kernel

    @property
    def kernels(self) -> list[GCKernel]:
        """The kernels that each run dispatches."""
        return list(self._configured().plan.kernels)

    def prepare(self) -> None:
        """Do now what the first `run` would: allocate the outputs and scratch memory, and pack the weights."""
        tracker = self._configured()
        with tracker.group:
            tracker.bind()
            tracker.plan.pack()

    def run(self) -> None:
        """Queue the function's kernels. The call returns before the GPU has finished."""
        tracker = self._tracker or self._configured()
        if tracker.epoch is Storage.epoch:  # no tensor has moved or changed since the last run
            tracker.plan.enqueue()
        else:
            with tracker.group:
                tracker.bind()
                tracker.plan.enqueue()

    def _builder(self) -> FunctionBuilder:
        return FunctionBuilder(type(self).__name__)

    def _configure(self, b: FunctionBuilder) -> None:
        self._configure_lowering(b.lower, b.inputs, b.outputs)
        if not self._validating:
            for tensor, values in b.settings.items():
                tensor.write(values)
            for tensor in b.zeroed:
                tensor.allocate_if_new()

    def _configure_lowering(
        self, lowering: Lowering, inputs: dict[str, GCTensor], outputs: Mapping[GCTensor, TensorInfo]
    ) -> None:
        """Give each output its description, and make the plan."""
        if self._validating:
            return
        tensors = [*inputs.values(), *outputs]
        scheduler = self._scheduler or tensors[0].scheduler
        require(
            all(tensor.scheduler is scheduler for tensor in tensors),
            "the tensors and the function belong to different contexts; make every one with the same ctx",
        )
        self._tracker = None
        for tensor, result in outputs.items():
            info = tensor.info()
            if not info.initialized:
                info.set_tensor_shape(result.shape).set_data_type(result.data_type())
            info.set_data_layout(result.data_layout()).set_quantization_info(result.quantization_info())
            if result.num_channels() > 1:
                info.set_format(result.format())
        name = type(self).__name__
        self._tracker = Tracker(name, scheduler, lowering, inputs, list(outputs), self._memory_manager)

    def _retained(self, weights: GCTensor, retain: bool) -> GCTensor:
        """Return `weights` or, with ACL's `retain_internal_weights`, the weights of the previous `configure`."""
        return self._tracker.inputs["weights"] if retain and self._tracker else weights

    def _configured(self) -> Tracker:
        if self._tracker is None:
            raise InvalidArgumentError(f"{type(self).__name__} is not configured; call configure() before run()")
        return self._tracker
