"""What holds for every function: barriers, changing weights, kernel variants, limits, threads."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import acl_reference as reference
import numpy as np
import pytest
from functions.harness import OUT, act, check, empty, nhwc, run
from helpers import assert_close, noise, relative_error

import gcrt
from gcrt import DataLayout, GCTensor, PadStrideInfo
from gcrt.runtime.commands import place_barriers

SAME = PadStrideInfo(1, 1, 1, 1)
MEAN_3X3 = gcrt.PoolingLayerInfo(gcrt.PoolingType.AVG, 3, DataLayout.NCHW, SAME)


def on_hardware():
    return not gcrt.GCScheduler.get().device.software


class Chain:
    """Ten functions that take turns in two tensors, so that each also overwrites what the one before has read."""

    def __init__(self, side):
        shape = (8, side, side)
        self.arrays = (
            noise(8, 8, 3, 3) / 8,
            noise(8, 3, 3) / 3,
            noise(8),
            abs(noise(8, seed=1)) + 0.5,
            noise(side, side) / 4,
        )
        filters, planes, mean, var, matrix = map(GCTensor.from_numpy, self.arrays)
        self.x, a, self.y = x, a, b = [GCTensor.from_numpy(np.zeros(shape, np.float32)) for _ in range(3)]
        self.functions = []
        for function_class, *arguments in (
            (gcrt.GCConvolutionLayer, x, filters, mean, a, SAME),
            (gcrt.GCBatchNormalizationLayer, a, b, mean, var, None, None, 0.001),
            (gcrt.GCTranspose, b, a),
            (gcrt.GCDepthwiseConvolutionLayer3x3, a, planes, None, b, SAME),
            (gcrt.GCActivationLayer, b, None, act("TANH", 1, 1)),
            (gcrt.GCGEMM, b, matrix, None, a),
            (gcrt.GCPoolingLayer, a, b, MEAN_3X3),
            (gcrt.GCArithmeticAddition, b, x, a),
            (gcrt.GCPixelWiseMultiplication, a, b, a),
            (gcrt.GCSoftmaxLayer, a, b, 1, 1),
        ):
            self.functions.append(function_class())
            self.functions[-1].configure(*arguments)

    def run(self, x):
        self.x.write(x)
        for function in self.functions:
            function.run()
        return self.y.numpy()

    def reference(self, x):
        filters, planes, mean, var, matrix = self.arrays
        y = reference.convolution(x, filters, mean, pads=(1,) * 4)
        y = reference.batch_normalization(y, mean, var, None, None, 0.001).swapaxes(1, 2)
        y = np.tanh(reference.convolution(y, planes[:, None], None, pads=(1,) * 4)) @ matrix
        y = reference.pooling(y, "AVG", (3, 3), pads=(1,) * 4)
        return reference.softmax((y + x) * y, axis=1).astype(np.float32)


def test_ten_chained_functions_need_no_barrier_from_the_user():
    side, repeats = (96, 1000) if on_hardware() else (9, 10)
    chain, inputs = Chain(side), [noise(8, side, side, seed=seed) for seed in range(3)]
    firsts = [chain.run(x) for x in inputs]
    for x, first in zip(inputs, firsts):
        assert_close(first, chain.reference(x))
    for repeat in range(repeats):
        np.testing.assert_array_equal(chain.run(inputs[repeat % 3]), firsts[repeat % 3])


def test_the_chain_has_a_barrier_between_every_two_kernels():
    """A software renderer would give the right result without them."""
    chain, scheduler = Chain(9), gcrt.GCScheduler.get()
    chain.run(noise(8, 9, 9))
    steps = [scheduler.resolve(kernel) for function in chain.functions for kernel in function.kernels]
    assert [step is None for step in place_barriers(steps)] == [False, True] * (len(steps) - 1) + [False]


def test_threads_run_their_own_chains():
    def work(seed):
        chain, x = Chain(9), noise(8, 9, 9, seed=seed)
        return max(relative_error(chain.run(x), chain.reference(x)) for _ in range(5))

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(work, range(4))) < 1e-5


def test_weights_are_packed_again_only_after_a_write(monkeypatch):
    x, w = noise(2, 6), noise(5, 6)
    weights, biases, output = GCTensor.from_numpy(w), GCTensor.from_numpy(np.zeros(5)), GCTensor()
    layer, doubling, steps = gcrt.GCFullyConnectedLayer(), gcrt.GCArithmeticAddition(), []
    layer.configure(GCTensor.from_numpy(x), weights, biases, output)
    doubling.configure(weights, weights, weights)
    layer.prepare()
    gcrt.GCScheduler.get().flush()
    with monkeypatch.context() as patch:
        patch.setitem(vars(gcrt.GCScheduler.get()), "observer", steps.append)
        layer.run()
        layer.run()
    assert len(steps) == 2 * len(layer.kernels)

    def through_a_view():
        with gcrt.GCSubTensor(weights, (1, 6), (2, 0)).mapped() as row:
            row[:] = 1

    for change in (lambda: weights.write(-w), lambda: biases.write(noise(5)), doubling.run, through_a_view):
        change()
        layer.run()
        assert_close(output.numpy(), x @ weights.numpy().T + biases.numpy())


def test_retained_weights_serve_a_new_batch_size():
    w, layer = noise(5, 6), gcrt.GCFullyConnectedLayer()
    layer.configure(GCTensor.from_numpy(noise(2, 6)), GCTensor.from_numpy(w), None, GCTensor())
    x, output, retain = noise(3, 6), GCTensor(), gcrt.FullyConnectedLayerInfo(retain_internal_weights=True)
    layer.configure(GCTensor.from_numpy(x), GCTensor(), None, output, retain)
    layer.run()
    assert_close(output.numpy(), x @ w.T)


def families(shape):
    """One function for each family of kernels: the class, its arguments, and the result."""
    x, channels = noise(*shape), shape[1]
    filters, planes, rows = noise(9, channels, 3, 3), noise(channels, 3, 3), noise(10, x[0].size)
    return {
        "pointwise": (gcrt.GCPixelWiseMultiplication, [x, x, OUT], x * x),
        "concatenation": (gcrt.GCConcatenateLayer, [[x, x], OUT, 1], np.concatenate([x, x], 2)),
        "convolution": (
            gcrt.GCConvolutionLayer,
            [x, filters, None, OUT, SAME],
            reference.convolution(x, filters, None, pads=(1,) * 4),
        ),
        "depthwise": (
            gcrt.GCDepthwiseConvolutionLayer,
            [x, planes, None, OUT, SAME],
            reference.convolution(x, planes[:, None], None, pads=(1,) * 4),
        ),
        "fully connected": (
            gcrt.GCFullyConnectedLayer,
            [x, rows, None, OUT],
            reference.wide(x).reshape(len(x), -1) @ rows.T,
        ),
        "pooling": (gcrt.GCPoolingLayer, [x, OUT, MEAN_3X3], reference.pooling(x, "AVG", (3, 3), pads=(1,) * 4)),
        "global pooling": (
            gcrt.GCPoolingLayer,
            [x, OUT, gcrt.PoolingLayerInfo(gcrt.PoolingType.MAX)],
            x.max((2, 3), keepdims=True),
        ),
        "softmax": (gcrt.GCSoftmaxLayer, [x, OUT], reference.softmax(x)),
    }


SMALL = families((2, 5, 7, 9))


@pytest.mark.parametrize("family", SMALL)
def test_every_kernel_variant(family, monkeypatch):
    """A convolution has thousands of tiles, so each of its shaders gets a sample."""
    function_class, arguments, want = SMALL[family]
    choice = check(function_class, *arguments, want=want).kernels[-1].choice
    tiles = choice.candidates()
    if len(tiles) > 16:
        by_variant = {}
        for pick in random.Random(family).sample(tiles, min(len(tiles), 100)):
            by_variant.setdefault(pick.variant, []).append(pick)
        tiles = [pick for sample in by_variant.values() for pick in sample[: 12 if on_hardware() else 3]]
    for tile in tiles:
        monkeypatch.setitem(gcrt.GCScheduler.get().device.tiles, choice.problem, tile)
        assert check(function_class, *arguments, want=want).kernels[-1].choice.pick == tile


@pytest.fixture(scope="module")
def tiny():
    """A device with blocks of 4 KiB and two groups to a dispatch."""
    with gcrt.GCRuntimeContext(profile="es31-min") as ctx:
        context = ctx.gpu_scheduler().context
        limits = replace(context.device.limits, block_bytes=4096, group_count=(2, 2, 2))
        context.device = replace(context.device, limits=limits)
        yield ctx


@pytest.mark.parametrize("family", ["pointwise", "concatenation", "convolution", "depthwise", "fully connected"])
def test_tensors_past_the_block_limit_are_split(family, tiny):
    function_class, arguments, want = families((5, 3, 8, 9))[family]
    assert len(check(function_class, *arguments, want=want, ctx=tiny).kernels) > 1


@pytest.mark.parametrize(("layout", "groups"), [(DataLayout.NCHW, 3), (DataLayout.NHWC, 1)])
def test_one_image_past_the_block_limit_is_convolved_in_bands(layout, groups, tiny):
    x, filters, biases = noise(3, 40, 9), noise(6, 3 // groups, 3, 3), noise(6)
    want = reference.convolution(x, filters, biases, (1, 2), (1, 1, 2, 30))
    x, filters, want = map(nhwc, (x, filters, want)) if layout is DataLayout.NHWC else (x, filters, want)
    settings = {"num_groups": groups, "want": want, "layout": layout, "ctx": tiny}
    check(gcrt.GCConvolutionLayer, x, filters, biases, OUT, PadStrideInfo(1, 2, 1, 1, 2, 30), **settings)


@pytest.mark.parametrize("policy", gcrt.InterpolationPolicy)
def test_one_plane_past_the_block_limit_is_scaled_in_parts(policy, tiny):
    x, whole, info = noise(40, 30), empty((50, 31)), gcrt.ScaleKernelInfo(policy, gcrt.BorderMode.CONSTANT, 2)
    run(gcrt.GCScale, x, whole, info)
    check(gcrt.GCScale, x, OUT, info, want=whole.numpy(), ctx=tiny)


def test_a_mask_past_the_block_limit_is_the_same_mask(tiny):
    masks = [GCTensor(ctx) for ctx in (None, tiny)]
    for mask in masks:
        x = GCTensor.from_numpy(noise(3, 701), ctx=mask.scheduler)
        run(gcrt.GCDropoutLayer, x, mask, x, 0.5, True, seed=3)
    np.testing.assert_array_equal(*masks)


def test_what_cannot_be_split_is_refused_with_the_limit(tiny):
    x = GCTensor.from_numpy(noise(2000), ctx=tiny)
    with pytest.raises(gcrt.UnsupportedError, match=r"GCSoftmaxLayer.*block limit of 4,096"):
        run(gcrt.GCSoftmaxLayer, x, x)


def test_a_tensor_past_the_real_block_limit(es31_min):
    x = np.resize(np.arange(251, dtype=np.int32), (1 << 25) + 5)
    tensor = GCTensor.from_numpy(x, ctx=es31_min)
    run(gcrt.GCArithmeticAddition, tensor, tensor, tensor, gcrt.ConvertPolicy.WRAP)
    assert np.array_equal(tensor.numpy(), 2 * x)
