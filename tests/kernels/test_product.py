"""The product kernels, alone and with a depthwise convolution merged in, against onnxruntime."""

import math
import random
from itertools import islice

import numpy as np
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run, relative_error

import gcrt
from gcrt.gl.limits import Pick
from gcrt.kernels.products.product_tiles import Tile
from gcrt.validate.dispatch import check_step


def with_tiles(scheduler, count, nodes, inputs, weights, **options):
    """Check the rule's tiles, then `count` seeded others of each kernel. Returns the kernels of the rule."""
    scheduler.device.tiles.clear()
    model = assert_matches_onnxruntime(nodes, inputs, weights, scheduler=scheduler, **options)
    kernels = model.plan(inputs).kernels
    choice = next(kernel.choice for kernel in kernels if kernel.shader.startswith("conv"))
    picks = choice.candidates()
    random.Random(choice.problem).shuffle(picks)
    for variant in sorted({pick.variant for pick in picks}):
        quick_to_compile = (pick for pick in picks if pick.variant == variant and math.prod(pick.tile[:2]) <= 14)
        for pick in islice(quick_to_compile, count):
            scheduler.device.tiles[choice.problem] = pick
            assert_matches_onnxruntime(nodes, inputs, weights, scheduler=scheduler, **options)
    return kernels


@pytest.mark.parametrize("channels", [1, 3, 5, 24])
def test_one_by_one_convolution_of_one_pixel(as_gpu, channels):
    weights = {"w": noise(24, channels, 1, 1), "b": noise(24)}
    with_tiles(as_gpu, 1, [node("Conv", "x,w,b")], {"x": noise(1, channels, 1, 1)}, weights)


def test_padded_strided_convolution_over_several_chunks(as_gpu):
    conv = node("Conv", "x,w", pads=[1, 0, 1, 2], strides=[2, 1])
    with_tiles(as_gpu, 1, [conv], {"x": noise(2, 37, 9, 7)}, {"w": noise(22, 37, 3, 3)})


