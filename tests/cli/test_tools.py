"""`gcrt compare`, `gcrt info MODEL`, `gcrt.onnx_backend`, and the generated list of operators."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from helpers import assert_close, node, noise, onnx_model

import gcrt
from gcrt import onnx_backend
from gcrt.cli import main
from gcrt.compare import compare
from gcrt.compiler import ops
from gcrt.kernels.glsl.launch import launch
from gcrt.runtime.library import builtin_folder

X = noise(1, 3, 8, 8)
NETWORK = [
    node("Conv", "x,w", "a", name="conv"),
    node("Relu", "a", "b", name="relu"),
    node("MaxPool", "b", "c", name="pool", kernel_shape=[2, 2]),
    node("Flatten", "c", "d", name="flatten"),
    node("Softmax", "d", name="softmax"),
]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(onnx_model(NETWORK, {"x": X}, {"w": noise(5, 3, 3, 3)}))
    return str(tmp_path / "m.onnx")


@pytest.mark.parametrize("options", [[], ["--precision", "f16"]])
def test_compare_passes_a_sound_model(path, options):
    result = CliRunner().invoke(main, ["compare", path, "--all", *options])
    assert result.exit_code == 0, result.output
    assert "conv + relu" in result.stdout
    assert "all 4 nodes agree" in result.stdout


def test_compare_names_the_broken_kernel_and_no_other(path, tmp_path, monkeypatch):
    lower = ops.Pool.lower
    monkeypatch.setattr(ops.Pool, "lower", lambda pool, *rest: lower(ops.Pool("mean", pool.sliding), *rest))
    np.save(tmp_path / "x.npy", X)
    result = CliRunner().invoke(main, ["compare", path, str(tmp_path / "x.npy")])
    assert result.exit_code == 1
    assert result.stdout.endswith("1 of 4 nodes differ; the first is pool\n")
    assert [verdict.node for verdict in compare(gcrt.load(path), X) if not verdict.agrees] == ["pool"]


def test_a_kernel_that_does_not_compile_names_its_node_file_and_line(path, monkeypatch):
    monkeypatch.setattr(
        "gcrt.kernels.reductions.pool.launch", lambda device, shader, _, *a, **k: launch(device, shader, {}, *a, **k)
    )
    with pytest.raises(gcrt.ShaderError, match=r"^pool: ") as caught:
        gcrt.load(path, cache=False)
    file, line = Path(caught.value.file), caught.value.line
    assert file.is_relative_to(builtin_folder())  # the shader or a file that it includes, whichever the driver blames
    assert f"{file.name}:{line}" in str(caught.value)
    assert file.read_text().splitlines()[line - 1].strip() in str(caught.value)


def test_compare_accepts_nan_that_numpy_has_too():
    (verdict,) = compare(gcrt.load(onnx_model([node("Log", "x")], {"x": [3]})), np.float32([-1, 0, 2]))
    assert verdict.agrees


def test_info_needs_no_gpu(path):
    environment = os.environ | {"GCRT_DEVICE": "no such device"}
    result = subprocess.run(
        [sys.executable, "-m", "gcrt", "info", path], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("input   x: float32[1, 3, 8, 8]\noutput  y: float32[...]\n")


@pytest.mark.parametrize(
    ("nodes", "lack"),
    [
        ([node("ImageDecoder", "x", name="a\x1b[2J")], "operator ImageDecoder (node a\\x1b[2J)"),
        ([node("Cast", "x", "wide", to=11), node("Exp", "wide")], "y: this computes with float64"),
        (
            [node("NonZero", "x", "n"), node("Cast", "n", "late", to=11), node("Exp", "late")],
            "y: this computes with float64",
        ),
    ],
)
def test_info_lists_what_is_lacking(nodes, lack, tmp_path):
    (tmp_path / "m.onnx").write_bytes(onnx_model(nodes, {"x": X}))
    result = CliRunner().invoke(main, ["info", str(tmp_path / "m.onnx")])
    assert result.exit_code == 1
    assert "x: float32" in result.stdout
    assert lack in result.stdout


def test_backend():
    model = onnx.ModelProto.FromString(onnx_model([node("Sub", "a,b")], {"a": X, "b": X}))
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
    assert onnx_backend.is_compatible(model)
    assert_close(onnx_backend.run_model(model, [3 * X, X])[0], 3 * X - X)
    assert_close(onnx_backend.prepare(model).run({"b": 3 * X, "a": X})["y"], X - 3 * X)
    assert_close(onnx_backend.run_node(node("Less", "a,b"), [X, -X])[0], X < 0)
    model.graph.node[0].op_type = "Unknown"
    assert not onnx_backend.is_compatible(model)


def test_the_list_of_operators_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "operator_table.py"))
    pages = [tool["PAGE"].read_text(encoding="utf-8"), tool["page"]()]
    if onnx.defs.onnx_opset_version() < tool["NEWEST_OPSET"]:  # this onnx cannot name all that is missing
        pages = [re.sub("gcrt lacks these standard operators.*", "", page) for page in pages]
    assert pages[0] == pages[1], "run python tools/operator_table.py"
