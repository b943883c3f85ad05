"""Each rule on a small faulty shader, at the right line, and on its corrected twin.

«faulty|corrected» marks where the two differ. The finding belongs on the line marked `// here`.
"""

import re

import numpy as np
import pytest

from gcrt.validate import RULES

BLOCK = "layout(std430, binding = 0) buffer Data { float v[]; };"


def shader(body, declarations="", size="layout(local_size_x = 16) in;"):
    return f"""#version 310 es
{size}
{BLOCK}
{declarations}
void main() {{
    uint t = gl_LocalInvocationIndex, i = gl_GlobalInvocationID.x;
    {body}
}}
"""


def blocks(bindings):
    return "\n".join(f"layout(binding = {k}) buffer B{k} {{ float x{k}; }};" for k in bindings)


FAULTS = [
    ("compile", shader("v[i] = «t|float(t)»;  // here")),
    ("compile", shader("").replace("310 es", "«330|310 es»  // here")),
    ("compile", shader("", '«#include "absent.glsl"|»  // here')),
    ("local-size", shader("", size="«|layout(local_size_x = 1) in;»").replace(" es\n", " es  // here\n")),
    ("invocations", shader("", size="\nlayout(local_size_x = 16, local_size_y = «16|8») in;  // here")),
    ("group-size", shader("", size="layout(local_size_z = «128|64») in;  // here")),
    ("shared-memory", shader("", "shared float small[4];\nshared vec3 big[«1024|1023»];  // here")),
    ("block-count", shader("", f"{blocks([1, 2, 3])}\n«{blocks([4])}|»  // here")),
    ("block-size", shader("", "layout(binding = 1) buffer Big { vec4 big[«9000000|8000000»]; };  // here")),
    ("block-size", shader("", "layout(std140, binding = 0) uniform U { float u[«1025|1024»]; };  // here")),
    ("block-count", shader("", "layout(binding = 0) uniform U { float u; } many[«13|12»];  // here")),
    ("binding-range", shader("", "layout(binding = «4|3») buffer Far { float far; };  // here")),
    ("binding-clash", shader("", "«|layout(binding = 1)» buffer Other { float other; };  // here")),
    (
        "binding-clash",
        shader(
            "",
            "layout(binding = 1) buffer A { float a; } a[2];\nlayout(binding = «2|3») buffer C { float c; };  // here",
        ),
    ),
    (
        "binding-clash",
        shader(
            "", "layout(binding = 0) uniform A { float a; };\nlayout(binding = «0|1») uniform C { float c; };  // here"
        ),
    ),
    ("shared-race", shader("s[t] = v[i]; «|barrier();»\nv[i] = s[(t + 1u) % 16u];  // here", "shared float s[16];")),
    ("shared-race", shader("«|if (t == 0u)» s = float(t);  // here\nbarrier(); v[i] = s;", "shared float s;")),
    ("buffer-race", shader("v[«i / 2u|i»] = float(t);  // here")),
    ("buffer-race", shader("«n++|atomicAdd(n, 1u)»;  // here", "layout(binding = 1) buffer N { uint n; };")),
    ("divergent-barrier", shader("if («t < 8u|gl_WorkGroupID.x == 0u»)\nbarrier();  // here")),
    (
        "divergent-barrier",
        shader("for (uint k = «t|0u»; k < 20u; k += 16u)\nsync();", "void sync() { barrier(); }  // here"),
    ),
    ("divergent-barrier", shader("switch («t|gl_WorkGroupID.x») { case 3u:\nbarrier();  // here\n}")),
    ("out-of-range", shader("v[i] = TABLE[t «% 4u|% 3u»];  // here", "const float TABLE[3] = float[](1.0, 2.0, 3.0);")),
    ("out-of-range", shader("v[i] = (vec3(v[i]) * 2.0)[t «& 3u|& 1u»];  // here")),
    ("out-of-range", shader("mat2 m = mat2(1.0);\nv[i] = m[t & 1u][t «& 2u|& 1u»];  // here")),
    ("out-of-range", shader("s[t / 4u][t «% 5u|% 4u»] = 1.0;  // here", "shared float s[5][4];")),
    (
        "out-of-range",
        shader("v[i] = w[«i - 1u|i + 99999999u»];  // here", "layout(binding = 1) buffer W { float w[]; };"),
    ),
    ("out-of-range", shader("s[t«+ 1u|»] =  // here\nv[i] +\nv[i];", "shared float s[16];")),
    ("uninitialised", shader("float x; if (t > 0u) x = 1.0; «|else x = 0.0;»\nv[i] = x;  // here")),
    ("uninitialised", shader("vec3 x; x.xy = vec2(1.0);\nv[i] = length(x«|.xy»);  // here")),
    ("uninitialised", shader("S a; a.x = 1.0; S b = a;  // here\nv[i] = b.«y|x»;", "struct S { float x, y; };")),
    ("uninitialised", shader("v[i] = g;  // here", "float g«| = 1.0»;")),
    ("uninitialised", shader("v[i] = f(t);", "float f(uint t) { if (t > 0u) return 1.0; «|return 0.0;» }  // here")),
    (
        "uninitialised",
        shader("if (t < «8u|16u») s[t] = 1.0; barrier();\nv[i] = s[15u - t];  // here", "shared float s[16];"),
    ),
    ("undefined-result", shader("v[i] = pow(«float(t) - 4.0|float(t) + 4.0», 2.0);  // here")),
    ("undefined-result", shader("v[i] = float((int(t) «- 1|+ 15») % 16);  // here")),
    ("undefined-result", shader("v[i] = float(1u << (t * «3u|2u»));  // here")),
    ("undefined-result", shader("v[i] = float(100u / «t|(t + 1u)»);  // here")),
    ("undefined-result", shader("v[i] = sqrt(«8.0|15.0» - float(t));  // here")),
    ("undefined-result", shader("v[i] = float(«uint|int»(2.0 - float(t)));  // here")),
    ("undefined-result", shader("v[i] = clamp(v[i], «1.0, 0.0|0.0, 1.0»);  // here")),
    ("undefined-result", shader("v[i] = float(bitfieldExtract(i, int(t), «20|17»));  // here")),
    ("mediump-range", shader("«mediump|highp» float x = float(t) * 20.0;\nv[i] = x * x;  // here")),
    ("mediump-range", shader("«mediump|highp» uint x = i * 5000u;  // here\nv[x] = 1.0;")),
    (
        "mediump-range",
        shader("w[i] = float(t) * 1e4;  // here", "layout(binding = 1) buffer W { «mediump|highp» float w[]; };"),
    ),
    ("loop-cap", shader("for (int a = 0; a < «256|25»; ++a) for (int b = 0; b < 256; ++b) {}  // here")),
    ("step-limit", shader("for (uint k = 9u; k «>=|>» 0u; --k) {}  // here")),
]


