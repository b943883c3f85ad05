"""Own kernels from strings, with printf, with structured arrays, in several parts, and timed."""

from types import SimpleNamespace

import numpy as np
import pytest

import gcrt
from gcrt import GCTensor
from gcrt.runtime import timing

ADD = """
    #version 310 es
    layout(local_size_x = 4) in;
    layout(std430, binding = 0) buffer Data { float v[]; };
    DECLARATIONS
    void main() {
        int i = int(gl_GlobalInvocationID.x);
        BODY
    }
"""


def from_text(body, declarations="", library=None, **options):
    text = ADD.replace("BODY", body).replace("DECLARATIONS", declarations)
    return (library or gcrt.GCKernelLibrary()).create_kernel("add", options, source=text)


def result(kernel, **uniforms):
    data = GCTensor.from_numpy(np.zeros(4, np.float32))
    for name, value in uniforms.items():
        kernel.set_uniform(name, value)
    kernel.bind(0, data)
    gcrt.GCScheduler.get().dispatch(kernel)
    return data.numpy().tolist()


def test_each_text_under_one_name_is_its_own_kernel(tmp_path):
    library = gcrt.GCKernelLibrary()
    library.add_shader_path(tmp_path)
    (tmp_path / "three.glsl").write_text("float three() { return 3.0; }\n")
    assert result(from_text("v[i] = STEP;", library=library, STEP=2.0)) == [2] * 4
    assert result(from_text("v[i] = three();", '#include "three.glsl"', library)) == [3] * 4


def test_an_error_gives_the_line_of_the_text():
    with pytest.raises(gcrt.ShaderError, match="<add>:8") as caught:
        result(from_text("v[i] = missing;", '#include "tensor.glsl"', UNUSED=1))
    assert caught.value.line == 8
    with pytest.raises(gcrt.InvalidArgumentError, match="#version"):
        gcrt.GCKernelLibrary().create_kernel("add", source="add.comp")


@pytest.mark.gc_no_sanitize
def test_the_driver_sees_no_printf_and_every_line_in_its_place():
    macros = '#extension GL_EXT_debug_printf : enable\n#define LOG(f, x) \\\n debugPrintfEXT(f, x)\n// one " alone'
    body = r"""int n = 0;
        if (i == 0) debugPrintfEXT("a) \"b\", // c /* \\");
        else debugPrintfEXT("%d of (%d",
                            max(i, 1), n++);  // as in debugPrintfEXT("
        LOG("main; */ %f", v[i]); v[i] = float(n);"""
    assert result(from_text(body, macros)) == [0, 1, 1, 1]
    with pytest.raises(gcrt.ShaderError, match="<add>:16"):
        result(from_text(body + "\nmissing();", macros))


def test_a_declared_uniform_may_go_unused_but_no_other_name():
    declared = """struct Light { float power; }; uniform Light near, far; uniform float bias, taps[2];
        #if ON
        uniform highp sampler2D mask;
        #endif
        // uniform float old;"""

    def kernel():
        made = from_text("v[i] = near.power + taps[1] + (ON > 0 ? bias : 0.0);", declared, ON=0)
        made.bind_texture("mask", gcrt.GCTexture(np.zeros((1, 1), np.float32)))
        return made

    given = {"near.power": 1.0, "far.power": 5.0, "taps": [0, 2], "bias": 7.0}
    assert result(kernel(), **given) == [3] * 4
    for name in "bais", "old", "far.powr", "near", "taps[1]", "float":
        with pytest.raises(gcrt.InvalidArgumentError, match="no active uniform"):
            result(kernel(), **given, **{name: 1.0})


SWARM = """#version 310 es
#include "tensor.glsl"
layout(local_size_x = 4) in;
struct Bond { vec2 pull; int to; };
struct Bee { vec3 place; vec3 speed; uint age; mat3 turn; Bond bonds[2]; };
layout(std140, binding = 0) readonly buffer Hive { float pace; float odds[2]; mat4 view; vec3 cells[]; };
layout(std430, binding = 1) buffer Swarm { Bee bees[]; };
uniform Tensor swarm;
void main() {
    ivec4 position;
    if (!locate(position)) return;
    int i = index_of(swarm, position);
    bees[i].place += pace * bees[i].speed + bees[i].turn[2] + cells[1] + odds[1] + view[3].y;
    bees[i].age += uint(bees[i].bonds[1].to);
}
"""


