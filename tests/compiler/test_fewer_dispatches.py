"""The passes that save copies and element-wise dispatches, on the GPU against the reference of the graph as written."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model

import gcrt
from gcrt.compiler import ops
from gcrt.compiler.builder import Builder
from gcrt.compiler.compiling import optimize_and_lower
from gcrt.compiler.examples import example_graphs
from gcrt.compiler.nodes import constant
from gcrt.compiler.ops.rearranged import Rearranged
from gcrt.compiler.passes import optimize
from gcrt.compiler.passes.stores import STORES_ANYWHERE
from gcrt.compiler.waves import in_waves
from gcrt.core import sampling
from gcrt.core.layout import Layout
from gcrt.core.types import F32, Spec
from gcrt.gl.families import NVIDIA
from gcrt.gl.limits import Device, Limits
from gcrt.graph import Graph, GraphConfig
from gcrt.graph.backends.gc_backend import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.layers.rearranging import depth_to_space

ROOMY = Device(limits=Limits(blocks=16, bindings=16))


class Net(Builder):
    def __init__(self):
        super().__init__(graph=Graph())

    def source(self, *shape):
        return self.graph.add_input(f"x{len(self.graph.inputs())}", Spec(shape, F32))

    def weights(self, *shape):
        return constant(noise(*shape, seed=len(self.graph.nodes())))

    def convolved(self, x, outputs, window=1):
        conv = ops.Conv.of((window, window), pads=(window // 2,) * 4)
        return self.add(conv, x, self.weights(outputs, x.shape[1], window, window))

    def shaders(self, *outputs, device=ROOMY, scheduler=None):
        """Those that the device would run, once the results have been checked."""
        for output in outputs:
            self.graph.add_output(output)
        inputs = [noise(*tensor.shape, seed=seed) for seed, tensor in enumerate(self.graph.inputs())]
        results = GCExecutable(self.graph, scheduler=scheduler or gcrt.GCScheduler.get()).run(inputs)
        for got, want in zip(results, ReferenceExecutable(self.graph).run(inputs), strict=True):
            assert_close(got, want)
        kernels = optimize_and_lower(self.graph, device, GraphConfig()).kernels
        return ["conv" if kernel.shader.startswith("conv") else kernel.shader for kernel in kernels]


def test_growing_concatenations_share_their_memory():
    net = Net()
    maps = [net.convolved(net.source(2, 4, 3, 3), 4)]
    for _ in range(3):
        maps.append(net.convolved(net.concat(maps, 1), 4))
    assert net.shaders(net.convolved(net.concat(maps, 1), 4)) == ["conv"] * 5


def test_a_cache_still_grows_in_place_if_it_is_joined_twice():
    nodes = [node("Concat", "past,new", "all", axis=0), node("Tanh", "all"), node("Concat", "past,new", "kept", axis=0)]
    model = gcrt.load(onnx_model(nodes, {"past": ("n", 4), "new": (1, 4)}, outputs="y,kept"), state={"kept": "past"})
    (stage,) = model.stages({"past": noise(3, 4), "new": noise(1, 4)})
    assert stage.lower(GraphConfig()).caches == {1: 0}


def test_the_parts_of_a_split_are_joined_without_a_copy():
    net = Net()
    x = net.convolved(net.source(1, 4, 3, 3), 8)
    first, second = net.slice(x, {1: slice(4)}), net.slice(x, {1: slice(4, 8)})
    assert net.shaders(net.convolved(net.concat([first, second, net.convolved(second, 4)], 1), 4)) == ["conv"] * 3


def test_a_roll_along_two_axes_is_one_dispatch():
    net = Net()
    x = net.source(1, 5, 6, 4)
    for axis in (1, 2):
        x = net.concat([net.slice(x, {axis: slice(2, None)}), net.slice(x, {axis: slice(2)})], axis)
    assert net.shaders(x) == ["resample"]


def test_an_upsampling_and_a_reflection_are_one_dispatch():
    net = Net()
    doubled = net.resample(net.source(1, 4, 3, 3), dict.fromkeys((2, 3), sampling.nearest(np.arange(6) // 2, 3)))
    assert net.shaders(net.add(ops.Pad((0, 0, 3, 1), (0, 0, 1, 2), "reflect"), doubled)) == ["resample"]


@pytest.mark.parametrize(
    ("shape", "conv", "border"),
    [
        ((1, 3, 8, 9), ops.Conv.of((3, 3), pads=(1, 1, 1, 1)), None),
        ((2, 5, 7, 3), ops.Conv.of((5, 3), channels_last=True, pads=(2, 0, 3, 1)), None),
        ((1, 3, 70), ops.Conv.of((7,), pads=(3, 0)), None),
        ((1, 3, 8, 9), ops.Conv.of((3, 3)), ops.Pad((0, 0, 1, 0), (0, 0, 1, 1), "reflect")),
    ],
)
def test_a_convolution_of_doubled_pixels_has_a_smaller_window(shape, conv, border):
    net = Net()
    axes = conv.channels_first(len(shape))[2:]
    x = net.resample(net.source(*shape), {i: sampling.nearest(np.arange(2 * shape[i]) // 2, shape[i]) for i in axes})
    y = net.add(conv, net.add(border, x) if border else x, net.weights(8, 3, *conv.sliding.window), net.weights(8))
    net.shaders(y)
    cores = [node.op.core for node in optimize(net.graph, ROOMY, GraphConfig()).nodes()]
    (smaller,) = [op for op in cores if isinstance(op, ops.Conv)]
    assert smaller.sliding.window == tuple(taps // 2 + 1 for taps in conv.sliding.window)


def test_both_halves_of_a_channel_shuffle_are_written_in_place():
    net = Net()
    x = net.source(2, 4, 3, 3)
    joined = net.reshape(net.concat([net.convolved(x, 6), net.convolved(x, 6)], 1), (2, 2, 6, 3, 3))
    assert net.shaders(net.reshape(net.transpose(joined, (0, 2, 1, 3, 4)), (2, 12, 3, 3))) == ["conv", "conv"]


def test_branches_advance_together(es31_min, monkeypatch):
    device = es31_min.device.of_family(NVIDIA)
    monkeypatch.setattr(es31_min.context, "device", device)
    net = Net()
    x = net.source(1, 4, 4, 4)
    branches = [net.convolved(net.convolved(net.convolved(x, 4), 4), 4) for _ in range(3)]
    net.shaders(net.convolved(net.concat(branches, 1), 4), scheduler=es31_min)
    kernels = optimize_and_lower(net.graph, device, GraphConfig()).kernels
    assert [len(wave) for wave in in_waves(kernels)] == [3, 3, 3, 1]


@pytest.mark.parametrize("channels", [3, 8])
def test_a_convolution_stores_through_depth_to_space_and_the_formula_after_it(channels):
    net = Net()
    y = depth_to_space(net, net.convolved(net.source(2, 4, 3, 5), 4 * channels), (2, 2))
    assert net.shaders(net.map(lambda y, z: (y + z).apply("tanh"), y, net.source(channels, 1, 10))) == ["conv"]


def test_a_pixel_shuffle_gives_slices_of_channels():
    net = Net()
    y = net.apply("leaky_relu", net.convolved(net.source(2, 4, 3, 5), 32), net.weights(32, 1, 1))
    y = net.convolved(depth_to_space(net, y, (2, 2), groups=8), 4)
    assert net.shaders(y) == ["conv", "conv"]
    assert optimize(net.graph, ROOMY, GraphConfig()).node(0).op.sliced == 1


@pytest.mark.parametrize("beside", [0, 2])
def test_a_projection_goes_before_the_resizing(beside):
    net = Net()
    taps = dict.fromkeys((2, 3), sampling.linear(np.linspace(0, 7, 32), 8))
    parts = [net.source(1, 3, 32, 32) for _ in range(beside)]
    parts.insert(1, net.resample(net.source(1, 40, 8, 8), taps))
    x = net.concat(parts, 1)
    net.shaders(net.apply("tanh", net.add(ops.Conv.of((1, 1)), x, net.weights(32, x.shape[1], 1, 1), net.weights(32))))
    (resizing,) = [n for n in optimize(net.graph, ROOMY, GraphConfig()).nodes() if isinstance(n.op.core, ops.Resample)]
    assert resizing.inputs[0].shape == (1, 32, 8, 8)


@pytest.mark.parametrize("kept", [slice(1), slice(8, None), slice(6, 0, -3)])
def test_only_the_tokens_that_a_slice_keeps_pass_through_the_last_layer(kept):
    net = Net()
    x = net.source(2, 9, 8)

    def heads(order):
        return net.transpose(net.reshape(net.add(ops.MatMul(), x, net.weights(8, 8)), (2, 9, 2, 4)), order)

    scores = net.apply("add", net.add(ops.MatMul(), heads((0, 2, 1, 3)), heads((0, 2, 3, 1))), net.weights(9, 9))
    mixed = net.add(ops.MatMul(), net.add(ops.Softmax((3,)), scores), heads((0, 2, 1, 3)))
    y = net.apply("add", net.reshape(net.transpose(mixed, (0, 2, 1, 3)), x.shape), x)
    y = net.apply("add", net.add(ops.MatMul(), net.add(ops.Normalize((2,), 1e-5), y), net.weights(8, 8)), y)
    net.shaders(net.slice(y, {1: kept}))
    layers = [node for node in optimize(net.graph, ROOMY, GraphConfig()).nodes() if node.op.fusable]
    assert [node.outputs[0].spec.size for node in layers] == [2 * 9 * 24] + [2 * len(range(9)[kept]) * 8] * 3


@pytest.mark.parametrize(("operand", "copies"), [((4, 1, 1), []), ((9,), ["pointwise"])])
def test_a_formula_goes_before_a_slice_that_trims(operand, copies):
    net = Net()
    trimmed = net.slice(net.convolved(net.source(1, 4, 2, 10), 4), {3: slice(1, None)})
    y = net.map(lambda x, shift: (x + shift).apply("tanh"), trimmed, net.weights(*operand))
    assert net.shaders(net.convolved(y, 4)) == ["conv", *copies, "conv"]


def test_a_result_with_another_reader_is_stored_as_it_is():
    net = Net()
    y = net.convolved(net.source(1, 4, 3, 5), 8)
    assert net.shaders(net.apply("tanh", net.transpose(y, (0, 2, 3, 1))), y) == ["conv", "pointwise"]


def test_stores_through_views_are_cut_to_the_block_limit(es31_min, monkeypatch):
    device = replace(es31_min.device, limits=replace(es31_min.device.limits, block_bytes=2048))
    monkeypatch.setattr(es31_min.context, "device", device)
    net = Net()
    y = depth_to_space(net, net.convolved(net.source(2, 4, 5, 4), 16), (2, 2))
    assert net.shaders(net.apply("tanh", y), device=device, scheduler=es31_min).count("conv") > 1


def test_channels_that_are_joined_to_themselves_are_cut_to_the_block_limit(es31_min, monkeypatch):
    device = replace(es31_min.device, limits=replace(es31_min.device.limits, block_bytes=2048))
    monkeypatch.setattr(es31_min.context, "device", device)
    net = Net()
    y = net.convolved(net.source(1, 4, 6, 6), 8)
    assert "resample" not in net.shaders(net.convolved(net.concat([y, y], 1), 4), device=device, scheduler=es31_min)


def factors(size, draw):
    """A random shape of that size."""
    shape = [1] * draw.randint(2, 4)
    for prime in (2, 3, 5, 7, 11, 13):
        while size % prime == 0:
            shape[draw.randrange(len(shape))] *= prime
            size //= prime
    return (*shape[:-1], shape[-1] * size)


def test_a_regrouped_layout_keeps_every_address():
    def addresses(layout):
        axes = layout.axes()
        return [layout.offset + sum(axis.at(i) for axis, i in zip(axes, at)) for at in np.ndindex(layout.shape)]

    draw, split = random.Random(0), 0
    for _ in range(300):
        shape = factors(draw.choice([24, 48, 60, 96]), draw)
        layout = Layout.dense(shape, draw.choice([None, *range(len(shape))]))
        for _ in range(2):
            layout = layout.transpose(draw.sample(range(len(layout.shape)), len(layout.shape)))
            wanted = addresses(layout)
            layout = layout.regroup(factors(layout.size, draw)) or layout
            assert addresses(layout) == wanted
            assert layout.span() == (min(wanted), max(wanted) + 1)
            assert layout.take(np.arange(max(wanted) + 1)).ravel().tolist() == wanted
            split += bool(layout.parts)
    assert split > 100


@pytest.mark.parametrize("seed", range(6))
def test_random_views_after_a_product(seed):
    net, draw = Net(), random.Random(seed)
    y = (
        net.convolved(net.source(2, 3, 4, 3), 8)
        if seed % 2
        else net.add(ops.MatMul(), net.source(2, 6, 5), net.weights(5, 16))
    )
    for _ in range(draw.randint(1, 2)):
        y = net.reshape(y, factors(y.spec.size, draw))
        y = net.transpose(y, draw.sample(range(y.rank), y.rank))
    y = net.reshape(y, factors(y.spec.size, draw))
    net.shaders(net.apply("add", y, net.source(*y.shape[1:])))


def first_examples():
    """One for each operator that stores anywhere, with an output that can be split."""
    found = {}
    for graph, inputs in example_graphs():
        op, shape = graph.node(0).op, graph.outputs()[0].shape
        if isinstance(op, STORES_ANYWHERE) and op.fusable and any(n > 2 and n % 2 == 0 for n in shape):
            found.setdefault(type(op), pytest.param(graph, inputs, id=graph.name()))
    return list(found.values())


@pytest.mark.parametrize(("graph", "inputs"), first_examples())
def test_an_operator_stores_to_split_axes(graph, inputs):
    b, y = Builder(graph=graph), graph.outputs().pop()
    halved = [part for n in y.shape for part in (math.gcd(n, 2), n // math.gcd(n, 2))]
    swapped = b.transpose(b.reshape(y, halved), [axis ^ 1 for axis in range(len(halved))])
    graph.add_output(b.map(lambda x: x + x, b.reshape(swapped, y.shape)))
    assert isinstance(optimize(graph, ROOMY, GraphConfig()).node(-1).op, Rearranged)
    assert_close(GCExecutable(graph).run(inputs)[0], ReferenceExecutable(graph).run(inputs)[0])


@pytest.mark.parametrize("window", [1, 3])
def test_a_norm_and_an_activation_ride_on_a_load_and_leave_the_padding_zero(window, es31_min, monkeypatch):
    device = es31_min.device.of_family(NVIDIA)
    monkeypatch.setattr(es31_min.context, "device", device)
    net = Net()
    x = net.convolved(net.source(1, 4, 5, 5), 6)
    active = net.map(
        lambda a, x, b: (x * a + b).apply("max", 0), net.weights(6, 1, 1), x, constant(np.ones((6, 1, 1), F32))
    )
    y = net.apply("add", net.convolved(active, 6, window), x)
    assert net.shaders(y, device=device, scheduler=es31_min) == ["conv", "conv"]


@pytest.mark.parametrize(("precision", "size", "nodes"), [("f32", 256, 2), ("f16", 8, 2), ("f16", 256, 3)])
def test_a_large_product_of_halves_loads_them_as_they_are(precision, size, nodes):
    net = Net()
    x = net.convolved(net.source(1, 4, size, size), 64)
    net.graph.add_output(net.apply("add", net.convolved(net.map(lambda x: x.apply("max", 0), x), 64, 3), x))
    device = ROOMY.of_family(replace(NVIDIA, pairs_halves=True))
    assert len(optimize(net.graph, device, GraphConfig(precision=precision)).nodes()) == nodes


GELUS = [
    ("gelu", lambda x: x * ((x / math.sqrt(2)).apply("erf") + 1) * 0.5),
    ("gelu", lambda x: (x * 0.5) * ((x * math.sqrt(0.5)).apply("erf") + 1)),
    ("gelu_tanh", lambda x: (x * 0.5) * (((x + x.apply("pow", 3) * 0.044715) * 0.7978845608).apply("tanh") + 1)),
    ("gelu_tanh", lambda x: (x * 0.5) * ((x * 0.7978845608 * (x * 0.044715 * x + 1)).apply("tanh") + 1)),
    ("div+erf+add+mul+mul", lambda x: x * ((x / 1.4).apply("erf") + 1) * 0.5),
]


@pytest.mark.parametrize(("wanted", "spelled"), GELUS)
def test_gelu_is_found_however_it_is_spelled(wanted, spelled):
    net = Net()
    net.shaders(net.map(spelled, net.source(64)))
    assert str(optimize(net.graph, ROOMY, GraphConfig()).node(0).op) == wanted
