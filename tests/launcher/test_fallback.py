"""Models that gcrt cannot run, with the launcher's settings in the environment."""

import os
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest
from helpers import assert_close, noise
from tflite_nets import Net, options, schema

import gcrt
from gcrt import litert, ort
from gcrt.launcher import settings

pytestmark = pytest.mark.filterwarnings("error:gcrt leaves")


@pytest.fixture
def fallback(monkeypatch):
    import onnxruntime  # noqa: F401 (other tests import it, and it cannot be loaded under two names)

    monkeypatch.setenv(settings.FALLBACK, "1")


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]> net {text}')


LABELLING = onnx_model(
    """(int64[n] x) => (string[n] y) {
        y = ai.onnx.ml.CategoryMapper<cats_int64s = [1, 2], cats_strings = ["one", "two"]>(x)
    }"""
).SerializeToString()
SQUARING = onnx_model("(int64[n] x) => (int64[n] y) { y = Mul(x, x) }").SerializeToString()
SCALING = onnx_model("(float[2] x) => (float[2] y) { y = Mul(x, x) }").SerializeToString()


def test_a_refused_session(fallback, tmp_path):
    (tmp_path / "labels.onnx").write_bytes(LABELLING)
    with pytest.warns(RuntimeWarning, match="labels.onnx.*CategoryMapper") as warned:
        session = ort.InferenceSession(tmp_path / "labels.onnx", providers=ort.get_available_providers())
    assert len(warned) == 1
    assert (session.get_outputs()[0].type, session.get_providers()) == ("tensor(string)", ["CPUExecutionProvider"])
    assert session.run(None, {"x": np.int64([2, 1])})[0].tolist() == ["two", "one"]
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
        session.run(None, {"x": np.float32([1])})


def test_a_session_that_fails_at_a_run(fallback):
    session, large = ort.InferenceSession(SQUARING), np.int64([1 << 20, 3])
    with pytest.raises(gcrt.InvalidArgumentError):  # which is no reason to leave the GPU
        session.run(None, {"x": large[None]})
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(large, "cuda"))
    binding.bind_output("y", "cuda")
    with pytest.warns(RuntimeWarning, match="32-bit"):
        session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [1 << 40, 9]
    assert session.run(["y"], {"x": large})[0].tolist() == [1 << 40, 9]


def test_the_real_onnxruntime_loads_beside_the_stand_in():
    program = f"""if True:
        import gcrt, numpy as np
        gcrt.install(fallback=True)
        import onnxruntime
        print(*onnxruntime.InferenceSession({LABELLING!r}).run(None, dict(x=np.int64([2])))[0])
        from onnxruntime.capi import _pybind_state
        print(onnxruntime.__name__, _pybind_state.__name__)
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=os.environ)
    assert result.stdout.split() == ["two", "gcrt.ort", "gcrt.ort.capi._pybind_state"], result.stderr
    assert result.stderr.count("gcrt leaves") == 1


def doubles():
    net = Net()
    x = net.input(noise(1, 2))
    y = net.op("CAST", net.op("CAST", x, out=np.float64))
    net.model.signatureDefs = [schema.SignatureDefT([schema.TensorMapT("x", x)], [schema.TensorMapT("y", y)], "run")]
    return net.finish()


def test_without_the_option_it_is_an_error():
    with pytest.raises(gcrt.UnsupportedError):
        ort.InferenceSession(LABELLING)
    with pytest.raises(gcrt.UnsupportedError):
        litert.Interpreter(model_content=doubles()).allocate_tensors()


def test_a_refused_interpreter(fallback):
    interpreter = litert.Interpreter(model_content=doubles())
    taken = interpreter.tensor(0)
    interpreter.resize_tensor_input(0, [3, 2])
    with pytest.warns(RuntimeWarning, match="float64"):
        interpreter.allocate_tensors()
    taken()[...] = noise(3, 2)
    interpreter.invoke()
    assert_close(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), noise(3, 2))

    runner = litert.Interpreter(model_content=doubles()).get_signature_runner()
    with pytest.warns(RuntimeWarning, match="float64"):
        assert_close(runner(x=noise(4, 2))["y"], noise(4, 2))


@pytest.mark.parametrize("has_state", [False, True])
def test_an_interpreter_that_fails_at_a_run(fallback, has_state):
    net = Net()
    x = net.input(np.int64([1]))
    outputs = [net.op("MUL", x, x, out=np.int64, options=options("Mul"))]
    if has_state:
        state = net.tensor(np.float32, (1, 3), isVariable=True)
        weights = noise(3, 2), noise(3, 3), noise(3)
        outputs.append(net.op("RNN", net.input(noise(1, 2)), *weights, state, options=options("RNN")))
    interpreter = litert.Interpreter(model_content=net.finish(*outputs))
    interpreter.allocate_tensors()
    interpreter.invoke()
    interpreter.set_tensor(x, np.int64([1 << 20]))
    if has_state:
        with pytest.raises(RuntimeError, match="32-bit"):
            interpreter.invoke()
    else:
        with pytest.warns(RuntimeWarning, match="32-bit"):
            interpreter.invoke()
        assert interpreter.get_tensor(outputs[0]).tolist() == [1 << 40]


def test_the_precision_reaches_both_stand_ins(monkeypatch):
    monkeypatch.setenv(settings.PRECISION, "f16")
    assert ort.InferenceSession(SCALING).model.config.precision == "f16"
    net = Net()
    net.op("ABS", net.input(noise(2)))
    interpreter = litert.Interpreter(model_content=net.finish())
    interpreter.allocate_tensors()
    assert interpreter._engine._model(None).config.precision == "f16"
