"""Edges, corners and optical flow, in grey images of bytes."""

import numbers

from ...acl.vision_info import KeyPoint, Termination
from ...compiler.nodes import Tensor
from ...core.errors import UnsupportedError, require
from ...core.types import BOOL, F32, I32, next_power_of_two, require_kind, require_whole
from ...kernels.reductions.sweep import MAX_BOXES
from ...kernels.vision.features import MAX_STEPS, MAX_WINDOW
from ...layers.vision import features, flow
from ...layers.vision.points import Listed
from ...runtime.border import BorderMode
from ...runtime.kernel import GCKernel
from ...runtime.tensor import GCTensor
from ..arguments import FLOATS
from ..builder import FunctionBuilder, Setting
from ..function import IGCSimpleFunction
from .arrays import Array, capacity_of, read_array, write_array
from .containers import Pyramid
from .images import BYTES, fill_of, read_grey, write_image, write_numbers

_LEAST_CANDIDATES = 1024


class GCCannyEdge(IGCSimpleFunction):
    """Canny's edge detector, which gives 255 on the edges of a grey U8 image and 0 elsewhere.

    It does not blur first. Unlike in ACL, an ideal step keeps its edge, no weak chain is cut, and magnitudes are
    rounded as OpenCV's and are 0 beyond the image. With a `REPLICATE` border the result equals that of OpenCV's
    `Canny`, whose thresholds come in the other order.
    """

    def configure(
        self,
        input: GCTensor,
        output: GCTensor,
        upper_thr: Setting,
        lower_thr: Setting,
        gradient_size: int,
        norm_type: int,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the images and the detector.

        The upper threshold comes first, and each is a number or a `GCTensor`. `gradient_size` is the Sobel window's
        side: 3, 5 or 7. `norm_type` is 1, or 2 for OpenCV's `L2gradient`.
        """
        b = self._builder()
        image = read_grey(b, input)
        thresholds = [b.read_setting(lower_thr, "lower_thr", F32), b.read_setting(upper_thr, "upper_thr", F32)]
        if isinstance(lower_thr, numbers.Real) and isinstance(upper_thr, numbers.Real):
            require(
                0 <= float(lower_thr) < float(upper_thr),
                f"upper_thr is {upper_thr} and lower_thr {lower_thr}; the upper comes first, and 0 <= lower < upper",
            )
        require(norm_type in (1, 2), f"norm_type is {norm_type!r}; give 1 or 2")
        size = _window_size(gradient_size, "gradient_size")
        fill = fill_of(input, border_mode, constant_border_value)
        edges = features.canny(b, image, thresholds, size, norm_type, fill, _rim(border_mode, size // 2 + 1))
        write_image(b, output, input, b.unsqueeze(edges, [2]))
        self._configure(b)


class GCFastCorners(IGCSimpleFunction):
    """The FAST-9 corner detector, which lists the corners of a grey U8 image row by row.

    Unlike ACL's, it takes every border mode. OpenCV finds the same points, but its suppression drops both corners of a
    tie.
    """

    def configure(
        self,
        input: GCTensor,
        threshold: Setting,
        nonmax_suppression: bool,
        corners: Array,
        num_corners: GCTensor | None,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the image and the detector.

        `threshold` is 1 to 255, as a number or a `GCTensor`. `corners` is an array of `KeyPoint`. `num_corners` is
        None, or an empty `GCTensor()` for a count that includes corners that did not fit.
        """
        b = self._builder()
        image = read_grey(b, input)
        least = b.read_setting(threshold, "threshold", F32)
        require(isinstance(threshold, GCTensor) or 1 <= threshold <= 255, f"threshold is {threshold}; give 1 to 255")
        fill = fill_of(input, border_mode, constant_border_value)
        rim = _rim(border_mode, 4 if nonmax_suppression else 3)
        capacity = capacity_of(corners, KeyPoint, "corners")
        found = features.fast_corners(b, image, least, bool(nonmax_suppression), fill, rim, capacity)
        write_array(b, corners, found)
        write_numbers(b, num_corners, found.length)
        self._configure(b)


class GCHarrisCorners(IGCSimpleFunction):
    """Harris's corner detector, which lists the corners of a grey U8 or float image, the strongest first.

    Its scores are those of OpenCV's `cornerHarris`. At most 131,072 candidates may pass the threshold.
    """

    def configure(
        self,
        input: GCTensor,
        threshold: Setting,
        min_dist: Setting,
        sensitivity: Setting,
        gradient_size: int,
        block_size: int,
        corners: Array,
        border_mode: BorderMode,
        constant_border_value: float = 0,
        use_fp16: bool = False,
    ) -> None:
        """Set the image and the detector.

        Corners score above `threshold` and are at least `min_dist` pixels apart. `sensitivity` is Harris's k. Each of
        the three is a number or a `GCTensor`. `gradient_size` and `block_size` are 3, 5 or 7. `corners` is an array of
        `KeyPoint`, and `use_fp16` must stay False.
        """
        b = self._builder()
        image = read_grey(b, input, types=(*BYTES, *FLOATS))
        require(not use_fp16, "scores are too small for F16; leave use_fp16 out")
        least = b.read_setting(threshold, "threshold", F32)
        weight = b.read_setting(sensitivity, "sensitivity", F32)
        sizes = _window_size(gradient_size, "gradient_size"), _window_size(block_size, "block_size")
        fill = fill_of(input, border_mode, constant_border_value)
        peaks = features.harris_peaks(b, image, least, weight, sizes, fill, _rim(border_mode, sum(sizes) // 2))
        capacity_of(corners, KeyPoint, "corners")

        scores, count, distance = (GCTensor(input.scheduler) for _ in range(3))
        write_numbers(b, scores, peaks)
        write_numbers(b, count, b.reduce("sum", peaks, [0, 1], keep=False, term=lambda x: x.cast(BOOL).cast(I32)))
        write_numbers(b, distance, b.read_setting(min_dist, "min_dist", F32))
        self._configure(b)
        self._scores = scores
        self._count = count
        self._distance = distance
        self._corners = corners
        self._selections: dict[int, _Selection] = {}  # by the number of candidates that each has room for

    @property
    def kernels(self) -> list[GCKernel]:
        """The kernels that score the pixels, and those that have selected corners so far."""
        return super().kernels + [kernel for each in self._selections.values() for kernel in each.kernels]

    def run(self) -> None:
        """Replace the contents of `corners`. The call waits for the GPU once, to learn how many candidates to sort."""
        super().run()
        count = int(self._count.numpy())
        if count > MAX_BOXES:
            raise UnsupportedError(f"{count:,} corners pass, beyond the limit of {MAX_BOXES:,}; raise the threshold")
        room = next_power_of_two(max(count, _LEAST_CANDIDATES))
        if room not in self._selections:
            selection = _Selection()
            selection.configure(self._scores, room, self._distance, self._corners)
            self._selections[room] = selection
        self._selections[room].run()


class _Selection(IGCSimpleFunction):
    """The second half of `GCHarrisCorners`, which picks the corners from a bounded number of `candidates`."""

    def configure(self, scores: GCTensor, candidates: int, distance: GCTensor, corners: Array) -> None:
        b = self._builder()
        values, least = b.read(scores, "scores").tensor, b.read(distance, "min_dist").tensor
        write_array(b, corners, features.strongest_apart(b, values, candidates, least, corners.max_num_values()))
        self._configure(b)


class GCOpticalFlow(IGCSimpleFunction):
    """Lucas-Kanade optical flow, which follows points from one pyramid of grey U8 images to another.

    Unlike in ACL, results lie between pixels. They are within 0.002 pixel of OpenCV's `calcOpticalFlowPyrLK`.
    """

    def configure(
        self,
        old_pyramid: Pyramid,
        new_pyramid: Pyramid,
        old_points: Array,
        new_points_estimates: Array | None,
        new_points: Array,
        termination: Termination,
        epsilon: Setting,
        num_iterations: int,
        window_dimension: int,
        use_initial_estimate: bool,
        border_mode: BorderMode,
        constant_border_value: float = 0,
    ) -> None:
        """Set the pyramids, the arrays of `KeyPoint` and the search.

        `new_points` gets each of `old_points` in its new place, with `tracking_status` 0 if it is lost. A point whose
        status is 0 already is not followed. With `use_initial_estimate`, the search starts at `new_points_estimates`.

        As `termination` says, the search ends after `num_iterations` steps (at most 1,000), or once a step's squared
        length is within `epsilon`, which is thus the square of OpenCV's. `window_dimension` is 3 to 41 pixels.
        """
        b = self._builder()
        old = _read_levels(b, old_pyramid, "old_pyramid")
        new = _read_levels(b, new_pyramid, "new_pyramid")
        require([x.shape for x in old] == [x.shape for x in new], "the pyramids differ; give both one PyramidInfo")
        require(
            3 <= require_whole(window_dimension, "window_dimension") <= MAX_WINDOW,
            f"window_dimension must be 3 to {MAX_WINDOW}",
        )
        require_kind(termination, Termination, "termination")
        steps = MAX_STEPS if termination is Termination.TERM_CRITERIA_EPSILON else num_iterations
        require(require_whole(steps, "num_iterations") <= MAX_STEPS, f"num_iterations can be at most {MAX_STEPS}")
        least_step = -1 if termination is Termination.TERM_CRITERIA_ITERATIONS else epsilon
        search = flow.Tracking(
            window_dimension,
            b.read_setting(least_step, "epsilon", F32),
            b.read_setting(steps, "num_iterations", F32),
            fill_of(old_pyramid.get_pyramid_level(0), border_mode, constant_border_value),
        )

        points = read_array(b, old_points, KeyPoint, "old_points")
        estimates = points
        if use_initial_estimate:
            estimates = read_array(b, new_points_estimates, KeyPoint, "new_points_estimates")
        held = points.rows.shape[0]
        capacity = capacity_of(new_points, KeyPoint, "new_points")
        require(estimates.rows.shape[0] >= held, f"new_points_estimates needs room for the {held} of old_points")
        rows = flow.follow(b, old, new, points, b.slice(estimates.rows, {0: slice(held)}), search)
        count = b.map(lambda count: count.apply("min", held), points.length)
        write_array(b, new_points, Listed(b.pad(rows, [0, 0], [capacity - held, 0]), count))
        self._configure(b)


def _read_levels(b: FunctionBuilder, pyramid: Pyramid, name: str) -> list[Tensor]:
    """Return a pyramid's levels, each of shape (height, width)."""
    levels = require_kind(pyramid, Pyramid, name).tensors()
    return [b.squeeze(read_grey(b, level, f"level {index} of {name}"), [2]) for index, level in enumerate(levels)]


def _window_size(size: int, name: str) -> int:
    require(size in (3, 5, 7), f"{name} is {size!r}; give 3, 5 or 7")
    return int(size)


def _rim(border_mode: BorderMode, reach: int) -> int:
    """Return the width of the rim in which nothing is found, because it would depend on an undefined border."""
    return reach if border_mode is BorderMode.UNDEFINED else 0
