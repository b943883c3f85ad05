"""Whether a node's kernels would fit the device's storage blocks, found by building them."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.errors import UnsupportedError
from ...core.types import storage_type
from ...gl.limits import Device, Limits
from ...kernels.glsl.launch import BuiltinKernel
from ...kernels.operand import Operand
from ...runtime.storage import View
from ..nodes import Tensor
from ..ops import Op

_PLENTY = 1 << 10
_CERTAIN_ROOM = 5  # blocks to spare beyond one for each input: no kernel adds more outputs, tables and scratch


def blocks_beyond(device: Device, op: Op, inputs: Sequence[Tensor], reserved: int = 0) -> int | None:
    """Return the most blocks that a kernel needs, or None if `reserved` of the device's would be left free."""
    available = device.limits.slots - reserved
    packed = [index for index, tensor in enumerate(inputs) if tensor.value is not None]
    if len(inputs) - len(packed) + 1 + _CERTAIN_ROOM <= available:
        return None
    try:
        needed = _count(device, op, inputs)
    except UnsupportedError:  # for some other reason, which lowering will give
        return None
    return needed if needed > available else None


def _count(device: Device, op: Op, inputs: Sequence[Tensor]) -> int:
    """Count the blocks with the storages that lowering would give: one for all constants, one for all parameters."""
    views = {tensor: View.scratch(tensor.shape, storage_type(tensor.dtype)) for tensor in inputs}
    sources = [views[tensor] for tensor in inputs]
    constants = [index for index, tensor in enumerate(inputs) if tensor.value is not None]
    parameters = [index for index, tensor in enumerate(inputs) if tensor.is_parameter]
    for indices in (constants, parameters):
        parts = [(sources[index].dtype, op.constant_layout(index, sources[index].shape)) for index in indices]
        for index, view in zip(indices, View.together(parts)):
            sources[index] = view

    specs = op.infer(*(tensor.spec for tensor in inputs))
    specs = specs if isinstance(specs, list) else [specs]
    targets = [Operand(View.scratch(spec.shape, storage_type(spec.dtype))) for spec in specs]
    # With no buffer textures, as a kernel may have to do without them
    roomy = replace(device, limits=replace(device.limits, blocks=_PLENTY, bindings=_PLENTY, texels=0))
    kernels = [kernel for kernel in op.lower(roomy, sources, targets) if isinstance(kernel, BuiltinKernel)]
    is_scarce = device.limits.slots <= Limits().slots  # then a fusion is worth more than an optional block
    return max((kernel.blocks - is_scarce * kernel.optional_blocks for kernel in kernels), default=0)