@pytest.mark.parametrize(
    ("window", "strides", "pads", "groups"),
    [((3, 3), (1, 1), (1, 1, 1, 1), 1), ((5, 2), (2, 2), (0, 1, 3, 0), 2), ((3, 1), (1, 2), (0, 0, 0, 0), 1)],
)
def test_convolution_in_columns_with_a_residual(as_gpu, window, strides, pads, groups):
    """A pooling makes the residual lie in slices, and in one case the result too."""
    conv = node("Conv", "x,w,b", "t", pads=pads, strides=strides, group=groups)
    inputs, weights = {"x": noise(2, 36, 15, 11)}, {"w": noise(20, 36 // groups, *window), "b": noise(20)}
    (plain,) = onnxruntime_run(onnx_model([conv], inputs, weights, outputs="t"), inputs)
    last = node("MaxPool", "v", kernel_shape=(1, 1)) if groups > 1 else node("Identity", "v")
    nodes = [node("MaxPool", "r", "u", kernel_shape=(1, 1)), conv, node("Add", "t,u", "v"), last]
    kernels = with_tiles(as_gpu, 2, nodes, inputs | {"r": noise(*plain.shape)}, weights)
    assert [kernel.shader for kernel in kernels if not kernel.shader.startswith("conv")] == ["pool"] * min(groups, 2)
    assert any(pick.variant == "conv_column" for pick in kernels[1].choice.candidates()[:3])


def test_columns_serve_other_sizes_than_they_were_chosen_for(as_gpu):
    nodes, weights = [node("Conv", "x,w", pads=[1] * 4)], {"w": noise(16, 12, 3, 3)}
    network = onnx_model(nodes, {"x": ("n", 12, "h", "w")}, weights)
    choice = gcrt.load(network, scheduler=as_gpu).plan(noise(2, 12, 14, 14)).kernels[-1].choice
    as_gpu.device.tiles[choice.problem] = next(pick for pick in choice.candidates() if pick.variant == "conv_column")
    model = gcrt.load(network, scheduler=as_gpu)
    for x in (noise(2, 12, 14, 14), noise(3, 12, 5, 19), noise(2, 12, 23, 2)):
        assert_close(model.run(x)["y"], onnxruntime_run(network, {"x": x})[0])
        assert model.plan(x).steps[-1].kernel.shader == "conv_column"


@pytest.mark.parametrize(("transpose_a", "transpose_b"), [(0, 0), (1, 1)])
def test_matrix_product_in_either_order(as_gpu, transpose_a, transpose_b):
    inputs = {"a": noise(*(36, 52)[:: -1 if transpose_a else 1]), "b": noise(*(52, 44)[:: -1 if transpose_b else 1])}
    with_tiles(as_gpu, 1, [node("Gemm", "a,b", transA=transpose_a, transB=transpose_b)], inputs, {})


@pytest.mark.parametrize("variant", ["conv", "conv_staged"])
def test_rounding_errors_of_a_long_unsplit_sum_stay_small(as_gpu, variant):
    inputs = {"a": noise(16, 8192), "b": noise(8192, 64, seed=1)}
    network = onnx_model([node("MatMul", "a,b")], inputs)
    choice = gcrt.load(network, scheduler=as_gpu).plan(inputs).kernels[0].choice
    unsplit = (pick for pick in choice.candidates() if Tile(*pick.tile).split == 1 and Tile(*pick.tile).sums <= 8)
    as_gpu.device.tiles[choice.problem] = next(pick for pick in unsplit if pick.variant == variant)
    (got,) = gcrt.load(network, scheduler=as_gpu).run(inputs).values()
    assert (
        relative_error(got, inputs["a"].astype(np.float64) @ inputs["b"]) < 5e-7
    )  # one running sum is at 1e-6 or more


def separable(channels, multiplier=1, stride=1):
    nodes = [
        node("Conv", "x,d,db", "t", group=channels, pads=[1] * 4, strides=[stride] * 2),
        node("Sigmoid", "t", "u"),  # not 0 at 0, so lanes past the last channel would show
        node("Conv", "u,w,b", "v"),
    ]
    wide = channels * multiplier
    return nodes, {"d": noise(wide, 1, 3, 3), "db": noise(wide), "w": noise(channels, wide, 1, 1), "b": noise(channels)}


@pytest.mark.parametrize(("channels", "multiplier", "stride"), [(10, 1, 1), (3, 2, 2)])
def test_depthwise_merges_into_the_next_convolution(as_gpu, channels, multiplier, stride):
    nodes, weights = separable(channels, multiplier, stride)
    nodes.append(node("Add", "v,x") if stride == 1 else node("Relu", "v"))
    assert len(with_tiles(as_gpu, 1, nodes, {"x": noise(2, channels, 7, 6)}, weights)) == 1


@pytest.mark.parametrize(("last", "outputs"), [(node("Add", "v,u"), "y"), (node("Relu", "v"), "y,u")])
def test_depthwise_result_that_others_read_is_still_stored(as_gpu, last, outputs):
    nodes, weights = separable(8)
    assert len(with_tiles(as_gpu, 0, [*nodes, last], {"x": noise(1, 8, 5, 5)}, weights, outputs=outputs)) == 2


def test_depthwise_does_not_move_past_a_write_to_its_input(as_gpu):
    (first, activation, second), weights = separable(8)
    first.input[0] = "m"
    nodes = [node("Conv", "x,w", "m"), first, activation, node("Tanh", "m", "n"), node("Softmax", "n", "s"), second]
    with_tiles(as_gpu, 0, nodes, {"x": noise(1, 8, 5, 5)}, weights, outputs="v,s")


def test_small_convolution_with_and_without_bias():
    x, ones = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5), np.ones((2, 1, 3, 3), np.float32)
    assert_matches_onnxruntime([node("Conv", "x,w")], {"x": x}, {"w": ones}, tolerance=0)
    assert_matches_onnxruntime([node("Conv", "x,w,b")], {"x": x}, {"w": ones, "b": np.float32([1, -7])}, tolerance=0)


@pytest.fixture(scope="module")
def as_software(scheduler_of_family):
    return scheduler_of_family("software")


@pytest.mark.parametrize(
    ("x", "w", "attributes", "tile"),
    [
        ((2, 3, 9, 7), (22, 3, 3, 3), {"pads": [1, 0, 1, 2], "strides": [2, 1]}, (7, 2, 4, 2)),
        ((1, 12, 5, 5), (28, 6, 1, 1), {"group": 2}, (5, 3, 2, 1)),
        ((1, 282, 8, 8), (16, 282, 2, 2), {"pads": [1, 1, 0, 0], "strides": [2, 2]}, (2, 4, 8, 1)),
    ],
    ids=["ragged", "grouped", "in blocks"],
)
def test_written_out_tiles_are_right_and_validate(as_software, monkeypatch, x, w, attributes, tile):
    nodes, inputs = [node("Conv", "x,w,b", **attributes)], {"x": noise(*x)}
    weights = {"w": noise(*w), "b": noise(w[0])}
    (kernel,) = gcrt.load(onnx_model(nodes, inputs, weights), scheduler=as_software).plan(inputs).kernels
    assert kernel.shader == "conv"  # which compiles sooner
    pick = Pick("conv_frugal", (*tile, 1, 1, 0))
    monkeypatch.setitem(as_software.device.tiles, kernel.choice.problem, pick)
    findings = []
    if x[1] < 100:  # the validator takes seconds over a long sum
        monkeypatch.setitem(vars(as_software), "observer", lambda step: findings.extend(check_step(step)))
    model = assert_matches_onnxruntime(nodes, inputs, weights, scheduler=as_software)
    assert model.plan(inputs).kernels[0].choice.pick == pick
    assert not findings


def test_written_out_tiles_serve_other_sizes(as_software):
    network = onnx_model([node("MatMul", "a,b")], {"a": ("m", "k"), "b": ("k", "n")})
    model = gcrt.load(network, scheduler=as_software)
    for m, k, n in (96, 200, 128), (95, 300, 77), (133, 203, 130):
        inputs = {"a": noise(m, k), "b": noise(k, n)}
        assert_close(model.run(inputs)["y"], onnxruntime_run(network, inputs)[0])
        assert model.plan(inputs).kernels[-1].shader == "conv_frugal"
