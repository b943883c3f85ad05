"""What the cache holds for one model: its declaration, and for each device an index of its compiled graphs."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..compiled.conditions import Conditions
from ..compiled.declaration import Declaration, Ends
from ..compiled.graph import CompiledGraph
from ..core.errors import GCError
from ..gl.limits import Device
from ..runtime.library import builtin_folder
from .encoding import Unstorable, encode
from .entries import Miss, StoredConstant, read_record, write_record
from .folder import Folder, map_on_threads

_LISTED_GRAPHS = 32
_NEAR = 4  # tiles suit the sizes that they were chosen for, and inputs this many times as large or as small
_WRITERS = 4


class _Listing(NamedTuple):
    """The index's entry for one compiled graph."""

    conditions: Conditions
    elements: tuple[int, ...]  # of each input that it was compiled for
    name: str


class CachedModel:
    """The entries of one model file under one set of options. Their names are digests of all they depend on."""

    def __init__(self, folder: Folder, file_digest: str, options: object) -> None:
        self._folder = folder
        self._key = _digest(_code_digest(), np.__version__, file_digest, options)
        self._weights: Mapping[str, str] = {}  # the digests of the files beside the model, by their locations

    def declaration(self, weights_digest: Callable[[str], str]) -> Declaration | None:
        """Return the stored declaration, or None if there is none or a file of weights has changed."""
        with suppress(Miss, GCError):
            declaration, weights = read_record(self._folder, f"{self._key}.model")
            if all(weights_digest(location) == digest for location, digest in weights.items()):
                self._weights = weights
                return declaration
        return None

    def store_declaration(self, declaration: Declaration, weights: Mapping[str, str]) -> None:
        self._weights = weights
        self._try_to_store(f"{self._key}.model", (declaration, weights))

    def inferred(self, fixed_sizes: object) -> Ends | None:
        """Return the inputs and outputs that were inferred under these fixed sizes, or None on a miss."""
        with suppress(Miss):
            return read_record(self._folder, f"{_digest(self._key, fixed_sizes)}.shapes")
        return None

    def store_inferred(self, fixed_sizes: object, ends: Ends) -> None:
        self._try_to_store(f"{_digest(self._key, fixed_sizes)}.shapes", ends)

    def graphs_for(self, device: Device, values: Mapping[int, Any]) -> Iterator[tuple[Conditions, CompiledGraph]]:
        """Yield the graphs that serve these inputs, nearest sizes first. Reading a constant may still raise `Miss`."""
        listings = self._listings(device)
        distances = [_distance(listing.elements, _elements(values)) for listing in listings]
        for distance, listing in sorted(zip(distances, listings), key=lambda pair: pair[0]):
            if distance <= _NEAR and listing.conditions.sizes_for(values) is not None:
                with suppress(Miss):
                    yield listing.conditions, self._read_graph(listing.name)

    def store(
        self, device: Device, values: Mapping[int, Any], conditions: Conditions, graph: CompiledGraph
    ) -> CompiledGraph:
        """Store the graph, and return it with its constants in the cache. Raises `Unstorable` or `OSError`."""
        folder = self._folder
        name = f"{_digest(self._index_name(device), encode((conditions, graph._replace(constants=()))))}.graph"
        folder.require_room(graph.constant_bytes())
        try:
            constants = tuple(map_on_threads(partial(StoredConstant.write, folder), graph.constants, _WRITERS))
            files = [(constant.name, constant.listing) for constant in constants]
            write_record(folder, name, (graph._replace(constants=()), files))

            # Of two processes that do this at once, one may lose its listing, which is only a miss.
            others = [listing for listing in self._listings(device) if listing.name != name]
            listings = [_Listing(conditions, _elements(values), name), *others][:_LISTED_GRAPHS]
            write_record(folder, self._index_name(device), list(map(tuple, listings)))
        finally:
            folder.shrink(folder.cap)
        return graph._replace(constants=constants)

    def _try_to_store(self, name: str, record: object) -> None:
        with suppress(OSError, Unstorable):
            self._folder.require_room(1)
            write_record(self._folder, name, record)
            self._folder.shrink(self._folder.cap)

    def _listings(self, device: Device) -> list[_Listing]:
        try:
            return [_Listing(*fields) for fields in read_record(self._folder, self._index_name(device))]
        except Miss:
            return []

    def _read_graph(self, name: str) -> CompiledGraph:
        graph, files = read_record(self._folder, name)
        graph = graph._replace(constants=tuple(StoredConstant(self._folder, *file) for file in files))
        if not graph.is_sound():
            raise Miss
        return graph

    def _index_name(self, device: Device) -> str:
        ordered = sorted(device.extensions), sorted(device.tiles.items()), sorted(self._weights.items())
        return f"{_digest(self._key, replace(device, extensions=frozenset(), tiles={}), ordered)}.index"


def _elements(values: Mapping[int, Any]) -> tuple[int, ...]:
    return tuple(1 if value is None else max(math.prod(value.shape), 1) for value in values.values())


def _distance(first: tuple[int, ...], second: tuple[int, ...]) -> float:
    return max((max(a, b) / min(a, b) for a, b in zip(first, second)), default=1)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@cache
def _code_digest() -> str:
    """Hash gcrt's Python and shaders, as a version number misses every change between two releases."""
    digest = hashlib.sha256()
    for top in (Path(__file__).parents[1], builtin_folder()):
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(names):
                if name.endswith((".py", ".pyc", ".comp", ".glsl")):
                    with open(os.path.join(folder, name), "rb") as file:
                        digest.update(name.encode() + file.read())
    return digest.hexdigest()
