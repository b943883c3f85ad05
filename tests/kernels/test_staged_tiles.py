"""The staged products' large tiles, and their products of halves, against sums in float64."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import noise, relative_error

from gcrt.compiler.ops import Conv, MatMul
from gcrt.core.layout import Layout
from gcrt.core.types import F32
from gcrt.gl.limits import Pick
from gcrt.kernels.operand import Operand
from gcrt.runtime.kernel import storages
from gcrt.runtime.storage import View
from gcrt.validate.dispatch import check_step

PADDED = Conv.of((3, 3), pads=(1, 1, 1, 1))


def lowered(scheduler, op, x, weights, halves_allowed=True, by_input=False):
    """For a GPU of one core, on which even a small product is worth halves. Returns the choice and the result."""
    channels = op.sliced_axis([], [], x)
    layout = Layout.dense(weights.shape, sliced=0) if by_input else op.constant_layout(1, weights.shape)
    views = [View.constants([pair])[0] for pair in ((x, Layout.dense(x.shape, sliced=channels)), (weights, layout))]
    dst = View.scratch(op.reference(x, weights).shape, F32)
    device = replace(scheduler.device, halves_allowed=halves_allowed, cores=1)
    return op.lower(device, views, [Operand(dst)])[0].choice, dst


def run(scheduler, choice, pick, dst):
    (kernel,) = choice.build(pick)
    for storage in storages([kernel]):
        storage.allocate(scheduler.context)
    scheduler.dispatch(kernel)
    scheduler.sync()
    return dst.read()


def in_halves(choice, pick):
    return "#define HALVES 1\n" in choice.build(pick)[0].source.text


def drawn(choice, variant, wanted=lambda tile: True):
    picks = [pick for pick in choice.candidates() if pick.variant == variant and wanted(pick.tile)]
    return random.Random(choice.problem).choice(picks)


@pytest.mark.parametrize(("pixels", "slices"), [(5, 3), (7, 2), (12, 2)])
def test_tiles_of_odd_shapes(as_gpu, pixels, slices):
    a, b = noise(75, 150), noise(150, 70)
    choice, dst = lowered(as_gpu, MatMul(), a, b)
    pick = drawn(choice, "conv_staged", lambda tile: tile[:2] == (pixels, slices))
    assert relative_error(run(as_gpu, choice, pick, dst), a.astype(np.float64) @ b) < 1e-6


@pytest.mark.parametrize(
    ("op", "x", "weights", "variant", "by_input"),
    [
        (MatMul(), (45, 268), (268, 36), "conv_staged", False),
        (MatMul(), (45, 268), (268, 36), "conv_staged", True),
        (PADDED, (2, 28, 7, 6), (20, 28, 3, 3), "conv_staged", False),
        (PADDED, (2, 28, 7, 6), (20, 28, 3, 3), "conv_column", False),
    ],
)
def test_halves_err_about_twice_as_much_as_rounding_the_tensors(as_gpu, op, x, weights, variant, by_input):
    x, weights = np.maximum(noise(*x), 0), noise(*weights) / 16
    want = op.reference(x, weights)
    rounded = np.float16(op.reference(np.float16(x), np.float16(weights)))
    choice, dst = lowered(as_gpu, op, np.float16(x), np.float16(weights), by_input=by_input)
    pick = drawn(choice, variant, lambda tile: math.prod(tile[:2]) <= 4)
    assert in_halves(choice, pick)
    assert relative_error(np.float16(run(as_gpu, choice, pick, dst)), want) < 2.5 * relative_error(rounded, want)


@pytest.mark.parametrize("scale", [300, 1e-3])
def test_sums_beyond_the_range_of_halves_are_made_in_floats(as_gpu, scale):
    a, b = np.float16(scale * noise(45, 268)), np.float16(scale * noise(268, 36))
    choice, dst = lowered(as_gpu, MatMul(), a, b)
    got = run(as_gpu, choice, Pick("conv_staged", (2, 1, 8, 4, 2, 1, 2)), dst)
    assert relative_error(got, a.astype(np.float64) @ b) < 1e-6


def test_infinities_and_nan_reach_only_their_rows(as_gpu):
    a, b = np.float16(noise(45, 268)), np.float16(abs(noise(268, 36)) + 0.1)
    a[3, 5], a[40, 267] = -np.inf, np.nan
    choice, dst = lowered(as_gpu, MatMul(), a, b)
    got = run(as_gpu, choice, Pick("conv_staged", (2, 1, 8, 4, 2, 1, 2)), dst)
    np.testing.assert_allclose(got, a.astype(np.float64) @ b, atol=0.1)


def test_only_half_precision_multiplies_halves(as_gpu):
    choice, _ = lowered(as_gpu, MatMul(), np.float16(noise(45, 268)), np.float16(noise(268, 36)), halves_allowed=False)
    assert not in_halves(choice, drawn(choice, "conv_staged"))


def test_halves_validate_when_they_are_made_again(as_gpu, monkeypatch):
    choice, dst = lowered(as_gpu, MatMul(), np.float16(noise(130, 36) / 1e4), np.float16(noise(36, 60)))
    pick = Pick("conv_staged", (1, 1, 16, 4, 2, 1, 2))
    findings = []
    monkeypatch.setitem(vars(as_gpu), "observer", lambda step: findings.extend(check_step(step)))
    run(as_gpu, choice, pick, dst)
    assert in_halves(choice, pick)
    assert not findings
