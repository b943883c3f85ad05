"""The table of what one driver's compiler makes of each workload's shaders."""

import json
import re
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import click
from catalogue import DRIVERS
from compiler import HANG_SECONDS, Compiler, Statistics
from workloads import workloads

from gcrt.compiled.config import GraphConfig
from gcrt.compiler.lowering import lower
from gcrt.compiler.passes import optimize

_ALLOCATION_FAILED = re.compile(r"Failed to (choose spill node|compile)|Gave up allocating")  # only on stderr


@dataclass
class Row:
    """The shaders of one workload, which print as their totals."""

    workload: str
    shaders: list[tuple[str, Statistics]] = field(default_factory=list)

    def __str__(self) -> str:
        statistics = [each for _, each in self.shaders]
        failed = sum(each.failed for each in statistics)
        spills = sum(each.spills for each in statistics)
        seconds = sum(each.seconds for each in statistics)
        cycles = sum(each.cycles or 0 for each in statistics)
        estimate = f"{cycles:,.0f}" if cycles else "-"
        return f"{self.workload:<30}{len(statistics):>8}{failed:>8}{spills:>8}{seconds:>10.2f}{estimate:>10}"


def report(name: str, models: list[Path], precision: str, verbose: bool) -> bool:
    """Print the table. Returns whether every shader compiled, and with no spill where the driver is held to that."""
    driver = DRIVERS[name]
    words = driver.command([sys.executable, __file__, precision, *map(str, models)])
    child = subprocess.run(words, env=driver.environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    rows: list[Row] = []
    shader = ""  # the last one that the child began
    gave_up = False
    for line in child.stdout.splitlines():
        kind, _, rest = line.partition(" ")
        if kind == "@device":
            click.echo(f"\n{name}: {rest}")
        elif kind == "@workload":
            rows.append(Row(rest))
        elif kind == "@shader":
            shader, gave_up = rest, False
        elif kind == "@statistics":
            statistics = Statistics(*json.loads(rest))
            rows[-1].shaders.append((shader, statistics._replace(failed=statistics.failed or gave_up)))
        elif _ALLOCATION_FAILED.search(line):
            gave_up = True

    everything = Row("all", [entry for row in rows for entry in row.shaders])
    click.echo(f"{'':<30}{'shaders':>8}{'failed':>8}{'spill':>8}{'CPU s':>10}{'cycles':>10}")
    for row in (*rows, everything):
        click.echo(row)
    passed = not child.returncode
    for label, statistics in everything.shaders:
        is_fault = statistics.failed or (statistics.spills and not driver.may_spill)
        passed &= not is_fault
        if is_fault or verbose:
            click.echo(f"{'FAULT ' if is_fault else ''}{label}: {statistics.seconds:.2f} s: {statistics.report}")
    if child.returncode == -signal.SIGALRM:
        click.echo(f"FAULT {shader}: the compiler had not finished after {HANG_SECONDS} s")
    elif child.returncode:
        click.echo(f"FAULT {shader}: the process ended with {child.returncode}:\n{child.stdout[-2000:]}")
    return passed


def _measure(precision: str, models: list[Path]) -> None:
    """Compile every workload in the process that has the driver, and print the lines that `report` reads."""
    compiler, config = Compiler(), GraphConfig(precision=precision)
    device = compiler.context.device
    print(f"@device {device.name}, {device.version}; family {device.family.name}", flush=True)
    for name, graphs in workloads(models):
        print(f"@workload {name}", flush=True)
        plans = [lower(optimize(graph, device, config), device, config) for graph in graphs]
        for kernel in {kernel.source.text: kernel for plan in plans for kernel in plan.kernels}.values():
            problem = f", {kernel.choice.problem}, tile {kernel.choice.pick.tile}" if kernel.choice else ""
            print(f"@shader {name}, {kernel.shader} for {kernel.label[:40]!r}{problem}", flush=True)
            print(f"@statistics {json.dumps(compiler.statistics(kernel))}", flush=True)


if __name__ == "__main__":
    _measure(sys.argv[1], list(map(Path, sys.argv[2:])))
