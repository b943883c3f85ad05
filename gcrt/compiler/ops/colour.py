"""Operators that read a picture as planes of bytes (H, W). The second and third have one sample for several pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import require
from ...core.pictures import Yuv, samples
from ...core.types import F32, U8, Shape, Spec
from ...gl.limits import Device
from ...kernels.operand import Operand
from ...kernels.vision.colour import Sampling, convert_colours, sample_frame
from ...runtime.kernel import GCKernel
from ...runtime.storage import View
from .op import Example, Op, noise_bytes


def _whole_planes(planes: Sequence[np.ndarray], chroma_shift: Shape) -> np.ndarray:
    """Return the pixels (H, W, 4). A missing second or third plane repeats the last, and a fourth is 255."""
    y, x = np.indices(planes[0].shape)
    chroma = [plane[y >> chroma_shift[0], x >> chroma_shift[1]] for plane in planes[1:3]]
    channels = [planes[0], *chroma]
    while len(channels) < 3:
        channels.append(channels[-1])
    alpha = planes[3] if len(planes) > 3 else np.full(y.shape, 255)
    return np.stack([*channels, alpha], -1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Interleave(Op):
    """A conversion of planes to bytes (H, W, C), as in colour.comp. Shifts are (y, x); `matrix` is in millionths."""

    shape: Shape
    chroma_shift: Shape = (0, 0)
    out_shift: Shape = (0, 0)
    matrix: np.ndarray | None = None
    black: int = 0  # the least luma that goes into the matrix

    def infer(self, *planes: Spec) -> Spec:
        return Spec(self.shape, U8)

    def reference(self, *planes: np.ndarray) -> np.ndarray:
        pixels = _whole_planes(planes, self.chroma_shift)
        if self.matrix is not None:
            sums = np.maximum(pixels[..., :3], [self.black, 0, 0]) @ self.matrix[:, :3].T + self.matrix[:, 3]
            pixels[..., : len(self.matrix)] = np.clip(sums // 10**6, 0, 255)
        down, across = self.out_shift
        y, x = np.indices(self.shape[:2])
        rows = []  # the mean along a row is rounded, and that of the rows truncated
        for j in range(1 << down):
            total = sum(samples(pixels, (y << down) + j, (x << across) + i, None) for i in range(1 << across))
            rows.append((total + across) >> across)
        return (np.sum(rows, 0) >> down)[..., : self.shape[2]]

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return convert_colours(device, inputs, outputs[0], self.chroma_shift, self.out_shift, self.matrix, self.black)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        to_rgb, from_rgb = (np.rint(1e6 * matrix).astype(int) for matrix in Yuv.named("bt601")[:2])
        planes = list(noise_bytes(4, 5, 7))
        yield Example(cls((5, 7, 3), (1, 1), matrix=to_rgb, black=16), [planes[0], *noise_bytes(2, 3, 4)])
        yield Example(cls((3, 4, 2), out_shift=(1, 1), matrix=from_rgb[1:]), planes[:3])
        yield Example(cls((5, 7, 4)), planes)


@dataclass(frozen=True, eq=False)
class SampleFrame(Op):
    """The sampling of regions (N, 2, 3) from planes, as in frame.comp. It gives whole floats (N, *size, channels)."""

    size: Shape
    channels: int
    chroma_shift: Shape
    sampling: Sampling

    def infer(self, regions: Spec, *planes: Spec) -> Spec:
        return Spec((regions.shape[0], *self.size, self.channels), F32)

    def reference(self, regions: np.ndarray, *planes: np.ndarray) -> np.ndarray:
        require(np.isfinite(regions).all(), "a region is not finite")
        colours = _whole_planes(planes, self.chroma_shift)[..., :3]
        if yuv := self.sampling.yuv:
            rgb = np.maximum(colours, [yuv.black, 0, 0]) @ yuv.to_rgb[:, :3].T + yuv.to_rgb[:, 3]
            colours = _rounded(np.clip(rgb[..., ::-1] if self.sampling.is_bgr else rgb, 0, 255))
        if self.channels == 1:
            colours = (colours @ [[19595], [38470], [7471]] + 32768) // 65536  # BT.601's luma, in 65536ths
        return np.array([self._picture(colours, region.astype(np.float64)) for region in regions])

    def _picture(self, colours: np.ndarray, region: np.ndarray) -> np.ndarray:
        antialias, blends = self.sampling.antialias, self.sampling.blends
        fill = np.array(self.sampling.fill[: self.channels])
        y, x = np.indices(tuple(map(int, self.size)))
        centres = np.einsum("rc,chw->rhw", region, [x, y, np.ones_like(x)])
        reaches = np.maximum(np.hypot(region[:, 0], region[:, 1]), 1) if antialias else np.ones(2)

        def taps(axis: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            """Yield the place of each tap, whether that is inside the picture, and its weight."""
            for step in range(int(np.ceil(2 * reaches[axis]))):
                place = np.floor(centres[axis] - reaches[axis]).astype(int) + 1 + step
                is_inside = (place >= 0) & (place < colours.shape[1 - axis])
                weight = np.maximum(1 - abs(place - centres[axis]) / reaches[axis], 0) * (is_inside | blends)
                yield place, is_inside[..., None], weight[..., None]

        def mean(pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
            total = np.sum([weight * value for weight, value in pairs], 0)
            return total / np.maximum(sum(weight for weight, _ in pairs), 1e-9)

        rows = []
        for j, is_row, v in taps(1):
            row = mean([(u, np.where(is_row & is_in, samples(colours, j, i, None), fill)) for i, is_in, u in taps(0)])
            rows.append((v, _rounded(row) if antialias else row))
        margins = reaches if blends else (0.5, 0.5)
        is_seen = [(at > -far) & (at < n - 1 + far) for at, far, n in zip(centres, margins, colours.shape[1::-1])]
        return np.where((is_seen[0] & is_seen[1])[..., None], _rounded(mean(rows)), fill)

    def sliced_axis(self, inputs: Sequence[Spec], sliced: Sequence[int | None], output: Spec) -> int | None:
        return 3

    def lower(self, device: Device, inputs: Sequence[View], outputs: Sequence[Operand]) -> list[GCKernel]:
        return sample_frame(device, inputs[1:], inputs[0], outputs[0], self.chroma_shift, self.sampling)

    @classmethod
    def examples(cls) -> Iterator[Example]:
        regions = np.array([[[1.5, 0.25, -1], [-0.25, 1.25, 0.5]], [[0.5, 0, 2], [0, 0.5, 1]]], F32)
        from_yuv = Sampling(Yuv.named("bt709"), False, True, (1, 2, 3))
        yield Example(cls((4, 5), 3, (1, 1), from_yuv), [regions, noise_bytes(6, 8), *noise_bytes(2, 3, 4)], [0, 2, 3])
        shrinking = np.array([[[2, 0, 0.5], [0, 4, -2.5]]], F32)
        yield Example(
            cls((4, 4), 1, (0, 0), Sampling(None, True, False, (9, 9, 9))), [shrinking, noise_bytes(8, 8)], [0]
        )


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5001)
