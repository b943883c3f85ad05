"""`run_shader`, and the pytest plugin for testing shaders and code that uses gcrt."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .runner import run_shader

__all__ = ["run_shader"]


def __getattr__(name: str) -> Any:
    """Imports `run_shader` on first use, as every start of pytest imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .runner import run_shader

    return run_shader
