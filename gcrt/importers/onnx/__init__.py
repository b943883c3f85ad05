"""ONNX to `Graph`. The history of opsets ends here."""

from . import elementwise, indexed, layers, recurrent, resizing, shapes, statistics  # noqa: F401  (they register translators)
from .importer import OnnxImporter
from .registry import TRANSLATORS

__all__ = ["TRANSLATORS", "OnnxImporter"]
