"""What `gcrt run` takes from a model's file, and what it says."""

import subprocess
import sys
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from click.testing import CliRunner
from helpers import node, noise, onnx_model
from PIL import Image
from tflite_nets import Q, single

from gcrt.cli import main

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 3), np.uint8)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a model's bytes in a folder that holds photo.png. The result's `outputs` are the saved arrays."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS[0]).save("photo.png")

    def run(model, *arguments, command="run"):
        (tmp_path / "model").write_bytes(model)
        result = CliRunner().invoke(main, [command, "model", "-o", "out", *arguments])
        assert "did not foresee" not in result.stderr
        if result.exit_code == 0 and command == "run":
            result.outputs = list(np.load("out").values())
        return result

    return run


def normalization_metadata(mean, std):
    builder = flatbuffers.Builder()

    def table(slots, **fields):
        builder.StartObject(slots)
        for name, value in fields.items():
            prepend = builder.PrependUint8Slot if name.startswith("byte") else builder.PrependUOffsetTRelativeSlot
            prepend(int(name[-1]), value, 0)
        return builder.EndObject()

    def listed(item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    means, stds = (builder.CreateNumpyVector(np.float32(values)) for values in (mean, std))
    unit = table(2, byte0=1, field1=table(2, field0=means, field1=stds))
    subgraph = table(3, field2=listed(table(5, field4=listed(unit))))
    builder.Finish(table(4, field3=listed(subgraph)), b"M001")
    return bytes(builder.Output())


def tflite_with(metadata):
    net = single("ABS", PIXELS.astype(np.float32))
    net.model.buffers.append(schema.BufferT(np.frombuffer(metadata, np.uint8)))
    net.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(net.model.buffers) - 1)]
    return net.finish()


def test_tflite_metadata_gives_the_normalisation_unless_options_do(run):
    model = tflite_with(normalization_metadata([-1, -2, -3], [2]))
    result = run(model, "photo.png")
    np.testing.assert_array_equal(result.outputs[0], (PIXELS + np.float32([1, 2, 3])) / 2)
    assert result.stderr.splitlines()[-1].endswith(
        "6 x 4; scale 255, mean -1,-2,-3 and std 2, as the model's metadata says"
    )
    np.testing.assert_array_equal(run(model, "photo.png", "--scale", "255").outputs[0], PIXELS)


def test_damaged_metadata_leaves_the_default_which_is_stated(run):
    result = run(tflite_with(normalization_metadata([1], [2])[:40]), "photo.png")
    np.testing.assert_allclose(result.outputs[0], PIXELS / 255, 1e-6)
    assert "scale 1, mean 0 and std 1, by default" in result.stderr


def test_onnx_metadata_gives_range_and_channel_order(run):
    model = onnx.load_from_string(onnx_model([node("Identity", "x")], {"x": PIXELS.shape}))
    onnx.helper.set_model_props(model, {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_1_1"})
    (got,) = run(model.SerializeToString(), "photo.png").outputs
    np.testing.assert_allclose(got, PIXELS[..., ::-1] / 127.5 - 1, 1e-6)


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_8_bit_input_gets_the_normalised_value_quantized(kind, run):
    codes = PIXELS.astype(np.int8)
    if kind == "onnx":
        model = onnx_model(
            [node("DequantizeLinear", "x,s,z")], {"x": codes}, {"s": np.float32(0.02), "z": np.int8(-14)}
        )
    else:
        model = single("DEQUANTIZE", Q(codes, 0.02, -14)).finish()
    (got,) = run(model, "photo.png", "--mean", "0.45", "--std", "0.25").outputs
    np.testing.assert_allclose(got, (PIXELS / 255 - 0.45) / 0.25, atol=0.0101)
    np.testing.assert_allclose(run(model, "photo.png").outputs[0], (PIXELS - 114.0) * 0.02, 1e-6)


def test_scores_are_dequantized(run):
    np.save("x.npy", np.float32([[0.25, 0.75]]))
    result = run(single("QUANTIZE", np.load("x.npy"), out=Q(None, 1 / 256, -128)).finish(), "x.npy")
    assert result.stdout.splitlines()[1].split() == ["0.7500", "class", "1"]


def test_classes_are_listed_only_for_outputs_that_can_be_classes(run):
    np.save("x.npy", noise(1, 6))

    def classes(nodes, outputs="y", *options):
        weights = {"w": noise(6, 4), "column": np.int64([1, 6, 1])}
        return run(onnx_model(nodes, {"x": (1, 6)}, weights, outputs), "x.npy", *options).stdout.count("class ")

    logits, probabilities = node("MatMul", "x,w"), node("Softmax", "x", "p")
    assert classes([logits]) == 4
    assert classes([node("Relu", "x")]) == classes([node("Reshape", "x,column")]) == 0
    assert classes([logits, probabilities], "y,p") == 5
    assert classes([logits, probabilities], "y,p", "--top", "2") == 4


def test_named_input_beats_an_archives_member_and_other_members_do_no_harm(run):
    np.savez("both.npz", a=[1.0], b=[2.0])
    with zipfile.ZipFile("both.npz", "a") as archive:
        archive.writestr("README.txt", "two inputs")
    np.save("b.npy", [100.0])
    assert run(onnx_model([node("Add", "a,b")], {"a": (1,), "b": (1,)}), "both.npz", "b=b.npy").outputs == [101]


def test_32_bit_tiff_is_refused_and_a_16_bit_one_is_scaled(run):
    model = onnx_model([node("Identity", "x")], {"x": (1, 1, 2, 2)})
    Image.fromarray(np.full((2, 2), 200, np.int32)).save("wide.tif")
    assert "no fixed range" in run(model, "wide.tif").stderr
    Image.fromarray(np.full((2, 2), 200 * 257, np.uint16)).save("deep.tif")
    assert (run(model, "deep.tif", "--scale", "255").outputs[0] == 200).all()


def test_unreadable_archive_long_name_and_huge_fill_value_are_errors(run, tmp_path):
    model = onnx_model([node("Neg", "x")], {"x": (1,)})
    np.savez("x.npz", x=[1.0])
    results = [run(model, "x.npz", "-o", "a" * 300)]

    padding = {"amounts": np.int64([1, 1]), "fill": np.int64(2**32 + 7)}
    results.append(run(onnx_model([node("Pad", "x,amounts,fill")], {"x": np.int64([1])}, padding, dtype="i8"), "x.npz"))

    data = bytearray((tmp_path / "x.npz").read_bytes())
    data[data.rindex(b"PK\x01\x02") + 10] = 9  # a method of compression that Python lacks
    (tmp_path / "x.npz").write_bytes(data)
    results.append(run(model, "x.npz"))
    for result, cause in zip(results, ["name too long", "cannot hold", "not a whole .npy"]):
        assert result.exit_code == 2 and cause in result.stderr


def test_full_disk_for_the_results_is_an_error(digits):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "gcrt", "info", digits / "model.onnx"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "error: cannot write the results: No space left on device\n")


def test_quantize_warns_where_only_the_size_is_wrong(run):
    np.save("samples.npy", np.random.default_rng(0).uniform([900, 0], [1000, 1], (16, 2)).astype(np.float32))
    model = onnx_model([node("MatMul", "x,w")], {"x": (1, 2)}, {"w": np.float32([[0.0115], [1]])})
    result = run(model, "samples.npy", command="quantize")
    assert "cosine 1.0000" in result.stdout and "warning: the model loses much" in result.stderr
