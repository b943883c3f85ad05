"""Each pass alone. None needs a GPU."""

import numpy as np
import pytest
from helpers import assert_close, noise

from gcrt.compiler import ops
from gcrt.compiler.lowering import lower
from gcrt.compiler.nodes import constant
from gcrt.compiler.passes.folding import fold_constants, remove_unused
from gcrt.compiler.passes.fusion import fuse
from gcrt.compiler.passes.padding import fold_padding
from gcrt.core.formula import Formula
from gcrt.core.spans import Span
from gcrt.core.types import F32, Spec
from gcrt.gl.limits import Device, Limits
from gcrt.graph import Graph, GraphConfig
from gcrt.graph.backends.reference import ReferenceExecutable

A, B = Formula.input(0), Formula.input(1)
ADD, MUL, TANH = ops.Pointwise(A + B), ops.Pointwise(A * B), ops.Pointwise(A.apply("tanh"))
SHAPE = (1, 8, 3, 3)


class Net(Graph):
    def input(self):
        return self.add_input(f"x{len(self.inputs())}", Spec(SHAPE, F32))

    def add(self, name, op, *inputs):
        return self.add_node(name, op, *(constant(x) if isinstance(x, np.ndarray) else x for x in inputs))[0]

    def conv(self, name, x):
        return self.add(name, ops.Conv.of((1, 1)), x, noise(8, x.shape[1], 1, 1, seed=len(self.nodes())))

    def after(self, rewrite, *arguments):
        """The labels of the nodes after `rewrite`, which must keep the results."""
        inputs = [noise(*SHAPE, seed=seed) for seed in range(len(self.inputs()))]
        before = ReferenceExecutable(self).run(inputs)
        rewrite(self, *arguments)
        for got, want in zip(ReferenceExecutable(self).run(inputs), before, strict=True):
            assert_close(got, want)
        return [node.label for node in self.nodes()]

    def dispatches(self):
        return [kernel.label for kernel in lower(self, Device()).kernels]


def test_unused_nodes_go():
    net = Net()
    net.add_output(net.add("used", TANH, net.input()))
    net.add("unused", TANH, net.outputs()[0])
    assert net.after(remove_unused) == ["used"]


def test_constants_fold_and_scalars_enter_formulas():
    net = Net()
    net.add_output(net.add("scale", MUL, net.input(), net.add("constant", TANH, noise(1))))
    assert net.after(fold_constants) == ["scale"]
    assert net.node("scale").inputs == net.inputs()


def test_batch_norm_enters_the_weights_and_the_rest_rides_on_the_store():
    net = Net()
    x = net.input()
    y = net.add("shift", ADD, net.add("scale", MUL, net.conv("conv", x), noise(8, 1, 1)), noise(8, 1, 1, seed=1))
    net.add_output(net.add("tanh", TANH, net.add("residual", ADD, x, y)))
    assert net.after(fuse, Device()) == ["conv + scale + shift + residual + tanh"]
    assert str(net.node("conv").op) == "Conv+add+tanh"


def test_both_sides_of_a_residual_sum_ride_on_the_store():
    net = Net()
    x = net.input()
    skip = net.add("skip", MUL, x, noise(8, 1, 1))
    net.add_output(net.add("residual", ADD, net.conv("second", net.conv("first", x)), skip))
    assert net.after(fuse, Device()) == ["first", "skip + second + residual"]


@pytest.mark.parametrize(
    ("pad", "folds"),
    [
        (ops.Pad((0, 0, 1, 0), (0, 0, 2, 3)), True),
        (ops.Pad((0, 0, 1, 0), (0, 0, 2, 3), value=1), False),
        (ops.Pad((0, 0, 1, 1), (0, 0, 1, 1), "reflect"), False),
        (ops.Pad((0, 1, 1, 0), (0, 0, 0, 0)), False),
    ],
)
def test_only_zeros_around_the_picture_become_a_convolutions_padding(pad, folds):
    net = Net()
    net.add_output(net.conv("conv", net.add("pad", pad, net.input())))
    net.after(fold_padding)
    assert net.after(remove_unused) == (["pad + conv"] if folds else ["pad", "conv"])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda net, y: net.add_output(y), "its result is an output of the graph"),
        (lambda net, y: net.add_output(net.conv("other", y)), "its result has other consumers"),
    ],
)
def test_fusion_says_why_it_declined(spoil, reason):
    net = Net()
    y = net.conv("conv", net.input())
    net.add_output(net.add("again", TANH, net.add("tanh", TANH, y)))
    spoil(net, y)
    assert net.after(fuse, Device())[:2] == ["conv", "tanh + again"]
    assert net.declined == {(net.node("conv"), net.node("tanh")): reason}


@pytest.mark.parametrize(("blocks", "nodes"), [(4, 2), (8, 1)])
def test_fusion_stays_within_the_bindings(blocks, nodes):
    net = Net()
    y = net.add("first", ADD, net.conv("conv", net.input()), net.input())
    net.add_output(net.add("second", ADD, y, net.input()))
    assert len(net.after(fuse, Device(limits=Limits(blocks=blocks, bindings=blocks)))) == nodes
    assert list(net.declined.values()) == ["the fused kernel would need 5 storage blocks"] * (nodes - 1)


def test_concatenation_and_split_are_views():
    net = Net()
    x = net.input()
    joined = net.add("concat", ops.Concat(1), net.conv("left", x), net.conv("right", x))
    net.add_output(net.conv("last", net.add("split", ops.Slice.along(joined.shape, 1, Span(4, 8)), joined)))
    assert net.dispatches() == ["left", "right", "last"]


@pytest.mark.parametrize("obstacle", [None, "a later reader", "a view", "the config"])
def test_a_pointwise_node_overwrites_only_what_is_dead(obstacle):
    net = Net()
    x = net.conv("conv", net.input())
    alias = net.add("view", ops.Transpose((0, 1, 3, 2)), x) if obstacle == "a view" else x
    y = net.add("tanh", TANH, x)
    net.add_output(net.add("sum", ADD, y, alias if obstacle in ("a view", "a later reader") else y))
    views = lower(net, Device(), GraphConfig(use_transition_memory_manager=obstacle != "the config")).views
    assert (views[x].storage is views[y].storage) == (obstacle is None)


def test_nodes_with_the_same_weights_share_one_copy():
    net, weights = Net(), constant(noise(8, 8, 1, 1))
    x = net.input()
    for step in range(5):
        x = net.add(f"step{step}", ops.Conv.of((1, 1)), x, weights)
    net.add_output(x)
    storages = {binding.storage for kernel in lower(net, Device()).kernels for binding in kernel.bindings}
    assert sum(storage.contents is not None for storage in storages) == 1
