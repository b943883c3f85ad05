"""Invented launches are ones that a host would make: they reach the faults, and raise no false alarm."""

import pytest

from gcrt.core.errors import InvalidArgumentError

DATA = "layout(std430, binding = 0) buffer Data { float v[]; };"
OTHER = "layout(std430, binding = 1) buffer Other { float w[]; };"
IMAGE = "layout(rgba8, binding = 0) uniform image2D a; layout(rgba8, binding = 1) uniform image2D b;"
FLAT = "uint t = gl_LocalInvocationID.x, i = gl_GlobalInvocationID.x;"
PIXEL = "ivec2 p = ivec2(gl_GlobalInvocationID.xy);"
SQUARE = "local_size_x = 8, local_size_y = 8"
BY_HOST = "local_size_x_id = 10, local_size_y_id = 11, local_size_z_id = 12"


def shader(declarations, body, layout="local_size_x = 64"):
    return f"#version 450\nlayout({layout}) in;\n{declarations}\nvoid main() {{\n{body}\n}}\n"


def constant(declaration, number=0):
    return f"layout(constant_id = {number}) const {declaration};"


# The shader with a @, what stands there when it is right and when it is wrong, the rule, the option, and the launch.
PAIRS = {
    "tree in a group that the shared array sizes": (
        shader(
            DATA + "shared float s[256];",
            FLAT + "s[t] = v[i]; barrier(); for (uint d = 128; d > 0; d /= 2) { if (t < d) s[t] += s[t + d]; @ }"
            "v[i] = s[0];",
            BY_HOST,
        ),
        *("barrier();", "", "shared-race", "--local-size", {}),
    ),
    "tile of a host's size": (
        shader(
            DATA + "shared float s[gl_WorkGroupSize.y][gl_WorkGroupSize.x];",
            "uvec3 l = gl_LocalInvocationID; s[l.y][l.x] = 1.0; @ v[l.y * 64 + l.x] = s[l.x][l.y];",
            BY_HOST,
        ),
        *("barrier();", "", "shared-race", "local size of 8 x 8 x 1", {}),
    ),
    "flag": (
        shader(
            DATA + constant("bool MIRROR = false") + "shared float s[64];",
            FLAT + "s[t] = v[i]; if (MIRROR) { @ v[i] = s[63 - t]; }",
        ),
        *("barrier();", "", "shared-race", "--constant", {}),
    ),
    "mode": (
        shader(
            DATA + constant("int OP = 0"),
            FLAT + "float r; if (OP == 0) r = 1.0; if (OP == 1) { @ } v[i] = r;",
        ),
        *("r = 2.0;", "", "uninitialised", "--constant", {}),
    ),
    "last of many modes": (
        shader(
            DATA + OTHER + constant("int OP = 0") + "layout(push_constant) uniform P { int width; };",
            FLAT + "switch (OP) { case 0: case 1: case 2: case 3: break;\ncase 4: w[i] = v[int(i) @ width]; }",
        ),
        *("+", "-", "out-of-range", "--constant", {}),
    ),
    "size in a float": (
        shader(DATA + "uniform vec2 size;", FLAT + "if (i < uvec2(size).x && i > 9) v[@] += 1.0;"),
        *("i", "i / 2", "buffer-race", "--uniform", {}),
    ),
    "shared array of a constant's length": (
        shader(
            DATA + constant("uint SIZE = 1") + "shared float s[SIZE];",
            FLAT + "s[t] = v[i]; @ v[i] = s[SIZE - 1 - t];",
        ),
        *("barrier();", "", "shared-race", "--constant", {}),
    ),
    "buffer of a constant's length": (
        shader(
            constant("uint N = 1") + "layout(std430, binding = 0) buffer Data { float v[N]; };",
            FLAT + "if (i @ N) return; v[i] += 1.0;",
        ),
        *(">=", ">", "out-of-range", "--constant", {}),
    ),
    "loop to a length": (
        shader(DATA + OTHER, "float s = 0.0; for (int k = 0; k @ v.length(); ++k) s += v[k]; w[0] = s;"),
        *("<", "<=", "out-of-range", "invented length", {}),
    ),
    "groups of one": (
        shader(DATA, FLAT + "if (i @ v.length()) v[i] += 1.0;", "local_size_x = 1"),
        *("<", "<=", "out-of-range", "--buffer", {}),
    ),
    "appending": (
        shader(
            "layout(std430, binding = 0) buffer List { uint count; uint list[]; };",
            FLAT + "uint slot = atomicAdd(count, 1u); if (slot @ list.length()) list[slot] = i;",
        ),
        *("<", "<=", "out-of-range", "--buffer", {}),
    ),
    "clamp to a texture": (
        shader(
            IMAGE + "layout(binding = 2) uniform sampler2D src;",
            PIXEL + "imageStore(a, p, texelFetch(src, min(p + 1, textureSize(src, 0) @), 0));",
            SQUARE,
        ),
        *("- 1", "", "out-of-range", "--image", {}),
    ),
    "rows of an image": (
        shader(IMAGE, PIXEL + "ivec2 n = imageSize(a); if (p.x < n.x && p.y @ n.y) imageStore(a, p, vec4(1));"),
        *("<", "<=", "image-coordinate", "--image", {}),
    ),
    "tied to two uniforms": (
        shader(
            DATA + "uniform ivec2 size;",
            PIXEL + "if (p.x >= size.x || p.y @ size.y) return; v[p.y * size.x + p.x] += 1.0;",
            SQUARE,
        ),
        *(">=", ">", "out-of-range", "--uniform", {"buffers": {"Data": "size.x*size.y"}}),
    ),
    "tail without a guard": (
        shader(DATA + OTHER + "uniform uint n;", FLAT + "@ v[i] = 1.0; if (t == 0) w[gl_WorkGroupID.x] = 1.0;"),
        *("if (i < n)", "", "out-of-range", "--uniform", {"buffers": {"Data": "n", "Other": "(n + 63) / 64"}}),
    ),
    "real length beyond two groups": (
        shader(DATA + OTHER, FLAT + "if (i @ v.length()) v[i] = 1.0; w[i] = 1.0;"),
        *("<", "<=", "out-of-range", "--groups", {"buffers": {"Data": 1000, "Other": 1024}}),
    ),
    "real image beyond two groups": (
        shader(IMAGE, PIXEL + "ivec2 n = imageSize(a); if (p.x < n.x && p.y @ n.y) imageStore(a, p, vec4(1));", SQUARE),
        *("<", "<=", "image-coordinate", "--groups", {"images": {"a": (64, 48)}}),
    ),
    "planes in place": (
        shader(
            DATA + "uniform uint n, step;",
            FLAT + "if (t < n) v[gl_WorkGroupID.x * step + t] = 2.0 * v[gl_WorkGroupID.x * step + t @];",
        ),
        *("", "+ 1", "buffer-race", "--uniform", {}),
    ),
}

