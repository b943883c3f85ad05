"""SPIR-V's pure instructions in NumPy, and the operands for which GLSL ES leaves each undefined.

Arrays have a row per scalar and a column per invocation. A matrix lists its columns one after another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .cells import bits, stack

Array = np.ndarray
ArrayFunction = Callable[..., Any]


def _quotient(x: Array, y: Array) -> Array:
    wide = x.astype(np.int64)
    return (wide - np.fmod(wide, y)) // y


def _count(n: Array, x: Array) -> Array:
    """Returns the count of a shift, wrapped to the width of `x`."""
    return n.astype(x.dtype) & (8 * x.itemsize - 1)


def _field(count: Array) -> Array:
    return (1 << np.clip(count.astype(np.int64), 0, 32)) - 1


def _extract(x: Array, offset: Array, count: Array) -> Array:
    field = (x.astype(np.int64) >> (offset & 31)) & _field(count)
    return field if x.dtype.kind == "u" else field - 2 * (field & ((_field(count) + 1) >> 1))


def _insert(base: Array, new: Array, offset: Array, count: Array) -> Array:
    field = _field(count) << (offset & 31)
    return (base & ~field) | ((new.astype(np.int64) << (offset & 31)) & field)


def _highest_bit(x: Array) -> Array:
    ones = bits(np.where(x < 0, ~x, x))
    return np.frexp((ones & ~(ones >> 1)).astype(np.float64))[1] - 1  # with no two ones in a row, none rounds up


def _smoothstep(low: Array, high: Array, x: Array) -> Array:
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _clamp(x: Array, low: Array, high: Array) -> Array:
    return np.fmin(np.fmax(x, low), high)


def _named(names: str, formula: ArrayFunction) -> dict[str, ArrayFunction]:
    return dict.fromkeys(names.split(), formula)


# Each scalar of the result comes from the same scalar of the operands. The caller casts to the result's type.
ELEMENTWISE: dict[str, ArrayFunction] = {
    **_named("IAdd FAdd", np.add),
    **_named("ISub FSub", np.subtract),
    **_named("IMul FMul VectorTimesScalar MatrixTimesScalar", np.multiply),
    **_named("SNegate FNegate", np.negative),
    **_named("IEqual FOrdEqual LogicalEqual", np.equal),
    **_named("INotEqual FOrdNotEqual FUnordNotEqual LogicalNotEqual", np.not_equal),
    **_named("ULessThan SLessThan FOrdLessThan", np.less),
    **_named("ULessThanEqual SLessThanEqual FOrdLessThanEqual", np.less_equal),
    **_named("UGreaterThan SGreaterThan FOrdGreaterThan", np.greater),
    **_named("UGreaterThanEqual SGreaterThanEqual FOrdGreaterThanEqual", np.greater_equal),
    **_named("BitwiseAnd LogicalAnd", np.bitwise_and),
    **_named("BitwiseOr LogicalOr", np.bitwise_or),
    **_named("Not LogicalNot", np.invert),
    **_named("ShiftRightLogical ShiftRightArithmetic", lambda x, n: x >> _count(n, x)),
    **_named("BitFieldSExtract BitFieldUExtract", _extract),
    **_named("ConvertSToF ConvertUToF ConvertFToS CopyObject UConvert SConvert FConvert", lambda x: x),
    **_named("Round RoundEven", np.rint),
    **_named("FAbs SAbs", np.abs),
    **_named("FSign SSign", np.sign),
    **_named("FMin UMin SMin", np.fmin),
    **_named("FMax UMax SMax", np.fmax),
    **_named("FClamp UClamp SClamp", _clamp),
    **_named("UMod SMod", np.remainder),
    **_named("FindSMsb FindUMsb", _highest_bit),
    **{
        name: getattr(np, name.lower())
        for name in ["Trunc", "Floor", "Ceil", "Radians", "Degrees", "Sqrt", "Exp", "Exp2", "Log", "Log2"]
    },
    **{
        name: getattr(np, name.lower())
        for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "IsNan", "IsInf", "Ldexp"]
    },
    **{name: getattr(np, f"arc{name[1:]}") for name in ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh", "Atan2"]},
    "UDiv": np.floor_divide,
    "SDiv": _quotient,
    "QuantizeToF16": lambda x: x.astype(np.float16),
    **_named("SRem FRem", np.fmod),
    "FDiv": np.divide,
    "FMod": lambda x, y: x - y * np.floor(x / y),
    "BitwiseXor": np.bitwise_xor,
    "ShiftLeftLogical": lambda x, n: x << _count(n, x),
    "BitFieldInsert": _insert,
    "BitReverse": lambda x: sum(((bits(x) >> k) & 1) << (31 - k) for k in range(32)),
    "BitCount": lambda x: np.bitwise_count(bits(x)),
    "FindILsb": lambda x: _highest_bit(bits(x) & -bits(x)),
    "ConvertFToU": lambda x: np.where(x < 2.0**63, x.astype(np.int64).view(np.uint64), x.astype(np.uint64)),
    "Fract": lambda x: x - np.floor(x),
    "Pow": np.power,
    "InverseSqrt": lambda x: 1 / np.sqrt(x),
    "FMix": lambda x, y, a: x * (1 - a) + y * a,
    "Step": lambda edge, x: ~(x < edge),
    "SmoothStep": _smoothstep,
    "Fma": lambda a, b, c: a.astype(np.float64) * b + c,
}


_SIGNED = {"ShiftRightArithmetic", "ConvertSToF", "BitFieldSExtract", "FindSMsb"}
_UNSIGNED = {"ShiftRightLogical", "ConvertUToF", "BitFieldUExtract", "FindUMsb"}


def operand_kind(name: str) -> str | None:
    """Returns "i" or "u" if the instruction's name says that it is signed or unsigned, which overrides the types."""
    prefix = name[0] if name[1].isupper() else ""  # as in SDiv and UDiv
    if prefix == "S" or name in _SIGNED:
        return "i"
    if prefix == "U" or name in _UNSIGNED:
        return "u"
    return None


