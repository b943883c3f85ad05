"""The ONNX importer. Differences between opsets are settled here, and no other package knows of them."""

from .importer import OnnxImporter
from .table import TRANSLATORS

__all__ = ["TRANSLATORS", "OnnxImporter"]
