"""Histograms of oriented gradients."""

from ...acl.sliding_info import Size2D
from ...acl.vision_info import DetectionWindow, HOGNormType, PhaseType
from ...core.errors import require
from ...core.types import F32, I32, require_kind
from ...layers.vision import hog as layers
from ...layers.vision.points import appended
from ...runtime.border import BorderMode
from ...runtime.data_types import DataType
from ...runtime.tensor import GCTensor
from ..builder import Setting
from ..function import IGCSimpleFunction
from .arrays import Array, read_array, write_array
from .containers import HOG
from .images import fill_of, read_grey, write_numbers

_NORMS: dict[HOGNormType, layers.Norm] = {
    HOGNormType.L1_NORM: "L1",
    HOGNormType.L2_NORM: "L2",
    HOGNormType.L2HYS_NORM: "L2HYS",
}


class GCHOGDescriptor(IGCSimpleFunction):
    """A function that computes the histograms of oriented gradients of a grey U8 image.

    The result is F32 of shape (rows of blocks, columns of blocks, channels). The channels run by cell row, cell column
    and bin. The maths is ACL's, so the SVM weights of OpenCV's detector do not carry over.
    """

    def configure(
        self, input: GCTensor, output: GCTensor, hog: HOG, border_mode: BorderMode, constant_border_value: float = 0
    ) -> None:
        """Set the tensors, and the `hog` whose `HOGInfo` describes the cells and blocks."""
        b = self._builder()
        image = read_grey(b, input)
        info = require_kind(hog, HOG, "hog").info()
        info.descriptor_shape(image.shape[1], image.shape[0])  # raises if the image is smaller than a block
        fill = fill_of(input, border_mode, constant_border_value)
        is_signed = info.phase_type is PhaseType.SIGNED
        cells = layers.cell_histograms(b, image, info.cell_size[::-1], info.num_bins, is_signed, fill)
        block, stride = info.num_cells_per_block()[::-1], info.num_cells_per_block_stride()[::-1]
        ceiling = b.read_setting(info.l2_hyst_threshold, "l2_hyst_threshold", F32)
        write_numbers(
            b, output, layers.normalized_blocks(b, cells, block, stride, _NORMS[info.normalization_type], ceiling)
        )
        self._configure(b)


class GCHOGDetector(IGCSimpleFunction):
    """A function that scores each window of a `GCHOGDescriptor`'s F32 result with a linear SVM.

    It appends the windows that score above a threshold to an array, row by row, so clear the array between images.
    Unlike in ACL, the last windows are scored too.
    """

    def configure(
        self,
        input: GCTensor,
        hog: HOG,
        detection_windows: Array,
        detection_window_stride: Size2D,
        threshold: Setting = 0.0,
        idx_class: int = 0,
    ) -> None:
        """Set the descriptor, the model and the array of `DetectionWindow`.

        `detection_window_stride` is (x, y) in pixels, and a multiple of the block stride. `threshold` is a number or a
        `GCTensor`. Each detection gets the label `idx_class`.
        """
        b = self._builder()
        blocks = b.read(input, "input", [DataType.F32]).tensor
        info = require_kind(hog, HOG, "hog").info()
        rows, columns, channels = info.descriptor_shape(*info.detection_window_size)
        require(
            blocks.shape[2:] == (channels,) and blocks.shape[0] >= rows and blocks.shape[1] >= columns,
            f"input has shape {blocks.shape}; give the result of GCHOGDescriptor for an image of at least one window, "
            f"{(rows, columns, channels)}",
        )
        stride = Size2D.of(detection_window_stride, "detection_window_stride")[::-1]
        steps = [divmod(pixels, unit) for pixels, unit in zip(stride, info.block_stride[::-1])]
        require(not any(rest for _, rest in steps), "detection_window_stride must be a multiple of block_stride")

        weights = b.read(hog.descriptor(), "the descriptor of hog", is_parameter=True).tensor
        scores = layers.window_scores(b, blocks, weights, (rows, columns), tuple(step for step, _ in steps))
        before = read_array(b, detection_windows, DetectionWindow, "detection_windows")
        least, label = b.read_setting(threshold, "threshold", F32), b.read_setting(idx_class, "idx_class", I32)
        window = info.detection_window_size[::-1]
        found = layers.detections(b, scores, least, window, stride, label, detection_windows.max_num_values())
        write_array(b, detection_windows, appended(b, before, found))
        self._configure(b)
