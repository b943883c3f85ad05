"""Shaders as they lie in other repositories: dialects, hosts' settings, images and comments."""

import numpy as np
import pytest

from gcrt import InvalidArgumentError
from gcrt.validate import Validator
from gcrt.validate.checked_run import checked_run
from gcrt.validate.glsl.glslang import to_spirv

DATA = "layout(std430, binding = 0) buffer Data { float v[]; };"
IMAGE = "layout(r32f, binding = 0) uniform highp image2D picture;"
REVERSE = "s[t] = v[i]; {} v[i] = s[15u - t];"


def shader(body, declarations="", version="310 es", size="local_size_x = 16"):
    return f"""#version {version}
layout({size}) in;
{DATA}
{declarations}
void main() {{
    uint t = gl_LocalInvocationIndex, i = gl_GlobalInvocationID.x;
    {body}
}}
"""


def rules(findings):
    return [finding.rule for finding in findings]


@pytest.mark.parametrize(
    ("version", "declarations"),
    [
        ("430", ""),
        ("460 core", ""),
        ("450", "layout(push_constant) uniform P { uint n; }; layout(set = 1, binding = 0) buffer B { uint b; };"),
        ("310 es", "layout(push_constant) uniform P { uint n; };"),
    ],
)
def test_each_dialect_is_run(validate, version, declarations):
    declarations += "shared float s[16];"
    assert rules(validate(shader(REVERSE.format(""), declarations, version), None)) == ["shared-race"]
    assert validate(shader(REVERSE.format("barrier();"), declarations, version), None) == []


def test_a_binary_is_run(tmp_path):
    path = tmp_path / "reverse.SPV"
    path.write_bytes(to_spirv(shader(REVERSE.format(""), "shared float s[16];", "450"), True))
    assert rules(Validator().check([path])) == ["shared-race"]
    path.write_bytes(path.read_bytes()[:42])
    assert rules(Validator().check([path])) == ["compile"]


def test_a_local_size_follows_the_constant_of_its_number(validate):
    declarations = "layout(constant_id = 0) const uint WIDTH = 16; shared float s[WIDTH];"
    text = shader(REVERSE.format("barrier();"), declarations, "450", "local_size_x_id = 0")
    assert validate(text, None) == []
    assert rules(validate(text, None, constants={"WIDTH": 8})) == ["out-of-range"]


def test_a_comment_above_the_version_is_one_finding_and_the_run_goes_on(validate):
    text = "// Copyright\n" + shader(REVERSE.format(""), "shared float s[16];")
    assert rules(validate(text)) == ["compile", "shared-race"]


def test_a_shader_carries_its_launch_and_suppressions(validate):
    text = shader("v[t] = float(i);")
    assert rules(validate(text)) == ["buffer-race"]
    assert validate(text + "// gcrt: --groups 1\n") == []
    assert validate(shader("v[t] = float(i);  // gcrt: ignore buffer-race")) == []
    assert rules(validate(text + "// gcrt: --grops 1\n")) == ["compile"]


def test_a_hand_over_needs_a_coherent_buffer(validate):
    body = "a[t] = v[i]; memoryBarrierBuffer(); barrier(); v[i] = a[15u - t];"
    block = "layout(binding = 1) {} buffer A {{ float a[]; }};"
    assert rules(validate(shader(body, block.format("")), groups=(1, 1, 1))) == ["not-coherent"]
    assert validate(shader(body, block.format("coherent")), groups=(1, 1, 1)) == []


@pytest.mark.parametrize("picture", [(16, 1), np.zeros((1, 16), np.float32)])
def test_a_launch_beyond_an_image_is_told(validate, picture):
    text = shader("imageStore(picture, ivec2(i, 0), vec4(1));", IMAGE)
    assert validate(text, groups=(1, 1, 1), images={"picture": picture}) == []
    assert rules(validate(text, groups=(2, 1, 1), images={"picture": picture})) == ["image-coordinate"]


@pytest.mark.parametrize(
    ("rule", "body", "declarations"),
    [
        ("out-of-range", "v[i] = texelFetch(src, ivec2(int(i) - 1, 0), 0).x;", "uniform highp sampler2D src;"),
        ("undefined-result", "v[i] = normalize(vec2(i)).x;", ""),
        ("uninitialised", "for (uint k = 0u; k <= t; ++k) { float x; if (k == 0u) x = 1.0; v[i] += x; }", ""),
        ("binding-clash", "", IMAGE + IMAGE.replace("picture", "other")),
    ],
)
def test_further_faults(validate, rule, body, declarations):
    assert rules(validate(shader(body, declarations))) == [rule]


