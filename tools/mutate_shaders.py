"""Put faults into gcrt's own shaders, and count how many of them the validator catches.

Each mutant drops one barrier, or moves one bound by one. It is checked as `gcrt validate` checks gcrt's kernels, in a
few of the cases that run its line. The checked run needs no device, so no mutant ever reaches a GPU.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from gcrt.runtime.source import GENERATED, Source
from gcrt.validate.builtin import Case, CaseRun, cases
from gcrt.validate.coverage import short_path
from gcrt.validate.glsl.glslang import preprocess

_CASES_SEARCHED = 24  # of the cases that use a mutant's file, to find some that run its line
_CASES_CHECKED = 8
_SIZE = r"(?=[A-Z][A-Z_]+)"  # sizes are macros, and so in capitals
_MUTATIONS = {
    "barrier dropped": [(r"\bsync_shared\(\);", ";")],
    "bound off by one": [(rf"(?<=[a-z\])]) < {_SIZE}", " <= "), (rf"(?<=[a-z\])]) >= {_SIZE}", " > ")],
}
CAUGHT, WRONG, SAME = "caught", "passed, with other results", "passed, with the same results"


class Mutant(NamedTuple):
    """One changed line of a shader."""

    kind: str
    file: str
    line: int
    text: str  # what the line becomes


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--count", default=100, show_default=True, help="The most mutants of each kind.")
def main(seed: int, count: int) -> None:
    draw = random.Random(seed)
    cases_of_file = defaultdict(list)
    for case in cases():
        for file in {file for kernel in case.kernels for file, _ in kernel.source.origins} - {GENERATED}:
            cases_of_file[file].append(case)

    for kind in _MUTATIONS:
        mutants = [mutant for file in sorted(cases_of_file) for mutant in _mutants(kind, file)]
        draw.shuffle(mutants)
        verdicts: Counter[str] = Counter()
        for mutant in mutants:
            candidates = cases_of_file[mutant.file]
            verdict = _verdict(mutant, draw.sample(candidates, min(len(candidates), _CASES_SEARCHED)))
            if verdict:
                verdicts[verdict] += 1
            if verdict in (WRONG, SAME):
                click.echo(f"  {Path(mutant.file).name}:{mutant.line}: {verdict}: {mutant.text.strip()}")
            if verdicts.total() == count:
                break
        shares = "; ".join(f"{verdicts[verdict]} {verdict}" for verdict in (CAUGHT, WRONG, SAME))
        click.echo(f"{kind}, {verdicts.total()} mutants: {shares}")


def _mutants(kind: str, file: str) -> Iterator[Mutant]:
    for number, line in enumerate(Path(file).read_text().split("\n"), 1):
        code = "" if line.lstrip().startswith("#") else line.partition("//")[0]
        for pattern, replacement in _MUTATIONS[kind]:
            for match in re.finditer(pattern, code):
                yield Mutant(kind, file, number, code[: match.start()] + replacement + code[match.end() :])


def _verdict(mutant: Mutant, candidates: list[Case]) -> str | None:
    """Return CAUGHT, WRONG or SAME, or None if none of the cases runs the mutant's line."""
    verdicts = []
    for case in filter(lambda case: _compiles_line(case, mutant), candidates):
        sound = case.run()
        if not sound.coverage.files.get(str(short_path(Path(mutant.file))), {}).get(mutant.line):
            continue
        kernels = [replace(kernel, source=_mutated(kernel.source, mutant)) for kernel in case.kernels]
        faulty = replace(case, kernels=kernels).run()
        assert not any(finding.rule == "unsupported" for finding in faulty.findings), f"{mutant} does not compile"
        if faulty.findings:
            return CAUGHT
        verdicts.append(SAME if _same_results(sound, faulty) else WRONG)
        if len(verdicts) == _CASES_CHECKED:
            break
    return WRONG if WRONG in verdicts else next(iter(verdicts), None)


def _compiles_line(case: Case, mutant: Mutant) -> bool:
    """Return whether no #if hides the mutant's line, which is much quicker to tell than whether the line runs."""
    sources = [kernel.source for kernel in case.kernels if (mutant.file, mutant.line) in kernel.source.origins]
    return any(preprocess(source.text) != preprocess(_mutated(source, mutant).text) for source in sources)


def _mutated(source: Source, mutant: Mutant) -> Source:
    lines = zip(source.text.split("\n"), source.origins)
    text = "".join(f"{mutant.text if origin == (mutant.file, mutant.line) else line}\n" for line, origin in lines)
    return replace(source, text=text)


def _same_results(sound: CaseRun, faulty: CaseRun) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(sound.outputs, faulty.outputs))


if __name__ == "__main__":
    main()
