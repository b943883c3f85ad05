"""A product for small GPUs, whose inner loop holds hardly anything but loads and products: conv_strip.comp."""

import math
import operator
from functools import reduce

from ...core import sampling
from ...core.formula import Formula
from ...core.sizes import is_live
from ...core.types import F16, F32
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Load, Store
from ..glsl.flat import flattened
from ..glsl.launch import launch, value_types
from ..glsl.window import pointwise_defines, window_defines, xyz
from ..movement.resample import resample
from ..operand import Operand, exact_terms
from ..pointwise import pointwise
from ..variants import Variant
from .problems import Product
from .strip_tiles import Layer, Strip, can_copy_source, flat_source, over_padded_copy, rows_outside, strip_tiles

_FEWEST_EXACT_TERMS = 64  # with fewer, moving the sums to their totals would take longer than integer products


def _refusal(device: Device, product: Product) -> str | None:
    inputs, outputs = product.sizes.inputs, product.sizes.outputs
    if device.family.cost_model != "loads":
        return "the device's tiles are not priced in loads"
    if not device.family.lean_registers:
        return "the device's compiler spills its smallest tiles"
    if product.depthwise or not (product.sliding.is_pointwise or len(product.sliding.window) == 2):
        return "it takes one 2-D window, or none"
    if is_live(inputs, outputs) or (inputs > 4 and inputs % 4) or not inputs or product.load_weights().quad_axis != 1:
        return "it takes a fixed number of whole slices, and weights in fours of outputs"
    if not (flattened(product.load_weights()) and (flat_source(product) or can_copy_source(product))):
        return "an operand does not lie in vectors with plain strides"
    if product.src.loaded_type != F32 and not device.family.slow_integers:
        return "the device multiplies integers faster than it converts them"
    if product.src.loaded_type != F32 and exact_terms(product.src, product.weights) < _FEWEST_EXACT_TERMS:
        return "floats cannot add up such integers exactly"
    return None if strip_tiles(device, product).rows else "the sum is too long"


def _build(device: Device, product: Product, numbers: tuple[int, ...]) -> list[GCKernel]:
    tile = Strip(*numbers)
    padded, copying = _with_padded_source(device, product, tile) if tile.copies else (product, [])
    if tile.parts == 1:
        return copying + _multiply(device, padded, product, tile, product.dst)

    dst, dtype = product.dst, product.src.loaded_type
    axes = dst.view.layout.axes()
    lanes = min(range(len(axes)), key=lambda axis: (not axes[axis].sliced, axes[axis].extent == 1, axes[axis].stride))
    parts = Operand(View.scratch((tile.parts, *dst.shape), dtype, sliced=lanes + 1))  # in the fours that dst has
    views = [parts.slice(0, part, 1).view for part in range(tile.parts)]
    total = reduce(operator.add, (Formula.input(part, dtype) for part in range(tile.parts)))
    result = dst.rearranged(lambda layout: layout.unsqueeze(0))
    adding = pointwise(device, Operand.of(total, *views, shape=result.shape), result)
    return copying + _multiply(device, padded, product, tile, parts) + adding


def _with_padded_source(device: Device, product: Product, tile: Strip) -> tuple[Product, list[GCKernel]]:
    """Returns the same product over a padded copy of its source, and the kernels that make the copy."""
    over_copy = over_padded_copy(product, F16 if tile.halves else product.src.view.dtype)
    sliding, shape = product.sliding, over_copy.src.shape
    axes = enumerate(zip(product.sizes.size, sliding.before, sliding.after), 2)
    taps = {axis: sampling.taps_for(shape[axis], sampling.padded, *extents, "constant") for axis, extents in axes}
    return over_copy, resample(device, product.src, over_copy.src, taps, 0)


def _multiply(device: Device, product: Product, given: Product, tile: Strip, dst: Operand) -> list[GCKernel]:
    """Launches conv_strip.comp. `product` is the `given` one, or the same over a copy of its source."""
    layer = Layer.of(given)
    batch, groups, inputs, outputs, size, output = product.sizes
    area = math.prod(output)
    dtype = product.src.loaded_type
    src, weights = flat_source(product), flattened(product.load_weights())
    assert src and weights
    ports = [src.load, weights.load, Store("dst", dst, dtype, (tile.parts, *product.sizes.results), quad_axis=3)]
    above, below = rows_outside(product)
    defines = {
        **value_types(dtype),
        **(pointwise_defines(area) if layer.is_pointwise else window_defines(product.sliding, size, output)),
        **{name.upper(): value for name, value in tile._asdict().items()},
        "HALVES": int(tile.halves > 0),
        "DEPTH": max(tile.halves, 1),
        "BATCH": batch,
        "GROUPS": groups,
        "INPUTS": inputs,
        "INPUT_LANES": min(inputs, 4),
        "OUTPUTS": outputs,
        "SRC_STRIDES": src.strides,
        "WEIGHTS_STRIDES": weights.strides,
        "POINTWISE": int(layer.is_pointwise),
        "STRIPS": layer.strips(tile),
        "ROWS_ABOVE": above,
        "ROWS_BELOW": below,
        "SKIPS_PADDING": device.family.branches_freely,
        "IN_RUNS": layer.in_runs(tile),
        "RUN": layer.run(tile),
    }
    if tile.halves:
        ports.append(Load("given", given.src, given.load_src(given.src, given.sizes.size).shape, quad_axis=2))
        defines["GIVEN_SIZE"] = xyz((area,) if layer.is_pointwise else given.sizes.size)
        defines["MARGIN"] = xyz(given.sliding.before if tile.copies else (), 0)
    return launch(device, "conv_strip", defines, ports, layer.work_groups(tile), tile.threads, product.flops)


STRIPS = Variant[Product]("conv_strip", strip_tiles, _build, _refusal)
