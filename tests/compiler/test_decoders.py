"""What keeps a decoder's layer to few dispatches: rotations, and products of one row."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.quantize import quantize_model


def shaders(model, inputs):
    return [step.kernel.shader for step in model.plan(inputs).steps]


def rotation(negated="second", kept="first"):
    nodes = [
        node("Slice", "x,zero,half,last", "first"),
        node("Slice", "x,half,end,last", "second"),
        node("Neg", negated, "negative"),
        node("Concat", f"negative,{kept}", "swapped", axis=-1),
        node("Mul", "x,cos", "plain"),
        node("Mul", "sin,swapped", "turned"),
        node("Add", "turned,plain"),
    ]
    return nodes, {name: np.array([value]) for name, value in {"zero": 0, "half": 6, "end": 99, "last": -1}.items()}


@pytest.mark.parametrize("are_angles_constant", [False, True])
def test_a_rotation_is_one_dispatch(are_angles_constant):
    nodes, weights = rotation()
    inputs = {"x": noise(2, 3, 5, 12)}
    (weights if are_angles_constant else inputs).update(cos=noise(5, 12, seed=1), sin=noise(1, 1, 5, 12, seed=2))
    model = assert_matches_onnxruntime(nodes, inputs, weights)
    assert len(shaders(model, inputs)) == 1 or model.scheduler.device.limits.slots < 5


@pytest.mark.parametrize("halves", [("first", "second"), ("second", "second")])
def test_what_only_resembles_a_rotation_stays_right(halves):
    nodes, weights = rotation(*halves)
    assert_matches_onnxruntime(nodes, {"x": noise(3, 12), "cos": noise(12), "sin": noise(12, seed=1)}, weights)


def gated_layer():
    nodes = [
        node("Pow", "x,two", "squares"),
        node("ReduceMean", "squares", "mean", axes=[-1]),
        node("Add", "mean,epsilon", "variance"),
        node("Sqrt", "variance", "root"),
        node("Div", "x,root", "normal"),
        node("Mul", "gain,normal", "h"),
        node("MatMul", "h,gate", "g"),
        node("MatMul", "h,up", "u"),
        node("Sigmoid", "g", "s"),
        node("Mul", "g,s", "silu"),
        node("Mul", "silu,u", "inner"),
        node("MatMul", "inner,down", "change"),
        node("Add", "x,change"),
    ]
    matrices = {"gate": noise(96, 160, seed=1), "up": noise(96, 160, seed=2), "down": noise(160, 96, seed=3)}
    return nodes, {"two": np.float32(2), "epsilon": np.float32(1e-5), "gain": noise(96), **matrices}


@pytest.mark.parametrize("scale", [0, 1e-3, 1e3])
def test_a_gated_layer_of_one_row_is_two_dispatches(as_gpu, scale):
    nodes, weights = gated_layer()
    inputs = {"x": scale * noise(1, 1, 96)}
    model = assert_matches_onnxruntime(nodes, inputs, weights, scheduler=as_gpu)
    assert shaders(model, inputs) == ["row_product"] * 2


@pytest.mark.parametrize("rows", [1, 3, 9])
def test_packed_weights_take_no_more_dispatches_than_floats(as_gpu, rows):
    nodes, weights = gated_layer()
    inputs = {"x": noise(1, rows, 96)}
    network = onnx_model(nodes, inputs, weights)
    packed = quantize_model(network, weights="int4")
    model = gcrt.load(packed, scheduler=as_gpu)
    assert_close(model.run(inputs)["y"], onnxruntime_run(packed, inputs)[0])
    assert rows > 4 or len(shaders(model, inputs)) == len(shaders(gcrt.load(network, scheduler=as_gpu), inputs))


def test_a_normalised_row_beyond_halves_stays_float32(as_gpu):
    nodes, weights = gated_layer()
    nodes = [node("Mul", "input,input", "x"), *nodes[:-1]]
    inputs = {"input": 1000 * noise(1, 96)}
    network = onnx_model(nodes, inputs, weights, outputs="change")
    got = gcrt.load(network, "f16", scheduler=as_gpu).run(inputs)["change"]
    assert_close(got, onnxruntime_run(network, inputs)[0], 5e-3)


def test_packed_heads_share_one_product():
    nodes = [node("MatMul", f"x,w{name}", f"flat{name}") for name in "qk"]
    nodes += [node("Reshape", f"flat{name},heads", name) for name in "qk"]
    inputs = {"x": noise(1, 2, 64)}
    weights = {"wq": noise(64, 48), "wk": noise(64, 16, seed=1), "heads": np.array([1, 2, -1, 8])}
    packed = quantize_model(onnx_model(nodes, inputs, weights, outputs="q,k"), weights="int4")
    model = gcrt.load(packed)
    for got, want in zip(model.run(inputs).values(), onnxruntime_run(packed, inputs), strict=True):
        assert_close(got, want)
    assert sum(shader.startswith(("packed_", "conv")) for shader in shaders(model, inputs)) == 1
