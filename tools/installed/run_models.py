"""Run each model with `gcrt.load` and with `gcrt run`. This program also has to pass `mypy --strict`."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from recordings import check_outputs, recorded_input

import gcrt

for path in map(Path, sys.argv[1:]):
    with gcrt.load(path) as model:
        check_outputs(path, list(model.run(recorded_input(path)).values()), "gcrt.load")
    np.save("input.npy", recorded_input(path))
    subprocess.run(["gcrt", "run", path, "input.npy", "-o", "outputs.npz"], stdout=subprocess.DEVNULL, check=True)
    check_outputs(path, list(np.load("outputs.npz").values()), "gcrt run")

if TYPE_CHECKING:  # mypy must see each of these types, and not Any
    from typing_extensions import assert_type

    from gcrt import GCGEMM
    from gcrt.testing import run_shader

    assert_type(gcrt.__version__, str)
    assert_type(gcrt.load("model.onnx"), gcrt.Model)
    assert_type(gcrt.read_photo("photo.png").ndim, int)
    assert_type(GCGEMM.validate(), gcrt.Status)
    assert_type(gcrt.validate.Validator().check(["shader.comp"]), list[gcrt.validate.Finding])
    run_shader()  # type: ignore[call-arg]
    gcrt.lod("model.onnx")  # type: ignore[attr-defined]
