"""What a run returns."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..compiled.declaration import TensorDescription
from ..core.errors import UnsupportedError
from ..executor.ends import Forms
from ..executor.plan import Plan
from ..runtime.quantization_info import QuantizationInfo
from ..runtime.storage import Storage
from ..runtime.tensor import GCTensor, plain_info
from ..runtime.tensor_info import TensorInfo
from ..runtime.tensor_shape import MAX_DIMENSIONS


class Results(dict[str, Any]):
    """A dict of outputs by name, in which each is also found under the other name that a TFLite signature gives it."""

    def __init__(self, results: Iterable[tuple[str, Any]], aliases: Mapping[str, str]) -> None:
        super().__init__(results)
        self._aliases = {alias: name for alias, name in aliases.items() if name in self.keys()}

    def __missing__(self, alias: str) -> Any:
        return self[self._aliases[alias]]

    def __contains__(self, name: object) -> bool:
        return name in self.keys() or name in self._aliases

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class Naming:
    """A converter from one plan's outputs to a caller's results. `wanted` has those that are not state, by position."""

    def __init__(self, plan: Plan, wanted: Mapping[int, TensorDescription], aliases: Mapping[str, str]) -> None:
        self._wanted = wanted
        self._aliases = aliases
        self._names = [info.name for info in wanted.values()]
        self._types = [plan.ends.outputs[index].dtype for index in wanted]
        self._scheduler = plan.scheduler
        self._described: tuple[Forms, list[TensorInfo]] | None = None  # for the latest sizes

    def arrays(self, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return self._named(map(np.asarray, arrays, self._types))

    def describe(self, forms: Forms) -> list[TensorInfo]:
        """Returns the `TensorInfo` of each result."""
        described = self._described
        if described is None or described[0] is not forms:
            infos = [_tensor_info(info, *forms.outputs[index].spec) for index, info in self._wanted.items()]
            described = self._described = (forms, infos)
        return described[1]

    def tensors(self, storages: Sequence[Storage], infos: Sequence[TensorInfo]) -> dict[str, GCTensor]:
        return self._named(map(GCTensor.over, storages, infos, repeat(self._scheduler)))

    def _named(self, results: Iterable[Any]) -> dict[str, Any]:
        pairs = zip(self._names, results)
        return Results(pairs, self._aliases) if self._aliases else dict(pairs)


def _tensor_info(output: TensorDescription, shape: tuple[int, ...], stored_type: np.dtype) -> TensorInfo:
    if len(shape) > MAX_DIMENSIONS:
        raise UnsupportedError(
            f"the output {output.name!r} has {len(shape)} axes, and a GCTensor at most {MAX_DIMENSIONS}; "
            "leave on_device out"
        )
    return plain_info(shape, stored_type, _codes_of(output))


def _codes_of(info: TensorDescription) -> QuantizationInfo | None:
    """Returns the output's quantization, if one of ACL's types can carry it."""
    quantization = info.quantization
    if quantization is None or info.dtype is None or len(quantization.scale()) != 1:
        return None
    if info.dtype == np.int16:  # ACL has it only without an offset
        return None if quantization.uniform().offset else quantization
    return quantization if info.dtype in (np.uint8, np.int8, np.uint16) else None
