"""The interpreter computes what the driver does with other widths and with subgroups, where the driver has them."""

import numpy as np
import pytest

import gcrt
from gcrt.core.errors import ShaderError
from gcrt.runtime.kernel import GCKernel
from gcrt.runtime.source import Source
from gcrt.testing import run_shader
from gcrt.validate.checked_run import checked_run
from gcrt.validate.frontend.shader import load_module
from gcrt.validate.glsl.dialects import Dialect
from gcrt.validate.launch import Bound, Launch

INVOCATIONS = 64

TEMPLATE = """#version 450
{extensions}
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer Data {{ uint data[][64]; }};
void main() {{
    uint t = gl_LocalInvocationIndex, u = data[0][t], w = data[1][t];
    {declarations}
    {body}
}}
"""
SUBGROUPS = " ".join(
    f"GL_KHR_shader_subgroup_{kind}"
    for kind in ("basic", "vote", "ballot", "arithmetic", "shuffle", "shuffle_relative", "clustered", "quad")
)
WRAPPING = "a + b; a - b; a * b; a ^ b; ~a; a >> 3; a << 5; min(a, b); max(a, b); a < b"
# The operands fit their types: NVIDIA keeps the bits that a narrowing should drop. NumPy is the reference for that.
CASES = {  # extensions, declarations, and expressions whose values are exact
    "int64": (
        "GL_ARB_gpu_shader_int64",
        "int64_t a = packInt2x32(ivec2(u, w)), b = int64_t(int(w)) * 77l;",
        WRAPPING + "; (a * b) >> 32; a / 1000000007l; uint64_t(a) % 1000000007ul; uint64_t(a) >> 40; abs(a) >> 33",
    ),
    "double": (
        "",
        "double a = double(u) + 0.25lf, b = double(w);",
        "floor(a); (a + b) * 0.25lf; min(a, b); a > b; unpackDouble2x32(a - b).y; unpackDouble2x32(a + b).x",
    ),
    "int16": (
        "GL_NV_gpu_shader5 GL_EXT_shader_explicit_arithmetic_types",
        "int16_t a = int16_t(int(u) >> 16), b = int16_t(int(w) >> 16);",
        WRAPPING,
    ),
    "uint8": (
        "GL_NV_gpu_shader5 GL_EXT_shader_explicit_arithmetic_types",
        "uint8_t a = uint8_t(u >> 24), b = uint8_t(w >> 24);",
        WRAPPING,
    ),
    "float16": (
        "GL_NV_gpu_shader5 GL_EXT_shader_explicit_arithmetic_types",
        "float16_t a = float16_t(u & 255u), b = float16_t(w & 127u);",
        "a + b; a * b; max(a, b); a < b",
    ),
    "subgroups": (
        SUBGROUPS,
        "uint place = gl_SubgroupInvocationID; uvec4 odd = subgroupBallot((u & 1u) == 1u);",
        """gl_SubgroupSize; gl_SubgroupID; subgroupAdd(u); subgroupMul(u | 1u); subgroupMin(int(u)); subgroupMax(u);
        subgroupXor(u); subgroupInclusiveAdd(u); subgroupExclusiveAdd(u); subgroupExclusiveMin(u);
        subgroupExclusiveAnd(u);
        subgroupClusteredAdd(u, 4u); subgroupShuffle(u, w % gl_SubgroupSize); subgroupShuffleXor(u, 3u);
        subgroupShuffleUp(u, 0u); subgroupBroadcast(u, 2u); subgroupBroadcastFirst(u); subgroupQuadBroadcast(u, 1u);
        subgroupQuadSwapHorizontal(u); subgroupQuadSwapVertical(u); subgroupQuadSwapDiagonal(u); odd.x;
        subgroupBallotBitCount(odd); subgroupBallotExclusiveBitCount(odd); subgroupInverseBallot(odd);
        subgroupAllEqual(u); subgroupAny(u < 99999999u); gl_SubgroupLtMask.x;
        (place & 1u) == 0u ? subgroupAdd(u) : 0u""",
    ),
}


@pytest.fixture(scope="module")
def scheduler():
    """Of a desktop context, as ES has none of these."""
    default = gcrt.GCScheduler.get()
    if not default.context.es:
        yield default
        return
    with gcrt.GCRuntimeContext(context="gl") as desktop:
        yield desktop.gpu_scheduler()


def source_of(extensions, declarations, expressions):
    text = TEMPLATE.format(
        extensions="\n".join(f"#extension {name} : enable" for name in extensions.split()),
        declarations=declarations,
        body=" ".join(f"data[{row}][t] = uint({expression});" for row, expression in enumerate(expressions)),
    )
    return Source(text, (("extensions.comp", 1),) * len(text.splitlines()))


def interpreted(source, data, subgroup_size=None):
    words = data.ravel()
    launch = Launch((1, 1, 1), {0: Bound(words, 0, words.size)}, subgroup_size=subgroup_size)
    result = checked_run(load_module(source, Dialect.DESKTOP), source, launch)
    assert result.findings == []
    return result.words[id(words)].reshape(data.shape)


def seeded(rows):
    return np.random.default_rng(0).integers(0, 1 << 32, (rows, INVOCATIONS), np.uint32)


@pytest.mark.parametrize("case", CASES)
def test_the_interpreter_agrees_with_the_driver(scheduler, case):
    extensions, declarations, listed = CASES[case]
    expressions = [expression.strip() for expression in listed.split(";")]
    source = source_of(extensions, declarations, expressions)
    data = seeded(len(expressions))
    try:
        scheduler.compile([GCKernel("extensions", source)])
    except ShaderError:
        pytest.skip(f"the driver lacks {case} in desktop GLSL")
    expected = run_shader(source.text, {0: data}, scheduler=scheduler)[0]
    computed = interpreted(source, data, int(expected[0, 0]) if case == "subgroups" else None)
    assert [text for text, ours, theirs in zip(expressions, computed, expected) if (ours != theirs).any()] == []


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16"])
def test_narrowing_drops_the_high_bits(name):
    declarations = f"{name}_t a = {name}_t(u), b = {name}_t(w);"
    source = source_of("GL_EXT_shader_explicit_arithmetic_types", declarations, ["a >> 3", "min(a, b)", "a * b"])
    data = seeded(3)
    a, b = data[:2].astype(name)
    np.testing.assert_array_equal(interpreted(source, data), np.array([a >> 3, np.minimum(a, b), a * b]).astype("u4"))
