"""What each operator of a TFLite model's main subgraph reads and writes, its variables included."""

from collections.abc import Iterable, Sequence

from ...segments.routine import Flow
from .reader import Operator, Subgraph


def operators_within(subgraphs: Sequence[Subgraph], operators: Iterable[Operator]) -> list[Operator]:
    """Return `operators`, and those of every subgraph that they call."""
    found = list(operators)
    seen = {0}
    for operator in found:  # the loop also visits what it appends
        for index in operator.called:
            if 0 <= index < len(subgraphs) and index not in seen:
                seen.add(index)
                found += subgraphs[index].operators
    return found


def flows(subgraphs: Sequence[Subgraph]) -> list[Flow]:
    """Return each operator's flow. A read of a variable needs every assignment, as a later one serves the next run."""
    operators = subgraphs[0].operators
    resources = {entry: operator.resource for operator in operators if operator.resource for entry in operator.outputs}
    every_resource = [each.resource for each in operators_within(subgraphs, operators) if each.resource]
    result = []
    for operator in operators:
        inputs = [entry for entry in operator.inputs if entry]
        touched = [resources[entry] for entry in inputs if entry in resources]
        if operator.called or any(entry.is_resource and entry not in resources for entry in inputs):
            touched = every_resource  # any of them, for all that can be told without running it
        reads = [] if operator.type in ("ASSIGN_VARIABLE", "CALL_ONCE") else touched
        writes = [] if operator.type == "READ_VARIABLE" else touched
        result.append(Flow([*inputs, *reads], [*operator.outputs, *writes]))
    return result
