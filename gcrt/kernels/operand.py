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
    """A view that a kernel reads or writes, with a `formula` that applies after each load or before each store.

    The formula's input 0 is the value being loaded or stored. Its further inputs are `extras`, which have the view's
    shape.
    """

    view: View
    formula: Formula | None = None
    extras: tuple[View, ...] = ()
    overflow: str | None = None  # the fault to raise if a finite value is stored as an infinite half
    magnitude: int = _ANY_INTEGER  # a bound on the absolute value of each loaded integer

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
        """Returns this source with `formula` applied after its own. `extras` are the new formula's further inputs."""
        return replace(self._composed(formula, extras, new_first=False), magnitude=_ANY_INTEGER)

    def as_floats(self) -> "Operand":
        """Returns this source of integers, converted to floats as it loads."""
        return self.after_load(Formula.input(0, I32).cast(F32))

    def before_store(self, formula: Formula, *extras: View) -> "Operand":
        """Returns this destination with `formula` applied before its own. `extras` are its further inputs."""
        return self._composed(formula, extras, new_first=True)

    def _composed(self, new: Formula, extras: Sequence[View], new_first: bool) -> "Operand":
        new = new.renumbered(lambda index: index + len(self.extras) if index else 0)
        if old := self.formula:
            new = old.substitute({0: new}) if new_first else new.substitute({0: old})
        return replace(self, formula=new, extras=(*self.extras, *(view.broadcast_to(self.shape) for view in extras)))

    def transpose(self, order: Sequence[int]) -> "Operand":
        return self.rearranged(lambda layout: layout.transpose(order))

    def rearranged(self, change: Callable[[Layout], Layout]) -> "Operand":
        """Returns the operand with the same `change` made to the layout of each of its views."""
        first, *extras = (view.laid_out(change(view.layout)) for view in self.views)
        return replace(self, view=first, extras=tuple(extras))

    def slice(self, axis: int, start: int, count: int) -> "Operand":
        """Returns `count` indices of `axis` from `start` on, which must be a multiple of four on a sliced axis."""

        def cut(layout: Layout) -> Layout:
            part = layout.slice(axis, start, count)
            assert part is not None
            return part

        return self.rearranged(cut)

    def halves(self, axis: int) -> tuple["Operand", "Operand"]:
        """Cuts the operand in two along `axis`, between two slices where there are several."""
        extent = int(self.shape[axis])
        middle = round_up(extent // 2, 4) if extent > 4 else extent // 2  # a single slice can be cut anywhere
        return self.slice(axis, 0, middle), self.slice(axis, middle, extent - middle)

    def oversize(self, device: Device) -> View | None:
        """Returns a view that is too large for one binding, if there is one.

        Its sizes must then be fixed, as the caller will cut it into parts.
        """
        for view in self.views:
            first, end = view.bytes()
            if end - first // ALIGNMENT * ALIGNMENT > device.limits.block_bytes:
                if view.layout.is_live or is_live(end):
                    raise MustBeFixed
                return view
        return None


def exact_terms(src: Operand, weights: Operand) -> int:
    """Returns how many products of these integers a float can add up exactly, or 0 if they are floats."""
    return 0 if src.loaded_type == F32 else EXACT_IN_FLOATS // (src.magnitude * weights.magnitude)