CLEAN = {
    "flat, with three axes left to the host": shader(DATA, "uvec3 p = gl_GlobalInvocationID; v[p.x] *= 2.0;", BY_HOST),
    "one group": shader(DATA, "v[gl_LocalInvocationID.x] += 1.0;"),
    "groups along y alone": shader(DATA, "v[64 * gl_WorkGroupID.y + gl_LocalInvocationID.x] += 1.0;"),
    "one count for both axes": shader(DATA, PIXEL + "v[p.y * 8 * gl_NumWorkGroups.y + p.x] += 1.0;", SQUARE),
    "a real default": shader(DATA + constant("uint N = 64") + "shared float s[N];", FLAT + "s[t] = 1.0; v[i] = s[t];"),
    "a divisor": shader(DATA + constant("uint COLUMNS = 0"), FLAT + "v[i] = float(i / COLUMNS);"),
    "a length that only scales": shader(DATA, FLAT + "v[i] /= float(v.length());"),
    "an input that is one longer": shader(
        DATA + OTHER, FLAT + "if (i < v.length()) v[i] = (w[i + 1] - w[i]) / float(w.length());"
    ),
    "a picture that the launch covers": shader(
        IMAGE, PIXEL + "if (2 * p.x > imageSize(a).x) imageStore(a, p, vec4(1));", SQUARE
    ),
    "zeros around an image": shader(
        IMAGE, PIXEL + "if (all(lessThan(p, imageSize(a)))) imageStore(b, p, imageLoad(a, p + 1));", SQUARE
    ),
    "an axis counted from one": shader(DATA + "uniform int axis;", FLAT + "v[i] = vec2(1.0, v[i])[axis - 1];"),
    "an index in a float's bits": shader(
        DATA + "layout(std430, binding = 1) buffer Items { vec4 items[]; }; uniform float table[8];",
        FLAT + "vec4 item = items[i]; v[i] = item.x * table[floatBitsToInt(item.w)];",
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_fault_is_a_warning_that_names_its_option_and_the_fix_is_clean(validate, name):
    text, right, wrong, rule, option, launch = PAIRS[name]
    assert validate(text.replace("@", right), None, **launch) == []
    findings = validate(text.replace("@", wrong), None, **launch)
    assert {(finding.rule, finding.severity) for finding in findings} == {(rule, "warning")}
    assert option in findings[0].message


@pytest.mark.parametrize("name", CLEAN)
def test_no_false_alarm(validate, name):
    assert validate(CLEAN[name], None) == []


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("tile of a host's size", {"local_size": (4, 4)}),
        ("flag", {"constants": {"MIRROR": True}}),
        ("tied to two uniforms", {"uniforms": {"size": (3, 5)}}),
    ],
)
def test_the_option_makes_it_an_error(validate, name, given):
    text, _, wrong, rule, _, launch = PAIRS[name]
    (finding,) = validate(text.replace("@", wrong), None, **launch, **given)
    assert (finding.rule, finding.severity) == (rule, "error")


@pytest.mark.parametrize("formula", ["n +", "exit(1)", "n ** n", "1.5 * n", "m", "n / 0", "scale", "1 - 2"])
def test_a_bad_formula_is_refused(validate, formula):
    text = shader(DATA + "uniform uint n; uniform float scale;", "v[0] = scale * float(n);")
    with pytest.raises(InvalidArgumentError, match=r"formula|the length"):
        validate(text, None, buffers={"Data": formula})