@pytest.mark.parametrize(("rule", "text"), FAULTS, ids=[rule for rule, _ in FAULTS])
def test_fault_and_its_twin(validate, rule, text):
    faulty, corrected = (re.sub(r"«(.*?)\|(.*?)»", side, text) for side in (r"\1", r"\2"))
    line = next(number for number, code in enumerate(text.splitlines(), 1) if "// here" in code)
    rules = ["loop-cap", rule] if rule == "step-limit" else [rule]
    assert [(f.rule, f.line, f.severity) for f in validate(faulty)] == [(each, line, "error") for each in rules]
    assert validate(corrected) == []


def test_every_rule_has_a_test():
    elsewhere = {"driver", "group-count", "image-coordinate", "not-coherent", "unsupported"}
    assert {rule for rule, _ in FAULTS} | elsewhere == set(RULES)


def test_a_limit_gives_the_need_the_limit_and_the_profiles_that_fit(validate):
    text = shader("", size="layout(local_size_x = 16, local_size_y = 16) in;")
    (finding,) = validate(text)
    assert all(word in finding.message for word in ("256", "128", "v3d or panfrost"))
    assert validate(text, "v3d") == []
    assert [finding.rule for finding in validate(shader(""), groups=(65536, 1, 1))] == ["group-count"]


