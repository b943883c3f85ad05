"""Squeeze-and-excite, the mean of each plane and two small products: squeeze.comp and excite.comp."""

import math
from typing import NamedTuple

from ...core.sizes import capacity, hint
from ...core.types import F32, ceil_div, next_power_of_two
from ...gl.limits import Device
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from ..glsl.access import Finish, Load, Store
from ..glsl.launch import MAX_PASSES, launch, max_threads, subgroups
from ..operand import Operand

_THREADS = 256
_PIXELS_EACH = 16  # for an invocation, where that leaves no cores idle
_MOST_WEIGHTS_READ = 1 << 14  # for each core; every image of a batch reads them all again


class Layer(NamedTuple):
    """A product with one row for each image. `weights` read as (outputs, inputs), and `dst` as (images, outputs)."""

    weights: Operand
    dst: Operand


def pays_to_excite(device: Device, images: int, channels: int, hidden: int, outputs: int) -> bool:
    """Whether these kernels are faster than a reduction and two products."""
    is_small = hint(images) * hidden * (channels + outputs) <= _MOST_WEIGHTS_READ * device.cores
    return device.family.shared_memory and is_small and hidden <= 4 * min(_THREADS, max_threads(device))


def squeeze_and_excite(device: Device, src: Operand, first: Layer, second: Layer) -> list[GCKernel]:
    """Passes the channel means of src (N, C, *size) through two layers.

    Of the first's dst, only the formula is used.
    """
    images, channels, area = src.shape[0], int(src.shape[1]), math.prod(src.shape[2:])
    hidden, outputs = int(first.weights.shape[0]), int(second.weights.shape[0])
    hidden_team = next_power_of_two(ceil_div(hidden, 4))

    threads = min(_THREADS, max_threads(device))
    team = min(max(hidden_team, next_power_of_two(ceil_div(hint(area), _PIXELS_EACH)), 16), threads)
    blocks = ceil_div(channels, 4 * threads // team)
    pieces = min(ceil_div(hint(area), team * _PIXELS_EACH), ceil_div(device.cores, hint(images) * blocks))
    pieces = max(pieces, ceil_div(capacity(area), team * MAX_PASSES // 16))
    at_once = min(ceil_div(hint(area), team * pieces), device.family.loads_in_flight, 8)
    shares = Operand(View.scratch((images, blocks * pieces, 4 * ceil_div(hidden, 4)), F32))
    defines = {"CHANNELS": channels, "AREA": area, "HIDDEN": hidden, "TEAM": team, "PIECES": pieces, "AT_ONCE": at_once}
    ports = [
        Load("src", src, (images, channels, area), quad_axis=1),
        Load("weights", first.weights, (hidden, channels), quad_axis=0),
        Store("share", shares, F32, shares.shape, quad_axis=2),
    ]
    groups, flops = images * blocks * pieces, images * channels * (area + 2 * hidden * pieces)
    kernels = launch(device, "squeeze", defines | subgroups(device), ports, groups, threads, flops, None, 16 * threads)

    defines = {"SHARES": blocks * pieces, "HIDDEN": hidden, "OUTPUTS": outputs, "TEAM": hidden_team}
    ports = [
        Load("share", shares, shares.shape, quad_axis=2),
        Finish("hidden", first.dst, F32, (images, hidden), quad_axis=1),
        Load("weights", second.weights, (outputs, hidden), quad_axis=0),
        Store("dst", second.dst, F32, (images, outputs), quad_axis=1),
    ]
    groups, flops = images * ceil_div(outputs, 4 * threads // hidden_team), 2 * images * hidden * outputs
    return kernels + launch(
        device, "excite", defines | subgroups(device), ports, groups, threads, flops, None, 16 * threads
    )