def test_reliance_on_one_subgroup_size(validate):
    version = "450\n#extension GL_KHR_shader_subgroup_basic : require"
    body = "if (subgroupElect()) part[gl_SubgroupID] = 1.0;"
    text = shader(body, "shared float part[2];", version, "local_size_x = 64")
    assert rules(validate(text, None)) == ["out-of-range"]
    assert validate(text, None, subgroup_size=32) == []


def test_a_texture_in_a_struct(validate):
    declarations = "struct Layer { highp sampler2D map; float gain; }; uniform Layer layer;"
    assert validate(shader("v[i] = layer.gain * texture(layer.map, vec2(i)).x;", declarations)) == []


def test_an_early_return_is_one_finding(validate):
    body = "if (t > 3u) return; s[t] = v[i]; barrier(); float x = s[15u - t]; barrier(); v[i] = x;"
    text = shader(body.replace("; ", ";\n"), "shared float s[16];", "450")
    assert [(finding.rule, finding.code) for finding in validate(text, None)] == [("divergent-barrier", "barrier();")]


def test_includes_are_searched_for_and_a_preamble_comes_first(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "tile.glsl").write_text("shared float s[TILE];\n")
    (tmp_path / "host.txt").write_text("#version 450\n#define TILE 16\n")
    path = tmp_path / "hosted.comp"
    path.write_text(shader(REVERSE.format(""), '#include "tile.glsl"').split("\n", 1)[1])
    assert rules(Validator().check([path])) == ["compile"]
    (finding,) = Validator(include=[tmp_path / "lib"], preamble=tmp_path / "host.txt").check([path])
    assert (finding.rule, finding.file, finding.line) == ("shared-race", str(path), 6)


def test_godots_header_line_is_passed_over(validate):
    (finding,) = validate("#[compute]\n" + shader(REVERSE.format(""), "shared float s[16];", "450"), None)
    assert (finding.rule, finding.line) == ("shared-race", 8)


def test_a_folder_is_checked_in_parallel(tmp_path):
    for index in range(5):
        between = "barrier();" * (index != 3)
        (tmp_path / f"{index}.comp").write_text(shader(REVERSE.format(between), "shared float s[16];"))
    steps = []
    (finding,) = Validator(jobs=2).check([tmp_path], lambda done, total: steps.append((done, total)))
    assert finding.file.endswith("3.comp")
    assert steps == [(done, 5) for done in range(1, 6)]


def test_a_failure_on_one_file_leaves_the_others_checked(tmp_path, monkeypatch):
    def run_or_fail(module, source, *rest):
        if "a.comp" in source.origins[-1][0]:
            raise KeyError("a fault of the validator")
        return checked_run(module, source, *rest)

    monkeypatch.setattr("gcrt.validate.frontend.shader.checked_run", run_or_fail)
    for name in ("a.comp", "b.comp"):
        (tmp_path / name).write_text(shader(REVERSE.format(""), "shared float s[16];"))
    assert rules(Validator().check([tmp_path])) == ["unsupported", "shared-race"]


def test_a_shift_is_logical_whatever_the_type_of_its_operand(tmp_path):
    """An optimizer drops the casts with which GLSL says so."""
    words = np.frombuffer(to_spirv(shader("if (~int(t) >> 28 != 15) v[0] = float(i);", version="450"), True), np.uint32)
    arithmetic, logical = 5 << 16 | 195, 5 << 16 | 194  # the first word of each instruction
    path = tmp_path / "shift.spv"
    path.write_bytes(words.tobytes())
    assert rules(Validator().check([path])) == ["buffer-race"]
    path.write_bytes(np.where(words == arithmetic, np.uint32(logical), words).tobytes())
    assert Validator().check([path]) == []


def test_one_path_needs_no_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "race.comp"
    path.write_text(shader("v[0] = float(i);"))
    assert rules(Validator().check(path)) == rules(Validator().check("race.comp")) == ["buffer-race"]


@pytest.mark.parametrize(("groups", "data"), [(2, np.int64(31)), ((2,), [0.0] * 31), ([2, 1], 31)])
def test_a_launch_takes_any_kind_of_numbers(validate, groups, data):
    (finding,) = validate(shader("v[i] = 1.0;"), groups=groups, buffers={"Data": data})
    assert (finding.rule, finding.severity) == ("out-of-range", "error")


@pytest.mark.parametrize(
    "launch", [{"groups": (0, 1, 1)}, {"groups": (1,) * 4}, {"buffers": {"Data": -1}}, {"subgroup_size": 3}], ids=str
)
def test_a_launch_that_cannot_be_is_refused(validate, launch):
    with pytest.raises(InvalidArgumentError, match="give"):
        validate(shader("v[i] = 1.0;"), **launch)
