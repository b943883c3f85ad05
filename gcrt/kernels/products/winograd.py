"""What the variants that include winograd.glsl have in common."""

import math
from typing import Any

from ...core.sizes import hint
from ...core.types import Shape, ceil_div
from ...gl.limits import Device
from ..glsl.access import Factor, Load
from ..glsl.launch import MAX_PASSES
from ..glsl.window import window_defines, xyz
from .problems import Product
from .product import work_on

SPAN = 6  # the rows and the columns of a patch
POINTS = SPAN * SPAN
_FEWEST_CHANNELS = 8  # below these the transforms cost more than they save, so nothing is priced


def block(product: Product) -> Shape:
    """Returns the rows and columns of outputs that one patch gives."""
    return tuple(SPAN + 1 - taps for taps in product.sliding.window[-2:])


def count_patches(product: Product) -> int:
    """Returns the patches in all planes of all images."""
    return product.sizes.batch * math.prod(product.sizes.output[:-2]) * math.prod(_patches_of_plane(product))


def _patches_of_plane(product: Product) -> Shape:
    axes = zip(product.sizes.output[-2:], product.sliding.dilation[-2:], block(product))
    return tuple(dilation * ceil_div(extent, dilation * outputs) for extent, dilation, outputs in axes)


def winograd_refusal(product: Product) -> str | None:
    sliding, sizes = product.sliding, product.sizes
    if product.winograd is False:
        return "the direct method was asked for"
    if len(sliding.window) < 2 or sliding.stride[-2:] != (1, 1) or not all(1 < n < SPAN for n in sliding.window[-2:]):
        return f"it takes windows of 2 to {SPAN - 1} pixels each way, with no stride"
    if any(operand.view.dtype.kind != "f" for operand in (product.src, product.weights)):
        return "it would round integers"
    if min(hint((sizes.inputs, sizes.outputs))) < (1 if product.winograd else _FEWEST_CHANNELS):
        return "there are too few channels"
    if sizes.inputs * sliding.taps > 4 * MAX_PASSES:
        return "the sum is too long"
    return None


def preference(device: Device, product: Product) -> float:
    """Returns a factor on the method's costs, which makes them the lowest of all where it was asked for."""
    if product.winograd:
        return 1e-12
    # Plain sums of halves round worse, and on large windowed layers they gain less than their prices say.
    rivals_use_halves = device.family.cost_model == "cycles" and work_on(device, product).halves
    return 0.75 if rivals_use_halves else 1


def winograd_defines(product: Product) -> dict[str, Any]:
    batch, groups, inputs, outputs, size, output = product.sizes
    counts = {"BATCH": batch, "GROUPS": groups, "INPUTS": inputs, "OUTPUTS": outputs}
    return window_defines(product.sliding, size, output) | counts | {"PATCHES": xyz(_patches_of_plane(product))}


def load_factors(product: Product) -> tuple[Load, Load]:
    """Returns the ports of the source and of the weights, whose vectors are four outputs."""
    shape = (product.sizes.groups, product.sizes.outputs, product.sliding.taps, product.sizes.inputs)
    return product.load_src(product.src, product.sizes.size), Factor("weights", product.weights, shape, quad_axis=1)