def test_a_race_names_both_lines_and_both_invocations(validate):
    (finding,) = validate(shader("s[t] = v[i];\nv[i] = s[15u - t];", "shared float s[16];"))
    assert "invocation 0 of group 0 reads it at line 8" in finding.message
    assert "invocation 15 of group 0 writes it at line 7" in finding.message


def test_a_race_between_groups_rests_on_the_group_count_until_it_is_given(validate):
    text = shader("v[t] += 1.0;")
    (finding,) = validate(text)
    assert (finding.severity, "--groups" in finding.message) == ("warning", True)
    assert validate(text, groups=(1, 1, 1)) == []
    assert [finding.severity for finding in validate(text, groups=(1, 2, 1))] == ["error"]


def test_a_race_between_groups_that_run_in_different_batches(validate):
    (finding,) = validate(shader("v[i % 16000u] = float(i);"), groups=(1001, 1, 1))
    assert "of group 1000" in finding.message and "of group 0" in finding.message


def test_a_given_length_is_checked(validate):
    text = shader("if (i < n) v[i] = 1.0;", "uniform uint n;")
    assert validate(text, groups=(2, 1, 1), buffers={"Data": 20}, uniforms={"n": 20}) == []
    (finding,) = validate(text, groups=(2, 1, 1), buffers={0: 20}, uniforms={"n": "21"})
    assert (finding.rule, finding.severity) == ("out-of-range", "error")
    assert "index 20" in finding.message


def test_a_finding_on_invented_data_is_a_warning_until_the_data_is_given(validate):
    text = shader("v[i] = sqrt(v[i] - 0.5);")
    (finding,) = validate(text)
    assert (finding.severity, "invented data" in finding.message) == ("warning", True)
    assert validate(text, buffers={"Data": np.ones(32)}) == []
    assert [finding.severity for finding in validate(text, buffers={"Data": np.zeros(32, ">f4")})] == ["error"]


def test_uniforms_of_every_shape_can_be_given(validate):
    declarations = """struct S { int a; vec2 b; };
        uniform S s; uniform bool on; layout(binding = 0) uniform U { uint list[3]; mat2 m; } u; shared float x[4];"""
    text = shader("if (on) x[s.a + int(s.b.y + u.m[1][0]) + int(u.list[2])] = 1.0;", declarations)
    uniforms = {"s.a": "-1", "s.b": "0, 2.0", "on": "true", "u.list": (0, 0, 0x10), "m": [[0, 0], [100, 0]]}
    (finding,) = validate(text, uniforms=uniforms)
    assert (finding.severity, "index 117 " in finding.message) == ("error", True)


def test_short_constant_loops_do_not_count_against_the_cap(validate):
    assert validate(shader("for (int a = 0; a < 2200; ++a) for (int b = 0; b < 32; ++b) {}")) == []


def test_what_only_opengl_allows_reaches_the_checked_run(validate):
    declarations = """layout(shared, binding = 0) uniform U { float gain; };
        layout(binding = 0) uniform atomic_uint left;
        layout(packed, binding = 1) buffer P { float texture2D; };
        #ifdef VULKAN
        #error
        #endif"""
    (finding,) = validate(shader("v[0] = gain * texture2D * float(int(atomicCounterDecrement(left)));", declarations))
    assert finding.rule == "buffer-race"


def test_an_instruction_that_the_interpreter_lacks_is_no_pass(validate):
    text = shader("v[i] = float(clock2x32ARB().x);").replace(
        "310 es\n", "450\n#extension GL_ARB_shader_clock : require\n"
    )
    (finding,) = validate(text)
    assert (finding.rule, finding.line) == ("unsupported", 8)


def test_lines_are_those_of_the_files(validate, tmp_path):
    (tmp_path / "part.glsl").write_text("\n\nvoid put(uint at) { s[at] = 1.0; }\n")
    text = shader("put(t + N);", '#line 900\nshared float s[16];\n#include "part.glsl"')
    (finding,) = validate(text, defines={"N": "1u", "OTHER": 2})
    assert (finding.file, finding.line) == (str(tmp_path / "part.glsl"), 3)
    assert "shader.comp:9" in finding.message
