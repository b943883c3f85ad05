"""Single operators, on tensors that stay on the GPU."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Operator(NamedTuple):
    """An operator to time. `make` builds it from the module `torch`, and its inputs are noise of these `shapes`."""

    make: Callable
    shapes: list[tuple[int, ...]]


def _attention(torch, **options) -> Callable:
    return lambda *operands: torch.nn.functional.scaled_dot_product_attention(*operands, **options)


def _scatter(torch) -> Callable:
    return lambda sums, places, x: sums.scatter_add(0, (places.abs() * 200).long().clamp(max=999), x)


OPERATORS = {
    "Softmax, 8192 rows of 1000": Operator(lambda t: t.nn.Softmax(-1), [(8192, 1000)]),
    "LayerNorm, 16384 rows of 768": Operator(lambda t: t.nn.LayerNorm(768), [(16384, 768)]),
    "GroupNorm, 2×320×64×64": Operator(lambda t: t.nn.GroupNorm(32, 320), [(2, 320, 64, 64)]),
    "Sum of 4000 rows of 4000": Operator(lambda t: lambda x: x.sum(0), [(4000, 4000)]),
    "ArgMax over 19 channels, 1024×1024": Operator(lambda t: lambda x: x.argmax(1), [(1, 19, 1024, 1024)]),
    "MaxPool 3×3, 8×64×224×224": Operator(lambda t: t.nn.MaxPool2d(3, 2, 1), [(8, 64, 224, 224)]),
    "Top 100 of a million": Operator(lambda t: lambda x: x.topk(100), [(1, 10**6)]),
    "Sort, 256 rows of 4000": Operator(lambda t: lambda x: x.topk(4000), [(256, 4000)]),
    "CumSum of 5 million": Operator(lambda t: lambda x: x.cumsum(1), [(1, 5 * 10**6)]),
    "NonZero, 1080×1920": Operator(lambda t: lambda x: (x > 1).nonzero(), [(1080, 1920)]),
    "Scatter a million into 1000 sums": Operator(_scatter, [(1000,), (10**6,), (10**6,)]),
    "Transpose, 3000×5000": Operator(lambda t: lambda x: x.t().contiguous(), [(3000, 5000)]),
    "Bilinear resize, 720p to 4K": Operator(
        lambda t: t.nn.Upsample(scale_factor=3, mode="bilinear"), [(1, 3, 720, 1280)]
    ),
    "GridSample, 32×384×384": Operator(
        lambda t: lambda x, grid: t.nn.functional.grid_sample(x, grid, align_corners=False),
        [(1, 32, 384, 384), (1, 384, 384, 2)],
    ),
    "Depthwise 13×13, 4×256×64×64": Operator(
        lambda t: t.nn.Conv2d(256, 256, 13, padding=6, groups=256), [(4, 256, 64, 64)]
    ),
    "Conv 3×3, 16×128×56×56": Operator(lambda t: t.nn.Conv2d(128, 128, 3, padding=1), [(16, 128, 56, 56)]),
    "MatMul, 16×2048 by 2048×8192": Operator(lambda t: t.nn.Linear(2048, 8192), [(16, 2048)]),
    "Attention, 12 heads of 2048×64": Operator(_attention, [(1, 12, 2048, 64)] * 3),
    "The same, causal": Operator(lambda t: _attention(t, is_causal=True), [(1, 12, 2048, 64)] * 3),
    "LSTM, 500 steps of 192": Operator(lambda t: t.nn.LSTM(192, 192), [(500, 1, 192)]),
}


def _module(name: str):
    """Return a PyTorch module that gives the operator's first output."""
    import torch

    class Single(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.operator = OPERATORS[name].make(torch)

        def forward(self, *inputs):
            outputs = self.operator(*inputs)
            return outputs[0] if isinstance(outputs, tuple) else outputs

    torch.manual_seed(0)
    return Single().eval().requires_grad_(False)


def inputs_of(name: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in OPERATORS[name].shapes]


def exported(name: str) -> tuple[bytes, np.ndarray]:
    """Return the operator as an ONNX model, and PyTorch's result on the CPU."""
    import torch

    module, inputs, file = _module(name), tuple(map(torch.from_numpy, inputs_of(name))), io.BytesIO()
    torch.onnx.export(module, inputs, file, opset_version=17, dynamo=False)
    return file.getvalue(), module(*inputs).numpy()


def on_gcrt(name: str, model_file: Path) -> tuple[Callable, Callable, Callable]:
    import gcrt

    model = gcrt.load(model_file)
    feeds = {info.name: gcrt.GCTensor.from_numpy(x) for info, x in zip(model.inputs, inputs_of(name))}

    def launch() -> gcrt.GCTensor:
        (result,) = model.run(feeds, on_device=True).values()
        return result

    return launch, gcrt.GCScheduler.get().sync, lambda: launch().numpy()


def on_pytorch(name: str, model_file: Path) -> tuple[Callable, Callable, Callable]:
    import torch

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    module, inputs = _module(name).cuda(), [torch.from_numpy(x).cuda() for x in inputs_of(name)]
    return lambda: module(*inputs), torch.cuda.synchronize, lambda: module(*inputs).cpu().numpy()


# Each gives three calls: start the operator, wait for the device, and fetch a result.
OPERATOR_RUNTIMES = {"gcrt": on_gcrt, "pytorch": on_pytorch}
