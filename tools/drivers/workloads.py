"""The graphs whose shaders are compiled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from vision import vision_graphs

from gcrt.compiler.examples import example_graphs
from gcrt.compiler.graph import Graph
from gcrt.importers.formats import open_model
from gcrt.inputs.files import sample_inputs
from gcrt.segments.assumptions import Variation
from gcrt.segments.tracing import Place, trace
from gcrt.selftest.network import Classifier


def workloads(models: list[Path]) -> Iterator[tuple[str, list[Graph]]]:
    yield "operator examples", [graph for graph, _ in example_graphs()]
    yield "the same, with sizes that vary", [graph for graph, _ in example_graphs(sizes_vary=True)]
    yield "vision, at 1080p", list(vision_graphs())
    yield "ResNet-18", [resnet18()]
    for path in models:
        yield path.name, [model_graph(path)]


def resnet18() -> Graph:
    net = Classifier(224)
    x = net.max_pool(net.relu(net.convolve(net.image, 64, 7, stride=2)))
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[1]
        y = net.convolve(net.relu(net.convolve(x, channels, 3, stride)), channels, 3)
        shortcut = x if stride == 1 else net.convolve(x, channels, 1, stride)
        x = net.relu(net.builder.apply("add", y, shortcut))
    return net.finish(x, 1000)


def model_graph(path: Path) -> Graph:
    """Return the graph of the model's first segment, for the inputs in NAME.io.npz (see `check_models.py`) if any."""
    importer = open_model(path)
    recording = path.with_suffix(".io.npz")
    if recording.exists():
        arrays = np.load(recording)
        feeds = [arrays[f"input_{index}"] for index in range(len(importer.inputs))]
    else:
        feeds = list(sample_inputs(importer.inputs).values())
    routine = importer.routine()
    variation = Variation({name: info.shape for name, info in zip(routine.inputs, importer.inputs)})
    return trace(routine, Place(), dict(zip(routine.inputs, feeds)), variation, is_model=True).graph
