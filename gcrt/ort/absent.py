"""onnxruntime's classes for what gcrt lacks. They can be named, in an annotation or an `isinstance`, but not used."""

from typing import Any, NoReturn

from .errors import refuse

_COMPILED = "load the ONNX file, as gcrt caches what it compiles"
_PLACED = "leave it out, as all of a model runs in one queue on the GPU"
REMEDIES = {
    **dict.fromkeys(("SparseTensor", "OrtSparseFormat"), "give dense arrays"),
    **dict.fromkeys(("LoraAdapter", "AdapterFormat"), "merge the adapter into the model's weights"),
    **dict.fromkeys(("ModelCompiler", "OrtCompileApiFlags", "OrtExternalInitializerInfo"), _COMPILED),
    **dict.fromkeys(("OrtEpContextData", "OrtEpContextDataBuffer", "ModelPackage", "ModelPackageContext"), _COMPILED),
    **dict.fromkeys(("ModelPackageComponentContext", "ModelPackageOptions", "ModelPackageWriteMode"), _COMPILED),
    **dict.fromkeys(("OrtSyncStream", "OrtEpAssignedNode", "OrtEpAssignedSubgraph"), _PLACED),
}


class _Absent(type):
    """The metaclass of a class that refuses to be used."""

    def __call__(cls, *arguments: object, **named: object) -> NoReturn:
        refuse(cls.__name__, REMEDIES[cls.__name__])

    def __getattr__(cls, name: str) -> Any:
        """Returns the class itself for its factories and constants, so that they refuse when they are called."""
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


CLASSES = {name: _Absent(name, (), {}) for name in REMEDIES}
