"""Winograd's convolution, in one kernel and in steps, against onnxruntime."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run, relative_error

import gcrt
from gcrt import graph as g
from gcrt.compiler.lowering import lower
from gcrt.compiler.nodes import constant
from gcrt.compiler.ops import Conv
from gcrt.core.types import F32, I32, Spec
from gcrt.gl.families import FAMILIES
from gcrt.gl.limits import Device, Limits
from gcrt.kernels.products import winograd_steps

VARIANTS = ["winograd", "conv_winograd"]


def load_with(variant, scheduler, network, x):
    """The model, with its first convolution by that variant."""
    scheduler.device.tiles.clear()
    kernels = gcrt.load(network, scheduler=scheduler).plan(x).kernels
    choice = next(kernel.choice for kernel in kernels if kernel.shader.startswith(("conv", "winograd")))
    scheduler.device.tiles[choice.problem] = next(pick for pick in choice.candidates() if pick.variant == variant)
    model = gcrt.load(network, scheduler=scheduler)
    assert any(step.kernel.shader.startswith(variant) for step in model.plan(x).steps)
    return model


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 10, 9, 14), (13, 10, 2, 3), {"pads": [1, 0, 2, 1]}),
        ((1, 16, 13, 11), (16, 8, 5, 4), {"pads": [2, 1, 0, 0], "group": 2, "dilations": [2, 3]}),
    ],
)
def test_windows_with_a_bias_and_a_residual(as_gpu, variant, shape, weights, attributes):
    x, constants = noise(*shape), {"w": noise(*weights), "b": noise(weights[0])}
    conv = node("Conv", "x,w,b", "t", **attributes)
    (plain,) = onnxruntime_run(onnx_model([conv], {"x": x}, constants, outputs="t"), {"x": x})
    feeds = {"x": x, "r": noise(*plain.shape)}
    network = onnx_model([conv, node("Add", "t,r", "u"), node("Relu", "u")], feeds, constants)
    assert_close(load_with(variant, as_gpu, network, feeds).run(feeds)["y"], np.maximum(plain + feeds["r"], 0))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_volume(as_gpu, variant):
    x = noise(2, 9, 5, 6, 7)
    conv = node("Conv", "x,w", pads=[1] * 6, strides=[2, 1, 1])
    network = onnx_model([conv], {"x": x}, {"w": noise(8, 9, 3, 3, 3)})
    assert_close(load_with(variant, as_gpu, network, x).run(x)["y"], onnxruntime_run(network, {"x": x})[0])


@pytest.mark.parametrize("variant", VARIANTS)
def test_open_sizes_infinities_and_a_large_mean(as_gpu, variant, monkeypatch):
    monkeypatch.setattr(winograd_steps, "_count_bands", lambda device, product: 3)
    network = onnx_model([node("Conv", "x,w", pads=[1] * 4)], {"x": ("n", 12, "h", "w")}, {"w": noise(8, 12, 3, 3)})
    x = noise(2, 12, 14, 13)
    model = load_with(variant, as_gpu, network, x)
    for other in (noise(2, 12, 3, 2), noise(3, 12, 5, 19) + 1000):
        assert_close(model.run(other)["y"], onnxruntime_run(network, {"x": other})[0])

    x[0, 3, 4, 4], x[0, 11, 0, 12], x[1, 0, 7, 6], x[1, 5, 8, 7] = np.inf, np.nan, -np.inf, np.inf
    got, (want,) = model.run(x)["y"], onnxruntime_run(network, {"x": x})
    assert np.isinf(want).any() and np.isnan(want).any()
    np.testing.assert_allclose(got, want, atol=1e-4)


def shaders(family, channels, size, dtype=F32, winograd=None):
    graph = g.Graph()
    x = graph.add_input("x", Spec((1, channels, size, size), dtype))
    conv = replace(Conv.of((3, 3), pads=(1, 1, 1, 1)), winograd=winograd)
    graph.add_output(*graph.add_node("conv", conv, x, constant(np.ones((channels, channels, 3, 3), dtype))))
    device = Device(limits=Limits(1024, (1024, 1024, 64), shared_bytes=48 << 10, blocks=8, bindings=8))
    return lower(graph, device.of_family(FAMILIES[family])).kernels


def is_winograd(kernels):
    return any("winograd" in kernel.shader for kernel in kernels)


@pytest.mark.parametrize("family", ["nvidia", "software", "mali", "videocore"])
def test_it_is_chosen_for_large_layers_of_floats_only(family):
    assert is_winograd(shaders(family, 256, 64))
    assert not is_winograd(shaders(family, 256, 64, winograd=False))
    assert not is_winograd(shaders(family, 256, 64, I32, winograd=True))
    assert not is_winograd(shaders(family, 8, 12))


def test_bands_bound_the_scratch_memory_of_a_small_gpu():
    kernels = shaders("mali", 128, 200)
    scratch = {b.storage for k in kernels if k.shader.startswith("conv") for b in k.bindings}
    assert is_winograd(kernels) and sum(storage.size for storage in scratch) < 20 << 20


def convolve(function, x, weights, **options):
    output = gcrt.GCTensor()
    function.configure(x, weights, None, output, gcrt.PadStrideInfo(1, 1, 1, 1), **options)
    output.allocator().allocate()
    return output


def test_the_function_takes_a_method_and_sees_new_weights():
    x, first, second = (np.rint(9 * noise(*shape)) for shape in ((1, 4, 6, 7), (4, 4, 3, 3), (4, 4, 3, 3)))
    source, weights = gcrt.GCTensor.from_numpy(x), gcrt.GCTensor.from_numpy(first)
    function = gcrt.GCConvolutionLayer()
    output = convolve(function, source, weights, method=gcrt.ConvolutionMethod.WINOGRAD)
    for values in (first, -second):
        weights.write(values)
        function.run()
        want = Conv.of((3, 3), pads=(1, 1, 1, 1)).reference(x, values)
        assert 0 < relative_error(output.numpy(), want) < 1e-6  # plain sums of whole numbers would be exact
    with pytest.raises(gcrt.InvalidArgumentError, match="method"):
        convolve(gcrt.GCConvolutionLayer(), source, weights, method="winograd")


@pytest.mark.parametrize(("method", "winograd"), [("DEFAULT", None), ("DIRECT", False), ("WINOGRAD", True)])
def test_a_stream_passes_its_hint_on(method, winograd):
    stream = g.Stream() << g.ConvolutionMethod[method]
    stream << g.InputLayer(g.TensorDescriptor((4, 6, 6)), None) << g.ConvolutionLayer(3, 3, 4, noise(4, 4, 3, 3))
    assert stream.tail_node().op.winograd is winograd
