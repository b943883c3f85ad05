"""Variants, local sizes, limits, and what a run says of how much it saw."""

import json
import pickle
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import gcrt
from gcrt.cli import main
from gcrt.validate import Launch, Validator
from gcrt.validate.coverage import Coverage
from gcrt.validate.glsl.glslang import to_spirv

HOOKS = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
DATA = "layout(std430, binding = 0) buffer Data { float v[]; };\n"
TILED = f"""#version 310 es
layout(local_size_x = 8) in;
{DATA}shared float tile[TILE];
void main() {{
    uint t = gl_LocalInvocationIndex;
    tile[t] = v[gl_GlobalInvocationID.x];
    if (SYNC == 1) barrier();
    v[gl_GlobalInvocationID.x] = tile[t ^ 1u];
}}
"""
SPECIALIZED = (
    TILED.replace("310 es", "450").replace(DATA, f"{DATA}layout(constant_id = 3) const uint TILE = 8;\n")
).replace("SYNC", "1")
WITHOUT_LAYOUT = """
#extension GL_KHR_shader_subgroup_basic : enable
shared float tile[gl_WorkGroupSize.x];
void main() { tile[gl_LocalInvocationID.x] = float(gl_LocalInvocationID.y); }
"""
BRANCHING = f"""#version 310 es
layout(local_size_x = 4) in;
{DATA}#include "twice.glsl"
void main() {{
    uint i = gl_GlobalInvocationID.x;
    if (i > FROM) {{
        v[i] = 1.0;
        v[i] = twice(v[i]);
    }}
}}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Writes `text` to a.comp, and runs the command with the words of `line`."""
    monkeypatch.chdir(tmp_path)

    def validate(text, line="a.comp"):
        Path("a.comp").write_text(text)
        return CliRunner().invoke(main, ["validate", "--no-driver", *shlex.split(line)], catch_exceptions=False)

    return validate


def said(result):
    """Each finding's rule, with its variants."""
    return re.findall(r"(?:\((with [^()]*)\) )?\[([a-z-]+)\]$", result.stdout, re.MULTILINE)


def test_a_finding_names_its_variants(run):
    result = run(TILED, "a.comp --each TILE=8,16 --each SYNC=0,1")
    assert said(result) == [("with TILE=8 SYNC=0; also with TILE=16 SYNC=0", "shared-race")]
    assert "1 shader in 4 variants: 1 error" in result.stderr
    assert said(run(TILED, "a.comp --each TILE=8,16 -DSYNC=0")) == [
        ("with TILE=8, and in all 2 variants", "shared-race")
    ]


def test_the_command_line_overrides_a_comments_variants(run):
    text = TILED + "// gcrt: --each TILE=min(4,5),8 -DSYNC\n"
    assert "(with TILE=min(4,5)) [out-of-range]" in run(text).stdout
    assert run(text, "a.comp -DTILE=8").exit_code == 0


@pytest.mark.parametrize(("path", "name"), [("a.comp", "TILE"), ("a.spv", "3")])
def test_a_specialization_constant_varies(run, path, name):
    Path("a.spv").write_bytes(to_spirv(SPECIALIZED, True))
    assert set(said(run(SPECIALIZED, f"{path} --each {name}=4,8"))) == {(f"with {name}=4", "out-of-range")}


@pytest.mark.parametrize("version", ["310 es", "450"])
def test_a_local_size_for_a_shader_that_has_none(run, version):
    text = f"#version {version}{WITHOUT_LAYOUT}"
    assert "--local-size" in run(text).stdout
    assert run(text, "a.comp --local-size 8").exit_code == 0
    assert run(f"{text}// gcrt: --local-size 8,2").stdout.startswith("a.comp:4: error: race on `tile`")


def test_limits_are_judged_with_the_local_size_that_counts(run):
    text = "#version 450\nlayout(local_size_x_id = 0, local_size_y_id = 1) in;\nvoid main() {}\n"
    assert "64 x 32 x 1 makes 2048 invocations" in run(text, "a.comp --local-size 64,32").stdout
    fixed = run(text.replace("_id = 0", " = 2").replace("_id", ""), "a.comp --local-size 64,32")
    assert (fixed.exit_code, "its local size is 2 x 1 x 1" in fixed.stderr) == (0, True)


