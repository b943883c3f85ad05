"""Time convolution tiles on this GPU, and fit `Cycles` in gcrt/kernels/products/product_costs.py to them. Needs scipy.

Each round times tiles that the current fit ranks high, and then fits again. Processes compile side by side and take
turns on the GPU. Kernels run in shuffled order, so that weights and code are as cold as in a large network.
"""

import json
import multiprocessing
import os
import time
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import gcrt
from gcrt.compiler import ops
from gcrt.core.sliding import Sliding
from gcrt.core.types import F16, F32, round_up
from gcrt.gl.buffer import Buffer
from gcrt.gl.limits import Device, Pick
from gcrt.graph.profile import time_steps
from gcrt.kernels.operand import Operand
from gcrt.kernels.products.columns import COLUMNS, ColumnTile
from gcrt.kernels.products.conv import Convolution, product_kernels
from gcrt.kernels.products.direct import DIRECT
from gcrt.kernels.products.problems import Plane, Product, Work
from gcrt.kernels.products.product import work_on
from gcrt.kernels.products.product_costs import Cycles, gpu_cycles
from gcrt.kernels.products.product_tiles import Tile
from gcrt.kernels.products.staged import STAGED
from gcrt.runtime.steps import Step
from gcrt.runtime.storage import View

Job = tuple[int, Pick]  # a layer's number, and a variant's tile
Sample = tuple[int, Pick, float]  # a job, and the cycles that it took

_KINDS = {DIRECT: Tile, STAGED: Tile, COLUMNS: ColumnTile}  # the variants that `Cycles` prices, and their tiles
_BATCHES = [1] * 7 + [4, 32, 32]
_SIZES = [1, 4, 7, 7, 10, 14, 14, 20, 28, 28, 40, 56, 56, 80, 112, 224]
_CHANNELS = [3, 16, 24, 32, 48, 64, 96, 128, 144, 192, 256, 384, 512, 576, 768, 960, 1024, 1536, 2048]
_WINDOWS = [(1, False)] * 3 + [(3, False)] * 2 + [(7, False)] + [(3, True)] * 2 + [(5, True)]  # and whether separable


