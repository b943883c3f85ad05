"""Finding a bad layer: each node's result on the GPU against its NumPy reference."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .compiled.config import GraphConfig
from .compiler.nodes import Node, Tensor
from .core.sizes import now
from .core.types import F16, computed_type, require_kind
from .model import Model
from .model.rig import Rig
from .model.stage import Stage

__all__ = ["Verdict", "compare"]

TOLERANCE = 1e-4
HALF_TOLERANCE = 5e-3
_NOISE = 1e-6  # an element's error that counts for nothing
_TIES = 1e-3  # the share of integers that may be one off, where floats were rounded to make them


class Verdict(NamedTuple):
    """The result of checking one node of a compiled model against NumPy.

    - `node` has the names of all the file's nodes that were fused into this one.
    - `operator` and `shape` describe the node and its first output.
    - `error` is the relative error in the L2 norm. It is infinite where NaN or infinity differ.
    - `agrees` says whether the error is within the tolerance.
    """

    node: str
    operator: str
    shape: tuple[int, ...]
    error: float
    agrees: bool


def compare(model: Model, inputs: object = None, tolerance: float | None = None) -> Iterator[Verdict]:
    """Checks each node of the compiled model against NumPy, and yields a `Verdict` for each in the order of the run.

    A node's reference starts from the inputs that the GPU gave the node, so an error shows only where it arises. Every
    intermediate result is kept, which takes more memory than a run.

    `inputs` are as for `Model.run`. `tolerance` is the relative L2 error that a node may have: by default 1e-4, or 5e-3
    where 16-bit floats are involved. NaN and infinity must match place for place. Integers must be equal, except that
    one in a thousand may be one off where floats were rounded to make them.
    """
    for stage in require_kind(model, Model, "model").stages(inputs):
        yield from _compare_stage(model, stage, tolerance)


def _compare_stage(model: Model, stage: Stage, tolerance: float | None) -> Iterator[Verdict]:
    config = replace(model.config, use_transition_memory_manager=False)  # so that every result is still there
    rig = Rig(stage, config)
    lowered = rig.lowered

    def read(tensor: Tensor) -> np.ndarray:
        values = lowered.views[tensor].read() if tensor.value is None else tensor.value
        return np.asarray(values, computed_type(tensor.dtype))

    for node in lowered.graph.nodes():
        expected = node.evaluate([read(tensor) for tensor in node.inputs], rounds_halves=False)
        allowed = _default_tolerance(node, config) if tolerance is None else tolerance
        rounds = any(tensor.dtype.kind == "f" for tensor in node.inputs)
        results = [judge(read(tensor), want, allowed, rounds) for tensor, want in zip(node.outputs, expected)]
        errors, agreements = zip(*results)
        yield Verdict(node.label, str(node.op), now(node.outputs[0].shape), max(errors), all(agreements))


def _default_tolerance(node: Node, config: GraphConfig) -> float:
    halves = config.precision == "f16" or any(tensor.dtype == F16 for tensor in (*node.inputs, *node.outputs))
    return HALF_TOLERANCE if halves else TOLERANCE


def judge(got: np.ndarray, want: np.ndarray, tolerance: float, rounds: bool) -> tuple[float, bool]:
    """Returns the relative error and whether it passes. `rounds` says that integer results were rounded from floats."""
    finite = np.isfinite(want)
    if not (np.array_equal(got[~finite], want[~finite], equal_nan=True) and np.isfinite(got[finite]).all()):
        return math.inf, False
    expected = want[finite].astype(np.float64)
    difference = abs(got[finite] - expected)
    distance, size = float(np.linalg.norm(difference)), float(np.linalg.norm(expected))
    if want.dtype.kind == "f":
        agrees = distance <= tolerance * size + _NOISE * math.sqrt(want.size)
    else:
        ties = _TIES * want.size if rounds else 0
        agrees = difference.max(initial=0) <= 1 and difference.sum() <= ties
    return distance / (size or 1), bool(agrees)
