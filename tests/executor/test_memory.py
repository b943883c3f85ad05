"""The planner, and whole compiled graphs: live tensors never overlap, and every hazard has a barrier."""

import itertools
import random

import numpy as np
import pytest
from helpers import assert_close, noise
from hypothesis import given
from hypothesis import strategies as st

import gcrt
from gcrt.compiler import ops
from gcrt.compiler.lifetimes import lifetimes
from gcrt.compiler.lowering import lower
from gcrt.compiler.nodes import constant
from gcrt.compiler.passes import optimize
from gcrt.core.formula import Formula
from gcrt.core.spans import Span
from gcrt.core.types import F32, Spec
from gcrt.executor.arenas import plan_memory
from gcrt.gl.limits import MIB, Device
from gcrt.graph import Graph, GraphConfig
from gcrt.graph.backends.gc_backend import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.runtime.commands import place_barriers
from gcrt.runtime.storage import ALIGNMENT, Storage

A, B = Formula.input(0), Formula.input(1)
ADD, RELU = ops.Pointwise(A + B), ops.Pointwise(A.apply("max", 0))
SHAPE = (1, 8, 3, 3)


def assert_live_storages_apart(lives, plan):
    for storage, (arena, offset) in plan.places.items():
        assert offset % ALIGNMENT == 0
        assert offset + storage.size <= plan.arenas[arena]
    for a, b in itertools.combinations(lives, 2):
        (arena, start), (other_arena, other_start) = plan.places[a], plan.places[b]
        if arena == other_arena and set(lives[a]) & set(lives[b]):
            assert start + a.size <= other_start or other_start + b.size <= start


@given(st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 40), st.integers(1, 20)), max_size=60))
def test_any_lifetimes_fit_arenas_within_the_limit(requests):
    lives = {Storage(size): range(start, start + length) for size, start, length in requests}
    plan = plan_memory(lives, 4096)
    assert_live_storages_apart(lives, plan)
    assert all(offset == 0 or offset + storage.size <= 4096 for storage, (_, offset) in plan.places.items())
    assert plan.peak == max(sum(s.size for s, life in lives.items() if step in life) for step in range(60))


def random_graph(seed, size=14):
    """Branches that fork, join, alias and end early. Every tensor in the pool has one shape, so shaders repeat."""
    choice, graph = random.Random(seed).choice, Graph()
    pool = [graph.add_input("x", Spec(SHAPE, F32))]

    def add(op, *inputs):
        return graph.add_node(f"n{len(graph.nodes())}", op, *inputs)[0]

    def conv(x):
        return add(ops.Conv.of((1, 1)), x, constant(noise(8, x.shape[1], 1, 1, seed=len(pool)) / 3))

    def middle(x):
        start = choice([2, 4])
        return add(ops.Slice.along(x.shape, 1, Span(start, 8)), x)

    steps = [
        lambda a, b: conv(a),
        lambda a, b: add(RELU, a),
        lambda a, b: add(ADD, a, b),
        lambda a, b: add(ADD, b, conv(a)),
        lambda a, b: add(ops.Transpose((0, 1, 3, 2)), a),
        lambda a, b: conv(add(ops.Concat(1), a, b)),
        lambda a, b: middle(add(ops.Concat(1), a, b)),
    ]
    for _ in range(size):
        pool.append(choice(steps)(choice(pool[-2:]), choice(pool)))
    for tensor in (pool[-1], pool[-2], choice(pool)):
        graph.add_output(tensor)
    return graph


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["f32", "f16"]))
def test_live_tensors_of_random_graphs_never_overlap(seed, use_fusion, precision):
    config, device = GraphConfig(use_fusion=use_fusion, precision=precision), Device()
    lowered = lower(optimize(random_graph(seed, 30), device, config), device, config)
    steps = {}
    for step, kernel in enumerate(lowered.kernels):
        for binding in kernel.bindings:
            steps.setdefault(binding.storage, []).append(step)
    staged = {view.storage for view in (*lowered.inputs, *lowered.outputs)}
    planned = [storage for storage in steps if storage.contents is None and storage not in staged]
    lives = {storage: range(steps[storage][0], steps[storage][-1] + 1) for storage in planned}
    assert_live_storages_apart(lives, plan_memory(lifetimes(lowered, config), 2048))


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_agree_under_every_config_and_have_their_barriers(seed, es31_min):
    graph, inputs = random_graph(seed), [noise(*SHAPE)]
    wanted = ReferenceExecutable(graph).run(inputs)
    for fusion, reuse in itertools.product([True, False], repeat=2):
        executable = GCExecutable(graph, GraphConfig(reuse, reuse, use_fusion=fusion), es31_min)
        for buffer in executable.arenas:
            buffer.write(np.full(buffer.size, 0xFF, np.uint8))
        for got, want in zip(executable.run(inputs), wanted, strict=True):
            assert_close(got, want)

        since_barrier = []  # a step's bytes come from its bindings, not from the scheduler's own account
        for step in place_barriers(executable.steps):
            if step is None:
                since_barrier = []
                continue
            spans = [(b.storage.buffer, b.storage.offset + b.offset, b.size, b.writes) for b in step.kernel.bindings]
            for (buffer, start, size, writes), (other, at, length, wrote) in itertools.product(spans, since_barrier):
                assert not (buffer is other and (writes or wrote) and start < at + length and at < start + size)
            since_barrier += spans


