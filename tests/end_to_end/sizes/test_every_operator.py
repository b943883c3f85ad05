"""The onnx package's node tests with every size left open: at their own sizes, and then at others."""

import numpy as np
import onnx
import pytest
from helpers import is_from_cache
from node_cases import CASES, CORRECTED_IN_1_24, REFUSED, as_array, data_of, model_of

import gcrt
from gcrt.graph.backends.reference import ReferenceExecutable

EACH_OPERATOR = 2  # cases


def some_of_each():
    by_operator = {}
    for case in CASES:
        if case.name not in (*REFUSED, *CORRECTED_IN_1_24):
            by_operator.setdefault(model_of(case).graph.node[0].op_type, []).append(case)
    return [case for cases in by_operator.values() for case in cases[:: -(-len(cases) // EACH_OPERATOR)]]


def with_open_sizes(model):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info in (*model.graph.input, *model.graph.output):
        for size in info.type.tensor_type.shape.dim:
            size.Clear()
    return model.SerializeToString()


def assert_agree(results, wanted, case):
    for got, want in zip(results.values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, max(case.rtol, 2e-3 * (want.dtype == "f2")), case.atol, strict=True)


@pytest.mark.parametrize("case", some_of_each(), ids=lambda case: case.name.removeprefix("test_"))
def test_node_case(case, cache, tmp_path):
    inputs, outputs = (list(map(as_array, arrays)) for arrays in data_of(case)[0])
    (path := tmp_path / "model").write_bytes(with_open_sizes(model_of(case)))
    model = gcrt.load(path)
    names = [info.name for info in model.inputs]
    assert_agree(model.run(dict(zip(names, inputs))), outputs, case)
    if len(model.stages(dict(zip(names, inputs)))) > 1:
        return

    # The other sizes meet the plan as the cache gives it back.
    model = gcrt.load(path)
    assert_agree(model.run(dict(zip(names, inputs))), outputs, case)
    assert is_from_cache(model), model.cache_report()

    # Every axis of one size changes alike, wherever the operator can take that.
    case.atol = max(case.atol, 1e-3 if any(x.dtype == "f2" for x in outputs) else 1e-5)
    for size in sorted({size for x in inputs for size in x.shape if size > 1}):
        for new in (size + 3, 1):
            resized = [np.resize(x, [new if n == size else n for n in x.shape]) for x in inputs]
            feeds = dict(zip(names, resized))
            try:
                wanted = ReferenceExecutable(model.graph(feeds)).run(resized)
            except gcrt.GCError:
                with pytest.raises(gcrt.GCError):
                    model.run(feeds)
            else:
                assert_agree(model.run(feeds), wanted, case)
