"""Arrays against the storage blocks that they are bound to. Offsets are those of the std430 and std140 rules."""

from functools import partial

import numpy as np
import pytest

import gcrt
from gcrt.gl.discovery import open_context
from gcrt.testing import run_shader


def shader(members, body, before="", layout="std430", version="310 es"):
    return f"""#version {version}
layout(local_size_x = 1) in;
{before}
layout({layout}, binding = 0) buffer Data {{ {members} }};
void main() {{ {body} }}
"""


def each(statement):
    return f"for (int i = 0; i < v.length(); ++i) {statement};"


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


TWICE = each("v[i] += v[i]")
PARTICLE = "struct Particle { vec3 place; vec3 speed; };"
STEP = shader("Particle v[];", each("v[i].place += v[i].speed"), PARTICLE)


@pytest.mark.parametrize(
    ("members", "layout", "x"),
    [
        ("float v[];", "std430", counting(5, dtype=np.int64)),
        ("int v[];", "std430", counting(5, dtype=np.float64)),
        ("uint v[];", "std430", counting(5, dtype=np.int64) + (1 << 30)),
        ("uint v[];", "std430", counting(7, dtype=np.uint8)),
        ("vec4 v[];", "std430", counting(8, 3)),
        ("vec3 v[];", "std430", counting(4, 3)),
        ("vec3 v[];", "std430", counting(3)),
        ("vec3 v[4];", "std430", counting(4, 3)),
        ("ivec3 v[];", "std430", counting(2, 4, 3, dtype=np.int64)),
        ("mat3 v[];", "std430", counting(4, 3, 3)),
        ("float v[];", "std140", counting(8)),
        ("mat2 v[];", "std140", counting(3, 2, 2)),
        ("vec2 v[];", "std140", counting(4, 2)),
    ],
)
def test_plain_arrays_keep_their_values(run_shader, members, layout, x):
    np.testing.assert_array_equal(run_shader(shader(members, TWICE, layout=layout), {0: x})[0], 2 * x)


def test_padding_by_hand_and_bits_by_intent(run_shader):
    x = counting(3, 4)
    np.testing.assert_array_equal(run_shader(shader("vec3 v[];", TWICE), {0: x})[0], x * [2, 2, 2, 1])
    halves = shader("uint v[];", each("v[i] = packHalf2x16(2.0 * unpackHalf2x16(v[i]))"))
    np.testing.assert_array_equal(run_shader(halves, {0: x.astype(np.float16)})[0], 2 * x)
    bits = shader("uint v[];", each("v[i] = floatBitsToUint(2.0 * uintBitsToFloat(v[i]))"))
    np.testing.assert_array_equal(run_shader(bits, {0: x})[0], 2 * x)
    words = np.float32([0, 1, 2]).view(np.uint32)
    out = run_shader(shader("uint n; float v[];", "n = uint(v[1]);"), {0: words})[0]
    assert out[0] == 2


