"""`gcrt validate` as people and CI use it."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from gcrt.cli import main
from gcrt.validate import builtin

SHADER = """#version 310 es
// Größe: 16 × 1
layout(local_size_x = 16) in;
layout(std430, binding = 0) buffer Data { float v[]; } data;
uniform uint n;
shared float s[16];
void main() {
    uint i = gl_GlobalInvocationID.x;
    s[gl_LocalInvocationIndex] = i < n ? data.v[i] : 0.0;
#ifdef FIXED
    barrier();
#endif
    if (i < n) data.v[i] = s[15u - gl_LocalInvocationIndex];
}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my shader.comp").write_text(SHADER, encoding="utf-8")
    return lambda *arguments: CliRunner().invoke(main, ["validate", *arguments], catch_exceptions=False)


def findings(result):
    return json.loads(result.stdout)["findings"]


def test_text_is_like_a_compilers(run):
    result = run("my shader.comp", "--uniform", "n=32")
    heading, code = result.stdout.splitlines()
    assert result.exit_code == 1
    assert heading.startswith("my shader.comp:13: error: race on `s`") and heading.endswith("[shared-race]")
    assert code.strip() == SHADER.splitlines()[12].strip()


@pytest.mark.parametrize("option", ["--limits", "--profile"])
def test_a_profile_is_chosen_on_the_command_line_or_in_a_comment(run, tmp_path, option):
    wide = "#version 310 es\nlayout(local_size_x = 16, local_size_y = 16) in;\nvoid main() {}\n"
    (tmp_path / "wide.comp").write_text(wide)
    (tmp_path / "for_pi.comp").write_text(f"{wide}// gcrt: {option} v3d\n")
    assert "[invocations]" in run("wide.comp").stdout
    assert run("wide.comp", option, "v3d").exit_code == 0
    assert run("for_pi.comp").exit_code == 0
    assert "[invocations]" in run("for_pi.comp", option, "es31-min").stdout


def test_json_and_a_clean_shader(run):
    (finding,) = findings(run("my shader.comp", "--format", "json"))
    assert list(finding) == ["file", "line", "severity", "rule", "message"]
    clean = run("my shader.comp", "-D", "FIXED", "--format", "json")
    assert (clean.exit_code, findings(clean)) == (0, [])


def test_sarif(run, tmp_path):
    report = json.loads(run(str(tmp_path), "--format", "sarif").stdout)
    (result,) = report["runs"][0]["results"]
    assert report["version"] == "2.1.0"
    assert result["ruleId"] in [rule["id"] for rule in report["runs"][0]["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20shader.comp"},
        "region": {"startLine": 13},
    }


def test_folders_are_searched_and_files_may_be_saved_any_way(run, tmp_path):
    (tmp_path / "deep" / ".hidden").mkdir(parents=True)
    (tmp_path / "deep" / "WINDOWS.COMP").write_bytes(SHADER.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "deep" / "latin.glsl").write_bytes(SHADER.rstrip().encode("latin-1"))
    for other in ("include.glsl", "Program.cs", ".hidden/old.comp"):
        (tmp_path / "deep" / other).write_text("nothing to check")
    found = findings(run(".", "--format", "json"))
    assert [finding.pop("file") for finding in found] == ["deep/WINDOWS.COMP", "deep/latin.glsl", "my shader.comp"]
    assert found[0] == found[1] == found[2]


def test_the_real_launch(run):
    np.save("data.npy", np.zeros(40, np.float32))
    launch = ["my shader.comp", "-DFIXED=1", "--groups", "3,1,1", "--format", "json", "--uniform"]
    assert findings(run(*launch, "n=40", "--buffer", "Data=data.npy")) == []
    found = findings(run(*launch, "n=41", "--buffer", "data=40"))
    assert {(finding["rule"], finding["severity"]) for finding in found} == {("out-of-range", "error")}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.comp"], "no file or folder"),
        (["--groups", "0,1"], "positive"),
        (["--groups", "65535,65535"], "smaller launch"),
        (["--buffer", "Dta=4"], "Data"),
        (["--buffer", "Data=-4"], "number of elements"),
        (["--buffer", "Data=absent.npy"], "absent.npy"),
        (["--uniform", "m=4"], "no uniform 'm'"),
        (["--uniform", "n=-1"], "cannot hold"),
        (["--uniform", "n=1,2"], "takes 1 number"),
        (["--uniform", "n=many"], "takes numbers"),
        (["--uniform", "n"], "NAME=VALUE"),
        (["-D", "2x=1"], "not a valid name"),
    ],
)
def test_bad_usage(run, arguments, said):
    result = run("my shader.comp", "--no-driver", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_an_empty_folder_is_no_pass(run, tmp_path):
    (tmp_path / "empty").mkdir()
    assert run("empty").exit_code == 2


@pytest.mark.parametrize("content", [b"", b"\x00\xff" * 99, b"#version 310 es\nvoid main() { \x1b[2J }"])
def test_a_file_that_is_no_shader_is_a_finding(run, tmp_path, content):
    (tmp_path / "odd.comp").write_bytes(content)
    result = run("odd.comp")
    assert (result.exit_code, "[compile]" in result.stdout, "\x1b" in result.stdout) == (1, True, False)


def test_without_glslang_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    result = run("my shader.comp", "-D", "NEVER_COMPILED_BEFORE")
    assert (result.exit_code, "glslang-tools" in result.stderr) == (2, True)


def test_without_a_device_it_still_checks(run, monkeypatch):
    monkeypatch.setenv("GCRT_DEVICE", "no such GPU")
    result = run("my shader.comp")
    assert (result.exit_code, "glslang alone" in result.stderr) == (1, True)


def test_the_driver_has_a_say(run, tmp_path):
    """glslang knows more extensions than any one driver."""
    lacking = "GL_EXT_null_initializer"  # for Vulkan alone
    (tmp_path / "x.comp").write_text(SHADER.replace("// Größe: 16 × 1", f"#extension {lacking} : require"))
    assert [finding["rule"] for finding in findings(run("x.comp", "-DFIXED", "--format=json"))] == ["driver"]


def test_the_drivers_finding_can_be_ignored(run, tmp_path):
    line = "#extension GL_EXT_null_initializer : require // gcrt: ignore driver"
    (tmp_path / "x.comp").write_text(SHADER.replace("// Größe: 16 × 1", line))
    assert findings(run("x.comp", "-DFIXED", "--format=json")) == []


def test_with_no_path_it_checks_gcrts_kernels(run, monkeypatch):
    first = next(builtin.cases())
    monkeypatch.setattr(builtin, "cases", lambda profile: [first])
    result = run()
    assert (result.exit_code, "cases of gcrt's kernels: no findings" in result.stderr) == (0, True)
