"""`gcrt.Frame`, against the same picture as a plain array. A memfd stands for a dma-buf, and llvmpipe 25 imports it."""

import fcntl
import mmap
import os
import struct
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import onnx.parser
import pytest

import gcrt
from gcrt import Frame, ImageInput, InvalidArgumentError
from gcrt.executor import descriptors, dmabufs
from gcrt.gl.context import Context

PIXEL_BYTES = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "yuyv": 2, "uyvy": 2}
FORMATS = [*PIXEL_BYTES, "gray", "nv12", "nv21", "i420"]
TURNED = [[1.25, 0.5, -3], [-0.5, 1.5, 8.25]]
IDENTITY = "g (float[1,H,W,3] x) => (float[1,H,W,3] y) { y = Identity(x) }"


def load(format, text=IDENTITY, **options):
    source = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}').SerializeToString()
    return gcrt.load(source, image=ImageInput(format, scale=255) if isinstance(format, str) else format, **options)


class Picture:
    """Noise in a format: as a plain array, as planes, and as padded bytes."""

    def __init__(self, format, width=22, height=10, padding=10, seed=0):
        chroma = {"i420": [width // 2] * 2, "nv12": [width], "nv21": [width]}.get(format, [])
        row = width * PIXEL_BYTES.get(format, 1)
        shapes = [(height, row), *((height // 2, columns) for columns in chroma)]
        random = np.random.default_rng(seed)
        self.size = {"width": width, "height": height}
        self.strides = [(row + padding) * columns // row for _, columns in shapes]
        self.padded = [random.integers(0, 256, (n, stride), np.uint8) for (n, _), stride in zip(shapes, self.strides)]
        self.planes = [plane[:, :columns] for plane, (_, columns) in zip(self.padded, shapes)]
        self.bytes = b"".join(plane.tobytes() for plane in self.padded)
        shape = (height, width, -1) if format in PIXEL_BYTES else (-1, width)
        self.array = np.concatenate([plane.ravel() for plane in self.planes]).reshape(shape)

    def in_dmabuf(self, fd):
        os.pwrite(fd, self.bytes, 0)
        return Frame.from_dmabuf(fd, **self.size, strides=self.strides)


@pytest.fixture
def memfd():
    files = []

    def make(data=b""):
        files.append(os.fdopen(os.memfd_create("frame"), "r+b", buffering=0))
        files[-1].write(data)
        return files[-1].fileno()

    yield make
    for file in files:
        file.close()


@pytest.fixture(params=["imported", "mapped"])
def way(request, monkeypatch):
    """Holds dma-bufs to one of the two ways in."""
    if request.param == "mapped":
        monkeypatch.setattr(Context, "import_dmabuf", lambda *arguments: False)
    else:
        device = gcrt.GCScheduler.get().device
        if "llvmpipe" not in device.name or int(device.version.split("Mesa ")[1].split(".")[0]) < 25:
            pytest.skip("only llvmpipe 25 and later take a memfd for a dma-buf")
        monkeypatch.setattr(descriptors.Descriptor, "mapped", lambda self: pytest.fail("it was not imported"))
    return request.param


def assert_same(model, frame, array, **options):
    np.testing.assert_equal(model.run(frame, **options), model.run(array, **options))


@pytest.mark.parametrize("format", FORMATS)
def test_every_kind_of_buffer(format):
    model, picture = load(format), Picture(format)
    stride, size = picture.strides[0], picture.size
    rows = np.frombuffer(picture.bytes, np.uint8).reshape(-1, stride)
    with mmap.mmap(-1, len(picture.bytes)) as mapping:
        mapping.write(picture.bytes)
        frames = [Frame(data, **size, stride=stride) for data in (picture.bytes, memoryview(picture.bytes), mapping)]
        frames += [Frame(rows, **size), Frame(picture.array), Frame(picture.array.tobytes(), **size)]
        frames += [Frame(picture.planes, **size), Frame(picture.padded, **size)]
        frames += [Frame([plane.tobytes() for plane in picture.padded], **size, stride=stride)]
        for frame in frames:
            assert_same(model, frame, picture.array)
    with pytest.raises(InvalidArgumentError, match="open buffer"):
        model.run(frames[2])


def test_a_stride_that_contradicts_the_arrays_rows_is_refused():
    with pytest.raises(InvalidArgumentError, match="rows are 16 bytes apart"):
        load("nv12").run(Frame(np.zeros((12, 16), np.uint8), 10, 8, stride=10))


@pytest.mark.parametrize(("given", "advice"), [(bytes(120), "gcrt.Frame"), ("cat.jpg", "gcrt.read_photo")])
def test_bytes_and_paths_get_advice(given, advice):
    with pytest.raises(InvalidArgumentError, match=advice):
        load("nv12").run(given)


def test_padded_i420_is_as_opencv_converts_it():
    picture = Picture("i420")
    rows = np.frombuffer(picture.bytes, np.uint8).reshape(-1, picture.strides[0])
    want = cv2.cvtColor(rows, cv2.COLOR_YUV2RGB_I420)[:, :22]
    for frame in (Frame(rows, 22, 10, 32), Frame(picture.planes)):
        assert abs(load("i420").run(frame)["y"][0] - want).max() <= 1


def test_where_the_host_does_not_share_the_gpus_memory(as_gpu):
    model = load("i420", scheduler=as_gpu)
    pictures = [Picture("i420", width, seed=width) for width in (22, 22, 90, 6)]
    pending = [model.submit(Frame(picture.planes)) for picture in pictures]
    for run, picture in zip(pending, pictures):
        np.testing.assert_equal(run.result(), model.run(picture.array))


@pytest.mark.parametrize("kind", ["unified", "apart"])
def test_the_host_makes_no_copy_of_its_own(kind, as_gpu):
    text = "g (float[1,4,4,3] x) => (float[1,4,4,3] y) { y = Identity(x) }"
    model, picture = load("i420", text, scheduler=as_gpu if kind == "apart" else None), Picture("i420", 1000, 600)
    frame = Frame(picture.bytes, **picture.size, stride=picture.strides[0])
    model.run(frame)
    tracemalloc.start()
    model.run(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < picture.array.size / 10


@pytest.mark.parametrize("format", FORMATS)
def test_dmabufs_of_sizes_and_strides_that_compile_nothing(format, way, memfd):
    model, programs, compiled = load(format), gcrt.GCScheduler.get().programs, None
    for width, height, padding in ((22, 10, 10), (24, 6, 8), (6, 6, 0), (310, 250, 2)):
        picture = Picture(format, width, height, padding)
        assert_same(model, picture.in_dmabuf(memfd()), picture.array)
        compiled = compiled or programs.compiled
    assert programs.compiled == compiled


def test_planes_at_offsets_and_in_buffers_of_their_own(way, memfd):
    model, picture = load("nv12"), Picture("nv12")
    y, uv = (plane.tobytes() for plane in picture.padded)
    last = y[:-10] if way == "mapped" else y  # a driver may refuse a last row that has no padding
    fd = memfd(bytes(3) + uv + bytes(5) + last)
    assert_same(model, Frame.from_dmabuf(fd, 22, 10, (len(uv) + 8, 3), (32, 32)), picture.array)
    assert_same(model, Frame.from_dmabuf([memfd(y), memfd(uv)], 22, 10, strides=32), picture.array)


def test_a_descriptor_that_is_only_for_reading(memfd):
    picture = Picture("gray")
    with open(f"/proc/self/fd/{memfd(picture.bytes)}", "rb") as file:
        assert_same(load("gray"), Frame.from_dmabuf(file, 22, 10, strides=32), picture.array)


def test_the_camera_has_its_buffer_back_when_a_call_returns(way, memfd):
    model, fd = load("nv12"), memfd()
    pictures = [Picture("nv12", seed=seed) for seed in range(5)]
    frame = pictures[0].in_dmabuf(fd)
    results = []
    for picture in pictures:
        os.pwrite(fd, picture.bytes, 0)
        results.append((model.submit(frame, region=TURNED), model.run(frame, on_device=True)))
        os.pwrite(fd, bytes(len(picture.bytes)), 0)
    for picture, (pending, tensors) in zip(pictures, results):
        np.testing.assert_equal(pending.result(), model.run(picture.array, region=TURNED))
        np.testing.assert_equal(tensors["y"].numpy(), model.run(picture.array)["y"])


def test_a_loop_opens_each_buffer_once(way, memfd, monkeypatch):
    opened, real = [], dmabufs.Dmabufs._open
    monkeypatch.setattr(dmabufs.Dmabufs, "_open", lambda *arguments: opened.append(1) or real(*arguments))
    model, fds = load("i420"), [memfd() for _ in range(3)]
    for seed in range(12):
        picture = Picture("i420", seed=seed)
        assert_same(model, picture.in_dmabuf(fds[seed % 3]), picture.array)
    assert len(opened) == 3


def buffers_held():
    """Mappings and descriptors of the buffers named "passing"."""
    paths = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    with open("/proc/self/maps") as maps:
        return sum("memfd:passing" in line for line in (*maps, *paths))


def test_a_reused_number_is_another_buffer_and_nothing_leaks(way):
    model, held = load("gray"), []
    for seed in range(8):
        picture, fd = Picture("gray", seed=seed), os.memfd_create("passing")
        frame = picture.in_dmabuf(fd)
        assert_same(model, frame, picture.array)
        os.close(fd)
        held.append(buffers_held())
    assert held[-1] <= held[1]
    with pytest.raises(InvalidArgumentError, match="closed"):
        model.run(frame)
    with open(os.devnull), pytest.raises(InvalidArgumentError, match="closed"):
        model.run(frame)
    model.close()
    assert buffers_held() == 0


def test_a_mapping_is_read_between_two_syncs(memfd, monkeypatch):
    model, picture, fd, flags = load("gray"), Picture("gray"), memfd(), []
    frame = Picture("gray", seed=1).in_dmabuf(fd)

    def ioctl(fd, request, argument):
        flags.extend(struct.unpack("Q", argument))
        os.pwrite(fd, picture.bytes if flags[-1] == 1 else bytes(len(picture.bytes)), 0)

    monkeypatch.setattr(Context, "import_dmabuf", lambda *arguments: False)
    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    assert_same(model, frame, picture.array)
    flags.clear()
    assert_same(model, frame, picture.array)
    assert flags == [1, 5]


def test_several_inputs_and_segments_and_tools(way, memfd):
    text = """g (float[1,4,4,3] a, float[1,4,4,3] b) => (float[1,4,4,3] y, int64[4,N] z) {
        y = Sub(a, b) r = Relu(y) w = NonZero(r) z = Neg(w) }"""
    model = load({"a": ImageInput("nv12"), "b": ImageInput("yuyv")}, text)
    a, b = Picture("nv12"), Picture("yuyv")
    frames = {"a": a.in_dmabuf(memfd()), "b": Frame(b.bytes, **b.size, stride=b.strides[0])}
    assert_same(model, frames, {"a": a.array, "b": b.array}, region={"b": TURNED})
    assert list(gcrt.compare.compare(model, frames))
    assert model.graph(frames)


def test_a_cached_model_takes_frames_without_the_compiler(cache, digits):
    script = f"""
import os, sys, gcrt
model = gcrt.load({str(digits / "model.onnx")!r}, image=gcrt.ImageInput("nv12"))
fd = os.memfd_create("frame")
os.write(fd, bytes(960))
model.run(gcrt.Frame(bytes(960), 22, 20, 32))
model.run(gcrt.Frame.from_dmabuf(fd, 22, 20, strides=32))
print(any(name.startswith(("gcrt.compiler", "gcrt.kernels", "onnx")) for name in sys.modules))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True).strip() for _ in range(2)]
    assert outputs == ["True", "False"]


PLANE = np.zeros((4, 8), np.uint8)


@pytest.mark.parametrize(
    ("format", "make", "message"),
    [
        ("i420", lambda fd: Frame(bytes(47), 8, 4), "too short"),
        ("i420", lambda fd: Frame(bytes(99), 7, 4), "even width and height"),
        ("yuyv", lambda fd: Frame(bytes(99), 7, 4), "even width"),
        ("i420", lambda fd: Frame(bytes(99), 8, 4, 9), "is odd"),
        ("rgb", lambda fd: Frame(bytes(99), 8, 4, 8), "not in pixels"),
        ("rgb", lambda fd: Frame(np.zeros((4, 8, 4), np.uint8), 8, 4), "3 channel"),
        ("gray", lambda fd: Frame(bytes(99)), "width and height"),
        ("gray", lambda fd: Frame(bytes(99), 8, 0), "height is 0"),
        ("gray", lambda fd: Frame("text", 2, 2), "buffer of bytes"),
        ("gray", lambda fd: Frame(np.zeros((4, 4))), "not float64"),
        ("i420", lambda fd: Frame(np.zeros((6, 16), np.uint8)[:, :8], 8, 4), "whole buffer"),
        ("i420", lambda fd: Frame([PLANE, PLANE[:2]]), "3 plane"),
        ("i420", lambda fd: Frame([PLANE] * 3), "not those of a frame"),
        ("nv12", lambda fd: Frame([PLANE, PLANE[:1]]), "too short"),
        ("nv12", lambda fd: Frame.from_dmabuf(fd, 8, 4, offsets=(0, 60)), "too short"),
        ("i420", lambda fd: Frame.from_dmabuf(fd, 8, 4, offsets=(0, 32)), "3 plane"),
        ("gray", lambda fd: Frame.from_dmabuf(fd, 8, 4, modifier=0x0700000000000001), "modifier"),
        ("gray", lambda fd: Frame.from_dmabuf(1 << 20, 8, 4), "closed"),
        (None, lambda fd: Frame(PLANE), "image="),
    ],
)
def test_errors(format, make, message, memfd):
    with pytest.raises(gcrt.GCError, match=message):
        load(format).run(make(memfd(bytes(64))))
