"""Scans, sorts, scatters and transposes at sizes that take several groups and dispatches, against NumPy."""

import math
from functools import reduce

import numpy as np
import pytest
from onnx_nodes import single

import gcrt
from gcrt.compiler import ops
from gcrt.compiler.graph import Graph
from gcrt.compiler.passes.precision import declared_halves
from gcrt.core.types import F16, I32, Spec

FAMILIES = ["nvidia", "mali"]


def run(scheduler, op_type, *operands, is_open=False, **options):
    shapes = {"x0": [f"n{axis}" for axis in range(operands[0].ndim)]} if is_open else None
    model, feeds = single(op_type, *operands, domain="", shapes=shapes, **options)
    return list(gcrt.load(model, scheduler=scheduler, cache=False).run(feeds).values())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("shape", "axis"), [((2, 9001), 1), ((4500, 17), 0)])
def test_long_running_sums_are_exact(shape, axis, family, scheduler_of_family):
    x = np.random.default_rng(0).integers(-99, 99, shape)
    (y,) = run(scheduler_of_family(family), "CumSum", x, np.array(axis))
    assert np.array_equal(y, x.cumsum(axis))


def test_only_a_running_sum_that_is_a_result_can_overflow(scheduler_of_family):
    scheduler = scheduler_of_family("nvidia")
    x = np.zeros(5000, np.int64)
    x[[0, 4500, 4501]] = -2_000_000_000, 2_000_000_000, 2_000_000_000
    assert np.array_equal(run(scheduler, "CumSum", x, np.array(0))[0], x.cumsum())
    with pytest.raises(gcrt.GCError, match="32"):
        run(scheduler, "CumSum", abs(x), np.array(0))


def test_an_exclusive_sum_overflows_just_where_a_result_does(as_gpu):
    x = np.array([0, 0, 2_000_000_000, 2_000_000_000, 0])
    assert run(as_gpu, "CumSum", x[1:4], np.array(0), exclusive=1)[0].tolist() == [0, 0, 2_000_000_000]
    with pytest.raises(gcrt.GCError, match="32"):
        run(as_gpu, "CumSum", x, np.array(0), exclusive=1)


@pytest.mark.parametrize(("count", "is_open"), [(7, False), (4203, False), (7, True), (1500, True)])
def test_a_long_sort_is_stable_with_nan_last(count, is_open, scheduler_of_family):
    values = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, *range(-40, 40)], np.float32)
    x = np.random.default_rng(count).choice(values, (2, 4203))
    got = run(scheduler_of_family("nvidia"), "TopK", x, np.array([count]), is_open=is_open, largest=0, results=2)
    order = x.argsort(1, "stable")[:, :count]
    assert np.array_equal(got[1], order)
    assert got[0].tobytes() == np.take_along_axis(x, order, 1).tobytes()


def test_gathered_elements_may_lie_beside_numbers_that_the_gpu_cannot_hold(as_gpu):
    (y,) = run(as_gpu, "GatherElements", np.array([1, 2**63 - 1, 5]), np.array([0, 2]), fed=(1,))
    assert y.tolist() == [1, 5]


@pytest.mark.parametrize(("reduction", "combine"), [("add", np.add), ("min", np.minimum), ("max", np.maximum)])
def test_colliding_updates_of_any_magnitude(reduction, combine, scheduler_of_family):
    random = np.random.default_rng(1)
    targets = random.integers(0, 20, 6000)
    scales = np.geomspace(1e-30, 1e30, 20)[targets] * 10.0 ** random.integers(-12, 1, 6000)
    updates = (random.normal(1, 1, 6000) * scales * (-1) ** targets).astype(np.float32)
    targets[:5], updates[:5] = [0, 1, 2, 2, 3], [np.inf, -np.inf, np.inf, -np.inf, np.nan]
    x = np.zeros(21, np.float32)
    scheduler = scheduler_of_family("nvidia")
    (y,) = run(scheduler, "ScatterElements", x, targets - 21, updates, fed=(0, 1, 2), reduction=reduction)
    want = x.astype(np.float64)
    with np.errstate(invalid="ignore"):
        combine.at(want, targets, updates)
    np.testing.assert_allclose(y, want, rtol=1e-6, atol=1e-37)


