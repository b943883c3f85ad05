"""What lies beyond an image's edges, and the colour standards."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

Fill = float | None  # the value beyond the edges; None repeats the nearest pixel

FrameFormat = Literal["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "i420", "yuyv", "uyvy"]
CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "yuyv": 2, "uyvy": 2}  # of the formats that have that axis

_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # their shares of the luma
YUV_NAMES = tuple(name + suffix for name in _RED_AND_BLUE for suffix in ("", "-full"))


class Yuv(NamedTuple):
    """A colour standard.

    Both matrices are (3, 4), and multiply three bytes and a 1. Their coefficients have four decimals, as ACL's do.
    `black` is the luma of black.
    """

    to_rgb: np.ndarray
    from_rgb: np.ndarray
    black: int

    @staticmethod
    def named(name: str) -> "Yuv":
        """Return the standard of one of YUV_NAMES. Without "-full", luma runs from 16 to 235 and chroma to 240."""
        red, blue = _RED_AND_BLUE[name.removesuffix("-full")]
        green = 1 - red - blue
        is_full = name.endswith("-full")
        spans = np.ones(3) if is_full else np.array([219, 224, 224]) / 255
        origin = np.array([0 if is_full else 16, 128, 128])

        luma = np.array([red, green, blue])
        u = round(0.5 / (1 - blue), 4) * ([0, 0, 1] - luma)
        v = round(0.5 / (1 - red), 4) * ([1, 0, 0] - luma)
        forward = spans[:, None] * [luma, u, v]
        rows = [
            [1, 0, 2 - 2 * red],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 - 2 * blue, 0],
        ]
        backward = np.round(np.round(rows, 4) / spans + 4e-7, 6)  # upwards, so that white stays 255
        return Yuv(np.c_[backward, -backward @ origin], np.c_[forward, origin], int(origin[0]))


def samples(image: np.ndarray, y: np.ndarray, x: np.ndarray, fill: Fill) -> np.ndarray:
    """The pixels of (H, W, ...) at whole positions, which may lie outside."""
    height, width = image.shape[:2]
    nearest = image[np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)]
    if fill is None:
        return nearest
    is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return np.where(is_inside.reshape(is_inside.shape + (1,) * (image.ndim - 2)), nearest, fill)


def shifted(image: np.ndarray, offset: Sequence[int], fill: Fill) -> np.ndarray:
    """Return, for each pixel, its neighbour at `offset` (y, x)."""
    down, across = offset
    y, x = np.mgrid[: image.shape[0], : image.shape[1]]
    return samples(image, y + down, x + across, fill)
