"""Finding the best elements of each row: sort.comp."""

from ...core.sizes import capacity, hint, smaller
from ...core.types import I32, ceil_div
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import launch, value_types
from ..operand import Operand
from .rows import Rows

_FAN_IN = 32
_THREADS = 128


def top_k(device: Device, src: Operand, values: Operand, indices: Operand, axis: int, largest: bool) -> list[GCKernel]:
    """As many as `values` has along `axis`, in order. Of equal elements the earlier comes first."""
    rows = Rows.along(src, [axis])
    wanted = values.shape[axis]
    dtype = src.loaded_type
    sources = [src.transpose(rows.order)]
    run = 1  # the elements of a row that one sorted run stands for
    kernels = []
    while True:
        last = run * _FAN_IN >= capacity(rows.length)
        # A run's length before this merge and after it, and then a row's
        held = smaller(run, wanted)
        kept = wanted if last else smaller(run * _FAN_IN, wanted)
        before = ceil_div(rows.length, run) * held
        after = wanted if last else ceil_div(rows.length, run * _FAN_IN) * kept
        if last:
            targets = [values.transpose(rows.order), indices.transpose(rows.order)]
        else:
            targets = [Operand(View.scratch((rows.count, after), each)) for each in (dtype, I32)]
        defines = {
            **value_types(dtype),
            "ROWS": rows.count,
            "LENGTH": rows.length,
            "LARGEST": largest,
            "RUN": run,
            "HELD": held,
            "KEPT": kept,
            "FAN_IN": _FAN_IN,
        }
        ports = [
            *(Load(name, source, (rows.count, before)) for name, source in zip(("value", "index"), sources)),
            Store("value", targets[0], dtype, (rows.count, after)),
            Store("index", targets[1], I32, (rows.count, after)),
        ]
        count = rows.count * before
        work = 4 * count * _FAN_IN * hint(held).bit_length()
        kernels += launch(device, "sort", defines, ports, ceil_div(count, _THREADS), _THREADS, work)
        if last:
            return kernels
        sources = targets
        run = run * _FAN_IN
