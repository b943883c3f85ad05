"""What the loops of both formats share."""

from collections.abc import Sequence

from ..core.errors import require
from .routine import Host, Routine
from .values import Known, Value


def holds(host: Host, condition: Value) -> bool:
    array = host.read(condition)
    require(array.size == 1, "a condition must be a single value")
    return bool(array.item())


def carried_on(host: Host, values: Sequence[Value], body: Routine, first_input: int, first_output: int) -> list[Value]:
    """Return the values that a trip starts from.

    Whatever the body changes must not be built into its plan. Integers stay on the host.
    """
    carried = []
    for value, before, after in zip(values, body.inputs[first_input:], body.outputs[first_output:]):
        if before == after:
            carried.append(value)
        elif isinstance(value, Known) and value.array.dtype.kind != "f":
            carried.append(Known(value.array, varies=True))
        else:
            carried.append(host.as_data(value))
    return carried
