"""Filters. Each channel of a colour image is filtered on its own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...acl.vision_info import MatrixPattern, NonLinearFilterFunction
from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.pictures import Fill
from ...core.types import F32, I16, I32, Shape, require_kind, require_whole
from ...layers.vision import filters
from ...runtime.border import BorderMode
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ..arguments import FLOATS
from ..builder import FunctionBuilder, Setting
from ..function import IGCSimpleFunction
from .images import BYTES, chosen_type, fill_of, read_image, write_image

MAX_SIDE = 15  # of a window, so that no sum of bytes times 16-bit weights passes 32 bits


class _FixedFilter(IGCSimpleFunction):
    """The base of the filters that have no setting but their border."""

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        raise NotImplementedError

    def configure(
        self, input: GCTensor, output: GCTensor, border_mode: BorderMode, constant_border_value: float = 0
    ) -> None:
        """Set the images, which are U8, S16, U16 or float, and what lies beyond their edges.

        Each channel is filtered on its own.
        """
        b = self._builder()
        image = read_image(b, input)
        write_image(b, output, input, self._filtered(b, image, fill_of(input, border_mode, constant_border_value)))
        self._configure(b)


class GCBox3x3(_FixedFilter):
    """A filter that takes the mean of each 3×3 window, in U8, S16, U16 or float images.

    Integers are truncated, so OpenCV's `blur` is equal or one higher.
    """

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.smooth(b, image, filters.BOX, fill)


class GCGaussian3x3(_FixedFilter):
    """A blur with the weights (1, 2, 1) along both axes, for U8, S16, U16 or float images.

    Integers are truncated, so OpenCV's `GaussianBlur` is equal or one higher.
    """

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.smooth(b, image, filters.BINOMIAL[3], fill)


class GCGaussian5x5(_FixedFilter):
    """A blur with the weights (1, 4, 6, 4, 1) along both axes, for U8, S16, U16 or float images.

    Integers are truncated, so OpenCV's `GaussianBlur` is equal or one higher.
    """

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.smooth(b, image, filters.BINOMIAL[5], fill)


class GCMedian3x3(_FixedFilter):
    """A filter that takes the median of each 3×3 window, as OpenCV does, in U8, S16, U16 or float images."""

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.rank(b, image, "median", (3, 3), fill)


class GCDilate(_FixedFilter):
    """A filter that takes the maximum of each 3×3 window, as OpenCV does, in U8, S16, U16 or float images."""

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.rank(b, image, "max", (3, 3), fill)


class GCErode(_FixedFilter):
    """A filter that takes the minimum of each 3×3 window, as OpenCV does, in U8, S16, U16 or float images."""

    def _filtered(self, b: FunctionBuilder, image: Tensor, fill: Fill) -> Tensor:
        return filters.rank(b, image, "min", (3, 3), fill)


class GCNonMaximaSuppression3x3(IGCSimpleFunction):
    """A filter that keeps each pixel that is the maximum of its 3×3 window, and zeroes the rest.

    It takes U8, S16, U16 and float images. Of equal neighbours, the last stays.
    """

    def configure(self, input: GCTensor, output: GCTensor, border_mode: BorderMode) -> None:
        """Set the images. In every border mode, 0 lies beyond the edges."""
        b = self._builder()
        require_kind(border_mode, BorderMode, "border_mode")
        write_image(b, output, input, filters.peaks(b, read_image(b, input)))
        self._configure(b)


class GCNonLinearFilter(IGCSimpleFunction):
    """A filter that takes the median, minimum or maximum of some cells of each window.

    It takes U8, S16, U16 and float images. Unlike in ACL, `MatrixPattern.OTHER` runs. `DISK` is not OpenCV's
    `MORPH_ELLIPSE`.
    """

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        function: NonLinearFilterFunction,
        mask_size: int,
        pattern: MatrixPattern,
        mask: Any,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images and the filter.

        `mask_size` is the window's side, at most 15. `mask` is read only for the pattern `OTHER`, whose cells are where
        it is not 0. It holds `mask_size` squared numbers, or is a `GCTensor` of them.
        """
        b = self._builder()
        image = read_image(b, input)
        kinds: list[filters.Rank] = ["median", "min", "max"]
        kind = kinds[require_kind(function, NonLinearFilterFunction, "function").value]
        window = _window(mask_size, mask_size)
        if require_kind(pattern, MatrixPattern, "pattern") is MatrixPattern.OTHER:
            cells: Tensor | None = b.read_setting(mask, "mask", I32, mask_size**2)
            require(isinstance(mask, GCTensor) or np.any(mask), "the mask selects no cell; set some to 255")
        else:
            cells = _cells(pattern, mask_size)
        fill = fill_of(input, border_mode, constant_border_value)
        write_image(b, output, input, filters.rank(b, image, kind, window, fill, cells))
        self._configure(b)


