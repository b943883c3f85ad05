"""Functions of one pixel at a time. They take tensors of any shape."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ...acl.layer_info import ConvertPolicy
from ...acl.vision_info import MagnitudeType, PhaseType, ThresholdKernelInfo, ThresholdType
from ...compiler.nodes import constant
from ...compiler.ops.integer import Lookup
from ...core.elementwise import Operation
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, I16, I32, U8, require_kind, require_whole
from ...layers.vision import pixels
from ...layers.vision.filters import narrowed
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ..arguments import FLOATS, INTEGERS, result_info, same_shape, type_of
from ..builder import Setting
from ..function import IGCSimpleFunction
from .images import BYTES, PIXELS

_GRADIENTS = (DataType.S16, DataType.S32, *FLOATS)
_WHOLE = (*INTEGERS, DataType.U32)


class GCMagnitude(IGCSimpleFunction):
    """A function that gives the length of each vector (input1, input2), in S16, S32 or float.

    Integers are rounded and saturate; unlike in ACL, S32 does not wrap. Lengths above 2²⁶ have float32's precision.
    """

    def configure(
        self, input1: GCTensor, input2: GCTensor, output: GCTensor, mag_type: MagnitudeType = MagnitudeType.L2NORM
    ) -> None:
        """Set the tensors, which have one type, and the norm."""
        b = self._builder()
        x = b.read(input1, "input1", _GRADIENTS).tensor
        y = b.read(input2, "input2", [input1.info().data_type()]).tensor
        is_l1 = require_kind(mag_type, MagnitudeType, "mag_type") is MagnitudeType.L1NORM
        lengths = b.map(pixels.l1_magnitude if is_l1 else pixels.l2_magnitude, x, y)
        b.write(output, result_info(output, input1.info()), narrowed(b, lengths, x.dtype))
        self._configure(b)


class GCPhase(IGCSimpleFunction):
    """A function that gives the angle of each vector (input1, input2) as U8, from S16, S32 or float."""

    def configure(
        self, input1: GCTensor, input2: GCTensor, output: GCTensor, phase_type: PhaseType = PhaseType.SIGNED
    ) -> None:
        """Set the tensors. A `SIGNED` angle is in 256ths of a turn, and an `UNSIGNED` one in degrees up to 180."""
        b = self._builder()
        x = b.read(input1, "input1", _GRADIENTS).tensor
        y = b.read(input2, "input2", [input1.info().data_type()]).tensor
        is_signed = require_kind(phase_type, PhaseType, "phase_type") is PhaseType.SIGNED
        angles = b.map(lambda x, y: pixels.phase(x, y, is_signed).cast(U8), x, y)
        b.write(output, result_info(output, input1.info(), DataType.U8), angles)
        self._configure(b)


class GCThreshold(IGCSimpleFunction):
    """A function that gives one of two values for each element of a U8, S16, U16 or float tensor.

    Its results equal those of OpenCV's `threshold` and `inRange`.
    """

    def configure(self, input: GCTensor, output: GCTensor, *info: Any, **named: Any) -> None:
        """Set the tensors, and a `ThresholdKernelInfo` or the five arguments of one."""
        b = self._builder()
        x = b.read(input, "input", PIXELS).tensor
        given = [*info, *named.values()]
        is_whole = len(given) == 1 and isinstance(given[0], ThresholdKernelInfo)
        layer = given[0] if is_whole else ThresholdKernelInfo(*info, **named)
        is_range = require_kind(layer.type, ThresholdType, "type") is ThresholdType.RANGE

        def choose(value: Formula, lower: Formula, upper: Formula, true: Formula, false: Formula) -> Formula:
            value = value.cast(F32)
            is_within = lower.apply("less_equal", value).apply("and", value.apply("less_equal", upper))
            return true.apply("select", false, is_within if is_range else lower.apply("less", value))

        bounds = [b.read_setting(getattr(layer, name), name, F32) for name in ("threshold", "upper")]
        values = [b.read_setting(getattr(layer, name), name, x.dtype) for name in ("true_value", "false_value")]
        b.write(output, result_info(output, input.info()), b.map(choose, x, *bounds, *values))
        self._configure(b)


class GCTableLookup(IGCSimpleFunction):
    """A function that computes `output = lut[input]` for U8 or S16, as OpenCV's `LUT` does.

    An S16 index counts from the table's middle. An index outside the table leaves its output as it was.
    """

    def configure(self, input: GCTensor, lut: Any, output: GCTensor) -> None:
        """Set the tensors and the table, which is a `Lut`, another `GCTensor` or a list of numbers."""
        b = self._builder()
        x = b.read(input, "input", (DataType.U8, DataType.S16)).tensor
        table = b.read_setting(lut, "lut", x.dtype, size=None)
        require(table.rank == 1 and table.shape[0], f"lut has shape {table.shape}; give a list of values")
        length = table.shape[0]
        offset = length // 2 if x.dtype == I16 else 0
        result = result_info(output, input.info())
        if x.dtype == U8:
            values = b.add(Lookup(), x, b.gather(table, constant(np.minimum(range(256), length - 1))))
        else:
            values = b.gather(table, b.map(lambda x: (x.cast(I32) + offset).clip(0, length - 1), x))

        def where_listed(new: Formula, old: Formula, x: Formula) -> Formula:
            index = x.cast(I32) + offset
            return new.apply("select", old, index.apply("equal", index.clip(0, length - 1)))

        if length < 256**x.dtype.itemsize:
            values = b.map(where_listed, values, b.read_earlier(output, x.spec), x)
        b.write(output, result, values)
        self._configure(b)


class GCDepthConvertLayer(IGCSimpleFunction):
    """A function that converts a tensor between any two of U8, S8, U16, S16, U32, S32, F16 and F32.

    A float becomes the nearest integer, with ties away from zero, and saturates. NaN gives 0.
    """

    def configure(self, input: GCTensor, output: GCTensor, policy: ConvertPolicy, shift: int = 0) -> None:
        """Set the tensors.

        The output must already have its type. Between integers, values are shifted by `shift` bits (at most 30), left
        into a wider type and otherwise right, and then wrap or saturate as `policy` says.
        """
        b = self._builder()
        x = b.read(input, "input", (*_WHOLE, *FLOATS)).tensor
        data_type = type_of(output)
        require(
            data_type in (*_WHOLE, *FLOATS), "give the output an integer or float type, with info().set_data_type()"
        )
        saturates = require_kind(policy, ConvertPolicy, "policy") is ConvertPolicy.SATURATE
        source, target = input.dtype, data_type.dtype
        require(require_whole(shift, "shift") < 31, f"shift is {shift}; it can be at most 30")
        require(not shift or "f" not in (source.kind, target.kind), "floats cannot be shifted; leave shift at 0")

        def converted(x: Formula) -> Formula:
            if target.kind == "f":
                return pixels.to_float(x, source)
            if source.kind == "f":
                return pixels.to_integer(x, target)
            return pixels.between_integers(x, source, target, shift, saturates)

        b.write(output, result_info(output, input.info(), data_type), b.map(converted, x))
        self._configure(b)


class _Bitwise(IGCSimpleFunction):
    """The base of the bitwise functions of two tensors."""

    _operation: Operation

    def configure(self, input1: GCTensor, input2: GCTensor, output: GCTensor) -> None:
        """Set the tensors, which have one integer type. The inputs broadcast against each other."""
        b = self._builder()
        x = b.read(input1, "input1", _WHOLE).tensor
        y = b.read(input2, "input2", [input1.info().data_type()]).tensor
        b.write(output, result_info(output, input1.info()), b.apply(self._operation, x, y))
        self._configure(b)


class GCBitwiseAnd(_Bitwise):
    """A function that computes `output = input1 & input2` on integers of any width."""

    _operation = "and"


class GCBitwiseOr(_Bitwise):
    """A function that computes `output = input1 | input2` on integers of any width."""

    _operation = "or"


class GCBitwiseXor(_Bitwise):
    """A function that computes `output = input1 ^ input2` on integers of any width."""

    _operation = "xor"


class GCBitwiseNot(IGCSimpleFunction):
    """A function that computes `output = ~input` on integers of any width."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the tensors."""
        b = self._builder()
        x = b.read(input, "input", _WHOLE).tensor
        b.write(output, result_info(output, input.info()), b.map(lambda x: x.apply("xor", -1), x))
        self._configure(b)


