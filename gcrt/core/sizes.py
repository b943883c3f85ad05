"""Sizes that vary from run to run. A `Size` stands wherever an int does, so shape rules are written once, for both.

Arithmetic gives another `Size`. A comparison gives a bool, and leaves a guard. Anything that needs the number itself,
such as `int` or `range`, *fixes* the size: the plan is then right, but serves only that value.

Code that is right whichever way it goes asks `same`, `is_multiple` or `hint` instead, which leave no guard.
"""

import math
import numbers
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import polynomials
from .polynomials import Polynomial
from .symbols import Atom, Expression, Numbers, Symbols

_T = TypeVar("_T")

_GROWTH = 8
_LEAST_CAPACITY = 128


class MustBeFixed(Exception):
    """The signal that a plan for these sizes cannot leave any of them open."""


class Live:
    """A number that each run works out anew. Unless it is a `Size`, it is a float, which only `derive` takes."""

    __array_ufunc__ = None  # NumPy leaves an operation to the methods here

    def __init__(self, symbols: Symbols, polynomial: Polynomial) -> None:
        self.symbols = symbols
        self._polynomial = polynomial
        self._version = -1

    @property
    def polynomial(self) -> Polynomial:
        if self._version != self.symbols.version:
            self._polynomial = self.symbols.simplest(self._polynomial)
            self._version = self.symbols.version
        return self._polynomial

    def __repr__(self) -> str:
        """Show the hint, for messages. GLSL gets a uniform's name instead, from kernels/glsl/uniforms.py."""
        return repr(hint(self))

    def __format__(self, style: str) -> str:
        return format(hint(self), style)

    def __float__(self) -> float:
        value = hint(self)
        is_unchanged = derive(is_written_as, self, repr(value))
        guard(is_unchanged == 1)
        return float(value)

    def __bool__(self) -> bool:
        return bool(float(self))


if TYPE_CHECKING:
    _AsInt = int
else:
    _AsInt = object  # a real int would give its own number to `range` and NumPy, and leave no guard


class Size(Live, _AsInt):
    """A whole number that varies. The type checker takes it for an int, so that one function serves both.

    That holds for arithmetic and comparisons. But a size has no bit operations and no hash, and is no instance of int.
    """

    def __index__(self) -> int:
        value: int = hint(self)
        guard(self == value)
        return value

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        raise TypeError("a size that varies cannot be a key; use `identity(size)`, or `int(size)`, which fixes it")

    def __bool__(self) -> bool:
        return not self.symbols.is_zero(self.polynomial)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | numbers.Real) and not self - other

    def __lt__(self, other: float) -> bool:
        return _is_negative(self - _whole_bound(other, math.ceil))

    def __gt__(self, other: float) -> bool:
        return _is_negative(_whole_bound(other, math.floor) - self)

    def __le__(self, other: float) -> bool:
        return not self > other

    def __ge__(self, other: float) -> bool:
        return not self < other

    def __neg__(self) -> "Dim":
        return self * -1

    def __abs__(self) -> "Dim":
        return -self if self < 0 else self

    def __add__(self, other: "Dim") -> "Dim":
        return _combine(operator.add, _add, self, other)

    def __sub__(self, other: "Dim") -> "Dim":
        return self + -other

    def __rsub__(self, other: "Dim") -> "Dim":
        return -self + other

    def __mul__(self, other: "Dim") -> "Dim":
        return _combine(operator.mul, _multiply, self, other)

    def __floordiv__(self, other: "Dim") -> "Dim":
        return _combine(operator.floordiv, _floor_divide, self, other)

    def __rfloordiv__(self, other: "Dim") -> "Dim":
        return _combine(operator.floordiv, _floor_divide, other, self)

    def __mod__(self, other: "Dim") -> "Dim":
        return self - self // other * other

    def __rmod__(self, other: "Dim") -> "Dim":
        return other - other // self * self

    def __truediv__(self, other: float) -> float:
        return int(self) / other

    def __rtruediv__(self, other: float) -> float:
        return other / int(self)

    def __pow__(self, other: int) -> Any:  # type: ignore[override]
        return int(self) ** other

    __int__ = __index__
    __radd__ = __add__
    __rmul__ = __mul__


