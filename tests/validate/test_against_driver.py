"""The interpreter computes what the driver does, across the language."""

import numpy as np
import pytest

import gcrt
from gcrt.runtime.source import assemble
from gcrt.testing import run_shader
from gcrt.validate.dispatch import check_kernel
from gcrt.validate.launch import Bound

INVOCATIONS = 16

# x, y: floats from -2 to 2; p: from 0.1 to 0.9; a, b: any ints; u, w: any uints; n: from 1 to 15.
FLOATS = """
    -x; x + y; x - y; x * y; x / p; x * y.x; mod(x, p); abs(x); sign(x); floor(x); ceil(x); trunc(x); roundEven(x);
    round(x); fract(x); min(x, y); max(x, 0.5); clamp(x, -p, p); mix(x, y, p); mix(x, y, lessThan(x, y)); step(x, y);
    smoothstep(-p, p, x); radians(x); degrees(x); sin(x); cos(x); tan(p); asin(p); acos(p); atan(x); atan(x, y);
    sinh(x); cosh(x); tanh(x); asinh(x); acosh(1.0 + p); atanh(p); pow(p, x); exp(x); exp2(x); log(p); log2(p);
    sqrt(p); inversesqrt(p); ldexp(x, n); vec4(length(x), distance(x, y), dot(x, y), x[n.x & 3]); normalize(x);
    vec4(cross(x.xyz, y.xyz), 0.0); faceforward(x, y, p); reflect(x, y); refract(normalize(x), normalize(y), p.x);
    modf(x, spare); spare; frexp(x, whole); vec4(whole); vec4(a); vec4(u); vec4(greaterThan(x, y)); m * x; x * m;
    (m * m)[2]; transpose(m)[1]; inverse(m)[3]; vec4(determinant(m), determinant(mat3(m)), determinant(mat2(m)), 0);
    (m * 2.0 - m / 3.0)[n.y & 3]; matrixCompMult(m, m)[0]; outerProduct(x, y.xy)[1];
    (mat2x4(x, y) * mat3x2(x, y.xy))[2]; transpose(mat4x2(x, y))[1]; vec4(inverse(mat2(m))); unpackUnorm4x8(u.x);
    unpackSnorm4x8(u.x); vec4(unpackUnorm2x16(u.x), unpackSnorm2x16(u.y));
    vec4(unpackHalf2x16(u.x & 0xbbffbbffu), x.wz)
"""
INTEGERS = """
    -a; a + b; a - b; a * b; a / n; a / -n; (a & 0xffff) % n; u / uvec4(n); u % uvec4(n); a & b; a | b; a ^ b; ~a;
    a << n; a >> n; u >> n; u << 3; a >> uvec4(n); abs(a); sign(a); min(a, b); max(a, b); min(u, w); max(u, w);
    clamp(a, -n, n); clamp(u, 7u, 1u << 31); lessThan(a, b); lessThan(u, w); lessThanEqual(n, n.yzwx);
    greaterThanEqual(u, w); equal(n, n.wzyx); notEqual(x, y); not(lessThan(x, y));
    bvec4(any(lessThan(x, y)), all(lessThan(x, p)), a == b, x.x < y.x ^^ x.y < y.y);
    isnan(intBitsToFloat(a | 0x7f000001)); isinf(intBitsToFloat(a & 0x7f800000 | 0x7e000000)); ivec4(x * 100.0);
    uvec4(p * 4e9); floatBitsToUint(x); bitfieldExtract(a, n.x, n.y); bitfieldExtract(u, n.x, n.y);
    bitfieldExtract(a, 0, 32); bitfieldExtract(a, 4, 0); bitfieldInsert(a, b, n.x, n.y); bitfieldReverse(a);
    bitCount(a); findLSB(a << n); findMSB(a >> n); findMSB(u >> n); findLSB(a & 1); uaddCarry(u, w, high); high;
    usubBorrow(u, w, high); high; (umulExtended(u, w, high, low), high); low;
    (imulExtended(a, b, whole, other), whole); other; mix(a, b, lessThan(x, y));
    uvec4(packUnorm4x8(x), packSnorm4x8(x), packUnorm2x16(x.xy), packSnorm2x16(x.xy));
    uvec4(packHalf2x16(floor(x.xy * 9.0)))
"""

