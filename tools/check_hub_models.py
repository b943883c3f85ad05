"""Run models from public hubs through `gcrt.ort`, and compare their results with onnxruntime's.

Needs huggingface_hub, tokenizers, and for onnxruntime's tools onnx-ir and sympy.
Exits with 1 if a result differs.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import click
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import gcrt
from gcrt.quantize import quantize_model

TOLERANCE = 1e-4  # relative, in the L2 norm
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The cat sat on the mat.",
    "A small board reads a camera and names what it sees.",
    "Prices rose sharply in the last quarter of the year, and then fell again.",
    "Where is the nearest station?",
    "She planted tomatoes along the southern wall of the garden.",
    "Compilers pass some shaders that have races.",
)

Verdict = tuple[str, bool]


def compared(name: str, got: np.ndarray, want: np.ndarray, tolerance: float = TOLERANCE) -> Verdict:
    error = np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf
    return f"{name}: error {error:.1e}", error <= tolerance


def kokoro() -> Iterator[Verdict]:
    """Check Kokoro in three parts, each of which starts from onnxruntime's result of the part before.

    Two of its steps magnify any rounding error. One takes the sine of thousands of radians. The other takes the phase
    of a spectrum: where the imaginary part should be 0, the sign of its error decides between pi and -pi. So even
    onnxruntime's own sound changes with its optimization level.
    """
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    graph = model.graph
    angles = next(node.input[0] for node in graph.node if node.name.endswith("l_sin_gen/Sin"))
    spectrum = next(node.output[0] for node in graph.node if node.op_type == "STFT")
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    feeds = {"input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]), "style": style, "speed": np.ones(1, np.float32)}
    for what, name in {"angles": angles, "spectrum": spectrum, "sound": graph.output[0].name}.items():
        graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        data = model.SerializeToString()
        got, want = (runtime.InferenceSession(data).run(None, feeds)[0] for runtime in (gcrt.ort, onnxruntime))
        yield compared(f"Kokoro's {what}", got, want)
        graph.node.remove(next(node for node in graph.node if name in node.output))
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, want.shape))
        feeds[name] = want


def tokenized() -> list[dict[str, np.ndarray]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    rows = [np.trim_zeros(np.array(tokenizer.encode(sentence).ids))[None] for sentence in SENTENCES]  # 0 pads
    return [{"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": 0 * row} for row in rows]


def embeddings(runtime: ModuleType, model: str | bytes) -> np.ndarray:
    session = runtime.InferenceSession(model)
    return np.array([session.run(None, feeds)[0][0].mean(0) for feeds in tokenized()])


def minilm() -> Iterator[Verdict]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.optimizer import optimize_model

    original = hf_hub_download(MINILM, "onnx/model.onnx")
    quantizer = MatMulNBitsQuantizer(
        onnx.version_converter.convert_version(onnx.load(original), 21),
        block_size=32,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    variants = {
        "optimized": optimize_model(original, "bert", 12, 384, opt_level=0).model,
        "4-bit": quantizer.model.model,
    }
    for name, model in variants.items():
        data = model.SerializeToString()
        fused = sorted({node.op_type for node in model.graph.node if node.domain})
        yield compared(f"MiniLM, {name} with {fused}", embeddings(gcrt.ort, data), embeddings(onnxruntime, data))

    with gcrt.load(variants["4-bit"]) as small, gcrt.load(original) as large:
        share = device_bytes(small) / device_bytes(large)
    yield f"the 4-bit model takes {share:.1%} of the device memory", share <= 0.2


def device_bytes(model: gcrt.Model) -> int:
    """Return the bytes of device memory that the model's first run adds."""
    context = gcrt.GCScheduler.get().context
    context.collect()
    before = context.count()["bytes"]
    model.run(tokenized()[0])
    return context.count()["bytes"] - before


def quantizer() -> Iterator[Verdict]:
    original = hf_hub_download(MINILM, "onnx/model.onnx")
    want = embeddings(onnxruntime, original)
    for weights, least in ((None, 0.99), ("int8", 0.99), ("int4", 0.9)):
        data = quantize_model(original, None if weights else tokenized()[:2], weights=weights)
        got = embeddings(gcrt.ort, data)
        cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
        size = len(data) / Path(original).stat().st_size
        yield (
            f"MiniLM, {weights or 'calibrated'}: {size:.1%} of the file, worst cosine {cosines.min():.4f}",
            cosines.min() >= least,
        )


CHECKS: dict[str, Callable[[], Iterator[Verdict]]] = {check.__name__: check for check in (kokoro, minilm, quantizer)}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CHECKS)))
def main(names: tuple[str, ...]) -> None:
    onnxruntime.set_default_logger_severity(3)
    all_right = True
    for name in names or CHECKS:
        for text, is_right in CHECKS[name]():
            click.echo(f"{'ok  ' if is_right else 'FAIL'} {text}")
            all_right &= is_right
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
