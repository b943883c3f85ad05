"""A file's signatures: each gives names of its own to the inputs and outputs of a subgraph."""

from ...core.errors import require_known
from .reader import Signature, Subgraph


def choose(
    subgraphs: list[Subgraph], signatures: dict[str, Signature], name: str | None
) -> tuple[list[Subgraph], Signature]:
    """Return the signature `name`, and the subgraphs with its own moved to the front. Calls are renumbered in place.

    Without a name, the first subgraph stays, under any signature that it has.
    """
    if name is None:
        of_first = (each for each in signatures.values() if each.subgraph == 0)
        return subgraphs, next(of_first, Signature(0, {}, {}))
    require_known(name, signatures, "signature")
    signature = signatures[name]
    swap = {0: signature.subgraph, signature.subgraph: 0}
    for operator in (operator for subgraph in subgraphs for operator in subgraph.operators):
        for option, index in operator.options.items():
            if option.endswith("subgraph_index"):
                operator.options[option] = swap.get(index, index)
    return [subgraphs[swap.get(index, index)] for index in range(len(subgraphs))], signature