EXPRESSIONS = """#version 310 es
layout(local_size_x = 16) in;
struct Inputs { vec4 x, y, p; ivec4 a, b, n; };
layout(std430, binding = 0) readonly buffer In { Inputs inputs[]; };
layout(std430, binding = 1) writeonly buffer Out { TYPE results[][16]; };
void main() {
    Inputs own = inputs[gl_LocalInvocationIndex];
    vec4 x = own.x, y = own.y, p = own.p, spare;
    ivec4 a = own.a, b = own.b, n = own.n, whole, other;
    uvec4 u = uvec4(a), w = uvec4(b), high, low;
    mat4 m = mat4(x, y, p, x * y) + mat4(9.0);
    BODY
}
"""

LAYOUTS = """#version 310 es
layout(local_size_x = 4, local_size_y = 2, local_size_z = 2) in;
struct Inner { vec3 v; float f[2]; bool on; };
struct Outer { mat2x3 m; Inner inner[2]; ivec2 i; };
// No struct here is row-major: NVIDIA's compiler would make it so in both blocks.
layout(std140, binding = 0) buffer Wide { float head; layout(row_major) mat2x3 rows[32]; Outer items[]; } wide;
layout(std430, binding = 1) buffer Tight { uvec3 ids[32]; Outer items[]; } tight;
void main() {
    uint t = gl_WorkGroupID.y * 16u + gl_LocalInvocationIndex;
    Outer own = wide.items[t];
    own.inner[t & 1u].f[1] += own.m[t & 1u][t % 3u] + wide.rows[t][1][t % 3u];
    own.i = ivec2(wide.items.length(), own.inner[0] == own.inner[1]);
    own.inner[0].on = own.inner[1].on = t > 4u;
    tight.items[t] = own;
    tight.ids[t] = gl_GlobalInvocationID + 100u * gl_NumWorkGroups;
    wide.items[t].m[t & 1u] = own.inner[1].v.zyx;
    wide.rows[t] = wide.rows[t] + own.m;
}
"""

FLOW = """#version 310 es
layout(local_size_x = 16) in;
layout(std430, binding = 0) buffer Data { int v[]; };
layout(std430, binding = 1) buffer Totals { int sum, low, high; uint all, any, odd, swapped; };
int calls = 0;
shared int arrived;

int walk(int n, out int steps, inout int list[3]) {
    ++calls;
    steps = 0;
    for (int turn = 1; n != 1; ++turn) {  // not ++steps, which NVIDIA's driver still runs after the return
        if (turn > 20) return -n;
        steps = turn;
        switch (n % 6) {
            case 0: list[0]++;
            default: list[1]++; break;
            case 2: case 4: n /= 2; continue;
            case 5: list[2]++;
        }
        n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    }
    return steps;
}

void main() {
    if (gl_LocalInvocationIndex == 0u) arrived = 0;
    barrier();
    int i = int(gl_GlobalInvocationID.x), steps = -1, list[3] = int[](0, 0, 0), total = 0, k = 0;
    atomicAdd(arrived, i);
    barrier();
    if (i % 7 == 6) return;
    do {
        if ((i + k) % 3 == 0 || walk(i + k + 1, steps, list) < 0 && k > 0) continue;
        total += steps;
    } while (++k < i % 5);
    v[i] = total + 100 * calls + 1000 * list[i % 3] + 100000 * arrived;
    atomicAdd(sum, -total); atomicMin(low, -total); atomicMax(high, total);
    atomicAnd(all, ~(1u << i)); atomicOr(any, 1u << i); atomicXor(odd, uint(total));
    if (i == 3) atomicCompSwap(swapped, atomicExchange(swapped, 0u) * 0u, 5u);
}
"""


def both_ways(tmp_path, text, buffers, groups=(1, 1, 1)):
    """The buffers after the checked run, and after the driver's."""
    path = tmp_path / "shader.comp"
    path.write_text(text)
    words = {slot: array.reshape(-1).view(np.uint32) for slot, array in buffers.items()}
    kernel = gcrt.GCKernel("shader", assemble(path), groups=groups)
    result = check_kernel(kernel, {slot: Bound(array, 0, array.size) for slot, array in words.items()})
    assert result.findings == []
    driver = run_shader(path, buffers, groups)
    return {k: result.words[id(words[k])].view(a.dtype).reshape(a.shape) for k, a in buffers.items()}, driver