def with_signs(name: str, formula: ArrayFunction) -> ArrayFunction:
    """Returns `formula` with its operands viewed as the instruction's `operand_kind`."""
    kind = operand_kind(name)
    if kind is None:
        return formula
    return lambda *operands: formula(*(x.view(f"{kind}{x.itemsize}") for x in operands))


def _dot(x: Array, y: Array) -> Array:
    return (x * y).sum(0, keepdims=True)


def _product(a: Array, b: Array, inner: int) -> Array:
    left = a.reshape(1, inner, -1, a.shape[1])
    right = b.reshape(-1, inner, 1, b.shape[1])
    terms = (left * right).sum(1)  # column, row, invocation
    return terms.reshape(-1, terms.shape[2])


def _square(matrix: Array) -> Array:
    """Returns one transposed square matrix for each invocation."""
    side = round(len(matrix) ** 0.5)
    return matrix.T.reshape(-1, side, side).astype(np.float64)


def _inverse(matrix: Array) -> Array:
    squares = _square(matrix)
    determinants = np.linalg.det(squares)
    squares[~np.isfinite(determinants) | (determinants == 0)] = np.eye(squares.shape[1])
    return np.linalg.inv(squares).reshape(len(squares), -1).T


def _refract(ray: Array, normal: Array, eta: Array) -> Array:
    cosine = _dot(normal, ray)
    k = 1 - eta * eta * (1 - cosine * cosine)
    return np.where(k < 0, 0, eta * ray - (eta * cosine + np.sqrt(k)) * normal)


def _pack(fields: Array) -> Array:
    width = 32 // len(fields)
    shifts = width * np.arange(len(fields))[:, None]
    return ((fields.astype(np.int64) & ((1 << width) - 1)) << shifts).sum(0, keepdims=True)


def recast(x: Array, dtype: DTypeLike) -> Array:
    """Returns the same bits as scalars of another type, of which there may be more or fewer."""
    return np.ascontiguousarray(x.T).view(dtype).T


def _halves(wide: Array) -> Array:
    return stack([wide.astype(np.uint32), (wide >> 32).astype(np.uint32)])


