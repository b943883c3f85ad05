"""Weights of a few bits, with a scale and a zero point for each block of a row. They stay packed on the GPU."""

import numpy as np

from ..compiler.builder import Builder
from ..compiler.nodes import Tensor, constant
from ..compiler.ops.packed import Unpack
from ..core.errors import require
from ..core.small_types import fills_words
from ..core.types import F32, I32, U8, ceil_div
from ..kernels.products.packed_weights import Levels


def packed(codes: np.ndarray, bits: int) -> np.ndarray:
    """Pack unsigned codes along the last axis into bytes, with the first code in the lowest bits."""
    per_byte = 8 // bits
    data = np.zeros((*codes.shape[:-1], ceil_div(codes.shape[-1], per_byte)), U8)
    for place in range(per_byte):
        part = codes[..., place::per_byte].astype(U8)
        data[..., : part.shape[-1]] |= part << (bits * place)
    return data


def unpacked(data: np.ndarray, bits: int, count: int) -> np.ndarray:
    """Undo `packed`, and keep the first `count` codes."""
    codes = (data[..., None] >> np.arange(0, 8, bits, dtype=U8)) & ((1 << bits) - 1)
    return codes.reshape(*data.shape[:-1], -1)[..., :count]


def real_weights(
    b: Builder,
    data: np.ndarray,
    bits: int,
    block: int,
    length: int,
    scales: Tensor,
    zeros: np.ndarray,
    levels: Levels = (),
) -> Tensor:
    """Return the real weights (rows, length) that each row of bytes in `data` stands for.

    A weight is (code - zero) * scale, or with `levels` (levels[code] - zero) * scale. `scales` has one entry for each
    block. So has `zeros`, unless it has one for all. Zero points may be floats.
    """
    require(fills_words(block, bits), f"a block of {block} weights of {bits} bits does not fill whole 32-bit words")
    rows, blocks = len(data), ceil_div(length, block)
    row_bytes = blocks * block * bits // 8
    require(
        length * bits <= 8 * data.shape[1] <= 8 * row_bytes and scales.spec.size == rows * blocks,
        f"{data.shape} bytes and {scales.shape} scales are not {rows} rows of {length} weights in blocks of {block}",
    )
    require(zeros.size in (1, rows * blocks), f"there are {zeros.size} zero points for {rows * blocks} blocks")
    require(scales.dtype.kind == "f", f"a scale is a float, not {scales.dtype}")
    data = np.pad(data, [(0, 0), (0, row_bytes - data.shape[1])]) if data.shape[1] < row_bytes else data
    by_block = (rows, blocks, 1, 1)
    zero_type = F32 if zeros.dtype.kind == "f" else U8
    parts = [
        constant(np.ascontiguousarray(data).view(I32).reshape(rows, blocks, -1, 1)),
        constant(range(0, 32, bits), I32),
        b.reshape(scales, by_block),
        constant(zeros.flat[0] if zeros.min() == zeros.max() else zeros.reshape(by_block), zero_type),
    ]
    weights = b.reshape(b.add(Unpack.of(bits, scales.dtype, zero_type, levels), *parts), (rows, blocks * block))
    return b.slice(weights, {1: slice(length)})


def in_order_of_groups(groups: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort the places of a row into blocks that each hold one group. Return the places, and each block's group.

    A block that its group does not fill is padded with the place just past the row.
    """
    blocks = []
    for group in np.unique(groups):
        places = np.flatnonzero(groups == group)
        blocks.append(np.pad(places, (0, -len(places) % block), constant_values=len(groups)))
    order = np.concatenate(blocks)
    return order, groups[order[::block]]