class Layer(NamedTuple):
    """The shape of one convolution on square images."""

    batch: int
    size: int
    inputs: int
    outputs: int
    window: int
    stride: int
    is_separable: bool  # the window is that of a depthwise convolution, and a 1x1 follows
    in_halves: bool

    @property
    def products(self) -> int:
        """The multiply-adds for one image."""
        taps = 1 if self.is_separable else self.window**2
        return (self.size // self.stride) ** 2 * self.inputs * self.outputs * taps

    @property
    def is_plausible(self) -> bool:
        elements = self.size**2 * max(self.inputs, self.outputs / self.stride**2)
        if self.window > self.size or elements >= 3e6:
            return False
        if self.inputs == 3:  # a network's first layer
            return self.size > 100 and self.window > 1 and not self.is_separable
        most_growth = 2 if self.is_separable else 8
        return 1 / 8 <= self.outputs / self.inputs <= most_growth and self.window < 7


def layers(count: int) -> list[Layer]:
    """Draw seeded shapes across the range that networks use, but from no network in particular."""
    random = np.random.default_rng(0)
    found: list[Layer] = []
    while len(found) < count:
        batch = int(random.choice(_BATCHES))
        most_products = 10 ** random.uniform(5.5 if batch == 1 else 7, 9.4 if batch == 1 else 8.6)
        for _ in range(1000):
            layer = draw_layer(random, batch)
            if layer.is_plausible and most_products / 3 < layer.products < most_products:
                if layer not in found:
                    found.append(layer)
                break
    return found


def draw_layer(random: np.random.Generator, batch: int) -> Layer:
    size = int(random.choice(_SIZES))
    inputs = int(random.choice(_CHANNELS))
    outputs = int(random.choice(_CHANNELS[1:]))
    window, is_separable = _WINDOWS[random.choice(len(_WINDOWS))]
    stride = 2 if window > 1 and random.random() < 0.3 else 1
    return Layer(batch, size, inputs, outputs, window, stride, is_separable, random.random() < 0.2)


@cache
def product_of(layer: Layer) -> Product:
    batch, size, inputs, outputs, window, stride, separable, in_halves = layer
    dtype = F16 if in_halves else F32

    def convolution(src: Operand, channels: int, window: int, stride: int, groups: int = 1) -> Convolution:
        """Make a convolution with a bias, in the layouts that it would have within a network."""
        op = ops.Conv(Sliding.of([window] * 2, [stride] * 2, pads=[window // 2] * 4), groups)
        arrays = [np.zeros((channels, src.shape[1] // groups, window, window), dtype), np.zeros(channels, F32)]
        constants = View.constants([(x, op.constant_layout(index, x.shape)) for index, x in enumerate(arrays, 1)])
        shape = op.join_shape(batch, channels, op.sliding.output(src.shape[2:]))
        return op.convolution([src.view, *constants], Operand(View.scratch(shape, dtype, sliced=1)))

    x = Operand(View.scratch((batch, inputs, size, size), dtype, sliced=1))
    if not separable:
        return convolution(x, outputs, window, stride).as_product()
    depthwise = convolution(x, inputs, window, stride, groups=inputs)
    return convolution(depthwise.dst, outputs, 1, 1).as_product()._replace(depthwise=depthwise.as_depthwise())


def work_for(pipe: Connection, shapes: list[Layer], megahertz: float) -> None:
    """Serve `time_jobs` in a worker process: compile the jobs that arrive, and time them when it is our turn."""
    scheduler = gcrt.GCScheduler.get()
    noise = np.random.default_rng(0).standard_normal(1 << 26, F32).astype(F16).view(F32)  # ordinary as either type
    sources, weights, results = (Buffer(scheduler.context, noise.nbytes, noise) for _ in range(3))
    device = replace(scheduler.device, tiles={}, halves_allowed=True)
    offset = 0  # of the next weights: each kernel has its own, until the buffer is used up

    def step_of(index: int, pick: Pick) -> Step:
        nonlocal offset
        (kernel,) = product_kernels(device, product_of(shapes[index]))[0].choice.build(pick)
        for _, storage, _, _, writes, *_ in kernel.bindings:
            if storage.contents is None:
                storage.place(results if writes else sources)
            else:
                if offset + storage.size > weights.size:
                    offset = 0
                storage.place(weights, offset)
                offset += round_up(storage.size, 256)
        return scheduler.resolve(kernel)

    pipe.send(device)
    for jobs, deadline in iter(pipe.recv, None):
        steps = [step_of(*job) for job in jobs if time.time() < deadline]
        pipe.send(None)
        warm = pipe.recv()  # this process's turn
        while time.time() < warm:  # for the clock, and because a process's first dispatches each take 3 µs longer
            time_steps(scheduler, steps)
        seconds = typical_seconds(scheduler, steps) if steps else []
        pipe.send([(*job, 1e6 * megahertz * each) for job, each in zip(jobs, seconds)])


def typical_seconds(scheduler: gcrt.GCScheduler, steps: list[Step]) -> np.ndarray:
    """Time each step seven times, and return the mean of its second to fourth shortest times."""
    lead = [max(steps, key=lambda step: step.kernel.flops)] * 60  # lets the host get ahead of the GPU
    seconds = np.zeros((7, len(steps)))
    for row in seconds:
        order = np.random.default_rng().permutation(len(steps))
        timings = time_steps(scheduler, lead + [steps[index] for index in order], 1)
        row[order] = [timing.seconds for timing in timings[len(lead) :]]
    return np.sort(seconds, 0)[1:4].mean(0)


def start_worker(shapes: list[Layer], megahertz: float) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=work_for, args=(theirs, shapes, megahertz), daemon=True).start()
    theirs.close()
    return ours


def time_jobs(pipes: list[Connection], jobs: list[Job], seconds: float) -> list[Sample]:
    """The workers all compile for that many `seconds`, and then each in turn times what it has compiled."""
    for number, pipe in enumerate(pipes):
        share = [(layer, tile) for layer, tile in jobs if layer % len(pipes) == number]
        pipe.send((share, time.time() + seconds))
    for pipe in pipes:
        pipe.recv()
    samples = []
    for pipe in pipes:
        pipe.send(time.time() + 0.5)  # the end of its warm-up
        samples += pipe.recv()
    return samples


def stacked(works: list[Work]) -> Work:
    """Join the works into one `Work`, whose every field is an array."""
    numbers = Work(*np.array([work[:-1] for work in works]).T)
    planes = [work.plane for work in works]
    if None in planes:
        return numbers
    return numbers._replace(plane=Plane(*(np.array(field).T for field in zip(*planes))))


def fit(samples: list[Sample], works: list[Work], cores: int) -> tuple[Cycles, np.ndarray]:
    """Fit the costs to the samples. Also return each layer's regret: the time of the costs' pick over the best time."""
    from scipy.optimize import least_squares

    layer, names, tiles, cycles = map(np.array, zip(*((index, *pick, cycles) for index, pick, cycles in samples)))
    prior = np.log(Cycles())
    kinds = [(names == variant.name, kind) for variant, kind in _KINDS.items() if variant.name in names]
    batches = [
        (chosen, stacked([works[index] for index in layer[chosen]]), kind(*tiles[chosen].T)) for chosen, kind in kinds
    ]

    def estimated(costs: Cycles) -> np.ndarray:
        estimate = np.zeros(len(samples))
        for chosen, work, tile in batches:
            estimate[chosen] = gpu_cycles(costs, cores, work, tile)
        return estimate

    best = np.array([cycles[layer == index].min() for index in layer])
    weight = best / cycles  # fast tiles matter most

    def errors(logs: np.ndarray) -> np.ndarray:
        error = np.log(estimated(Cycles(*np.exp(logs))) / cycles)
        common = np.bincount(layer, error * weight)[layer] / np.bincount(layer, weight)[layer]  # changes no ranking
        return np.concatenate([(error - 0.7 * common) * weight, 0.03 * (logs - prior)])

    logs = least_squares(errors, prior, loss="soft_l1", f_scale=0.05, max_nfev=25).x
    costs = Cycles(*(float(f"{cost:.3g}") for cost in np.exp(logs)))
    estimate = estimated(costs)
    regrets = []
    for index in set(layer):
        own = layer == index
        regrets.append(cycles[own][estimate[own].argmin()] / cycles[own].min())
    return costs, np.array(regrets)


def propose(costs: Cycles, device: Device, shapes: list[Layer], samples: list[Sample]) -> list[Job]:
    """Return the jobs to time next: each layer's cheapest tile of each variant, and then tiles that rank near it."""
    random = np.random.default_rng(len(samples))
    seen = {sample[:2] for sample in samples}
    queue: list[tuple[int, Job]] = []  # each with its place among those of its layer and kind
    for index, product in enumerate(map(product_of, shapes)):
        for variant, kind in _KINDS.items():
            if variant.refusal(device, product):
                continue
            table = variant.tiles(device, product).rows.T.astype(np.int64)
            is_quick_to_compile = (Tile(*table).depth > 0) | (Tile(*table).sums <= 4)
            table = table[:, is_quick_to_compile]
            score = np.log(gpu_cycles(costs, device.cores, work_on(device, product), kind(*table)))
            near = np.argsort(score - random.gumbel(0, 0.05, score.size))[:100]
            tiles = table.T[[score.argmin(), *near]].tolist()
            jobs = dict.fromkeys((index, Pick(variant.name, tuple(tile))) for tile in tiles)
            queue += enumerate(job for job in jobs if job not in seen)
    return [job for _, job in sorted(queue)]


@click.command(help=__doc__)
@click.argument("log", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--rounds", default=4, show_default=True)
@click.option("--seconds", default=15.0, show_default=True, help="For how long each round compiles.")
@click.option("--layers", "count", default=160, show_default=True)
@click.option("--megahertz", default=1980.0, show_default=True, help="The GPU's clock under load.")
def main(log: Path, rounds: int, seconds: float, count: int, megahertz: float) -> None:
    shapes = layers(count)
    pipes = [start_worker(shapes, megahertz) for _ in range(max(os.cpu_count() - 1, 1))]
    device, *_ = [pipe.recv() for pipe in pipes]
    works = [work_on(device, product_of(layer)) for layer in shapes]
    costs, samples = Cycles(), []
    for _ in range(rounds):
        samples += time_jobs(pipes, propose(costs, device, shapes, samples), seconds)
        log.write_text(json.dumps({"layers": shapes, "works": works, "samples": samples}))
        costs, regret = fit(samples, works, device.cores)
        click.echo(
            f"{len(samples)} timings; the pick takes {regret.mean():.3f}× the best, {regret.max():.2f}× at worst"
        )
    for pipe in pipes:
        pipe.send(None)
    click.echo(costs)


if __name__ == "__main__":
    main()
