"""Scattering many updates in any order, with a result that does not depend on it: deposit.comp and settle.comp."""

import math
from enum import IntEnum

import numpy as np

from ...core.elementwise import Operation
from ...core.formula import Formula
from ...core.sizes import hint, same
from ...core.types import F32, I32, ceil_div, round_up
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Atomics, Load, Port, Store
from ..glsl.launch import launch, value_types
from ..operand import Operand
from .border import fill
from .gather import out_of_range

_THREADS = 128
_MAX_COPIES = 16
_REAL_WORDS = 11  # ten digits hold the sum of 2^31 floats, and one word has the marks
_ENOUGH_ACCOUNTS = 1 << 15  # over all copies


class Kind(IntEnum):
    """What an account holds; see deposit.glsl."""

    LAST = 0
    LEAST = 1
    GREATEST = 2
    WHOLE_SUM = 3
    REAL_SUM = 4


def account_words(dtype: np.dtype, combination: Operation | None) -> int:
    """Returns the words that the ledger needs for each element of the target."""
    return _REAL_WORDS if dtype.kind == "f" and combination == "add" else 1


def deposit(
    device: Device, src: View, indices: View, updates: View, dst: Operand, axis: int, combination: Operation | None
) -> list[GCKernel]:
    """Writes src to dst, with `updates` combined into it at `indices` along `axis`.

    Without a `combination`, an element's last update replaces it. On the axes after `axis`, the indices are either as
    wide as src or all of size 1.
    """
    dtype = Operand(src).loaded_type
    sums = Kind.REAL_SUM if dtype == F32 else Kind.WHOLE_SUM
    kind = {None: Kind.LAST, "min": Kind.LEAST, "max": Kind.GREATEST, "add": sums}[combination]
    outer, inner = math.prod(src.shape[:axis]), math.prod(src.shape[axis + 1 :])
    extent, count, size = src.shape[axis], updates.shape[axis], src.layout.size
    if kind is not Kind.LAST:
        indices = indices.broadcast_to(updates.shape)
    width = math.prod(indices.shape[axis + 1 :])
    accounts = outer * extent * width

    copies = _count_copies(device, hint(accounts), hint(indices.layout.size))
    words = account_words(dtype, combination)
    whole = View.scratch((words, copies, round_up(accounts, 4)), I32)
    ledger = Operand(whole).slice(2, 0, accounts)
    defines = {
        **value_types(dtype),
        "KIND": int(kind),
        "OUTER": outer,
        "EXTENT": extent,
        "COPIES": copies,
        "WORDS": words,
    }
    loaded_updates = Operand(updates), (outer, count, inner)

    ports: list[Port] = [
        Load("index", Operand(indices), (outer, count, width)),
        *([] if kind is Kind.LAST else [Load("update", *loaded_updates)]),
        Atomics("ledger", ledger),
    ]
    entries, own = outer * count * width, {"COUNT": count, "INNER": width}
    groups, fault = ceil_div(entries, _THREADS), out_of_range((extent,))
    kernels = fill(device, whole, np.iinfo(I32).max if kind in (Kind.LEAST, Kind.GREATEST) else 0)
    kernels += launch(device, "deposit", defines | own, ports, groups, _THREADS, 64 * entries, fault)

    by_element = ledger.view
    if not same(width, inner):
        by_element = by_element.laid_out(by_element.layout.unsqueeze(3)).broadcast_to((*ledger.shape, inner))
    if kind is Kind.WHOLE_SUM and src.dtype.itemsize < 4:
        dst = dst.before_store(Formula.input(0, I32).cast(src.dtype))
    ports = [
        Load("src", Operand(src), (size,), quad_axis=0),
        Load("ledger", Operand(by_element), (*ledger.shape[:2], size), quad_axis=2),
        *([Load("update", *loaded_updates)] if kind is Kind.LAST else []),
        Store("dst", dst, dtype, (size,), quad_axis=0),
    ]
    threads = min(_THREADS, device.family.roomy_group)
    return kernels + launch(device, "settle", defines | {"INNER": inner}, ports, ceil_div(size, 4 * threads), threads)


def _count_copies(device: Device, accounts: int, entries: int) -> int:
    """Returns the copies of the ledger: several where many updates meet in few accounts at the same time."""
    if device.family.runs_in_turn:
        return 1
    return max(min(_ENOUGH_ACCOUNTS // accounts, entries // (16 * accounts), _MAX_COPIES), 1)
