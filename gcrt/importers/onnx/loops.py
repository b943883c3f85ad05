"""Runs Loop and Scan on the host, which calls the body's plans once for each trip."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...core.errors import require
from ...core.types import normalize_axis
from ...segments.loops import carried_on, holds
from ...segments.routine import MAX_TRIPS, Host, Routine, require_few_trips
from ...segments.values import Known, Name, Value
from .registry import Ints


def run_loop(
    host: Host, body: Routine, around: Mapping[Name, Value], empties: Sequence[np.ndarray], inputs: list[Value]
) -> list[Value]:
    """Run a Loop. `around` is what the body sees of the outer graph; `empties` are its outputs after no trips."""
    limit, condition, *state = inputs + [None] * (2 - len(inputs))
    require(len(body.inputs) == 2 + len(state) <= 1 + len(body.outputs), "the body does not fit the node's inputs")
    count = MAX_TRIPS + 1 if limit is None else int(host.read(limit).reshape(-1)[0])
    goes_on = condition is None or holds(host, condition)
    if goes_on and (condition is None or body.outputs[0] == body.inputs[1]):  # only the count can end it
        require_few_trips(count)

    scanned: list[list[Value]] = [[] for _ in body.outputs[1 + len(state) :]]
    trip = 0
    while goes_on and trip < count and host.another_trip(trip):
        counters = [Known(np.array(trip, np.int64), varies=True), Known(np.array(True))]
        arguments = counters + carried_on(host, state, body, first_input=2, first_output=1)
        again, *results = host.call(body, {**around, **dict(zip(body.inputs, arguments))})
        state = results[: len(state)]
        for pieces, piece in zip(scanned, results[len(state) :]):
            pieces.append(piece)
        goes_on = condition is None or holds(host, again)
        trip += 1
    stacks = zip(scanned, empties[1 + len(state) :])
    return state + [host.join(pieces, 0, new_axis=True) if pieces else empty for pieces, empty in stacks]


def run_scan(
    host: Host,
    body: Routine,
    around: Mapping[Name, Value],
    empties: Sequence[np.ndarray],
    inputs: list[Value],
    *,
    num_scan_inputs: int,
    scan_input_axes: Ints = None,
    scan_input_directions: Ints = None,
    scan_output_axes: Ints = None,
    scan_output_directions: Ints = None,
) -> list[Value]:
    """Run a Scan. The positional parameters are as for `run_loop`."""
    require(0 < num_scan_inputs <= len(inputs) == len(body.inputs), "the body does not fit the node's inputs")
    state = inputs[:-num_scan_inputs]
    sources = list(map(host.as_data, inputs[-num_scan_inputs:]))
    scanned: list[list[Value]] = [[] for _ in body.outputs[len(state) :]]
    axes = [normalize_axis(axis, len(host.shape(x))) for x, axis in zip(sources, _each(scan_input_axes, sources))]
    lengths = {host.shape(source)[axis] for source, axis in zip(sources, axes)}
    require(len(lengths) == 1, f"the scanned inputs differ in length: {sorted(lengths)}")
    (count,) = lengths
    require_few_trips(count)

    trip = 0
    while trip < count and host.another_trip(trip):
        arguments = carried_on(host, state, body, first_input=0, first_output=0)
        for source, axis, backwards in zip(sources, axes, _each(scan_input_directions, sources)):
            arguments.append(host.part(source, axis, count - 1 - trip if backwards else trip, None))
        results = host.call(body, {**around, **dict(zip(body.inputs, arguments))})
        state = results[: len(state)]
        for pieces, piece in zip(scanned, results[len(state) :]):
            pieces.append(piece)
        trip += 1

    stacks = []
    forms = zip(_each(scan_output_axes, scanned), _each(scan_output_directions, scanned), empties[len(state) :])
    for pieces, (axis, backwards, empty) in zip(scanned, forms):
        ordered = pieces[::-1] if backwards else pieces
        stacks.append(host.join(ordered, axis, new_axis=True) if pieces else np.moveaxis(empty, 0, axis))
    return state + stacks


def _each(numbers: Ints, items: Sequence[object]) -> list[int]:
    require(not numbers or len(numbers) == len(items), f"{numbers} is not one number for each of {len(items)} tensors")
    return numbers or [0] * len(items)
