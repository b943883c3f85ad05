"""Padding that costs nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.layout import Layout
from ...core.types import Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, sample
from .sampling import Pad


@dataclass(frozen=True)
class Margin(Pad):
    """A `Pad` whose readers mask the padding out, so that it may hold anything.

    The input's producer writes into the larger tensor, and no kernel is left to run.
    """

    fusable = False
    hosts_inputs = True

    def homes(self, inputs: Sequence[Spec], output: Layout) -> Sequence[Layout | None]:
        home: Layout | None = output
        for axis, (start, extent) in enumerate(zip(self.before, inputs[0].shape)):
            home = home and home.slice(axis, start, extent)
        return [home]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        (src,) = inputs
        dst = outputs[0].view
        (home,) = self.homes([src.spec], dst.layout)
        return [] if home and src.same_elements(dst.laid_out(home)) else super().lower(device, inputs, outputs)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        yield Example(cls((0, 0, 0), (0, 0, 3)), [sample(2, 3, 6)])
