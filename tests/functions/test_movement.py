import numpy as np
import pytest
from functions.harness import OUT, check, empty, integers, nhwc, run
from helpers import noise

import gcrt
from gcrt import BorderMode, BorderSize, DataType, GCSubTensor, GCTensor

in_every_width = pytest.mark.parametrize(
    ("dtype", "place"), [(np.float32, "dense"), (np.float16, "strided"), (np.uint8, "padded")]
)


def values(dtype, *shape, seed=0):
    return integers(np.uint8, *shape, seed=seed).astype(dtype)


@in_every_width
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenate(axis, dtype, place):
    shapes = [tuple(n if d == (-1 - axis) % 3 else 3 for d in range(3)) for n in (1, 2, 5)]
    parts = [values(dtype, *shape) for shape in shapes]
    check(gcrt.GCConcatenateLayer, parts, OUT, axis, want=np.concatenate(parts, -1 - axis), place=place)


def test_concatenate_one_tensor_nine_times_along_a_new_axis(es31_min):
    x = noise(2, 3)
    tensor = GCTensor.from_numpy(x, ctx=es31_min)
    check(gcrt.GCConcatenateLayer, [tensor] * 9, OUT, 2, want=np.stack([x] * 9), dtype=np.float32, ctx=es31_min)


def test_concatenate_parts_of_the_output():
    x = noise(4, 6)
    whole, concatenate = GCTensor.from_numpy(x), gcrt.GCConcatenateLayer()
    left, right = GCSubTensor(whole, (4, 2), (0, 0)), GCSubTensor(whole, (4, 4), (0, 2))
    concatenate.configure([left, right], whole, 0)
    assert concatenate.kernels == []
    run(gcrt.GCConcatenateLayer, [right, left], whole, 0)
    np.testing.assert_array_equal(whole.numpy(), np.roll(x, -2, 1))


@pytest.mark.parametrize("layout", [gcrt.DataLayout.NCHW, gcrt.DataLayout.NHWC])
def test_depth_concatenate_centres_smaller_planes(layout):
    small, large = values(np.float16, 2, 1, 3, 1), values(np.float16, 2, 2, 5, 5)
    arrays = [small, large, np.concatenate([np.pad(small, ((0, 0), (0, 0), (1, 1), (2, 2))), large], 1)]
    *parts, want = map(nhwc, arrays) if layout is gcrt.DataLayout.NHWC else arrays
    check(gcrt.GCDepthConcatenateLayer, parts, OUT, want=want, layout=layout)


@in_every_width
@pytest.mark.parametrize("shape", [(5,), (2, 3, 7)])
def test_transpose(shape, dtype, place):
    x = values(dtype, *shape)
    check(gcrt.GCTranspose, x, OUT, want=np.atleast_2d(x).swapaxes(-1, -2), place=place)


def test_transpose_in_place():
    x = noise(40, 40)
    tensor = GCTensor.from_numpy(x)
    run(gcrt.GCTranspose, tensor, tensor)
    np.testing.assert_array_equal(tensor.numpy(), x.T)


@in_every_width
@pytest.mark.parametrize("shape", [(1, 1), (2, 6, 17)])
def test_gemm_reshapes(shape, dtype, place):
    x, (*stack, height, width), w = values(dtype, *shape), shape, 16 // np.dtype(dtype).itemsize
    interleaved = np.zeros((*stack, -(-height // 4), 4 * width))
    transposed = np.zeros((*stack, -(-width // w), height * w))
    for r, c in np.ndindex(height, width):
        interleaved[..., r // 4, 4 * c + r % 4] = transposed[..., c // w, r * w + c % w] = x[..., r, c]
    check(gcrt.GCGEMMInterleave4x4, x, OUT, want=interleaved, place=place)
    check(gcrt.GCGEMMTranspose1xW, x, OUT, want=transposed, place=place)


def padded(x, padding):
    tensor = empty(x.shape, DataType.of(x.dtype))
    tensor.info().extend_padding(padding)
    tensor.write(x)
    return tensor


@pytest.mark.parametrize(("dtype", "shape"), [(np.float32, (1,)), (np.float16, (2, 3, 5)), (np.uint8, (2, 3))])
@pytest.mark.parametrize("mode", BorderMode)
def test_fill_border_within_the_padding(mode, dtype, shape):
    x = values(dtype, *shape)
    tensor = padded(x, BorderSize(1, 3, 2, 1))
    run(gcrt.GCFillBorder, tensor, 2, mode, 7)
    outer = [(0, 0)] * (x.ndim - 2)
    how = {"mode": "edge"} if mode is BorderMode.REPLICATE else {"constant_values": 7 * (mode is BorderMode.CONSTANT)}
    ring = np.pad(np.atleast_2d(x), [*outer, (1, 2), (1, 2)], **how)
    np.testing.assert_array_equal(tensor.numpy(padded=True), np.pad(ring, [*outer, (0, 0), (0, 1)]))


def test_fill_border_leaves_a_parents_elements_alone():
    x = noise(4, 4)
    parent = padded(x, 1)
    run(gcrt.GCFillBorder, GCSubTensor(parent, (2, 2), (0, 0)), 1, BorderMode.CONSTANT, 7)
    want = np.pad(x, 1)
    want[0, :3] = want[:3, 0] = 7
    np.testing.assert_array_equal(parent.numpy(padded=True), want)


def test_tensor_shift_and_a_border_without_padding_change_nothing():
    x = noise(3, 4)
    plain, wide = GCTensor.from_numpy(x), padded(x, 2)
    run(gcrt.GCFillBorder, plain, 1, BorderMode.CONSTANT, 7)
    run(gcrt.GCTensorShift, wide)
    np.testing.assert_array_equal(plain.numpy(), x)
    np.testing.assert_array_equal(wide.numpy(padded=True), np.pad(x, 2))
