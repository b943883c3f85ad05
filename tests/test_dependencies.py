"""What older releases of the dependencies got wrong. tools/test-oldest runs this with the oldest that gcrt admits."""

from importlib.metadata import requires

import numpy as np
import onnx
import pytest
from helpers import node, onnx_model

import gcrt


def test_every_dependency_has_a_lower_bound():
    requirements = [line.split(";")[0] for line in requires("gcrt")]
    assert [each for each in requirements if ">=" not in each] == []


@pytest.mark.parametrize("is_raw", [True, False])
def test_bfloat16_weights_are_numbers_and_not_their_bits(is_raw):
    values = np.float32([1, 2, -0.375, 65536])
    bits = (values.view(np.uint32) >> 16).astype("<u2")
    stored = {"raw_data": bits.tobytes()} if is_raw else {"int32_data": bits.tolist()}
    nodes = [node("Cast", "w", "wide", to=onnx.TensorProto.FLOAT), node("Add", "x,wide")]
    model = onnx.load_from_string(onnx_model(nodes, {"x": (4,)}))
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.BFLOAT16, dims=[4], **stored)
    np.testing.assert_array_equal(gcrt.load(model).run(np.ones(4, np.float32))["y"], values + 1)
