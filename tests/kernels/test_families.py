"""Each GPU family's kernels, forced on whichever device the tests run on."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.compiler.examples import example_graphs
from gcrt.compiler.lowering import lower
from gcrt.gl.buffer import MappedBuffer
from gcrt.gl.families import FAMILIES, family_of
from gcrt.gl.limits import Device
from gcrt.graph.backends.gc_backend import GCExecutable
from gcrt.graph.backends.reference import ReferenceExecutable
from gcrt.kernels.glsl import launch
from gcrt.kernels.products.product_tiles import Tile
from gcrt.runtime.commands import record
from gcrt.selftest.network import Classifier, small_network

RENDERERS = {
    "V3D 4.2.14.0": "videocore",
    "V3D 7.1.7.0": "videocore",
    "Mali-T860 (Panfrost)": "mali-midgard",
    "Mali-G52 r1 (Panfrost)": "mali",
    "Mali-LODX": "mali",
    "Immortalis-G715": "mali",
    "FD618": "adreno",
    "Adreno (TM) 740": "adreno",
    "Mesa Intel(R) Iris(R) Xe Graphics (TGL GT2)": "intel",
    "Mesa Intel(R) Arc(tm) Graphics (MTL)": "intel",
    "Mesa Intel(R) Arc(tm) A770 Graphics (DG2)": "intel-discrete",
    "AMD Radeon Graphics (radeonsi, renoir, ACO, DRM 3.49, 6.1.0)": "amd-integrated",
    "AMD Radeon RX 550 / 550 Series (radeonsi, polaris12, ACO, DRM 3.49, 6.1.0)": "amd",
    "NVIDIA H200/PCIe/SSE2": "nvidia",
    "Tesla T4/PCIe/SSE2": "nvidia",
    "NVIDIA Tegra Orin (nvgpu)/integrated": "nvidia-tegra",
    "llvmpipe (LLVM 15.0.6, 256 bits)": "software",
    "ANGLE (Google, Vulkan 1.3.0 (SwiftShader Device (Subzero) (0x0000C0DE)), SwiftShader driver-5.0.0)": "swiftshader",
    "PowerVR B-Series BXE-4-32": "cautious",
}


def test_renderers_are_known_by_name():
    assert {renderer: family_of(renderer).name for renderer in RENDERERS} == RENDERERS


def test_a_misspelt_family_lists_the_real_ones(scheduler_of_family):
    with pytest.raises(gcrt.InvalidArgumentError, match="videocore"):
        scheduler_of_family("pi")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_network_is_right_with_each_familys_kernels(family, scheduler_of_family):
    net = Classifier(38)
    x = net.max_pool(net.relu(net.convolve(net.image, 24, 3)))
    x = net.convolve(net.convolve(x, 24, 3, groups=24), 64, 1)
    graph, image = net.finish(net.convolve(x, 22, 3, stride=2), 10), noise(1, 3, 38, 38)
    (got,) = GCExecutable(graph, scheduler=scheduler_of_family(family)).run([image])
    assert_close(got, *ReferenceExecutable(graph).run([image]))


@pytest.fixture(scope="module")
def as_pi(scheduler_of_family):
    return scheduler_of_family("videocore")


@pytest.mark.parametrize(("graph", "inputs"), [pytest.param(*pair, id=pair[0].name()) for pair in example_graphs()])
def test_example_with_frugal_kernels(graph, inputs, as_pi):
    results = GCExecutable(graph, scheduler=as_pi).run(inputs)
    for got, want in zip(results, ReferenceExecutable(graph).run(inputs), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("seed", range(8))
def test_depthwise_columns_of_any_shape(seed, scheduler_of_family):
    random, scheduler = np.random.default_rng(seed), scheduler_of_family(("amd", "nvidia")[seed % 2])
    rank = 1 if seed % 3 == 2 else 2
    window, stride = random.integers((3, 1), (9, 4))[:rank], random.integers(1, 3, rank)
    dilation = [1 if stride[0] > 1 else random.integers(1, 3), random.integers(1, 3)][:rank]
    geometry = {"pads": random.integers(0, 4, 2 * rank), "strides": stride, "dilations": dilation}
    nodes = [node("Conv", "x,w,b", group=6, **{name: list(map(int, each)) for name, each in geometry.items()})]
    inputs, weights = {"x": noise(2, 6, *(23, 9)[:rank])}, {"w": noise(12, 1, *window), "b": noise(12)}
    inputs["x"][0, 0, 11] = np.inf  # which must reach no output but those of its own windows
    data = onnx_model(nodes, inputs, weights)
    (kernel,) = gcrt.load(data, scheduler=scheduler).plan(inputs).kernels
    picks = [pick for pick in kernel.choice.candidates() if pick.variant == "depthwise_column"]
    scheduler.device.tiles[kernel.choice.problem] = picks[random.integers(len(picks))]
    got = gcrt.load(data, scheduler=scheduler).run(inputs)["y"]
    np.testing.assert_allclose(got, *onnxruntime_run(data, inputs), atol=1e-5)


@pytest.mark.parametrize("padding", [{"pads": [1, 3, 2, 0]}, {"auto_pad": "SAME_UPPER"}])
def test_depthwise_columns_where_sizes_vary(padding):
    nodes = [node("Conv", "x,w", group=4, strides=[2, 2], **padding)]
    data = onnx_model(nodes, {"x": (1, 4, "height", "width")}, {"w": noise(4, 1, 3, 3)})
    model = gcrt.load(data)
    for size in (15, 9), (18, 12), (3, 4), (33, 5):
        inputs = {"x": noise(1, 4, *size)}
        assert_close(model.run(inputs)["y"], *onnxruntime_run(data, inputs))


@pytest.mark.parametrize("side", [3, 16, 17])
def test_depthwise_sums_of_the_largest_bytes_are_exact(side):
    """With 17 x 17 taps, the sum is odd and beyond what a float holds."""
    x, weights = np.full((1, 4, side + 3, side), 255, np.uint8), np.full((4, 1, side, side), 255, np.uint8)
    model = gcrt.load(onnx_model([node("ConvInteger", "x,w", group=4)], {"x": x}, {"w": weights}))
    assert (model.run(x)["y"] == 255 * 255 * side * side).all()


def test_a_sum_too_long_for_one_invocation_is_still_split(as_pi):
    inputs = {"a": noise(3, 40001), "b": noise(40001, 5)}
    (got,) = gcrt.load(onnx_model([node("MatMul", "a,b")], inputs), scheduler=as_pi).run(inputs).values()
    assert_close(got, (inputs["a"].astype(np.float64) @ inputs["b"]).astype(np.float32))


@pytest.mark.parametrize("family", ["videocore", "mali", "mali-midgard", "cautious"])
def test_convolutions_keep_out_of_shared_memory_that_is_not_real(family):
    kernels = lower(small_network(), Device().of_family(FAMILIES[family])).kernels
    picks = [kernel.choice.pick for kernel in kernels if kernel.shader.startswith("conv")]
    tiles = [Tile(*pick.tile) for pick in picks if pick.variant != "conv_strip"]  # which shares nothing
    assert picks and all(tile.split == 1 and tile.depth == 0 for tile in tiles)


@pytest.mark.parametrize(("operator", "size"), [("MatMul", 128), ("Add", 512)])
def test_no_job_is_longer_than_the_budget(operator, size, scheduler_of_family):
    scheduler, budget = scheduler_of_family("mali"), 1 << 20
    context = scheduler.context
    context.device = replace(context.device, family=replace(context.device.family, work_budget=budget))
    inputs = {"a": noise(size, size), "b": noise(size, size, seed=1)}
    steps = assert_matches_onnxruntime([node(operator, "a,b")], inputs, scheduler=scheduler).plan(inputs).steps
    work = {id(step.dispatch): step.kernel.work for step in steps}
    jobs = [0]
    for call in record(context, steps):
        if call is context.api.glFlush:
            jobs.append(0)
        jobs[-1] += work.get(id(call), 0)
    assert len(jobs) >= 3 and max(jobs) <= budget


def test_unified_memory_needs_no_staging(as_pi):
    x = noise(5)
    model = gcrt.load(onnx_model([node("Neg", "x")], {"x": x}), scheduler=as_pi)
    np.testing.assert_array_equal(model.run(x)["y"], -x)
    np.testing.assert_array_equal(gcrt.GCTensor.from_numpy(x, ctx=as_pi).numpy(), x)
    (space,) = model.plan(x).plan._workspaces
    assert not space.outputs.transfer and "staging" not in vars(as_pi.context)
    assert isinstance(space.inputs.buffer, MappedBuffer) == as_pi.context.can_map_persistently


def test_arrays_of_any_size_pass_through_a_gpu_with_its_own_memory(scheduler_of_family):
    """Large results come back through the copy engine. Runs overlap, and each has its own memory."""
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
    model = gcrt.load(onnx.parser.parse_model(text).SerializeToString(), scheduler=scheduler_of_family("nvidia"))
    inputs = [noise(size, seed=seed) for seed, size in enumerate([9, 300_000, 300_000, 9, 700_000, 300_000])]
    for x in inputs:
        np.testing.assert_array_equal(model.run(x)["y"], -x)
    for x, pending in [(x, model.submit(x)) for x in inputs]:
        np.testing.assert_array_equal(pending.result()["y"], -x)


@pytest.mark.parametrize("is_trusted", [False, True])
def test_halves_are_rounded_where_the_driver_truncates(is_trusted, scheduler_of_family, monkeypatch):
    real_source, scheduler = launch.builtin_source, scheduler_of_family("nvidia" if is_trusted else "amd")

    def truncating(*arguments):
        source = real_source(*arguments)
        macro = "#define truncating(v) packHalf2x16(uintBitsToFloat(floatBitsToUint(v) & 0xffffe000u))\n"
        version, _, rest = source.text.replace(" packHalf2x16(", " truncating(").partition("\n")
        return replace(source, text=f"{version}\n{macro}{rest}")

    monkeypatch.setattr(launch, "builtin_source", truncating)
    x = noise(1, 8, 6, 6)
    nodes, weights = [node("Conv", "x,w", "t"), node("Conv", "t,w")], {"w": np.eye(8, dtype="f4").reshape(8, 8, 1, 1)}
    (got,) = gcrt.load(onnx_model(nodes, {"x": x}, weights), "f16", scheduler=scheduler).run(x).values()
    assert np.array_equal(got, x.astype(np.float16)) != is_trusted
