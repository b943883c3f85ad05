"""The operators of a graph."""

from .indexed import ArgExtreme, Deposit, Gather, GatherElements, Scatter, Search, TopK
from .linear import Conv, MatMul
from .op import Example, Op
from .pointwise import Fused, Pointwise
from .recurrent import LinearAttention, Recurrent
from .reductions import LRN, CumSum, Normalize, Pool, Reduce, Softmax
from .sampling import GridSample, Pad, Resample
from .views import Concat, Expand, Reshape, Slice, Transpose

__all__ = [
    "LRN",
    "ArgExtreme",
    "Concat",
    "Conv",
    "CumSum",
    "Deposit",
    "Example",
    "Expand",
    "Fused",
    "Gather",
    "GatherElements",
    "GridSample",
    "LinearAttention",
    "MatMul",
    "Normalize",
    "Op",
    "Pad",
    "Pointwise",
    "Pool",
    "Recurrent",
    "Reduce",
    "Resample",
    "Reshape",
    "Scatter",
    "Search",
    "Slice",
    "Softmax",
    "TopK",
    "Transpose",
]
