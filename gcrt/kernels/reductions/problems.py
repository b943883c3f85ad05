"""What the variants in this folder are asked to compute."""

from typing import Literal, NamedTuple

from ...core.sliding import Sliding
from ..operand import Operand
from .rows import Rows
from .walks import Walk

ReduceKind = Literal["sum", "mean", "prod", "min", "max"]
PoolKind = Literal["max", "sum", "mean"]


class Reduction(NamedTuple):
    """One element of dst for each row of src. A mean arrives as a sum, with the division in dst's formula."""

    walk: Walk
    src: Operand
    dst: Operand
    kind: ReduceKind
    checked: bool  # it faults where 32-bit integers would wrap


class Ranking(NamedTuple):
    """For each row of integer keys, the index of the first or the `last` of its highest."""

    walk: Walk
    keys: Operand
    dst: Operand
    last: bool


class Softmax(NamedTuple):
    """The softmax of each row."""

    walk: Walk
    src: Operand
    dst: Operand
    log: bool
    zero_if_masked: bool


class FixedSoftmax(NamedTuple):
    """The softmax of each row of 8-bit integers, through a table."""

    rows: Rows
    src: Operand
    dst: Operand
    exponentials: Operand


class Normalization(NamedTuple):
    """Each row, less its mean if `centre`, over the root of its mean square plus `epsilon`."""

    walk: Walk
    src: Operand
    dst: Operand
    epsilon: float
    centre: bool


class Pooling(NamedTuple):
    """src (N, *channels, *size) to dst (N, *channels, *output)."""

    kind: PoolKind
    src: Operand
    dst: Operand
    sliding: Sliding
    count_padding: bool
