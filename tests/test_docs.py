"""The manual's snippets run, its guides print what they show, it uses only public names, and its links lead somewhere.

The language of a block says what happens to it. A `python` or `glsl` block runs or is saved, and a guide's `console`
blocks run. A `py` or `sh` block needs what a test does not have, such as a camera or the network, and does not run.
"""

import ast
import doctest
import importlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from click.testing import CliRunner

from gcrt.cli import main

ROOT = Path(__file__).parent.parent
REFERENCE = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
PAGES = [*REFERENCE, *GUIDES, ROOT / "CONTRIBUTING.md"]
EXAMPLES = sorted((ROOT / "examples").rglob("*.py"))
PUBLIC_PACKAGES = {"compare", "graph", "litert", "onnx_backend", "ort", "quantize", "testing", "tune", "validate"}


def name_of(path):
    return path.name


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(page, digits, tmp_path, monkeypatch):
    """The reader's working folder. A block is a file there if the sentence before it ends with the file's name."""
    shutil.copytree(digits, tmp_path / "examples" / "digits")
    shutil.copy(digits / "model.onnx", tmp_path / "model.onnx")
    named_block = r"`(\w+\.(?:comp|py))`:\n\n```(?:glsl|python)\n(.*?)^```$"
    for name, text in re.findall(named_block, page.read_text(), re.DOTALL | re.MULTILINE):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


def transcript(block):
    """Each command of a console block, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def output_of(command, capsys):
    """Run a command. Scripts and gcrt's own commands run in this process, which saves a second each."""
    program, *arguments = shlex.split(command)
    if program == "python":
        (script,) = arguments
        runpy.run_path(script, run_name="__main__")
        return capsys.readouterr().out
    if program == "gcrt" and arguments[0] != "launch":
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output
    if program in ("gcrt", "pytest"):
        command = f"{shlex.quote(sys.executable)} -m {command}"
    result = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in REFERENCE if blocks(page, "python")], ids=name_of)
def test_snippets_run(page, folder):
    (folder / "snippets.py").write_text("\n".join(blocks(page, "python")))
    result = subprocess.run([sys.executable, "snippets.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_prints_what_it_shows(page, folder, capsys):
    steps = [step for block in blocks(page, "console") for step in transcript(block)]
    assert steps
    for command, shown in steps:
        printed = output_of(command, capsys)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"


@pytest.mark.parametrize("page", [ROOT / "docs" / "testing.md"], ids=name_of)
def test_the_plugins_example_passes_the_sanitizer(page, folder, capsys):
    (folder / "test_scale.py").write_text(blocks(page, "python")[0])
    assert "1 passed" in output_of("pytest --gc-sanitize test_scale.py", capsys)


@pytest.mark.parametrize("page", [ROOT / "docs" / "validator.md"], ids=name_of)
def test_the_validator_prints_what_its_page_shows(page, folder, capsys):
    ((command, shown),) = transcript(blocks(page, "console")[0])
    assert output_of(command, capsys) == shown


def names_from_gcrt(source):
    """The full dotted name of all that the source imports from gcrt, or reaches through such an import."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {"gcrt": "gcrt"}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    names = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and re.fullmatch(r"[\w.]+", rest):
                names.add(f"{imported[first]}.{rest}")
    return {name for name in names if name.startswith("gcrt.")}


def is_public(name):
    parts = name.split(".")[1:]
    owner = importlib.import_module(f"gcrt.{parts.pop(0)}" if parts[0] in PUBLIC_PACKAGES else "gcrt")
    for part in parts:
        offered = getattr(owner, "__all__", ()) if isinstance(owner, ModuleType) else dir(owner)
        if part not in offered or (part.startswith("_") and part != "__version__"):
            return False
        owner = getattr(owner, part)
    return True


def internal_names(source):
    return sorted(name for name in names_from_gcrt(source) if not is_public(name))


@pytest.mark.parametrize("path", [*EXAMPLES, *PAGES], ids=name_of)
def test_only_public_names_are_used(path):
    source = path.read_text() if path in EXAMPLES else "\n".join(blocks(path, "(?:python|py)"))
    assert internal_names(source) == []


@pytest.mark.parametrize(
    "source",
    [
        "from gcrt.core.errors import require",
        "import gcrt.core",
        "from gcrt import graph as g; g.stream",
        "gcrt.Model._run",
    ],
)
def test_an_internal_name_is_noticed(source):
    assert internal_names(source)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    assert [(file, anchor) for file, anchor in links if anchor not in anchors(page.parent / (file or page.name))] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
