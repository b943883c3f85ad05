"""`install`, which does from inside a program what `gcrt launch` does from outside."""

import os
import sys

from ..compiled.config import PRECISIONS
from ..core.errors import require
from . import settings
from .startup import _gcrt_finder

_STARTUP = os.path.dirname(os.path.abspath(_gcrt_finder.__file__))


def install(precision: str = "f32", fallback: bool = False) -> None:
    """Makes this process, and every Python that it starts, use gcrt in the place of onnxruntime and LiteRT.

    From now on, importing `onnxruntime`, `tflite_runtime.interpreter` or `ai_edge_litert.interpreter` gives gcrt's
    stand-in, whether or not the real package is installed. Nothing on disk changes: child processes inherit the choice
    through `PYTHONPATH`.

    - `precision` is `"f32"` or `"f16"`, as for `gcrt.load`, and holds for every model.
    - With `fallback=True`, a model that gcrt cannot run goes to the real runtime, with a warning that names the model
      and the reason. By default such a model is an error.

    Call it in the program's first lines. If a real runtime has been imported already, its importers would keep it, so
    this raises `InvalidArgumentError` and changes nothing.
    """
    require(precision in PRECISIONS, f"precision is {precision!r}; choose from {list(PRECISIONS)}")
    require(fallback in (True, False), f"fallback is {fallback!r}; give True or False")
    for name, stand_in in _gcrt_finder.STAND_INS.items():
        require(
            getattr(sys.modules.get(name), "__name__", stand_in) == stand_in,
            f"the real {name} is already imported, and would stay in use; call gcrt.install() before the imports "
            "that bring it in, or start the program with `gcrt launch`",
        )
    require(os.pathsep not in _STARTUP, f"PYTHONPATH cannot hold {_STARTUP!r}; install gcrt in a folder without ':'")

    inherited = os.environ.get("PYTHONPATH")
    others = [folder for folder in inherited.split(os.pathsep) if folder != _STARTUP] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])
    os.environ[settings.PRECISION] = precision
    os.environ[settings.FALLBACK] = str(int(fallback))
    _gcrt_finder.install()