def test_an_invented_local_size_is_said_of_a_clean_shader(run):
    text = f"#version 450\nlayout(local_size_x_id = 0) in;\n{DATA}void main() {{ v[gl_GlobalInvocationID.x] = 1.0; }}"
    result = run(text)
    assert (result.exit_code, "a.comp: checked with an invented local size" in result.stderr) == (0, True)
    assert "invented" not in run(text, "a.comp --local-size 8").stderr
    assert (
        "[out-of-range]"
        in run(
            text.replace("void", "layout(push_constant) uniform P { uint n; };\nvoid"), "a.comp --buffer Data=n"
        ).stdout
    )


def with_blocks(count, used, qualifier=""):
    blocks = "".join(f"layout({qualifier}binding = {k}) buffer B{k} {{ float v{k}[]; }};\n" for k in range(count))
    stores = "".join(f"v{k}[gl_GlobalInvocationID.x] = 1.0;" for k in range(count - used, count))
    return f"#version 450\nlayout(local_size_x = 2) in;\n{blocks}void main() {{ {stores} }}\n"


def test_desktop_shaders_are_judged_by_real_gpus(run):
    assert run(with_blocks(32, used=9)).exit_code == 0
    assert run(with_blocks(20, 20, "set = 0, ")).exit_code == 0
    assert "it would fit desktop-typical" in run(with_blocks(9, 9), "a.comp --profile desktop").stdout


@pytest.mark.parametrize(
    ("text", "options"),
    [(with_blocks(17, 17), ""), ("#version 310 es\nlayout(local_size_z = 100) in;\nvoid main() {}", "--groups 1")],
)
def test_a_message_names_the_option_that_lifts_its_limit(run, text, options):
    (remedy,) = re.findall(r"(--limit \S+) lifts it", run(text, f"a.comp {options}").stdout)
    assert run(text, f"a.comp {remedy}").exit_code == 0
    assert run(f"{text}\n// gcrt: {remedy}").exit_code == 0


