"""What is measured, against whom, and the files that each runtime needs for it."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from images import JOBS
from operators import OPERATORS, exported
from series import CACHES, SERIES, STATE
from workload import QUANTIZED, Workload

_IMAGE = (1, 3, 224, 224)
_PEERS = ("gcrt16", "pytorch", "pytorch16", "webgpu")
_TOKENS = {"minilm": 30522, "prompt": 49152}  # the networks that read text, with the words that they know


def _network(name: str, source: str, shape: tuple[int, ...] = _IMAGE, more_peers: tuple[str, ...] = ()) -> Workload:
    return Workload(name, "network", source, (*_PEERS, *more_peers), shape)


_RESNET50 = _network("ResNet-50", "resnet50", more_peers=("ncnn",))
_EFFICIENTNET = _network("EfficientNet-B0", "efficientnet_b0")
_PROMPT = _network("Llama 135M, a prompt of 512", "prompt", (1, 512), ("gcrt4",))
# The workloads whose start is timed, each with the runtimes that start it.
STARTED = {_EFFICIENTNET: ("gcrt", "webgpu"), _RESNET50: ("gcrt", "ncnn", "webgpu"), _PROMPT: ("gcrt", "webgpu")}
WORKLOADS = [
    _network("MobileNetV2", "mobilenet_v2", more_peers=("ncnn",)),
    _network("ResNet-18", "resnet18", more_peers=("ncnn",)),
    _RESNET50,
    _network("ResNet-50, batch 32", "resnet50", (32, 3, 224, 224)),
    _EFFICIENTNET,
    _network("MobileNetV3, batch 16", "mobilenet_v3_large", (16, 3, 224, 224)),
    _network("DenseNet-121", "densenet121"),
    _network("ConvNeXt-T", "convnext_tiny"),
    _network("YOLO's backbone, 640×640", "cs3darknet_m", (1, 3, 640, 640)),
    _network("DeepLabV3, 512×512", "deeplab", (1, 3, 512, 512)),
    _network("U-Net, 512×512", "unet", (1, 3, 512, 512)),
    _network("EDSR upscaler, 320×180", "upscaler", (1, 3, 180, 320)),
    _network("ViT-S/16", "vit_small_patch16_224"),
    _network("Swin-T", "swin_tiny_patch4_window7_224"),
    _network("DINOv2-S, 518×518", "vit_small_patch14_dinov2", (1, 3, 518, 518)),
    _network("SegFormer-B0, 512×512", "segformer", (1, 3, 512, 512)),
    _network("Whisper-tiny's encoder", "whisper", (1, 80, 3000)),
    _network("HiFi-GAN, 200 frames", "vocoder", (1, 200, 80)),
    _network("MiniLM-L6, 128 tokens", "minilm", (1, 128)),
    _network("MiniLM-L6, batch 32", "minilm", (32, 128), ("gcrt8",)),
    _PROMPT,
    _network("Two-way LSTM, 200 steps", "lstm", (200, 1, 256)),
    _network("GRU, 100 steps, batch 16", "gru", (100, 16, 128)),
    *(Workload(name, "operator", name, ("pytorch",)) for name in OPERATORS),
    Workload("blazeface_short", "file", "blazeface_short.tflite", ("litert",)),
    Workload("face_landmark", "file", "face_landmark.tflite", ("litert",)),
    Workload("hand_landmark_lite", "file", "hand_landmark_lite.tflite", ("litert",)),
    Workload("mobilenetv2_int8", "file", "mobilenetv2_int8.tflite", ("litert",)),
    Workload("ppocrv4_rec, 48×320", "file", "ppocrv4_rec.onnx", ("webgpu",), (1, 3, 48, 320)),
    Workload("MiniLM-L6, 5 to 60 tokens", "series", "sentences", ("webgpu", "cpu")),
    Workload("Decoder, cache through the host", "series", "decoder", ("webgpu",)),
    Workload("Decoder, cache as state", "series", "decoder", ("gcrt4", "cpu"), keeps_state=True),
    Workload("1080p NV12 to MobileNetV2", "network", "mobilenet_v2", ("opencv1", "opencv"), _IMAGE, takes_frames=True),
    *(Workload(name, "image", name, ("copy", "opencv") if job.is_local else ("opencv",)) for name, job in JOBS.items()),
    Workload("GCGEMM 4096³", "kernel", "gemm", ("pytorch",), (4096, 4096)),
    Workload("Multiply 2²⁶ elements", "kernel", "multiply", ("pytorch",), (1 << 26,)),
    Workload("Multiply 16 elements, host time", "kernel", "multiply", ("pytorch",), (16,)),
]


def prepare(workload: Workload, folder: Path, models: Path | None) -> None:
    """Write the model, seeded inputs, and the outputs of a CPU runtime. Kernels and image functions need no files."""
    path, random = workload.model_file(folder), np.random.default_rng(0)
    if workload.kind in ("kernel", "image") or workload.file(folder, ".outputs.npz").exists():
        return
    if workload.kind == "series":
        _prepare_series(workload, folder)
        return
    if workload.kind == "operator":
        model, result = exported(workload.source)
        path.write_bytes(model)
        np.savez(workload.file(folder, ".outputs.npz"), result)
        return
    if workload.source in _TOKENS:
        mask = [np.ones(workload.shape, np.int64)] if workload.source == "minilm" else []
        inputs = [random.integers(0, _TOKENS[workload.source], workload.shape), *mask]
    else:
        inputs = [random.standard_normal(workload.shape, np.float32)]
    if workload.kind == "file":
        path.write_bytes((models / workload.source).read_bytes())
    else:
        _export(workload, folder, inputs)
    for runtime, quantized in _quantized_copies(workload, folder).items():
        np.savez(workload.expected_file(folder, runtime), *_run_onnxruntime(quantized, inputs)[1])
    inputs, outputs = _run_litert(path, random) if path.suffix == ".tflite" else _run_onnxruntime(path, inputs)
    np.savez(workload.file(folder, ".inputs.npz"), **inputs)
    np.savez(workload.file(folder, ".outputs.npz"), *outputs)


def _prepare_series(workload: Workload, folder: Path) -> None:
    import torch
    from decoder import Decoder
    from networks import MiniLM

    torch.manual_seed(0)
    path = workload.model_file(folder)
    if workload.source == "decoder":
        network, outputs = Decoder(), ["logits", *STATE]
        axes = {"tokens": {1: "new"}} | {name: {2: "past"} for name in CACHES}
        arguments = (torch.ones(1, 2, dtype=torch.int64), *torch.ones(len(CACHES), 1, 3, 5, 64))
    else:
        network, outputs = MiniLM(), None
        axes = {name: {0: "batch", 1: "length"} for name in ("tokens", "mask")}
        arguments = tuple(torch.ones(2, 2, 7, dtype=torch.int64))
    names = {"input_names": list(axes), "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(network.eval(), arguments, path, opset_version=17, dynamo=False, **names)
    for runtime, model in (_quantized_copies(workload, folder) | {"gcrt": path}).items():
        outputs = SERIES[workload.source](partial(_session(model).run, None))
        np.savez(workload.expected_file(folder, runtime), *outputs)


def _quantized_copies(workload: Workload, folder: Path) -> dict[str, Path]:
    """Write the file of each runtime that has its own."""
    path = workload.model_file(folder)
    copies = {runtime: workload.file(folder, f".{runtime}.onnx") for runtime in QUANTIZED if runtime in workload.peers}
    if "gcrt4" in copies:
        from gcrt.quantize import quantize_model

        copies["gcrt4"].write_bytes(quantize_model(path, weights="int4"))
    if "gcrt8" in copies:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(path, copies["gcrt8"])
    return copies


def _export(workload: Workload, folder: Path, inputs: list[np.ndarray]) -> None:
    import torch
    from networks import build, calibrate

    torch.set_num_threads(2)  # there is a process for each core
    arguments = tuple(map(torch.from_numpy, inputs))
    network = build(workload.source)
    calibrate(network, workload.shape)
    torch.save(network.state_dict(), workload.file(folder, ".weights"))
    with torch.no_grad():
        torch.onnx.export(network, arguments, workload.model_file(folder), opset_version=17, dynamo=False)
    if "ncnn" in workload.peers:
        import pnnx

        script = workload.file(folder, ".pt")
        torch.jit.trace(network, arguments).save(script)
        shape = f"inputshape=[{','.join(map(str, workload.shape))}]"
        subprocess.run([pnnx.EXEC_PATH, script.name, shape, "fp16=0"], cwd=folder, check=True, capture_output=True)


def _session(path: Path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")  # float32, and not int8, sums
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run_onnxruntime(path: Path, arrays: list[np.ndarray]) -> tuple[dict, list]:
    session = _session(path)
    inputs = {info.name: array for info, array in zip(session.get_inputs(), arrays)}
    return inputs, session.run(None, inputs)


def _run_litert(path: Path, random: np.random.Generator) -> tuple[dict, list]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (info,) = interpreter.get_input_details()
    floats = info["dtype"] == np.float32
    x = (random.random(info["shape"]) if floats else random.integers(0, 256, info["shape"])).astype(info["dtype"])
    interpreter.set_tensor(info["index"], x)
    interpreter.invoke()
    return {info["name"]: x}, [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]
