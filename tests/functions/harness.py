"""Runs a function on tensors that are surrounded by poison, and checks that it writes its output and nothing else."""

import math

import numpy as np
from helpers import assert_close

import gcrt
from gcrt import DataLayout, GCSubTensor, GCTensor, TensorInfo

FLOATS = [np.float32, np.float16]
# Each type and each placement at least once, in three shaders' time.
VARIANTS = [(np.float32, "dense"), (np.float16, "strided"), (np.float32, "padded")]


def poison(shape, dtype):
    """All bits set, which is a NaN in both float types."""
    return np.full(shape, -1, f"i{np.dtype(dtype).itemsize}").view(dtype)


class Guarded:
    """`tensor` is a box within a poisoned parent.

    "dense" leaves the rows together and aligned, with guards before and after; "strided" has guards around every axis,
    so that rows start in the middle of words; "padded" is dense with padding around each plane.
    """

    def __init__(self, shape, dtype, place="dense", layout=DataLayout.NCHW, quantization=None, ctx=None):
        if place == "strided":
            outer, start = tuple(n + 2 + n % 2 for n in shape), (1,) * len(shape)
        else:
            outer, start = (6, *shape), (4, *(0,) * len(shape))
        info = GCTensor.from_numpy(np.zeros(1, dtype), layout, ctx, quantization).info().clone()
        info.set_tensor_shape(outer).extend_padding(gcrt.BorderSize(1, 2, 2, 1) if place == "padded" else 0)
        self.parent = GCTensor(ctx)
        self.parent.allocator().init(info)
        self.parent.allocator().allocate()
        with self.parent.mapped():
            self.parent.buffer()[:] = 0xFF
        self.tensor = GCSubTensor(self.parent, shape, start)

    def take(self):
        """The tensor's values, after checking the guards."""
        values = self.tensor.numpy()
        self.tensor.write(poison(values.shape, values.dtype))
        with self.parent.mapped():
            assert (self.parent.buffer() == 0xFF).all()
        return values


class Codes:
    """An array of quantized codes, as an argument or an expected result of `check`."""

    def __init__(self, array, scale, offset=()):
        self.array, self.info = array, gcrt.QuantizationInfo(scale, offset)

    def real(self, axis=0):
        scale = np.array(self.info.scale()).reshape(-1, *(1,) * (self.array.ndim - 1 - axis))
        return (self.array.astype(np.float64) - self.info.uniform().offset) * scale


OUT = object()  # stands for the output among the arguments of `check`


def check(function_class, *arguments, want, dtype=None, place="dense", layout=DataLayout.NCHW, ctx=None, **named):
    """Arrays become guarded tensors. The result must be `want` in `dtype`, by default that of the first array.

    `validate` must accept the same arguments, and no input may change. Returns the function.
    """
    inputs = []

    def tensor(value):
        if isinstance(value, list):
            return [tensor(item) for item in value]
        if not isinstance(value, np.ndarray | Codes):
            return value
        array, quantization = (value.array, value.info) if isinstance(value, Codes) else (value, None)
        inputs.append((Guarded(array.shape, array.dtype, place, layout, quantization, ctx), array))
        inputs[-1][0].tensor.write(array)
        return inputs[-1][0].tensor

    arguments = [tensor(value) for value in arguments]
    want, quantization = (want.array, want.info) if isinstance(want, Codes) else (want, None)
    output = Guarded(want.shape, dtype or inputs[0][1].dtype, place, layout, quantization, ctx)
    arguments = [output.tensor if value is OUT else value for value in arguments]
    function_class.validate(*map(described, arguments), **named).throw_if_error()
    function = function_class()
    function.configure(*arguments, **named)
    function.run()
    got = output.take()
    if quantization and want.dtype.kind == "f":  # unrounded codes: either neighbour will do at a near tie
        limits = np.iinfo(got.dtype)
        assert abs(got - want.clip(limits.min, limits.max)).max() <= 0.501
    else:
        assert_close(got, want.astype(got.dtype))
    for guarded, array in inputs:
        assert guarded.take().tobytes() == array.tobytes()
    return function


def described(value):
    return (
        list(map(described, value))
        if isinstance(value, list)
        else value.info()
        if isinstance(value, GCTensor)
        else value
    )


def run(function_class, *arguments, **named):
    """With plain tensors and an inferred output. Returns the output."""
    output = GCTensor()

    def tensor(value):
        return output if value is OUT else GCTensor.from_numpy(value) if isinstance(value, np.ndarray) else value

    function = function_class()
    function.configure(*map(tensor, arguments), **named)
    function.run()
    return output


def empty(shape, data_type=gcrt.DataType.F32, *more, ctx=None):
    tensor = GCTensor(ctx)
    tensor.allocator().init(TensorInfo(shape, 1, data_type, *more))
    return tensor


def act(name, a=0.0, b=0.0):
    return gcrt.ActivationLayerInfo(gcrt.ActivationFunction[name], a, b)


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    if math.prod(shape) > 2:
        values.flat[:2] = limits.min, limits.max
    return values


def nhwc(array):
    return np.moveaxis(array, -3, -1)
