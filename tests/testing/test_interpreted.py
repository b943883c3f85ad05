"""`run_shader` as a plain function: in the interpreter, with names for keys, and with printf."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcrt import GCScheduler, InvalidArgumentError, ShaderError, UnsupportedError
from gcrt.testing import run_shader
from gcrt.validate.dispatch import check_step

SUMS = """#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int STEP = 1;
layout(set = 0, binding = 0) readonly buffer In { float x[]; };
layout(set = 1, binding = 0) writeonly buffer Out { float y[]; } result;
layout(push_constant) uniform Push { float gain; uint unused; } push;
shared float tile[gl_WorkGroupSize.x];
void main() {
    tile[gl_LocalInvocationID.x] = x[gl_GlobalInvocationID.x];
    barrier();
    float sum = 0.0;
    for (int k = 0; k < tile.length(); k += STEP) sum += tile[k];
    if (gl_LocalInvocationID.x == 0u) result.y[gl_WorkGroupID.x] = push.gain * sum;
}
"""
X = np.arange(12, dtype=np.float32)
SUMS_LAUNCH = {"buffers": {"In": X, "result": [0, 0, 0]}, "groups": 3, "uniforms": {"gain": 2}, "constants": {0: 4}}


def es(declarations, body, size=4):
    return (
        f"#version 310 es\nlayout(local_size_x = {size}) in;\n{declarations}\n"
        f"void main() {{ int i = int(gl_GlobalInvocationID.x);\n{body}\n}}\n"
    )


INTS = "layout(std430, binding = 2) buffer Data { int v[]; } data;"


def test_vulkan_glsl_runs_with_its_constants_or_their_defaults():
    np.testing.assert_array_equal(run_shader(SUMS, **SUMS_LAUNCH)["result"], 2 * X.reshape(3, 4).sum(1))
    out = run_shader(SUMS, **{**SUMS_LAUNCH, "constants": {0: 4, "STEP": 2}})
    np.testing.assert_array_equal(out["result"], 2 * X.reshape(3, 4)[:, ::2].sum(1))


@pytest.mark.parametrize(("options", "gain"), [("-gV", "push.gain"), ("-g0", "_m0")])
def test_spirv_runs_with_or_without_names(tmp_path, options, gain):
    (tmp_path / "sums.comp").write_text(SUMS.replace("set = 1, binding = 0", "binding = 1"))
    subprocess.run(["glslangValidator", "-V", options, "sums.comp"], cwd=tmp_path, check=True)
    out = run_shader(tmp_path / "comp.spv", {0: X, 1: np.zeros(2)}, 2, {gain: -1}, constants={0: 6})
    assert out[1].tolist() == [-15, -51]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"uniforms": {}}, "'gain' has no value"),
        ({"uniforms": {"gian": 1}}, "no uniform 'gian'"),
        ({"constants": {}}, r"constants=\{0: 64\}"),
        ({"constants": {0: 4, "STPE": 1}}, "no constant 'STPE'"),
        ({"buffers": {"In": X}}, "no array for 'Out'"),
        ({"buffers": {0: X}}, "several buffers"),
        ({"buffers": {"In": X, "Out": X, "result": X}}, "two arrays"),
        ({"buffers": {"In": X.astype(np.int32), "Out": X}}, "does not fit"),
        ({"on": "driver"}, "no GL driver"),
        ({"on": "gpu"}, "interpreter"),
        ({"print_from": 3}, "a group and an invocation"),
    ],
)
def test_nothing_is_invented_or_dropped(change, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_shader(SUMS, **{**SUMS_LAUNCH, **change})


def test_a_vulkan_uniform_block_may_be_given_as_a_buffer():
    text = SUMS.replace("push_constant", "binding = 5").replace("uint unused", "float unused")
    out = run_shader(text, {"In": X, "Out": [0], 5: [3, 0]}, constants={0: 12})
    assert out["Out"].tolist() == [3 * 66]


POINTER_STEP = """
OpCapability Shader
OpCapability PhysicalStorageBufferAddresses
OpMemoryModel PhysicalStorageBuffer64 GLSL450
OpEntryPoint GLCompute %main "main" %push
OpExecutionMode %main LocalSize 1 1 1
OpMemberName %Push 0 "pairs"
OpMemberName %Pair 0 "a"
OpMemberName %Pair 1 "b"
OpDecorate %Push Block
OpDecorate %to_Pair ArrayStride 8
%void = OpTypeVoid
%function = OpTypeFunction %void
%int = OpTypeInt 32 1
%zero = OpConstant %int 0
%one = OpConstant %int 1
%Pair = OpTypeStruct %int %int
%to_Pair = OpTypePointer PhysicalStorageBuffer %Pair
%to_int = OpTypePointer PhysicalStorageBuffer %int
%Push = OpTypeStruct %to_Pair
%to_Push = OpTypePointer PushConstant %Push
%to_member = OpTypePointer PushConstant %to_Pair
%push = OpVariable %to_Push PushConstant
%main = OpFunction %void None %function
%start = OpLabel
%member = OpAccessChain %to_member %push %zero
%pairs = OpLoad %to_Pair %member
%second_b = OpPtrAccessChain %to_int %pairs %one %one
OpStore %second_b %one Aligned 4
OpReturn
OpFunctionEnd
"""


@pytest.mark.skipif(not shutil.which("spirv-as"), reason="needs spirv-as")
def test_pointer_arithmetic_of_other_compilers(tmp_path):
    subprocess.run(["spirv-as", "-o", "step.spv", "-"], input=POINTER_STEP, text=True, cwd=tmp_path, check=True)
    assert run_shader(tmp_path / "step.spv", {"pairs": [0] * 4})["pairs"].tolist() == [0, 0, 0, 1]


def test_a_finding_is_an_error():
    with pytest.raises(ShaderError, match="shared-race") as error:
        run_shader(SUMS.replace("barrier();", ""), **SUMS_LAUNCH)
    assert error.value.line in (9, 12)


def test_both_ways_agree_on_records_and_images():
    text = es(
        "struct P { vec3 at; int tags[2]; mat2 m; }; layout(std430, binding = 0) buffer B { uint count; P p[]; };"
        "layout(rgba8, binding = 0) writeonly uniform highp image2D dst; uniform highp sampler2D src;",
        "p[i].at.z += p[i].m[1][0]; p[i].tags[1] = p.length() + int(count);"
        "imageStore(dst, ivec2(i, 1), texture(src, vec2(0.1 + 0.4 * float(i), 0.0)) * 2.0);",
    )
    record = np.zeros((), [("count", "u4"), ("p", [("at", "f4", 3), ("tags", "i4", 2), ("m", "f4", (2, 2))], 4)])
    record["count"] = 7
    record["p"]["m"] = np.arange(16).reshape(4, 2, 2)
    source = np.arange(12, dtype=np.uint8).reshape(1, 3, 4) * 20
    launch = {"buffers": {"B": record}, "images": {"dst": np.ones((2, 4, 4), np.uint8)}, "textures": {"src": source}}
    driver, interpreter = (run_shader(text, on=on, **launch) for on in ("driver", "interpreter"))
    assert interpreter["B"]["p"]["tags"][:, 1].tolist() == [11] * 4
    assert interpreter["B"].tobytes() == driver["B"].tobytes()
    np.testing.assert_array_equal(interpreter["dst"], driver["dst"], strict=True)


def test_references_and_small_numbers():
    text = """#version 460
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(local_size_x = 3) in;
    layout(buffer_reference, std430) buffer Floats { float v[]; };
    layout(binding = 0) buffer Halves { float16_t h[]; };
    layout(push_constant) uniform P { Floats src; Floats dst; };
    void main() { uint i = gl_LocalInvocationIndex; dst.v[i] = src.v[i] * float(h[i]) + float(h.length()); }
    """
    out = run_shader(text, {"src": [1, 2, 3], "dst": np.zeros(3), 0: np.float16([4, 5, 6])})
    assert out["dst"].tolist() == [7, 13, 21]


@pytest.mark.parametrize("held", ["Floats", "uint64_t"])
def test_every_address_needs_its_buffer(held):
    text = f"""#version 460
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(local_size_x = 1) in;
    layout(buffer_reference, std430) buffer Floats {{ float v[]; }};
    layout(push_constant) uniform P {{ {held} data; }};
    void main() {{ Floats copy = Floats(data); copy.v[0] += 1.0; }}
    """
    assert run_shader(text, {"data": np.float32([2])})["data"].tolist() == [3]
    with pytest.raises(InvalidArgumentError, match="no array for 'data'"):
        run_shader(text)


def test_desktop_glsl_on_es_names_the_option(gc_context):
    text = es(INTS, "data.v[i] = i;").replace("310 es", "430")
    assert run_shader(text, {2: [0] * 4}, on="interpreter")[2].tolist() == [0, 1, 2, 3]
    if gc_context.es:
        with pytest.raises(UnsupportedError, match="--gc-context gl"):
            run_shader(text, {2: [0] * 4})


@settings(max_examples=5)
@given(values=st.lists(st.integers(-9, 9), min_size=1, max_size=4), key=st.sampled_from([2, "Data", "data"]))
def test_the_fixture_serves_hypothesis(run_shader, values, key):
    out = run_shader(es(INTS, "if (i < data.v.length()) data.v[i] *= -1;"), {key: values})
    assert out[key].tolist() == [-value for value in values]


@pytest.mark.parametrize("on", ["driver", "interpreter"])
def test_printf_prints_the_real_values(on, capsys):
    text = es(INTS, 'debugPrintfEXT("v is %d", data.v[i]++);')
    assert run_shader(text, {2: range(8)}, 2, on=on, print_from=(1, 2))[2].tolist() == list(range(1, 9))
    assert capsys.readouterr().out.endswith("<shader>:5: invocation 2 of group 1: v is 6\n")


@pytest.mark.parametrize("comment", ["ignore buffer-race", "--ignore buffer-race", "ignore shared-race"])
def test_the_sanitizer_obeys_comments(monkeypatch, comment):
    findings = []
    monkeypatch.setitem(vars(GCScheduler.get()), "observer", lambda step: findings.extend(check_step(step)))
    run_shader(es(INTS, f"data.v[0] = i;  // gcrt: {comment}"), {2: [0]})
    assert len(findings) == ("shared" in comment)
