"""Write docs/operators.md from the importers' translators. The first paragraph of a docstring is the note."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import onnx
import tflite

from gcrt.importers import onnx as onnx_importer
from gcrt.importers.onnx.importer import NEWEST_OPSET, OLDEST_OPSET
from gcrt.importers.tflite import table as tflite_importer

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"

_NO_OPERATORS = ("STABLEHLO", "CUSTOM", "DELEGATE", "PLACEHOLDER")


def table(translators: Mapping[str, Callable]) -> str:
    """List the operators that have no note, and then tabulate the others. Those with the same note share a row."""
    by_note = defaultdict(list)
    for name, translator in sorted(translators.items()):
        by_note[" ".join((inspect.getdoc(translator) or "").split("\n\n")[0].split())].append(name)
    plain = ", ".join(by_note.pop("", []))
    rows = "".join(f"| {', '.join(names)} | {note.replace('|', '&#124;')} |\n" for note, names in by_note.items())
    return f"{plain}.\n\nThe others run with a limit or a difference:\n\n| Operator | Note |\n|---|---|\n{rows}"


def missing(names: Iterable[str], translators: Mapping[str, Callable]) -> str:
    """List the names that have no translator."""
    return ", ".join(sorted(set(names) - set(translators)))


def page() -> str:
    schemas = onnx.defs.get_all_schemas_with_history()
    standard = {each.name for each in schemas if not each.domain and each.since_version <= NEWEST_OPSET}
    builtins = [
        name for name in vars(tflite.BuiltinOperator) if name[0].isupper() and not name.startswith(_NO_OPERATORS)
    ]
    return f"""# Operators

This page lists the operators that gcrt runs. To learn whether a model needs any other, run `gcrt info MODEL`.
[models.md](models.md) has the types and limits that hold for all operators.

<!-- tools/operator_table.py writes this page from the translators' docstrings. Do not edit it. -->

## ONNX

gcrt runs {len(onnx_importer.TRANSLATORS)} operators, in every version from opset {OLDEST_OPSET} to {NEWEST_OPSET}.
It also runs functions that a model defines in terms of them.

{table(onnx_importer.TRANSLATORS)}
gcrt lacks these standard operators: {missing(standard, onnx_importer.TRANSLATORS)}.

## TFLite

gcrt runs {len(tflite_importer.TRANSLATORS)} operators.
[quantization.md](quantization.md#tflite) covers their integer forms.

{table(tflite_importer.TRANSLATORS)}
gcrt lacks the rest of StableHLO, and these: {missing(builtins, tflite_importer.TRANSLATORS)}.
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
