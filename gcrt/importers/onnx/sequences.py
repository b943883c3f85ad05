"""Translators of sequences and loops.

Inside a segment a sequence is a list of tensors, and costs nothing. One that a loop builds, or whose length varies, is
the host's list of values; `ON_HOST` has the operators for that.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...core.errors import InvalidArgumentError, require
from ...core.sizes import is_live
from ...core.types import I64, normalize_axis
from ...layers.rearranging import stack
from ...segments.routine import Host, NeedsHost, require_few_trips
from ...segments.values import Known, Tensors, Value
from .builder import OnnxBuilder
from .loops import run_scan
from .reader import Body
from .registry import Translators, with_attributes_of

translates = Translators()

_T = TypeVar("_T")


@translates("Loop")
def loop(b: OnnxBuilder, *inputs: Tensor | Tensors | None, body: Body) -> list[Tensor]:
    """At most 10,000 trips."""
    raise NeedsHost


@translates("Scan")
@with_attributes_of(run_scan)
def scan(b: OnnxBuilder, *inputs: Tensor, body: Body, **attributes: Any) -> list[Tensor]:
    """From opset 9 on. At most 10,000 steps."""
    raise NeedsHost


@translates("SequenceEmpty")
def empty(b: OnnxBuilder, *, dtype: int = 1) -> Tensors:
    return Tensors(())


@translates("SequenceConstruct")
def construct(b: OnnxBuilder, *items: Tensor) -> Tensors:
    return Tensors(items)


@translates("SequenceLength")
def length(b: OnnxBuilder, sequence: Tensors) -> Tensor:
    return constant(len(sequence.items), I64, b.name)


@translates("SequenceAt")
def item(b: OnnxBuilder, sequence: Tensors, position: Tensor) -> Tensor:
    return sequence.items[_place(sequence.items, _fixed(b, position))]


@translates("SequenceInsert")
def insert(b: OnnxBuilder, sequence: Tensors, x: Tensor, position: Tensor | None = None) -> Tensors:
    return Tensors(_inserted(sequence.items, x, position and _fixed(b, position)))


@translates("SequenceErase")
def erase(b: OnnxBuilder, sequence: Tensors, position: Tensor | None = None) -> Tensors:
    return Tensors(_erased(sequence.items, position and _fixed(b, position)))


@translates("ConcatFromSequence")
def join(b: OnnxBuilder, sequence: Tensors, *, axis: int, new_axis: int = 0) -> Tensor:
    require(sequence.items, "the sequence is empty")
    return stack(b, sequence.items, axis) if new_axis else b.concat(sequence.items, axis)


@translates("SplitToSequence")
def split(b: OnnxBuilder, x: Tensor, given: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Tensors:
    extent = x.shape[normalize_axis(axis, x.rank)]
    stated = 1 if given is None else b.ints(given) if given.rank else b.integer(given)
    if not isinstance(stated, list) and is_live(extent, stated):  # so the number of parts varies
        raise NeedsHost
    parts = b.split(x, axis, _sizes(extent, stated))
    return Tensors(tuple(parts if given or keepdims else (b.squeeze(part, [axis]) for part in parts)))


def _fixed(b: OnnxBuilder, position: Tensor) -> Any:
    """Return a position that is the same in every run. Any other is left to the host."""
    number = b.integer(position)
    if is_live(number):
        raise NeedsHost
    return number


def _place(items: Sequence[object], position: int, past_end: int = 0) -> int:
    require(-len(items) <= position < len(items) + past_end, f"a sequence of {len(items)} has no place {position}")
    return position + len(items) if position < 0 else position


def _inserted(items: tuple[_T, ...], new: _T, position: Any) -> tuple[_T, ...]:
    place = len(items) if position is None else _place(items, position, past_end=1)
    return (*items[:place], new, *items[place:])


def _erased(items: tuple[_T, ...], position: Any) -> tuple[_T, ...]:
    place = _place(items, -1 if position is None else position)
    return items[:place] + items[place + 1 :]


def _sizes(extent: int, stated: int | list[int]) -> list[int]:
    """Return the sizes of the parts. A single number is the size of every part but the last."""
    if isinstance(stated, list):
        require(all(n >= 0 for n in stated) and sum(stated) == extent, f"cannot split a size of {extent} into {stated}")
        return stated
    require(stated > 0, f"cannot split into parts of {stated}")
    require_few_trips(extent // stated)
    return [min(stated, extent - start) for start in range(0, extent, stated)]


def _read_position(host: Host, position: Value) -> int | None:
    return None if position is None else int(host.read(position).reshape(-1)[0])


def _items(sequence: Value) -> tuple[Value, ...]:
    if not isinstance(sequence, tuple):
        raise InvalidArgumentError("the first input is no sequence")
    return sequence


def _split_on_host(host: Host, x: Value, given: Value = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    x = host.as_data(x)
    axis = normalize_axis(axis, len(host.shape(x)))
    sizes = _sizes(host.shape(x)[axis], 1 if given is None else host.read(given).tolist())
    keeps_axis = given is not None or keepdims
    return tuple(host.part(x, axis, end - n, n if keeps_axis else None) for n, end in zip(sizes, accumulate(sizes)))


def _length_on_host(host: Host, sequence: Value) -> Value:
    return Known(np.array(len(_items(sequence)), I64), varies=True)


def _item_on_host(host: Host, sequence: Value, position: Value) -> Value:
    items = _items(sequence)
    return host.as_data(items[_place(items, _read_position(host, position) or 0)])


def _insert_on_host(host: Host, sequence: Value, x: Value, position: Value = None) -> Value:
    return _inserted(_items(sequence), x, _read_position(host, position))


def _erase_on_host(host: Host, sequence: Value, position: Value = None) -> Value:
    return _erased(_items(sequence), _read_position(host, position))


def _join_on_host(host: Host, sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    return host.join(_items(sequence), axis, bool(new_axis))


ON_HOST: dict[str, Callable[..., Value]] = {
    "ConcatFromSequence": _join_on_host,
    "Identity": lambda host, x: x,
    "SequenceAt": _item_on_host,
    "SequenceErase": _erase_on_host,
    "SequenceInsert": _insert_on_host,
    "SequenceLength": _length_on_host,
    "SplitToSequence": _split_on_host,
}
