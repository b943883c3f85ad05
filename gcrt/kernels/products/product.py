"""What the variants that include product.glsl have in common: their ports and constants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.layout import Axis
from ...core.sizes import capacity, guard, hint, is_live
from ...core.types import F16
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ..glsl.access import EarlyStore, Finish, Load, Port
from ..glsl.formulas import vector_type
from ..glsl.late import LateFactor
from ..glsl.launch import MAX_PASSES, launch, value_types
from ..glsl.window import pointwise_defines, window_defines
from ..operand import exact_terms
from ..variants import Tiles, Variant
from .problems import Product, Work
from .product_tiles import Tile

_BLOCKS_FOR_HALVES = 1 << 14  # 4x4 products for each core; fewer gain too little to pay for a longer shader
_STEPS_FOR_HALVES = 8


def tiled_variant(
    shader: str,
    tiles: Callable[[Device, Product], Tiles],
    refusal: Callable[[Device, Product], str | None],
    kind: type[Tile] = Tile,
) -> Variant[Product]:
    """Returns the variant for a shader that includes product.glsl. It also refuses a product that has no `tiles`."""

    def full_refusal(device: Device, product: Product) -> str | None:
        if reason := refusal(device, product):
            return reason
        if len(tiles(device, product).rows):
            return None
        return f"no tile suits a sum of {hint(product.sizes.inputs) * product.sliding.taps:,} products per output"

    return Variant(
        shader, tiles, lambda device, product, tile: _build(device, product, shader, kind(*tile)), full_refusal
    )


def work_on(device: Device, product: Product) -> Work:
    """Returns the product's work, with `halves` set if this device should multiply it in halves."""
    work = product.work
    is_plain = not (product.depthwise or product.packed or product.norm)
    if not (device.halves_allowed and device.family.pairs_halves and is_plain):
        return work
    loads = (product.load_src(product.src, product.sizes.size), product.load_weights())
    are_halves = all(
        load.operand.view.dtype == F16 and not load.operand.formula and LateFactor.suits(load) for load in loads
    )
    steps = hint(work.taps * work.in_slices)
    is_large = steps >= _STEPS_FOR_HALVES and work.at_hand().blocks >= _BLOCKS_FOR_HALVES * device.cores
    return work._replace(halves=are_halves and is_large)


def _build(device: Device, product: Product, shader: str, tile: Tile) -> list[GCKernel]:
    work = work_on(device, product)
    batch, groups, inputs, outputs, size, output = product.sizes
    area = math.prod(output)
    dtype = product.src.loaded_type
    longest = work._replace(in_slices=_longest_sum(work, tile))
    blocks_in_sum = tile.passes(longest) * (product.sliding.window[0] if tile.in_columns else 1)
    is_exact_in_floats = 4 * blocks_in_sum <= exact_terms(product.src, product.weights)  # an invocation's part
    if is_exact_in_floats and device.family.cost_model == "cycles" and not product.depthwise:
        product = product._replace(src=product.src.as_floats(), weights=product.weights.as_floats())
    weights = product.load_weights()
    flops = product.flops

    # The shader has one window: the depthwise convolution's if there is one, and none for a 1x1.
    ports: list[Port] = []
    if product.depthwise:
        between = product.depthwise.dst
        if product.src.formula:
            between = between.after_load(product.src.formula, *product.src.extras)
        ports += [
            product.depthwise.load_weights(),
            Finish("depthwise", between, dtype, (batch, inputs, area), quad_axis=1),
        ]
        source = product.load_src(product.depthwise.src, product.depthwise.size)
        window = window_defines(product.depthwise.sliding, product.depthwise.size, output)
        flops += 2 * batch * area * inputs * product.depthwise.sliding.taps
    elif product.sliding.is_pointwise:
        source = product.load_src(product.src, size)
        window = pointwise_defines(area)
    else:
        source = product.load_src(product.src, size)
        window = window_defines(product.sliding, size, output)
    factors, their_defines = _factor_ports(device, product, tile, source, weights)
    ports += [*factors, EarlyStore("dst", product.dst, dtype, product.sizes.results, quad_axis=2)]

    defines = {
        **value_types(product.src.loaded_type),
        "TOTAL": vector_type(dtype),
        **window,
        **their_defines,
        **{name.upper(): value for name, value in tile._asdict().items()},
        "IN_COLUMNS": int(tile.in_columns),
        "BATCH": batch,
        "GROUPS": groups,
        "INPUTS": inputs,
        "INPUT_LANES": 4 if is_live(inputs) else min(inputs, 4),
        "OUTPUTS": outputs,
        "SCRATCH": tile.scratch(work),
        "HALVES": int(tile.in_halves(work)),
        "UNROLLED": bool(tile.is_unrolled(work.at_hand())),
        "PAIRED": tile.is_paired,
        "SEPARABLE": int(product.depthwise is not None),
        "IN_BLOCKS": bool(blocks_in_sum > 256 and not tile.in_halves(work) and tile.sums <= device.family.spare_sums),
        "WEIGHTS_BY_INPUT": weights.quad_axis == 3,
        "SRC_ALONG_SUM": _distance(source, 2, 4) < _distance(source, 3, 1),
        "WEIGHTS_ALONG_SUM": _distance(weights, 3, 1) <= _distance(weights, 1, 4),
    }
    defines["NORMALIZED"] = int(product.norm is not None)
    if product.norm:
        defines |= {"EPSILON": float(product.norm.epsilon), "CENTRE": product.norm.centre}
    shared = 16 * int(tile.scratch(work)) if tile.split > 1 or tile.depth else 0
    return launch(device, shader, defines, ports, tile.groups(work), tile.threads, flops, shared_bytes=shared)


def _factor_ports(
    device: Device, product: Product, tile: Tile, source: Load, weights: Load
) -> tuple[list[Load], dict[str, Any]]:
    """Returns the ports of the source and the weights, and their macros.

    A kernel that fetches ahead converts narrow types late, unless a texture's unit converts them.
    """
    is_late = tile.depth > 0 and device.family.textures_from is None
    late_source = is_late and not product.depthwise and LateFactor.suits(source)
    late_weights = is_late and (product.packed is not None or LateFactor.suits(weights))
    ports = [LateFactor(source) if late_source else source]
    defines = {"LATE_SRC": int(late_source), "LATE_WEIGHTS": int(late_weights)}
    if product.packed:
        return ports + product.packed.ports(), defines | product.packed.defines()
    return [*ports, LateFactor(weights) if late_weights else weights], defines


def _longest_sum(work: Work, tile: Tile) -> int:
    """Returns the most input slices that the kernel will meet, and guards a size that varies against more.

    That bounds the length of an invocation's loop.
    """
    in_slices = capacity(work.in_slices)
    while tile.passes(work._replace(in_slices=in_slices)) > 2 * MAX_PASSES:
        in_slices //= 2
    guard(work.in_slices <= in_slices)
    return in_slices


def _distance(load: Load, axis: int, steps: int) -> float:
    """Returns how far apart in memory two elements lie that are `steps` apart on an axis of the load."""
    shape = hint(load.shape)
    if steps >= shape[axis]:
        return math.inf
    runs = [Axis(*hint(run)) for run in load.operand.view.layout.runs()]
    index = np.unravel_index(steps * math.prod(shape[axis + 1 :]), [run.extent for run in runs])
    return abs(sum(run.at(int(i)) for run, i in zip(runs, index)))
