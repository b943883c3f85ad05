"""Quantized tensors: the host functions against exact fractions, and the GPU against the host and float64."""

import math
from fractions import Fraction

import acl_reference as reference
import numpy as np
import pytest
from functions.harness import OUT, Codes, act, check, empty, integers, nhwc, run
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

import gcrt
from gcrt import DataType, GCTensor, PadStrideInfo, QuantizationInfo, RoundingPolicy, UniformQuantizationInfo

HOST = {
    DataType.QASYMM8: (gcrt.quantize_qasymm8, gcrt.dequantize_qasymm8),
    DataType.QASYMM8_SIGNED: (gcrt.quantize_qasymm8_signed, gcrt.dequantize_qasymm8_signed),
    DataType.QASYMM16: (gcrt.quantize_qasymm16, gcrt.dequantize_qasymm16),
    DataType.QSYMM8: (gcrt.quantize_qsymm8, gcrt.dequantize_qsymm8),
    DataType.QSYMM16: (gcrt.quantize_qsymm16, gcrt.dequantize_qsymm16),
}
signed_and_unsigned = pytest.mark.parametrize(
    ("dtype", "zero", "place"), [(np.uint8, 120, "dense"), (np.int8, -7, "strided")]
)


class TestHost:
    def test_infos(self):
        assert (QuantizationInfo(0.1, 3).scale(), QuantizationInfo(0.1, 3).offset()) == ([float(np.float32(0.1))], [3])
        assert QuantizationInfo([0.5, 2]).uniform() == UniformQuantizationInfo(0.5, 0)
        assert QuantizationInfo(0.5) != QuantizationInfo(0.5, 0) != UniformQuantizationInfo(0.5, 0)
        assert QuantizationInfo(0.5) == QuantizationInfo([0.5])
        assert QuantizationInfo().empty() and QuantizationInfo(0, 0).uniform().empty()
        assert not QuantizationInfo(0, 0).empty()

    @pytest.mark.parametrize(
        ("policy", "want"),
        [
            (RoundingPolicy.TO_ZERO, [-2, -1, 0, 0, 0, 1, 2]),
            (RoundingPolicy.TO_NEAREST_UP, [-3, -2, -1, 0, 1, 2, 3]),
            (RoundingPolicy.TO_NEAREST_EVEN, [-2, -2, 0, 0, 0, 2, 2]),
        ],
    )
    def test_the_offset_is_added_after_rounding(self, policy, want):
        got = gcrt.quantize_qasymm8([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5], QuantizationInfo(1, 11), policy)
        assert got.dtype == np.uint8
        assert got.tolist() == [n + 11 for n in want]

    @given(st.floats(-4e4, 4e4, width=32), st.floats(2**-10, 64, width=32))
    def test_rounds_the_float32_quotient_exactly(self, value, scale):
        quotient = Fraction(float(np.float32(value) / np.float32(scale)))
        want = math.copysign(math.floor(abs(quotient) + Fraction(1, 2)), quotient)
        assert gcrt.quantize_qsymm16(value, UniformQuantizationInfo(scale, 9)) == np.clip(want, -32768, 32767)

    def test_saturates_and_dequantizes(self):
        info = QuantizationInfo(0.5, 10)
        assert gcrt.quantize_qasymm8([-np.inf, 1e300, 3e38], info).tolist() == [0, 255, 255]
        assert gcrt.quantize_qsymm8(-1000, info) == -128
        assert (gcrt.dequantize_qasymm8(4, info), gcrt.dequantize_qsymm8(4, info)) == (-3, 2)
        assert gcrt.dequantize(np.uint8([0, 255]), 0.5, 10).tolist() == [-5, 122.5]

    def test_per_channel(self):
        info, x = QuantizationInfo([0.5, 2]), np.full((2, 3), 4)
        assert gcrt.quantize_qsymm8_per_channel(4, info, 1) == 2
        codes = gcrt.quantize_qsymm8_per_channel(x, info, axis=0)
        assert codes.tolist() == [[8] * 3, [2] * 3]
        np.testing.assert_array_equal(gcrt.dequantize_qsymm8_per_channel(codes, info, axis=0), x)

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda: gcrt.quantize_qasymm8(1, QuantizationInfo()), "scale is 0"),
            (lambda: gcrt.quantize_qsymm8(1, QuantizationInfo(np.inf)), "scale is inf"),
            (lambda: gcrt.dequantize(1, np.nan), "scale is nan"),
            (lambda: gcrt.quantize_qsymm16([1, np.nan], QuantizationInfo(1)), "NaN"),
            (lambda: gcrt.dequantize_qasymm8(256, QuantizationInfo(1)), "256"),
            (lambda: gcrt.quantize_qsymm8_per_channel(1, QuantizationInfo([1, 2]), 2), "no channel 2"),
            (lambda: QuantizationInfo([1, 2], [0, 0, 0]), "3 offsets"),
        ],
    )
    def test_refuses(self, call, message):
        with pytest.raises(gcrt.InvalidArgumentError, match=message):
            call()


