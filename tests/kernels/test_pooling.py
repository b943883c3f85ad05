"""Windows that are pooled axis by axis, and the sums of local response normalisation."""

import numpy as np
import pytest
from helpers import assert_close, noise

import gcrt
from gcrt.compiler import ops
from gcrt.core.sliding import Sliding
from gcrt.core.types import Spec
from gcrt.kernels.operand import Operand
from gcrt.kernels.reductions import pool
from gcrt.runtime.storage import View
from gcrt.validate.builtin import Case

OVERHANGING = Sliding.of((7, 6), (2, 1), (1, 2), pads=(3, 1, 2, 4), ceil=True)


def shaders_of(op, x, sliced):
    """Whose result must be the reference's."""
    scheduler = gcrt.GCScheduler.get()
    result = op.infer(Spec(x.shape, x.dtype))
    src, dst = View.scratch(x.shape, x.dtype, sliced), View.scratch(result.shape, result.dtype, sliced)
    kernels = op.lower(scheduler.device, [src], [Operand(dst)])
    assert_close(Case("", kernels, [(src, x)], [dst]).run_on(scheduler)[0], op.reference(x).astype(np.float32))
    return [kernel.shader for kernel in kernels]


@pytest.mark.parametrize(("kind", "count_padding"), [("max", False), ("mean", False), ("mean", True)])
def test_a_large_window_is_pooled_axis_by_axis(kind, count_padding, monkeypatch):
    monkeypatch.setattr(pool, "_LOADS_PER_DISPATCH", 0)
    assert shaders_of(ops.Pool(kind, OVERHANGING, count_padding), noise(2, 5, 15, 14), 1) == ["pool", "pool"]


@pytest.mark.parametrize(("size", "sliced", "shader"), [(2, 1, "lrn"), (9, None, "lrn"), (10, 1, "pool")])
def test_local_response_windows(size, sliced, shader):
    assert shaders_of(ops.LRN((1,), size, 0.3, 0.75, 1.5), noise(2, 13, 3), sliced) == [shader]
