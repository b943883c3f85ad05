"""Images, textures and uniform blocks in `run_shader` and in a user's kernels."""

import numpy as np
import pytest

from gcrt import GCScheduler, GCTexture
from gcrt.core.errors import InvalidArgumentError, UnsupportedError
from gcrt.gl.texture import FORMATS
from gcrt.runtime.kernel import GCKernel
from gcrt.runtime.source import Source
from gcrt.validate.dispatch import check_step

OUT = "layout(std430, binding = 0) buffer Out { float o[]; };"
COUNTS = "layout(r32i, binding = 1) uniform highp iimage2D counts;"


def shader(declarations, body):
    return f"""#version 310 es
layout(local_size_x = 1) in;
{declarations}
void main() {{
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    {body}
}}
"""


@pytest.mark.parametrize("qualifier", FORMATS)
def test_a_texture_is_mirrored_into_an_image(run_shader, qualifier):
    held = FORMATS[qualifier]
    prefix = held.kind.replace("f", "")
    source = (
        np.random.default_rng(0).uniform(-100 * (held.dtype[0] != "u"), 100, (3, 5, held.channels)).astype(held.dtype)
    )
    text = shader(
        f"uniform highp {prefix}sampler2D src;"
        f"layout({qualifier}, binding = 2) writeonly uniform highp {prefix}image2D dst;",
        "imageStore(dst, at, texelFetch(src, ivec2(4 - at.x, at.y), 0));",
    )
    out = run_shader(text, groups=(5, 3), images={"dst": np.zeros_like(source)}, textures={"src": source})
    assert out["dst"].dtype == source.dtype
    np.testing.assert_array_equal(out["dst"], source[:, ::-1])


def test_textures_get_their_own_units_and_missing_channels(run_shader):
    text = shader(
        OUT + "uniform highp sampler2D a, b;",
        "vec4 x = texture(a, vec2(0.9)), y = texture(b, vec2(0.1)); o[0] = x.b; o[1] = x.a; o[2] = y.r; o[3] = y.g;",
    )
    textures = {"a": np.full((2, 3, 3), 51, np.uint8), "b": np.full((1, 1), 7.0)}
    np.testing.assert_allclose(run_shader(text, {0: np.zeros(4)}, textures=textures)[0], [0.2, 1, 7, 0], rtol=1e-6)


def test_plain_matrices_go_by_column_flat_or_not(run_shader):
    text = shader(OUT + "uniform mat2x3 m; uniform mat2 pair[2];", "o[0] = m[1][0]; o[1] = pair[1][0][1];")
    for m, pair in [
        (np.arange(6).reshape(2, 3), np.arange(8).reshape(2, 2, 2)),
        (range(6), np.arange(8).reshape(2, 4)),
    ]:
        assert run_shader(text, {0: np.zeros(2)}, uniforms={"m": m, "pair": pair})[0].tolist() == [3, 5]


def test_members_of_uniform_blocks_are_set_by_name(run_shader):
    blocks = """layout(std140) uniform A { float gain; vec3 shift; int steps[2]; bool on; };
    layout(std140) uniform B { mat2x3 m; layout(row_major) mat2x3 n; } b;"""
    body = "o[0] = gain; o[1] = shift.z; o[2] = float(steps[1]); o[3] = float(on); o[4] = b.m[1][0]; o[5] = b.n[1][0];"
    uniforms = {"gain": 2, "shift": (3, 4, 5), "steps": (6, -7), "on": True, "m": range(6), "n": range(10, 16)}
    out = run_shader(shader(OUT + blocks, body), {0: np.zeros(6)}, uniforms=uniforms)
    assert out[0].tolist() == [2, 5, -7, 1, 3, 13]


@pytest.mark.parametrize(
    ("declaration", "value", "given", "message"),
    [
        ("uniform P { float gain; };", "gain", {}, "'gain' has no value"),
        ("uniform P { vec2 gain; };", "gain.x", {"uniforms": {"gain": 1}}, "takes 2 numbers"),
        ("uniform highp sampler2D src;", "texture(src, vec2(0)).x", {}, "nothing is bound"),
        ("uniform highp sampler2D src;", "texture(src, vec2(0)).x", {"textures": {"scr": [[1.0]]}}, "it has: src"),
        (COUNTS, "float(imageLoad(counts, at).x)", {}, "nothing is bound"),
        (COUNTS, "float(imageLoad(counts, at).x)", {"images": {"counts": np.zeros((1, 1, 4), "i4")}}, "r32i"),
        ("uniform highp sampler3D src;", "texture(src, vec3(0)).x", {}, "cannot bind"),
    ],
)
def test_what_is_unbound_or_does_not_fit_is_refused(run_shader, declaration, value, given, message):
    with pytest.raises((InvalidArgumentError, UnsupportedError), match=message):
        run_shader(shader(OUT + declaration, f"o[0] = {value};"), {0: np.zeros(1)}, **given)


def test_queued_kernels_see_each_others_images_and_their_own_blocks():
    text = shader(COUNTS + "uniform P { int add; };", "imageStore(counts, at, imageLoad(counts, at) * 10 + add);")
    kernel = GCKernel("digits", Source(text, (("digits", 1),) * 20), groups=(4, 2, 1))
    counts = GCTexture(np.zeros((2, 4), np.int32))
    kernel.bind_image("counts", counts)
    for digit in (1, 2, 3):
        kernel.set_uniform("add", digit)
        GCScheduler.get().dispatch(kernel, flush=False)
    np.testing.assert_array_equal(counts.numpy(), np.full((2, 4), 123))


@pytest.mark.parametrize(("count", "rules"), [(1, []), (2, ["out-of-range"])])
def test_the_sanitizer_sees_real_images_and_blocks(run_shader, monkeypatch, count, rules):
    findings = []
    monkeypatch.setitem(vars(GCScheduler.get()), "observer", lambda step: findings.extend(check_step(step)))
    text = shader(OUT + COUNTS + "uniform P { int first; };", "o[first + imageLoad(counts, at).x] = 1.0;")
    run_shader(text, {0: np.zeros(4)}, uniforms={"first": 2}, images={"counts": [[count]]})
    assert [finding.rule for finding in findings] == rules


@pytest.mark.parametrize(("buffers", "said"), [([np.zeros(1)], "maps each binding"), ({0: [[1], [1, 2]]}, "buffer 0")])
def test_buffers_of_the_wrong_kind_are_refused(run_shader, buffers, said):
    with pytest.raises(InvalidArgumentError, match=said):
        run_shader(shader(OUT, "o[0] = 1.0;"), buffers)
