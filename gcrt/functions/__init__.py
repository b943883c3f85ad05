"""ACL's GC functions: each checks its arguments, configures kernels, and dispatches them."""

from .arithmetic import GCPixelWiseMultiplication
from .function import IGCSimpleFunction

__all__ = ["GCPixelWiseMultiplication", "IGCSimpleFunction"]
