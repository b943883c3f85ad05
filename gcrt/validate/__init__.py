"""The shader validator: the language, a profile's limits, and a checked run on the CPU."""

from .findings import RULES, Finding
from .launch import Launch
from .report import Report
from .validator import Validator

__all__ = ["RULES", "Finding", "Launch", "Report", "Validator"]
