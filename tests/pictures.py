"""Pictures for the vision tests, and a short way to run a function on them."""

import functools

import cv2
import numpy as np
import pytest
import skimage.data

from gcrt import BorderMode, GCTensor, TensorInfo

FILL = 77
BORDERS = [BorderMode.REPLICATE, BorderMode.CONSTANT]
ODD_SIZES = [(1, 1), (1, 6), (7, 2), (11, 13)]
SIZES = ["noisy photo", (1, 1), (1, 6), (7, 2)]  # each compiles its own shaders

each_size = pytest.mark.parametrize("size", SIZES, ids=str)
each_border = pytest.mark.parametrize("border", BORDERS, ids=lambda border: border.name)


@functools.cache
def astronaut():
    """NASA's portrait of Eileen Collins, which is in the public domain."""
    return skimage.data.astronaut()


def picture(size, channels=1):
    """A part of the photo, or noise, or that part with noise in its four corners."""
    if size == "noisy photo":
        photo, corners = picture("photo", channels), np.ix_(range(-11, 11), range(-13, 13))
        photo[corners] = picture((22, 26), channels)
        return photo
    if size == "photo":
        colour = np.ascontiguousarray(astronaut()[60:210, 141:312])
        return cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY) if channels == 1 else colour
    return np.random.default_rng(size).integers(0, 256, size if channels == 1 else (*size, channels), np.uint8)


def padded(image, rows, columns, border, fill=FILL):
    widths = [(rows, rows), (columns, columns), (0, 0)][: image.ndim]
    return (
        np.pad(image, widths, constant_values=fill) if border is BorderMode.CONSTANT else np.pad(image, widths, "edge")
    )


def windows(image, shape, border, fill=FILL):
    """(*image.shape, *shape), of odd sides."""
    wide = image.astype(np.float64 if image.dtype.kind == "f" else np.int64)
    return np.lib.stride_tricks.sliding_window_view(
        padded(wide, shape[0] // 2, shape[1] // 2, border, fill), shape, (0, 1)
    )


def correlated(image, matrix, border, fill=FILL):
    return (windows(image, matrix.shape, border, fill) * matrix).sum((-2, -1))


def bordered(function, image, radius, border):
    """An OpenCV function, under ACL's border."""
    return function(padded(image, radius, radius, border))[radius:-radius, radius:-radius]


def empty(*info):
    tensor = GCTensor()
    if info:
        tensor.allocator().init(TensorInfo(*info))
    return tensor


def call(kind, *arguments, **named):
    """Validate, configure and run. Arrays in a list of one become tensors."""
    arguments = [GCTensor.from_numpy(each[0]) if is_marked(each) else each for each in arguments]
    status = kind.validate(*arguments, **named)
    function = kind()
    function.configure(*arguments, **named)
    assert status
    function.run()
    return function


def is_marked(argument):
    return isinstance(argument, list) and len(argument) == 1 and isinstance(argument[0], np.ndarray)


def apply(kind, image, *arguments, output=None, **named):
    """For `configure(input, output, ...)`."""
    output = output or GCTensor()
    call(kind, [image], output, *arguments, **named)
    return output.numpy()


def assert_same(got, want, dtype=None):
    assert got.shape == np.shape(want)
    assert got.dtype == (dtype or want.dtype)
    np.testing.assert_array_equal(got, want)


def assert_truncated(got, exact, slack):
    """`got` is the floor of a value within `slack` of the float64 one."""
    assert got.shape == exact.shape
    assert ((np.floor(exact - slack) <= got) & (got <= np.floor(exact + slack))).all()
