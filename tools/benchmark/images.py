"""Work on a 1080p photo: image functions on the device, and a camera's frame through a network."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx.parser
import skimage.data
import skimage.transform

import gcrt
from gcrt import BorderMode, Format, GCTensor, InterpolationPolicy

WIDTH, HEIGHT = 1920, 1080
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_EDGE, _BILINEAR = BorderMode.REPLICATE, InterpolationPolicy.BILINEAR
_TURN = np.vstack([cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 10, 1.1), [2e-5, 1e-5, 1]])
_WARPING = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
_REPLICATE = {"borderType": cv2.BORDER_REPLICATE}
_HOG = gcrt.HOGInfo(8, 16, (64, 128), 8, 9)


class Job(NamedTuple):
    """An image function and its counterpart in OpenCV. Their results are compared only if the job `agrees`."""

    kind: type
    arguments: Callable[[GCTensor, GCTensor], tuple]  # makes the arguments of `configure` from the two tensors
    opencv: Callable[[np.ndarray], np.ndarray]
    source: str = "grey"
    result: Format | None = None
    agrees: bool = True
    formula: Callable[[np.ndarray], np.ndarray] | None = None  # the reference, if OpenCV 4 is too coarse to be one

    @property
    def is_local(self) -> bool:
        """Whether each pixel comes from a few others, so that a plain copy shows the best possible time."""
        return self.agrees and self.kind is not gcrt.GCHistogram


@functools.cache
def photo(format: str) -> np.ndarray:
    rgb = np.tile(skimage.data.astronaut(), (3, 4, 1))[:HEIGHT, :WIDTH].copy()
    if format != "nv12":
        codes = {"grey": cv2.COLOR_RGB2GRAY, "yuyv": cv2.COLOR_RGB2YUV_YUY2}
        return cv2.cvtColor(rgb, codes[format]) if format in codes else rgb
    luma, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), [HEIGHT])
    return np.vstack([luma, chroma.reshape(2, -1).T.reshape(-1, WIDTH)])


def _filter(kind: type, opencv: Callable) -> Job:
    return Job(kind, lambda x, y: (x, y, _EDGE), opencv)


def _conversion(source: str, result: Format, code: int) -> Job:
    return Job(gcrt.GCColorConvert, lambda x, y: (x, y, "bt601"), lambda x: cv2.cvtColor(x, code), source, result)


def _warped(matrix: np.ndarray, image: np.ndarray) -> np.ndarray:
    return skimage.transform.warp(image, matrix, order=1, mode="edge", preserve_range=True).round()


def _hog_model() -> gcrt.HOG:
    hog = gcrt.HOG()
    hog.init(_HOG)
    return hog


def _opencv_hog(image: np.ndarray) -> np.ndarray:
    """Use one window over the whole image, so that each block is computed once, as in gcrt."""
    return cv2.HOGDescriptor((WIDTH, HEIGHT), (16, 16), (8, 8), (8, 8), 9).compute(image)


JOBS = {
    "Gaussian 3×3": _filter(gcrt.GCGaussian3x3, lambda x: cv2.GaussianBlur(x, (3, 3), 0, **_REPLICATE)),
    "Box 3×3": _filter(gcrt.GCBox3x3, lambda x: cv2.blur(x, (3, 3), **_REPLICATE)),
    "Median 3×3": _filter(gcrt.GCMedian3x3, lambda x: cv2.medianBlur(x, 3)),
    "Dilate": _filter(gcrt.GCDilate, lambda x: cv2.dilate(x, None)),
    "Convolution 3×3": Job(
        gcrt.GCConvolution3x3,
        lambda x, y: (x, y, np.tri(3), 0, _EDGE),
        lambda x: cv2.filter2D(x, -1, np.tri(3) / 6, **_REPLICATE),
    ),
    "Sobel 3×3": Job(
        gcrt.GCSobel3x3, lambda x, y: (x, y, None, _EDGE), lambda x: cv2.Sobel(x, cv2.CV_16S, 1, 0, **_REPLICATE)
    ),
    "Affine warp": Job(
        gcrt.GCWarpAffine,
        lambda x, y: (x, y, _TURN[:2], _BILINEAR, _EDGE),
        lambda x: cv2.warpAffine(x, _TURN[:2], (WIDTH, HEIGHT), **_WARPING),
        formula=functools.partial(_warped, np.vstack([_TURN[:2], [0, 0, 1]])),
    ),
    "Perspective warp": Job(
        gcrt.GCWarpPerspective,
        lambda x, y: (x, y, _TURN.T.ravel(), _BILINEAR, _EDGE),
        lambda x: cv2.warpPerspective(x, _TURN, (WIDTH, HEIGHT), **_WARPING),
        formula=functools.partial(_warped, _TURN),
    ),
    "NV12 to RGB": _conversion("nv12", Format.RGB888, cv2.COLOR_YUV2RGB_NV12),
    "YUYV to RGB": _conversion("yuyv", Format.RGB888, cv2.COLOR_YUV2RGB_YUY2),
    "RGB to grey": _conversion("rgb", Format.U8, cv2.COLOR_RGB2GRAY),
    "Canny": Job(
        gcrt.GCCannyEdge, lambda x, y: (x, y, 150, 50, 3, 1, _EDGE), lambda x: cv2.Canny(x, 50, 150), agrees=False
    ),
    "HOG descriptor": Job(gcrt.GCHOGDescriptor, lambda x, y: (x, y, _hog_model(), _EDGE), _opencv_hog, agrees=False),
    "Histogram": Job(gcrt.GCHistogram, lambda x, y: (x, y), lambda x: cv2.calcHist([x], [0], None, [256], (0, 256))),
}


def configured(name: str) -> tuple[gcrt.IGCSimpleFunction, GCTensor]:
    job = JOBS[name]
    if job.source == "nv12":
        source = gcrt.MultiImage()
        source.init(WIDTH, HEIGHT, Format.NV12)
        for plane, values in zip(source.tensors(), np.split(photo("nv12"), [HEIGHT])):
            plane.write(values.reshape(plane.shape))
    else:
        source = GCTensor.from_numpy(photo(job.source), format=Format.YUYV422 if job.source == "yuyv" else None)
    output = gcrt.Distribution1D(256, 0, 256) if job.kind is gcrt.GCHistogram else GCTensor()
    if job.result:
        output.info().set_format(job.result)
    function = job.kind()
    function.configure(*job.arguments(source, output))
    return function, output


def plain_copy(name: str) -> gcrt.IGCSimpleFunction:
    """A kernel that reads and writes, in all, as many bytes as the function does."""
    job = JOBS[name]
    source = photo(job.source)
    words = np.zeros((source.nbytes + job.opencv(source).nbytes) // 8, np.int32)
    function = gcrt.GCReshapeLayer()
    function.configure(GCTensor.from_numpy(words), GCTensor.from_numpy(words))
    return function


def identity() -> bytes:
    graph = "g (float[1,3,224,224] x) => (float[1,3,224,224] y) { y = Identity(x) }"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}').SerializeToString()


def camera(runtime: str, model: Path | bytes) -> Callable[[], np.ndarray]:
    """Return a call that takes an NV12 frame from the host to the scores of a network whose input is 224 x 224."""
    frame = photo("nv12")
    if runtime == "gcrt":
        whole = gcrt.load(model, image=gcrt.ImageInput("nv12", mean=MEAN, std=STD))
        return lambda: next(iter(whole.run(frame).values()))
    network = gcrt.load(model)
    centres, factors = (np.float32(each)[:, None, None] for each in (np.multiply(MEAN, 255), 1 / np.multiply(STD, 255)))

    def run() -> np.ndarray:
        small = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (224, 224))
        planes = np.array(cv2.split(small), np.float32)
        planes -= centres
        planes *= factors
        return next(iter(network.run(planes[None]).values()))

    return run
