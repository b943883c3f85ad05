"""Buffer references, specialization, source lines and printf as the reader gives them, and what it cannot read."""

import subprocess

import numpy as np
import pytest

from gcrt.runtime.source import assemble
from gcrt.validate.checked_run import checked_run
from gcrt.validate.frontend.shader import load_module
from gcrt.validate.glsl.dialects import dialect_of
from gcrt.validate.glsl.glslang import language_errors, to_spirv
from gcrt.validate.interpreter.printing import MAX_LINES, formatted
from gcrt.validate.launch import Launch
from gcrt.validate.spirv.debug_lines import source_of
from gcrt.validate.spirv.reader import read_module, specialized

LIST = """#version 460
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 1) in;
layout(buffer_reference) buffer Node;
layout(buffer_reference, std430) buffer Node { uint value; Node next; };
layout(push_constant) uniform Start { uint count; Node head; };
void main() {
    for (Node node = head; uint64_t(node) != 0ul; node = node.next) atomicAdd(node.value, (head + 1).value);
}
"""


def test_a_reference_is_a_number_until_it_is_followed():
    module = read_module(to_spirv(LIST, is_vulkan=True))
    ((cell, name, reference),) = module.declared("push")[0].block.references
    assert (cell * module.unit, name, reference.dtype) == (8, "head", np.uint64)
    assert reference.referent.members[1].type is reference
    (atomic,) = (at for at in module.instructions() if at.name == "AtomicIAdd")
    root = module.root(atomic.operands[0])
    assert (module.definitions[root].name, module.names[root]) == ("Dereference", "node")


def test_a_module_is_specialized_again():
    text = """#version 450
    layout(local_size_x_id = 3, local_size_y = 2) in;
    layout(constant_id = 0) const uint DEPTH = 1;
    shared float tile[gl_WorkGroupSize.x * DEPTH];
    void main() { tile[0] = 0.0; }
    """
    module = read_module(to_spirv(text, is_vulkan=True), {"DEPTH": 5})
    assert (module.size_numbers, module.set_numbers) == ((3, None, None), {0})
    wider = specialized(module, {3: 8})
    tile = wider.declared("shared")[0].type
    assert (wider.local_size, tile.count, tile.rests_on) == ((8, 2, 1), 40, {0, 3})
    assert specialized(wider, {0: 2}).declared("shared")[0].type.count == 16


@pytest.mark.parametrize(
    ("extension", "declaration", "use", "feature"),
    [
        ("EXT_ray_query", "layout(binding = 1) uniform accelerationStructureEXT scene;",
         "rayQueryEXT q; rayQueryInitializeEXT(q, scene, 0u, 255u, vec3(0), 0.0, vec3(1), 1.0);", "ray queries"),
        ("NV_cooperative_matrix", "#extension GL_KHR_memory_scope_semantics : require",
         "fcoopmatNV<32, gl_ScopeSubgroup, 8, 8> m; coopMatLoadNV(m, v, 0, 8, false);", "cooperative matrices"),
        ("KHR_cooperative_matrix", "#extension GL_KHR_memory_scope_semantics : require",
         "coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> m;", "cooperative matrices"),
        ("ARB_shader_clock", "", "v[0] = float(clock2x32ARB().x);", "clocks"),
        ("ARB_bindless_texture", "uniform uvec2 handle;", "v[0] = textureLod(sampler2D(handle), vec2(0), 0.0).x;",
         "bindless textures"),
    ],
)  # fmt: skip
def test_an_unchecked_feature_is_named_where_it_is_used(validate, extension, declaration, use, feature):
    text = f"""#version 460
    #extension GL_{extension} : require
    {declaration}
    layout(local_size_x = 1) in;
    layout(std430, binding = 0) buffer Data {{ float v[]; }};
    void main() {{
        v[1] = 1.0;
        {use}
    }}
    """
    (finding,) = validate(text, profile=None)
    assert (finding.rule, finding.line) == ("unsupported", 8)
    assert feature in finding.message


@pytest.mark.parametrize("options", ["-g", "-g --target-env vulkan1.2", "-gV", "-gVS"])
def test_a_binary_tells_its_source_lines(tmp_path, options):
    (tmp_path / "sum.glsl").write_text("shared uint total;\nvoid add(uint x) {\n    total = x;\n}\n")
    (tmp_path / "main.comp").write_text(
        "#version 450\n#extension GL_GOOGLE_include_directive : require\nlayout(local_size_x = 4) in;\n"
        '#include "sum.glsl"\nshared uint few[2];\nvoid main() {\n    add(gl_LocalInvocationIndex);\n'
        "    few[gl_LocalInvocationIndex] = 1u;\n}\n"
    )
    subprocess.run(["glslangValidator", "-V", *options.split(), "main.comp"], cwd=tmp_path, check=True)
    module = read_module((tmp_path / "comp.spv").read_bytes())
    findings = checked_run(module, source_of(module, tmp_path / "comp.spv"), Launch()).findings
    places = {(finding.file, finding.line): finding.code for finding in findings}
    expected = {
        (str(tmp_path / "sum.glsl"), 3): "total = x;",
        (str(tmp_path / "main.comp"), 8): "few[gl_LocalInvocationIndex] = 1u;",
    }
    assert places == (dict.fromkeys(expected, "") if options == "-gV" else expected)


@pytest.mark.parametrize(
    ("template", "arguments", "text"),
    [
        ("%d %i %u", [np.int32([-1]), np.uint32([2**32 - 2]), np.int32([-1])], "-1 -2 4294967295"),
        ("%04x %X %o", [np.uint32([255])] * 3, "00ff FF 377"),
        ("%f|%7.2f|%-5g|%.1e", [np.float32([1.5])] * 4, "1.500000|   1.50|1.5  |1.5e+00"),
        ("%1.1v3f (%v2u)", [np.float32([1, 2, 3]), np.uint32([4, 5])], "1.0, 2.0, 3.0 (4, 5)"),
        ("%lu %lx %ul", [np.uint64([1 << 40])] * 3, "1099511627776 10000000000 0x10000000000"),
        ("100%% %a %d %s {0} %d", [np.float32([3]), np.array([True])], "100% 0x1.8p+1 1 %s {0} %d"),
    ],
)
def test_formats(template, arguments, text):
    assert formatted(template, arguments) == text


@pytest.mark.parametrize("head", ["310 es\n", "430\n", "450\n#extension GL_EXT_debug_printf : enable"])
def test_printf_in_each_dialect(tmp_path, head):
    path = tmp_path / "p.comp"
    path.write_text(
        f"#version {head}\nlayout(local_size_x = 64) in;\nvoid main() {{\n"
        '    debugPrintfEXT("// %u \\x1b;{\\n", gl_GlobalInvocationID.x);\n}\n'
    )
    source = assemble(path)
    assert language_errors(source.text) == []
    module = load_module(source, dialect_of(source))
    (line,) = checked_run(module, source, Launch((2, 1, 1), print_from=(1, 3))).printed
    assert "p.comp:5: invocation 3 of group 1: // 67 " in line
    assert line.isprintable()
    assert len(checked_run(module, source, Launch((64, 1, 1))).printed) == MAX_LINES + 1
