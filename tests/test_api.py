"""The public API: its names, their docstrings and types, and the version. tools/check-install checks the wheel."""

import ast
import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import gcrt
from gcrt.cli import main

ROOT = Path(__file__).parent.parent
MODULES = ["compare", "graph", "litert", "onnx_backend", "ort", "quantize", "testing", "tune", "validate"]


def python(program):
    return subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_static_tools_read_the_names_that_python_has():
    stub = ast.parse((ROOT / "gcrt" / "__init__.pyi").read_text())
    (stated,) = [node.value for node in stub.body if isinstance(node, ast.Assign) and node.targets[0].id == "__all__"]
    assert sorted(ast.literal_eval(stated)) == gcrt.__all__


def test_dir_shows_the_public_names_alone_and_each_can_be_reached():
    assert set(dir(gcrt)) == {*gcrt.__all__, *MODULES, "__all__", "__version__"}
    assert [name for name in dir(gcrt) if not hasattr(gcrt, name)] == []
    assert not hasattr(gcrt, "importlib")


def test_importing_gcrt_loads_none_of_it():
    loaded = python("import sys, gcrt; dir(gcrt); print(*sys.modules)").split()
    assert [name for name in loaded if name.startswith(("gcrt", "numpy", "moderngl", "onnx"))] == ["gcrt"]


def test_the_command_and_sarif_give_the_packages_version(tmp_path):
    assert CliRunner().invoke(main, ["--version"]).output.split()[-1] == gcrt.__version__
    shader = tmp_path / "empty.comp"
    shader.write_text("#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() {}\n")
    sarif = CliRunner().invoke(main, ["validate", "--no-driver", "--format", "sarif", str(shader)]).stdout
    assert json.loads(sarif)["runs"][0]["tool"]["driver"]["version"] == gcrt.__version__