def test_a_blocks_type_has_the_offsets_of_the_specification():
    kernel = gcrt.GCKernelLibrary().create_kernel("swarm", source=SWARM)
    bee, hive = kernel.dtype("Swarm"), kernel.dtype(0, length=3)
    assert ([bee.fields[name][1] for name in bee.names], bee.itemsize) == ([0, 16, 28, 32, 80], 112)
    assert (bee["turn"].shape, bee["bonds"].base.itemsize) == ((3, 4), 16)
    assert ([hive.fields[name][1] for name in hive.names], hive.itemsize) == ([0, 16, 48, 112], 160)
    with pytest.raises(gcrt.InvalidArgumentError, match="give its length"):
        kernel.dtype("Hive")
    with pytest.raises(gcrt.InvalidArgumentError, match=r"it uses: .*Swarm"):
        kernel.dtype("Swam")


def test_tensors_of_records_are_checked_against_their_blocks():
    kernel = gcrt.GCKernelLibrary().create_kernel("swarm", source=SWARM)
    bees, hive = np.zeros((2, 3), kernel.dtype("Swarm")), np.zeros((), kernel.dtype("Hive", 2))
    bees["speed"], bees["turn"][..., 2, :3], bees["bonds"]["to"][..., 1] = np.arange(18).reshape(2, 3, 3), 10, 7
    hive["pace"], hive["odds"][1, 0], hive["view"][3, 1], hive["cells"][1, :3] = 2, 100, 1000, 10000
    function, swarm = gcrt.IGCSimpleFunction(), GCTensor.from_numpy(bees)
    function.configure_kernel(kernel, {"hive": GCTensor.from_numpy(hive)}, {"swarm": swarm})
    with swarm.mapped() as mapped:
        mapped["age"] = 1
    function.run()
    assert np.array_equal(swarm.numpy()["place"], 2 * bees["speed"] + 11110) and (swarm.numpy()["age"] == 8).all()

    packed = np.dtype([(name, bees.dtype[name]) for name in bees.dtype.names])
    swapped = dict(bees.dtype.fields)
    swapped["place"], swapped["speed"] = swapped["speed"], swapped["place"]
    for wrong in packed, np.dtype(swapped):
        outputs = {"swarm": GCTensor.from_numpy(np.zeros(28, wrong))}
        with pytest.raises(gcrt.InvalidArgumentError, match=r"from byte .*kernel.dtype\('Swarm'\)"):
            function.configure_kernel(kernel, {"hive": GCTensor.from_numpy(hive)}, outputs)


COUNT = """#version 310 es
#include "tensor.glsl"
layout(local_size_x = 2, local_size_y = HEIGHT, local_size_z = HEIGHT) in;
layout(std430, binding = 0) buffer Visits { int visits[]; };
uniform Tensor dst;
uniform int more;
void main() {
    ivec4 p;
    if (LOCATE) visits[index_of(dst, p)] += more;
}
"""


def counting(shape, scheduler=None, window=None, flops=0, locate="locate(p)", height=2):
    kernel = gcrt.GCKernelLibrary().create_kernel("count", {"LOCATE": locate, "HEIGHT": height}, source=COUNT)
    kernel.flops = flops
    function, visits = gcrt.IGCSimpleFunction(), GCTensor.from_numpy(np.zeros(shape, np.int32), ctx=scheduler)
    function.configure_kernel(kernel, {}, {"dst": visits}, window)
    kernel.set_uniform("more", 1)
    return function, visits


@pytest.mark.gc_no_sanitize
@pytest.mark.parametrize("shape", [(131_073,), (131_073, 1), (131_073, 1, 1), (44_000, 3, 1, 1)])
def test_a_launch_of_too_many_groups_is_split(shape, es31_min):
    function, visits = counting(shape, es31_min)
    function.run()
    assert len(function.kernels) > 1 and (visits.numpy() == 1).all()


