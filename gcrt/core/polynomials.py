"""Polynomials with whole coefficients over numbered atoms, in one canonical form, so that equal ones compare equal."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

Monomial = tuple[int, ...]  # the atoms that are multiplied, sorted; empty for the constant term
Polynomial = tuple[tuple[Monomial, int], ...]  # sorted, and no coefficient is 0


def of_terms(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = defaultdict(int)
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    return tuple(sorted(term for term in sums.items() if term[1]))


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ()


def atom(number: int) -> Polynomial:
    return (((number,), 1),)


def split_constant(polynomial: Polynomial) -> tuple[Polynomial, int]:
    """The terms that vary, and the constant."""
    if polynomial and polynomial[0][0] == ():
        return polynomial[1:], polynomial[0][1]
    return polynomial, 0


def add(a: Polynomial, b: Polynomial) -> Polynomial:
    return of_terms(a + b)


def scale(a: Polynomial, factor: int) -> Polynomial:
    return tuple([(monomial, coefficient * factor) for monomial, coefficient in a]) if factor else ()


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    varying, factor = split_constant(b)
    if not varying:
        return scale(a, factor)
    return of_terms((tuple(sorted(left + right)), p * q) for left, p in a for right, q in b)


def common_factor(a: Polynomial) -> int:
    return math.gcd(*(coefficient for _, coefficient in a))


def divide_coefficients(a: Polynomial, divisor: int) -> tuple[Polynomial, Polynomial]:
    """q and r with a = divisor * q + r, where each coefficient of r is from 0 to below the positive `divisor`."""
    quotient = of_terms((monomial, coefficient // divisor) for monomial, coefficient in a)
    remainder = of_terms((monomial, coefficient % divisor) for monomial, coefficient in a)
    return quotient, remainder


def exact_quotient(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """Return a / b by long division, or None if that leaves a remainder."""
    divisor, divisor_coefficient = _leading(b)
    quotient: Polynomial = ()
    while a:
        monomial, coefficient = _leading(a)
        left_over = Counter(monomial) - Counter(divisor)
        if left_over.total() != len(monomial) - len(divisor) or coefficient % divisor_coefficient:
            return None
        term = ((tuple(sorted(left_over.elements())), coefficient // divisor_coefficient),)
        quotient = add(quotient, term)
        a = add(a, scale(multiply(term, b), -1))
    return quotient


def substitute(a: Polynomial, replacement: Callable[[int], Polynomial]) -> Polynomial:
    """Return `a` with each atom replaced by the polynomial that `replacement` gives for its number."""
    terms: list[tuple[Monomial, int]] = []
    for monomial, coefficient in a:
        product = constant(coefficient)
        for number in monomial:
            product = multiply(product, replacement(number))
        terms += product
    return of_terms(terms)


def solve(a: Polynomial) -> tuple[int, Polynomial] | None:
    """Solve a = 0 for one atom, and return its number and its value, or None.

    The latest atom is preferred, as it derives from the earlier ones.
    """
    uses = Counter(number for monomial, _ in a for number in monomial)
    for monomial, coefficient in reversed(a):
        if len(monomial) == 1 and abs(coefficient) == 1 and uses[monomial[0]] == 1:
            others = tuple(term for term in a if term[0] != monomial)
            return monomial[0], scale(others, -coefficient)
    return None


def _leading(a: Polynomial) -> tuple[Monomial, int]:
    return max(a, key=lambda term: (len(term[0]), term[0][::-1]))
