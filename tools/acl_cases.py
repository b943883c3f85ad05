"""Run the configurations of ACL's validation suites, listed in CASES.json, against float64 formulas.

By default, it runs a fixed sample of each suite's small cases. It exits with 1 if any case fails.
"""

import itertools
import json
import math
import multiprocessing
import os
import random
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import acl_suites
import click
import numpy as np

import gcrt

TOLERANCE = {"float32": 1e-5, "float16": 2e-3}  # relative L2 error; integers must be equal
OUTRIGHT = 10  # an element fails if it is this many tolerances off, relative to its size plus the typical size
CHEAP_WORK = 3_000_000  # multiply-adds, or elements

Configuration = tuple[str, dict]  # a suite, and its settings
Verdict = tuple[float, str | None]  # the relative L2 error, and what is wrong, if anything


def configurations(data: dict) -> Iterator[Configuration]:
    """Yield each listed case in both float types, and then every point of each grid."""
    datasets = {}
    for section, members in data.items():
        if section not in ("_meta", "gles_grids"):
            for name, dataset in members.items():
                cases = [case if isinstance(case, dict) else {"input": case} for case in dataset["cases"]]
                datasets[name] = cases = [case for case in cases if not case.get("inconsistent")]
                yield from ((section, {**case, "dtype": dtype}) for case in cases for dtype in ("F32", "F16"))
    for grid, axes in data.get("gles_grids", {}).items():
        axes = dict(axes)
        for case in itertools.chain.from_iterable(datasets[name] for name in axes.pop("datasets")):
            yield from ((grid, {**case, **dict(zip(axes, values))}) for values in itertools.product(*axes.values()))


def work(settings: dict) -> int:
    """Estimate the multiply-adds of a case."""
    shapes = [settings.get(key, ()) for key in ("input", "output_computed")]
    taps = np.prod(settings.get("kernel", settings.get("pool_size", 1)))
    return settings.get("macs", max(map(math.prod, shapes)) * max(taps, 8))


def sample(cases: list[Configuration], per_suite: int) -> list[Configuration]:
    suites = {}
    for suite, settings in cases:
        if work(settings) <= CHEAP_WORK:
            suites.setdefault(suite, []).append((suite, settings))
    chosen = []
    for name, cheap in suites.items():
        chosen += random.Random(name).sample(cheap, min(per_suite, len(cheap)))
    return chosen


def judge(got: np.ndarray, want: np.ndarray) -> Verdict:
    tolerance = TOLERANCE.get(got.dtype.name, 0)
    got, want = got.astype(np.float64).ravel(), np.asarray(want, np.float64).ravel()
    distance, norm = abs(got - want), np.linalg.norm(want)
    error = np.linalg.norm(distance) / max(norm, 1e-30)
    typical = norm / math.sqrt(want.size)
    is_near = distance <= OUTRIGHT * tolerance * (abs(want) + typical)  # which NaN is not
    failed = np.count_nonzero(~is_near)
    return error, None if error <= tolerance and not failed else f"error {error:.2g}, {failed} elements fail outright"


def run_case(case: Configuration) -> Verdict:
    suite, settings = case
    warnings.filterwarnings("ignore", "gcrt is using the software renderer")
    try:
        verdicts = [judge(got, want) for got, want in acl_suites.run(suite, settings)]
    except gcrt.GCError as error:
        return math.nan, f"{type(error).__name__}: {error}"
    return max(error for error, _ in verdicts), next((fault for _, fault in verdicts if fault), None)


def results(cases: list[Configuration], jobs: int) -> Iterator[Verdict]:
    if jobs == 1:
        yield from map(run_case, cases)
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(run_case, cases, chunksize=4)  # neighbours share shaders


@click.command(help=__doc__)
@click.argument("path", metavar="CASES.json", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True, help="Run every case.")
@click.option("--per-suite", default=16, type=click.IntRange(1), show_default=True, help="The size of the sample.")
@click.option("--suite", "wanted", multiple=True, help="Run only this suite. May repeat.")
@click.option("--jobs", default=1, type=click.IntRange(1), show_default=True, help="Worker processes.")
def main(path: Path, everything: bool, per_suite: int, wanted: tuple[str, ...], jobs: int) -> None:
    try:
        cases = list(configurations(json.loads(path.read_bytes())))
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise click.BadParameter(f"{path} is not a list of ACL's cases: {error!r}") from None
    known = list(dict.fromkeys(suite for suite, _ in cases))
    if not set(wanted) <= set(known):
        raise click.BadParameter(f"the suites are {', '.join(known)}")
    cases = [case for case in cases if not wanted or case[0] in wanted]
    cases = cases if everything else sample(cases, per_suite)

    start = time.perf_counter()
    counts, failures, worst = Counter(), Counter(), Counter()
    for (suite, settings), (error, fault) in zip(cases, results(cases, jobs)):
        counts[suite] += 1
        worst[suite, settings["dtype"]] = max(worst[suite, settings["dtype"]], error)
        if fault:
            failures[suite] += 1
            click.echo(f"FAILED {suite} {json.dumps(settings)}: {fault}")

    click.echo(f"{'suite':32} {'cases':>6} {'failed':>6} {'worst F32':>10} {'worst F16':>10}")
    for suite, count in counts.items():
        errors = (f"{worst[suite, dtype]:.1e}" if (suite, dtype) in worst else "-" for dtype in ("F32", "F16"))
        click.echo(f"{suite:32} {count:6} {failures[suite]:6} " + " ".join(f"{error:>10}" for error in errors))
    device = gcrt.GCScheduler.get().device.name
    click.echo(f"{len(cases)} cases, {failures.total()} failed, in {time.perf_counter() - start:.0f} s on {device}")
    raise SystemExit(1 if failures or not cases else 0)


if __name__ == "__main__":
    main()
