"""Warps and pyramids. A position maps an output pixel to the input, and pixel centres are whole numbers."""

from numpy.typing import ArrayLike

from ...acl.layer_info import InterpolationPolicy
from ...compiler.nodes import Tensor
from ...compiler.ops.images import Warp
from ...core.errors import require
from ...core.pictures import Fill
from ...core.types import F32, Shape, require_kind
from ...layers.vision import filters
from ...runtime.border import BorderMode
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ..arguments import at_least, tensor_of
from ..builder import FunctionBuilder
from ..function import IGCSimpleFunction
from .containers import Pyramid
from .images import fill_of, read_grey, read_image, write_image


class _MatrixWarp(IGCSimpleFunction):
    """The base of the warps whose matrix maps each output pixel to its position in the input."""

    _rows: int

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        matrix: ArrayLike,
        policy: InterpolationPolicy,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images and the warp. An output with no shape takes the input's.

        `matrix` is numbers or a `GCTensor`, column by column: pass `matrix.T.ravel()` of OpenCV's matrix for
        `WARP_INVERSE_MAP`, or a 2×3 matrix as it is. `policy` is `BILINEAR` or `NEAREST_NEIGHBOR`, which takes the
        floor of a position where OpenCV rounds.
        """
        b = self._builder()
        image = read_image(b, input)
        numbers = b.read_setting(matrix, "matrix", F32, size=None)
        count = 3 * self._rows
        if numbers.shape == (2, 3):
            numbers = b.transpose(numbers, (1, 0))
        require(
            numbers.spec.size in (count, 9) and (numbers.rank == 1 or numbers.shape == (3, 2)),
            f"matrix has shape {numbers.shape}; give {count} numbers, column by column: matrix.T.ravel()",
        )
        columns = b.slice(b.reshape(numbers, [-1]), {0: slice(count)})
        size = at_least(2, output.shape) if tensor_of(output, "output").info().has_shape else image.shape
        fill = fill_of(input, border_mode, constant_border_value)
        write_image(b, output, input, _warped(b, image, [columns], size[:2], policy, fill))
        self._configure(b)


class GCWarpAffine(_MatrixWarp):
    """A function that warps a U8, S16, U16 or float image by a 2×3 matrix, from output pixels to input positions."""

    _rows = 2


class GCWarpPerspective(_MatrixWarp):
    """A function that warps a U8, S16, U16 or float image by a 3×3 matrix, from output pixels to input positions.

    A pixel whose divisor is zero gets the border.
    """

    _rows = 3


class GCRemap(IGCSimpleFunction):
    """A function that takes each output pixel from the position that two maps give.

    It takes U8, S16, U16 and float images.
    """

    def configure(
        self,
        input: GCTensor,
        map_x: GCTensor,
        map_y: GCTensor,
        output: GCTensor,
        policy: InterpolationPolicy,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images and the maps, which are F32 of the output's height and width.

        `policy` is `BILINEAR` or `NEAREST_NEIGHBOR`, which takes the floor of a position where OpenCV rounds.
        """
        b = self._builder()
        image = read_image(b, input)
        x, y = (read_grey(b, tensor, name, [DataType.F32]) for tensor, name in ((map_x, "map_x"), (map_y, "map_y")))
        require(x.shape == y.shape, f"the maps have the shapes {map_x.shape} and {map_y.shape}; make them equal")
        maps = [b.squeeze(x, [2]), b.squeeze(y, [2])]
        fill = fill_of(input, border_mode, constant_border_value)
        write_image(b, output, input, _warped(b, image, maps, x.shape[:2], policy, fill))
        self._configure(b)


class GCGaussianPyramidHalf(IGCSimpleFunction):
    """A function that fills a `Pyramid` from a U8, S16, U16 or float image.

    Level 0 is the input. Each further level is every other pixel of the `GCGaussian5x5` of the one before. It keeps the
    last row and column, so OpenCV's `pyrDown` keeps other pixels along an even side.
    """

    def configure(
        self, input: GCTensor, pyramid: Pyramid, border_mode: BorderMode, constant_border_value: float = 0
    ) -> None:
        """Set the image and the pyramid, whose `init` has been called."""
        b = self._builder()
        image = read_image(b, input)
        fill = fill_of(input, border_mode, constant_border_value)
        for index, level in enumerate(require_kind(pyramid, Pyramid, "pyramid").tensors()):
            image = filters.halved(b, image, fill) if index else image
            write_image(b, level, input, image)
        self._configure(b)


def _warped(
    b: FunctionBuilder, image: Tensor, places: list[Tensor], size: Shape, policy: InterpolationPolicy, fill: Fill
) -> Tensor:
    require_kind(policy, InterpolationPolicy, "policy")
    require(policy is not InterpolationPolicy.AREA, "a warp has no AREA; use NEAREST_NEIGHBOR or BILINEAR, or GCScale")
    return b.cast(b.add(Warp(size, policy is InterpolationPolicy.BILINEAR, fill), image, *places), image.dtype)
