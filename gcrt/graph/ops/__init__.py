"""The operators of a graph."""

from .linear import Conv, MatMul
from .op import Example, Op
from .pointwise import Fused, Pointwise
from .reductions import LRN, Pool, Reduce, Softmax
from .views import Concat, Expand, Reshape, Slice, Transpose

__all__ = [
    "LRN",
    "Concat",
    "Conv",
    "Example",
    "Expand",
    "Fused",
    "MatMul",
    "Op",
    "Pointwise",
    "Pool",
    "Reduce",
    "Reshape",
    "Slice",
    "Softmax",
    "Transpose",
]
