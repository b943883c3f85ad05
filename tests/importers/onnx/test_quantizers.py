"""Models that onnxruntime's quantizers write, against onnxruntime."""

import numpy as np
import onnx
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

import gcrt
from gcrt.layers.packed import packed

CONTRIB = "com.microsoft"
random = np.random.default_rng


def model_of(nodes, inputs, weights, outputs="y"):
    """The first two axes of each input are open, unless one holds a float's features."""
    model = onnx.load_from_string(onnx_model(nodes, inputs, weights, outputs, opset=21))
    model.opset_import.append(helper.make_opsetid(CONTRIB, 1))
    for value in model.graph.input:
        axes = value.type.tensor_type.shape.dim
        is_float = value.type.tensor_type.elem_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
        for index, axis in enumerate(axes[: min(2, len(axes) - is_float)]):
            axis.dim_param = f"size{index}"
    return model


def dynamic(model, folder, per_channel):
    """Weights of 7 bits, as onnxruntime's products of 8 saturate on x86 without VNNI."""
    options = {"DefaultTensorType": TensorProto.FLOAT}
    path = folder / "dynamic.onnx"
    quantization.quantize_dynamic(model, path, per_channel=per_channel, reduce_range=True, extra_options=options)
    return onnx.load(path)


def static(model, folder, sample, **options):
    class Samples(quantization.CalibrationDataReader):
        left = iter([sample])

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "static.onnx", Samples(), **options)
    return onnx.load(folder / "static.onnx")


def check(source, operators, samples, tolerance=1e-5, reference=None, **options):
    assert set(operators) <= {each.op_type for each in source.graph.node}
    model = gcrt.load(source, **options)
    for sample in samples:
        for got, want in zip(model.run(sample).values(), onnxruntime_run(reference or source, sample), strict=True):
            assert_close(got, want, tolerance)
    return model


def operators_of(model, sample):
    return [str(each.op.core) for each in model.plan(sample).graph.nodes()]


@pytest.mark.parametrize(("direction", "count", "per_channel"), [("reverse", 1, False), ("bidirectional", 2, True)])
def test_dynamic_lstm(direction, count, per_channel, tmp_path):
    weights = {"w": noise(count, 32, 6) / 3, "r": noise(count, 32, 8) / 3, "b": noise(count, 64) / 3}
    samples = [{"x": noise(5, 2, 6)}, {"x": noise(3, 1, 6)}]
    lstm = node("LSTM", "x,w,r,b", "y,h,c", hidden_size=8, direction=direction)
    source = dynamic(model_of([lstm], samples[0], weights, "y,h,c"), tmp_path, per_channel)
    model = check(source, ["DynamicQuantizeLSTM"], samples, 0.02)  # onnxruntime also rounds the inputs and the state
    assert operators_of(model, samples[0]).count("QuantizedMatMul") == count  # the weights stay packed

    stored = {each.name: onnx.numpy_helper.to_array(each) for each in source.graph.initializer}
    for name in "wr":
        scales = stored[f"{name}_scale"].reshape(count, -1, 1)
        weights[name] = stored[f"{name}_quantized"].transpose(0, 2, 1) * scales
    check(source, [], samples[:1], reference=model_of([lstm], samples[0], weights, "y,h,c"))


@pytest.mark.parametrize("has_segments", [True, False])
def test_dynamic_bert(has_segments, tmp_path):
    def sample(*lengths):
        mask = np.int32(np.arange(max(lengths)) < np.array(lengths)[:, None])
        ids = random(0).integers(0, 20, mask.shape, np.int32)
        return {"ids": ids, "kinds": ids % 2, "mask": mask}

    inputs = "ids,kinds,words,places,segments,gain,shift,mask" if has_segments else "ids,,words,places,,gain,shift,mask"
    nodes = [
        node("EmbedLayerNormalization", inputs, "embedded,lengths", domain=CONTRIB, epsilon=1e-12),
        node("Attention", "embedded,w,b,lengths", domain=CONTRIB, num_heads=2, unidirectional=int(not has_segments)),
    ]
    weights = {"words": noise(20, 16), "places": noise(9, 16), "segments": noise(2, 16), "gain": noise(16)}
    weights |= {"shift": noise(16, seed=1), "w": noise(16, 48) / 4, "b": noise(48)}
    samples = [sample(5, 3), sample(7)]
    source = dynamic(model_of(nodes, samples[0], weights), tmp_path, per_channel=has_segments)
    model = check(source, ["QEmbedLayerNormalization", "QAttention"], samples, 1e-3)
    assert "QuantizedMatMul" in operators_of(model, samples[0])


