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
    def configure(self, input: GCTensor, output: Distribution1D) -> None:
        b = self._builder()
        image = read_grey(b, input)
        require_kind(output, Distribution1D, "output")
        b.write(
            output, output.info(), statistics.histogram(b, image, output.num_bins(), output.offset(), output.range())
        )
        self._configure(b)


class GCEqualizeHistogram(IGCSimpleFunction):
    """Each channel on its own. A flat image stays as it is."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        b = self._builder()
        write_image(b, output, input, statistics.equalize(b, read_image(b, input, types=BYTES)))
        self._configure(b)


class GCIntegralImage(IGCSimpleFunction):
    """The sum of each pixel and all above it and to its left. Bytes give U32, which wraps, and floats F32."""

    def configure(self, input: GCTensor, output: GCTensor) -> None:
        b = self._builder()
        image = read_image(b, input, types=(*BYTES, *FLOATS))
        data_type = DataType.F32 if image.dtype == F32 else chosen_type(output, [DataType.U32, DataType.S32])
        write_image(b, output, input, statistics.integral(b, image), data_type)
        self._configure(b)


class GCMeanStdDev(IGCSimpleFunction):
    """Each result is one F32 number, or one for each channel."""

    def configure(self, input: GCTensor, mean: GCTensor, stddev: GCTensor | None = None) -> None:
        b = self._builder()
        image = read_image(b, input)
        for output, values in zip((mean, stddev), statistics.mean_and_deviation(b, image)):
            write_numbers(b, output, values if image.shape[2] > 1 else b.reshape(values, ()))
        self._configure(b)


class GCMinMaxLocation(IGCSimpleFunction):
    """The extremes as S32 or F32, every place that has each, row by row, and how many those are."""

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
