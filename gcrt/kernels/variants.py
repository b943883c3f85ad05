"""The choice among the ways to compute a problem: each is a `Variant` in a list, and `choose` picks one.

A *tile* is a tuple of numbers that says how a variant shares out the work among invocations and groups.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..core.errors import UnsupportedError
from ..gl.limits import Device, Pick
from ..runtime.kernel import Choice, GCKernel

Problem = TypeVar("Problem")


class Tiles(NamedTuple):
    """A variant's tiles for one problem, with a cost for each. Either field may be an array.

    The variants of one list use the same unit on any one device. A cost of 0 wins outright.
    """

    rows: Any  # the tiles, each a row of ints
    costs: Any

    @staticmethod
    def in_order(rows: Sequence[tuple[int, ...]]) -> "Tiles":
        """Returns `rows`, best first, with the costs 1, 2, 3 and so on. It serves a rule that estimates no times."""
        return Tiles(rows, range(1, len(rows) + 1))

    def tile(self, index: Any) -> tuple[int, ...]:
        return tuple(map(int, self.rows[index]))

    def holds(self, tile: tuple[int, ...]) -> bool:
        rows = np.asarray(self.rows)
        return rows.shape[1:] == (len(tile),) and bool((rows == tile).all(1).any())


@dataclass(frozen=True)
class Variant(Generic[Problem]):
    """One way to compute a kind of problem. Unless it refuses a problem, it has at least one tile for it."""

    name: str  # unique, as a tuned entry stores it
    tiles: Callable[[Device, Problem], Tiles]
    build: Callable[[Device, Problem, tuple[int, ...]], list[GCKernel]]
    refusal: Callable[[Device, Problem], str | None] = lambda device, problem: None  # why it does not apply


def choose(device: Device, key: str, problem: Problem, variants: Sequence[Variant[Problem]]) -> list[GCKernel]:
    """Builds the cheapest tile of any variant, or the tuned pick `device.tiles[key]` if that is on offer."""
    question = _Question(device, key, problem, variants)
    tuned = device.tiles.get(key)
    if tuned and any(name == tuned.variant and tiles.holds(tuned.tile) for name, tiles in question.offers()):
        return question.build(tuned)
    if cheapest := _cheapest(question.offers()):
        return question.build(cheapest)
    refusals = (f"{variant.name}: {variant.refusal(device, problem)}" for variant in variants)
    raise UnsupportedError(f"no kernel applies ({'; '.join(refusals)})")


class _Question(NamedTuple):
    """The arguments of `choose`, which each kernel's `Choice` keeps."""

    device: Device
    key: str
    problem: Any
    variants: Sequence[Variant]

    def offers(self) -> Iterator[tuple[str, Tiles]]:
        """Yields the name and the tiles of each variant that does not refuse the problem."""
        applying = (variant for variant in self.variants if not variant.refusal(self.device, self.problem))
        return ((variant.name, variant.tiles(self.device, self.problem)) for variant in applying)

    def ranked(self) -> list[Pick]:
        return _ranked(self.offers())

    def build(self, pick: Pick) -> list[GCKernel]:
        (variant,) = (variant for variant in self.variants if variant.name == pick.variant)
        kernels = variant.build(self.device, self.problem, pick.tile)
        choice = Choice(self.key, pick, self.ranked, self.build)
        for kernel in kernels:
            kernel.choice = choice
        return kernels


def _cheapest(offers: Iterator[tuple[str, Tiles]]) -> Pick | None:
    """Returns the cheapest tile of all, and among equals the first."""
    best, lowest = None, np.inf
    for name, tiles in offers:
        index = np.argmin(tiles.costs)
        if best is None or tiles.costs[index] < lowest:
            best, lowest = Pick(name, tiles.tile(index)), tiles.costs[index]
        if lowest == 0:  # the other variants are spared the pricing
            break
    return best


def _ranked(offers: Iterator[tuple[str, Tiles]]) -> list[Pick]:
    """Returns all picks, cheapest first. The variants take turns, so that even a short search meets them all."""
    entries = []
    for name, tiles in offers:
        order = np.argsort(tiles.costs, kind="stable")
        rows = np.asarray(tiles.rows)[order].tolist()
        costs = np.asarray(tiles.costs)[order].tolist()
        entries += [((turn, cost), Pick(name, tuple(row))) for turn, (cost, row) in enumerate(zip(costs, rows))]
    return [pick for _, pick in sorted(entries, key=lambda entry: entry[0])]
