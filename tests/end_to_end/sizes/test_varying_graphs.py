"""Seeded graphs whose every axis varies, at many sizes in shuffled order, against onnxruntime."""

from contextlib import suppress

import numpy as np
import onnxruntime.capi.onnxruntime_pybind11_state as runtime
import pytest
from helpers import is_from_cache
from random_graphs import RandomGraph, run_unoptimized

import gcrt

REFUSALS = (runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException)


class VaryingGraph(RandomGraph):
    """Its values stay small whole numbers at any size."""

    LENGTH = 16

    def numbers(self, shape, edge_share):
        return super().numbers(shape, 0)

    def steps(self):
        return [*super().steps(), self.by_shape, self.by_shape, self.window, self.along_axis, self.by_data]

    def binary(self, x):
        self.add(self.pick("Add", "Sub", "Max", "Min"), x, self.partner(x))

    def partner(self, x):
        return self.pick(x, self.tensor(self.values[x].shape), self.constant(self.numbers((), 0)))

    def small(self, x):
        return self.add("Clip", x, self.constant(np.float32(-9)), self.constant(np.float32(9)))

    def size(self, x, *axes):
        return self.add("Gather", self.add("Shape", x, dtype=np.int64), self.constant(axes), dtype=np.int64)

    def move(self, x):
        way, axis = self.pick("Transpose", "Slice", "Slice", "Pad", "Gather"), self.pick(0, 1, 2, 3)
        if way == "Transpose":
            self.add(way, x, perm=self.random.permutation(4).tolist())
        elif way == "Slice":
            bounds = self.pick((-1, -9999, -1), (-1, -9999, -2), (-3, 9999, 1), (0, 9999, 2), (0, 4, 1))
            self.add(way, x, *(self.constant([number]) for number in (*bounds[:2], axis, bounds[2])))
        elif way == "Pad":
            self.add(way, x, self.constant([0, 0, 1, 1, 0, 2, 0, 1]), mode=self.pick("constant", "edge"))
        else:
            self.add(way, x, self.constant([-1, 0, 0]), axis=axis)

    def sum(self, x):
        x = self.small(x)
        way, axis = self.pick("MatMul", "ReduceSum", "CumSum"), self.pick(0, 1, 2, 3)
        if way == "MatMul":
            other = self.add("Transpose", x, perm=[0, 1, 3, 2])
            self.add(way, *self.pick((x, other), (other, x)))
        elif way == "ReduceSum":
            self.add(way, x, self.constant([axis]))
        else:
            self.add(way, x, self.constant(axis), reverse=self.pick(0, 1), exclusive=self.pick(0, 1))

    def window(self, x):
        way = self.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "Resize")
        strides = [self.pick(1, 2), self.pick(1, 2)]
        if way == "MaxPool":
            self.add(way, x, kernel_shape=[3, 2], pads=[1] * 4, strides=strides, ceil_mode=self.pick(0, 1))
        elif way == "Resize":
            self.add(way, x, "", self.constant(np.float32([1, 1, 2, self.pick(1.5, 3)])), nearest_mode="floor")
        else:
            channels, size = self.pick(3, 4), self.pick(1, 3)
            maps = self.add("Gather", self.small(x), self.constant([0, -1, 0, -1][:channels]), axis=1)
            groups = self.pick(1, channels)
            weights = self.constant(self.numbers((channels, channels // groups, size, size), 0))
            padding = {"auto_pad": "SAME_UPPER"} if way == "Conv" and self.pick(0, 1) else {"pads": [size // 2] * 4}
            self.add(way, maps, weights, group=groups, strides=strides, **padding)

    def by_shape(self, x):
        way = self.pick("Reshape", "Merge", "Range", "Size", "Half")
        if way == "Reshape":
            self.add(way, x, self.size(x, *self.random.permutation(4)))
        elif way == "Merge":
            shape = self.add("Concat", self.size(x, 0), self.constant([1, -1]), self.size(x, 3), axis=0, dtype=np.int64)
            self.add("Reshape", x, shape)
        elif way == "Range":
            end = self.add("Squeeze", self.size(x, 3), dtype=np.int64)
            places = self.add("Range", self.constant(0), end, self.constant(1), dtype=np.int64)
            self.add("Add", x, self.add("Cast", places, to=1))
        elif way == "Size":
            self.add("Sub", x, self.add("Cast", self.size(x, self.pick(1, 2)), to=1))
        else:
            half = self.add("Div", self.size(x, 2), self.constant([2]), dtype=np.int64)
            self.add("Slice", x, half, self.constant([9999]), self.constant([2]))

    def along_axis(self, x):
        axis = self.pick(0, 1, 2, 3)
        if self.pick(0, 1):
            self.add("ReduceMax", x, axes=[axis])
        else:
            self.add("Cast", self.add("ArgMax", x, axis=axis, dtype=np.int64), to=1)

    def by_data(self, x):
        """Some of the last axis, and at least its largest."""
        tops = self.add("ReduceMax", self.add("Abs", x), axes=[0, 1, 2], keepdims=0)
        bar = self.add("Min", self.add("ReduceMax", tops), self.constant(np.float32(3)))
        self.add("Compress", x, self.add("GreaterOrEqual", tops, bar, dtype=np.bool_), axis=3)

    def tensor(self, shape=None):
        while True:
            name = super().tensor(shape)
            if self.values[name].ndim == 4 and self.values[name].size:
                return name


class TiedGraph(VaryingGraph):
    """Its nodes compute amounts from sizes, which other nodes then show to be constant, 0, 1 or equal to others."""

    LENGTH = 26

    def steps(self):
        return [*super().steps()[4:], self.resize, *[self.by_amount] * 6, *[self.tie] * 4]

    def integers(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        return self.add(op_type, *names, dtype=np.int64, **attributes)

    def amount(self, x, axis):
        """One that is mostly 0 at the first shape."""
        size, shape = self.size(x, axis), self.values[x].shape
        way = self.pick("to a multiple", "beyond a bound", "beyond another axis")
        if way == "to a multiple":
            factor = self.pick(shape[axis], 2)
            return self.integers("Mod", self.integers("Neg", size), [factor])
        bound = [shape[axis]] if way == "beyond a bound" else self.size(x, np.argmax(shape))
        return self.integers("Max", self.integers("Sub", size, bound), [0])

    def only_on(self, axis, number, others):
        return self.integers("Concat", *(number if each == axis else [others] for each in range(4)), axis=0)

    def by_amount(self, x):
        axis, original = self.pick(0, 1, 2, 3), x
        amount = self.amount(x, axis)
        if self.random.random() < 0.3:  # the node can be folded once the amount is known
            x = self.constant(self.numbers(self.pick(self.values[x].shape, (1, 1, 1, 1)), 0))
        way = self.pick("Pad", "Pad", "Slice", "Tile", "Resize", "Trilu", "Concat", "Expand")
        if way == "Pad":
            amounts = self.pick(([0] * 4, self.only_on(axis, amount, 0)), (self.only_on(axis, amount, 0), [0] * 4))
            y = self.add(way, x, self.integers("Concat", *amounts, axis=0), mode=self.pick("constant", "edge"))
        elif way == "Slice":
            end = self.integers("Max", self.integers("Sub", self.size(original, axis), amount), [1])
            y = self.add(way, x, self.constant([0]), end, self.constant([axis]))
        elif way == "Tile":
            y = self.add(way, x, self.only_on(axis, self.integers("Add", amount, [1]), 1))
        elif way == "Resize":
            y = self.add(way, x, "", "", self.integers("Add", self.integers("Shape", x), self.only_on(axis, amount, 0)))
        elif way == "Trilu":
            y = self.add(way, x, self.integers("Squeeze", amount), upper=self.pick(0, 1))
        elif way == "Concat":
            y = self.add(way, self.add("Slice", x, self.constant([0]), amount, self.constant([axis])), x, axis=axis)
        else:
            y = self.add("Expand", x, self.integers("Shape", original))
        y = self.add(self.pick("Relu", "Neg"), y)
        if self.values[y].shape in (self.values[original].shape, (1, 1, 1, 1)):
            self.add("Add", y, original)

    def tie(self, _):
        """Of an early tensor, so that the nodes since then have seen the size vary."""
        x = self.pick(*self.feeds, self.tensor())
        shape, axis = self.values[x].shape, self.pick(0, 1, 2, 3)
        twins = [other for other in range(4) if other != axis and shape[other] == shape[axis]]
        if twins and self.pick(0, 1):
            order = [{axis: twins[0], twins[0]: axis}.get(each, each) for each in range(4)]
            self.add("Sub", x, self.add("Transpose", x, perm=order))
        else:
            self.add("Add", x, self.constant(self.numbers((shape[axis], *[1] * (3 - axis)), 0)))

    def resize(self, x):
        sizes = self.integers("Add", self.integers("Shape", x), [0, 0, self.pick(0, 3), self.pick(1, 5)])
        coordinates = self.pick("half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners")
        rounding = self.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        self.add("Resize", x, "", "", sizes, coordinate_transformation_mode=coordinates, nearest_mode=rounding)


def any_shapes(first, random):
    return [first, *(random.integers(1, (4, 10, 12, 14)) for _ in range(8))]


def nearby_shapes(first, random):
    """Most ties hold where one axis changes, or all do alike."""
    one_axis_changed = [
        np.where(np.arange(4) == axis, random.choice([1, 2 * n, 3 * n]), first) for axis, n in enumerate(first)
    ]
    return [first, np.multiply(first, 2), *one_axis_changed]


def check(graph, shapes, scheduler=None):
    data = graph.model({name: ["n", "c", "h", "w"] for name in graph.feeds})
    with gcrt.load(data, scheduler=scheduler) as model:
        for shape in graph.random.permutation(shapes(graph.feeds["plain"].shape, graph.random)):
            feeds = {name: graph.numbers(tuple(shape), 0) for name in graph.feeds}
            try:
                wanted = run_unoptimized(data, feeds)
            except REFUSALS:  # two tensors agree in shape only at some sizes
                with suppress(gcrt.GCError):
                    model.run(feeds)  # the plans at hand may serve it or refuse it, but must not break
                continue
            for stage in model.stages(feeds):  # what an earlier run has left must not matter
                for arena in stage.segment.plan.arenas:
                    arena.write(np.full(arena.size, 0xFF, np.uint8))
            for (name, got), want in zip(model.run(feeds).items(), wanted, strict=True):
                np.testing.assert_array_equal(got, want, err_msg=f"{name} at {shape} of {graph.nodes}", strict=True)


@pytest.fixture
def scheduler(seed, es31_min, scheduler_of_family):
    """Both tests give a seed the same family, so that the driver compiles its shaders once."""
    family = ("videocore", None, "mali", "nvidia")[seed % 4]
    return scheduler_of_family(family) if family else es31_min


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("kind", "shapes"), [(VaryingGraph, any_shapes), (TiedGraph, nearby_shapes)], ids=["free", "tied"]
)
def test_random_graph(kind, shapes, seed, scheduler):
    check(kind(seed), shapes, scheduler)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [VaryingGraph, TiedGraph])
def test_the_cache_gives_the_same_bytes_at_every_size(kind, seed, cache, tmp_path, scheduler):
    graph = kind(seed)
    (path := tmp_path / "model").write_bytes(graph.model({name: ["n", "c", "h", "w"] for name in graph.feeds}))
    shapes = nearby_shapes(graph.feeds["plain"].shape, graph.random)
    runs = [{name: graph.numbers(tuple(shape), 0) for name in graph.feeds} for shape in shapes]

    def results(model, feeds):
        with suppress(gcrt.GCError):
            return [(y.shape, y.tobytes()) for y in model.run(feeds).values()]

    fresh, cached = (gcrt.load(path, scheduler=scheduler) for _ in range(2))
    assert results(fresh, runs[0]) == results(cached, runs[0])
    assert is_from_cache(cached) or "depend on data" in cached.cache_report()
    for feeds in runs[1:]:
        assert results(fresh, feeds) == results(cached, feeds)
