"""onnxruntime's errors. Each is also the `GCError` that `Model` raises for the same cause."""

import os
from typing import NoReturn

from ..core.errors import DeviceError, GCError, InvalidArgumentError, UnsupportedError
from ..inputs.model_files import ModelFiles


class Fail(InvalidArgumentError):
    """The model is unsound, or one of its nodes cannot work on what it got."""

    status = "1 : FAIL"


class InvalidArgument(InvalidArgumentError):
    status = "2 : INVALID_ARGUMENT"


class NoSuchFile(InvalidArgumentError):
    status = "3 : NO_SUCHFILE"


class RuntimeException(GCError):
    status = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(InvalidArgumentError):
    """The file does not parse. Applications delete it on this error, so nothing else may raise it."""

    status = "7 : INVALID_PROTOBUF"


class NotImplemented(UnsupportedError):
    status = "9 : NOT_IMPLEMENTED"


class EPFail(DeviceError, RuntimeError):
    status = "11 : EP_FAIL"


class Misuse(InvalidArgumentError, RuntimeError):
    """A mistake with a binding, a value or an option, for which onnxruntime raises a plain `RuntimeError`."""


class WrongType(InvalidArgumentError, TypeError):
    """An argument for which onnxruntime raises a plain `TypeError`."""


# Applications name these in their handlers, and gcrt has no cause for them.
class NoModel(GCError): ...


class EngineError(GCError): ...


class ModelLoaded(GCError): ...


class InvalidGraph(GCError): ...


class ModelLoadCanceled(GCError): ...


class ModelRequiresCompilation(GCError): ...


class NotFound(GCError): ...


class DeviceReset(GCError): ...


_ForInput = type[Fail | InvalidArgument | NoSuchFile | InvalidProtobuf]


def worded(kind: _ForInput | type[RuntimeException | NotImplemented | EPFail], message: object) -> GCError:
    """Returns an error that starts with onnxruntime's words, which some applications look for."""
    return kind(f"[ONNXRuntimeError] : {kind.status} : {message}")


def translated(error: GCError, for_input: _ForInput) -> GCError:
    """Returns gcrt's error as onnxruntime's. `for_input` is the class to use if the caller's input was at fault."""
    if isinstance(error, InvalidArgumentError):
        return worded(for_input, error)
    if isinstance(error, UnsupportedError):
        return worded(NotImplemented, error)
    return worded(EPFail if isinstance(error, DeviceError) else RuntimeException, error)


def of_reading(error: GCError, source: object) -> GCError:
    """Returns onnxruntime's error for a model whose bytes could not be read."""
    if not isinstance(source, str | os.PathLike):
        return WrongType(error)
    if os.path.isdir(source):
        return translated(error, InvalidProtobuf)
    return translated(error, Fail if os.path.exists(source) else NoSuchFile)


def of_loading(error: GCError, files: ModelFiles) -> GCError:
    """Returns onnxruntime's error for a model that was read, but could not be loaded."""
    if not isinstance(error, InvalidArgumentError) or files.is_tflite():
        return translated(error, Fail)
    from ..importers.onnx.importer import parse_model
    from ..importers.onnx.wire import split

    try:
        has_graph = parse_model(split(files.main.contents()).model).HasField("graph")
    except InvalidArgumentError:
        return worded(InvalidProtobuf, f"Protobuf parsing failed: {error}")
    return worded(Fail if has_graph else InvalidArgument, error)


def check(condition: object, message: str) -> None:
    if not condition:
        raise Misuse(message)


def refuse(feature: str, remedy: str) -> NoReturn:
    raise worded(NotImplemented, f"gcrt has no {feature}; {remedy}")