@pytest.mark.parametrize(
    ("text", "x", "message"),
    [
        (shader("float v[];", TWICE), counting(4, dtype=np.int32), r"astype\(np.float32\)"),
        (shader("float v[];", TWICE), counting(4, dtype=np.float16), r"astype\(np.float32\)"),
        (shader("float v[];", TWICE), counting(4, dtype=np.uint8), r"astype\(np.float32\)"),
        (shader("int v[];", TWICE), counting(4), r"astype\(np.int32\)"),
        (shader("int v[];", TWICE), np.array([0.5]), "0.5"),
        (shader("uint v[];", TWICE), np.ones(4, bool), "astype"),
        (shader("vec4 v[];", TWICE), counting(10), "whole elements"),
        (shader("vec3 v[];", TWICE), counting(12), "gaps"),
        (shader("uint n; float v[];", "v[0] = float(n);"), counting(4), "structured array"),
        (shader("float a; vec4 v[];", "v[0].x = a;"), counting(9), "whole elements"),
        (shader("float a; vec4 b;", "b.x = a;"), counting(2), "at least 32"),
        (shader("float a; vec3 v[];", "v[0].x = a;"), counting(4, 3), "gaps"),
        (shader("vec3 v[];", TWICE), np.zeros(4, "f4,f4,f4"), "does not fit"),
        (STEP, counting(4, 6), "gaps"),
        (STEP, np.zeros(4, [("place", "3f4"), ("sped", "3f4")]), "size of v.speed"),
        (STEP, np.zeros(4, [("place", "3f4"), ("speed", "3i4")]), "size of v.speed"),
        (STEP, np.zeros(4, [("speed", "4f4"), ("place", "4f4")]), "size of v.place"),
    ],
)
def test_misfits_are_refused(run_shader, text, x, message):
    with pytest.raises(gcrt.InvalidArgumentError, match=message):
        run_shader(text, {0: x})


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(
    "fields",
    [
        [("place", "3f4"), ("speed", "3f4")],
        [("speed", "3f8"), ("tag", "u1"), ("place", "3>f4")],
        [("place", "4f4"), ("speed", "4f4")],
    ],
)
def test_structs_go_by_name(run_shader, fields, count):
    swarm = np.ones(count, fields)
    swarm["speed"][:, :3] = counting(count, 3)
    want = swarm.copy()
    want["place"][:, :3] += swarm["speed"][:, :3]
    np.testing.assert_array_equal(run_shader(STEP, {0: swarm})[0], want)


@pytest.mark.parametrize("layout", ["std430", "std140"])
def test_a_header_before_nested_structs(run_shader, layout):
    structs = "struct Arm { float reach[2]; bool on; }; struct Body { int id; mat3 turn; Arm arms[2]; };"
    body = "n = uint(v.length()); " + each("v[i].arms[1].reach[1] = v[i].turn[2][1] * gain[1]; v[1].arms[0].on = true")
    arm = [("on", "?"), ("reach", "2f4")]
    record = [("turn", "f4", (3, 3)), ("arms", arm, 2), ("id", "i8")]
    data = np.zeros((), [("n", "u4"), ("gain", "2f4"), ("v", record, 3)])
    data["gain"] = 1, 2
    data["v"]["turn"] = counting(3, 3, 3)
    want = data.copy()
    want["n"] = 3
    want["v"]["arms"]["reach"][:, 1, 1] = 14, 32, 50
    want["v"]["arms"]["on"][1, 0] = True
    text = shader("uint n; float gain[2]; Body v[];", body, structs, layout)
    assert run_shader(text, {0: data})[0] == want
    with pytest.raises(gcrt.InvalidArgumentError, match="n, gain"):
        run_shader(text, {0: data["v"]})


def test_blocks_with_instance_names_and_arrays_of_arrays(run_shader):
    text = shader("float a; vec3 v[][2];", "data.v[1][1].z = data.a;").replace("};\nvoid", "} data;\nvoid")
    data = np.zeros(1, [("v", "f4", (2, 2, 3)), ("a", "f4")])
    data["a"] = 7
    assert run_shader(text, {0: data})[0]["v"].ravel().tolist() == [0] * 11 + [7]


@pytest.mark.gc_no_sanitize
def test_doubles():
    run = partial(run_shader, scheduler=gcrt.GCScheduler(open_context(None, "gl")))
    x = counting(4, 3, dtype=np.float64) + 2**-40
    for members in "double v[];", "dvec3 v[];", "dmat2x3 v[];":
        given = x.reshape(2, 2, 3)
        np.testing.assert_array_equal(run(shader(members, TWICE, version="430"), {0: given})[0], 2 * given)
    with pytest.raises(gcrt.InvalidArgumentError, match=r"astype\(np.float64\)"):
        run(shader("double v[];", TWICE, version="430"), {0: counting(4)})


