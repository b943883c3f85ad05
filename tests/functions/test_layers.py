"""Convolution, matrix products, pooling, normalisation and scaling, against float64 formulas."""

import acl_reference as reference
import numpy as np
import pytest
from functions.harness import OUT, VARIANTS, act, check, empty, integers, nhwc, run
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run
from PIL import Image

import gcrt
from gcrt import BorderMode, DataLayout, GCTensor, InterpolationPolicy, PadStrideInfo, PoolingType, SamplingPolicy

CEIL, NHWC = gcrt.DimensionRoundingType.CEIL, DataLayout.NHWC
LAYOUTS = [
    (np.float32, "dense", DataLayout.NCHW),
    (np.float16, "strided", DataLayout.NCHW),
    (np.float32, "padded", NHWC),
]
in_every_layout = pytest.mark.parametrize(("dtype", "place", "layout"), LAYOUTS)


def arranged(layout, dtype, *arrays):
    return [(nhwc(array) if layout is NHWC else array).astype(dtype) for array in arrays]


def halves(*shape, seed=0):
    """Noise that both float types hold exactly."""
    return noise(*shape, seed=seed).astype(np.float16).astype(np.float32)


@in_every_layout
@pytest.mark.parametrize(
    ("shape", "filters", "stride", "pads", "dilation"),
    [
        ((1, 1, 1), (1, 1, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1)),
        ((2, 5, 7, 6), (7, 5, 3, 2), (2, 1), (2, 0, 1, 3), (2, 1)),
        ((2, 3, 6, 4, 5), (9, 2, 2, 3), (1, 3), (1, 1, 0, 0), (1, 1)),
    ],
)
def test_convolution(shape, filters, stride, pads, dilation, dtype, place, layout):
    x, weights, biases = halves(*shape), halves(*filters, seed=1), halves(filters[0]).astype(dtype)
    want = reference.activation(reference.convolution(x, weights, biases, stride, pads, dilation), "ELU", 0.5)
    x, weights, want = arranged(layout, dtype, x, weights, want)
    settings = (PadStrideInfo(*stride, *pads), None, dilation, act("ELU", 0.5), shape[-3] // filters[1])
    check(gcrt.GCConvolutionLayer, x, weights, biases, OUT, *settings, want=want, place=place, layout=layout)


@in_every_layout
def test_direct_convolution_rounding_up(dtype, place, layout):
    x, weights = halves(2, 3, 6, 5), halves(5, 3, 2, 2)
    want = reference.convolution(x, weights, None, (2, 3), (1, 1, 0, 0), ceil=True)
    x, weights, want = arranged(layout, dtype, x, weights, want)
    info = PadStrideInfo(2, 3, 1, 0, CEIL)
    check(gcrt.GCDirectConvolutionLayer, x, weights, None, OUT, info, want=want, place=place, layout=layout)


@in_every_layout
@pytest.mark.parametrize(
    ("function", "channels", "multiplier", "window"),
    [(gcrt.GCDepthwiseConvolutionLayer3x3, 5, 1, (3, 3)), (gcrt.GCDepthwiseConvolutionLayer, 3, 2, (2, 4))],
)
def test_depthwise_convolution(function, channels, multiplier, window, dtype, place, layout):
    x, weights = halves(2, channels, 7, 6), halves(channels * multiplier, *window)
    biases = halves(len(weights)).astype(dtype)
    want = np.maximum(reference.convolution(x, weights[:, None], biases, (2, 1), (1, 0, 2, 1), (1, 2)), 0)
    x, weights, want = arranged(layout, dtype, x, weights, want)
    settings = (PadStrideInfo(2, 1, 1, 0, 2, 1), multiplier, act("RELU"), (1, 2))
    check(function, x, weights, biases, OUT, *settings, want=want, place=place, layout=layout)


def test_convolution_agrees_with_onnxruntime():
    x, weights, biases = noise(1, 16, 40, 37), noise(24, 16, 3, 5), noise(24)
    conv = node("Conv", "x,w,b", strides=[1, 1], pads=[2, 1, 0, 3], dilations=[2, 1])
    (want,) = onnxruntime_run(onnx_model([conv], {"x": x}, {"w": weights, "b": biases}), {"x": x})
    info = PadStrideInfo(1, 1, 1, 3, 2, 0)
    function = check(gcrt.GCConvolutionLayer, x, weights, biases, OUT, info, dilation=(1, 2), want=want)
    assert len(function.kernels) == 2  # work enough for the input to be repacked first


def test_convolution_of_one_plane_with_a_window_larger_than_it():
    x, weights = noise(2, 5), noise(3, 1, 3, 3)
    got = run(gcrt.GCConvolutionLayer, x, weights, None, OUT, PadStrideInfo())
    assert_close(got.numpy(), reference.convolution(x[None], weights, None).astype(np.float32))


def test_convolution_over_its_own_input():
    x, weights = noise(3, 20, 20), noise(3, 3, 3, 3)
    tensor = GCTensor.from_numpy(x)
    run(gcrt.GCConvolutionLayer, tensor, weights, None, tensor, PadStrideInfo(1, 1, 1, 1))
    assert_close(tensor.numpy(), reference.convolution(x, weights, None, pads=(1, 1, 1, 1)).astype(np.float32))


@pytest.mark.parametrize("layout", [DataLayout.NCHW, NHWC])
def test_convolution_takes_reshaped_weights(layout):
    x, weights, biases = noise(3, 5, 6), noise(5, 3, 2, 3), noise(5)
    x, weights, want = arranged(layout, np.float32, x, weights, reference.convolution(x, weights, biases))
    matrix = np.vstack([weights.reshape(5, -1).T, biases])
    check(gcrt.GCConvolutionLayerReshapeWeights, weights, biases, OUT, want=matrix, place="strided", layout=layout)
    described = gcrt.WeightsInfo(True, 3, 2, 5)
    check(gcrt.GCConvolutionLayer, x, matrix, None, OUT, PadStrideInfo(), described, want=want, layout=layout)


@pytest.mark.parametrize(("dtype", "place"), VARIANTS)
@pytest.mark.parametrize(
    ("left", "right", "addend", "packed"),
    [
        ((1, 1), (1, 1), (1, 1), True),
        ((9,), (9, 6), (6,), False),
        ((2, 5, 7), (7, 3), (5, 1), True),
        ((3, 6), (2, 6, 5), (2, 3, 5), False),
    ],
)
def test_gemm(left, right, addend, packed, dtype, place):
    a, b, c = (noise(*shape, seed=seed).astype(dtype) for seed, shape in enumerate((left, right, addend)))
    want = 0.5 * reference.wide(a) @ b - 1.5 * reference.wide(c)
    check(gcrt.GCGEMM, a, b, c, OUT, 0.5, -1.5, gcrt.GEMMInfo(False, False, packed), want=want, place=place)


def test_gemm_does_not_read_c_when_beta_is_zero():
    a = noise(3, 3)
    assert_close(run(gcrt.GCGEMM, a, a, np.full_like(a, np.nan), OUT, 1, 0).numpy(), a @ a)


def test_gemm_of_one_tensor_into_itself_follows_its_own_writes():
    x = noise(6, 6) / 3
    tensor, gemm = GCTensor.from_numpy(x), gcrt.GCGEMM()
    gemm.configure(tensor, tensor, tensor, tensor, 1, 1)
    for _ in range(2):
        gemm.run()
        x = x @ x + x
    assert_close(tensor.numpy(), x)


@pytest.mark.parametrize(("dtype", "place"), VARIANTS)
@pytest.mark.parametrize(("shape", "batches"), [((1,), ()), ((3, 7), (3,)), ((2, 3, 5, 2, 3), (2, 3))])
def test_fully_connected(shape, batches, dtype, place):
    x = noise(*shape).astype(dtype)
    rows = reference.wide(x).reshape(*batches, -1)
    weights, biases = noise(5, rows.shape[-1]).astype(dtype), noise(5).astype(dtype)
    info = gcrt.FullyConnectedLayerInfo(activation_info=act("TANH", 2, 0.5))
    want = 2 * np.tanh(0.5 * (rows @ weights.T + biases))
    check(gcrt.GCFullyConnectedLayer, x, weights, biases, OUT, info, want=want, place=place)


@pytest.mark.parametrize(("transpose", "reshaped"), [(True, False), (True, True), (False, False), (False, True)])
def test_fully_connected_weight_orders(transpose, reshaped):
    x, weights = noise(2, 6), noise(6, 6)
    given = weights if transpose and not reshaped else run(gcrt.GCFullyConnectedLayerReshapeWeights, weights, OUT)
    info = gcrt.FullyConnectedLayerInfo(transpose_weights=transpose, are_weights_reshaped=reshaped)
    assert_close(run(gcrt.GCFullyConnectedLayer, x, given, None, OUT, info).numpy(), x @ weights.T)


@pytest.mark.parametrize("layout", [DataLayout.NCHW, NHWC])
@pytest.mark.parametrize("trained", [DataLayout.NCHW, NHWC])
def test_fully_connected_flattens_as_the_weights_were_trained(layout, trained):
    x, weights = noise(2, 3, 2, 4), noise(5, 24)
    (given,), (flattened,) = arranged(layout, np.float32, x), arranged(trained, np.float32, x)
    info, want = gcrt.FullyConnectedLayerInfo(trained), flattened.reshape(2, -1) @ weights.T
    check(gcrt.GCFullyConnectedLayer, given, weights, None, OUT, info, want=want, layout=layout)


@in_every_layout
@pytest.mark.parametrize("kind", PoolingType)
@pytest.mark.parametrize("exclude", [False, True])
def test_pooling(kind, exclude, dtype, place, layout):
    x = halves(2, 5, 6, 8)
    x, want = arranged(layout, dtype, x, reference.pooling(x, kind.name, (3, 2), (2, 3), (1, 1, 1, 0), exclude, True))
    info = gcrt.PoolingLayerInfo(kind, (3, 2), layout, PadStrideInfo(2, 3, 1, 1, 1, 0, CEIL), exclude)
    check(gcrt.GCPoolingLayer, x, OUT, info, want=want, place=place, layout=layout)


@pytest.mark.parametrize("kind", PoolingType)
def test_global_pooling_and_a_window_larger_than_the_input(kind):
    x = noise(3, 5, 7)
    for info in (gcrt.PoolingLayerInfo(kind, DataLayout.NCHW), gcrt.PoolingLayerInfo(kind, 9, DataLayout.NCHW)):
        check(gcrt.GCPoolingLayer, x, OUT, info, want=reference.pooling(x, kind.name, (7, 5)))


def test_the_last_window_starts_inside_the_input_as_in_onnxruntime():
    x = noise(1, 2, 5, 6)
    pool = node("AveragePool", "x", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    (want,) = onnxruntime_run(onnx_model([pool], {"x": x}, opset=22), {"x": x})
    info = gcrt.PoolingLayerInfo(PoolingType.AVG, 2, DataLayout.NCHW, PadStrideInfo(2, 2, 1, 1, CEIL), True)
    assert_close(run(gcrt.GCPoolingLayer, x, OUT, info).numpy(), want)


def test_sums_of_halves_do_not_overflow():
    info = gcrt.PoolingLayerInfo(PoolingType.AVG, DataLayout.NCHW)
    assert run(gcrt.GCPoolingLayer, np.full((256, 256), 2, np.float16), OUT, info).numpy().tolist() == [[2]]


@in_every_layout
@pytest.mark.parametrize("scaled_and_shifted", [False, True])
def test_batch_normalization(scaled_and_shifted, dtype, place, layout):
    x, (mean, var, beta, gamma) = halves(2, 5, 3, 3), abs(noise(4, 5)).astype(dtype)
    beta, gamma = (beta, gamma) if scaled_and_shifted else (None, None)
    want = reference.activation(reference.batch_normalization(x, mean, var, beta, gamma, 0.1), "HARD_SWISH")
    x, want = arranged(layout, dtype, x, want)
    settings = (mean, var, beta, gamma, 0.1, act("HARD_SWISH"))
    check(gcrt.GCBatchNormalizationLayer, x, OUT, *settings, want=want, place=place, layout=layout)


def test_batch_normalization_in_place_keeps_the_digits_of_a_large_mean():
    x, mean, var = 1000 + noise(3, 4, 4), np.full(3, 1000, np.float32), np.float32([0.7, 1, 3])
    tensor = GCTensor.from_numpy(x)
    run(gcrt.GCBatchNormalizationLayer, tensor, None, mean, var, None, None, 0)
    assert_close(tensor.numpy(), reference.batch_normalization(x, mean, var, None, None, 0).astype(np.float32), 1e-6)


@in_every_layout
def test_normalize_planar_yuv(dtype, place, layout):
    x, mean, std = halves(2, 3, 5, 3), halves(3).astype(dtype), np.array([0.5, 2, 3], dtype)
    x, want = arranged(layout, dtype, x, (x - mean[:, None, None]) / std[:, None, None])
    check(gcrt.GCNormalizePlanarYUVLayer, x, OUT, mean, std, want=want, place=place, layout=layout)


@in_every_layout
@pytest.mark.parametrize("kind", gcrt.NormType)
def test_normalization(kind, dtype, place, layout):
    x, settings = halves(2, 5, 2, 6), (3, 2.0, 0.75, 1.5, layout is not NHWC)
    x, want = arranged(layout, dtype, x, reference.normalization(x, kind.name, *settings))
    info = gcrt.NormalizationLayerInfo(kind, *settings)
    check(gcrt.GCNormalizationLayer, x, OUT, info, want=want, place=place, layout=layout)


@pytest.mark.parametrize(("dtype", "place"), VARIANTS)
@pytest.mark.parametrize(
    ("shape", "beta", "axis"), [((1,), 1, 0), ((3, 37), 1, 0), ((2, 5, 3), -0.5, 1), ((5, 3), 2, -1)]
)
def test_softmax(shape, beta, axis, dtype, place):
    x = (5 * noise(*shape)).astype(dtype)
    check(gcrt.GCSoftmaxLayer, x, OUT, beta, axis, want=reference.softmax(x, beta, -1 - axis), place=place)


def test_softmax_of_huge_values_in_place():
    tensor = GCTensor.from_numpy(np.float32([[1e4, -1e4, 1e4], [-1e4, -1e4, -np.inf]]))
    run(gcrt.GCSoftmaxLayer, tensor, tensor)
    np.testing.assert_allclose(tensor.numpy(), [[0.5, 0, 0.5], [0.5, 0.5, 0]], rtol=1e-6)


class TestScale:
    @in_every_layout
    @pytest.mark.parametrize("sampling", SamplingPolicy)
    def test_nearest(self, sampling, dtype, place, layout):
        x = halves(2, 3, 7, 5)
        x, want = arranged(layout, dtype, x, reference.nearest_neighbour(x, 3, 11, sampling is SamplingPolicy.CENTER))
        info = gcrt.ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, sampling_policy=sampling)
        check(gcrt.GCScale, x, OUT, info, want=want, place=place, layout=layout)

    @pytest.mark.parametrize(
        ("policy", "mode", "sampling", "corners"),
        [
            ("BILINEAR", "half_pixel", "CENTER", False),
            ("BILINEAR", "asymmetric", "TOP_LEFT", False),
            ("BILINEAR", "align_corners", "TOP_LEFT", True),
            ("NEAREST_NEIGHBOR", "align_corners", "TOP_LEFT", True),
        ],
    )
    def test_agrees_with_onnxruntime(self, policy, mode, sampling, corners):
        x = noise(1, 2, 2, 7)
        kind = {"mode": "linear"} if policy == "BILINEAR" else {"nearest_mode": "round_prefer_ceil"}
        resize = node("Resize", "x,,,size", coordinate_transformation_mode=mode, **kind)
        (want,) = onnxruntime_run(onnx_model([resize], {"x": x}, {"size": [1, 2, 5, 5]}), {"x": x})
        info = gcrt.ScaleKernelInfo(
            InterpolationPolicy[policy], BorderMode.REPLICATE, 0, SamplingPolicy[sampling], True, corners
        )
        check(gcrt.GCScale, x, OUT, info, want=want)

    def test_bilinear_blends_with_a_constant_border(self):
        info = gcrt.ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.CONSTANT, 8)
        check(gcrt.GCScale, np.float32([[0, 4]]), OUT, info, want=np.array([[2, 1, 3, 5]]))

    @pytest.mark.parametrize("size", [(2, 3), (4, 5), (9, 11)])
    def test_area_is_the_mean_over_each_output_cell(self, size):
        x = noise(6, 9)
        want = np.kron(x, np.ones(size)).reshape(size[0], 6, size[1], 9).mean((1, 3))
        check(gcrt.GCScale, x, OUT, gcrt.ScaleKernelInfo(InterpolationPolicy.AREA), want=want)

    @pytest.mark.parametrize("policy", InterpolationPolicy)
    def test_bytes_round_what_pillow_gives_in_floats(self, policy):
        x, (height, width) = integers(np.uint8, 6, 10), (3, 5) if policy is InterpolationPolicy.AREA else (12, 20)
        method = {"NEAREST_NEIGHBOR": Image.NEAREST, "BILINEAR": Image.BILINEAR, "AREA": Image.BOX}[policy.name]
        want = np.floor(np.asarray(Image.fromarray(x.astype(np.float32)).resize((width, height), method)) + 0.5)
        check(gcrt.GCScale, x, OUT, gcrt.ScaleKernelInfo(policy), want=want, place="strided")

    def test_the_layer_may_name_the_layout(self):
        x, output = noise(2, 2, 3), empty((4, 4, 3))
        run(gcrt.GCScale, x, output, gcrt.ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, data_layout=NHWC))
        assert output.info().data_layout() is NHWC
        np.testing.assert_array_equal(output.numpy(), x.repeat(2, 0).repeat(2, 1))
