"""Merges a depthwise convolution into the 1x1 convolution that follows it, where one dispatch is faster than two."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ..core.errors import UnsupportedError
from ..gl.limits import Device
from ..runtime.kernel import GCKernel
from ..runtime.storage import Storage
from .depthwise import Depthwise
from .product import Product
from .product_costs import worth_merging


def merge_separable(device: Device, kernels: Sequence[GCKernel], kept: Collection[Storage]) -> list[GCKernel]:
    """The same work in fewer kernels. The storages in `kept` are read from outside, so they are still written."""
    users: dict[Storage, set[int]] = defaultdict(set)
    for index, kernel in enumerate(kernels):
        for binding in kernel.bindings:
            users[binding.storage].add(index)

    replacements = [[kernel] for kernel in kernels]
    for first, kernel in enumerate(kernels):
        front = getattr(kernel, "origin", None)
        if not isinstance(front, Depthwise) or (between := front.dst.view.storage) in kept:
            continue
        second = max(users[between])
        if users[between] != {first, second} or _overwritten(kernels, users, first, second):
            continue
        if merged := _merge(device, front, getattr(kernels[second], "origin", None)):
            for part in merged:
                part.label = f"{kernel.label} + {kernels[second].label}"
            replacements[first], replacements[second] = [], merged
    return [kernel for group in replacements for kernel in group]


def _overwritten(kernels: Sequence[GCKernel], users: dict[Storage, set[int]], first: int, second: int) -> bool:
    """Whether something that kernel `first` reads changes before kernel `second` has finished."""
    read = {
        binding.storage
        for binding in kernels[first].bindings
        if not binding.writes and binding.storage.contents is None
    }
    meanwhile = (kernels[index] for storage in read for index in users[storage] if first < index <= second)
    return any(binding.writes and binding.storage in read for kernel in meanwhile for binding in kernel.bindings)


def _merge(device: Device, front: Depthwise, product: object) -> list[GCKernel]:
    if not (isinstance(product, Product) and product.is_pointwise and product.sizes.groups == 1):
        return []
    between, (batch, _, inputs, _, size, _) = front.dst.view, product.sizes
    others = (*product.src.extras, *product.weights.views, *product.dst.views)
    only_source = product.src.view == between and all(view.storage is not between.storage for view in others)
    # Storing an integer can narrow it; a formula of the stored type has done that already.
    exact = between.dtype.kind == "f" or (front.dst.formula is not None and front.dst.formula.dtype == between.dtype)
    one_type = front.src.loaded_type == product.src.loaded_type
    if not (only_source and exact and one_type and between.shape == (batch, inputs, *size)):
        return []
    merged = product._replace(depthwise=front)
    try:
        return merged.kernels(device) if worth_merging(device, merged.work) else []
    except UnsupportedError:  # more storage blocks than the device has
        return []
