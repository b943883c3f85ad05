import pickle

import cv2
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from pictures import astronaut, picture
from PIL import Image

import gcrt
from gcrt import GCTensor, ImageInput, InvalidArgumentError

TO_RGB = {
    "rgb": None,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
    "gray": cv2.COLOR_GRAY2RGB,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
}
TURNED = np.float32([[1.25, 0.5, -3], [-0.5, 1.5, 8.25]])


def model_text(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}').SerializeToString()


def passing(shape="N,12,17,3", dtype="float", **options):
    """A model that gives back its input. Its values are pixels unless the options say otherwise."""
    options = {"scale": 255, **options} if dtype == "float" else options
    source = model_text(f"g ({dtype}[{shape}] x) => ({dtype}[{shape}] y) {{ y = Identity(x) }}")
    return gcrt.load(source, image=ImageInput(**options))


def frame_of(format, height, width):
    if format in ("nv12", "nv21", "i420"):
        return picture((height * 3 // 2, width))
    return picture((height, width), {"gray": 1, "yuyv": 2, "uyvy": 2}.get(format, len(format)))


def rgb_of(frame, format):
    return cv2.cvtColor(frame, TO_RGB[format]) if TO_RGB[format] is not None else frame


def assert_near(got, want, steps):
    assert got.shape == want.shape
    assert abs(got.astype(float) - want).max() <= steps


@pytest.mark.parametrize("format", TO_RGB)
def test_every_format_at_sizes_that_compile_nothing(format):
    model, scheduler, compiled = passing(format=format), gcrt.GCScheduler.get(), None
    for size in ((40, 62), (2, 2), (14, 10), (6, 34), (12, 18)):
        frame = frame_of(format, *size)
        want = cv2.resize(np.float32(rgb_of(frame, format)), (17, 12))
        assert_near(model.run(frame)["y"][0], want, 0.5 + (1 if "y" in format or format[0] in "ni" else 1e-3))
        compiled = compiled or scheduler.programs.compiled
    assert scheduler.programs.compiled == compiled


@pytest.mark.parametrize(
    ("yuv", "red"),
    [("bt601", (81, 90, 240)), ("bt709", (63, 102, 240)), ("bt601-full", (76, 85, 255)), ("bt709-full", (54, 99, 255))],
)
def test_each_standards_red(yuv, red):
    frame = np.uint8([[red[0]] * 2, [red[0]] * 2, red[1:]])
    assert_near(passing(format="nv12", yuv=yuv, bgr=True).run(frame)["y"][0, 0, 0], np.array([0, 0, 255]), 1)


def test_rows_with_a_stride_and_tensors():
    buffer = picture((21, 40), 3)
    model, frame = passing(), buffer[:, :33]
    want = model.run(frame.copy())["y"]
    part = gcrt.GCSubTensor(GCTensor.from_numpy(buffer), frame.shape, (0, 0, 0))
    for given in (frame, part, GCTensor.from_numpy(frame), {"x": frame}):
        np.testing.assert_array_equal(model.run(given)["y"], want)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(frame)["y"], want)
    assert_near(model.run(frame[:1, :1])["y"][0], np.broadcast_to(frame[:1, :1], (12, 17, 3)), 0)


def test_letterbox_and_crop():
    frame = astronaut()[:200, :400]
    boxed = passing("1,32,32,3", fit="letterbox", fill=(1, 2, 114)).run(frame)["y"][0]
    assert_near(boxed[8:24], cv2.resize(np.float32(frame), (32, 16)), 0.501)
    assert (np.delete(boxed, slice(8, 24), 0) == (1, 2, 114)).all()
    cropped = passing("1,32,32,3", fit="crop").run(frame)["y"][0]
    assert_near(cropped, cv2.resize(np.float32(frame[:, 100:300]), (32, 32)), 0.501)
    corners = ImageInput(fit="letterbox").region((200, 400), (32, 32)) @ [[-0.5, 31.5], [7.5, 23.5], [1, 1]]
    np.testing.assert_allclose(corners, [[-0.5, 399.5], [-0.5, 199.5]])


@pytest.mark.parametrize("size", [(60, 45), (700, 640), (5, 9)])
def test_antialiasing_is_pillows(size):
    want = Image.fromarray(astronaut()).resize(size[::-1], Image.Resampling.BILINEAR)
    got = passing("1,{},{},3".format(*size), antialias=True).run(astronaut())["y"][0]
    assert_near(got, np.asarray(want), 2)  # each of the two passes may round a tie the other way
    assert abs(got - want).mean() < 0.1


def test_regions_are_data():
    model, frame, programs = passing(fill=9), picture((30, 40), 3), gcrt.GCScheduler.get().programs
    regions = np.float32([np.add(TURNED, [[0, 0, 7 * k], [0, 0.125 * k, 0]]) for k in range(4)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    want = np.array(
        [cv2.warpAffine(np.float32(frame), m, (17, 12), flags=flags, borderValue=(9,) * 3) for m in regions]
    )
    whole = model.run(frame)["y"]
    assert_near(model.run(frame, region=regions[0])["y"], want[:1], 0.501)
    assert_near(model.run(frame, region=regions[:3])["y"], want[:3], 0.501)
    compiled = programs.compiled
    assert_near(model.submit(frame, region=regions).result()["y"], want, 0.501)
    assert_near(model.run(frame, region={"x": regions[3]}, on_device=True)["y"].numpy(), want[3:], 0.501)
    np.testing.assert_array_equal(model.run(frame)["y"], whole)
    assert programs.compiled == compiled
    assert model.run(frame, region=np.zeros((0, 2, 3)))["y"].shape == (0, 12, 17, 3)


def test_layouts_types_and_normalisation():
    frame, mean, std = picture((12, 17), 3), (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
    got = passing("1,3,H,W", scale=1, mean=mean, std=std, bgr=True).run(frame)["y"]
    np.testing.assert_allclose(got[0], ((frame[..., ::-1] / 255 - mean) / std).transpose(2, 0, 1), atol=1e-6)
    assert_near(passing("12,17", "uint8").run(frame)["y"], np.asarray(Image.fromarray(frame).convert("L")), 0)
    assert_near(passing("3,12,17", "int8").run(frame)["y"], frame.transpose(2, 0, 1) - 128.0, 0)


def test_one_of_several_inputs_before_a_convolution():
    source = model_text("""g (float[2,3,3,3] w, float[1,3,12,17] x) => (float[1,2,10,15] y) { y = Conv(x, w) }""")
    frame, weights = picture((12, 17), 3), np.random.default_rng(0).random((2, 3, 3, 3), np.float32)
    planar = np.float32(frame.transpose(2, 0, 1)[None] / 255)
    (want,) = onnxruntime.InferenceSession(source).run(None, {"w": weights, "x": planar})
    model = gcrt.load(source, image={"x": ImageInput()})
    np.testing.assert_allclose(model.run({"x": frame, "w": weights})["y"], want, rtol=1e-5)
    with pytest.raises(InvalidArgumentError, match="say which input"):
        gcrt.load(source, image=ImageInput())


@pytest.mark.parametrize(
    ("format", "shape", "region", "message"),
    [
        ("nv12", (8, 8), None, r"height \* 3 / 2"),
        ("nv12", (9, 7), None, "even"),
        ("yuyv", (4, 5, 2), None, "even width"),
        ("bgr", (4, 4), None, r"bgr has the shape \(height, width, 3\); got \(4, 4\)"),
        ("gray", (0, 4), None, r"\(height, width\)"),
        ("gray", (4, 4), np.eye(3), r"give a matrix \(2, 3\)"),
        ("gray", (4, 4), np.full((2, 3), np.nan), "finite"),
        ("gray", (4, 4), [TURNED] * 2, "each region in turn"),
    ],
)
def test_bad_frames(format, shape, region, message):
    model = passing("1,12,17,3", format=format)
    model.run(frame_of(format, 6, 6))
    with pytest.raises(InvalidArgumentError, match=message):
        model.run(np.zeros(shape, np.uint8), region=region)


@pytest.mark.parametrize("options", [{"format": "NV16"}, {"yuv": "bt2020"}, {"fit": "pad"}, {"fill": 300}, {"std": 0}])
def test_bad_options(options):
    with pytest.raises(InvalidArgumentError, match=next(iter(options))):
        ImageInput(**options)


def test_a_region_needs_a_frame():
    model = gcrt.load(model_text("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
    with pytest.raises(InvalidArgumentError, match="load it with image="):
        model.run([1, 2], region=TURNED)
