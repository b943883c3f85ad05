"""Kernels that are written as in ACL."""

import numpy as np
import pytest

import gcrt
from gcrt.runtime.source import Source
from gcrt.validate.dispatch import check_step

SHADER = """#version 310 es
layout(local_size_x = 2) in;
struct Image { uint stride_x, step_x, stride_y, step_y, first, pad0, pad1, pad2; };
layout(std140) uniform shader_params { Image src; Image dst; float gain; int shift; };
layout(std430, binding = 1) readonly buffer Src { float src_data[]; };
layout(std430, binding = 2) writeonly buffer Dst { float dst_data[]; };
uint index(Image image) {
    return (image.first + gl_GlobalInvocationID.x * image.step_x + gl_GlobalInvocationID.y * image.step_y) / 4u;
}
void main() { dst_data[index(dst)] = gain * src_data[index(src)] + float(shift); }
"""


def kernel_of(text):
    return gcrt.GCKernel("ported", Source(text, (("ported.comp", 1),) * len(text.splitlines())))


class Affine(gcrt.IGCKernel):
    def __init__(self, src, dst, extra=(2.0, -3)):
        self.src, self.dst, self.extra = src, dst, extra
        self._kernel = kernel_of(SHADER)
        window = gcrt.Window()
        window.use_tensor_dimensions(dst.shape)
        self.set_lws_hint((2, 1, 1))
        self.configure(window)

    def run(self, window):
        plane = window.first_slice_window_2D()
        while True:
            idx = self.add_2D_tensor_argument(0, self.src, 1, plane)
            idx = self.add_2D_tensor_argument(idx, self.dst, 2, plane)
            for offset, value in enumerate(self.extra):
                self.kernel().set_argument(idx + offset, value)
            gcrt.enqueue(self, plane)
            if not window.slide_window_slice_2D(plane):
                break


def padded(array, padding):
    tensor = gcrt.GCImage()
    tensor.allocator().init(gcrt.TensorInfo(array.shape, 1, gcrt.DataType.F32))
    tensor.info().extend_padding(padding)
    tensor.write(array)
    return tensor


def test_slices_of_padded_tensors_get_their_own_arguments(monkeypatch):
    findings = []
    x = np.random.default_rng(0).integers(0, 99, (3, 5, 4)).astype(np.float32)
    src, dst = padded(x, 2), padded(np.zeros_like(x), 1)
    gcrt.GCScheduler.get().dispatch(Affine(src, dst))
    np.testing.assert_array_equal(dst.numpy(), 2 * x - 3)

    monkeypatch.setitem(vars(gcrt.GCScheduler.get()), "observer", lambda step: findings.extend(check_step(step)))
    gcrt.GCScheduler.get().dispatch(Affine(src, dst))
    assert findings == []


def test_a_sub_tensor_is_addressed_inside_its_parent():
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    part = gcrt.GCSubTensor(padded(x, 1), gcrt.TensorShape(2, 3), gcrt.Coordinates(3, 1))
    dst = padded(np.zeros((3, 2), np.float32), 0)
    gcrt.GCScheduler.get().dispatch(Affine(part, dst))
    np.testing.assert_array_equal(dst.numpy(), 2 * x[1:, 3:5] - 3)


@pytest.mark.parametrize(
    ("width", "extra", "message"),
    [(4, (), "has 20 words, but the arguments fill 16"), (3, (2.0, 0), "multiple of lws"), (4, ("2",), "32-bit")],
)
def test_what_does_not_fit_the_shader_is_refused(width, extra, message):
    x = np.zeros((2, width), np.float32)
    with pytest.raises(gcrt.InvalidArgumentError, match=message):
        gcrt.GCScheduler.get().dispatch(Affine(padded(x, 0), padded(x, 0), extra))


def test_a_configured_function_follows_later_arguments_and_textures():
    kernel = kernel_of("""#version 310 es
layout(local_size_x = 1) in;
layout(std140) uniform shader_params { float gain; };
uniform highp sampler2D table;
layout(std430, binding = 0) writeonly buffer Dst { float dst[]; };
void main() { dst[0] = gain * texelFetch(table, ivec2(0), 0).x; }
""")
    dst = padded(np.zeros(1, np.float32), 0)
    function = gcrt.IGCSimpleFunction()
    function.configure_kernel(kernel, {}, {"dst": dst})
    for gain, texel in ((2.0, 3.0), (5.0, 3.0), (5.0, 7.0)):
        kernel.set_argument(0, gain)
        kernel.bind_texture("table", gcrt.GCTexture([[texel]]))
        function.run()
        assert dst.numpy().tolist() == [gain * texel]


@pytest.mark.parametrize(("rounding", "expected"), [("FLOOR", (4, 2)), ("CEIL", (5, 2))])
def test_scaled_dimensions(rounding, expected):
    info = gcrt.PadStrideInfo(2, 3, 1, 0, gcrt.DimensionRoundingType[rounding])
    assert gcrt.scaled_dimensions(10, 6, 3, 3, info, dilation=(2, 1)) == expected
