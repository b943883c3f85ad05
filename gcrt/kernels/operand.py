"""What a kernel reads or writes: a view, and a formula fused into the access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.fixed_point import centered
from ..core.formula import Formula
from ..core.layout import Layout
from ..core.sizes import MustBeFixed, is_live
from ..core.types import F32, I32, Shape, round_up
from ..gl.limits import Device
from ..runtime.storage import ALIGNMENT, View

EXACT_IN_FLOATS = 1 << 24  # a float32 holds every integer up to this
_ANY_INTEGER = 1 << 31


@dataclass(frozen=True)
class Operand:
    """`formula` applies after each load or before each store.

    Its input 0 is the value in transit; its further inputs are `extras`, which have the view's shape.
    """

    view: View
    formula: Formula | None = None
    extras: tuple[View, ...] = ()
    overflow: str | None = None  # the fault to raise if a finite value is stored as an infinite half
    magnitude: int = _ANY_INTEGER  # that no loaded integer exceeds

    @staticmethod
    def of(formula: Formula, *views: View, shape: Shape) -> "Operand":
        """A source whose values are `formula` over `views`, broadcast to `shape`."""
        first, *extras = (view.broadcast_to(shape) for view in views)
        return Operand(first, formula, tuple(extras))

    @staticmethod
    def centered(view: View, zero: int) -> "Operand":
        """A source less its zero point, so that a convolution's padding stands for the real number 0."""
        formula = centered(Formula.input(0, view.dtype), zero) if zero else None
        if view.dtype.kind not in "iu":
            return Operand(view, formula)
        limits = np.iinfo(view.dtype)
        return Operand(view, formula, magnitude=max(limits.max - zero, zero - limits.min))

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def views(self) -> tuple[View, ...]:
        return (self.view, *self.extras)

    @property
    def loaded_type(self) -> np.dtype:
        """The type that a kernel sees when it loads: float32 or int32."""
        return F32 if (self.formula or self.view).dtype.kind == "f" else I32

    def after_load(self, formula: Formula, *extras: View) -> "Operand":
        """This source, followed by `formula`."""
        return replace(self._composed(formula, extras, new_first=False), magnitude=_ANY_INTEGER)

    def as_floats(self) -> "Operand":
        """This source of integers, converted."""
        return self.after_load(Formula.input(0, I32).cast(F32))

    def before_store(self, formula: Formula, *extras: View) -> "Operand":
        """This destination, preceded by `formula`."""
        return self._composed(formula, extras, new_first=True)

    def _composed(self, new: Formula, extras: Sequence[View], new_first: bool) -> "Operand":
        new = new.renumbered(lambda index: index + len(self.extras) if index else 0)
        if old := self.formula:
            new = old.substitute({0: new}) if new_first else new.substitute({0: old})
        return replace(self, formula=new, extras=(*self.extras, *(view.broadcast_to(self.shape) for view in extras)))

    def transpose(self, order: Sequence[int]) -> "Operand":
        return self.rearranged(lambda layout: layout.transpose(order))

    def rearranged(self, change: Callable[[Layout], Layout]) -> "Operand":
        first, *extras = (view.laid_out(change(view.layout)) for view in self.views)
        return replace(self, view=first, extras=tuple(extras))

    def slice(self, axis: int, start: int, count: int) -> "Operand":
        """`start` is a multiple of four where the axis is sliced."""

        def cut(layout: Layout) -> Layout:
            part = layout.slice(axis, start, count)
            assert part is not None
            return part

        return self.rearranged(cut)

    def halves(self, axis: int) -> tuple["Operand", "Operand"]:
        extent = int(self.shape[axis])
        middle = round_up(extent // 2, 4) if extent > 4 else extent // 2  # a single slice can be cut anywhere
        return self.slice(axis, 0, middle), self.slice(axis, middle, extent - middle)

    def oversize(self, device: Device) -> View | None:
        """A view that one binding cannot span. Only fixed sizes can be cut into parts."""
        for view in self.views:
            first, end = view.bytes()
            if end - first // ALIGNMENT * ALIGNMENT > device.limits.block_bytes:
                if view.layout.is_live or is_live(end):
                    raise MustBeFixed
                return view
        return None


def exact_terms(src: Operand, weights: Operand) -> int:
    """How many products of these integers a float adds up exactly; 0 if they are floats."""
    return 0 if src.loaded_type == F32 else EXACT_IN_FLOATS // (src.magnitude * weights.magnitude)
