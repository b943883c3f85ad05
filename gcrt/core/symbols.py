"""The sizes that one plan leaves open: what they are made of, and the guards within which the plan is right."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import polynomials
from .polynomials import Polynomial

Given = dict[int, Any]  # the numbers that a run gives, by their atoms


@dataclass(frozen=True)
class Expression:
    """A number that each run works out, as a compiled graph holds it."""

    polynomial: Polynomial


class Atom(NamedTuple):
    """A number that is given for each run, or else a function of earlier sizes that no polynomial expresses."""

    function: Callable[..., float] | None
    arguments: tuple[object, ...] = ()  # each an `Expression`, or the same in every run
    least: float = -math.inf


class Guard(NamedTuple):
    """The values that a polynomial may take for a plan to be right."""

    node: str  # the last node that narrowed the values
    low: float = -math.inf
    high: float = math.inf
    excluded: tuple[int, ...] = ()

    def admits(self, value: int) -> bool:
        return self.low <= value <= self.high and value not in self.excluded


class Numbers(dict[Polynomial, Any]):
    """The value of each polynomial in one run, which is worked out when it is first looked up."""

    def __init__(self, atoms: Sequence[Atom], given: Given) -> None:
        self.given = given
        self._atoms = atoms
        self._derived: dict[int, Any] = {}

    def __missing__(self, polynomial: Polynomial) -> Any:
        total = 0
        for monomial, product in polynomial:
            for number in monomial:
                product *= self.given[number] if number in self.given else self._derive(number)
            total += product
        self[polynomial] = total
        return total

    def _derive(self, number: int) -> Any:
        if number not in self._derived:
            function, arguments, _ = self._atoms[number]
            assert function
            self._derived[number] = function(*[self[x.polynomial] if type(x) is Expression else x for x in arguments])
        return self._derived[number]


class SizeRules(NamedTuple):
    """What remains of `Symbols` in a compiled graph: how its sizes follow from a run's, and which runs it serves."""

    atoms: tuple[Atom, ...]
    guards: tuple[tuple[Polynomial, Guard], ...]
    hints: tuple[tuple[int, float], ...]  # what was given while it was compiled

    def numbers(self, given: Given) -> Numbers:
        return Numbers(self.atoms, given)

    def admit(self, numbers: Numbers) -> bool:
        """Whether every guard holds. They go in order, as a later polynomial may have no value where one fails."""
        return all(guard.admits(numbers[polynomial]) for polynomial, guard in self.guards)

    def fixing_nodes(self) -> list[str]:
        """Return the nodes that hold a size to one value. An equation between two sizes does not count."""
        fixed = [(polynomial, guard) for polynomial, guard in self.guards if guard.low == guard.high]
        nodes = [guard.node for polynomial, guard in fixed if all(coefficient > 0 for _, coefficient in polynomial)]
        return list(dict.fromkeys(nodes))


