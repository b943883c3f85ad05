"""The checked run over lines of the shaders that no operator's example reaches: they need odd values or devices."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import noise

from gcrt.compiled.config import GraphConfig
from gcrt.compiler.examples import example_graph
from gcrt.compiler.lowering import lower
from gcrt.compiler.ops import Conv, Recurrent
from gcrt.compiler.ops.op import Example
from gcrt.gl.families import FAMILIES
from gcrt.gl.limits import Device, Limits
from gcrt.validate.builtin import Case

PADDED = Conv.of((3, 3), pads=(1, 1, 1, 1))


def check(example, device, wanted, file, code, precision="f32"):
    """Runs the first pick that is `wanted`. The line of `file` that holds `code` must run, and the result be right."""
    graph, inputs = example_graph(example, 0)
    config = GraphConfig(precision=precision)
    choice = next(kernel.choice for kernel in lower(graph, device, config).kernels if kernel.choice)
    pick = next(filter(wanted, choice.candidates()))
    lowered = lower(graph, replace(device, tiles={choice.problem: pick}), config)
    findings, outputs, coverage = Case("", lowered.kernels, list(zip(lowered.inputs, inputs)), lowered.outputs).run()
    assert findings == []

    lines = (line for kernel in lowered.kernels for line in zip(kernel.source.origins, kernel.source.text.split("\n")))
    number = next(number for (path, number), text in lines if path.endswith(file) and code in text)
    (has_run,) = (known for path, known in coverage.files.items() if path.endswith(file))
    assert has_run[number]

    with np.errstate(invalid="ignore"):
        want = example.op.reference(*example.inputs)
    tolerance = 1e-4 if precision == "f32" else 2e-3  # the inputs are then rounded to halves
    np.testing.assert_allclose(outputs[0], want, atol=tolerance * np.abs(want[np.isfinite(want)]).max())


def device_of(family, **limits):
    return Device(limits=Limits(**limits)).of_family(FAMILIES[family])


@pytest.mark.parametrize("variant", ["winograd", "conv_winograd"])
def test_winograd_repairs_what_an_infinity_spoils(variant):
    x = noise(1, 4, 5, 5)
    x[0, 1, 2, 0] = np.inf
    example = Example(replace(PADDED, winograd=True), [x, noise(4, 4, 3, 3)], [1])
    check(example, device_of("nvidia"), lambda pick: pick.variant == variant, "winograd.glsl", "sum += load_weights")


def test_strips_add_up_in_floats_what_is_too_small_for_halves():
    example = Example(PADDED, [noise(1, 4, 4, 4) / 100, noise(4, 4, 3, 3) / 100], [1])
    device = device_of("amd", blocks=8, bindings=8)

    def in_halves(pick):
        return pick.variant == "conv_strip" and pick.tile[3] > 0

    check(example, device, in_halves, "conv_strip.comp", "sum += load_weights", precision="f16")


def test_a_recurrent_step_shuffles():
    def has_small_teams(pick):
        return pick.variant == "recurrent_step" and pick.tile[:3] == (8, 1, 1) and pick.tile[3] > 1

    device = device_of("nvidia", subgroup_size=32)
    check(next(Recurrent.examples()), device, has_small_teams, "recurrent_step.comp", "subgroupShuffleXor")


@pytest.mark.parametrize("variant", ["recurrent", "recurrent_step"])
def test_a_recurrent_layer_loads_one_gate_at_a_time(variant):
    example, device = next(Recurrent.examples()), device_of("mali-midgard")
    check(example, device, lambda pick: pick.variant == variant, "recurrent.glsl", "sums = vec4(dot(")
