"""MediaPipe's custom operators, in their second version, with which a face mesh looks again at the eyes and lips.

A matrix is (1, 4, 4), and maps a crop's (x, y, 0, 1) to the whole picture.
"""

from typing import NamedTuple

import numpy as np

from ...compiler import ops
from ...compiler.nodes import Tensor, constant
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32, I32
from .builder import TFLiteBuilder
from .custom import read_settings
from .registry import Translators

translates = Translators()


class _Crop(NamedTuple):
    """The options of Landmarks2TransformMatrix, named as in the file."""

    subset_idxs: list[int]
    left_rotation_idx: int
    right_rotation_idx: int
    output_height: int
    output_width: int
    target_rotation_radians: float = 0.0
    scale_x: float = 1.0
    scale_y: float = 1.0
    multiplier: float = 1.0


class _Size(NamedTuple):
    """The options of TransformTensorBilinear, named as in the file."""

    output_height: int
    output_width: int


@translates("Landmarks2TransformMatrix")
def crop_around(b: TFLiteBuilder, landmarks: Tensor, *, custom_options: bytes) -> Tensor:
    """MediaPipe's custom operator."""
    crop = read_settings(_Crop, custom_options)
    require(crop.subset_idxs and min(crop.output_width, crop.output_height) > 0, "the crop is empty")
    points = b.map(lambda x: x * (crop.multiplier or 1), b.slice(b.reshape(landmarks, (-1, 3)), {1: slice(2)}))
    left, right = (b.gather(points, constant(i, I32)) for i in (crop.left_rotation_idx, crop.right_rotation_idx))
    run, rise = b.split(b.apply("sub", right, left), 0, [1, 1])

    def entry(rise: Formula, run: Formula, of_cosine: Formula, of_sine: Formula) -> Formula:
        angle = rise.apply("atan2", run) - crop.target_rotation_radians
        return angle.apply("cos") * of_cosine + angle.apply("sin") * of_sine

    turn = b.map(entry, rise, run, constant(np.eye(2), F32), constant([[0, -1], [1, 0]], F32))
    level = b.matmul(b.gather(points, constant(crop.subset_idxs, I32)), turn)
    low, high = b.reduce("min", level, [0]), b.reduce("max", level, [0])
    size = np.array([crop.output_width, crop.output_height])
    extent = b.map(
        lambda low, high, factor: (high - low) * factor, low, high, constant([crop.scale_x, crop.scale_y], F32)
    )
    corner = b.map(lambda low, high, extent: (low + high - extent) / 2, low, high, extent)
    linear = b.map(lambda turn, extent, size: turn * extent / size, turn, extent, constant(size, F32))
    rows = b.concat([linear, b.full((2, 1), 0, F32), b.matmul(turn, b.reshape(corner, (2, 1)))], 1)
    return b.unsqueeze(b.concat([rows, constant(np.eye(4)[2:], F32)], 0), [0])


@translates("TransformTensorBilinear")
def cropped(b: TFLiteBuilder, x: Tensor, matrix: Tensor, *, custom_options: bytes) -> Tensor:
    """MediaPipe's custom operator."""
    height, width = read_settings(_Size, custom_options)
    require(x.rank == 4 and min(height, width) > 0, f"{x.shape} cannot be cropped to {height} x {width}")
    columns = b.expand(b.reshape(b.iota(width, F32), (1, 1, width, 1)), (1, height, width, 1))
    rows = b.expand(b.reshape(b.iota(height, F32), (1, height, 1, 1)), (1, height, width, 1))
    centres = b.map(lambda place: place + 0.5, b.concat([columns, rows], 3))
    places = b.map(lambda place: place - 0.5, _moved(b, centres, matrix))

    def is_within(place: Formula, last: Formula) -> Formula:
        return place.apply("equal", place.clip(0, last))

    is_inside = b.reduce("min", b.map(is_within, places, b.sizes([x.shape[2] - 1, x.shape[1] - 1], F32)), [3])
    samples = b.add(ops.GridSample(2, "zeros", align_corners=None), b.move_axis(x, 3, 1), places)
    return b.map(lambda x, is_inside: x.apply("select", 0, is_inside), b.move_axis(samples, 1, 3), is_inside)


@translates("TransformLandmarks")
def moved_back(b: TFLiteBuilder, landmarks: Tensor, matrix: Tensor, *, custom_options: bytes = b"") -> Tensor:
    """MediaPipe's custom operator."""
    require(landmarks.rank and landmarks.shape[-1] in (2, 3), f"{landmarks.shape} are not points of 2 or 3 numbers")
    places, depths = b.split(landmarks, -1, [2, landmarks.shape[-1] - 2])
    return b.concat([_moved(b, places, matrix), depths], -1)


def _moved(b: TFLiteBuilder, points: Tensor, matrix: Tensor) -> Tensor:
    linear, _, shift = b.split(b.slice(b.reshape(matrix, (4, 4)), {0: slice(2)}), 1, [2, 1, 1])
    return b.apply("add", b.matmul(points, b.transpose(linear, (1, 0))), b.reshape(shift, [2]))
