"""ACL's graph front end and backends. Expected values come from onnxruntime and from float64 formulas."""

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt import graph as g
from gcrt.core.errors import Status

NCHW, NHWC = gcrt.DataLayout.NCHW, gcrt.DataLayout.NHWC
RELU = gcrt.ActivationLayerInfo(gcrt.ActivationFunction.RELU)
X = noise(2, 4, 6, 5)
W, B, DEPTHWISE, DENSE = noise(6, 2, 3, 2), noise(6), noise(4, 2, 3), noise(6, 120)
STATISTICS = {"gamma": noise(4, seed=1), "beta": noise(4, seed=2), "mean": noise(4, seed=3), "var": noise(4) ** 2}


def start(x=X, accessor=None, **descriptor):
    descriptor = {"data_type": gcrt.DataType.of(x.dtype), **descriptor}
    return g.Stream(0, "test") << g.InputLayer(g.TensorDescriptor(x.shape, **descriptor), accessor or x)


def finish(stream, target=g.Target.GC):
    (stream << g.OutputLayer()).finalize(target)
    return stream.run()[-1]


def outside(nodes, x=X, opset=17, **weights):
    return onnxruntime_run(onnx_model(nodes, {"x": x}, weights, opset=opset), {"x": x})[0]


def pooling(kind, *arguments):
    return lambda last: g.PoolingLayer(gcrt.PoolingLayerInfo(gcrt.PoolingType[kind], *arguments))


ANY, OVERHANGING = gcrt.DataLayout.UNKNOWN, gcrt.PadStrideInfo(2, 2, 1, 1, gcrt.DimensionRoundingType.CEIL)
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
# Each layer, from a function that puts an array's channel axis where the stream's layout wants it.
LAYERS = {
    "convolution": (
        lambda last: g.ConvolutionLayer(2, 3, 6, last(W, 1), B, gcrt.PadStrideInfo(1, 2, 1, 0, 0, 2), 2),
        lambda: outside([node("Conv", "x,w,b", strides=[2, 1], pads=[0, 1, 2, 0], group=2)], w=W, b=B),
    ),
    "depthwise": (
        lambda last: g.DepthwiseConvolutionLayer(3, 2, last(DEPTHWISE, 0), None, gcrt.PadStrideInfo(1, 1, 1, 0)),
        lambda: outside([node("Conv", "x,w", pads=[0, 1, 0, 1], group=4)], w=DEPTHWISE[:, None]),
    ),
    "batch norm": (
        lambda last: g.BatchNormalizationLayer(*(STATISTICS[name] for name in ("mean", "var", "gamma", "beta"))),
        lambda: outside([node("BatchNormalization", "x,gamma,beta,mean,var", epsilon=1e-3)], **STATISTICS),
    ),
    "bare batch norm": (
        lambda last: g.BatchNormalizationLayer(np.full(4, 1.0), np.full(4, 3.0), epsilon=1),
        lambda: (X - 1) / 2,
    ),
    "scale": (lambda last: g.ScaleLayer(B[:4].reshape(4, 1, 1), B[2:]), lambda: (X.T * B[:4, None] + B[2:, None]).T),
    "activation": (
        lambda last: g.ActivationLayer(gcrt.ActivationLayerInfo(gcrt.ActivationFunction.LU_BOUNDED_RELU, 1, -0.5)),
        lambda: X.clip(-0.5, 1),
    ),
    "normalization": (
        lambda last: g.NormalizationLayer(gcrt.NormalizationLayerInfo(gcrt.NormType.CROSS_MAP, 3, 0.5, 0.75, 2)),
        lambda: outside([node("LRN", "x", size=3, alpha=0.5, beta=0.75, bias=2.0)]),
    ),
    "max pool": (pooling("MAX", 3, ANY, OVERHANGING), lambda: outside([node("MaxPool", "x", **WINDOW)])),
    "average pool": (
        pooling("AVG", 3, ANY, OVERHANGING),
        lambda: outside([node("AveragePool", "x", count_include_pad=1, **WINDOW)], opset=19),
    ),
    "L2 pool": (
        pooling("L2", 3, ANY, OVERHANGING, True),
        lambda: np.sqrt(outside([node("AveragePool", "x", **WINDOW)], X * X, opset=19)),
    ),
    "global pool": (pooling("AVG", ANY), lambda: X.mean((2, 3), keepdims=True)),
}


@pytest.mark.parametrize(("layout", "target"), [(NCHW, g.Target.GC), (NHWC, g.Target.GC), (NCHW, g.Target.REFERENCE)])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, layout, target):
    def last(array, axis):
        return np.moveaxis(array, axis, -1) if layout is NHWC else array

    layer, want = LAYERS[name]
    assert_close(finish(start(last(X, 1), layout=layout) << layer(last), target), last(want(), 1))


