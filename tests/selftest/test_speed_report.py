"""The peaks and the kernels' shares in `gcrt selftest --report`."""

import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import gcrt
from gcrt.cli import main
from gcrt.selftest import peaks, speed


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr("gcrt.cli.selftest.checks", list)
    monkeypatch.setattr("gcrt.cli.selftest.network_milliseconds", lambda scheduler: 1.0)
    monkeypatch.setattr(peaks, "_LONG_ENOUGH", 0)
    monkeypatch.setattr(peaks, "_TIMED_SECONDS", 0)
    monkeypatch.setattr(speed, "_SECONDS_AT_PEAK", 0)
    monkeypatch.setattr(speed, "_CHANNELS", 8)
    monkeypatch.setattr(speed, "_HEAD_WIDTH", 8)
    path = tmp_path / "report.txt"
    return lambda: (CliRunner().invoke(main, ["selftest", "--report", str(path)]).exit_code, path.read_text())


def test_it_has_the_peaks_and_each_layer_with_its_tile(report):
    status, text = report()
    assert status == 0, text
    assert re.findall(r"^peak (\w+) +[\d.]+ G", text, re.M) == ["float32", "mediump", "bandwidth"]
    layers = re.findall(r"^(.+?) +\d+x\S+ +[\d.]+ +[\d.]+ +[\d.]+% +[\d.]+ +[\d.]+%  (.+)", text, re.M)
    assert [name for name, _ in layers] == [layer.name for layer in speed._layers()]
    assert all("[" in pick for name, pick in layers if name != "sum")


def test_a_probe_that_skips_work_gives_no_figure(report, monkeypatch):
    real = peaks._kernel

    def lazy(*arguments, **defines):
        kernel = real(*arguments, **defines)
        kernel.source = replace(kernel.source, text=kernel.source.text.replace("pass = 0", "pass = 1"))
        return kernel

    monkeypatch.setattr(peaks, "_kernel", lazy)
    status, text = report()
    assert status == 1 and "wrong results" in text and "GFLOP/s" not in text


@pytest.mark.parametrize("precision", ["highp", "mediump"])
def test_the_longest_loop_is_still_exact(precision):
    scheduler = gcrt.GCScheduler.get()
    kernel, result, expected = peaks.arithmetic_probe(scheduler, precision, 1, peaks._MOST_PASSES)
    scheduler.dispatch(kernel)
    assert np.array_equal(result.numpy(), expected)


@pytest.mark.parametrize("measure", [peaks.peak_bandwidth, lambda scheduler: peaks.peak_flops(scheduler, "highp")])
@pytest.mark.parametrize(("rate", "most"), [(1e15, 1 << 23), (1e8, 2e6)], ids=["fast", "slow"])
def test_a_probe_grows_only_while_it_is_short_and_within_the_budget(measure, rate, most, monkeypatch):
    scheduler, works = gcrt.GCScheduler.get(), []
    device = replace(scheduler.device, family=replace(scheduler.device.family, work_budget=1 << 23))
    monkeypatch.setattr(gcrt.GCScheduler, "device", device)
    monkeypatch.setattr(peaks, "_TIMED_SECONDS", 0)
    real = gcrt.GCScheduler.time_steps

    def at_rate(self, steps, repeats=1):
        real(self, steps)
        works.append(steps[0].kernel.work)
        return works[-1] / rate

    monkeypatch.setattr(gcrt.GCScheduler, "time_steps", at_rate)
    measure(scheduler)
    assert most / 2 < max(works) <= most
