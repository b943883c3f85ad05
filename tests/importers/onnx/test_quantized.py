"""Quantized ONNX models against onnxruntime: the same integers, few dispatches, and weights that stay 8-bit."""

import numpy as np
import onnx
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

import gcrt
from gcrt.compiler.passes import float_sums
from gcrt.kernels.products import packed_product


def steps(*shape, dtype=np.int8, seed=0):
    """Within 7 bits if signed: without VNNI, onnxruntime's products of pairs saturate at 16 bits."""
    low, high = (-63, 64) if dtype == np.int8 else (0, 256)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


class Qdq:
    """A model under construction, in which tensors pass through QuantizeLinear and DequantizeLinear."""

    def __init__(self):
        self.nodes, self.weights = [], {}

    def constant(self, array):
        self.weights[name := f"c{len(self.weights)}"] = array
        return name

    def add(self, op_type, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(op_type, ",".join(names), f"t{len(self.nodes)}", **attributes))
        return f"t{len(self.nodes) - 1}"

    def quantize(self, x, scale, zero=110):
        return self.add("QuantizeLinear", x, np.float32(scale), np.uint8(zero))

    def dequantize(self, q, scale, zero=np.uint8(110), axis=0):  # noqa: B008
        return self.add("DequantizeLinear", q, np.float32(scale), np.broadcast_to(zero, np.shape(scale)), axis=axis)

    def through(self, x, scale, zero=110):
        return self.dequantize(self.quantize(x, scale, zero), scale, np.uint8(zero))

    def parameters(self, shape, x_scale, axis=0):
        scale = np.linspace(0.002, 0.007, shape[axis], dtype=np.float32)
        bias = steps(shape[axis]).astype(np.int32) * 50
        return self.dequantize(steps(*shape), scale, np.int8(0), axis), self.dequantize(
            bias, scale * np.float32(x_scale), np.int32(0)
        )

    def model(self, x, dtype=np.float32):
        return onnx_model(self.nodes, {"x": x}, self.weights, self.nodes[-1].output[0], 21, dtype)


def bound_bytes(plan):
    return sum(binding.size for step in plan.steps for binding in step.kernel.bindings)


def test_a_qdq_network_runs_as_integer_kernels(es31_min):
    m, x = Qdq(), noise(4, 3, 12, 12)
    y = m.through(m.add("Conv", m.through("x", 0.03), *m.parameters((8, 3, 3, 3), 0.03), pads=[1] * 4), 0.02, 0)
    y = m.through(m.add("Conv", y, *m.parameters((8, 1, 3, 3), 0.02), group=8, pads=[0, 1, 2, 1]), 0.01)
    y = m.through(m.add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), 0.01)
    y = m.through(m.add("Flatten", y), 0.01)
    m.quantize(m.add("Gemm", y, *m.parameters((40, 288), 0.01), transB=1), 0.05)
    data = m.model(x, np.uint8)
    model = gcrt.load(data, scheduler=es31_min)
    assert_close(*model.run(x).values(), *onnxruntime_run(data, {"x": x}))
    plan = model.plan(x)
    assert len(plan.steps) == 5
    assert bound_bytes(plan) < x.nbytes + 40 * 288 + 40_000


def test_residuals_and_float_layers_between_quantizers_are_within_a_step():
    m, x = Qdq(), noise(1, 4, 9, 9)
    source = m.through("x", 0.03)
    y = m.through(m.add("Relu", m.add("Conv", source, m.parameters((4, 4, 1, 1), 0.03)[0], noise(4))), 0.02)
    y = m.through(m.add("Add", y, source), 0.041)
    y = m.through(
        m.add("Concat", y, m.through(m.add("Pad", y, np.int64([0, 1, 0, 0, 0, 0, 0, 0])), 0.041), axis=1), 0.041
    )
    m.quantize(m.add("Sigmoid", y), 1 / 256, 0)
    data = m.model(x, np.uint8)
    (got,), (want,) = gcrt.load(data).run(x).values(), ReferenceEvaluator(data).run(None, {"x": x})
    assert abs(got.astype(int) - want).max() <= 1


