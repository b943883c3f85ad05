"""Layer norm, GELU and softmax as exporters spell them out: right, and one dispatch each."""

import numpy as np
import pytest
from helpers import assert_matches_onnxruntime, node, noise, onnx_model

import gcrt

NUMBERS = {"eps": 1e-12, "one": 1, "two": 2, "three": 3, "half": 0.5, "root2": 2**0.5, "k": 0.044715, "c": 0.79788456}
WEIGHTS = {name: np.float32(value) for name, value in NUMBERS.items()}
WEIGHTS |= {"g": noise(24), "b": noise(24, seed=1), "w": noise(24, 24), "last": np.array([-1])}


def program(text):
    """Nodes from statements such as "d = Sub x,m"."""
    statements = [statement.split() for statement in text.split(";")]
    axes = {"ReduceMean": {"axes": [-1]}, "ReduceMax": {"axes": [-1]}}
    return [node(op_type, inputs, output, **axes.get(op_type, {})) for output, _, op_type, inputs in statements]


def run(text, x):
    nodes = program(text)
    weights = {name: value for name, value in WEIGHTS.items() if any(name in each.input for each in nodes)}
    model = assert_matches_onnxruntime(nodes, {"x": x}, weights, opset=14)
    return [step.kernel.shader for step in model.plan(x).steps]


CENTRED = "m = ReduceMean x; d = Sub x,m"
DEVIATION = "v = ReduceMean q; e = Add v,eps; s = Sqrt e"
LAYER_NORM = f"{CENTRED}; q = Pow d,two; {DEVIATION}; n = Div d,s; a = Mul n,g; y = Add a,b"
FORMS = {
    "PyTorch's layer norm": (LAYER_NORM, "normalize"),
    "with a reciprocal": (f"{CENTRED}; q = Mul d,d; {DEVIATION}; r = Reciprocal s; y = Mul r,d", "normalize"),
    "Keras's layer norm": (
        f"{CENTRED}; q = Mul d,d; {DEVIATION}; r = Reciprocal s; f = Mul r,g; a = Mul x,f; t = Mul m,f; u = Sub b,t;"
        "y = Add a,u",
        "normalize",
    ),
    "RMS norm": (f"q = Pow x,two; {DEVIATION}; r = Div one,s; n = Mul x,r; y = Mul g,n", "normalize"),
    "softmax": ("m = ReduceMax x; d = Sub x,m; e = Exp d; s = ReduceSum e,last; y = Div e,s", "softmax"),
    "log softmax": ("m = ReduceMax x; d = Sub x,m; e = Exp d; s = ReduceSum e,last; l = Log s; y = Sub d,l", "softmax"),
    "GELU": ("p = MatMul x,w; d = Div p,root2; e = Erf d; a = Add e,one; m = Mul p,a; y = Mul m,half", "conv"),
    "GELU by tanh": (
        "p = MatMul x,w; h = Mul p,half; q = Pow p,three; r = Mul q,k; s = Add p,r; t = Mul s,c; u = Tanh t;"
        "a = Add u,one; y = Mul h,a",
        "conv",
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_one_dispatch(name):
    text, shader = FORMS[name]
    (only,) = run(text, noise(2, 5, 24))
    assert only.startswith(shader)


def test_a_formula_rides_on_a_reduction():
    assert run("a = Tanh x; q = Mul a,a; m = ReduceMean q; y = Sqrt m", noise(2, 5, 24)) == ["reduce"]
    assert run("m = ReduceMean x; d = Sub m,x; q = Mul d,d; y = ReduceMean q", noise(2, 5, 24)) == ["reduce"] * 2


def test_a_lookalike_is_left_alone():
    assert "normalize" not in run(LAYER_NORM.replace("d,two", "x,two"), noise(2, 5, 24))


def test_a_step_that_is_needed_elsewhere_stays():
    assert "normalize" in run(LAYER_NORM.replace("a,b", "a,s"), noise(2, 5, 24))


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    "nodes", [program(LAYER_NORM), [node("LayerNormalization", "x,g,b", epsilon=1e-12)]], ids=["spelt out", "whole"]
)
def test_epsilon_does_not_wreck_layer_norm(nodes, precision):
    x = np.stack([np.full(24, 0.1, np.float32), np.full(24, 1000.1, np.float32), 1000 + noise(24) / 100])
    centred = x - x.mean(1, np.float64, keepdims=True)
    want = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-12) * WEIGHTS["g"] + WEIGHTS["b"]
    got = gcrt.load(onnx_model(nodes, {"x": x}, WEIGHTS), precision=precision).run(x)["y"]
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_an_attention_block_needs_no_copies():
    def heads(name, order):
        return [
            node("MatMul", f"x,w{name}", f"{name}0"),
            node("Identity", "k0", "k1") if name == "k" else node("Add", f"b{name},{name}0", f"{name}1"),
            node("Reshape", f"{name}1,split", f"{name}2"),
            node("Transpose", f"{name}2", name, perm=order),
        ]

    nodes = [*heads("q", [0, 2, 1, 3]), *heads("k", [0, 2, 3, 1]), *heads("v", [0, 2, 1, 3])]
    nodes += program("s = MatMul q,k; t = Div s,eight; u = Add t,mask; p = Softmax u; a = MatMul p,v")
    nodes += [
        node("Transpose", "a", "b", perm=[0, 2, 1, 3]),
        *program("c = Reshape b,join; d = MatMul c,w; y = Add d,x"),
    ]
    weights = {f"w{name}": noise(24, 24, seed=i) / 4 for i, name in enumerate(["q", "k", "v", ""])}
    weights |= {"split": np.array([2, 7, 3, 8]), "join": np.array([2, 7, 24]), "eight": np.float32(8)}
    weights |= {"bq": noise(24), "bv": noise(24, seed=1)}
    inputs = {"x": noise(2, 7, 24), "mask": noise(2, 1, 1, 7)}
    steps = assert_matches_onnxruntime(nodes, inputs, weights).plan(inputs).steps
    assert len(steps) <= 5
    assert "pointwise" not in [step.kernel.shader for step in steps]
