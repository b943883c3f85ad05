"""The recurrence of linear attention: linear_attention.comp."""

from dataclasses import replace

from ...core.errors import UnsupportedError
from ...core.sizes import capacity, hint, larger, smaller
from ...core.types import F32
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.launch import MAX_TOTAL_PASSES, launch, max_threads
from ..operand import Operand


def linear_attention(
    device: Device, tokens: View, initial: View, dst: Operand, final: Operand, delta: bool
) -> list[GCKernel]:
    """Computes `ops.LinearAttention`, which gives the shapes. A dispatch takes as many tokens as the limits allow."""
    batch, length = dst.shape[:2]
    heads, queries, width = map(int, dst.shape[2:])
    depth = int(initial.shape[2])
    threads, slices = depth // 4, width // 4
    groups = batch * heads * slices
    passes = (queries + delta) * (threads + 2) + 12  # of one invocation's loops, for one token
    if threads > max_threads(device) or passes > MAX_TOTAL_PASSES:
        raise UnsupportedError(f"{queries} queries of {depth} numbers for each head are too wide for this device")
    work = groups * threads * (queries + 2) * (32 + 4 * threads)
    longest = capacity(length)
    steps = max(min(MAX_TOTAL_PASSES // passes, device.family.work_budget // hint(work), longest), 1)
    defines = {"HEADS": heads, "QUERIES": queries, "SLICES": slices, "DELTA": int(delta)}

    def dispatches(state: View, starts: range) -> list[GCKernel]:
        ports = [
            Load("tokens", Operand(tokens), tokens.shape, quad_axis=3),
            Load("state", Operand(state), state.shape, quad_axis=3),
            Store("dst", dst, F32, dst.shape, quad_axis=4),
            Store("state", final, F32, final.shape, quad_axis=3),
        ]
        flops = work * smaller(steps, length)
        parts = launch(device, "linear_attention", defines, ports, groups, threads, flops, shared_bytes=16 * threads)
        return [_from_step(part, start, smaller(steps, length - start)) for start in starts for part in parts]

    # Later dispatches go on from the state that the one before has stored.
    later = dispatches(final.view, range(steps, longest, steps)) if steps < longest else []
    return dispatches(initial, range(1)) + later


def _from_step(kernel: GCKernel, first: int, steps: int) -> GCKernel:
    """Returns the kernel for `steps` tokens from `first` on. Past the end of a varying length, it has no groups."""
    groups = kernel.groups[0] * larger(smaller(steps, 1), 0)
    return replace(kernel, groups=(groups, 1, 1), uniforms={**kernel.uniforms, "first_step": first, "steps": steps})
