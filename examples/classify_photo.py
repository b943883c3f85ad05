"""Name the subject of a photo with a pretrained ResNet-18.

\b
    pip install -e ".[examples]"
    python examples/classify_photo.py examples/cat.jpg

The first run downloads 47 MB of weights (timm/resnet18.a1_in1k, Apache 2.0) from Hugging Face.
"""

import json
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

import gcrt

IMAGENET = gcrt.ImageInput(fit="crop", antialias=True, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def resnet18(weights: dict[str, np.ndarray]) -> bytes:
    """The hub holds only weights, so write the ONNX graph that they belong to."""
    nodes = []

    def add(op_type: str, *inputs: str, **attributes: object) -> str:
        name = f"{op_type}_{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def conv_norm(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return add("BatchNormalization", x, *(f"{norm}.{k}" for k in ("weight", "bias", "running_mean", "running_var")))

    x = add("Relu", conv_norm("image", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = add("Relu", conv_norm(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv_norm(y, f"{block}.conv2", f"{block}.bn2")
        x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = add("Relu", add("Add", x, y))
    logits = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 3, 224, 224))],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, (1, 1000))],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if array.dtype == np.float32],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


@click.command(help=__doc__)
@click.argument("photo", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--save",
    metavar="MODEL.onnx",
    type=click.File("wb", lazy=True, atomic=True),
    help="Also save the network, for `gcrt run` and `gcrt quantize`.",
)
def main(photo: str, save: BinaryIO | None) -> None:
    network = resnet18(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
    if save:
        save.write(network)
    try:
        with gcrt.load(network, image=IMAGENET) as model:
            (logits,) = model.run(gcrt.read_photo(photo)).values()
    except gcrt.GCError as error:
        raise click.ClickException(str(error)) from None
    scores = np.exp(logits[0] - logits.max())
    for index in np.argsort(-scores)[:5]:
        click.echo(f"{scores[index] / scores.sum():6.1%}  {names[str(index)]}")


if __name__ == "__main__":
    main()