@pytest.mark.parametrize(
    ("vector", "dtype", "listed"), [("vec4", "f4", FLOATS), ("ivec4", "i4", INTEGERS)], ids=["float", "int"]
)
def test_built_in_functions(tmp_path, vector, dtype, listed):
    expressions = [text.strip() for text in listed.split(";")]
    body = "\n".join(f"results[{k}][gl_LocalInvocationIndex] = TYPE({text});" for k, text in enumerate(expressions))
    random = np.random.default_rng(0)
    floats = random.uniform([[-2], [-2], [0.1]], [[2], [2], [0.9]], (INVOCATIONS, 3, 4)).astype("f4")
    ints = random.integers([[-(2**31)], [-(2**31)], [1]], [[2**31], [2**31], [16]], (INVOCATIONS, 3, 4)).astype("i4")
    buffers = {
        0: np.hstack([floats.view("u4"), ints.view("u4")]),
        1: np.zeros((len(expressions), INVOCATIONS, 4), dtype),
    }
    ours, drivers = both_ways(tmp_path, EXPRESSIONS.replace("BODY", body).replace("TYPE", vector), buffers)
    tolerance = 1e-3 if dtype == "f4" else 0  # GLSL ES allows the inverse trigonometric functions that much
    for expression, got, want in zip(expressions, ours[1], drivers[1]):
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=expression)


def test_structs_and_matrices_in_both_layouts(tmp_path):
    wide = np.random.default_rng(0).integers(1, 99, 4 + 32 * (12 + 44)).astype("f4")
    ours, drivers = both_ways(tmp_path, LAYOUTS, {0: wide.view("u4"), 1: np.zeros(128 + 32 * 28, "u4")}, (1, 2, 1))
    np.testing.assert_array_equal(ours[0], drivers[0])
    np.testing.assert_array_equal(ours[1] != 0, drivers[1] != 0)
    not_bool = ours[1] != 1  # a driver may store any other number than 0 for true
    np.testing.assert_array_equal(ours[1][not_bool], drivers[1][not_bool])


def test_control_flow_and_atomics(tmp_path):
    ours, drivers = both_ways(tmp_path, FLOW, {0: np.zeros(32, "i4"), 1: np.full(7, -2, "i4")}, (2, 1, 1))
    np.testing.assert_array_equal(ours[0], drivers[0])
    np.testing.assert_array_equal(ours[1], drivers[1])


def test_subgroup_operations_follow_their_definitions(tmp_path):
    """Not against the driver, whose subgroups may have another size."""
    path = tmp_path / "shader.comp"
    extensions = "".join(
        f"#extension GL_KHR_shader_subgroup_{name} : require\n" for name in ("arithmetic", "ballot", "shuffle", "vote")
    )
    path.write_text(f"""#version 310 es
        {extensions}
        layout(local_size_x = 64) in;
        layout(std430, binding = 0) buffer Data {{ uint v[][64]; }};
        void main() {{
            uint t = gl_LocalInvocationIndex;
            v[0][t] = subgroupShuffleXor(t, 1u) + 100u * gl_SubgroupID;
            if (t % 2u == 0u) return;
            v[1][t] = subgroupAdd(t);
            v[2][t] = subgroupExclusiveAdd(1u) + 100u * subgroupMin(t);
            v[3][t] = subgroupBroadcastFirst(t) + (subgroupElect() ? 100u : 0u) + (subgroupAny(t == 3u) ? 1000u : 0u);
            v[4][t] = subgroupBallotBitCount(subgroupBallot(t < 40u));
        }}""")
    words = np.zeros(5 * 64, np.uint32)
    result = check_kernel(gcrt.GCKernel("shader", assemble(path)), {0: Bound(words, 0, words.size)})
    assert result.findings == []
    got, t = result.words[id(words)].reshape(5, 64), np.arange(64)
    first = t // 32 * 32 + 1
    want = [
        16 * (first + 15),
        t % 32 // 2 + 100 * first,
        first + 100 * (t == first) + 1000 * (t < 32),
        16 - 12 * (t >= 32),
    ]
    np.testing.assert_array_equal(got[0], (t ^ 1) + 100 * (t // 32))
    np.testing.assert_array_equal(got[1:], np.array(want) * (t % 2))
