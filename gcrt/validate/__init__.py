"""The shader validator, which finds races, wild indices, undefined values and exceeded limits in compute shaders.

Start with `Validator`. It compiles each shader with glslang, checks its declarations against a profile of device
limits, and then makes a *checked run*: it interprets the shader on the CPU and tracks every access.
"""

from .findings import RULES, Finding
from .launch import Launch
from .report import Report
from .validator import Validator

__all__ = ["RULES", "Finding", "Launch", "Report", "Validator"]
