"""The public API: its names, their docstrings and types, and the version. tools/check-install checks the wheel."""

import ast
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
from functools import cache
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


def public_names():
    """Each as its path from `gcrt`, with its object."""
    for module in (gcrt, *(getattr(gcrt, name) for name in MODULES)):
        yield module.__name__, module
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def written_docstring(thing):
    """The docstring in the source. `__doc__` may be a base class's, or one that a dataclass or an enum made up."""
    if not inspect.isclass(thing):
        return thing.__doc__
    return docstrings_of_classes(sys.modules[thing.__module__]).get(thing.__name__)


@cache
def docstrings_of_classes(module):
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    return {node.name: ast.get_docstring(node) for node in nodes if isinstance(node, ast.ClassDef)}


def test_every_public_name_has_a_docstring_of_its_own():
    described = {name: thing for name, thing in public_names() if callable(thing) or inspect.ismodule(thing)}
    assert [name for name, thing in described.items() if not written_docstring(thing)] == []


def test_the_reference_shows_every_public_name_once():
    pages = "".join(page.read_text() for page in (ROOT / "docs" / "api").glob("*.md"))
    assert sorted(re.findall(r"^::: gcrt\.(\w+)$", pages, re.MULTILINE)) == sorted({*gcrt.__all__, *MODULES})


def test_every_name_in_the_manual_can_be_reached():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    names = {name for page in pages for name in re.findall(r"(?<![\w./-])gcrt(?:\.\w+)+", page.read_text())}
    for name in names:
        pkgutil.resolve_name(name)


def test_a_checkout_finds_its_shaders_with_no_editable_install():
    """Without `site`, Python sees the dependencies, but not the hook that maps gcrt.shaders to its folder."""
    program = "from gcrt.runtime.source import builtin_folder; print(builtin_folder())"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    found = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=ROOT, env=environment, text=True)
    assert found.strip() == str(ROOT / "shaders")
