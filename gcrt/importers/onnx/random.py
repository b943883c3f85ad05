"""Translators of operators that draw random numbers."""

import zlib

import numpy as np

from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.types import F32, Shape
from .builder import OnnxBuilder
from .registry import Ints, Translators
from .values import dtype_of

translates = Translators()


@translates("RandomUniform", "RandomUniformLike")
def uniform(
    b: OnnxBuilder,
    like: Tensor | None = None,
    *,
    dtype: int = 0,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    shape: Ints = None,
) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not onnxruntime's."""
    size, result_type = _spec(like, shape, dtype)
    return b.map(lambda x: (x * (high - low) + low).cast(result_type), b.random.uniform(size, _integer_seed(seed)))


@translates("RandomNormal", "RandomNormalLike")
def normal(
    b: OnnxBuilder,
    like: Tensor | None = None,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    shape: Ints = None,
) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not onnxruntime's."""
    size, result_type = _spec(like, shape, dtype)
    return b.map(lambda x: (x * scale + mean).cast(result_type), b.random.normal(size, _integer_seed(seed)))


@translates("Bernoulli")
def bernoulli(b: OnnxBuilder, chances: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not onnxruntime's."""
    size, result_type = _spec(chances, None, dtype)
    draws = b.random.uniform(size, _integer_seed(seed))
    return b.map(lambda draw, chance: draw.apply("less", chance.cast(F32)).cast(result_type), draws, chances)


@translates("Multinomial")
def multinomial(
    b: OnnxBuilder, logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    """Drawn on the GPU, afresh at each run. The numbers are not onnxruntime's."""
    return b.cast(b.random.classes(logits, sample_size, _integer_seed(seed)), dtype_of(dtype))


def _spec(like: Tensor | None, shape: Ints, dtype: int) -> tuple[Shape, np.dtype]:
    require(like or shape is not None, "the node is malformed: it has no shape")
    size, usual_type = like.spec if like else (tuple(shape or ()), F32)
    return size, dtype_of(dtype) if dtype else usual_type


def _integer_seed(seed: float | None) -> int | None:
    """Hash ONNX's float seed into an integer."""
    return None if seed is None else zlib.crc32(np.float64(seed).tobytes())
