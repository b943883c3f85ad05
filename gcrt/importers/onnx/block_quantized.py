"""Translators of onnxruntime's operators on packed weights, and what DequantizeLinear shares with them."""

import math
from typing import Literal

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import UnsupportedError, require
from ...core.small_types import fills_words
from ...core.types import I32, U8, ceil_div, normalize_axis
from ...layers import packed
from .builder import OnnxBuilder
from .registry import Translators

translates = Translators()

BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8}

# What the codes of bitsandbytes' two formats stand for. FP4's top bit is a sign; NF4 has quantiles of a normal curve.
_FP4 = tuple(sign * size / 12 for sign in (1, -1) for size in (0, 1 / 16, 8, 12, 4, 6, 2, 3))
_NF4 = (
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
)  # fmt: skip


def stored_values(b: OnnxBuilder, x: Tensor) -> np.ndarray:
    if not b.is_constant(x):
        raise UnsupportedError(f"{x.name!r} must be one of the model's weights, as packed codes cannot be computed")
    return b.value(x)


def in_blocks(b: OnnxBuilder, codes: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, block: int) -> Tensor:
    """Return the real values of codes of any type in BITS, whose blocks lie along `axis`."""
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
    """The weights stay packed, and sums are float32 at any `accuracy_level`."""
    require(N > 0 and K > 0 and codes.spec.size % N == 0, f"the weights {codes.shape} do not have {N} rows of {K}")
    rows = b.reshape(codes, (N, -1))
    if groups:
        x, weights = _regrouped(b, x, rows, scales, zeros, groups, bits, block_size, K)
    else:
        weights = _from_bytes(b, rows, scales, zeros, bits, block_size, K)
    product = b.matmul(x, b.transpose(weights, (1, 0)))
    return b.apply("add", product, bias) if bias else product


def _regrouped(
    b: OnnxBuilder,
    x: Tensor,
    rows: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    groups: Tensor,
    bits: int,
    block: int,
    length: int,
) -> tuple[Tensor, Tensor]:
    """Reorder x and the weights into plain blocks. `groups` says which scale each place in a row has."""
    origins = _origins(b, rows, zeros, bits, block, length)
    count = ceil_div(length, block)
    group_of = np.asarray(stored_values(b, groups)).ravel()[:length]
    require(
        groups.dtype.kind == "i" and len(group_of) == length and 0 <= group_of.min() <= group_of.max() < count,
        f"g_idx must name one of {count} blocks for each of {length} places",
    )
    require(
        x.shape[-1:] == (length,) and rows.shape[1] * 8 >= length * bits and scales.spec.size == rows.shape[0] * count,
        f"the input {x.shape}, the bytes {rows.shape} and the scales {scales.shape} are not for rows of {length}",
    )
    order, group_of_block = packed.in_order_of_groups(group_of, block)
    if np.array_equal(order, np.arange(len(order)).clip(max=length)) and np.array_equal(group_of_block, range(count)):
        return x, packed.real_weights(b, stored_values(b, rows), bits, block, length, scales, origins)

    codes = packed.unpacked(stored_values(b, rows), bits, length).take(order, 1, mode="clip")
    scales = b.gather(b.reshape(scales, (-1, count)), constant(group_of_block, I32), 1)
    origins = origins[:, group_of_block] if zeros else origins
    padded = b.with_length(x, -1, int(order.max()) + 1)  # a block's padding meets a zero
    weights = packed.real_weights(b, packed.packed(codes, bits), bits, block, len(order), scales, origins)
    return b.gather(padded, constant(order, I32), x.rank - 1), weights


@translates("com.microsoft.MatMulBnb4")
def matmul_bnb4(
    b: OnnxBuilder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: int = 0,
    transB: Literal[1] = 1,
) -> Tensor:
    """FP4 and NF4. The weights stay packed if K is a multiple of 8."""
    require(
        min(K, N, block_size) > 0 and codes.dtype == U8 and codes.spec.size == ceil_div(N * K, 2),
        f"{codes.dtype} of shape {codes.shape} are not {N} rows of {K} weights of 4 bits",
    )
    require(scales.spec.size == ceil_div(N * K, block_size), f"{scales.shape} are not one for {block_size} weights")
    # Blocks run on from one row into the next. They are cut into pieces that do not, or else all is one row.
    rows, block = N, math.gcd(K, block_size)
    if not fills_words(block, 4):
        rows, block = 1, block_size
    scales = b.reshape(scales, [-1])
    if block != block_size:
        scales = b.gather(scales, constant(np.arange(0, N * K, block) // block_size, I32))
    high_first = np.asarray(stored_values(b, codes)).reshape(rows, -1)
    data = (high_first >> 4) | (high_first << 4)
    flat = packed.real_weights(b, data, 4, block, N * K // rows, scales, np.array(0), (_FP4, _NF4)[quant_type])
    weights = b.reshape(flat, (N, K))
    return b.matmul(x, b.transpose(weights, (1, 0)))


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
    origins = _origins(b, rows, zeros, bits, block, length)
    return packed.real_weights(b, stored_values(b, rows), bits, block, length, scales, origins)


def _origins(b: OnnxBuilder, rows: Tensor, zeros: Tensor | None, bits: int, block: int, length: int) -> np.ndarray:
    """Return the zero points as (rows, blocks), from packed codes or floats. The default is the middle code."""
    require(rows.dtype == U8 and block > 0, f"{rows.dtype} in blocks of {block} are no packed weights")
    if not zeros:
        return np.array(1 << (bits - 1))
    require(zeros.dtype == U8 or zeros.dtype.kind == "f", f"zero points are bytes or floats, not {zeros.dtype}")
    blocks = ceil_div(length, block)
    stored = np.asarray(stored_values(b, b.reshape(zeros, (rows.shape[0], -1))))
    origins = packed.unpacked(stored, bits, blocks) if zeros.dtype == U8 else stored
    require(origins.shape[1] == blocks, f"the zero points {zeros.shape} are not for {blocks} blocks in each row")
    return origins
