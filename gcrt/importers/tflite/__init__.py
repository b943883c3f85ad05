"""TFLite to `Graph`."""

from .importer import TFLiteImporter
from .table import TRANSLATORS

__all__ = ["TRANSLATORS", "TFLiteImporter"]