class _Accumulator(IGCSimpleFunction):
    """The base of the functions that update a tensor `accum`, which is float or of the function's own integer type."""

    def _accumulate(
        self, input: GCTensor, accum: GCTensor, whole: DataType, formula: Callable[..., Formula], **settings: Any
    ) -> None:
        """Configure `accum = formula(accum, input, *settings)`, where each setting is a float."""
        b = self._builder()
        x = b.read(input, "input", (*BYTES, *FLOATS)).tensor
        data_type = type_of(accum)
        if data_type not in FLOATS:
            data_type = DataType.F32 if x.dtype == F32 else whole
        result = result_info(accum, input.info(), data_type)
        require(
            not accum.info().has_shape or same_shape(accum.shape, x.shape),
            f"accum must have the input's shape, {x.shape}",
        )
        before = b.read_earlier(accum, x.spec._replace(dtype=data_type.dtype))
        terms = [b.read_setting(value, name, F32) for name, value in settings.items()]
        b.write(accum, result, narrowed(b, b.map(formula, before, x, *terms), before.dtype))
        self._configure(b)


class GCAccumulate(_Accumulator):
    """A function that computes `accum += input` for a U8 or float input. `accum` is float, or S16, which saturates."""

    def configure(self, input: GCTensor, accum: GCTensor) -> None:
        """Set the tensors. `accum` starts at 0 unless it has been written."""
        self._accumulate(input, accum, DataType.S16, lambda total, x: total.cast(F32) + x.cast(F32))


