"""What gcrt's shaders avoid for the sake of drivers that no test runs on."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from drivers.vision import vision_graphs
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run

import gcrt
from gcrt.compiled.config import GraphConfig
from gcrt.compiler.examples import example_graphs
from gcrt.compiler.lowering import lower
from gcrt.compiler.ops import TopK, Transpose
from gcrt.compiler.ops.attention import Attention
from gcrt.compiler.passes import optimize
from gcrt.core.frame_planes import Plane
from gcrt.executor.dmabufs import unpacking_kernel
from gcrt.gl.families import FAMILIES
from gcrt.gl.limits import MIB, Device, Limits, profile_limits
from gcrt.kernels.glsl import launch
from gcrt.kernels.operand import Operand
from gcrt.runtime.library import builtin_folder
from gcrt.runtime.storage import Storage, View
from gcrt.selftest.network import small_network

MALI = Device(limits=profile_limits("panfrost")).of_family(FAMILIES["mali"])

# In glslang's tree, each operation is a line: its place, its name, and the type of its result.
BIT_OPERATION = r"bitwise and|Bitwise not|clusive-or|-shift|(?:and|or|shift) second child|bit(?:field|Count)|find[LM]SB"
ON_VECTORS = re.compile(rf"(?:{BIT_OPERATION})[^(\n]*\([^)\n]*vector of")


@pytest.fixture(scope="module")
def kernels():
    """Of every operator's examples, and of the vision layers."""
    graphs = [graph for graph, _ in example_graphs()]
    graphs += [optimize(graph, MALI, GraphConfig()) for graph in vision_graphs()]
    unpacking = unpacking_kernel(Plane(2, 4, 1), 4, 0, Storage(16))
    return [kernel for graph in graphs for kernel in lower(graph, MALI).kernels] + [unpacking]


def other_families_kernels():
    """Of the convolutions, with each of the first tiles, and of the examples on a software renderer."""
    for family in ("nvidia", "software", "amd"):
        for kernel in lower(small_network(), MALI.of_family(FAMILIES[family])).kernels:
            for tile in kernel.choice.candidates()[:3] if kernel.choice else ():
                yield from kernel.choice.build(tile)
    for graph, _ in example_graphs():
        yield from lower(graph, MALI.of_family(FAMILIES["software"])).kernels
        if getattr(graph.nodes()[0].op, "winograd", False):
            yield from lower(graph, MALI.of_family(FAMILIES["nvidia"])).kernels
    few, many = (View.scratch((rows, 8), np.dtype("float32")) for rows in (16, 9000))
    yield from Attention().lower(MALI.of_family(FAMILIES["nvidia"]), [few, many, many], [Operand(few)])
    wide, tall, places = (View.scratch(shape, np.dtype("int32")) for shape in ((99, 9000), (9000, 99), (9000, 99)))
    yield from Transpose((1, 0)).lower(MALI.of_family(FAMILIES["nvidia"]), [wide], [Operand(tall)])
    yield from TopK(0, 9000).lower(MALI, [tall], [Operand(View.scratch(tall.shape, tall.dtype)), Operand(places)])


def bit_operations_on_vectors(texts, folder):
    """The lines that have one. Functions that a shader never calls count too."""
    files = [folder / f"{number}.comp" for number in range(len(texts))]
    for file, text in zip(files, texts):
        file.write_text(text)
    trees = subprocess.run(["glslangValidator", "-i", *files], capture_output=True, text=True, check=True).stdout
    found = set()
    for text, tree in zip(texts, trees.split("Shader version: ")[1:], strict=True):
        steps = (step for step in tree.split("\n") if "vector of" in step and ON_VECTORS.search(step))
        found |= {text.split("\n")[int(step.split()[0].removeprefix("0:")) - 1].strip() for step in steps}
    return found


def test_each_kind_of_bit_operation_on_vectors_is_seen(tmp_path):
    wrong = {f"v = v {sign} 1;" for sign in ("&", "|", "^", "<<", ">>")}
    wrong |= {f"v {sign}= 1;" for sign in ("&", "|", "^", "<<", ">>")} | {"v = ~v;", "v = bitfieldExtract(v, 0, 8);"}
    lines = ["#version 310 es", "void main() {", "ivec2 v = ivec2(gl_WorkGroupID.x >> 1);", *wrong, "}"]
    assert bit_operations_on_vectors(["\n".join(lines)], tmp_path) == wrong


