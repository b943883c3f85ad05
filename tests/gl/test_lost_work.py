"""A driver that skips dispatches and says nothing, as the Raspberry Pi's and Mali's can."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import assert_close, node, noise, onnx_model

import gcrt
from gcrt.testing import run_shader
from gcrt.tune import Tuner


class Driver:
    """Skips the dispatches whose numbers are in `skipped`."""

    def __init__(self, scheduler):
        self.scheduler, self.count, self.skipped = scheduler, 0, ()
        self._dispatch = scheduler.context.api.glDispatchCompute

    def skip(self, numbers):
        self.count, self.skipped = 0, numbers

    def __call__(self, *groups):
        if self.count not in self.skipped:
            self._dispatch(*groups)
        self.count += 1


@pytest.fixture
def driver(scheduler_of_family):
    scheduler = scheduler_of_family("mali")
    scheduler.context.device = replace(scheduler.device, software=True)  # so that dispatches go through `api`
    scheduler.context.api.glDispatchCompute = driver = Driver(scheduler)
    return driver


def doubling(source, scheduler):
    result, function = gcrt.GCTensor(scheduler), gcrt.GCArithmeticAddition()
    function.configure(source, source, result)
    return function, result


def test_any_one_lost_dispatch_of_a_model_raises_and_the_next_run_is_right(driver, digits):
    model, x = gcrt.load(digits / "model.onnx", scheduler=driver.scheduler), noise(1, 1, 8, 8)
    want, dispatches = model.run(x)["scores"], len(model.plan(x).steps)
    for number in range(dispatches):
        driver.skip([number])
        with pytest.raises(gcrt.DeviceError, match=f"only {dispatches - 1} of {dispatches} dispatches"):
            model.run(x)
        assert driver.count == dispatches
        np.testing.assert_array_equal(model.run(x)["scores"], want)


def test_a_lost_tensor_cannot_be_read_or_used_until_it_is_written_again(driver):
    x = noise(9)
    first, middle = doubling(gcrt.GCTensor.from_numpy(x, ctx=driver.scheduler), driver.scheduler)
    second, result = doubling(middle, driver.scheduler)
    driver.skip([0])
    first.run()
    for use in (middle.numpy, middle.numpy, middle.map, second.run):
        with pytest.raises(gcrt.DeviceError, match="lost"):
            use()
    first.run()
    second.run()
    np.testing.assert_array_equal(result.numpy(), 4 * x)


def test_lost_packing_of_weights_is_done_again(driver):
    x, w = noise(2, 8), noise(12, 8)
    source, weights = (gcrt.GCTensor.from_numpy(array, ctx=driver.scheduler) for array in (x, w))
    result, layer = gcrt.GCTensor(driver.scheduler), gcrt.GCFullyConnectedLayer()
    layer.configure(source, weights, None, result)
    driver.skip([0])
    layer.run()
    with pytest.raises(gcrt.DeviceError):
        driver.scheduler.sync()
    layer.run()
    assert_close(result.numpy(), x @ w.T)


SHADER = """#version 310 es
layout(local_size_x = 4, local_size_y = 2) in;
layout(std430, binding = 0) buffer Data { uint main_count; };
void main() {  // main
    if (gl_LocalInvocationIndex > 0u) return;
    atomicAdd(main_count, 1u);
}"""


def test_a_users_shader_is_counted_too(driver):
    run = partial(run_shader, scheduler=driver.scheduler)
    assert run(SHADER, {0: np.uint32([0])}, (3, 2, 2))[0] == 12
    assert run(SHADER, {0: np.uint32([0])}, (3, 0, 2))[0] == 0
    driver.skip([0])
    with pytest.raises(gcrt.DeviceError):
        run(SHADER, {0: np.uint32([0])})


def test_the_tuner_rejects_a_tile_that_the_driver_skips(driver):
    x = noise(8, 16)
    model = gcrt.load(onnx_model([node("MatMul", "x,w")], {"x": x}, {"w": noise(16, 8)}), scheduler=driver.scheduler)
    tuner = Tuner(model.plan(x))
    driver.skip([1])  # after one run of the model
    tuner.round(deadline=np.inf)
    (contest,) = tuner.contests.values()
    assert len(contest.rejected) == 1 and contest.best == contest.choice.pick


def test_where_only_a_reset_loses_work_no_later_result_is_trusted(scheduler_of_family, digits):
    scheduler = scheduler_of_family("nvidia")
    scheduler.context.device = replace(scheduler.device, software=True)
    scheduler.context.api.glDispatchCompute = driver = Driver(scheduler)
    model, x = gcrt.load(digits / "model.onnx", scheduler=scheduler), noise(1, 1, 8, 8)
    model.run(x)
    for skipped in ([0], []):
        driver.skip(skipped)
        with pytest.raises(gcrt.DeviceError, match="the GPU was reset"):
            model.run(x)
