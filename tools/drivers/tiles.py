"""What each tile of the frugal convolution kernel costs by a compiler's estimate. Runs in a process with that driver.

The tile rule's register count and its costs of loads and arithmetic come from these tables.
"""

from dataclasses import replace

import numpy as np
from compiler import Compiler

from gcrt.core.sliding import Sliding
from gcrt.core.types import F32
from gcrt.gl.limits import Pick
from gcrt.kernels.operand import Operand
from gcrt.kernels.products.conv import Convolution, product_kernels, weights_layout
from gcrt.kernels.products.frugal import FRUGAL_CHOICES, frugal_registers, frugal_work
from gcrt.kernels.products.product_tiles import Tile
from gcrt.runtime.kernel import GCKernel
from gcrt.runtime.storage import View

_SHAPE = (1, 96, 56, 56)


def main() -> None:
    compiler = Compiler()
    device = compiler.context.device
    unlimited = replace(device, family=replace(device.family, registers=254, work_budget=1 << 40))
    print(f"{device.name}: the loops' cycles per 16 multiply-adds; * is beyond the family's registers")
    for window in (1, 3):
        src, dst = (Operand(View.scratch(_SHAPE, F32, sliced=1)) for _ in range(2))
        weights = np.zeros((_SHAPE[1], _SHAPE[1], window, window), F32)
        (packed,) = View.constants([(weights, weights_layout(weights.shape))])
        sliding = Sliding.of((window, window), pads=(window // 2,) * 4)
        product = Convolution(src, Operand(packed), dst, sliding, winograd=False).as_product()
        (kernel,) = product_kernels(unlimited, product)
        choice = kernel.choice
        eligible = set(choice.candidates())
        print(f"{window}x{window} pixels:" + "".join(f"{pixels:>9} " for pixels in FRUGAL_CHOICES.pixels))
        for slices in FRUGAL_CHOICES.slices:
            cells = []
            for pixels in FRUGAL_CHOICES.pixels:
                tile = Tile(pixels, slices, 64, 1, 1, 1, 0)
                pick = Pick("conv_frugal", tile)
                cost = _cost(compiler, choice.build(pick)[0], tile) if pick in eligible else ""
                is_too_large = frugal_registers(tile, frugal_work(product)) > device.family.registers
                cells.append(f"{cost:>9}{'*' if is_too_large else ' '}")
            print(f"  {slices} slices " + "".join(cells))


def _cost(compiler: Compiler, kernel: GCKernel, tile: Tile) -> str:
    """Return the loop's cycles for each sum. They are those that the shader loses when its loop is taken out."""
    whole = compiler.statistics(kernel)
    if whole.spills or not whole.cycles:
        return "spills" if whole.spills else "fits"
    emptied = replace(kernel.source, text=kernel.source.text.replace("rolled(IN_SLICES)", "0"))
    rest = compiler.statistics(replace(kernel, source=emptied))
    return f"{(whole.cycles - rest.cycles) / tile.sums:.2f}"


if __name__ == "__main__":
    main()
