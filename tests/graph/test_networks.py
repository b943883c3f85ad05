"""The Stream examples against the same networks in onnxruntime, written out from their published layer tables."""

from pathlib import Path

import numpy as np
import pytest
from helpers import node, noise, onnx_model, onnxruntime_run, relative_error

from gcrt import graph as g
from gcrt.compiler.ops import Pointwise


@pytest.fixture(autouse=True)
def examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")


class Twin:
    """An ONNX chain over the weights that the example asked for."""

    def __init__(self):
        self.nodes, self.weights = [], {}

    def parameter(self, name, *shape):
        from seeded import seeded

        self.weights[name] = seeded(name, *shape)
        return self.weights[name]

    def add(self, op_type, *constants, **attributes):
        count = len(self.nodes)
        self.nodes.append(node(op_type, ",".join([f"t{count}", *constants]), f"t{count + 1}", **attributes))
        return self

    def layer(self, op_type, name, **attributes):
        return self.add(op_type, *(key for key in (f"{name}_w", f"{name}_b") if key in self.weights), **attributes)

    def check(self, stream, x, target=g.Target.GC):
        self.add("Softmax")
        stream.finalize(target)
        (got,) = stream.run()
        data = onnx_model(self.nodes, {"t0": x}, self.weights, f"t{len(self.nodes)}")
        (want,) = onnxruntime_run(data, {"t0": x})
        assert relative_error(got, want) < 1e-4
        assert relative_error(np.log(got), np.log(want)) < 1e-4  # the small scores too


@pytest.mark.parametrize("target", [g.Target.GC, g.Target.REFERENCE])
def test_lenet(target):
    from lenet import lenet

    x, twin = noise(4, 1, 28, 28), Twin()
    stream = lenet(x, twin.parameter)
    for name in ("conv1", "conv2"):
        twin.layer("Conv", name).add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    twin.add("Flatten").layer("Gemm", "ip1", transB=1).add("Relu").layer("Gemm", "ip2", transB=1)
    twin.check(stream, x, target)


def test_alexnet_with_weights_beyond_the_block_limit(es31_min, monkeypatch):
    from alexnet import alexnet

    monkeypatch.setitem(g.BackendRegistry.get().backends(), g.Target.GC, g.GCDeviceBackend(es31_min))
    x, twin = noise(1, 3, 227, 227), Twin()
    stream = alexnet(x, twin.parameter)
    pool, norm = {"kernel_shape": [3, 3], "strides": [2, 2]}, {"size": 5, "alpha": 1e-4, "beta": 0.75}
    twin.layer("Conv", "conv1", strides=[4, 4]).add("Relu").add("LRN", **norm).add("MaxPool", **pool)
    twin.layer("Conv", "conv2", pads=[2] * 4, group=2).add("Relu").add("LRN", **norm).add("MaxPool", **pool)
    for name, groups in (("conv3", 1), ("conv4", 2), ("conv5", 2)):
        twin.layer("Conv", name, pads=[1] * 4, group=groups).add("Relu")
    twin.add("MaxPool", **pool).add("Flatten").layer("Gemm", "fc6", transB=1).add("Relu")
    twin.layer("Gemm", "fc7", transB=1).add("Relu").layer("Gemm", "fc8", transB=1)
    assert twin.weights["fc6_w"].nbytes > es31_min.device.limits.block_bytes
    twin.check(stream, x)


def test_mobilenet_v1():
    from mobilenet_v1 import mobilenet_v1

    x, twin = noise(1, 3, 224, 224), Twin()
    stream = mobilenet_v1(x, twin.parameter)
    twin.weights |= {"zero": np.float32(0), "six": np.float32(6)}

    def normalized(name, **attributes):
        statistics = (f"{name}_{part}" for part in ("gamma", "beta", "mean", "var"))
        twin.layer("Conv", name, auto_pad="SAME_UPPER", **attributes)
        twin.add("BatchNormalization", *statistics, epsilon=0.001).add("Clip", "zero", "six")

    normalized("Conv2d_0", strides=[2, 2])
    for block in range(1, 14):
        name = f"Conv2d_{block}_depthwise"
        weights = twin.weights[f"{name}_w"] = twin.weights[f"{name}_w"][:, None]
        normalized(name, group=len(weights), strides=[2 if block in (2, 4, 6, 12) else 1] * 2)
        normalized(f"Conv2d_{block}_pointwise")
    twin.add("GlobalAveragePool").layer("Conv", "Logits").add("Flatten")
    twin.check(stream, x)
    assert not any(isinstance(n.op, Pointwise) for n in stream.graph().nodes())  # they all ride on convolutions
