"""A detector's best boxes and their best classes: suppress.comp and heap_select.comp."""

from ...core.errors import UnsupportedError
from ...core.types import F32, I32, ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import Load, Store
from ..glsl.launch import MAX_TOTAL_PASSES, launch, max_threads, value_types
from ..operand import Operand

_PASSES_PER_PICK = 64  # at most, in the two reductions
_HEAP_THREADS = 16


def suppress(
    device: Device, boxes: Operand, scores: Operand, dst: Operand, min_score: float, max_overlap: float
) -> list[GCKernel]:
    """Picks among boxes (N, 4) for each row of scores (rows, N), and writes their indices to dst (rows, count)."""
    rows, length = scores.shape[0], int(scores.shape[1])
    count = dst.shape[1]
    threads = min(max_threads(device), next_power_of_two(length))
    if count * (ceil_div(length, threads) + _PASSES_PER_PICK) > MAX_TOTAL_PASSES:
        raise UnsupportedError(f"picking {count:,} of {length:,} boxes is too long a job for this device; pick fewer")
    defines = {
        **value_types(F32),
        "LENGTH": length,
        "COUNT": count,
        "SPLIT": threads,
        "ROWS_ADJACENT": False,
        "MIN_SCORE": float(min_score),
        "MAX_OVERLAP": float(max_overlap),
    }
    ports = [
        Load("box", boxes, boxes.shape, quad_axis=1),
        Load("score", scores, scores.shape),
        Store("dst", dst, I32, dst.shape),
    ]
    return launch(
        device, "suppress", defines, ports, rows, threads, 16 * rows * count * length, shared_bytes=4 * threads
    )


def heap_select(device: Device, scores: Operand, dst: Operand) -> list[GCKernel]:
    """Writes the indices of the best of each row of scores (rows, N) to dst (rows, count)."""
    rows, length = scores.shape[0], int(scores.shape[1])
    count = dst.shape[1]
    passes = (length + count) * (2 * count.bit_length() + 1)  # if every score goes down the heap and up again
    if passes > MAX_TOTAL_PASSES:
        raise UnsupportedError(f"ranking {count:,} of {length:,} classes is too long a job for this device; rank fewer")
    defines = {"ROWS": rows, "LENGTH": length, "COUNT": count}
    ports = [Load("score", scores, scores.shape), Store("dst", dst, I32, dst.shape)]
    return launch(device, "heap_select", defines, ports, ceil_div(rows, _HEAP_THREADS), _HEAP_THREADS, rows * passes)
