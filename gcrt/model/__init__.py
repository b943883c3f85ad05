"""`load` and `Model`: a file's network, compiled once per input shape."""

from .loading import load
from .model import Model
from .pending import Pending

__all__ = ["Model", "Pending", "load"]
