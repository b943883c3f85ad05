"""TFLite to `Graph`. Importing a module of translators registers them."""

from . import control, detection, elementwise, exact, indexing, products, recurrent, reductions, sampling, shapes  # noqa: F401
from .importer import TFLiteImporter
from .registry import TRANSLATORS

__all__ = ["TRANSLATORS", "TFLiteImporter"]