@pytest.mark.parametrize("jobs", [1.5, 7, 25, 1000])
def test_long_work_is_cut_into_jobs_that_visit_each_position_once(jobs, scheduler_of_family):
    scheduler, window, want = scheduler_of_family("mali"), gcrt.Window(), np.zeros((3, 3, 5, 11))
    for dim, extent in enumerate([(1, 11, 2), (0, 5, 1), (0, 3, 1), (1, 3, 1)]):
        window.set(dim, gcrt.Window.Dimension(*extent))
    want[1:, :, :, 1::2] = 1
    function, visits = counting(want.shape, scheduler, window, jobs * scheduler.device.family.work_budget)
    function.run()
    assert np.array_equal(visits.numpy(), want)
    assert min(jobs, 36) <= len(function.kernels) <= 36  # the window's groups


def test_a_shader_that_could_tell_is_not_split(es31_min):
    peeking = "locate(p) && gl_WorkGroupID.x < 99999u"
    assert len(counting((64,), es31_min, flops=1e15, locate=peeking)[0].kernels) == 1
    with pytest.raises(gcrt.UnsupportedError, match="reads gl_WorkGroupID; work that out from"):
        counting((131_073,), es31_min, locate=peeking)


def test_a_flat_shader_that_unravels_its_index_gets_a_flat_window():
    index = "int(gl_GlobalInvocationID.x)"
    unravel = f"(p = ivec4({index} % dst.size.x, {index} / dst.size.x, 0, 0)).y < dst.size.y"
    function, visits = counting((3, 5), locate=unravel, height=1)
    function.run()
    assert (visits.numpy() == 1).all()
    with pytest.raises(gcrt.InvalidArgumentError, match="3 positions along y"):
        counting((3, 5), locate=f"(p = ivec4({index}, 0, 0, 0)).x < dst.size.x", height=1)


@pytest.mark.gc_no_sanitize
def test_kernels_and_functions_are_timed(es31_min):
    scheduler = gcrt.GCScheduler.get()
    kernel = from_text("for (int k = 0; k < passes; ++k) v[i] = sin(v[i]) + 1.0;", "uniform int passes;")
    result(kernel, passes=1)
    short = scheduler.time(kernel, 0.03)
    kernel.set_uniform("passes", 50_000)
    assert 0 < 3 * short < scheduler.time(kernel, 0.03)

    class Ported(gcrt.IGCKernel):
        def run(self, window):
            gcrt.enqueue(self, window)

    ported = Ported()
    ported._kernel = kernel
    ported.configure(gcrt.Window())
    assert 3 * short < scheduler.time(ported, 0)

    function, visits = counting((4,))
    assert scheduler.time(function, seconds=0) > 0 and visits.numpy().tolist() == [2] * 4
    for wrong, message in (visits, "takes a kernel"), (counting((4,), es31_min)[0], "scheduler of its tensors"):
        with pytest.raises(gcrt.InvalidArgumentError, match=message):
            scheduler.time(wrong)


@pytest.mark.parametrize(("each", "wait", "limit"), [(2e-6, 2e-4, 0.5), (0.003, 2e-4, 0.5), (2.0, 0, 0.5)])
def test_the_wait_counts_for_little_and_the_time_is_bounded(each, wait, limit, monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def batch(repeats):
        clock.now += repeats * each + wait
        return repeats * each + wait

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    assert timing.median_seconds(batch, limit) == pytest.approx(each, rel=0.03)
    assert clock.now <= max(limit, each)


@pytest.mark.gc_no_sanitize
def test_rounds_are_never_ignored():
    kernel = from_text("v[i] = 10.0 * v[i] + float(this_round + 1);", "uniform int this_round;")
    kernel.rounds = 3
    assert result(kernel) == [123] * 4
    kernel = from_text("v[i] += 1.0;")
    kernel.rounds = 3
    with pytest.raises(gcrt.InvalidArgumentError, match="uniform int this_round"):
        result(kernel)
