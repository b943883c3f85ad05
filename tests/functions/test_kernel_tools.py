"""Own kernels from strings, with printf, with structured arrays, in several parts, and timed."""

import numpy as np
import pytest

import gcrt
from gcrt import GCTensor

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
