"""Colour formats and channels. An image is a `GCTensor` or a `MultiImage`."""

from typing import Any, NamedTuple

from ...acl.vision_info import Channel
from ...compiler.nodes import Tensor
from ...core.errors import require
from ...core.pictures import YUV_NAMES, Yuv
from ...core.types import Shape, require_kind, round_up
from ...layers.vision import colour
from ...layers.vision.colour import HALF_SIZE, HALF_WIDTH, Planes
from ...runtime.data_types import DataType, Format
from ...runtime.tensor import GCTensor
from ...runtime.tensor_info import TensorInfo
from ..arguments import ANY, PACKINGS, result_info, tensor_of
from ..builder import FunctionBuilder
from ..function import IGCSimpleFunction
from .containers import MultiImage
from .images import BYTES, read_grey, read_image, read_samples

Image = GCTensor | MultiImage


class _Planar(NamedTuple):
    """A YUV format of several planes. Along each axis, a sample of chroma covers `1 << chroma_shift` pixels."""

    chroma_shift: Shape
    channels: list[list[int]]  # which of Y, U and V each plane has


_RGB = (Format.RGB888, Format.RGBA8888)
_PLANAR = {
    Format.NV12: _Planar(HALF_SIZE, [[0], [1, 2]]),
    Format.NV21: _Planar(HALF_SIZE, [[0], [2, 1]]),
    Format.IYUV: _Planar(HALF_SIZE, [[0], [1], [2]]),
    Format.YUV444: _Planar((0, 0), [[0], [1], [2]]),
}
_COLOUR_FORMATS = (Format.U8, *_RGB, *PACKINGS, *_PLANAR)


class GCColorConvert(IGCSimpleFunction):
    """A function that converts an image of bytes between any two colour formats.

    The formats are grey (U8), RGB888, RGBA8888, YUYV422, UYVY422, NV12, NV21, IYUV and YUV444. The last four are a
    `MultiImage`. A grey pixel stays itself. Results are truncated, so with `"bt601"` OpenCV's `cvtColor` from 4:2:0 and
    4:2:2 is equal or one higher.
    """

    def configure(self, input: Image, output: Image, yuv: str = "bt709-full") -> None:
        """Set the images.

        An output with no format becomes RGB888. `yuv` is `"bt601"` or `"bt709"`, in the limited range, or either with
        `"-full"`.
        """
        b = self._builder()
        require(yuv in YUV_NAMES, f"yuv is {yuv!r}; choose from {', '.join(YUV_NAMES)}")
        picture = _read_planes(b, input)
        format, tensors = _parts(output, "output")
        if format is Format.UNKNOWN:
            require(_parts(input, "input")[0] is not Format.RGB888, "say the output's format: info().set_format()")
            format = Format.RGB888
        _require_colours(format, "the output")
        size = _size_of(tensors[0], picture.size, is_even=picture.chroma_shift != (0, 0) or format not in _RGB)

        def to_yuv(channels: list[int], shift: Shape, standard: str = yuv) -> Tensor:
            return colour.to_yuv(b, picture, size, channels, shift if channels != [0] else (0, 0), Yuv.named(standard))

        if format in _RGB:
            parts = [colour.to_rgb(b, picture, (*size, format.channels), Yuv.named(yuv))]
        elif format in PACKINGS:
            require(size[1] % 2 == 0, f"{format.name} needs an even width, not {size[1]}")
            luma = b.squeeze(to_yuv([0], HALF_WIDTH), [2])
            parts = [colour.packed(b, luma, to_yuv([1, 2], HALF_WIDTH), PACKINGS[format])]
        elif format is Format.U8:
            parts = [to_yuv([0], (0, 0), yuv.removesuffix("-full") + "-full")]
        else:
            shift, planes = _PLANAR[format]
            parts = [to_yuv(channels, shift) for channels in planes]
        _write_parts(b, format, tensors, parts)
        self._configure(b)


class GCChannelExtract(IGCSimpleFunction):
    """A function that takes one channel of an image, at that channel's own size.

    It takes the formats of `GCColorConvert`, and an interleaved image of any type.
    """

    def configure(self, input: Image, channel: Channel, output: GCTensor) -> None:
        """Set the images and the channel. `C0` to `C3` count the channels, whatever they mean."""
        b = self._builder()
        format, (first, *_) = _parts(input, "input")
        is_numbered = require_kind(channel, Channel, "channel").name.startswith("C")
        if format in PACKINGS or format in _PLANAR:
            names, planes = ["Y", "U", "V"], _read_planes(b, input).planes
        else:
            planes = colour.channels_of(b, read_image(b, first, types=ANY))
            names = ["U", "V"] if format is Format.UV88 else ["R", "G", "B", "A"][: len(planes)]
        names = [f"C{index}" for index in range(len(planes))] if is_numbered else names
        require(channel.name in names, f"the image has no channel {channel.name}; choose from {', '.join(names)}")
        b.write(output, result_info(output, first.info()), planes[names.index(channel.name)])
        self._configure(b)


