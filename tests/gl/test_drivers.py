"""Drivers other than the one at hand: their names, and what they lack."""

from itertools import count, cycle, permutations, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import node, noise, onnx_model

import gcrt
from gcrt.gl import egl
from gcrt.gl.api import RENDERER, Api
from gcrt.gl.discovery import choose, open_context
from gcrt.gl.families import NVIDIA, family_of
from gcrt.gl.limits import Device
from gcrt.graph.profile import has_timer, time_steps

X = noise(16, 16)
MODEL = onnx_model([node("MatMul", "x,w", "a"), node("MatMul", "a,w")], {"x": X}, {"w": 2 * np.eye(16, dtype="f")})

DISCRETE = {
    "AMD Radeon RX 7900 XTX (radeonsi, navi31, ACO, DRM 3.61)": "amd",
    "AMD Radeon RX 7600M XT (radeonsi, navi33, ACO, DRM 3.61)": "amd",
    "AMD Radeon Graphics (radeonsi, gfx1201, ACO, DRM 3.63)": "amd",
    "Mesa Intel(R) Data Center GPU Flex 170 (ATS-M)": "intel-discrete",
    "Mesa Intel(R) Arc(tm) B580 Graphics (BMG G21)": "intel-discrete",
    "NVIDIA GeForce RTX 3060/PCIe/SSE2": "nvidia",
    "D3D12 (NVIDIA GeForce RTX 3060)": "layered",
    "D3D12 (Intel(R) Arc(TM) A770 Graphics)": "layered",
    "zink Vulkan 1.4(NVIDIA GeForce RTX 3060 (NVK GA106) (MESA_NVK))": "layered",
    "ANGLE (NVIDIA, Vulkan 1.3.277 (NVIDIA GeForce RTX 4090), NVIDIA-550.78)": "layered",
    "virgl (NVIDIA GeForce GTX 1080/PCIe/SSE2)": "layered",
}
INTEGRATED = {
    "AMD Radeon 890M Graphics (radeonsi, strix1, ACO, DRM 3.64)": "amd-integrated",
    "AMD Radeon Graphics (radeonsi, strix_halo, ACO, DRM 3.64)": "amd-integrated",
    "AMD Radeon Graphics (radeonsi, krackan1, ACO, DRM 3.64)": "amd-integrated",
    "AMD Radeon Graphics (radeonsi, raphael_mendocino, LLVM 17.0.6, DRM 3.57)": "amd-integrated",
    "AMD Radeon Graphics (gfx1036, LLVM 15.0.6, DRM 3.49)": "amd-integrated",
    "AMD YELLOW_CARP (DRM 3.44.0, LLVM 13.0.1)": "amd-integrated",
    "Mesa Intel(R) UHD Graphics 770 (ADL-S GT1)": "intel",
    "Mesa Intel(R) Arc(tm) B390 (PTL)": "intel",
    "Apple M2 Max (G14C B1)": "apple",
    "FDA32": "adreno",
    "NVIDIA Tegra Orin (nvgpu)/integrated": "nvidia-tegra",
    "D3D12 (AMD Radeon(TM) Graphics)": "layered",
    "D3D12 (Intel(R) UHD Graphics 620)": "layered",
    "Some Integrated GPU": "cautious",
}
ON_THE_CPU = {
    "zink Vulkan 1.3(llvmpipe (LLVM 15.0.6, 256 bits) (MESA_LLVMPIPE))": "software",
    "D3D12 (Microsoft Basic Render Driver)": "software",
}


def test_families_by_name():
    names = DISCRETE | INTEGRATED | ON_THE_CPU
    assert {name: family_of(name).name for name in names} == names
    assert family_of("X2-90", "Qualcomm").name == "adreno"


def test_nvidias_chips_multiply_halves_from_volta_on():
    slow = ("GeForce GTX 1080 Ti", "GeForce GT 730", "GeForce MX250", "GeForce 940MX", "Quadro P2000", "TITAN Xp")
    quick = ("GeForce GTX 1650", "GeForce RTX 4090", "Quadro RTX 4000", "Tesla V100", "H200")
    names = [name for name in slow + quick if family_of(f"NVIDIA {name}/PCIe/SSE2", "NVIDIA Corporation").pairs_halves]
    assert names == list(quick)


def test_only_nvidias_own_driver_is_trusted_as_such():
    assert family_of("Tesla T4/PCIe/SSE2", "NVIDIA Corporation") is NVIDIA
    for name in ("NVIDIA GeForce RTX 3060", "NVIDIA Tegra X1", "MTT S80/PCIe/SSE2"):
        family = family_of(name, "Mesa")
        assert not (family.loss_is_reset or family.rounds_halves or family.caches_programs)
        assert family.work_budget <= 1 << 31


