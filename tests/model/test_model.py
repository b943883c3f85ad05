"""`Model`: its inputs, its life, its travels between processes, and its growth with the graph."""

import gc
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.compare import compare

X = noise(2, 3, 4)
WEIGHTS = noise(4, 5)
DATA = onnx_model([node("MatMul", "x,w")], {"x": ("batch", 3, 4)}, {"w": WEIGHTS})


@pytest.fixture(scope="module")
def model():
    return gcrt.load(DATA)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: x.tolist(),
        lambda x: {"x": x},
        gcrt.GCTensor.from_numpy,
    ],
    ids=["fortran", "strided", "reversed", "read-only", "unaligned", "swapped", "float64", "list", "dict", "tensor"],
)
def test_inputs_in_every_form(model, disguise):
    model.run(np.zeros_like(X))
    assert_close(model.run(disguise(X))["y"], X @ WEIGHTS)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (X[0], r"takes the shape \(batch, 3, 4\), but got \(3, 4\)"),
        (X.astype(np.complex64), "complex64"),
        (X.astype(np.float64) * 1e300, "cannot hold"),
        ([[1], [2, 3]], "not an array"),
        ({"z": X}, r"\['z'\].*x: float32"),
        (None, "pass a dict"),
    ],
)
def test_wrong_inputs(model, inputs, message):
    with pytest.raises(gcrt.InvalidArgumentError, match=message):
        model.run(inputs)


def test_wrong_tensors(model, es31_min):
    with pytest.raises(gcrt.InvalidArgumentError, match="float16"):
        model.run(gcrt.GCTensor.from_numpy(X.astype(np.float16)))
    freed = gcrt.GCTensor.from_numpy(X)
    freed.allocator().free()
    for tensor in (freed, gcrt.GCTensor.from_numpy(X, ctx=es31_min)):
        with pytest.raises(gcrt.InvalidArgumentError):
            model.run(tensor)
    assert_close(model.run(X)["y"], X @ WEIGHTS)


def test_a_newcomers_mistakes_say_what_to_do():
    codes = onnx_model([node("DequantizeLinear", "x,scale")], {"x": np.zeros(2, np.int8)}, {"scale": np.float32(0.1)})
    for mistake, advice in [
        (lambda: gcrt.load(codes).run(np.float32([0.5, 0.25])), "quantize real numbers"),
        (lambda: gcrt.load(codes, scheduler=0), "scheduler must be of type"),
        (lambda: gcrt.load(codes, config="f16"), "config must be of type"),
        (lambda: list(compare("model.onnx")), "model must be of type Model"),
        (lambda: gcrt.GCTensor(np.zeros(2)), "from_numpy"),
    ]:
        with pytest.raises(gcrt.InvalidArgumentError, match=advice):
            mistake()


def test_integers_convert_only_without_loss():
    model = gcrt.load(onnx_model([node("Add", "x,x")], {"x": np.zeros(2, np.int64)}, dtype=np.int64))
    for x in ([1.0, 2.0], np.array([1, 2], np.uint8), gcrt.GCTensor.from_numpy(np.array([1, 2], np.int32))):
        assert_close(model.run(x)["y"], np.array([2, 4]))
    for x in ([1.5, 2], [np.nan, 2], [1 << 40, 2]):
        with pytest.raises(gcrt.InvalidArgumentError, match="cannot hold"):
            model.run(x)


def test_results_belong_to_the_caller(model):
    first = model.run(X)["y"]
    model.run(-X)
    assert_close(first, X @ WEIGHTS)


def test_a_shape_that_depends_on_an_input():
    model = gcrt.load(onnx_model([node("Reshape", "x,shape")], {"x": X, "shape": np.zeros(2, np.int64)}))
    for shape in ([4, 6], [2, 12], [4, 6]):
        assert_close(model.run({"x": X, "shape": shape})["y"], X.reshape(shape))


def test_close_frees_memory_at_once_and_ends_all_use():
    context = gcrt.GCScheduler.get().context
    gc.collect()
    gc.disable()
    try:
        before = context.count()["bytes"]
        with gcrt.load(DATA) as model:
            model.run(X)
            assert context.count()["bytes"] > before
        assert context.count()["bytes"] == before
    finally:
        gc.enable()
    model.close()
    for use in (lambda: model.run(X), lambda: model.graph(X), lambda: pickle.dumps(model)):
        with pytest.raises(gcrt.InvalidArgumentError, match="closed"):
            use()


def test_a_pickle_keeps_the_options_and_needs_no_file(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(DATA)
    model = gcrt.load(path, "f16")
    want = model.run(X)["y"]
    path.unlink()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(X)["y"], want)


def test_the_process_pool_example(tmp_path):
    (tmp_path / "model.onnx").write_bytes(DATA)
    script = Path(__file__).parents[2] / "examples" / "process_pool.py"
    done = subprocess.run(
        [sys.executable, script, tmp_path / "model.onnx"], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.count("[(1, 3, 5)]") == 8, done.stderr


def chain(size):
    return [node("MatMul", f"t{i},w", f"t{i + 1}") for i in range(size)]


def pointwise_chain(size):
    return [node("Tanh" if i % 2 else "Neg", f"t{i}", f"t{i + 1}") for i in range(size)]


def fan(size):
    """Half the nodes are live at once."""
    count = size // 2
    branches = [node("MatMul", "t0,w", f"b{i}") for i in range(count)]
    branches += [node("MatMul", f"b{i},w", f"c{i}") for i in range(count)]
    return [*branches, node("Max", ",".join(f"c{i}" for i in range(count)), f"t{size}")]


@pytest.mark.parametrize("nodes", [chain, pointwise_chain, fan])
def test_load_grows_linearly(nodes):
    x, weights = noise(4, 4), {"w": np.eye(4, dtype=np.float32)[[1, 2, 3, 0]]}

    def cost(size):
        """Seconds of CPU to load, and the allocations that the model holds."""
        data = onnx_model(nodes(size), {"t0": x}, weights, f"t{size}")
        gc.collect()
        before = np.array([time.process_time(), sys.getallocatedblocks()])
        model = gcrt.load(data)
        after = np.array([time.process_time(), sys.getallocatedblocks()])
        assert_close(model.run(x)[f"t{size}"], onnxruntime_run(data, {"t0": x})[0], 1e-3)
        return after - before

    cost(100)  # compiles the shaders
    assert (cost(3000) < 30 * cost(300)).all()  # quadratic growth would give 100
