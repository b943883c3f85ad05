"""Every family of kernels against NumPy, and a small network's speed."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..compare import HALF_TOLERANCE, TOLERANCE, judge
from ..compiled.config import PRECISIONS, GraphConfig
from ..compiler.examples import example_graph, example_graphs
from ..compiler.graph import Graph
from ..compiler.ops import Conv, TopK, Transpose
from ..compiler.ops.attention import Attention
from ..compiler.ops.op import Example, sample
from ..core.errors import GCError
from ..core.sliding import Sliding
from ..core.types import F16, F32
from ..functions.arithmetic import GCArithmeticAddition
from ..graph.backends.gc_backend import GCExecutable
from ..graph.backends.reference import ReferenceExecutable
from ..runtime.scheduler import GCScheduler
from ..runtime.tensor import GCTensor
from .network import small_network

_TIMED_SECONDS = 2


class Check(NamedTuple):
    """One comparison of the GPU's results with known ones."""

    group: str
    name: str
    run: Callable[[GCScheduler], str | None]  # returns what is wrong, if anything is

    def problem(self, scheduler: GCScheduler) -> str | None:
        try:
            return self.run(scheduler)
        except GCError as error:
            return str(error)


def checks() -> Iterator[Check]:
    """Yields all checks, group after group."""
    for (graph, inputs), (varying, _) in zip(example_graphs(), example_graphs(sizes_vary=True)):
        group = graph.name().partition("-")[0]
        yield Check(group, graph.name(), partial(_against_numpy, graph, inputs, "f32"))
        if graph.id() == 0:
            yield Check(group, f"{graph.name()}, sizes open", partial(_against_numpy, varying, inputs, "f32"))
    yield Check("Halves", "Halves", _halves)
    for number, example in enumerate(_large_examples()):
        graph, inputs = example_graph(example, number)
        yield Check("Large", f"Large {graph.name()}", partial(_against_numpy, graph, inputs, "f32"))

    # The examples are tiny. Only a network has many groups at once, and kernels that must wait for each other.
    network = small_network()
    image = sample(*network.inputs()[0].shape)
    for precision in PRECISIONS:
        yield Check("Network", f"Network-{precision}", partial(_against_numpy, network, [image], precision))


def _large_examples() -> Iterator[Example]:
    """Yields examples for the kernels that a large GPU picks only at these sizes."""
    yield Example(TopK(0, 4200), [sample(4200)])
    yield Example(Transpose((1, 0)), [sample(520, 510)])
    yield Example(Attention(), [sample(1, 4), sample(2100, 4), 2 * sample(2100, 4)])
    yield Example(Conv(Sliding.of((3, 3)), winograd=True), [sample(1, 128, 8, 8), sample(32, 128, 3, 3)], [1])


def network_milliseconds(scheduler: GCScheduler) -> float:
    """Returns the small network's median time, from host array to host array."""
    network = small_network()
    executable = GCExecutable(network, scheduler=scheduler)
    image = sample(*network.inputs()[0].shape)
    times: list[float] = []
    end = time.perf_counter() + _TIMED_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        executable.run([image])
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def _against_numpy(graph: Graph, inputs: Sequence[np.ndarray], precision: str, scheduler: GCScheduler) -> str | None:
    results = GCExecutable(graph, GraphConfig(precision=precision), scheduler).run(inputs)
    for got, want in zip(results, ReferenceExecutable(graph).run(inputs)):
        tolerance = HALF_TOLERANCE if precision == "f16" or want.dtype == F16 else TOLERANCE
        error, agrees = judge(got, want, tolerance, rounds=False)
        if not agrees:
            return f"the result is off by {error:.1e} of its size"
    return None


def _halves(scheduler: GCScheduler) -> str | None:
    """Checks sums that fall between two 16-bit floats, of which a driver that truncates would get half wrong."""
    a, b = sample(2, 256).astype(F16)
    result = GCTensor(scheduler)
    addition = GCArithmeticAddition()
    addition.configure(GCTensor.from_numpy(a, ctx=scheduler), GCTensor.from_numpy(b, ctx=scheduler), result)
    addition.run()
    wrong = int((result.numpy() != (a.astype(F32) + b).astype(F16)).sum())
    return f"{wrong} of {a.size} sums are not rounded to the nearest half" if wrong else None