def test_discrete_is_chosen_before_integrated_and_that_before_software():
    def listed(name):
        family = family_of(name)
        return SimpleNamespace(device=Device(name, software=family.is_software).of_family(family))

    for better, worse in ((DISCRETE, INTEGRATED), (INTEGRATED, ON_THE_CPU)):
        for pair in ((a, b) for a in better for b in worse):
            assert {choose(list(map(listed, order)), "").device.name for order in permutations(pair)} == {pair[0]}


def assert_it_computes(context):
    model = gcrt.load(MODEL, scheduler=gcrt.GCScheduler(context))
    np.testing.assert_array_equal(model.run(X)["y"], 4 * X)


@pytest.fixture
def only_extensions(monkeypatch):
    """As EGL 1.4 allows of eglGetProcAddress."""
    address_of = egl._egl().eglGetProcAddress
    suffixes = (b"EXT", b"KHR", b"OES")
    monkeypatch.setattr(egl._egl(), "eglGetProcAddress", lambda name: name.endswith(suffixes) and address_of(name))


def test_core_functions_come_from_gls_own_library(only_extensions):
    if not egl._exported("glFlush", es=True):
        pytest.skip("libGLESv2 is not installed")
    assert_it_computes(open_context(kind="gles"))


def test_a_missing_core_function_is_an_error(only_extensions, monkeypatch):
    monkeypatch.setattr(egl, "_exported", lambda name, es: 0)
    with pytest.raises(gcrt.DeviceError, match=r"lacks gl\w+; install"):
        open_context(kind="gles")


def test_a_missing_extension_is_an_error_only_when_it_is_called():
    api = Api(lambda name: 0 if name.endswith("EXT") else 1, es=True)
    with pytest.raises(gcrt.DeviceError, match="glQueryCounterEXT"):
        api.glQueryCounter(1, 0)


@pytest.mark.parametrize("cause", ["none", "PowerVR", "no extension"])
def test_a_surface_is_made_only_where_one_is_needed(monkeypatch, cause):
    string = Api.string
    if cause == "PowerVR":
        monkeypatch.setattr(Api, "string", lambda api, n: "PowerVR Rogue GE8320" if n == RENDERER else string(api, n))
    if cause == "no extension":
        monkeypatch.setattr(egl, "_has_extension", lambda display, name: False)
    context = open_context(kind="gles")
    with context:
        assert bool(egl._egl().eglGetCurrentSurface(egl._DRAW)) == (cause != "none")
    assert_it_computes(context)
    context.close()


@pytest.mark.parametrize(
    ("bits", "ticks", "disjoint", "is_sound"),
    [
        pytest.param(64, count(0, 7), repeat(0), True, id="sound"),
        pytest.param(64, count(0, 7), iter([1, 1, *[0] * 20]), True, id="disjoint once"),
        pytest.param(64, count(0, 7), repeat(1), False, id="disjoint"),
        pytest.param(0, count(0, 7), repeat(0), False, id="no bits"),
        pytest.param(64, repeat(5), repeat(0), False, id="stands still"),
        pytest.param(64, cycle([0, 0, 7]), repeat(0), False, id="misses a step"),
        pytest.param(64, cycle([9, 2, 30]), repeat(0), False, id="goes back"),
    ],
)
def test_the_gpus_clock_is_used_only_while_it_is_sound(monkeypatch, bits, ticks, disjoint, is_sound):
    scheduler = gcrt.GCScheduler(open_context(kind="gles"))
    if "GL_EXT_disjoint_timer_query" not in scheduler.device.extensions:
        pytest.skip("the driver has no timer queries to spoil")
    api, plan = scheduler.context.api, gcrt.load(MODEL, scheduler=scheduler).plan(X)
    monkeypatch.setattr(api, "glGetQueryiv", lambda target, name, out: setattr(out._obj, "value", bits))
    monkeypatch.setattr(api, "glGetQueryObjectui64v", lambda query, name, out: setattr(out._obj, "value", next(ticks)))
    monkeypatch.setattr(api, "integer", lambda name: next(disjoint))
    seconds = [timing.seconds for timing in time_steps(scheduler, plan.steps, rounds=2)]
    assert has_timer(scheduler.context) == is_sound
    assert seconds == [7e-9] * 2 if is_sound else min(seconds) > 1e-6