@pytest.mark.parametrize(
    ("op_type", "x", "shape", "axis"),
    [
        ("Conv", noise(1, 64, 3, 3), (48, 64, 3, 3), 0),
        ("ConvTranspose", noise(1, 64, 1, 2), (64, 48, 3, 3), 1),
        ("MatMul", noise(2, 3, 200), (200, 90), 1),
    ],
    ids=["Conv", "ConvTranspose", "MatMul"],
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_weight_only_models_keep_8_bit_weights(op_type, x, shape, axis, dtype):
    m, weights = Qdq(), steps(*shape, dtype=dtype)
    zeros = steps(shape[axis], dtype=dtype) * (dtype == np.uint8)
    m.add(op_type, "x", m.dequantize(weights, np.linspace(0.01, 0.02, shape[axis]), zeros, axis))
    model = gcrt.load(m.model(x))
    assert_close(*model.run(x).values(), *ReferenceEvaluator(m.model(x)).run(None, {"x": x}))
    assert bound_bytes(model.plan(x)) < 2 * weights.size


def test_scales_along_the_sum_are_not_mistaken_for_scales_of_outputs():
    m, x = Qdq(), noise(2, 6)
    m.add("MatMul", "x", m.dequantize(steps(6, 6), np.linspace(0.01, 0.2, 6), np.int8(0), axis=0))
    assert_close(*gcrt.load(m.model(x)).run(x).values(), *ReferenceEvaluator(m.model(x)).run(None, {"x": x}))


def test_weights_that_the_model_quantizes_itself_become_8_bit():
    m, x = Qdq(), noise(1, 100)
    m.add("MatMul", "x", m.through(noise(100, 80), 0.03))
    model = gcrt.load(m.model(x))
    assert_close(*model.run(x).values(), *ReferenceEvaluator(m.model(x)).run(None, {"x": x}))
    assert bound_bytes(model.plan(x)) < 2 * 100 * 80


def test_qlinear_conv_with_a_zero_point_per_channel():
    x = {"x": steps(2, 6, 7, 7, dtype=np.uint8)}
    weights = {
        **{"xs": np.float32(0.02), "xz": np.uint8(131), "ys": np.float32(0.09), "yz": np.uint8(120)},
        **{"w": steps(4, 3, 3, 2), "ws": np.float32([0.004, 0.005, 0.006, 0.007]), "wz": np.int8([0, 3, -2, 9])},
        "bias": np.int32([900, -40, 0, 7]),
    }
    data = onnx_model(
        [node("QLinearConv", "x,xs,xz,w,ws,wz,ys,yz,bias", group=2, pads=[1, 0, 1, 1])], x, weights, dtype=np.uint8
    )
    assert_close(*gcrt.load(data).run(x).values(), *ReferenceEvaluator(data).run(None, x))


def test_a_dynamically_quantized_layer(es31_min):
    nodes = [
        node("DynamicQuantizeLinear", "x", "q,scale,zero"),
        node("MatMulInteger", "q,w,zero,wz", "total"),
        node("Cast", "total", "real", to=1),
        node("Mul", "scale,ws", "both"),
        node("Mul", "real,both"),
    ]
    weights = {"w": steps(50, 9), "wz": np.int8(0), "ws": np.float32(0.01)}
    for x in (noise(2, 3, 50), np.abs(noise(2, 3, 50)), np.zeros((2, 3, 50), np.float32)):
        assert_matches_onnxruntime(nodes, {"x": x}, weights, scheduler=es31_min)


def test_quantize_linear_rounds_ties_to_even():
    scale = np.float32([0.1, 0.37, 3e-5])
    x = (np.arange(-600, 600, dtype=np.float32) / 2)[:, None] * scale
    weights = {"scale": scale, "zero": np.int8([0, 5, -128])}
    assert_matches_onnxruntime([node("QuantizeLinear", "x,scale,zero")], {"x": x}, weights, dtype=np.int8)


@pytest.mark.parametrize("scale", [0, np.nan, np.inf])
def test_a_scale_that_cannot_divide_is_refused(scale):
    data = onnx_model([node("QuantizeLinear", "x,step")], {"x": (3,)}, {"step": np.float32(scale)}, dtype=np.uint8)
    with pytest.raises(gcrt.InvalidArgumentError, match="'step' is zero or not finite"):
        gcrt.load(data)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.left = [{"x": x}]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_what_onnxruntimes_quantizer_writes(form, tmp_path):
    """The pools have odd counts. On the ties of an even count, onnxruntime's own kernels disagree with each other."""
    nodes = [
        node("Conv", "x,w,b", "c", pads=[1] * 4),
        node("LeakyRelu", "c", "l", alpha=0.1),
        node("Sigmoid", "c", "s"),
        node("Mul", "l,s", "m"),
        node("Add", "m,c", "a"),
        node("Concat", "a,l", "k", axis=1),
        node("AveragePool", "k", "p", kernel_shape=[3, 3]),
        node("GlobalAveragePool", "p", "g"),
        node("Flatten", "g", "f"),
        node("Gemm", "f,v,u", "z", transB=1),
        node("Softmax", "z"),
    ]
    x, weights = noise(3, 2, 7, 7), {"w": noise(4, 2, 3, 3), "b": noise(4), "v": noise(5, 8) / 4, "u": noise(5)}
    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    source.write_bytes(onnx_model(nodes, {"x": x}, weights))
    settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(source, target, Samples(x), getattr(quantization.QuantFormat, form), **settings)
    (got,), (want,) = gcrt.load(target).run(x).values(), onnxruntime_run(target.read_bytes(), {"x": x})
    assert abs(got - want).max() <= 1.01 / 255


@pytest.mark.parametrize("op_type", ["QLinearConv", "QLinearMatMul"])
def test_sums_that_pass_32_bits_do_not_wrap(op_type):
    """The first row's sums wrap in an int32. The second's do not, and stay exact."""
    terms = 40_000
    x = np.stack([np.full(terms, 255, np.uint8), steps(terms, dtype=np.uint8)])
    w = np.stack([np.full(terms, 255, np.uint8), steps(terms, dtype=np.uint8, seed=1)])
    sums = x.astype(int) @ w.T.astype(int)
    assert sums[0, 0] > 2**31 > sums[1].max()
    want = np.rint(sums / 2**24).astype(np.uint8)
    if op_type == "QLinearConv":
        x, w, want = (array[..., None] for array in (x, w, want))
    else:
        w = w.T
    constants = {"w": w, "one": np.float32(1), "zero": np.uint8(0), "scale": np.float32(2**24)}
    data = onnx_model([node(op_type, "x,one,zero,w,one,zero,scale,zero")], {"x": x}, constants, dtype=np.uint8)
    np.testing.assert_array_equal(gcrt.load(data).run({"x": x})["y"], want)


def shaders_of(model, inputs):
    return [kernel.shader for stage in model.stages(inputs) for kernel in stage.kernels]


def test_dynamic_quantization_has_onnxruntimes_bits_at_any_size(es31_min):
    quantizing = helper.make_graph(
        [node("DynamicQuantizeLinear", "x", "q,scale,zero")],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", "columns"])],
        [helper.make_empty_tensor_value_info(name) for name in ("q", "scale", "zero")],
    )
    data = helper.make_model(quantizing, opset_imports=[helper.make_opsetid("", 17)], ir_version=10).SerializeToString()
    model = gcrt.load(data, scheduler=es31_min)
    ties = np.arange(-200, 311, dtype=np.float32)[None] / 2 * np.float32(0.37)
    for x in (noise(3, 5), ties, -np.abs(noise(7, 9)), noise(301, 77) + 2, noise(40, 3) * np.float32(1e-33)):
        for got, want in zip(model.run(x).values(), onnxruntime_run(data, {"x": x}), strict=True):
            np.testing.assert_array_equal(got, want)

    too_small_for_a_scale = noise(3, 5) * np.float32(1e-37)
    zeros = onnxruntime_run(data, {"x": np.zeros((3, 5), np.float32)})
    for got, want in zip(model.run(too_small_for_a_scale).values(), zeros, strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamically_quantized_siblings_are_one_product(dtype):
    net = Qdq()
    net.nodes.append(node("DynamicQuantizeLinear", "x", "q,scale,zero"))
    heads = []
    for seed, width in enumerate((8, 12, 8)):
        total = net.add("MatMulInteger", "q", steps(20, width, dtype=dtype, seed=seed) // 2, "zero", dtype(3 * seed))
        scale = np.float32(0.01 * (1 + seed)) if seed else np.linspace(0.01, 0.02, width, dtype=np.float32)
        real = net.add("Mul", net.add("Cast", total, to=1), net.add("Mul", "scale", scale))
        biased = real if seed == 1 else net.add("Add", noise(width, seed=seed), real)
        heads.append(net.add("Reshape", biased, np.int64([2, 3, -1, 4])))
    net.add("Concat", *heads, axis=2)
    inputs = {"x": noise(2, 3, 20)}
    data = net.model(inputs["x"])
    model = gcrt.load(data)
    assert_close(*model.run(inputs).values(), *onnxruntime_run(data, inputs), 1e-6)
    shaders = shaders_of(model, inputs)
    assert shaders.count("dynamic_quantize") == sum(shader.startswith("conv") for shader in shaders) == 1
    assert len(shaders) <= 5  # with a copy for each part of the concatenation


@pytest.mark.parametrize("terms", [518, 1100, 2100])
@pytest.mark.parametrize("signs", [(1, 1), (-1, -1), (1, -1)])
def test_sums_of_bytes_are_exact_around_the_limit_of_floats(terms, signs, monkeypatch, scheduler_of_family):
    if terms == 1100:  # in several runs, as a large product is
        monkeypatch.setattr(float_sums, "_LEAST_RUN", 1)
    weights = np.repeat(np.resize(np.int8(signs) * 127, terms)[:, None], 4, 1)
    x = np.stack([np.full(terms, 255), np.resize([255, 0], terms), np.resize([0, 255], terms)]).astype(np.uint8)
    x[:, -2:] = 253, 254
    data = onnx_model([node("MatMulInteger", "x,w")], {"x": x}, {"w": weights}, dtype=np.int32)
    model = gcrt.load(data, scheduler=scheduler_of_family("nvidia"), cache=False)
    np.testing.assert_array_equal(model.run(x)["y"], x.astype(int) @ weights)
    if terms == 1100:
        assert len(shaders_of(model, {"x": x})) > 1


@pytest.mark.parametrize("family", ["nvidia", "mali"])
@pytest.mark.parametrize("rows", [1, 6, 19])
def test_packed_weights_meet_any_number_of_rows(family, rows, scheduler_of_family, monkeypatch):
    monkeypatch.setattr(packed_product, "_MAX_UNPACKED", 2048)  # so that the columns are cut
    codes = steps(14, 3, 8, dtype=np.uint8)
    scales, zeros = noise(14, 3), np.float32(steps(14, 3, dtype=np.uint8) % 16)
    product = node("MatMulNBits", "x,w,s,z", domain="com.microsoft", K=48, N=14, bits=4, block_size=16)
    x = noise(rows, 48)
    data = onnx.load_from_string(onnx_model([product], {"x": x}, {"w": codes, "s": scales, "z": zeros}))
    data.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    nibbles = np.stack([codes & 15, codes >> 4], -1).reshape(14, 3, 16)
    weights = (nibbles - zeros[..., None].astype(float)) * scales[..., None]
    model = gcrt.load(data.SerializeToString(), scheduler=scheduler_of_family(family), cache=False)
    assert_close(model.run(x)["y"], np.float32(x @ weights.reshape(14, 48).T))