class Backbone(Graph):
    def __init__(self):
        super().__init__()
        self.x = self.add_input("x", Spec((1, 3, 224, 224), F32))

    def add(self, op, *inputs):
        return self.add_node("node", op, *inputs)[0]

    def conv(self, x, outputs, size=1, stride=1, groups=1, relu=True):
        op = ops.Conv.of((size, size), groups, stride=(stride, stride), pads=[size // 2] * 4)
        weights = np.broadcast_to(np.float32(0.01), (outputs, x.shape[1] // groups, size, size))
        y = self.add(op, x, constant(weights), constant(np.zeros(outputs, F32)))
        return self.add(RELU, y) if relu else y

    def classify(self, x):
        self.add_output(self.conv(self.add(ops.Reduce("mean", (2, 3)), x), 1000, relu=False))
        return self


def mobilenet_v2():
    net = Backbone()
    x = net.conv(net.conv(net.conv(net.x, 32, 3, 2), 32, 3, groups=32), 16, relu=False)
    for channels, count, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for block in range(count):
            wide = 6 * x.shape[1]
            y = net.conv(net.conv(net.conv(x, wide), wide, 3, 1 if block else stride, wide), channels, relu=False)
            x = net.add(ADD, x, y) if block else y
    return net.classify(net.conv(x, 1280))


def resnet_50():
    net = Backbone()
    x = net.add(ops.Pool("max", ops.Conv.of((3, 3), stride=(2, 2), pads=[1] * 4).sliding), net.conv(net.x, 64, 7, 2))
    for channels, count, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(count):
            y = net.conv(net.conv(net.conv(x, channels), channels, 3, 1 if block else stride), 4 * channels, relu=False)
            x = net.add(RELU, net.add(ADD, y, x if block else net.conv(x, 4 * channels, 1, stride, relu=False)))
    return net.classify(x)


@pytest.mark.parametrize("network", [mobilenet_v2, resnet_50])
def test_planned_memory_is_near_the_most_that_is_live(network):
    config, device = GraphConfig(), Device()
    lowered = lower(optimize(network(), device, config), device)
    edges = {view.storage for view in (*lowered.inputs, *lowered.outputs)}  # they have buffers of their own
    plan = plan_memory({s: life for s, life in lifetimes(lowered, config).items() if s not in edges}, 128 * MIB)
    assert sum(plan.arenas) <= 1.15 * plan.peak


def test_shared_memory_does_not_keep_a_shortcut_from_running_beside_its_block():
    def barriers(**options):
        return list(place_barriers(GCExecutable(resnet_50(), GraphConfig(**options)).steps)).count(None)

    assert barriers() == barriers(use_transition_memory_manager=False, use_function_memory_manager=False)


def test_half_precision_nearly_halves_the_device_memory_of_mobilenet_v2():
    context, used = gcrt.GCScheduler.get().context, {}
    for precision in ("f32", "f16"):
        before = context.count()["bytes"]
        executable = GCExecutable(mobilenet_v2(), GraphConfig(precision=precision))
        used[precision] = context.count()["bytes"] - before
        del executable
    assert used["f16"] <= 0.55 * used["f32"]