def test_static_where(tmp_path):
    nodes = [node("Less", "x,z", "less"), node("Where", "less,x,z")]
    sample = {"x": noise(4, 8), "z": noise(4, 8, seed=1) * 3}
    options = {"quant_format": QuantFormat.QOperator, "extra_options": {"ForceQuantizeNoInputCheck": True}}
    check(static(model_of(nodes, sample, {}), tmp_path, sample, **options), ["QLinearWhere"], [sample])


@pytest.mark.parametrize(
    ("activations", "weights"),
    [("QInt16", "QInt4"), ("QUInt4", "QInt4"), ("QFLOAT8E4M3FN", "QFLOAT8E4M3FN")],
)
def test_static_pairs_of_other_widths(activations, weights, tmp_path):
    sample = {"x": noise(6, 16)}
    source = model_of([node("MatMul", "x,w")], sample, {"w": noise(16, 12)})
    method = quantization.CalibrationMethod["Distribution" if "FLOAT" in weights else "MinMax"]
    types = {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    source = static(source, tmp_path, sample, calibrate_method=method, **types)
    check(source, ["QuantizeLinear"], [sample, {"x": sample["x"] * 3}], 1e-4)


@pytest.mark.parametrize(("kind", "depth", "block"), [(0, 64, 32), (1, 40, 16), (1, 21, 16)])
def test_bnb4(kind, depth, block, es31_min):
    samples = [{"x": noise(rows, depth)} for rows in (1, 9)]
    quantizer = MatMulBnb4Quantizer(model_of([node("MatMul", "x,w")], samples[0], {"w": noise(depth, 7)}), kind, block)
    quantizer.process()
    model = check(quantizer.model.model, ["MatMulBnb4"], samples, scheduler=es31_min)
    assert ("PackedMatMul" in operators_of(model, samples[1])) == (depth % 8 == 0)


def n_bits(depth, zeros, groups=None):
    """MatMulNBits of 6 outputs, in blocks of 16."""
    blocks = -(-depth // 16)
    weights = {"w": random(0).integers(0, 256, (6, blocks, 8), np.uint8), "scales": noise(6, blocks), "zeros": zeros}
    weights |= {} if groups is None else {"groups": np.int32(groups)}
    product = node("MatMulNBits", ",".join(["x", *weights]), domain=CONTRIB, K=depth, N=6, block_size=16)
    return model_of([product], {"x": noise(1, depth)}, weights)


def test_float_zero_points(es31_min):
    samples = [{"x": noise(rows, 40)} for rows in (1, 9)]
    model = check(n_bits(40, 7.5 + noise(6, 3)), [], samples, scheduler=es31_min)
    assert "PackedMatMul" in operators_of(model, samples[1])


@pytest.mark.parametrize(
    "groups",
    [np.arange(48) // 16, 2 - np.arange(48) // 16, random(0).permutation(48) // 16, random(0).integers(1, 3, 48)],
    ids=["in order", "backwards", "shuffled", "uneven"],
)
def test_groups(groups):
    """The reference has the zero points as floats, as onnxruntime 1.32 ignores packed ones beside g_idx."""
    zeros = random(1).integers(0, 16, (6, 3))
    samples = [{"x": noise(rows, 48)} for rows in (1, 9)]
    model = check(n_bits(48, packed(zeros, 4), groups), [], samples, reference=n_bits(48, np.float32(zeros), groups))
    assert "PackedMatMul" in operators_of(model, samples[1])


def test_a_group_that_does_not_exist_is_refused():
    with pytest.raises(gcrt.GCError, match="g_idx must name one of 3 blocks"):
        gcrt.load(n_bits(48, noise(6, 3), np.arange(48))).run(noise(1, 48))


def test_products_of_one_input_keep_their_own_levels():
    nodes = []
    for kind in (0, 1):
        sizes = {"K": 32, "N": 8, "block_size": 16, "quant_type": kind}
        nodes.append(node("MatMulBnb4", "x,w,scales", f"product{kind}", domain=CONTRIB, **sizes))
        nodes.append(node("Reshape", f"product{kind},heads", f"y{kind}"))
    weights = {"w": random(0).integers(0, 256, 128, np.uint8), "scales": noise(16), "heads": np.int64([-1, 2, 4])}
    sample = {"x": noise(1, 32)}
    check(model_of(nodes, sample, weights, "y0,y1"), [], [sample])
