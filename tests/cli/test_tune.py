import json
import math
from dataclasses import replace

import pytest
from click.testing import CliRunner
from helpers import assert_matches_onnxruntime, node, noise, onnx_model

import gcrt
from gcrt.cli import main
from gcrt.gl.discovery import open_context
from gcrt.gl.limits import Pick
from gcrt.runtime.tile_cache import cache_file, load_tiles, save_tiles
from gcrt.tune import Tuner

NETWORK = [node("Conv", "x,w")], {"x": noise(1, 8, 6, 6)}, {"w": noise(8, 8, 3, 3)}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def fresh_scheduler():
    return gcrt.GCScheduler(open_context(profile="es31-min"))


def choice_on(scheduler):
    return assert_matches_onnxruntime(*NETWORK, scheduler=scheduler).plan(NETWORK[1]).kernels[0].choice


def test_command_stores_winners_that_a_later_load_uses(tmp_path):
    (tmp_path / "net.onnx").write_bytes(onnx_model(*NETWORK))
    result = CliRunner().invoke(main, ["tune", str(tmp_path / "net.onnx"), "--seconds", "0.5", "--limits", "es31-min"])
    assert result.exit_code == 0 and "rejected" not in result.stdout, result.output
    scheduler = fresh_scheduler()
    choice = choice_on(scheduler)
    assert load_tiles(scheduler.device) == {choice.problem: choice.pick}

    other = choice.candidates()[5]
    save_tiles(scheduler.device, {choice.problem: other})
    assert choice_on(fresh_scheduler()).pick == other


def test_faster_tile_with_a_wrong_result_is_rejected():
    model = gcrt.load(onnx_model(*NETWORK))
    tuner = Tuner(model.plan(NETWORK[1]))
    (contest,) = tuner.contests.values()
    honest = contest.choice
    contest.choice = honest._replace(build=lambda tile: [replace(k, groups=(0, 1, 1)) for k in honest.build(tile)])
    tuner.round(math.inf)
    assert len(contest.rejected) == 1 and contest.best == honest.pick


def test_a_layer_that_stores_through_a_pixel_shuffle_is_tuned():
    nodes = [node("Conv", "x,w", "c"), node("DepthToSpace", "c", blocksize=2)]
    tuner = Tuner(gcrt.load(onnx_model(nodes, *NETWORK[1:])).plan(NETWORK[1]))
    tuner.round(math.inf)
    (contest,) = tuner.contests.values()
    assert tuner.tried == 1 and not contest.rejected


def test_a_contest_has_all_the_kernels_of_its_variant(scheduler_of_family):
    """In a plan, the transform of the weights runs beside the first layer."""
    scheduler, feeds = scheduler_of_family("nvidia"), NETWORK[1]
    nodes = [node("Conv", "x,first", "s"), node("Conv", "s,first", "t"), node("Conv", "t,w")]
    data = onnx_model(nodes, feeds, NETWORK[2] | {"first": noise(8, 8, 1, 1)})
    choice = gcrt.load(data, scheduler=scheduler).plan(feeds).kernels[-1].choice
    scheduler.device.tiles[choice.problem] = Pick("winograd", (1,))
    contest = Tuner(gcrt.load(data, scheduler=scheduler).plan(feeds)).contests[choice.problem]
    assert (contest.occurrences, len(contest.steps)) == (1, 4)


@pytest.mark.parametrize(
    "damage",
    [
        "",
        "[1]",
        '{"PROBLEM": 3}',
        '{"PROBLEM": [1, 2]}',
        '{"PROBLEM": ["conv", [1e999]]}',
        '{"PROBLEM": ["conv", [1, 2]]}',
        '{"PROBLEM": ["gone", []]}',
        "\0\xff",
    ],
)
def test_damaged_cache_is_ignored(damage):
    scheduler = fresh_scheduler()
    default = choice_on(scheduler)
    save_tiles(scheduler.device, {})
    cache_file(scheduler.device).write_text(damage.replace('"PROBLEM"', json.dumps(default.problem)))
    assert choice_on(fresh_scheduler()).pick == default.pick


def test_cache_of_another_driver_is_not_read():
    device = fresh_scheduler().device
    save_tiles(replace(device, version="an older driver"), {"problem": Pick("conv", (1, 2))})
    assert load_tiles(device) == {}
