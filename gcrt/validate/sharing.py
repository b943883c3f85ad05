"""What a shader's text tells of the values that invocations pass to each other while they run."""

from .spirv import Module


def schedules(module: Module) -> tuple[str, ...]:
    """Those that are worth trying, the usual one first."""
    return ("lockstep",)
