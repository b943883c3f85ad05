"""A wrong argument gives one of gcrt's errors, which names it."""

import numpy as np
import pytest

import gcrt
from gcrt.graph import GraphConfig
from gcrt.runtime.source import Source

RAGGED = [[1, 2], [3]]


@pytest.mark.parametrize("names", [True, None, 3, [["conv"]], [3]])
def test_keep_float32_takes_only_names(names):
    with pytest.raises(gcrt.InvalidArgumentError, match=r"keep_float32 .* names"):
        GraphConfig(keep_float32=names)


@pytest.mark.parametrize("names", ["conv", ["conv"], {"conv"}, iter(["conv"])])
def test_keep_float32_takes_one_name_or_several(names):
    assert GraphConfig(keep_float32=names).keep_float32 == ("conv",)


@pytest.mark.parametrize("slot", ["src", 0.0, None])
def test_a_tensor_is_bound_by_number(slot):
    kernel = gcrt.GCKernel("empty", Source("", ()))
    with pytest.raises(gcrt.InvalidArgumentError, match="binding is a whole number"):
        kernel.bind(slot, gcrt.GCTensor.from_numpy(np.float32([1])))


def test_a_uniform_cannot_be_ragged():
    with pytest.raises(gcrt.InvalidArgumentError, match="the uniform 'offsets'"):
        gcrt.GCKernel("empty", Source("", ())).set_uniform("offsets", RAGGED)


def test_a_texture_cannot_be_ragged():
    with pytest.raises(gcrt.InvalidArgumentError, match="a texture is not an array"):
        gcrt.GCTexture(RAGGED)
