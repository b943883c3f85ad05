"""Any tensors as the outputs, and the cut that a refusal suggests."""

import ast
import re

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from helpers import assert_close, node, noise, onnx_model
from tflite_nets import Net, Q, integers, litert_run, options

import gcrt
from gcrt.cli import main

X = noise(2, 3)


def onnx_detector():
    """Two heads and a tail that gcrt lacks, which has an input of its own."""
    nodes = [
        node("Tanh", "x", "neck"),
        node("Neg", "neck", "boxes"),
        node("Mul", "neck,w", "scores"),
        node("Abs", "neck", "spare"),
        node("Pick", "boxes,scores,w,limit", "picked", domain="vendor"),
        node("Add", "picked,boxes"),
    ]
    return onnx_model(nodes, {"x": X, "limit": (1,)}, {"w": noise(3)}, "y,spare")


def suggested_cut(data):
    with pytest.raises(gcrt.UnsupportedError) as refusal:
        gcrt.load(data)
    found = re.search(r"outputs=(\[.*\])", str(refusal.value))
    return found and ast.literal_eval(found[1])


def test_the_suggested_cut_of_an_onnx_model_runs():
    names = suggested_cut(onnx_detector())
    assert names == ["spare", "boxes", "scores"]
    model = gcrt.load(onnx_detector(), outputs=names)
    assert [str(info) for info in (*model.inputs, model.outputs[1])] == ["x: float32[2, 3]", "boxes: float32[2, 3]"]
    for results in (model.run(X), model.run({"x": X, "limit": [1]})):
        assert list(results) == names
        assert_close(results["scores"], np.tanh(X) * noise(3))


def test_the_suggested_cut_of_a_tflite_model_runs():
    net, codes = Net(), Q(integers(2, 3), 0.1, 3)
    half = net.op("MUL", net.input(codes), Q(np.int8([64]), 1 / 128), out=codes.like(), options=options("Mul"))
    want = litert_run(net.finish(), net.feeds)
    net.graph.outputs = [net.op("NEG", net.op("Vendor", half, net.input(noise(1)), custom=b"?"))]
    assert suggested_cut(net.finish()) == [f"t{half}"]
    model = gcrt.load(net.finish(), outputs=f"t{half}")
    assert model.outputs[0].quantization == gcrt.QuantizationInfo(0.1, 3)
    assert_close(*model.run(codes.array).values(), *want)


def test_no_cut_is_suggested_where_nothing_would_be_left():
    assert suggested_cut(onnx_model([node("Pick", "x", "p", domain="vendor"), node("Neg", "p")], {"x": X})) is None


def test_what_is_not_needed_is_never_read():
    model = onnx.ModelProto.FromString(onnx_model([node("Neg", "x", "n"), node("Add", "n,far")], {"x": X}))
    model.graph.initializer.add(name="far", data_type=1, dims=[3], data_location=onnx.TensorProto.EXTERNAL)
    assert_close(gcrt.load(model.SerializeToString(), outputs=["n"]).run(X)["n"], -X)


def test_a_branch_keeps_what_it_reads_from_around_it():
    branch = onnx.helper.make_graph([node("Neg", "t", "inner")], "b", [], [onnx.ValueInfoProto(name="inner")])
    nodes = [node("Tanh", "x", "t"), node("If", "yes", "z", then_branch=branch, else_branch=branch), node("Abs", "z")]
    model = gcrt.load(onnx_model(nodes, {"x": X}, {"yes": True}), outputs=["z", "x", "z"])
    results = model.run(X)
    assert list(results) == ["z", "x"]
    assert_close(results["z"], -np.tanh(X))


def test_unknown_names_list_the_choices():
    with pytest.raises(gcrt.InvalidArgumentError, match=r"no tensor named 'box'; choose from \['y', 'spare', 'x',"):
        gcrt.load(onnx_detector(), outputs=["box"])
    chain = onnx_model([node("Neg", f"t{i}", f"t{i + 1}") for i in range(200)], {"t0": X}, outputs="t200")
    with pytest.raises(gcrt.InvalidArgumentError, match=r"of its 201, the nearest are \['t150',"):
        gcrt.load(chain, outputs=["/t150"])
    with pytest.raises(gcrt.InvalidArgumentError, match="outputs is empty"):
        gcrt.load(chain, outputs=[])


@pytest.mark.parametrize("command", [["info"], ["compare"], ["bench", "--seconds", "0"], ["run"]])
def test_the_commands_take_a_cut(command, tmp_path):
    (tmp_path / "model.onnx").write_bytes(onnx_detector())
    np.save(tmp_path / "x.npy", X)
    arguments = [*command, str(tmp_path / "model.onnx"), *([] if command == ["info"] else [str(tmp_path / "x.npy")])]
    assert "--outputs" in CliRunner().invoke(main, arguments).output
    result = CliRunner().invoke(main, [*arguments, "--outputs", "boxes", "--outputs", "scores"])
    assert result.exit_code == 0, result.output