class GCAccumulateWeighted(_Accumulator):
    """A function that computes `accum = (1 - alpha) * accum + alpha * input` for a U8 or float input.

    `accum` is float or U8. U8 is truncated, so OpenCV's `addWeighted` is equal or one higher.
    """

    def configure(self, input: GCTensor, alpha: Setting, accum: GCTensor) -> None:
        """Set the tensors, and `alpha` from 0 to 1 as a number or a `GCTensor`. `accum` starts at 0 unless written."""
        require(not isinstance(alpha, numbers.Real) or 0 <= float(alpha) <= 1, f"alpha is {alpha}; give 0 to 1")

        def blend(mean: Formula, x: Formula, alpha: Formula) -> Formula:
            return mean.cast(F32) + alpha * (x.cast(F32) - mean.cast(F32))  # a steady pixel stays exactly itself

        self._accumulate(input, accum, DataType.U8, blend, alpha=alpha)


class GCAccumulateSquared(_Accumulator):
    """A function that computes `accum += input * input / 2**shift` for a U8 or float input.

    `accum` is float or S16. For S16 the quotient is truncated and the sum saturates. Unlike in ACL, a negative total
    stays negative.
    """

    def configure(self, input: GCTensor, shift: int, accum: GCTensor) -> None:
        """Set the tensors, and `shift` from 0 to 15. `accum` starts at 0 unless it has been written."""
        require(require_whole(shift, "shift") <= 15, f"shift is {shift}; it can be at most 15")

        def add_square(total: Formula, x: Formula, factor: Formula) -> Formula:
            square = x.cast(F32) * x.cast(F32) * factor
            return total.cast(F32) + (square if total.dtype.kind == "f" else square.apply("floor"))

        self._accumulate(input, accum, DataType.S16, add_square, factor=0.5**shift)
