"""Each runtime's fastest ordinary way to run a model: a call from host arrays to host arrays."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from series import STATE
from workload import Workload

Run = Callable[[], list[np.ndarray]]


def _gcrt(workload: Workload, folder: Path, inputs: dict, suffix: str = "", precision: str = "f32") -> Run:
    import gcrt

    path = workload.file(folder, suffix) if suffix else workload.model_file(folder)
    model = gcrt.load(path, precision, state=STATE if workload.keeps_state else None)
    return lambda: list(model.run(inputs).values())


def _ncnn(workload: Workload, folder: Path, inputs: dict) -> Run:
    """ncnn runs with its defaults, which use half precision."""
    import ncnn

    net, (x,) = ncnn.Net(), inputs.values()
    net.opt.use_vulkan_compute = True
    net.load_param(str(workload.file(folder, ".ncnn.param")))
    net.load_model(str(workload.file(folder, ".ncnn.bin")))
    if not net.opt.use_vulkan_compute:
        raise RuntimeError("ncnn found no Vulkan device")

    def run() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x[0]))
            return [np.array(extractor.extract("out0")[1])]

    return run


def _webgpu(workload: Workload, folder: Path, inputs: dict) -> Run:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    options = onnxruntime.SessionOptions()
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    options.add_provider_for_devices([devices[0]], {})
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(workload.model_file(folder), options)
    if plugin.get_ep_name() not in session.get_providers():
        raise RuntimeError("onnxruntime fell back to the CPU")
    return lambda: session.run(None, inputs)


def _cpu(workload: Workload, folder: Path, inputs: dict) -> Run:
    import onnxruntime

    session = onnxruntime.InferenceSession(workload.model_file(folder), providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def _pytorch(workload: Workload, folder: Path, inputs: dict, half: bool = False) -> Run:
    """PyTorch replays one CUDA graph, between pinned memory. Halves are channels-last, for the tensor cores."""
    import torch
    from networks import build
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    torch.set_grad_enabled(False)
    dtype = torch.float16 if half else torch.float32
    network = build(workload.source)
    network.load_state_dict(torch.load(workload.file(folder, ".weights")))
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules()):
        with suppress(Exception):  # not every network can be traced
            network = fuse(network)
    is_channels_last = half and len(workload.shape) == 4
    form = {"dtype": dtype} | ({"memory_format": torch.channels_last} if is_channels_last else {})
    network = network.cuda().to(**form)
    sources = [torch.from_numpy(x).pin_memory() for x in inputs.values()]

    def forward() -> torch.Tensor:
        uploaded = (source.cuda(non_blocking=True) for source in sources)
        return network(*(x.to(**form) if x.is_floating_point() else x for x in uploaded)).float().contiguous()

    for _ in range(3):
        result = forward().cpu().pin_memory()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result.copy_(forward(), non_blocking=True)
    staged, fetched = [source.numpy() for source in sources], result.numpy()

    def run(network: object = network) -> list[np.ndarray]:  # the graph does not keep the weights alive
        for target, x in zip(staged, inputs.values()):
            target[...] = x
        graph.replay()
        torch.cuda.synchronize()
        return [fetched.copy()]

    return run


def _litert(workload: Workload, folder: Path, inputs: dict) -> Run:
    from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator

    model = CompiledModel.from_file(str(workload.model_file(folder)), HardwareAccelerator.GPU | HardwareAccelerator.CPU)
    if not model.is_fully_accelerated():
        print(f"note: LiteRT runs part of {workload.name} on the CPU")
    sources, results, (x,) = model.create_input_buffers(0), model.create_output_buffers(0), inputs.values()
    specs = [(array.size, array.dtype) for array in np.load(workload.file(folder, ".outputs.npz")).values()]

    def run() -> list[np.ndarray]:
        sources[0].write(x)
        model.run_by_index(0, sources, results)
        return [result.read(*spec) for result, spec in zip(results, specs)]

    return run


MODEL_RUNTIMES = {
    "gcrt": _gcrt,
    "gcrt16": partial(_gcrt, precision="f16"),
    "gcrt4": partial(_gcrt, suffix=".gcrt4.onnx"),
    "gcrt8": partial(_gcrt, suffix=".gcrt8.onnx"),
    "ncnn": _ncnn,
    "webgpu": _webgpu,
    "cpu": _cpu,
    "pytorch": _pytorch,
    "pytorch16": partial(_pytorch, half=True),
    "litert": _litert,
}


def _gcrt_kernel(name: str, a: np.ndarray, b: np.ndarray) -> tuple[Callable, Callable, Callable]:
    import gcrt

    x, y, result = gcrt.GCTensor.from_numpy(a), gcrt.GCTensor.from_numpy(b), gcrt.GCTensor()
    if name == "gemm":
        (function := gcrt.GCGEMM()).configure(x, y, None, result, 1.0, 0.0)
    else:
        (function := gcrt.GCPixelWiseMultiplication()).configure(x, y, result, 1.0)
    return function.run, gcrt.GCScheduler.get().sync, result.numpy


def _pytorch_kernel(name: str, a: np.ndarray, b: np.ndarray) -> tuple[Callable, Callable, Callable]:
    import torch

    x, y = torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()
    result, operation = torch.empty_like(x), torch.mm if name == "gemm" else torch.mul
    return lambda: operation(x, y, out=result), torch.cuda.synchronize, lambda: result.cpu().numpy()


# Each gives three calls: start the kernel, wait for the device, and fetch the result.
KERNEL_RUNTIMES = {"gcrt": _gcrt_kernel, "pytorch": _pytorch_kernel}