def test_the_last_of_colliding_rows_wins_and_a_wild_index_is_an_error(scheduler_of_family):
    scheduler = scheduler_of_family("nvidia")
    random = np.random.default_rng(2)
    x, updates = random.random((31, 5), np.float32), random.random((900, 5), np.float32)
    rows = random.integers(0, 29, (900, 1))
    (y,) = run(scheduler, "ScatterND", x, rows, updates, fed=(0, 1, 2))
    with pytest.raises(gcrt.GCError, match="out of range"):
        run(scheduler, "ScatterND", x, rows + 3, updates, fed=(0, 1, 2))
    for (row,), update in zip(rows, updates):
        x[row] = update
    assert np.array_equal(y, x)


def test_colliding_floats_add_up_exactly(scheduler_of_family):
    big, tiny = np.finfo(np.float32).max, np.finfo(np.float32).smallest_subnormal
    cases = [  # the element, and then its updates
        [0, 1e30, -1e30, 1],
        [1e8, -1e8, 1],
        [-big, big, big],
        [1e-30, *[big] * 2500, *[-big] * 2500],
        [big, big],
        [tiny, 5 * tiny, -9 * tiny],
        [np.inf, -1],
        [-0.0],
        [-0.0, -0.0],
        [-0.0, 0.0],
        [-0.0, 3, -3],
        *([0, value] for value in np.geomspace(-1e-38, -1e38, 70)),
    ]
    cases = [np.array(case, np.float32) for case in cases]
    x, updates = np.array([case[0] for case in cases]), np.concatenate([case[1:] for case in cases])
    targets = np.repeat(np.arange(len(cases)), [len(case) - 1 for case in cases])
    (y,) = run(scheduler_of_family("nvidia"), "ScatterElements", x, targets, updates, fed=(0, 1, 2), reduction="add")
    with np.errstate(over="ignore"):
        want = np.array([math.fsum(case) if case.any() else reduce(np.add, case) for case in cases], np.float32)
    assert y.view(np.int32).tolist() == want.view(np.int32).tolist()


def test_a_cache_of_halves_stays_so_when_it_is_scattered_into():
    graph = Graph(0, "cache")
    specs = {"cache": Spec((7, 4), F16), "rows": Spec((1, 1), I32), "new": Spec((1, 4), F16)}
    (cache,) = graph.add_node("write", ops.Deposit(0), *(graph.add_input(*each) for each in specs.items()))
    for output in (cache, *graph.add_node("read", ops.Softmax((1,)), cache)):
        graph.add_output(output)
    assert cache in declared_halves(graph)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_small_gpu_sorts_wide_rows_to_add_them(is_open, scheduler_of_family):
    random = np.random.default_rng(3)
    x, updates = random.random((31, 33), np.float32), random.random((1100, 33), np.float32)
    rows = random.integers(-31, 31, (1100, 1))
    shapes = {"x0": ["rows", 33], "x1": ["count", 1], "x2": ["count", 33]} if is_open else None
    data, feeds = single("ScatterND", x, rows, updates, domain="", shapes=shapes, fed=(0, 1, 2), reduction="add")
    model = gcrt.load(data, scheduler=scheduler_of_family("mali"), cache=False)
    assert "deposit" not in {kernel.shader for kernel in model.plan(feeds).kernels}
    want = x.astype(np.float64)
    np.add.at(want, rows[:, 0], updates)
    np.testing.assert_allclose(*model.run(feeds).values(), want, rtol=1e-5)
    with pytest.raises(gcrt.GCError, match="out of range"):
        model.run(feeds | {"x1": rows + 1})
