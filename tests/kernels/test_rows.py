"""The kernels that walk along rows: every kind of lanes, in pieces and whole, with subgroups and without."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import assert_close, noise

import gcrt
from gcrt.compiler import ops
from gcrt.core.types import Spec, storage_type
from gcrt.gl.limits import Limits
from gcrt.kernels.operand import Operand
from gcrt.kernels.reductions.walks import Tile, Walk
from gcrt.kernels.variants import Tiles
from gcrt.runtime.storage import View
from gcrt.validate import dispatch
from gcrt.validate.builtin import Case

SHAPE = (2, 70, 3)
LAYOUTS = {"APART": None, "ALONG": 1, "ACROSS": 0}  # the sliced axis


def masked():
    """With rows whose first pieces are all -inf, a row that is nothing else, and a NaN."""
    x = 5 * noise(*SHAPE)
    x[0, :60], x[1, :, 0], x[1, 9, 1] = -np.inf, -np.inf, np.nan
    return x


OPERATORS = {
    "max": (ops.Reduce("max", (1,)), masked()),
    "last argmin": (ops.ArgExtreme(1, largest=False, last=True), np.round(masked() / 9)),
    "softmax": (ops.Softmax((1,), zero_if_masked=True), masked()),
    "log softmax": (ops.Softmax((1,), log=True), masked()),
    "norm": (ops.Normalize((1,), 1e-5), noise(*SHAPE) + np.float32(1000)),
}


def case_of(monkeypatch, device, op, x, lanes, tile):
    monkeypatch.setattr(Walk, "tiles", lambda *_, **__: Tiles.in_order([tile]))
    result = op.infer(Spec(x.shape, x.dtype))
    src, dst = View.scratch(x.shape, x.dtype, LAYOUTS[lanes]), View.scratch(result.shape, storage_type(result.dtype))
    kernels = op.lower(device, [src], [Operand(dst)])
    assert lanes in kernels[0].choice.problem
    with np.errstate(all="ignore"):
        return Case("rows", kernels, [(src, x)], [dst]), op.reference(x).reshape(result.shape).astype(dst.dtype)


@pytest.mark.parametrize("lanes", LAYOUTS)
@pytest.mark.parametrize("name", OPERATORS)
def test_rows_in_more_pieces_than_they_fill(name, lanes, monkeypatch):
    scheduler = gcrt.GCScheduler.get()
    case, want = case_of(monkeypatch, scheduler.device, *OPERATORS[name], lanes, Tile(4, 128, 7))
    assert len(case.kernels) == 2
    np.testing.assert_allclose(case.run_on(scheduler)[0], want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("size", "lanes", "split"), [(4, "ACROSS", 128), (16, "APART", 32), (64, "ALONG", 64)])
def test_subgroups_of_any_size(size, lanes, split, monkeypatch):
    monkeypatch.setattr(dispatch, "Launch", partial(dispatch.Launch, subgroup_size=size))
    device = replace(gcrt.GCScheduler.get().device, limits=Limits(subgroup_size=size))
    case, want = case_of(monkeypatch, device, *OPERATORS["norm"], lanes, Tile(split, 128, 1))
    findings, (got,), _ = case.run()
    assert findings == []
    assert_close(got, want)


def test_a_profile_has_no_subgroups():
    assert Limits(subgroup_size=32).within(Limits()).subgroup_size == 1
