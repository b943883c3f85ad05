"""Translators of onnxruntime's operators on packed weights, and what DequantizeLinear shares with them."""

import math
from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.types import U8, ceil_div, normalize_axis
from ...layers import packed
from .builder import OnnxBuilder
from .registry import Translators

translates = Translators()

BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8}


def stored_values(b: OnnxBuilder, x: Tensor) -> np.ndarray:
    if not b.is_constant(x):
        raise UnsupportedError(f"{x.name!r} must be one of the model's weights, as packed codes cannot be computed")
    return b.value(x)


def in_blocks(b: OnnxBuilder, codes: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, block: int) -> Tensor:
    """The real values of codes of any type in BITS, with blocks along `axis`."""
    bits = BITS[codes.dtype.name]
    offset = 0 if codes.dtype.name.startswith("u") else 1 << (bits - 1)

    def unsigned(x: Tensor) -> np.ndarray:
        return np.moveaxis(stored_values(b, x), axis, -1).astype(np.int8).view(U8) + U8.type(offset)

    rows = unsigned(codes)
    blocks = (*codes.shape[:axis], ceil_div(codes.shape[axis], block), *codes.shape[axis + 1 :])
    require(scales.shape == blocks, f"{scales.shape} are not blocks of {block} of {codes.shape}")
    require(not zeros or zeros.spec == (blocks, codes.dtype), "the zero points do not fit the scales and the codes")
    data = packed.packed(rows.reshape(-1, rows.shape[-1]), bits)
    origins = unsigned(zeros) if zeros else np.array(offset)
    weights = packed.real_weights(b, data, bits, block, rows.shape[-1], b.move_axis(scales, axis, -1), origins)
    return b.move_axis(b.reshape(weights, rows.shape), -1, axis)


@translates("com.microsoft.MatMulNBits")
def matmul_n_bits(
    b: OnnxBuilder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: Literal[2, 4, 8] = 4,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """The weights stay packed, and sums are float32 at any `accuracy_level`. No `g_idx`, and no float zero points."""
    if groups or (zeros and zeros.dtype != U8):
        raise UnsupportedError("g_idx and float zero points are not implemented; quantize with round-to-nearest")
    require(N > 0 and K > 0 and codes.spec.size % N == 0, f"the weights {codes.shape} do not have {N} rows of {K}")
    weights = _from_bytes(b, b.reshape(codes, (N, -1)), scales, zeros, bits, block_size, K)
    product = b.matmul(x, b.transpose(weights, (1, 0)))
    return b.apply("add", product, bias) if bias else product


@translates("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    b: OnnxBuilder,
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """A table of rows stays packed."""
    axis = normalize_axis(quantize_axis, table.rank)
    require(table.dtype.name in BITS and block_size > 0, f"{table.dtype} in blocks of {block_size} is no packed table")
    if table.dtype != U8:
        return b.gather(in_blocks(b, table, scales, zeros, axis, block_size), indices, gather_axis)
    require(axis == table.rank - 1, "bytes must have their blocks along the last axis")
    length = table.shape[-1] * 8 // bits
    rows = b.reshape(table, (math.prod(table.shape[:-1]), -1))
    weights = _from_bytes(b, rows, scales, zeros, bits, block_size, length)
    return b.gather(b.reshape(weights, (*table.shape[:-1], length)), indices, gather_axis)


def _from_bytes(
    b: OnnxBuilder, rows: Tensor, scales: Tensor, zeros: Tensor | None, bits: int, block: int, length: int
) -> Tensor:
    """The zero points are packed too, and are by default the middle code."""
    require(rows.dtype == U8 and block > 0, f"{rows.dtype} in blocks of {block} are no packed weights")
    origins = np.array(1 << (bits - 1))
    if zeros:
        zero_bytes = stored_values(b, b.reshape(zeros, (rows.shape[0], -1)))
        origins = packed.unpacked(zero_bytes, bits, ceil_div(length, block))
    return packed.real_weights(b, stored_values(b, rows), bits, block, length, scales, origins)
