import re

import numpy as np
import pytest
from click.testing import CliRunner

from gcrt import GCScheduler
from gcrt.cli import main

pytestmark = pytest.mark.gc_no_sanitize

SMOOTH = """#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer In { float x[]; } src;
layout(std430, binding = 1) buffer Out { float y[]; };
layout(std140) uniform Params { int n; };
uniform vec2 gain;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= n) return;
    float sum = src.x[i];
    for (int k = 0; k < PASSES; ++k) sum = sin(sum) * gain.x + gain.y;
    y[i] = sum;
}
"""
APPEND = """#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer List { uint count; uint items[]; };
void main() { items[atomicAdd(count, 1u)] = gl_GlobalInvocationID.x; }
"""
CHASE = """#version 310 es
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer Table { int width; int at[]; };
void main() { at[at[gl_GlobalInvocationID.x] * width] = 0; }
"""
LAUNCH = "--groups 16 --buffer src=1024 --buffer 1=2*n/2 --uniform Params.n=1024 --uniform gain=1,0.5"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    def run(text, options, exit_code=0):
        (tmp_path / "a.comp").write_text(text)
        result = CliRunner().invoke(main, ["bench", "a.comp", "--seconds", "0.02", *options.split()])
        assert result.exit_code == exit_code, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    return run


def test_the_fastest_variant_is_marked_and_one_that_cannot_run_is_named(bench):
    output = bench(SMOOTH, f"{LAUNCH} --each PASSES=3000,1,many --no-check", 2)
    assert re.search(r"PASSES=3000 +1,024 +[\d.]+ +[\d.]+ times as long\nPASSES=1 +1,024 +[\d.]+ +fastest\n", output)
    assert re.search(r"with PASSES=many: a.comp:11: does not compile", output)


def test_whatever_is_missing_is_named(bench):
    missing = "--groups X[,Y[,Z]] --buffer Out=LENGTH --uniform gain=VALUE --uniform n=VALUE"
    assert missing in bench(SMOOTH, "-D PASSES=1 --buffer In=4", 2)
    assert "--buffer Table=FILE.npy" in bench(CHASE, "--groups 1 --buffer Table=4", 2)
    assert "no block 'Put'" in bench(SMOOTH, f"{LAUNCH} -D PASSES=1 --buffer Put=4", 2)
    assert "add --uniform rows=N" in bench(SMOOTH, f"{LAUNCH} -D PASSES=1 --buffer 1=n*rows", 2)
    assert "--dot is not for a shader" in bench(SMOOTH, "--dot a.dot", 2)


def test_a_launch_that_leaves_a_buffer_never_reaches_the_gpu(bench, monkeypatch):
    np.save("table.npy", np.int32([2, 0, 1, 2, 3]))
    monkeypatch.setattr(GCScheduler, "time_steps", None)
    large = "-D PASSES=1 --groups 1000 --buffer In=64000 --uniform n=64000 --uniform gain=1,1"
    assert "a.comp:12" in bench(SMOOTH, f"{large} --buffer Out=63999", 2)
    assert "out-of-range" in bench(APPEND, "--groups 200 --buffer List=12799", 2)
    assert "out-of-range" in bench(CHASE, "--groups 1 --buffer Table=table.npy", 2)


def test_every_run_starts_from_the_same_data(bench, monkeypatch):
    counts = []
    monkeypatch.setattr(
        GCScheduler, "observer", staticmethod(lambda step: counts.append(step.bound()[0][1].read(0, 4)))
    )
    bench(f"// gcrt: --groups 2 --buffer List=128\n{APPEND}", "")
    assert len(counts) > 3 and not np.any(counts)


def test_images_get_seeded_pictures(bench):
    text = """#version 310 es
    layout(local_size_x = 8) in;
    uniform highp sampler2D photo;
    layout(rgba8, binding = 0) writeonly uniform highp image2D copy;
    void main() { ivec2 p = ivec2(gl_GlobalInvocationID.xy); imageStore(copy, p, texelFetch(photo, p, 0)); }
    """
    assert "--image copy=WxH" in bench(text, "--groups 1,2 --image photo=8x2", 2)
    assert re.search(r"a.comp +16 +\d", bench(text, "--groups 1,2 --image photo=8x2 --image copy=8x2"))


def test_a_block_of_an_array_goes_by_its_instance_name(bench):
    pair = """#version 310 es
    layout(local_size_x = 4) in;
    layout(std430, binding = 0) buffer Pair { float v[]; } pair[2];
    void main() { pair[1].v[gl_LocalInvocationIndex] = pair[0].v[gl_LocalInvocationIndex]; }
    """
    assert "median ms" in bench(pair, "--groups 1 --buffer pair[0]=4 --buffer pair[1]=4")
