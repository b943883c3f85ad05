"""`gcrt run`, and files as users really save them."""

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import node, noise, onnx_model, onnxruntime_run
from PIL import Image

from gcrt.cli import COMMANDS, main
from gcrt.core.files import write_whole


def gcrt(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def pixels_seen(tmp_path):
    """What a model with an input of this shape gets from a file."""

    def seen(path, shape=(1, 3, 4, 6), *options):
        (tmp_path / "echo.onnx").write_bytes(onnx_model([node("Identity", "x")], {"x": shape}))
        result = gcrt("run", tmp_path / "echo.onnx", path, "--scale", 255, "-o", tmp_path / "out.npz", *options)
        assert result.exit_code == 0, result.output
        return np.load(tmp_path / "out.npz")["y"]

    return seen


@pytest.mark.parametrize("command", [(), *((name,) for name in COMMANDS)])
def test_help(command):
    result = gcrt(*command, "--help")
    assert result.exit_code == 0 and "Usage:" in result.output


def test_demo_digit_is_read_as_onnxruntime_reads_it(digits):
    x = np.asarray(Image.open(digits / "seven.png"), np.float32)[None, None] / 255
    (scores,) = onnxruntime_run(str(digits / "model.onnx"), {"x": x})
    result = gcrt("run", digits / "model.onnx", digits / "seven.png", "--labels", digits / "labels.txt")
    assert result.stdout.splitlines()[1].split() == [f"{scores[0, 7]:.4f}", "class", "7", "seven"]


COLOURS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = COLOURS[..., :1].repeat(3, 2)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # stored a quarter turn anticlockwise
    Image.fromarray(np.rot90(COLOURS)).save(path, exif=exif)


PHOTOS = {
    "plain.PNG": (lambda path: Image.fromarray(COLOURS).save(path), COLOURS),
    "rotated.png": (rotated, COLOURS),
    "grey.png": (lambda path: Image.fromarray(GREY[..., 0]).save(path), GREY),
    "palette.png": (lambda path: Image.fromarray(COLOURS).quantize(24).save(path), COLOURS),
    "alpha.png": (lambda path: Image.fromarray(COLOURS).convert("RGBA").save(path), COLOURS),
    "cmyk.tiff": (lambda path: Image.fromarray(COLOURS).convert("CMYK").save(path), COLOURS),
    "deep.png": (lambda path: Image.fromarray(GREY[..., 0].astype(np.uint16) * 257).save(path), GREY),
}


@pytest.mark.parametrize("name", PHOTOS)
def test_photo_gives_the_pixels_that_a_viewer_shows(name, pixels_seen, tmp_path):
    save, shown = PHOTOS[name]
    save(tmp_path / name)
    np.testing.assert_array_equal(pixels_seen(tmp_path / name)[0], shown.transpose(2, 0, 1))


def test_photo_is_laid_out_and_normalised_as_asked(pixels_seen, tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "photo.png")
    seen = pixels_seen(tmp_path / "photo.png", (1, 4, 6, 3), "--channels", "bgr", "--mean", "1,2,3", "--std", "2")
    np.testing.assert_array_equal(seen[0], (COLOURS[..., ::-1] - np.float32([1, 2, 3])) / 2)


@pytest.mark.parametrize("change", [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype(np.float64)])
def test_array_files_in_any_order_and_width(change, pixels_seen, tmp_path):
    np.save(tmp_path / "x.npy", change(noise(3, 5)))
    np.testing.assert_array_equal(pixels_seen(f"x={tmp_path / 'x.npy'}", (3, 5)), noise(3, 5))


def test_labels_with_bom_crlf_and_a_blank_line(digits, tmp_path):
    names = (digits / "labels.txt").read_text().split()
    (tmp_path / "labels.txt").write_bytes("\r\n".join([*names, "", ""]).encode("utf-8-sig"))
    result = gcrt("run", digits / "model.onnx", digits / "seven.png", "--labels", tmp_path / "labels.txt", "--top", 10)
    printed = dict(line.split()[2:] for line in result.stdout.splitlines()[1:11])
    assert printed == {str(index): name for index, name in enumerate(names)}


def test_label_cannot_drive_the_terminal(digits, tmp_path):
    (tmp_path / "labels.txt").write_text("\x1b[2Jx\n" * 10)
    result = gcrt("run", digits / "model.onnx", digits / "seven.png", "--labels", tmp_path / "labels.txt")
    assert r"\x1b[2Jx" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["labels.txt", "seven.png"], "not an ONNX or TFLite model"),
        (["missing.onnx", "seven.png"], "No such file"),
        (["model.onnx"], "x: float32[1, 1, 8, 8]"),
        (["model.onnx", "labels.txt"], "cannot read the image"),
        (["model.onnx", "seven.png", "seven.png"], "one file too many"),
        (["model.onnx", "seven.png", "-o", "model.onnx"], "is also an input"),
        (["model.onnx", "seven.png", "--mean", "[0.5, 0.5, 0.5]"], "as in 0.485,0.456,0.406"),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, message, digits, monkeypatch):
    monkeypatch.chdir(digits)
    result = gcrt("run", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("command", ["bench", "tune"])
@pytest.mark.parametrize("seconds", ["1m", "nan", "inf", "-1"])
def test_seconds_must_be_a_time(command, seconds, digits):
    result = gcrt(command, digits / "model.onnx", "--seconds", seconds)
    assert result.exit_code == 2 and "not a number of seconds" in result.stderr


@pytest.mark.parametrize(
    ("options", "warns"),
    [(["--mean", 127.5], True), (["--mean", 127.5, "--scale", 255], False), (["--mean", 0.5], False)],
)
def test_mean_for_pixels_up_to_255_without_their_scale_brings_a_warning(options, warns, digits):
    result = gcrt("run", digits / "model.onnx", digits / "seven.png", *options)
    assert result.exit_code == 0 and ("add --scale 255" in result.stderr) == warns


@pytest.mark.parametrize(("name", "warns"), [("mask.png", True), ("out.npy", True), ("out.npz", False)])
def test_saving_under_the_name_of_another_format_brings_a_warning(name, warns, digits, tmp_path):
    result = gcrt("run", digits / "model.onnx", digits / "seven.png", "-o", tmp_path / name)
    assert ("is a .npz archive" in result.stderr) == warns
    assert list(np.load(tmp_path / name)) == ["scores"]


def test_array_file_is_never_unpickled(digits, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.save(tmp_path / "x.npy", np.array([Trap()]), allow_pickle=True)
    assert gcrt("run", digits / "model.onnx", tmp_path / "x.npy").exit_code == 2
    assert not (tmp_path / "sprung").exists()


def test_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.npz").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), write_whole(tmp_path / "out.npz") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("out.npz", b"old")]
