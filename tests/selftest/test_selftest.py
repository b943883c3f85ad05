"""`gcrt selftest`, and the progress that commands show on a terminal."""

import getpass
import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from click.testing import CliRunner

import gcrt
from gcrt.cli import main
from gcrt.kernels.glsl import launch
from gcrt.runtime.library import builtin_folder
from gcrt.selftest import checks


def test_it_passes_and_reaches_every_family_of_kernels(tmp_path, monkeypatch):
    shaders = set()
    monkeypatch.setitem(vars(gcrt.GCScheduler.get()), "observer", lambda step: shaders.add(step.kernel.shader))
    monkeypatch.setattr(checks, "_TIMED_SECONDS", 0)
    monkeypatch.setattr("gcrt.cli.selftest.speed_lines", lambda scheduler: ["the speeds"])
    result = CliRunner().invoke(main, ["selftest", "--report", str(tmp_path / "report.txt")])
    assert result.exit_code == 0, result.output
    report = (tmp_path / "report.txt").read_text()
    assert gcrt.GCScheduler.get().device.name in report and "checks passed" in report and " ms" in report
    assert "the speeds" in report

    def family(shader):
        """A device runs only those variants of a kernel that suit it."""
        return re.sub("_(strip|staged|frugal|columns?|rows|winograd|tiled|merge|shared|blocks|product)$", "", shader)

    needs_a_camera = {"unpack_plane"}
    every = {family(path.stem) for path in builtin_folder().rglob("*.comp")}
    assert set(map(family, shaders)) == every - needs_a_camera


@pytest.mark.parametrize(("damage", "sign"), [("1.01 * result / ", "is off by"), ("result // ", "pool.comp:")])
def test_a_faulty_driver_is_a_finding_and_the_report_names_nobody(damage, sign, tmp_path, monkeypatch):
    real_source = launch.builtin_source

    def damaged(*arguments):
        source = real_source(*arguments)
        return replace(source, text=source.text.replace("MEAN ? result / ", f"MEAN ? {damage}"))

    some = [check for check in checks.checks() if check.group in ("Pool", "Softmax")]
    monkeypatch.setattr("gcrt.cli.selftest.checks", lambda: some)
    monkeypatch.setattr(launch, "builtin_source", damaged)
    result = CliRunner().invoke(main, ["selftest", "--report", str(tmp_path / "report.txt")])
    assert result.exit_code == 1, result.output
    report = (tmp_path / "report.txt").read_text()
    assert "FAIL  Pool" in report and "ok    Softmax" in report and sign in report
    assert str(builtin_folder().parent) not in report
    assert not {getpass.getuser(), socket.gethostname()} & set(report.split())


SLOW_DRIVER = """
import sys, time
from gcrt.cli import main
from gcrt.gl import program
real = program._compile
program._compile = lambda *arguments: time.sleep(0.25) or real(*arguments)
main(sys.argv[1:])
"""


def test_a_long_load_shows_progress_on_a_terminal(digits):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-c", SLOW_DRIVER, "run", digits / "model.onnx", digits / "seven.png"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # the end of a terminal's output
            while part := os.read(ours, 4096):
                shown += part
        results = process.stdout.read()
    os.close(ours)
    assert process.returncode == 0
    assert b"shaders compiled" in shown and b"shaders" not in results and b"class 7" in results
