"""The pytest plugin, on a small project of its own, in processes of its own."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import gcrt

SCALE = """#version 310 es
layout(local_size_x = THREADS) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float y[]; };
uniform vec2 line;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i < x.length() + SLACK) y[i] = line.x * x[i] + line.y;
}
"""

BRANCH = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Data { int v; };
void main() {
    if (v > 0)
        v = 1;
    else if (v < 0)
        v = 2;
    else
        v = 3;
}
"""

TESTS = """
import numpy as np
import pytest
import gcrt

x = np.arange(6, dtype=np.float32)
kept = []

def scale(run_shader, threads=8, slack=0):
    defines = {"THREADS": threads, "SLACK": slack}
    out = run_shader("scale.comp", {0: x, 1: np.zeros_like(x)}, (1, 1, 1), {"line": (2, 1)}, defines)
    np.testing.assert_array_equal(out[1], 2 * x + 1)

def test_right(run_shader, gc_context, pytestconfig):
    scale(run_shader)
    assert gc_context.kind == (pytestconfig.getoption("gc_context") or gc_context.kind)

def test_overrun(run_shader):
    scale(run_shader, slack=1)

@pytest.mark.gc_no_sanitize
def test_overrun_left_out(run_shader):
    scale(run_shader, slack=1)

def test_wide(run_shader):
    scale(run_shader, threads=256)

def test_leak(gc_context):
    kept.append(gcrt.GCTensor.from_numpy(x))

def test_gl_error(gc_context):
    with gc_context:
        gc_context.api.glUseProgram(987654)

@pytest.fixture
def result():
    return gcrt.GCTensor()

def test_function(gc_context, result):
    a = gcrt.GCTensor.from_numpy(x)
    multiply = gcrt.GCPixelWiseMultiplication()
    multiply.configure(a, a, result, 1.0)
    multiply.run()
    np.testing.assert_array_equal(result.numpy(), x * x)

def test_without_gl(run_shader):
    defines = {"THREADS": 8, "SLACK": 0}
    assert run_shader("scale.comp", {0: x, 1: x}, 1, {"line": (0, 1)}, defines, on="interpreter")[1].all()

@pytest.mark.parametrize("sign", [1, -1])
def test_branch(run_shader, sign):
    run_shader("branch.comp", {0: [sign]})
"""


@pytest.fixture
def project(tmp_path):
    """Runs pytest, and returns the tests that did not pass, with the output."""
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "scale.comp").write_text(SCALE)
    (tmp_path / "suite" / "branch.comp").write_text(BRANCH)
    (tmp_path / "suite" / "test_it.py").write_text(TESTS)
    (tmp_path / "pytest.ini").write_text("[pytest]")

    def run(*options):
        environment = {k: v for k, v in os.environ.items() if k != "GCRT_PROFILE" and not k.startswith("PYTEST")}
        command = [sys.executable, "-m", "pytest", "-v", "-p", "no:hypothesispytest", *options]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        output = result.stdout
        assert " passed" in output, output + result.stderr
        return set(re.findall(r"^(?:FAILED|ERROR) \S+::test_(\w+)", output, re.MULTILINE)), output

    return run


def test_leaks_gl_errors_and_coverage_under_xdist(project, tmp_path):
    failed, output = project("-n", "2", "--gc-context", "gl", "--gc-coverage", "lines.info")
    assert failed == {"leak", "gl_error"}
    assert "never ran: suite/branch.comp:10" in output
    assert "leaked 1 GPU buffer" in output and "GL_INVALID_VALUE" in output
    records = (tmp_path / "lines.info").read_text().split()
    assert [line for line in records if line.startswith("SF:")] == ["SF:suite/branch.comp", "SF:suite/scale.comp"]
    assert {"DA:6,1", "DA:8,1", "DA:10,0"} <= set(records[: records.index("end_of_record")])


def test_coverage_never_overwrites_a_test(tmp_path):
    test = tmp_path / "test_mine.py"
    test.write_text("def test(): pass")
    command = [sys.executable, "-m", "pytest", "--gc-coverage", test.name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "would overwrite" in result.stderr and test.read_text() == "def test(): pass"


def test_sanitize_and_profile(project):
    failed, output = project("--gc-sanitize", "--gc-profile", "es31-min", "-k", "not leak and not gl_error")
    assert failed == {"overrun", "wide"}
    assert re.search(r"scale.comp:8: error: index 6 is out of range for `x`", output)
    assert "256 invocations" in output


def test_no_context_fails_with_the_reason_unless_told_to_skip(project):
    failed, output = project("--gc-device", "no such GPU", "-k", "right or without")
    assert (failed, "no device matches 'no such GPU'" in output) == ({"right"}, True)
    failed, output = project("--gc-device", "no such GPU", "-k", "right or without", "--gc-skip-missing")
    assert (failed, "1 passed, 1 skipped" in output) == (set(), True)


def test_loading_the_plugin_loads_nothing_else():
    """So it cannot slow pytest down, nor break it on a system that lacks Linux's calls."""
    code = "import sys, pytest; old = set(sys.modules); import gcrt.testing.plugin; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert set(loaded) == {"gcrt", "gcrt.testing", "gcrt.testing.current", "gcrt.testing.plugin", "lazy_loader"}


def test_run_shader_takes_text_and_any_array_and_changes_none(run_shader):
    x = np.arange(12.0).reshape(3, 4).T
    y = np.zeros((4, 3), ">f4")
    out = run_shader(SCALE, {0: x, 1: y}, 3, {"line": np.float32([2, 0])}, {"THREADS": 4, "SLACK": 0})
    np.testing.assert_array_equal(out[1], 2 * x)
    assert not y.any()


def test_run_shader_errors(run_shader):
    with pytest.raises(gcrt.InvalidArgumentError, match=r"no shader 'absent\.comp'"):
        run_shader("absent.comp")
    with pytest.raises(gcrt.ShaderError) as error:
        run_shader(SCALE, defines={"THREADS": 4, "SLACK": 0.5})
    assert error.value.line == 8