Dim = int | Size  # tells the reader that a number may vary; to the type checker, a plain `int` may too
_WHOLE: Any = (Size, int, numbers.Integral)  # the test for the last is slow, so `int` comes before it


def symbol(symbols: Symbols, value: float, least: float = -math.inf, name: str | None = None) -> tuple[int, Any]:
    """Make a number that each run gives, and that is `value` now. Return its key in `Numbers.given`, and the number."""
    key = symbols.given(value, least, name)
    kind = Live if isinstance(value, float) else Size
    return key, kind(symbols, polynomials.atom(key))


def derive(function: Callable[..., float], *arguments: object, least: float = -math.inf) -> Any:
    """Return `function(*arguments)`, an int or a float, which is live if any of the arguments is.

    A graph can be stored only if `function` is one of those in size_functions.py.
    """
    arguments = tuple(map(settled, arguments))
    live = [argument for argument in arguments if isinstance(argument, Live)]
    if not live:
        return function(*arguments)
    symbols = live[0].symbols
    polynomial = symbols.derived(Atom(function, frozen(arguments), least))
    kind = Live if isinstance(symbols.hints[polynomial], float) else Size
    return settled(kind(symbols, polynomial))


def is_written_as(number: float, text: str) -> int:
    """Return 1 if `number` prints as `text`, and else 0. Unlike `==`, this takes NaN to equal itself."""
    return int(repr(number) == text)


def settled(value: _T) -> _T:
    """Return `value` as an int if it is a size that has turned out constant. A tuple is settled item by item."""
    if isinstance(value, tuple):
        return cast(_T, tuple(map(settled, value)))
    if isinstance(value, Size):
        varying, constant = polynomials.split_constant(value.polynomial)
        return value if varying else cast(_T, constant)
    return value


def is_live(*values: object) -> bool:
    """Whether any number varies. Tuples count by what they hold."""
    return any(map(_varies, values))


def hint(value: Any) -> Any:
    """Return the value that a number, or a tuple of them, has while the plan is made."""
    if isinstance(value, Live):
        return value.symbols.hints[value.polynomial]
    return tuple(map(hint, value)) if isinstance(value, tuple) else value


def now(value: Any) -> Any:
    """Return the value that a number, or a tuple, has in the run that is being submitted, or else in the last one."""
    if isinstance(value, Live):
        return value.symbols.now[value.polynomial]
    return tuple(map(now, value)) if isinstance(value, tuple) else value


def at(value: Any, sizes: Numbers) -> Any:
    """Return the value that a number, or a tuple, has at these `sizes`. It may be live or frozen."""
    if isinstance(value, (Live, Expression)):
        return sizes[value.polynomial]
    return tuple([at(each, sizes) for each in value]) if isinstance(value, tuple) else value


def frozen(value: Any) -> Any:
    """Return `value` with an `Expression`, which is plain data, for each number that varies."""
    if isinstance(value, tuple):
        return tuple(map(frozen, value))
    value = settled(value)
    return Expression(value.polynomial) if isinstance(value, Live) else value


def thawed(value: Any, symbols: Symbols) -> Any:
    """The reverse of `frozen`, for whole numbers."""
    if type(value) is tuple:
        return tuple([thawed(each, symbols) for each in value])
    return Size(symbols, value.polynomial) if type(value) is Expression else value


def identity(value: object) -> Hashable:
    """Return a key that is equal for numbers, or tuples of them, that are the same in every run."""
    if isinstance(value, Live):
        return value.polynomial
    return tuple(map(identity, value)) if isinstance(value, tuple) else repr(value)


def same(a: Any, b: Any) -> bool:
    """Whether two sizes, or two shapes, are equal in every run."""
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    difference = a - b
    return not isinstance(difference, Size) and difference == 0


def agree(a: Dim, b: Dim) -> bool:
    """Whether two sizes are equal now. If so, a guard keeps them equal; if not, no guard keeps them apart."""
    return hint(a) == hint(b) and a == b


