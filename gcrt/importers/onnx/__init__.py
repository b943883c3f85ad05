"""ONNX to `Graph`. The history of opsets ends here."""

from .importer import OnnxImporter, parse_model
from .table import TRANSLATORS

__all__ = ["TRANSLATORS", "OnnxImporter", "parse_model"]