@pytest.mark.parametrize("x", [X, X[0]], ids=["batch", "no batch"])
def test_dense_layers_keep_the_batch_or_its_absence(x):
    stream = start(x) << g.FlattenLayer() << g.OutputLayer() << g.ReshapeLayer(gcrt.TensorShape.of(x.shape))
    scores = finish(stream << g.FullyConnectedLayer(6, DENSE / 10, B) << g.SoftmaxLayer(0.5))
    flat = x.reshape(*x.shape[:-3], -1)
    weights = np.exp((flat.astype(np.float64) @ DENSE.T / 10 + B) / 2)
    assert_close(scores, (weights / weights.sum(-1, keepdims=True)).astype(np.float32))
    assert_close(stream.run()[0], flat)


def test_half_stream():
    got = finish(start(X.astype(np.float16)) << LAYERS["convolution"][0](lambda array, axis: array))
    assert_close(got, LAYERS["convolution"][1]().astype(np.float16))


@pytest.mark.parametrize("target", [g.Target.GC, g.Target.REFERENCE])
def test_quantized_stream(target):
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (1, 3, 5, 5), np.uint8), random.integers(0, 256, (4, 3, 3, 3), np.uint8)
    bias = random.integers(-999, 999, 4, np.int32)
    infos = {"x": (0.02, 120), "w": (0.01, 130), "y": (0.07, 100)}
    x_info, w_info, y_info = (gcrt.QuantizationInfo(*pair) for pair in infos.values())
    stream = start(x, data_type=gcrt.DataType.QASYMM8, quant_info=x_info)
    stream << g.ConvolutionLayer(3, 3, 4, w, bias, gcrt.PadStrideInfo(1, 1, 1, 1), 1, w_info, y_info)
    scores = finish(stream << g.OutputLayer() << g.SoftmaxLayer(), target)

    constants = {f"{k}s": np.float32(s) for k, (s, _) in infos.items()}
    constants |= {f"{k}z": np.uint8(z) for k, (_, z) in infos.items()} | {"w": w, "b": bias}
    conv = node("QLinearConv", "x,xs,xz,w,ws,wz,ys,yz,b", pads=[1] * 4)
    (want,) = onnxruntime_run(onnx_model([conv], {"x": x}, constants, dtype=np.uint8), {"x": x})
    assert_close(stream.run()[0], want)
    weights = np.exp(want * 0.07)
    assert np.abs(scores - np.minimum(256 * weights / weights.sum(-1, keepdims=True), 255)).max() <= 0.51


def test_branches():
    stream = start()
    left, skip, tapped = g.SubStream(stream), g.SubStream(stream), g.SubStream(stream)
    left << g.ActivationLayer(RELU)
    tapped << g.ScaleLayer(np.full(4, 3.0), None) << g.OutputLayer()
    stream << g.BranchLayer(g.BranchMergeMethod.ADD, left, skip)
    merged = g.SubStream(stream)
    merged << g.BranchLayer(g.BranchMergeMethod.DEPTH_CONCATENATE, left, tapped, g.SubStream(stream), skip)
    relu = np.maximum(X, 0)
    assert_close(finish(stream << g.BranchLayer(merged)), np.concatenate([relu, relu + X, X], 1))
    assert_close(stream.run()[0], 3 * X)


def test_accessors(tmp_path):
    np.save(tmp_path / "weights.npy", DENSE.astype(np.float64))
    inputs, seen, filled = iter([X, 2 * X]), [], np.zeros((2, 6), np.float32)
    stream = start(accessor=lambda: next(inputs)) << g.FullyConnectedLayer(6, tmp_path / "weights.npy", lambda: B)
    stream << g.OutputLayer(seen.append) << g.OutputLayer(filled) << g.OutputLayer(str(tmp_path / "out.npy"))
    stream.finalize()
    for factor, given in ((1, ()), (2, ()), (3, [3 * X]), (4, [gcrt.GCTensor.from_numpy(4 * X)])):
        for got in (*stream.run(*given), seen[-1], filled, np.load(tmp_path / "out.npy")):
            assert_close(got, factor * X.reshape(2, -1) @ DENSE.T + B)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (g.ConvolutionLayer(2, 3, 6, W, B), r"weights must have the shape \(6, 4, 3, 2\)"),
        (g.ConvolutionLayer(2, 3, 6, W, B[:5], num_groups=2), r"bias must have the shape \(6,\)"),
        (g.ConvolutionLayer(2, 3, 6, W, num_groups=3), "3 groups do not divide 4"),
        (g.ConvolutionLayer(9, 9, 1, noise(1, 4, 9, 9)), "does not fit"),
        (g.ConvolutionLayer(2, 3, 6, W, None, num_groups=2, out_quant_info=gcrt.QuantizationInfo(1)), "not quantized"),
        (g.FullyConnectedLayer(6, DENSE.T), r"\(6, 120\)"),
        (g.FullyConnectedLayer(6, "missing.npy"), "missing.npy"),
        (g.FullyConnectedLayer(6, None), "no values"),
        (g.BatchNormalizationLayer(B, B), r"mean must have the shape \(4,\)"),
        (g.ReshapeLayer(gcrt.TensorShape(7, 2)), "cannot reshape"),
        (g.PoolingLayer(gcrt.PoolingLayerInfo(gcrt.PoolingType.MAX, NHWC)), "the stream is NCHW"),
        (g.OutputLayer(np.zeros(3)), "must have the shape"),
        (g.BranchLayer(g.BranchMergeMethod.ADD, g.SubStream(start())), "another stream"),
    ],
)
def test_a_wrong_layer_is_named_and_changes_nothing(layer, message):
    stream = start()
    with pytest.raises(gcrt.InvalidArgumentError, match=f"layer 'culprit'.*{message}"):
        stream << layer.set_name("culprit")
    assert not stream.graph().nodes()
    assert_close(finish(stream, g.Target.REFERENCE), X)