def test_the_devices_own_limits(tmp_path):
    context = gcrt.GCScheduler.get().context
    most = context.device.limits.shared_bytes
    path = tmp_path / "a.comp"
    path.write_text(TILED)
    validator = Validator("device", {"SYNC": 1}, context=context, each={"TILE": [most // 4, most // 4 + 1]})
    (finding,) = validator.check(path)
    assert f"the limit of device is {most};" in finding.message and finding.message.endswith(f"={most // 4 + 1})")


def test_a_rule_is_ignored(run):
    racy = TILED.replace("SYNC", "0").replace("TILE", "8")
    assert run(racy, "a.comp --ignore loop-cap").exit_code == 1
    assert run(racy, "a.comp --ignore loop-cap,shared-race").exit_code == 0
    assert Validator(ignore=["shared-race"]).check("a.comp") == []
    Path("b.comp").write_text(racy)
    assert run(f"{racy}// gcrt: --ignore shared-race", ".").stdout.startswith("b.comp:9:")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--each TLIE=4,8", "no such macro"),
        ("--each TILE=4,,8", "list of values"),
        ("--each TILE=min(4,8", "not closed"),
        ("--each TILE={0} --each SYNC={0}".format(",".join(map(str, range(17)))), "289 variants"),
        ("--local-size 8x8", "--local-size takes"),
        ("--limit block=3", "choose from invocations"),
        ("--limit blocks=1,2", "one whole number"),
        ("--ignore race", "no rule 'race'"),
        ("--print-from 3", "such as 0:3"),
        ("--schedule random", "lockstep"),
    ],
)
def test_a_bad_option_is_refused_and_in_a_comment_is_a_finding(run, options, message):
    text = TILED.replace("shared", "#ifndef TILE\n#define TILE 8\n#define SYNC 1\n#endif\nshared")
    result = run(text, f"a.comp {options}")
    assert (result.exit_code, message in result.stderr) == (2, True)
    result = run(f"{text}// gcrt: {options}")
    assert (result.exit_code, message in result.stdout) == (1, True)


def test_lines_are_counted_by_file_and_over_all_variants(run):
    Path("twice.glsl").write_text("float twice(float x) {\n    return 2.0 * x;\n}\n")
    result = run(BRANCHING, "a.comp -DFROM=99u --groups 1 --coverage a.info --format json")
    lines = json.loads(result.stdout)["lines"]
    assert result.stderr.splitlines()[-2:] == [
        "note: never ran: a.comp:8-9, twice.glsl:2",
        f"1 shader: no findings; {lines['total'] - 3} of {lines['total']} lines ran",
    ]
    records = Path("a.info").read_text().split("end_of_record\n")
    assert "DA:7,1\nDA:8,0\nDA:9,0\n" in records[0] and records[1] == "SF:twice.glsl\nDA:2,0\nLF:1\nLH:0\n"

    validator = Validator(launch=Launch(groups=(1, 1, 1)), each={"FROM": ["1u", "99u"]})
    validator.check("a.comp")
    coverage = pickle.loads(pickle.dumps(validator.report.coverage))
    assert coverage.ran == coverage.total == lines["total"]


def test_coverage_never_overwrites_a_shader(run):
    Path("b.comp").write_text(TILED)
    result = run(TILED, "--coverage b.comp a.comp -DTILE=8 -DSYNC=1")
    assert (result.exit_code, "would overwrite b.comp" in result.stderr, Path("b.comp").read_text()) == (2, True, TILED)
    for _ in range(2):  # an earlier report may be replaced
        assert run(TILED, "--coverage a.info a.comp -DTILE=8 -DSYNC=1").exit_code == 0


def test_a_line_that_ran_once_stays_covered():
    total = Coverage({"a": {1: True, 2: False, 3: False}})
    total.add(Coverage({"a": {1: False, 2: True}, "b": {4: False, 6: False}}))
    assert (str(total), list(map(str, total.never_ran()))) == ("2 of 5 lines ran", ["b:4-6", "a:3"])


def test_a_shader_that_did_not_run_is_named_even_if_its_finding_is_ignored(run):
    text = f"#version 450\n#extension GL_ARB_shader_clock : require\nlayout(local_size_x = 1) in;\n{DATA}"
    result = run(text + "void main() {\nv[0] = 1.0;\nv[1] = clock2x32ARB().x;\n}", "a.comp --ignore unsupported")
    assert "did not run: a.comp" in result.stderr
    assert re.search(r"no findings; 0 of \d lines ran; 1 shader unchecked\n$", result.stderr)


@pytest.mark.parametrize("style", ["text", "sarif"])
def test_printf_spoils_no_format(run, style):
    text = "#version 310 es\nlayout(local_size_x = 4) in;\n"
    text += 'void main() { debugPrintfEXT("at %u", gl_GlobalInvocationID.x); }'
    result = run(text, f"a.comp --groups 2 --print-from 1:2 --format {style}")
    shown = result.stdout if style == "text" else result.stderr
    assert re.findall(r"a\.comp:3: .*at (\d+)", shown) == ["6"]
    assert style == "text" or json.loads(result.stdout)


def test_a_glob_adds_files_and_a_hook_drops_them(run):
    whole = TILED.replace("SYNC", "1").replace("TILE", "8")
    Path("deep").mkdir()
    Path("deep/b.Kernel").write_text("#include <../a.comp>")
    Path("part.comp").write_text("float one() { return 1.0; }")
    Path("sky.glsl").write_text("#version 310 es\nvoid main() { gl_Position = vec4(0); }")
    assert "1 shader: no findings" in run(whole, ".").stderr
    assert "2 shaders: no findings" in run(whole, r". --glob 'deep\*.kernel'").stderr

    (hook,) = re.findall(r"entry: gcrt validate (.*)", (HOOKS).read_text())
    result = run(whole, f"{hook} --format json a.comp part.comp sky.glsl")
    assert [each["file"] for each in json.loads(result.stdout)["skipped"]] == ["part.comp", "sky.glsl"]
    assert (result.exit_code, run(whole, f"{hook} sky.glsl").exit_code, run(whole, "sky.glsl").exit_code) == (0, 0, 1)
