"""Options of sessions and of runs. Those that only concern a CPU engine are accepted and not used."""

from dataclasses import dataclass, field
from enum import IntEnum

from .errors import check, refuse


class GraphOptimizationLevel(IntEnum):
    """onnxruntime's levels of optimization. gcrt always optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """onnxruntime's ways to schedule nodes on a CPU, which gcrt accepts and does not use."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """onnxruntime's orders of nodes, which gcrt accepts and does not use."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(IntEnum):
    """onnxruntime's ways to choose a device. Each means gcrt's GPU."""

    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class OrtArenaCfg:
    """The settings of a CPU engine's allocator."""

    def __init__(self, *settings: object) -> None:
        pass


@dataclass(slots=True, eq=False)
class SessionOptions:
    """The options of an `InferenceSession`. Those that only concern a CPU engine are accepted and not used.

    `enable_profiling` times the session's start and each run. `optimized_model_filepath` gets a plain copy of the model
    and its weights, as gcrt keeps what it compiles in its own cache. For an `.ort` path there is a warning and no file.
    """

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _denoted_sizes: dict[str, int] = field(default_factory=dict)
    _has_providers: bool = False

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Stores an entry. gcrt reads only those on how `optimized_model_filepath` is written."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Returns a stored entry."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes an open size in what the session reports. It does not limit what `run` takes."""
        self._sizes[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the open sizes that have this ONNX denotation, in the same way."""
        self._denoted_sizes[denotation.lower()] = int(size)

    def add_provider(self, *choice: object) -> None:
        """Notes that a provider was chosen. Whichever it is, it means the GPU."""
        self._has_providers = True

    add_provider_for_devices = set_provider_selection_policy = set_provider_selection_policy_delegate = add_provider

    def has_providers(self) -> bool:
        """Returns whether a provider was added."""
        return self._has_providers

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """Does nothing. onnxruntime does not promise to stop a load either."""

    def register_custom_ops_library(self, path: str) -> None:
        """Raises an error, as such a library is code for the CPU."""
        refuse("register_custom_ops_library", f"{path!r} is code for the CPU. Export the model with standard operators")

    def add_initializer(self, name: str, value: object) -> None:
        """Raises an error, as weights must come with the model."""
        refuse("add_initializer", "store the weights in the model")

    def add_external_initializers(self, names: object, values: object) -> None:
        """Raises an error, as weights must come with the model."""
        refuse("add_external_initializers", "put the weights' file beside the model")

    def add_external_initializers_from_files_in_memory(self, names: object, buffers: object, lengths: object) -> None:
        """Raises an error, as weights must come with the model."""
        refuse("add_external_initializers_from_files_in_memory", "put the weights' file beside the model")


@dataclass(slots=True, eq=False)
class RunOptions:
    """The options of one run. With `terminate` set, the run fails. The others are accepted and not used."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Stores an entry, which gcrt does not use."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Returns a stored entry."""
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        """Raises an error, as gcrt has no LoRA adapters."""
        refuse("add_active_adapter", "merge the adapter into the model's weights")


def _entry(entries: dict[str, str], key: str) -> str:
    check(key in entries, f"the options have no entry {key!r}")
    return entries[key]
