"""ONNX to `Graph`. The history of opsets ends here."""

# The modules register their translators.
from . import elementwise, indexed, layers, qlinear, quantized, recurrent, resizing, shapes, statistics  # noqa: F401
from .importer import OnnxImporter, parse_model
from .registry import TRANSLATORS

__all__ = ["TRANSLATORS", "OnnxImporter", "parse_model"]
