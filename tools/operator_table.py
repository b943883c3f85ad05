"""Write docs/operators.md from the importers' translators. The first paragraph of a docstring is the note."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from gcrt.importers import onnx as onnx_importer
from gcrt.importers import tflite as tflite_importer
from gcrt.importers.onnx.importer import OLDEST_OPSET

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"


def table(translators: Mapping[str, Callable]) -> str:
    """Operators with one note share a row."""
    by_note = defaultdict(list)
    for name, translator in sorted(translators.items()):
        by_note[" ".join((inspect.getdoc(translator) or "").split("\n\n")[0].split())].append(name)
    plain = ", ".join(by_note.pop("", []))
    rows = "".join(f"| {', '.join(names)} | {note.replace('|', '&#124;')} |\n" for note, names in by_note.items())
    return f"{plain}.\n\nWith a note:\n\n| Operator | Note |\n|---|---|\n{rows}"


def page() -> str:
    return f"""# Operators

`python tools/operator_table.py` writes this page from the code. `gcrt info MODEL` tells whether a file needs anything
else. [models.md](models.md) has the types and limits that hold for all of them.

## ONNX

{len(onnx_importer.TRANSLATORS)} operators, in every version since opset {OLDEST_OPSET}.
A model may also define functions in terms of them.

{table(onnx_importer.TRANSLATORS)}
## TFLite

{len(tflite_importer.TRANSLATORS)} operators. [quantization.md](quantization.md) covers their integer forms.

{table(tflite_importer.TRANSLATORS)}"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