# Each scalar of the result may come from any scalar of the operands.
MIXING: dict[str, ArrayFunction] = {
    "Dot": _dot,
    "Any": lambda x: x.any(0, keepdims=True),
    "All": lambda x: x.all(0, keepdims=True),
    "Length": lambda x: np.sqrt(_dot(x, x)),
    "Distance": lambda x, y: np.sqrt(_dot(x - y, x - y)),
    "Normalize": lambda x: x / np.sqrt(_dot(x, x)),
    "Cross": lambda x, y: x[[1, 2, 0]] * y[[2, 0, 1]] - x[[2, 0, 1]] * y[[1, 2, 0]],
    "FaceForward": lambda normal, ray, reference: np.where(_dot(reference, ray) < 0, normal, -normal),
    "Reflect": lambda ray, normal: ray - 2 * _dot(normal, ray) * normal,
    "Refract": _refract,
    "MatrixTimesVector": lambda matrix, vector: _product(matrix, vector, len(vector)),
    "VectorTimesMatrix": lambda vector, matrix: _product(vector, matrix, len(vector)),
    "OuterProduct": lambda column, row: _product(column, row, 1),
    "Determinant": lambda matrix: np.linalg.det(_square(matrix))[None],
    "MatrixInverse": _inverse,
    "IAddCarry": lambda x, y: _halves(x.astype(np.int64) + y),
    "ISubBorrow": lambda x, y: stack([x - y, bits(x < y)]),
    "UMulExtended": lambda x, y: _halves(x.astype(np.uint64) * y),
    "SMulExtended": lambda x, y: _halves(x.astype(np.int64) * y),
    "FrexpStruct": lambda x: stack([bits(part) for part in np.frexp(x)]),
    "ModfStruct": lambda x: stack([bits(part) for part in np.modf(x)]),
    "PackDouble2x32": lambda x: recast(x, "f8"),
    "UnpackDouble2x32": lambda x: recast(x, "u4"),
    "PackHalf2x16": lambda x: _pack(x.astype(np.float16).view(np.uint16)),
    "PackUnorm2x16": lambda x: _pack(np.rint(np.clip(x, 0, 1) * 65535)),
    "PackSnorm2x16": lambda x: _pack(np.rint(np.clip(x, -1, 1) * 32767)),
    "PackUnorm4x8": lambda x: _pack(np.rint(np.clip(x, 0, 1) * 255)),
    "PackSnorm4x8": lambda x: _pack(np.rint(np.clip(x, -1, 1) * 127)),
    "UnpackHalf2x16": lambda word: recast(word, "f2"),
    "UnpackUnorm2x16": lambda word: recast(word, "u2") / 65535,
    "UnpackSnorm2x16": lambda word: np.maximum(recast(word, "i2") / 32767, -1),
    "UnpackUnorm4x8": lambda word: recast(word, "u1") / 255,
    "UnpackSnorm4x8": lambda word: np.maximum(recast(word, "i1") / 127, -1),
}

# These also take the number of columns of their first operand.
SHAPED: dict[str, ArrayFunction] = {
    "MatrixTimesMatrix": lambda a, b, columns: _product(a, b, columns),
    "Transpose": lambda a, columns: a.reshape(columns, -1, a.shape[1]).swapaxes(0, 1).reshape(a.shape),
}


class Undefined(NamedTuple):
    """A condition on the operands under which an instruction's result is undefined."""

    when: ArrayFunction
    text: str  # formatted with the operands
    culprits: tuple[int, ...] = (0,)  # the operands that `when` depends on
    any_data: bool = False  # whether it is a fault whatever range the real data has


def _bad_field(offset: Array, count: Array) -> Array:
    return (offset < 0) | (count < 0) | (offset.astype(np.int64) + count > 32)


def _each(names: str, *cases: Undefined) -> dict[str, tuple[Undefined, ...]]:
    return dict.fromkeys(names.split(), cases)


_BY_ZERO = Undefined(lambda x, y: y == 0, "the integer division of {0} by zero is undefined", (1,))
_NEGATIVE_BASE = "pow({0}, {1}) is undefined for a negative base"
_NEGATIVE_REMAINDER = "{0} % {1} is undefined for a negative operand"

