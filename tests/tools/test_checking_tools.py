"""The tools that check the kernels on other drivers and at other sizes."""

import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import node, onnx_model

import gcrt

TOOLS = Path(__file__).parents[2] / "tools"


def exit_code(tool, arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [tool, *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(TOOLS / tool / "__main__.py"), run_name="__main__")
    return stop.value.code


@pytest.mark.parametrize(
    ("arguments", "installs"),
    [("report --help", False), ("tiles no-such-gpu", False), ("setup", True), ("report -d pi4", True)],
)
def test_drivers_are_built_only_for_a_command_that_runs(arguments, installs, monkeypatch):
    installer = Mock()
    monkeypatch.syspath_prepend(TOOLS / "drivers")
    monkeypatch.setitem(sys.modules, "install", installer)
    monkeypatch.setitem(sys.modules, "report", Mock())
    exit_code("drivers", arguments.split(), monkeypatch)
    assert installer.install.called == installs


@pytest.mark.parametrize(("last_factor", "code"), [(1, 0), (np.nan, 1)])
def test_a_late_nan_fails_the_check_of_sizes(last_factor, code, tmp_path, monkeypatch):
    (tmp_path / "yolo.onnx").write_bytes(onnx_model([node("Neg", "image")], {"image": (1, 3, "h", "w")}))
    factors = iter([1] * 11 + [last_factor])
    monkeypatch.setattr(gcrt.Model, "run", lambda _, feeds: {"y": -feeds["image"] * next(factors)})
    assert exit_code("check_sizes", [tmp_path, "yolo"], monkeypatch) == code


@pytest.mark.parametrize(("name", "advice"), [("ppocrv4_rec", "tools/fetch_models.py"), ("yollo", "yolo")])
def test_a_model_that_cannot_be_exported_is_named(name, advice, tmp_path, monkeypatch, capsys):
    assert exit_code("check_sizes", [tmp_path, name], monkeypatch) == 2
    assert advice in capsys.readouterr().err