class GCChannelCombine(IGCSimpleFunction):
    """A function that makes an image from its channels, as the inverse of `GCChannelExtract`.

    It gives the colour formats of `GCColorConvert`, and an interleaved image of any type.
    """

    def configure(
        self, plane0: GCTensor, plane1: GCTensor, plane2: GCTensor, plane3: Any = None, output: Any = None
    ) -> None:
        """Set the planes, as R, G, B and A or as Y, U and V, and the output. `plane3` may be None or left out."""
        b = self._builder()
        if output is None:
            plane3, output = None, plane3
        given = [plane for plane in (plane0, plane1, plane2, plane3) if plane is not None]
        format, tensors = _parts(output, "output")
        is_yuv = format in PACKINGS or format in _PLANAR
        types = BYTES if is_yuv or format in _RGB else [tensor_of(plane0, "plane0").info().data_type()]
        planes = [b.squeeze(read_grey(b, plane, f"plane{i}", types), [2]) for i, plane in enumerate(given)]
        _require_planes(format, planes)
        if format in PACKINGS:
            parts = [colour.packed(b, planes[0], colour.interleaved(b, planes[1:]), PACKINGS[format])]
        elif format in _PLANAR:
            parts = [colour.interleaved(b, [planes[i] for i in channels]) for channels in _PLANAR[format].channels]
        else:
            parts = [colour.interleaved(b, planes)]
        _write_parts(b, format, tensors, parts, plane0.info().data_type())
        self._configure(b)


def _require_planes(format: Format, planes: list[Tensor]) -> None:
    """Raise unless the planes are as many, and as large, as an image of `format` has them."""
    shift: Shape = (0, 0)
    count = format.channels if format in _RGB else len(planes)
    if format in PACKINGS:
        shift, count = HALF_WIDTH, 3
    elif format in _PLANAR:
        shift, count = _PLANAR[format].chroma_shift, 3
    require(len(planes) == count, f"{format.name} takes {count} planes, not {len(planes)}")

    chroma_size = tuple(side / (1 << step) for side, step in zip(planes[0].shape, shift))
    remedy = "make them equal"
    if any(shift):
        remedy = f"chroma must be half of the first along each axis that {format.name} subsamples"
    require(
        all(plane.shape == chroma_size for plane in planes[1:]),
        f"the planes have the shapes {[plane.shape for plane in planes]}; {remedy}",
    )


def _parts(image: Any, name: str) -> tuple[Format, list[GCTensor]]:
    if isinstance(image, MultiImage):
        return image.format, image.tensors()
    return tensor_of(image, name).info().format(), [image]


def _require_colours(format: Format, name: str) -> None:
    names = ", ".join(each.name for each in _COLOUR_FORMATS)
    require(format in _COLOUR_FORMATS, f"{name} is {format.name}; its format must be one of {names}")


def _read_planes(b: FunctionBuilder, input: Image) -> Planes:
    format, tensors = _parts(input, "input")
    images = [read_samples(b, tensor, f"input plane {index}", BYTES) for index, tensor in enumerate(tensors)]
    _require_colours(format, "the input")
    if format in PACKINGS:
        require(images[0].shape[1] % 2 == 0, f"{format.name} needs an even width, not {images[0].shape[1]}")
        return colour.unpacked(b, images[0], PACKINGS[format])
    planes = [plane for image in images for plane in colour.channels_of(b, image)]
    if format not in _PLANAR:
        require(len(planes) != 2, "the input has two channels; say which format it is, with info().set_format()")
        return Planes(planes)
    shift, groups = _PLANAR[format]
    order = [channel for group in groups for channel in group]
    return Planes([planes[order.index(channel)] for channel in range(3)], True, shift)


def _size_of(output: GCTensor, size: Shape, is_even: bool) -> Shape:
    """Return the output's own size if it differs from `size` only by a subsampled format's rounding, or else `size`."""
    own = output.shape[:2] if output.info().has_shape and len(output.shape) > 1 else size
    rounded = [[round_up(side, 2) for side in each] for each in (own, size)]
    return own if is_even and rounded[0] == rounded[1] else size


def _write_parts(
    b: FunctionBuilder, format: Format, tensors: list[GCTensor], parts: list[Tensor], data_type: DataType = DataType.U8
) -> None:
    for tensor, part in zip(tensors, parts):
        result = result_info(tensor, TensorInfo(), data_type)
        if format.channels > 1:
            result.set_format(format)
        is_flat = part.shape[2] == 1 and not (tensor.info().has_shape and len(tensor.shape) == 3)
        b.write(tensor, result, b.squeeze(part, [2]) if is_flat else part)
