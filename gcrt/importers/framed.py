"""Lets a model's picture inputs take a camera's frames, by putting one more node before those of its file."""

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple, cast

from ..compiled.declaration import FrameInput, TensorDescription
from ..compiler.builder import Builder
from ..compiler.graph import Graph
from ..compiler.host_values import InputReader
from ..core.errors import blame, require, require_known
from ..core.types import U8
from ..inputs.image_input import ImageInput
from ..inputs.pictures import PictureInput
from ..segments.routine import Flow, Host, Routine
from ..segments.values import Name, Value
from .importer import Importer

_UNCHANGED = (
    *("outputs", "unused_inputs", "is_resizable", "has_variables"),
    *("metadata", "header", "signatures", "input_aliases", "output_aliases"),
)


class _Part(NamedTuple):
    """The name of a frame, or of its regions, which together replace the picture input `input`."""

    input: str
    is_region: bool


class FramedImporter(Importer):
    """An importer that wraps another. Its routine takes the inputs, and then a region or None for each frame."""

    def __init__(self, inner: Importer, image: ImageInput | Mapping[str, ImageInput]) -> None:
        self._inner = inner
        self._cameras = _by_name(image, inner)
        self._taken = {
            info.name: PictureInput.of(info, self._cameras[info.name])
            for info in inner.inputs
            if info.name in self._cameras
        }
        self.inputs = [
            TensorDescription(info.name, self._cameras[info.name].frame_shape(), U8)
            if info.name in self._taken
            else info
            for info in inner.inputs
        ]
        self.frames = [_frame_input(taken, inner.is_resizable) for taken in self._taken.values()]
        for fact in _UNCHANGED:
            setattr(self, fact, getattr(inner, fact))

    def unsupported(self) -> Iterable[tuple[str, str]]:
        return self._inner.unsupported()

    def cut_points(self) -> list[str]:
        return self._inner.cut_points()

    def routine(self) -> Routine:
        return _FramedRoutine(self, self._inner.routine())


class _FramedRoutine(Routine):
    """A routine whose node 0 turns the frames into pictures. Its node i + 1 is node i of the file."""

    def __init__(self, importer: FramedImporter, inner: Routine) -> None:
        self._inner = inner
        self._cameras = importer._cameras
        self._taken = importer._taken
        names = dict(zip((info.name for info in importer.inputs), inner.inputs))
        self._pictures = {name: names[name] for name in self._taken}
        frames, regions = ([_Part(name, is_region) for name in self._taken] for is_region in (False, True))
        self.inputs = [*(_Part(name, False) if name in self._taken else own for name, own in names.items()), *regions]
        self.outputs = inner.outputs
        self.flows = [Flow([*frames, *regions], list(self._pictures.values())), *inner.flows]

    def builder(self, read_input: InputReader, graph: Graph) -> Builder:
        return self._inner.builder(read_input, graph)

    def translate(self, b: Any, index: int, scope: MutableMapping[Any, Any]) -> None:
        if index:
            self._inner.translate(b, index - 1, scope)
            return
        for name, picture in self._pictures.items():
            b.name = f"the frame for {name}"
            frame, regions = scope[_Part(name, False)], scope.get(_Part(name, True))
            with blame(f"input {name!r}"):
                scope[picture] = self._taken[name].from_frame(b, self._cameras[name], frame, regions)

    def look_up(self, b: Any, name: Any, scope: MutableMapping[Any, Any]) -> Any:
        return self._inner.look_up(b, name, scope)

    def interpret(self, index: int, values: Mapping[Name, Value], host: Host) -> list[Value]:
        return self._inner.interpret(index - 1, values, host)

    def finish(self, b: Any, is_whole: bool) -> None:
        self._inner.finish(b, is_whole)

    def label(self, name: Name) -> str:
        if not isinstance(name, _Part):
            return self._inner.label(name)
        return f"the region of {name.input}" if name.is_region else name.input


def _frame_input(taken: PictureInput, is_resizable: bool) -> FrameInput:
    batch = taken.batch
    is_fixed = isinstance(batch, int) and not (is_resizable and taken.has_batch)
    return FrameInput(taken.info, cast(int, batch) if is_fixed else None)


def _by_name(image: Any, importer: Importer) -> dict[str, ImageInput]:
    names = [info.name for info in importer.inputs]
    if not isinstance(image, Mapping):
        require(len(names) == 1, f"say which input takes the frame, as image={{name: ImageInput}}; choose from {names}")
        image = {names[0]: image}
    image = {importer.input_aliases.get(name, name): camera for name, camera in image.items()}
    for name, camera in image.items():
        require_known(name, names, "input")
        require(isinstance(camera, ImageInput), f"image takes an ImageInput, not {camera!r}")
    return image
