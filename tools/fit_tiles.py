"""Time convolution tiles on this GPU, and fit `Cycles` in gcrt/kernels/product_costs.py to them. Needs scipy.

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

import click
import numpy as np

import gcrt
from gcrt.compiler import ops
from gcrt.core.sliding import Sliding
from gcrt.core.types import F32, round_up
from gcrt.gl.buffer import Buffer
from gcrt.gl.limits import Device
from gcrt.graph.profile import time_steps
from gcrt.kernels.conv import Convolution
from gcrt.kernels.operand import Operand
from gcrt.kernels.product import Product
from gcrt.kernels.product_costs import Cycles, gpu_cycles, tile_of, tile_tables
from gcrt.kernels.product_tiles import Plane, Tile, Work
from gcrt.runtime.steps import Step
from gcrt.runtime.storage import View

Layer = tuple[int, ...]  # batch, size, inputs, outputs, window, stride, and whether the window is a depthwise one's
Sample = tuple[int, tuple[int, ...], float]  # layer, tile, cycles


def layers(count: int) -> list[Layer]:
    """Seeded shapes across the range that networks use, and from no network in particular."""
    random, found = np.random.default_rng(0), {}
    channels = [3, 16, 24, 32, 48, 64, 96, 128, 144, 192, 256, 384, 512, 576, 768, 960, 1024, 1536, 2048]
    sizes, kinds = [1, 4, 7, 7, 10, 14, 14, 20, 28, 28, 40, 56, 56, 80, 112, 224], [1, 1, 1, 3, 3, 7, -3, -3, -5]
    while len(found) < count:
        batch = int(random.choice([1] * 7 + [4, 32, 32]))
        scale = 10 ** random.uniform(5.5 if batch == 1 else 7, 8.6)  # products per image
        for _ in range(1000):
            size, inputs, outputs, kind = (int(random.choice(each)) for each in (sizes, channels, channels[1:], kinds))
            window, separable = abs(kind), int(kind < 0)
            stride = 1 + int(window > 1 and random.random() < 0.3)
            products = (size // stride) ** 2 * inputs * outputs * (1 if separable else window**2)
            fits = window <= size and size**2 * max(inputs, outputs / stride**2) < 1e6
            usual = 1 / 8 <= outputs / inputs <= (2 if separable else 8) and window < 7
            if fits and scale / 3 < products < scale and (size > 100 and kind > 1 if inputs == 3 else usual):
                found[batch, size, inputs, outputs, window, stride, separable] = None
                break
    return list(found)


@cache
def product_of(layer: Layer) -> Product:
    batch, size, inputs, outputs, window, stride, separable = layer

    def convolution(src: Operand, channels: int, window: int, stride: int, groups: int = 1) -> Convolution:
        """With a bias, and in the layouts that it has within a network."""
        op = ops.Conv(Sliding.of([window] * 2, [stride] * 2, pads=[window // 2] * 4), groups)
        arrays = [np.zeros((channels, src.shape[1] // groups, window, window), F32), np.zeros(channels, F32)]
        constants = View.constants([(x, op.constant_layout(index, x.shape)) for index, x in enumerate(arrays, 1)])
        shape = op.infer(src.view.spec, *(view.spec for view in constants)).shape
        return op.convolution([src.view, *constants], Operand(View.scratch(shape, F32, sliced=1)))

    x = Operand(View.scratch((batch, inputs, size, size), F32, sliced=1))
    if not separable:
        return convolution(x, outputs, window, stride).as_product()
    depthwise = convolution(x, inputs, window, stride, groups=inputs)
    return convolution(depthwise.dst, outputs, 1, 1).as_product()._replace(depthwise=depthwise.as_depthwise())


def work_for(pipe: Connection, shapes: list[Layer], megahertz: float) -> None:
    scheduler = gcrt.GCScheduler.get()
    noise = np.random.default_rng(0).standard_normal(1 << 25, F32)
    sources, weights, results = (Buffer(scheduler.context, noise.nbytes, noise) for _ in range(3))
    offset = 0

    def step_of(index: int, tile: tuple[int, ...]) -> Step:
        nonlocal offset
        device = replace(scheduler.device, tiles={})
        (kernel,) = product_of(shapes[index]).kernels(device)[0].choice.build(tile)
        for _, storage, _, _, writes in kernel.bindings:
            if storage.contents is None:
                storage.place(results if writes else sources)
            else:
                offset *= offset + storage.size <= weights.size
                storage.place(weights, offset)
                offset += round_up(storage.size, 256)
        return scheduler.resolve(kernel)

    pipe.send(scheduler.device)
    for jobs, deadline in iter(pipe.recv, None):
        steps = [step_of(*job) for job in jobs if time.time() < deadline]
        pipe.send(None)
        warm = pipe.recv()  # this process's turn
        while time.time() < warm:  # for the clock, and because a process's first dispatches each take 3 µs longer
            time_steps(scheduler, steps)
        seconds = np.zeros((7, len(steps)))
        for row in seconds if steps else ():
            order = np.random.default_rng().permutation(len(steps))
            lead = [max(steps, key=lambda step: step.kernel.flops)] * 60  # lets the host get ahead of the GPU
            row[order] = [t.seconds for t in time_steps(scheduler, lead + [steps[i] for i in order], 1)[len(lead) :]]
        pipe.send([(*job, 1e6 * megahertz * t) for job, t in zip(jobs, np.sort(seconds, 0)[1:4].mean(0))])


def stacked(works: list[Work]) -> Work:
    """With an array for each number."""
    numbers = Work(*np.array([work[:-1] for work in works]).T)
    planes = [work.plane for work in works]
    if None in planes:
        return numbers
    return numbers._replace(plane=Plane(*(np.array(field).T for field in zip(*planes))))


def fit(samples: list[Sample], works: list[Work], cores: int) -> tuple[Cycles, np.ndarray]:
    """The costs, and for each layer the time of their pick among the samples over that of the best."""
    from scipy.optimize import least_squares

    layer, tiles, cycles = map(np.array, zip(*samples))
    prior = np.log(Cycles())
    in_columns = Tile(*tiles.T).in_columns == 1
    kinds = [chosen for chosen in (in_columns, ~in_columns) if chosen.any()]
    batches = [
        (chosen, stacked([works[index] for index in layer[chosen]]), tile_of(tiles[chosen].T)) for chosen in kinds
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
    return costs, np.array([1 / weight[layer == index][estimate[layer == index].argmin()] for index in set(layer)])


def propose(costs: Cycles, device: Device, works: list[Work], samples: list[Sample]) -> list[tuple[int, tuple]]:
    """Each layer's pick of each kind first, then tiles near it in the ranking."""
    random, seen, queue = np.random.default_rng(len(samples)), {sample[:2] for sample in samples}, []
    for index, work in enumerate(works):
        for table in tile_tables(device, work):
            table = table[:, (Tile(*table).depth > 0) | (Tile(*table).sums <= 4)]
            score = np.log(gpu_cycles(costs, device.cores, work, tile_of(table)))
            order = [score.argmin(), *np.argsort(score - random.gumbel(0, 0.05, score.size))[:100]]
            jobs = dict.fromkeys((index, tuple(tile)) for tile in table.T[order].tolist())
            queue += enumerate(job for job in jobs if job not in seen)
    return [job for _, job in sorted(queue)]


@click.command(help=__doc__)
@click.argument("log", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--rounds", default=4, show_default=True)
@click.option("--seconds", default=15.0, show_default=True, help="Of compiling, per round.")
@click.option("--layers", "count", default=160, show_default=True)
@click.option("--megahertz", default=1980.0, show_default=True, help="The GPU's clock under load.")
def main(log: Path, rounds: int, seconds: float, count: int, megahertz: float) -> None:
    shapes, context, pipes = layers(count), multiprocessing.get_context("spawn"), []
    for _ in range(max(os.cpu_count() - 1, 1)):
        ours, theirs = context.Pipe()
        context.Process(target=work_for, args=(theirs, shapes, megahertz), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    device, *_ = [pipe.recv() for pipe in pipes]
    works = [product_of(layer).work(device) for layer in shapes]
    costs, samples = Cycles(), []
    for _ in range(rounds):
        jobs = propose(costs, device, works, samples)
        for number, pipe in enumerate(pipes):
            pipe.send(([job for job in jobs if job[0] % len(pipes) == number], time.time() + seconds))
        for pipe in pipes:
            pipe.recv()
        for pipe in pipes:
            pipe.send(time.time() + 0.5)
            samples += pipe.recv()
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
