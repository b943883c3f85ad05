"""What a model was loaded from."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cache.models import CachedModel
from ..compiled.config import GraphConfig
from ..compiled.declaration import Declaration, Ends
from ..gl.host_memory import return_freed_memory
from ..inputs.image_input import ImageInput
from ..inputs.model_files import ModelFiles

if TYPE_CHECKING:
    from ..importers.importer import Importer


class Options(NamedTuple):
    """The arguments of `load` that decide what is compiled. Their `repr` is part of the cache's key."""

    config: GraphConfig
    outputs: tuple[str, ...] | None
    state: tuple[tuple[str, str], ...]  # each output with the input that it feeds
    image: ImageInput | Mapping[str, ImageInput] | None
    signature: str | None


class Origin:
    """A model's files and options. The files are parsed only when the cache lacks what is needed."""

    def __init__(self, files: ModelFiles, options: Options) -> None:
        self.files = files
        self.options = options
        self.cache = CachedModel(files.folder, files.main.digest, options) if files.folder else None
        cached = self.cache.declaration(lambda location: files.weights(location).digest) if self.cache else None
        self.declaration = cached or self._declare()

    def __reduce__(self) -> Any:
        return Origin, (self.files, self.options)

    @cached_property
    def importer(self) -> "Importer":
        from ..importers.formats import open_model
        from ..importers.framed import FramedImporter

        _, outputs, state, image, signature = self.options
        wanted = None if outputs is None else [*outputs, *(output for output, _ in state)]
        with self.files.in_use():
            importer = open_model(self.files, wanted, signature)
        return_freed_memory()  # the parser's
        importer.require_supported()
        return importer if image is None else FramedImporter(importer, image)

    def inferred(self, named: Mapping[str, int], denoted: Mapping[str, int]) -> Ends:
        """Returns an ONNX file's inputs and outputs after shape inference.

        The answer has its own entry in the cache.
        """
        question = sorted(named.items()), sorted(denoted.items())
        if self.cache and (cached := self.cache.inferred(question)):
            return cached
        from ..importers.onnx.inference import infer

        with self.files.in_use():
            ends = infer(self.files, self.declaration, named, denoted)
        if self.cache:
            self.cache.store_inferred(question, ends)
        return ends

    def _declare(self) -> Declaration:
        declaration = self.importer.declaration()
        if self.cache:
            digests = {location: self.files.weights(location).digest for location in self.files.paths}
            self.cache.store_declaration(declaration, digests)
        return declaration