UNDEFINED: dict[str, tuple[Undefined, ...]] = {
    **_each("UDiv SDiv UMod", _BY_ZERO),
    **_each(
        "SMod",
        _BY_ZERO,
        Undefined(lambda x, y: x < 0, f"{_NEGATIVE_REMAINDER}; add a multiple of the divisor first"),
        Undefined(lambda x, y: y < 0, _NEGATIVE_REMAINDER, (1,)),
    ),
    **_each(
        "ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic",
        Undefined(
            lambda x, n: bits(n) >= 8 * x.itemsize,
            "a shift by {1} is undefined; the count must be from 0 to one less than the bits",
            (1,),
        ),
    ),
    **_each(
        "BitFieldSExtract BitFieldUExtract",
        Undefined(lambda x, *field: _bad_field(*field), "a field of {2} bits at bit {1} is undefined", (1, 2)),
    ),
    **_each(
        "BitFieldInsert",
        Undefined(lambda x, y, *field: _bad_field(*field), "a field of {3} bits at bit {2} is undefined", (2, 3)),
    ),
    **_each(
        "Pow",
        Undefined(lambda x, y: (x < 0) & (y == np.floor(y)), f"{_NEGATIVE_BASE}; multiply instead", any_data=True),
        Undefined(lambda x, y: (x < 0) & (y != np.floor(y)), _NEGATIVE_BASE),
        Undefined(lambda x, y: (x == 0) & (y <= 0), "pow({0}, {1}) is undefined", (0, 1)),
    ),
    **_each("Normalize", Undefined(lambda x: ~x.any(0, keepdims=True), "normalize() of a zero vector is undefined")),
    **_each("Sqrt", Undefined(lambda x: x < 0, "sqrt({0}) is undefined for a negative operand")),
    **_each("InverseSqrt", Undefined(lambda x: x <= 0, "inversesqrt({0}) is undefined; it needs a positive operand")),
    **_each("Log Log2", Undefined(lambda x: x <= 0, "the log of {0} is undefined; it needs a positive operand")),
    **_each("Asin", Undefined(lambda x: abs(x) > 1, "asin({0}) is undefined outside -1 to 1")),
    **_each("Acos", Undefined(lambda x: abs(x) > 1, "acos({0}) is undefined outside -1 to 1")),
    **_each("Acosh", Undefined(lambda x: x < 1, "acosh({0}) is undefined below 1")),
    **_each("Atanh", Undefined(lambda x: abs(x) >= 1, "atanh({0}) is undefined unless between -1 and 1")),
    **_each("Atan2", Undefined(lambda y, x: (x == 0) & (y == 0), "atan(0, 0) is undefined", (0, 1))),
    **_each("Ldexp", Undefined(lambda x, n: n > 128, "ldexp({0}, {1}) is undefined for an exponent over 128", (1,))),
    **_each(
        "FClamp UClamp SClamp",
        Undefined(lambda x, low, high: low > high, "clamp to {1}, {2} is undefined: the bounds are reversed", (1, 2)),
    ),
    **_each(
        "SmoothStep",
        Undefined(lambda a, b, x: a >= b, "smoothstep from {0} to {1} is undefined: the edges must rise", (0, 1)),
    ),
}


def undefined_cases(name: str, result: np.dtype) -> tuple[Undefined, ...]:
    if name not in ("ConvertFToU", "ConvertFToS"):
        return UNDEFINED.get(name, ())
    low, high = float(np.iinfo(result).min), float(np.iinfo(result).max + 1)
    text = f"{'u' * (result.kind == 'u')}int({{0}}) is undefined: it does not fit"
    return (Undefined(lambda x: (np.trunc(x.astype(float)) < low) | (x.astype(float) >= high), text),)


# What mediump is sure to hold, by NumPy kind.
MEDIUMP_RANGE = {"f": (-(1 << 14), 1 << 14), "i": (-(1 << 15), (1 << 15) - 1), "u": (0, (1 << 16) - 1)}
