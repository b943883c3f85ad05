"""Starting up in hostile surroundings. Each case needs a process of its own."""

import os
import shutil
import subprocess
import sys

import pytest

MULTIPLY = """
import numpy as np, gcrt
def multiply():
    x, out = gcrt.GCTensor.from_numpy(np.float32([1, 2, 3])), gcrt.GCTensor()
    function = gcrt.GCPixelWiseMultiplication()
    function.configure(x, x, out, 0.5)
    function.run()
    assert out.numpy().tolist() == [0.5, 2, 4.5]
"""


def python(*arguments, wrapper=(), **environment):
    """An environment variable set to None is removed."""
    merged = os.environ | {"GCRT_CONTEXT": None, "GCRT_DEVICE": None, "PYTHONWARNINGS": None} | environment
    env = {name: value for name, value in merged.items() if value is not None}
    return subprocess.run([*wrapper, sys.executable, *arguments], env=env, capture_output=True, text=True, timeout=120)


def passes(code, **options):
    result = python("-c", MULTIPLY + code, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_import_opens_no_context_and_loads_no_parser():
    passes(
        "import sys; gcrt.load; assert not {'moderngl', 'onnx', 'tflite', 'PIL', 'click', 'rich'} & set(sys.modules)"
    )


def test_starts_without_a_display_warns_once_of_software_and_exits_cleanly():
    code = "multiply(); multiply(); print(gcrt.GCScheduler.get().device.software)"
    result = passes(code, DISPLAY=None, WAYLAND_DISPLAY=None)
    assert result.stderr.count("is using the software renderer") == (result.stdout.strip() == "True")
    assert "Exception" not in result.stderr


def test_hosts_default_moderngl_context_stays():
    passes("""
import moderngl
host = moderngl.create_context(standalone=True, backend="egl", libegl="libEGL.so.1", libgl="libGL.so.1")
multiply()
assert moderngl.get_context() is host
""")


def test_library_with_an_llvm_of_its_own_binds_to_that(tmp_path):
    """A stand-in for Triton's library: the test records how it is loaded."""
    (tmp_path / "triton" / "_C").mkdir(parents=True)
    (tmp_path / "triton" / "_C" / "libtriton.so").touch()
    passes(f"""
import contextlib, ctypes, os, sys
from gcrt.gl import neighbours
multiply()
sys.path[:] = [{str(tmp_path)!r}]
modes, neighbours.CDLL = [], lambda path, mode: modes.append(mode)
with contextlib.suppress(ImportError):
    import triton._C.libtriton
assert modes == [os.RTLD_DEEPBIND] * hasattr(ctypes.CDLL(None), "LLVMContextCreate")
""")


def test_runs_on_a_driver_with_compute_only_in_es():
    code = "multiply(); assert gcrt.GCScheduler.get().context.es"
    passes(code, MESA_GL_VERSION_OVERRIDE="3.1", MESA_GLES_VERSION_OVERRIDE="3.1")


def test_missing_driver_says_what_was_tried_and_what_to_install():
    result = python("-m", "gcrt", "info", GCRT_CONTEXT="gles", __EGL_VENDOR_LIBRARY_FILENAMES="/no/such.json")
    assert result.returncode == 2
    assert "Tried:" in result.stderr and "apt-get install" in result.stderr and "Traceback" not in result.stderr


def test_misspelt_device_lists_the_real_ones():
    real = python("-m", "gcrt", "info").stdout.splitlines()[0].removesuffix("  (selected)")
    result = python("-m", "gcrt", "info", GCRT_DEVICE="malli")
    assert result.returncode == 2
    assert "'malli'" in result.stderr and real in result.stderr


def test_forked_child_is_refused_at_once_and_the_parent_carries_on():
    passes("""
import os
model = gcrt.load(os.environ["DIGITS"])
x = np.ones((1, 1, 8, 8), np.float32)
before = model.run(x)["scores"]
if os.fork() == 0:
    refusals = 0
    for use in (multiply, lambda: model.run(x)):
        try:
            use()
        except gcrt.DeviceError as error:
            refusals += "spawn" in str(error)
    del model
    raise SystemExit(2 - refusals)
assert os.wait()[1] == 0
assert (model.run(x)["scores"] == before).all()
""")


HOST_CONTEXT = """
import moderngl
host = moderngl.create_context(standalone=True, {})
buffer = host.buffer(b"host data")
multiply()
assert buffer.read() == b"host data" and host.error == "GL_NO_ERROR"
"""


@pytest.mark.parametrize("kind", ["gles", "gl"])
def test_egl_context_of_the_host_program_is_put_back(kind):
    passes(HOST_CONTEXT.format("backend='egl', libgl='libGL.so.1', libegl='libEGL.so.1'"), GCRT_CONTEXT=kind)


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs an X server")
@pytest.mark.parametrize("kind", ["gles", "gl"])
def test_glx_context_of_a_windowed_host_program_is_put_back(kind):
    code = HOST_CONTEXT.format("libgl='libGL.so.1', libx11='libX11.so.6'")
    passes(code, wrapper=["xvfb-run", "--auto-servernum"], GCRT_CONTEXT=kind)


@pytest.fixture(autouse=True)
def digits_for_children(digits, monkeypatch):
    monkeypatch.setenv("DIGITS", str(digits / "model.onnx"))
