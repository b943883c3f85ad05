"""What a caller may choose about how a graph is compiled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GraphConfig:
    use_fusion: bool = True
    use_transition_memory_manager: bool = True  # tensors that are never live together share memory