def test_steps_out_of_order():
    with pytest.raises(gcrt.InvalidArgumentError, match="InputLayer"):
        g.Stream() << g.SoftmaxLayer()
    stream = start()
    with pytest.raises(gcrt.InvalidArgumentError, match="OutputLayer"):
        stream.finalize()
    with pytest.raises(gcrt.InvalidArgumentError, match="finalize"):
        stream.run()
    finish(stream, g.Target.REFERENCE)
    for late in (stream.finalize, lambda: stream << g.SoftmaxLayer()):
        with pytest.raises(gcrt.InvalidArgumentError, match="finalized"):
            late()


def test_inspecting_and_drawing_before_and_after_the_passes():
    stream = start() << g.ConvolutionLayer(2, 3, 6, W, B, num_groups=2).set_name('a "b" \\') << g.ActivationLayer(RELU)
    stream << g.OutputLayer() << g.ActivationLayer(RELU).set_name("last")
    graph = stream.graph()
    conv, relu, last = graph.nodes()
    assert (graph.node(1), graph.node("last"), stream.tail_node()) == (relu, last, last)
    assert [(e.producer, e.consumer) for e in graph.edges() if e.producer] == [(conv, relu), (relu, last)]
    assert [t.shape for t in graph.tensors()] == [X.shape, W.shape, B.shape, *[(2, 6, 4, 4)] * 3]
    assert r'label="a \"b\" \\\nConv\nfloat32[6, 2, 3, 2]' in graph.to_dot()
    finish(stream)
    assert [n.label for n in stream.graph().nodes()] == ['a "b" \\ + activation1', "last"]
    assert "not fused: its result is an output" in stream.graph().to_dot()


@pytest.fixture
def registry(monkeypatch):
    registry = g.BackendRegistry.get()
    monkeypatch.setattr(registry, "_backends", dict(registry.backends()))
    return registry


def test_a_third_backend_may_mix_the_other_two(registry):
    configured = []

    class Mixed(g.IDeviceBackend):
        def configure_node(self, node):
            configured.append(node.name)
            target = g.Target.GC if node.name.startswith("conv") else g.Target.REFERENCE
            assert registry.find_backend(target).validate_node(node)
            return registry.find_backend(target).configure_node(node)

    g.BackendRegistrar(g.Target.NEON, Mixed)
    layer, want = LAYERS["convolution"]
    stream = start() << g.Target.NEON << g.ConvolutionMethod.DIRECT << layer(lambda x, _: x) << g.ActivationLayer(RELU)
    assert_close(finish(stream, g.Target.UNSPECIFIED), np.maximum(want(), 0))
    assert configured == ["convolution1", "activation1"]


def test_a_stream_on_a_second_context_frees_its_memory_when_dropped(registry, es31_min):
    registry.add_backend("second", backend := g.GCDeviceBackend(es31_min))
    stream = start() << g.ActivationLayer(RELU) << g.OutputLayer()
    tensor = backend.create_tensor(stream.graph().inputs()[0])
    tensor.write(-X)
    backend.create_memory_manager().populate(backend.backend_allocator(), 1)
    stream.finalize("second")
    assert_close(stream.run(tensor)[0], np.maximum(-X, 0))
    held = es31_min.context.count()["bytes"]
    del stream
    assert es31_min.context.count()["bytes"] < held


def test_no_target_stands_in_for_another(registry):
    class Absent(g.ReferenceDeviceBackend):
        def is_backend_supported(self):
            return False

    class Choosy(g.ReferenceDeviceBackend):
        def validate_node(self, node):
            return Status(gcrt.UnsupportedError("not here"))

    registry.add_backend("absent", Absent)
    registry.add_backend("choosy", Choosy())
    stream = start() << g.SoftmaxLayer() << g.OutputLayer()
    for target, message in ((g.Target.CL, "Target.GC"), ("absent", "not available"), ("choosy", "softmax1: not here")):
        with pytest.raises(gcrt.GCError, match=message):
            stream.finalize(target)


def test_a_tensor_may_leave_out_axes_of_size_1():
    stream = start(X[:1]) << g.ActivationLayer(RELU) << g.OutputLayer()
    stream.finalize()
    assert np.array_equal(stream.run(gcrt.GCTensor.from_numpy(X[1]))[0], np.maximum(X[1:], 0))


def test_a_refused_layer_takes_no_name():
    stream = start()
    with pytest.raises(gcrt.InvalidArgumentError, match="softmax1"):
        stream << g.SoftmaxLayer(np.nan)
    assert (stream << g.SoftmaxLayer()).tail_node().name == "softmax1"
