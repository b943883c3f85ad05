"""Numbers that depend on a whole image. Where ACL writes through a pointer, pass an empty `GCTensor()`."""

from ...acl.vision_info import Coordinates2D
from ...compiler.nodes import Tensor
from ...core.types import F32, I32, require_kind
from ...kernels.reductions.reduce import ReduceKind
from ...layers.vision import points, statistics
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ..arguments import FLOATS
from ..function import IGCSimpleFunction
from .arrays import Array, capacity_of, write_array
from .containers import Distribution1D
from .images import BYTES, PIXELS, chosen_type, read_grey, read_image, write_image, write_numbers


class GCHistogram(IGCSimpleFunction):
    """A function that counts the values of a grey U8 image, as OpenCV's `calcHist` does."""

    def configure(self, input: GCTensor, output: Distribution1D) -> None:
        """Set the image and the `Distribution1D`, which describes the bins and receives the counts."""
        b = self._builder()
        image = read_grey(b, input)
        require_kind(output, Distribution1D, "output")
        b.write(
            output, output.info(), statistics.histogram(b, image, output.num_bins(), output.offset(), output.range())
        )
        self._configure(b)


class GCEqualizeHistogram(IGCSimpleFunction):
    """A function that spreads the values of a U8 image evenly, in each channel on its own.

    A flat image stays as it is. The result equals OpenCV's but for ties.
    """

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the images."""
        b = self._builder()
        write_image(b, output, input, statistics.equalize(b, read_image(b, input, types=BYTES)))
        self._configure(b)


class GCIntegralImage(IGCSimpleFunction):
    """A function that sums each pixel with all that lie above it and to its left.

    U8 gives U32, which wraps, and float gives F32. The result is OpenCV's `integral` without its first row and column.
    """

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        """Set the images."""
        b = self._builder()
        image = read_image(b, input, types=(*BYTES, *FLOATS))
        data_type = DataType.F32 if image.dtype == F32 else chosen_type(output, [DataType.U32, DataType.S32])
        write_image(b, output, input, statistics.integral(b, image), data_type)
        self._configure(b)


class GCMeanStdDev(IGCSimpleFunction):
    """A function that gives the mean and the standard deviation of a U8, S16, U16 or float image, as OpenCV does.

    Each result is one F32 number, or one for each channel. Unlike in ACL, a small deviation stays accurate beside a
    large mean.
    """

    def configure(self, input: GCTensor, mean: GCTensor, stddev: GCTensor | None = None) -> None:
        """Set the image, and an empty `GCTensor()` for each result. `stddev` may be None."""
        b = self._builder()
        image = read_image(b, input)
        for output, values in zip((mean, stddev), statistics.mean_and_deviation(b, image)):
            write_numbers(b, output, values if image.shape[2] > 1 else b.reshape(values, ()))
        self._configure(b)


class GCMinMaxLocation(IGCSimpleFunction):
    """A function that finds the extremes of an image of one channel, in U8, S16, U16, S32 or float.

    It lists every place that has an extreme, row by row, where OpenCV's `minMaxLoc` gives only the first.
    """

    def configure(
        self,
        input: GCTensor,
        min: GCTensor,
        max: GCTensor,
        min_loc: Array | None = None,
        max_loc: Array | None = None,
        min_count: GCTensor | None = None,
        max_count: GCTensor | None = None,
    ) -> None:
        """Set the image and the results.

        `min` and `max` are empty `GCTensor()`s, which become S32 or F32. The optional `min_loc` and `max_loc` are
        arrays of `Coordinates2D`, and `min_count` and `max_count` are tensors for the number of places.
        """
        b = self._builder()
        image = b.squeeze(read_grey(b, input, types=(*PIXELS, DataType.S32)), [2])

        def find(kind: ReduceKind, value: GCTensor, places: Array | None, count: GCTensor | None) -> None:
            extreme = b.reduce(kind, image, [0, 1], keep=False)
            write_numbers(b, value, b.cast(extreme, F32 if image.dtype == F32 else I32))
            flags = b.apply("equal", image, extreme)
            found: Tensor = b.reduce("sum", flags, [0, 1], keep=False, term=lambda flag: flag.cast(I32))
            write_numbers(b, count, found)
            if places is not None:
                capacity = capacity_of(places, Coordinates2D, f"{kind}_loc")
                (x, y, _), found = points.flagged_pixels(b, flags, image, capacity)
                write_array(b, places, points.Listed(points.rows_of(b, [x, y], capacity), found))

        find("min", min, min_loc, min_count)
        find("max", max, max_loc, max_count)
        self._configure(b)
