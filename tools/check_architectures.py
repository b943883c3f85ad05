"""Export torchvision's architectures with seeded weights, and check gcrt against onnxruntime on each.

Exporting needs torch and torchvision, which gcrt does not depend on. A model that is already in FOLDER is not exported
again, so the two halves can run in different environments: first with --export-only where torch is.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

CLASSIFIERS = ("vit_b_16", "convnext_tiny", "efficientnet_b0", "shufflenet_v2_x1_0", "swin_t")
SEGMENTERS = ("lraspp_mobilenet_v3_large", "deeplabv3_mobilenet_v3_large")
TOLERANCE = 1e-4  # relative, in the L2 norm


def export(name: str, size: int, opset: int, small: bool, path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    if name == "vit_b_16":
        shape = (2, 3, 96, 384) if small else (12, 12, 768, 3072)  # layers, heads, width, feed-forward width
        network = torchvision.models.VisionTransformer(size, 16, *shape)
    else:
        network = torchvision.models.get_model(name, **({"weights_backbone": None} if name in SEGMENTERS else {}))
    # Fresh networks have zero heads, tiny layer scales and unit statistics, which would hide most errors.
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        network.train()(torch.randn(4, 3, size, size))
    torch.onnx.export(network.eval(), (torch.randn(1, 3, size, size),), str(path), opset_version=opset, dynamo=False)


def check(path: Path, size: int) -> bool:
    import onnxruntime

    import gcrt

    x = np.random.default_rng(0).standard_normal((1, 3, size, size), np.float32)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (want,) = session.run(None, {session.get_inputs()[0].name: x})
    with gcrt.load(path) as model:
        model.run(x)
        start = time.perf_counter()
        (got,) = model.run(x).values()
        elapsed, dispatches = time.perf_counter() - start, len(model.plan(x).steps)
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    verdict = "ok  " if error <= TOLERANCE else "FAIL"
    print(f"{verdict} {path.stem:44} error {error:.1e} {dispatches:5} dispatches {1000 * elapsed:9.2f} ms", flush=True)
    return bool(error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", default=CLASSIFIERS + SEGMENTERS, help="torchvision's names of models")
    parser.add_argument("--opset", type=int, default=14, help="before 17, layer norm is exported in parts")
    parser.add_argument("--small", action="store_true", help="64x64 pictures, and a ViT of two narrow layers")
    parser.add_argument("--export-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    size, passed = 64 if arguments.small else 224, True
    for name in arguments.names:
        path = arguments.folder / f"{name}_{size}_opset{arguments.opset}.onnx"
        if not path.exists():
            export(name, size, arguments.opset, arguments.small, draft := path.with_suffix(".part"))
            draft.replace(path)
        if not arguments.export_only:
            passed &= check(path, size)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