def near_ties(scale):
    """Every half step of 8-bit codes and far beyond, with the floats on either side."""
    ties = np.concatenate([np.arange(-600, 600), np.arange(-70001, 70001, 998)]) / 2 * np.float32(scale)
    ties = np.append(ties, [np.inf, -np.inf, 3e38]).astype(np.float32)
    return np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])


@pytest.mark.parametrize("data_type", HOST)
@pytest.mark.parametrize("policy", RoundingPolicy)
def test_the_gpu_gives_the_hosts_codes_and_values(data_type, policy):
    (quantize, dequantize), info, x = HOST[data_type], QuantizationInfo(0.0371, 5), near_ties(0.0371)
    codes = empty(x.shape, data_type, info)
    run(gcrt.GCQuantizationLayer, x, codes, policy)
    np.testing.assert_array_equal(codes.numpy(), quantize(x, info, policy))
    np.testing.assert_array_equal(run(gcrt.GCDequantizationLayer, codes, OUT).numpy(), dequantize(codes.numpy(), info))


@pytest.mark.parametrize(
    ("shape", "axis", "named"), [((3, 2, 1, 5), 0, None), ((2, 3, 2, 2), 1, None), ((3, 3, 1, 1), 0, 3), ((7, 3), 1, 0)]
)
def test_per_channel_conversions(shape, axis, named):
    x, scales = noise(*shape).astype(np.float16), [0.01, 0.02, 0.3]
    codes = Codes(gcrt.quantize_qsymm8_per_channel(x, QuantizationInfo(scales), axis=axis), scales)
    check(gcrt.GCQuantizationLayer, x, OUT, axis=named, want=codes, dtype=np.int8, place="strided")
    check(gcrt.GCDequantizationLayer, codes, OUT, axis=named, want=codes.real(axis), dtype=np.float16)


def test_quantizing_nan_raises_and_the_function_stays_usable():
    x, codes = GCTensor.from_numpy(np.float32([1, np.nan])), empty((2,), DataType.QASYMM8, QuantizationInfo(0.5, 1))
    function = gcrt.GCQuantizationLayer()
    function.configure(x, codes)
    with pytest.raises(gcrt.InvalidArgumentError, match="NaN"):
        function.run()
    x.write([1, 2])
    function.run()
    assert codes.numpy().tolist() == [3, 5]


def unrounded(real, scale, zero):
    return Codes(real / np.float32(scale) + zero, scale, zero)


@signed_and_unsigned
def test_element_wise(dtype, zero, place):
    a, b = Codes(integers(dtype, 5, 7), 0.05, zero), Codes(integers(dtype, 7, seed=1), 0.03, zero + 9)
    policy, x, y = gcrt.ConvertPolicy.SATURATE, a.real(), b.real()
    check(gcrt.GCArithmeticAddition, a, b, OUT, policy, want=unrounded(x + y, 0.06, zero), place=place)
    want = unrounded(np.maximum(x * y / 2, 0), 0.04, zero)
    check(gcrt.GCPixelWiseMultiplication, a, b, OUT, 0.5, act("RELU"), want=want, place=place)
    want = unrounded(reference.activation(x, "HARD_SWISH"), 0.03, zero - 50)
    check(gcrt.GCActivationLayer, a, OUT, act("HARD_SWISH"), want=want, place=place)
    check(gcrt.GCQuantizationLayer, a, OUT, want=unrounded(x, 0.07, 3), dtype=np.int8, place=place)
    check(gcrt.GCConcatenateLayer, [a, b], OUT, 1, want=unrounded(np.vstack([x, y]), 0.05, zero), place=place)
    check(gcrt.GCSoftmaxLayer, a, OUT, 0.5, want=unrounded(reference.softmax(x, 0.5), 1 / 256, zero), place=place)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.uint8, 0), (np.int8, -128)])
def test_bounded_results_get_acls_quantization_by_default(dtype, lowest):
    x = GCTensor.from_numpy(integers(dtype, 4), quantization_info=QuantizationInfo(0.1, 3))
    for function, settings, want in (
        (gcrt.GCSoftmaxLayer, (), QuantizationInfo(1 / 256, lowest)),
        (gcrt.GCActivationLayer, (act("LOGISTIC"),), QuantizationInfo(1 / 256, lowest)),
        (gcrt.GCActivationLayer, (act("TANH", 1, 1),), QuantizationInfo(1 / 128, lowest + 128)),
        (gcrt.GCActivationLayer, (act("RELU"),), QuantizationInfo(0.1, 3)),
    ):
        assert run(function, x, OUT, *settings).info().quantization_info() == want


