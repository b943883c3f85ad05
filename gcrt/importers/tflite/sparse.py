"""Sparse weights, which TFLite stores as nested dense or compressed levels over blocks."""

import math
from typing import Any

import numpy as np
import tflite

from ...core.errors import require
from ...core.types import Shape

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}
_MALFORMED = "the sparse weights are malformed; download or export the model again"


def densify(values: np.ndarray, shape: Shape, sparsity: tflite.SparsityParameters) -> np.ndarray:
    """Return the dense form of sparse weights.

    Level i walks axis `order[i]`. The axes past the tensor's rank lie within the blocks of the axes `blocked`.
    """
    rank = len(shape)
    levels = sparsity.DimMetadataLength()
    require(
        0 < rank <= levels == sparsity.TraversalOrderLength() == rank + sparsity.BlockMapLength() <= 2 * rank,
        _MALFORMED,
    )
    order = [sparsity.TraversalOrder(i) for i in range(levels)]
    blocked = [sparsity.BlockMap(i) for i in range(levels - rank)]
    require(sorted(order) == list(range(levels)) and len(set(blocked) & set(range(rank))) == len(blocked), _MALFORMED)

    extents = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = sparsity.DimMetadata(order.index(inner)).DenseSize()
        require(block > 0 and shape[axis] % block == 0, _MALFORMED)
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] = shape[axis] // block
        strides[axis] = strides[axis] * block

    places = np.zeros(1, np.int64)  # where each node of the current level starts, in the dense tensor
    for level, axis in zip(map(sparsity.DimMetadata, range(levels)), order):
        if level.Format() == tflite.DimensionType.DENSE:
            require(places.size * extents[axis] <= math.prod(shape), _MALFORMED)
            places = np.add.outer(places, np.arange(extents[axis]) * strides[axis]).reshape(-1)
            continue
        counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        require(counts.size == places.size and (counts >= 0).all() and counts.sum() == indices.size, _MALFORMED)
        require(((indices >= 0) & (indices < extents[axis])).all(), _MALFORMED)
        places = np.repeat(places, counts) + indices * strides[axis]
    require(places.size == values.size, _MALFORMED)
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values
    return dense.reshape(shape)


def _indices(kind: int, union: Any) -> np.ndarray:
    require(kind in _INDEX_VECTORS and union is not None, _MALFORMED)
    vector = _INDEX_VECTORS[kind]()
    vector.Init(union.Bytes, union.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else [], np.int64)
