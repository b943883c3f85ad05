"""The passes for norms and for squeeze-and-excite."""

import numpy as np
import pytest
from helpers import assert_close, noise

from gcrt.compiler import ops
from gcrt.compiler.builder import Builder
from gcrt.compiler.nodes import constant
from gcrt.compiler.passes import optimize
from gcrt.core.types import F32, Spec
from gcrt.graph import Graph, GraphConfig
from gcrt.graph.backends.gc_backend import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.layers.normalization import group_norm, instance_norm, layer_norm


def operators_of(write, shape, scheduler):
    """After the passes, which must keep the results."""
    graph = Graph()
    graph.add_output(write(Builder(graph=graph), graph.add_input("x", Spec(shape, F32))))
    inputs = [noise(*shape)]
    assert_close(GCExecutable(graph, scheduler=scheduler).run(inputs)[0], ReferenceExecutable(graph).run(inputs)[0])
    return [type(node.op.core) for node in optimize(graph, scheduler.device, GraphConfig()).nodes()]


def weights(*shape):
    return constant(noise(*shape, seed=len(shape) + shape[0]))


@pytest.mark.parametrize("groups", [1, 3, 4, 12])
def test_a_group_norm_keeps_its_shape_and_takes_its_activation(groups, scheduler_of_family):
    def write(b, x):
        y = instance_norm(b, b.reshape(x, (2, groups, -1)), weights(groups), constant(np.zeros(groups, F32)), 1e-5)
        y = b.apply("tanh", b.reshape(y, x.shape))
        return group_norm(b, y, weights(12), weights(12), groups, 1e-5)

    assert operators_of(write, (2, 12, 3, 5), scheduler_of_family("nvidia")) == [ops.Normalize] * 2


@pytest.mark.parametrize(("axes", "nodes"), [((2, 3), 1), ((2,), 3)])
def test_squeeze_and_excite_is_one_node(axes, nodes, scheduler_of_family):
    def write(b, x):
        conv = ops.Conv.of((1, 1))
        hidden = b.apply("tanh", b.add(conv, b.reduce("mean", x, axes), weights(5, 70, 1, 1), weights(5)))
        return b.apply("sigmoid", b.add(conv, hidden, weights(70, 5, 1, 1)))

    assert len(operators_of(write, (2, 70, 20, 17), scheduler_of_family("nvidia"))) == nodes


def test_squeeze_and_excite_with_linear_layers(scheduler_of_family):
    def write(b, x):
        means = b.reshape(b.reduce("mean", x, (1, 2)), (3, 8))
        return b.add(ops.MatMul(), b.apply("tanh", b.add(ops.MatMul(), means, weights(8, 2))), weights(2, 9))

    assert len(operators_of(write, (3, 4, 5, 8), scheduler_of_family("nvidia"))) == 1


@pytest.mark.parametrize(("centre", "is_kept"), [(True, False), (False, False), (True, True)])
def test_a_norm_enters_the_products_that_alone_read_it(centre, is_kept, scheduler_of_family):
    def write(b, x):
        spike = np.eye(1, 36, dtype=F32) * 300
        x = b.apply("add", x, constant(spike + 1000))
        rows = b.reshape(layer_norm(b, x, weights(36), weights(36), -1, 1e-5, centre).result, (10, 36))
        biased = b.apply("add", b.add(ops.MatMul(), rows, weights(36, 36)), weights(36))
        y = b.apply("mul", biased, b.add(ops.MatMul(), rows, weights(36, 1)))
        return b.apply("add", y, rows) if is_kept else y

    assert (ops.Normalize in operators_of(write, (2, 5, 36), scheduler_of_family("nvidia"))) == is_kept


def test_a_norm_in_a_product_keeps_its_digits_whatever_a_row_starts_with(as_gpu):
    x, matrix = noise(40, 4096), noise(4096, 8)
    x[1] += 1e4
    x[2] = 5 + x[2] * 1e-4
    x[3, :4] = 1e4
    x[20] = np.where(np.arange(4096) < 2, 3.3, 0)
    x[39] = np.where(np.arange(4096) < 4, 1.7, 0.1)
    b = Builder(graph=Graph())
    rows = b.normalize(b.graph.add_input("x", Spec(x.shape, F32)), [1], 1e-12)
    b.graph.add_output(b.add(ops.MatMul(), rows, constant(matrix)))
    executable = GCExecutable(b.graph, scheduler=as_gpu)
    assert len(executable.graph.nodes()) == 1

    centred = x - x.mean(1, np.float64, keepdims=True)
    normalized = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-12)
    for got, want in zip(executable.run([x])[0], normalized @ matrix, strict=True):
        assert_close(got, want.astype(F32))


def test_shared_weights_are_not_copied_for_each_norm(scheduler_of_family):
    def write(b, x):
        shared = weights(8, 8)
        for _ in range(2):
            x = b.add(ops.MatMul(), b.normalize(x, [1], 1e-5), shared)
        return x

    assert operators_of(write, (10, 8), scheduler_of_family("nvidia")).count(ops.Normalize) == 2
