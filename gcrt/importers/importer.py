"""What every model format provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..compiled.declaration import Declaration, FrameInput, TensorDescription
from ..compiler.graph import Graph
from ..core.errors import FALLBACK, UnsupportedError, printable
from ..core.types import Spec
from ..executor.feeds import Described
from ..segments.routine import NeedsHost, Routine
from ..segments.tracing import Place, trace

_LISTED_NODES = 5
_LONGEST_CUT = 64  # an error suggests at most this many outputs


def with_distinct_names(descriptions: Sequence[TensorDescription]) -> list[TensorDescription]:
    """Rename a name that is used again to NAME_1, NAME_2 and so on, as results are found by name."""
    taken = {info.name for info in descriptions}
    last_suffix: dict[str, int] = {}
    distinct = []
    for info in descriptions:
        name = info.name
        if name not in last_suffix:
            last_suffix[name] = 0
        else:
            while name in taken:
                last_suffix[info.name] += 1
                name = f"{info.name}_{last_suffix[info.name]}"
            taken.add(name)
        distinct.append(replace(info, name=name))
    return distinct


class Importer(ABC):
    """An opened model file. If its constructor is given `outputs`, it leaves out all that those do not need."""

    inputs: list[TensorDescription]
    outputs: list[TensorDescription]
    unused_inputs: Sequence[str] = ()  # the file's inputs that the chosen outputs do not need
    is_resizable = False  # whether an input may have another shape than the file declares
    metadata: Mapping[str, str | bytes] = {}
    header: Mapping[str, Any] = {}  # what the format has fields for, such as the program that wrote the file
    signatures: Mapping[str, tuple[list[str], list[str]]] = {}  # with the names of their inputs and outputs
    input_aliases: Mapping[str, str] = {}  # from each further name to the input's own
    output_aliases: Mapping[str, str] = {}
    frames: Sequence[FrameInput] = ()  # the inputs that take a camera's frames
    has_variables = False  # whether its graphs may have `variables`

    @abstractmethod
    def unsupported(self) -> Iterable[tuple[str, str]]:
        """List what gcrt lacks, each with the name of a node that needs it. This takes neither shapes nor a GPU."""

    @abstractmethod
    def cut_points(self) -> list[str]:
        """Return the `outputs` with which as much of the model as possible can run."""

    @abstractmethod
    def routine(self) -> Routine:
        """Return the model's graph. Its inputs and outputs are in the order of `inputs` and `outputs`."""

    def declaration(self) -> Declaration:
        return Declaration(
            tuple(self.inputs),
            tuple(self.outputs),
            tuple(self.unused_inputs),
            self.is_resizable,
            self.has_variables,
            dict(self.metadata),
            dict(self.header),
            tuple(self.signatures),
            dict(self.input_aliases),
            dict(self.output_aliases),
            tuple(self.frames),
        )

    def build(self, inputs: Sequence[Spec], read_input: Callable[[str], np.ndarray]) -> Graph:
        """Build the first segment for inputs of these shapes. `read_input` gives values that a shape depends on."""
        routine = self.routine()
        described = [Described(*spec, partial(read_input, info.name)) for spec, info in zip(inputs, self.inputs)]
        try:
            return trace(routine, Place(), dict(zip(routine.inputs, described)), None, is_model=True).graph
        except NeedsHost:
            return Graph()

    def require_supported(self) -> None:
        nodes: dict[str, list[str]] = defaultdict(list)
        for lack, node in self.unsupported():
            nodes[lack].append(node)
        if not nodes:
            return
        lines = ["the model needs what gcrt lacks:"]
        for lack, names in nodes.items():
            more = f" and {len(names) - _LISTED_NODES} more" if len(names) > _LISTED_NODES else ""
            lines.append(f"  {lack} (node {', '.join(names[:_LISTED_NODES])}{more})")
        lines.append("Export it without these; docs/operators.md lists what runs.")
        lines.append(f"{FALLBACK}.")
        cut = self.cut_points()
        if 0 < len(cut) <= _LONGEST_CUT:
            lines.append(f"Or run the part before them: load it with outputs={cut} (on the command line, --outputs).")
        raise UnsupportedError("\n".join(map(printable, lines)))
