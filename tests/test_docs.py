"""Every ```python block of the manual runs, page by page, and every link leads somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gcrt.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def save_shaders(page, folder):
    """Each ```glsl block exactly as a reader copies it, under the name that ends the sentence before it."""
    names = re.findall(r"`(\w+\.comp)`:\n\n```glsl\n", page.read_text())
    for name, block in zip(names, blocks(page, "glsl"), strict=True):
        (folder / name).write_text(block)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    shutil.copytree(ROOT / "examples" / "digits", tmp_path / "examples" / "digits")
    shutil.copy(ROOT / "examples" / "digits" / "model.onnx", tmp_path / "model.onnx")
    save_shaders(page, tmp_path)
    (tmp_path / "snippets.py").write_text("\n".join(blocks(page, "python")))
    result = subprocess.run([sys.executable, "snippets.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_plugins_example_passes_the_sanitizer(tmp_path):
    page = ROOT / "docs" / "testing.md"
    save_shaders(page, tmp_path)
    (tmp_path / "test_scale.py").write_text(blocks(page, "python")[0])
    command = [sys.executable, "-m", "pytest", "--gc-sanitize"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_validator_prints_what_its_page_shows(tmp_path, monkeypatch):
    page = ROOT / "docs" / "validator.md"
    save_shaders(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    command, shown = blocks(page, "console")[0].split("\n", 1)
    assert CliRunner().invoke(main, command.removeprefix("$ gcrt ")).output == shown


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text()):
        assert anchor in anchors(page.parent / file if file else page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
