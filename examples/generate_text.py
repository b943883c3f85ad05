"""Answer a question with SmolLM2-135M-Instruct. Its key cache stays on the GPU, and each token is appended in place.

\b
    pip install -e ".[examples]"
    python examples/generate_text.py "What is the capital of France?"

The first run downloads 269 MB of weights (HuggingFaceTB/SmolLM2-135M-Instruct, Apache 2.0) from Hugging Face.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import gcrt

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama(config: dict, weights: dict[str, np.ndarray]) -> bytes:
    """The hub holds only weights, so write the ONNX graph that they belong to."""
    heads, cached_heads = config["num_attention_heads"], config["num_key_value_heads"]
    width = config["hidden_size"] // heads
    nodes, constants = [], {name: array.astype(np.float32) for name, array in weights.items()}

    def add(op_type: str, *inputs: str | np.ndarray, also: tuple[str, ...] = (), **attributes: object) -> str:
        name = f"{op_type}_{len(nodes)}"
        names = [x if isinstance(x, str) else f"{name}_{index}" for index, x in enumerate(inputs)]
        constants.update({key: x for key, x in zip(names, inputs) if not isinstance(x, str)})
        nodes.append(helper.make_node(op_type, names, [name, *also], **attributes))
        return name

    def linear(x: str, layer: str) -> str:
        return add("MatMul", x, add("Transpose", f"{layer}.weight"))

    def norm(x: str, layer: str) -> str:
        return add("RMSNormalization", x, f"{layer}.weight", epsilon=config["rms_norm_eps"])

    def by_head(x: str) -> str:
        return add("Transpose", add("Reshape", x, np.int64([1, 0, -1, width])), perm=[0, 2, 1, 3])

    def rotated(x: str) -> str:
        swapped = add("Gather", x, np.roll(np.arange(width), width // 2), axis=3)
        return add("Add", add("Mul", x, cos), add("Mul", swapped, signed_sin))

    frequencies = config["rope_theta"] ** (-np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies)
    cos = add("Gather", np.float32(np.hstack([np.cos(angles), np.cos(angles)])), "positions")
    signed_sin = add("Gather", np.float32(np.hstack([-np.sin(angles), np.sin(angles)])), "positions")

    caches = []
    x = add("Gather", "model.embed_tokens.weight", "tokens")
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        query, key, value = (by_head(linear(h, f"{layer}.self_attn.{letter}_proj")) for letter in "qkv")
        past = [f"{layer}.keys", f"{layer}.values"]
        caches += past
        present = tuple(f"{name}.next" for name in past)
        mixed = add("Attention", rotated(query), rotated(key), value, "", *past, also=present, is_causal=1)
        joined = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([1, 0, -1]))
        x = add("Add", x, linear(joined, f"{layer}.self_attn.o_proj"))
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(h, f"{layer}.mlp.gate_proj")
        inner = add("Mul", add("Mul", gate, add("Sigmoid", gate)), linear(h, f"{layer}.mlp.up_proj"))
        x = add("Add", x, linear(inner, f"{layer}.mlp.down_proj"))
    last = add("Gather", norm(x, "model.norm"), np.array(-1), axis=1)
    best = add("ArgMax", linear(last, "model.embed_tokens"), axis=1)

    declare = helper.make_tensor_value_info
    inputs = [declare("tokens", TensorProto.INT64, (1, "new")), declare("positions", TensorProto.INT64, ("new",))]
    inputs += [declare(name, TensorProto.FLOAT, (1, cached_heads, "past", width)) for name in caches]
    outputs = [
        declare(best, TensorProto.INT64, (1, 1)),
        *(declare(f"{name}.next", TensorProto.FLOAT, None) for name in caches),
    ]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "llama", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10).SerializeToString()


def generate(model: gcrt.Model, prompt: list[int]) -> Iterator[int]:
    """Yield the likeliest next token, again and again."""
    caches = {info.name: np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32) for info in model.inputs[2:]}
    tokens, seen = np.array([prompt]), 0
    while True:
        positions = seen + np.arange(tokens.size)
        seen += tokens.size
        (tokens,) = model.run({"tokens": tokens, "positions": positions, **caches}).values()
        caches = {}  # from now on they are the model's state
        yield int(tokens[0, 0])


def without_controls(text: str) -> str:
    """Drop the characters with which a model's text could drive the terminal."""
    return "".join(character for character in text if character.isprintable() or character in "\n\t")


@click.command(help=__doc__)
@click.argument("question")
@click.option("--tokens", "limit", type=click.IntRange(1, 4000), default=100, show_default=True, help="At most.")
def main(question: str, limit: int) -> None:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    network = llama(config, load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    names = [f"model.layers.{n}.{kind}" for n in range(config["num_hidden_layers"]) for kind in ("keys", "values")]
    prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    text = tokenizer.decode_stream()
    try:
        with gcrt.load(network, state={f"{name}.next": name for name in names}) as model:
            for _, token in zip(range(limit), generate(model, prompt)):
                if token == config["eos_token_id"]:
                    break
                click.echo(without_controls(text.step(token) or ""), nl=False)
    except gcrt.GCError as error:
        raise click.ClickException(str(error)) from None
    click.echo()


if __name__ == "__main__":
    main()