def is_multiple(size: Dim, factor: int) -> bool:
    """Whether `size` is a multiple of `factor` in every run."""
    if isinstance(size, Size):
        return polynomials.common_factor(size.polynomial) % factor == 0
    return size % factor == 0


def is_never_zero(size: Dim) -> bool:
    return _least(size) > 0 or _least(-size) > 0


def smaller(a: Dim, b: Dim) -> Dim:
    """Return the smaller of two sizes. Unlike `min`, this leaves no guard."""
    if _is_never_negative(a - b):
        return b
    return a if _is_never_negative(b - a) else derive(min, a, b, least=min(_least(a), _least(b)))


def larger(a: Dim, b: Dim) -> Dim:
    if _is_never_negative(a - b):
        return a
    return b if _is_never_negative(b - a) else derive(max, a, b, least=max(_least(a), _least(b)))


def capacity(size: Dim) -> int:
    """Return an upper bound to plan for. A size that varies gets room to grow, and a guard."""
    if not is_live(size):
        return int(size)
    bound: int = max(_GROWTH * hint(size), _LEAST_CAPACITY)
    guard(size <= bound)
    return bound


def guard(comparison: bool) -> None:
    """Marks a comparison that is made only for the guard that it leaves."""


def _varies(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_varies, value))
    return isinstance(value, Live) and isinstance(settled(value), Live)


def _least(size: Dim) -> float:
    return size.symbols.least(size.polynomial) if isinstance(size, Size) else size


def _is_never_negative(size: Dim) -> bool:
    return _least(size) >= 0


def _is_negative(value: Dim) -> bool:
    return value.symbols.is_negative(value.polynomial) if isinstance(value, Size) else bool(value < 0)


def _whole_bound(bound: float, rounding: Callable[[float], int]) -> Dim:
    """An int with which a size compares as it does with `bound`."""
    return rounding(min(max(bound, -1e30), 1e30)) if isinstance(bound, float) else bound


def _combine(on_numbers: Callable[..., Dim], on_polynomials: Callable[..., Polynomial], a: Any, b: Any) -> Dim:
    """Apply an arithmetic operation to a size. If the other operand is no whole number, that fixes the size."""
    if not (isinstance(a, _WHOLE) and isinstance(b, _WHOLE)):
        return on_numbers(*[int(each) if isinstance(each, Size) else each for each in (a, b)])
    symbols = a.symbols if isinstance(a, Size) else b.symbols
    return settled(Size(symbols, on_polynomials(symbols, _polynomial_of(a), _polynomial_of(b))))


def _polynomial_of(size: Dim) -> Polynomial:
    return size.polynomial if isinstance(size, Size) else polynomials.constant(int(size))


def _add(symbols: Symbols, a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomials.add(a, b)


def _multiply(symbols: Symbols, a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomials.multiply(a, b)


def _floor_divide(symbols: Symbols, a: Polynomial, b: Polynomial) -> Polynomial:
    """Return a

    b. As much as possible stays a polynomial, and a new atom stands for the rest.
    """
    if symbols.is_zero(b):
        raise ZeroDivisionError("a size is divided by zero")
    varying, divisor = polynomials.split_constant(b)
    whole: Polynomial = ()
    if varying:
        if (exact := polynomials.exact_quotient(a, b)) is not None:
            return exact
    elif divisor < 0:
        return _floor_divide(symbols, polynomials.scale(a, -1), polynomials.constant(-divisor))
    else:
        whole, a = polynomials.divide_coefficients(a, divisor)
        varying, _ = polynomials.split_constant(a)
        if not varying:
            return whole
        common = math.gcd(polynomials.common_factor(varying), divisor)
        a, _ = polynomials.divide_coefficients(a, common)
        b = polynomials.constant(divisor // common)

    least = -math.inf
    if min(symbols.least(a), symbols.least(b)) >= 0:
        varying, divisor = polynomials.split_constant(b)
        least = 0 if varying else symbols.least(a) // divisor
    return polynomials.add(whole, symbols.derived(Atom(operator.floordiv, (Expression(a), Expression(b)), least)))