class Symbols:
    """The sizes that vary in a plan that is being made, with the guards on them so far.

    The sizes at hand, the *hints*, answer each question about a size, and each answer leaves a guard. An equation that
    holds also replaces one of its atoms, so that equal sizes are the same polynomial from then on.
    """

    def __init__(self) -> None:
        self.node = ""  # the node that is being worked on, which new guards name
        self.guards: dict[Polynomial, Guard] = {}
        self.version = 0  # counts the equations
        self._atoms: list[Atom] = []
        self._numbers_of: dict[Hashable, int] = {}
        self._replacements: dict[int, Polynomial] = {}
        self.hints = Numbers(self._atoms, {})
        self.now = self.hints  # of the run that is being submitted; changed only inside the context

    @staticmethod
    def following(rules: SizeRules) -> "Symbols":
        """Return the symbols of a compiled plan, whose kernels only look their sizes up."""
        symbols = Symbols()
        symbols._atoms += rules.atoms
        symbols.hints.given.update(rules.hints)
        return symbols

    def rules(self) -> SizeRules:
        return SizeRules(tuple(self._atoms), tuple(self.guards.items()), tuple(self.hints.given.items()))

    def given(self, hint: float, least: float = -math.inf, name: str | None = None) -> int:
        """The number of an atom for which each run gives a value. Atoms with one `name` and the same hint are one."""
        number = len(self._atoms)
        if name:
            number = self._numbers_of.setdefault((name, hint), number)
        if number == len(self._atoms):
            self._atoms.append(Atom(None, least=least))
            self.hints.given[number] = hint
        return number

    def derived(self, atom: Atom) -> Polynomial:
        """Return the polynomial of a derived atom. Atoms with one function and the same arguments are one."""
        number = self._numbers_of.setdefault((atom.function, atom.arguments), len(self._atoms))
        if number == len(self._atoms):
            self._atoms.append(atom)
        return polynomials.atom(number)

    def simplest(self, polynomial: Polynomial) -> Polynomial:
        """Return `polynomial` with all the equations so far applied."""
        replacements = self._replacements
        while replacements and any(number in replacements for monomial, _ in polynomial for number in monomial):
            polynomial = polynomials.substitute(polynomial, lambda n: replacements.get(n, polynomials.atom(n)))
        varying, _, _ = _normalized(polynomial)
        guard = self.guards.get(varying)
        is_fixed = guard and guard.low == guard.high
        return polynomials.constant(self.hints[polynomial]) if is_fixed else polynomial

    def least(self, polynomial: Polynomial) -> float:
        """A lower bound that needs no guard."""
        total = 0.0
        for monomial, coefficient in polynomial:
            bounds = [self._atoms[number].least for number in monomial]
            if bounds and (coefficient < 0 or min(bounds) < 0):
                return -math.inf
            total += coefficient * math.prod(bounds)
        return total

    def is_negative(self, polynomial: Polynomial) -> bool:
        answer = self.hints[polynomial] < 0
        # For whole numbers, p < 0 is -p - 1 >= 0.
        mirrored = polynomials.add(polynomials.scale(polynomial, -1), polynomials.constant(-1))
        self._keep_from_below_zero(mirrored if answer else polynomial)
        return answer

    def is_zero(self, polynomial: Polynomial) -> bool:
        answer = self.hints[polynomial] == 0
        varying, factor, offset = _normalized(polynomial)
        if not varying or offset % factor:
            return answer
        root = -offset // factor
        if answer:
            self._equate(varying, root)
        elif self.least(varying) <= root:
            guard = self.guards.setdefault(varying, Guard(self.node))
            if root not in guard.excluded:
                self.guards[varying] = guard._replace(excluded=(*guard.excluded, root))
        return answer

    def _keep_from_below_zero(self, polynomial: Polynomial) -> None:
        if self.least(polynomial) >= 0:
            return
        varying, factor, offset = _normalized(polynomial)
        guard = self.guards.setdefault(varying, Guard(self.node))
        if factor > 0:
            narrowed = guard._replace(low=max(guard.low, -(offset // factor)))
        else:
            narrowed = guard._replace(high=min(guard.high, offset // -factor))
        if narrowed != guard:
            self.guards[varying] = narrowed._replace(node=self.node)

    def _equate(self, varying: Polynomial, value: int) -> None:
        self.guards[varying] = Guard(self.node, value, value)
        self.version += 1
        if solved := polynomials.solve(polynomials.add(varying, polynomials.constant(-value))):
            number, replacement = solved
            self._replacements[number] = replacement


def _normalized(polynomial: Polynomial) -> tuple[Polynomial, int, int]:
    """Return v, f and c with `polynomial = f * v + c`. Polynomials that differ only in f and c share their v."""
    varying, offset = polynomials.split_constant(polynomial)
    if not varying:
        return (), 1, offset
    factor = polynomials.common_factor(varying)
    if varying[-1][1] < 0:
        factor = -factor
    return tuple([(monomial, coefficient // factor) for monomial, coefficient in varying]), factor, offset