@signed_and_unsigned
@pytest.mark.parametrize(("kind", "exclude"), [("MAX", False), ("AVG", False), ("AVG", True)])
def test_pooling_is_exact_at_ties(kind, exclude, dtype, zero, place):
    x = Codes(integers(dtype, 3, 8, 8), 0.1, zero)
    steps = reference.pooling(x.array.astype(int) - zero, kind, (3, 2), (2, 2), (1, 1, 1, 1), exclude, ceil=True)
    want = np.trunc(steps + np.copysign(0.5 + 1e-9, steps)).astype(int) + zero
    geometry = PadStrideInfo(2, 2, 1, 1, gcrt.DimensionRoundingType.CEIL)
    info = gcrt.PoolingLayerInfo(gcrt.PoolingType[kind], (3, 2), gcrt.DataLayout.NCHW, geometry, exclude)
    check(gcrt.GCPoolingLayer, x, OUT, info, want=Codes(want, 0.1, zero), place=place)
    check(gcrt.GCPoolingLayer, x, OUT, info, want=unrounded(steps * np.float32(0.1), 0.13, 5), place=place)


def layer(dtype, zero, shape, filters, per_channel):
    """Input, weights and biases, then the real values of the last two."""
    x = Codes(integers(dtype, *shape), 0.02, zero)
    scales = np.linspace(0.004, 0.01, filters[0]) if per_channel else 0.01
    weights = (
        Codes(integers(np.int8, *filters), scales)
        if per_channel
        else Codes(integers(dtype, *filters), scales, zero + 3)
    )
    biases = integers(np.int16, filters[0]).astype(np.int32)
    return x, weights, biases, weights.real(), biases * np.array(weights.info.scale()) * x.info.scale()[0]


@signed_and_unsigned
@pytest.mark.parametrize(("per_channel", "name"), [(False, "IDENTITY"), (True, "BOUNDED_RELU"), (True, "LEAKY_RELU")])
def test_convolution(per_channel, name, dtype, zero, place, es31_min):
    x, weights, biases, w, b = layer(dtype, zero, (2, 5, 4, 5), (6, 5, 3, 3), per_channel)
    a = 6 if name == "BOUNDED_RELU" else 0.1
    want = unrounded(reference.activation(reference.convolution(x.real(), w, b, pads=(1, 1, 1, 1)), name, a), 0.2, zero)
    settings = (PadStrideInfo(1, 1, 1, 1), act(name, a))
    check(gcrt.GCDirectConvolutionLayer, x, weights, biases, OUT, *settings, want=want, place=place, ctx=es31_min)


@signed_and_unsigned
@pytest.mark.parametrize("per_channel", [False, True])
def test_depthwise_convolution_and_fully_connected(per_channel, dtype, zero, place):
    x, weights, biases, w, b = layer(dtype, zero, (3, 5, 4), (6, 3, 3), per_channel)
    want = unrounded(nhwc(reference.convolution(x.real(), w[:, None], b, pads=(1, 1, 1, 1))), 0.2, zero)
    x.array, weights.array, settings = nhwc(x.array), nhwc(weights.array), (PadStrideInfo(1, 1, 1, 1), 2)
    function, layout = gcrt.GCDepthwiseConvolutionLayer, gcrt.DataLayout.NHWC
    check(function, x, weights, biases, OUT, *settings, want=want, place=place, layout=layout)

    x, weights, biases, w, b = layer(dtype, zero, (3, 21), (6, 21), per_channel)
    check(gcrt.GCFullyConnectedLayer, x, weights, biases, OUT, want=unrounded(x.real() @ w.T + b, 0.2, 3), place=place)


@signed_and_unsigned
def test_gemmlowp_sums_exactly_in_int32(dtype, zero, place):
    a = Codes(np.full((2, 3, 2051), np.iinfo(dtype).max, dtype), 0.5, zero)
    b = Codes(abs(integers(np.int8, 2051, 5) // 2), 0.25, -100)
    c = integers(np.int16, 5).astype(np.int32)
    want = (a.array.astype(int) - zero) @ (b.array.astype(int) + 100) + c
    assert want.min() > 2**24  # beyond what float32 holds
    check(gcrt.GCGEMMLowpMatrixMultiplyCore, a, b, c, OUT, want=want, dtype=np.int32, place=place)
    check(gcrt.GCGEMMLowpMatrixMultiplyCore, a, b, c, OUT, want=unrounded(want / 8, 5e4, 3), place=place)