@pytest.mark.parametrize(
    ("members", "x"),
    [("float v[];", counting(4, dtype=np.int32)), ("vec3 v[];", counting(4, 3)), ("vec4 v[];", counting(6))],
)
def test_tensors_are_checked_too(tmp_path, members, x):
    (tmp_path / "twice.comp").write_text(shader(members, TWICE))
    library = gcrt.GCKernelLibrary()
    library.init(tmp_path)
    kernel, tensor = library.create_kernel("twice"), gcrt.GCTensor.from_numpy(x)
    with pytest.raises(gcrt.InvalidArgumentError, match="does not fit the block Data"):
        gcrt.IGCSimpleFunction().configure_kernel(kernel, {}, {"v": tensor})
    kernel.bind(0, tensor)
    with pytest.raises(gcrt.InvalidArgumentError, match="does not fit the block Data"):
        gcrt.GCScheduler.get().dispatch(kernel)


@pytest.mark.gc_no_sanitize
@pytest.mark.parametrize(
    "loops",
    [
        "for (int a = 0; a < n; ++a) sum += v[1];",
        "for (int a = 0; a < n / 100; ++a) for (int b = 0; b < 100; ++b) sum += v[1];",
        "int a = 0; while (a++ < n / 2) sum += v[1]; do sum += v[1]; while (a++ < n);",
        "for (int a = 0; a < n; ++a) { sum += v[1]; v[0] = sum; if (a == n - 1) return; }",
    ],
)
def test_long_loops_are_right_or_refused(run_shader, loops):
    text = shader("int v[];", f"int sum = 0; {loops} v[0] = sum;", "uniform int n;")
    try:
        assert run_shader(text, {0: [0, 1]}, uniforms={"n": 100_000})[0][0] == 100_000
    except gcrt.InvalidArgumentError as error:
        assert "llvmpipe cut the shader's loops short" in str(error)
    assert run_shader(text, {0: [0, 1]}, uniforms={"n": 60_000})[0][0] == 60_000


@pytest.mark.parametrize(
    ("declared", "used", "value", "want"),
    [
        ("float u[4]", "u[1]", [1, 2, 3, 4], 2),
        ("float u[4]", "u[0]", [1, 2, 3, 4], 1),
        ("float u[1]", "u[0]", [5], 5),
        ("vec2 u[3]", "u[0].y", counting(3, 2), 1),
        ("vec2 u[2]", "u[0].y", counting(2, 2), 1),
        ("vec2 u[3]", "u[1].y", counting(6), 3),
        ("mat2 u[3]", "u[1][1][0]", counting(3, 2, 2), 6),
        ("float u[4]", "u[3]", [1, 2, 3], None),
        ("float u[4]", "u[1]", [1, 2, 3, 4, 5], None),
        ("vec2 u", "u.x", [1, 2, 3, 4], None),
    ],
)
def test_uniform_arrays_that_are_partly_used(run_shader, declared, used, value, want):
    text = shader("float v[];", f"v[0] = {used};", f"uniform {declared};")
    if want is None:
        with pytest.raises(gcrt.InvalidArgumentError, match="cannot take"):
            run_shader(text, {0: [0.0]}, uniforms={"u": value})
    else:
        assert run_shader(text, {0: [0.0]}, uniforms={"u": value})[0] == want


@pytest.mark.parametrize(
    "comment", ['// #include "old.glsl"', '/*\n#if 0\n#include "old.glsl"\n*/', '/*\n#include "a"\n*/']
)
def test_an_include_in_a_comment_is_none(run_shader, comment):
    assert run_shader(shader("float v[];", TWICE, comment), {0: [2.0]})[0] == 4


@pytest.mark.parametrize("on", ["driver", "interpreter"])
def test_the_blocks_of_an_array_go_by_name_and_index(on):
    pair = """#version 310 es
    layout(local_size_x = 1) in;
    layout(std430, binding = 1) buffer Pair { float v[]; } pair[2];
    void main() { pair[1].v[0] -= pair[0].v[0]; }
    """
    assert run_shader(pair, {"Pair[1]": [5], "pair[0]": [3]}, on=on)["Pair[1]"] == 2
    with pytest.raises(gcrt.InvalidArgumentError, match="'Pair'"):
        run_shader(pair, {1: [3], "Pair": [5]}, on=on)
