"""ONNX to `Graph`. The history of opsets ends here."""

from . import elementwise, layers, shapes  # noqa: F401  (they register their translators)
from .importer import OnnxImporter

__all__ = ["OnnxImporter"]
