"""Both kinds of recurrent kernel against onnxruntime, whichever the costs would choose."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_onnxruntime, node, noise, onnx_model, onnxruntime_run

import gcrt

CELLS = [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1}), ("GRU", 3, {}), ("RNN", 1, {})]


def layer(kind, gates, options, hidden, direction):
    count = 2 if direction == "bidirectional" else 1
    rows = gates * hidden
    weights = {"w": noise(count, rows, 3), "r": noise(count, rows, hidden) / hidden, "b": noise(count, 2 * rows)}
    return [node(kind, "x,w,r,b,,h", hidden_size=hidden, direction=direction, **options)], weights


@pytest.mark.parametrize("seed", range(4))
def test_random_tiles_of_each_variant(seed, scheduler_of_family):
    random, scheduler = np.random.default_rng(seed), scheduler_of_family("nvidia")
    hidden, batch, length = map(int, (random.integers(5, 20), random.integers(1, 7), random.integers(1, 5)))
    nodes, weights = layer(*CELLS[seed % 4], hidden, "bidirectional")
    inputs = {"x": noise(length, batch, 3), "h": noise(2, batch, hidden)}
    kernels = assert_matches_onnxruntime(nodes, inputs, weights, scheduler=scheduler).plan(inputs).kernels
    (choice,) = {kernel.choice for kernel in kernels if kernel.shader.startswith("recurrent")}  # for both directions
    others = [pick for pick in choice.candidates() if pick.variant != choice.pick.variant]
    scheduler.device.tiles[choice.problem] = others[random.integers(len(others))]
    assert_matches_onnxruntime(nodes, inputs, weights, scheduler=scheduler)


@pytest.mark.parametrize("cell", CELLS[::2])
def test_a_wide_layer_at_any_length_and_batch(cell):
    nodes, weights = layer(*cell, 330, "reverse")
    data = onnx_model(nodes, {"x": ["t", "n", 3], "h": [1, "n", 330]}, weights)
    model = gcrt.load(data)
    for length, batch in (3, 5), (1, 2), (4, 3):
        inputs = {"x": noise(length, batch, 3), "h": noise(1, batch, 330)}
        assert_close(model.run(inputs)["y"], *onnxruntime_run(data, inputs))
    assert len(model.plan(inputs).kernels) < 10  # however long the sequences