def test_no_bit_operation_takes_a_vector(kernels, tmp_path):
    met = {kernel.shader for kernel in kernels}
    others = {kernel.shader: kernel for kernel in other_families_kernels() if kernel.shader not in met}
    assert met | set(others) == {file.stem for file in builtin_folder().rglob("*.comp")}
    texts = list({kernel.source.text for kernel in (*kernels, *others.values())})
    assert bit_operations_on_vectors(texts, tmp_path) == set()


def test_no_shader_declares_shared_memory_by_itself():
    files = [*builtin_folder().rglob("*.comp"), *builtin_folder().rglob("*.glsl")]
    assert [file.name for file in files if re.search(r"^\s*shared ", file.read_text(), re.MULTILINE)] == []


def uses_stand_in(kernel):
    return bool(kernel.optional_blocks)


def test_groups_that_share_do_so_in_a_storage_block(kernels):
    def shares(kernel):
        splits = re.findall(r"#define (?:TAP_|INPUT_)?SPLIT \(?(\d+)", kernel.source.text)
        return "\nBEGIN_SHARED" in kernel.source.text and set(splits) != {"1"}

    sharing = [kernel for kernel in kernels if shares(kernel)]
    assert {"attention", "histogram", "packed_product", "recurrent", "sweep", "track"} <= {k.shader for k in sharing}
    assert [kernel for kernel in sharing if not uses_stand_in(kernel)] == []


def attention(shape):
    nodes = [
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "q,kt", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares,v"),
    ]
    return onnx_model(nodes, dict.fromkeys("qkv", shape))


@pytest.mark.parametrize("family", ["mali", "videocore"])
def test_a_long_sequence_needs_little_memory_for_attention(family, scheduler_of_family):
    shape = (12, 4096, 64)
    model = gcrt.load(attention(shape), scheduler=scheduler_of_family(family))
    parts = model.plan(dict.fromkeys("qkv", np.zeros(shape, np.float32))).kernels
    parts = [kernel for kernel in parts if kernel.shader == "attention"]
    (stand_in,) = {kernel.bindings[-1] for kernel in parts}
    assert len(parts) > 1 and all(map(uses_stand_in, parts)) and stand_in.size <= 8 * MIB


@pytest.mark.parametrize("shape", [(3, 70, 8), (3, "tokens", 8)], ids=["fixed", "open"])
def test_dispatches_reuse_the_stand_in(shape, scheduler_of_family, monkeypatch):
    monkeypatch.setattr(launch, "_MAX_STAND_IN", 1 << 16)
    data = attention(shape)
    model = gcrt.load(data, scheduler=scheduler_of_family("mali"))
    for tokens in (70,) if shape[1] == 70 else (5, 1, 19, 70):
        inputs = {name: noise(3, tokens, 8, seed=seed) for seed, name in enumerate("qkv")}
        assert_close(model.run(inputs)["y"], *onnxruntime_run(data, inputs))
    parts = [kernel.now for kernel in model.plan(inputs).kernels if kernel.shader == "attention"]
    assert len(parts) > 1 and all(uses_stand_in(kernel) and kernel.bindings[-1].size <= 1 << 16 for kernel in parts)


def test_with_four_blocks_attention_stays_fused(scheduler_of_family):
    scheduler, inputs = scheduler_of_family("mali"), {name: noise(2, 9, 8, seed=ord(name)) for name in "qkv"}
    context, data = scheduler.context, attention((2, 9, 8))
    context.device = replace(context.device, limits=context.device.limits.within(Limits()))
    model = gcrt.load(data, scheduler=scheduler)
    assert_close(model.run(inputs)["y"], *onnxruntime_run(data, inputs))
    assert "attention" in [step.kernel.shader for step in model.plan(inputs).steps]


@pytest.mark.parametrize(
    "negation",
    [node("Neg", "b", "n"), node("Sub", "zero,b", "n"), node("Mul", "b,minus", "n")],
    ids=lambda n: n.op_type,
)
def test_a_negated_integer_keeps_its_sign_in_a_maximum(negation):
    inputs = {name: np.int32(99 * noise(16, 16, seed=seed)) for seed, name in enumerate("abc")}
    constants = {"zero": np.int32(0), "minus": np.int32(-1)}
    for last in (node("Max", "a,n,c"), node("Min", "n,a,c"), node("ReduceMax", "n", axes=[1])):
        assert_matches_onnxruntime([negation, last], inputs, constants, dtype=np.int32)