class GCConvolutionRectangle(IGCSimpleFunction):
    """A filter that divides the weighted sum of each window by a scale.

    A U8 image takes 16-bit weights, and gives U8, or S16 or S32 if the output says so. Such results are truncated and
    saturated, and are within 1 of OpenCV's `filter2D`. A float image takes float weights, and keeps its type.
    """

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        conv: ArrayLike,
        rows: int,
        cols: int,
        scale: Setting,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images and the weights `conv`, which have `rows` (the height) times `cols` numbers, at most 15 each
        way.

        A `scale` of 0 stands for the magnitude of the weights' sum, or at least 1. `conv` and `scale` may be
        `GCTensor`s.
        """
        _convolve(self, input, output, conv, _window(rows, cols), scale, border_mode, constant_border_value)


class _SquareConvolution(IGCSimpleFunction):
    """The base of the filters that are a `GCConvolutionRectangle` of a fixed side."""

    _side: int

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        conv: ArrayLike,
        scale: Setting,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images, the weights `conv` and the divisor `scale`, as for `GCConvolutionRectangle`."""
        _convolve(self, input, output, conv, (self._side, self._side), scale, border_mode, constant_border_value)


class GCConvolution3x3(_SquareConvolution):
    """A `GCConvolutionRectangle` with 3×3 weights, for U8 and float images."""

    _side = 3


class GCConvolution5x5(_SquareConvolution):
    """A `GCConvolutionRectangle` with 5×5 weights, for U8 and float images."""

    _side = 5


class GCConvolution7x7(_SquareConvolution):
    """A `GCConvolutionRectangle` with 7×7 weights, for U8 and float images."""

    _side = 7


class GCConvolution9x9(_SquareConvolution):
    """A `GCConvolutionRectangle` with 9×9 weights, for U8 and float images."""

    _side = 9


class _Gradients(IGCSimpleFunction):
    """The base of the filters that give an image's slopes along x and y."""

    _along_x: np.ndarray

    def configure(
        self,
        input: GCTensor,
        output_x: GCTensor | None,
        output_y: GCTensor | None,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images.

        Either output may be None. A slope is positive where brightness rises rightwards or downwards. Floats keep their
        type. Integers give S16, or S32 where they need it or the output says so.
        """
        b = self._builder()
        image = read_image(b, input)
        require(output_x is not None or output_y is not None, "both outputs are None; give at least one")
        types = [DataType.S16, DataType.S32]
        if image.dtype.kind == "f":
            types = [input.info().data_type()]
        elif np.iinfo(image.dtype).max * self._along_x.clip(0).sum() > np.iinfo(I16).max:
            types.reverse()
        slopes = filters.gradients(b, image, self._along_x, fill_of(input, border_mode, constant_border_value))
        for output, slope in zip((output_x, output_y), slopes):
            if output is not None:
                data_type = chosen_type(output, types)
                write_image(b, output, input, filters.narrowed(b, slope, data_type.dtype), data_type)
        self._configure(b)


class GCDerivative(_Gradients):
    """A filter that gives slopes by the weights (-1, 0, 1), for U8, S16, U16 or float images."""

    _along_x = filters.DERIVATIVE


class GCSobel3x3(_Gradients):
    """A filter that gives the slopes of OpenCV's 3×3 `Sobel`, for U8, S16, U16 or float images."""

    _along_x = filters.SOBEL[3]


class GCSobel5x5(_Gradients):
    """A filter that gives the slopes of OpenCV's 5×5 `Sobel`, for U8, S16, U16 or float images."""

    _along_x = filters.SOBEL[5]


class GCSobel7x7(_Gradients):
    """A filter that gives the slopes of OpenCV's 7×7 `Sobel`, for U8, S16, U16 or float images."""

    _along_x = filters.SOBEL[7]


class GCScharr3x3(_Gradients):
    """A filter that gives the slopes of OpenCV's `Scharr`, for U8, S16, U16 or float images."""

    _along_x = filters.SCHARR


def _window(rows: int, columns: int) -> Shape:
    window = tuple(require_whole(side, "a window's side", 1) for side in (rows, columns))
    require(max(window) <= MAX_SIDE, f"the window is {window}; a side can be at most {MAX_SIDE}")
    return window


def _cells(pattern: MatrixPattern, size: int) -> Tensor | None:
    """Return which cells of a window belong to the pattern, or None if all do."""
    y, x = np.indices((size, size)) - size // 2
    is_in_disk = y * y + x * x <= (size / 2) ** 2
    cells = {MatrixPattern.CROSS: x * y == 0, MatrixPattern.DISK: is_in_disk}.get(pattern)
    return None if cells is None or cells.all() else constant(cells)


def _convolve(
    function: IGCSimpleFunction,
    input: GCTensor,
    output: GCTensor,
    conv: ArrayLike,
    window: Shape,
    scale: Setting,
    border_mode: BorderMode,
    constant_border_value: float,
) -> None:
    b = function._builder()
    image = read_image(b, input, types=(*BYTES, *FLOATS))
    is_float = image.dtype.kind == "f"
    weights = b.read_setting(conv, "conv", F32 if is_float else I16, window[0] * window[1])
    require(weights.rank != 2 or weights.shape == window, f"conv has shape {weights.shape}, not {window}")
    divisor = b.read_setting(scale, "scale", filters.sum_type(image))
    require(isinstance(scale, GCTensor) or np.all(np.greater_equal(scale, 0)), f"scale is {scale}; give 0 or more")
    sums = filters.convolve(b, image, window, weights, divisor, fill_of(input, border_mode, constant_border_value))
    data_type = chosen_type(output, [input.info().data_type()] if is_float else [*BYTES, DataType.S16, DataType.S32])
    write_image(b, output, input, filters.narrowed(b, sums, data_type.dtype), data_type)
    function._configure(b)
