"""The translator of the custom operator that ends TensorFlow's SSD and EfficientDet detectors."""

from typing import NamedTuple

import numpy as np

from ...compiler.nodes import Tensor, constant
from ...compiler.ops.detection import HeapSelect, Suppress
from ...core.errors import require
from ...core.formula import Formula
from ...core.types import F32
from .builder import TFLiteBuilder
from .custom import read_settings
from .registry import Translators

translates = Translators()


class _Settings(NamedTuple):
    """The operator's options, named as in the file."""

    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: bool = False


@translates("TFLite_Detection_PostProcess")
def detect(
    b: TFLiteBuilder, offsets: Tensor, predictions: Tensor, anchors: Tensor, *, custom_options: bytes
) -> list[Tensor]:
    """TensorFlow's custom operator. Places without a detection hold zeros. Tied classes come as in LiteRT for Linux."""
    settings = read_settings(_Settings, custom_options)
    require(
        offsets.rank == predictions.rank == 3
        and offsets.shape[0] == predictions.shape[0] == 1
        and offsets.shape[2] >= 4
        and anchors.shape == (offsets.shape[1], 4)
        and 0 < settings.num_classes <= predictions.shape[2],
        f"offsets {offsets.shape}, scores {predictions.shape} and anchors {anchors.shape} do not describe one image "
        f"with {settings.num_classes} classes",
    )
    require(min(settings.max_detections, settings.max_classes_per_detection) > 0, f"nothing to detect with {settings}")
    boxes = _corners(b, b.squeeze(offsets, [0]), anchors, settings)
    scores = b.slice(b.squeeze(predictions, [0]), {1: slice(-settings.num_classes, None)})  # less the background
    picks, classes, best = (_by_class if settings.use_regular_nms else _by_box)(b, boxes, scores, settings)

    def is_found(pick: Formula) -> Formula:
        return Formula.constant(0, pick.dtype).apply("less_equal", pick)

    def listed(values: Tensor, *item: int) -> Tensor:
        values = b.map(lambda value, pick: value.cast(F32).apply("select", 0, is_found(pick)), values, places)
        if not settings.use_regular_nms:  # a box has a place for each class asked for, even if the model has fewer
            values = b.pad(values, [0, 0, 0], [0, settings.max_classes_per_detection - values.shape[1], 0])
        values = b.reshape(values, (1, -1, *item))
        missing = settings.max_detections * settings.max_classes_per_detection - values.shape[1]
        return b.pad(values, [0] * values.rank, [0, missing, *(0 for _ in item)])

    places = b.reshape(picks, (-1, 1, 1))
    chosen = b.expand(b.unsqueeze(b.gather(boxes, picks), [1]), (*classes.shape, 1))
    count = b.reduce("sum", picks, [0], term=lambda pick: is_found(pick).cast(F32))
    return [listed(chosen, 4), listed(b.unsqueeze(classes, [2])), listed(b.unsqueeze(best, [2])), count]


def _corners(b: TFLiteBuilder, offsets: Tensor, anchors: Tensor, settings: _Settings) -> Tensor:
    """Decode the boxes. Offsets and anchors are rows of (y, x, height, width); `side` tells the two corners apart."""

    def pair(x: Tensor, start: int) -> Tensor:
        return b.unsqueeze(b.slice(x, {1: slice(start, start + 2)}), [1])

    def corner(shift: Formula, growth: Formula, centre: Formula, size: Formula, *constants: Formula) -> Formula:
        shift_scale, growth_scale, side = constants
        return (shift / shift_scale + side * (growth / growth_scale).apply("exp")) * size + centre

    numbers = ([settings.y_scale, settings.x_scale], [settings.h_scale, settings.w_scale], [[-0.5], [0.5]])
    pairs = (pair(x, start) for x in (offsets, anchors) for start in (0, 2))
    return b.reshape(b.map(corner, *pairs, *(constant(n, F32) for n in numbers)), (-1, 4))


def _picks(b: TFLiteBuilder, boxes: Tensor, scores: Tensor, count: int, settings: _Settings) -> Tensor:
    op = Suppress(count, settings.nms_score_threshold, settings.nms_iou_threshold)
    return b.add(op, boxes, b.transpose(scores, (1, 0)))


def _by_box(b: TFLiteBuilder, boxes: Tensor, scores: Tensor, settings: _Settings) -> tuple[Tensor, Tensor, Tensor]:
    """Let each box compete with its best score. Return the picks (D,), and their classes and scores (D, k)."""
    picks = b.squeeze(_picks(b, boxes, b.reduce("max", scores, [1]), settings.max_detections, settings), [0])
    picked = b.gather(scores, picks)
    count = min(settings.max_classes_per_detection, settings.num_classes)
    if count == 1:
        best, classes = b.top_k(picked, 1)
        return picks, classes, best
    classes = b.add(HeapSelect(count), picked)
    return picks, classes, b.gather_elements(picked, classes, 1)


def _by_class(b: TFLiteBuilder, boxes: Tensor, scores: Tensor, settings: _Settings) -> tuple[Tensor, Tensor, Tensor]:
    """Let each class pick on its own, and keep the best of all those picks. Return what `_by_box` does."""
    each = min(settings.detections_per_class, settings.max_detections)
    require(each > 0, f"nothing to detect with {settings}")
    picks = _picks(b, boxes, scores, each, settings)
    picked = b.gather(b.transpose(scores, (1, 0)), picks, 1, 1)

    def unless_missing(score: Formula, pick: Formula) -> Formula:
        return Formula.constant(-np.inf).apply("select", score, pick.apply("less", 0))

    picked = b.map(unless_missing, picked, picks)
    best, places = b.top_k(b.reshape(picked, [-1]), min(settings.max_detections, picks.spec.size))
    classes = b.map(lambda place: place.cast(picks.dtype) / each, places)
    return b.gather(b.reshape(picks, [-1]), places), b.unsqueeze(classes, [1]), b.unsqueeze(best, [1])
