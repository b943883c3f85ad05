"""What a SPIR-V binary says of its source files, through OpLine or through NonSemantic debug information."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...runtime.source import Source
from .binary import Words, instructions_of, text_of
from .module import Module

_DEBUG_SET = "NonSemantic.Shader.DebugInfo.100"
_DEBUG_SOURCE, _DEBUG_SOURCE_CONTINUED, _DEBUG_LINE = 35, 102, 103
_MAX_LINES = 1 << 22
_LINE_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d{1,9})\s*(?:"([^"]*)")?')


class DebugLines:
    """A numbering of the lines of all source files, as if each file followed the one before, the main one first."""

    def __init__(self, instructions: Sequence[tuple[str, Words]]) -> None:
        self.strings: dict[int, str] = {}
        self.sets: dict[int, str] = {}  # the names of the extended instruction sets
        self.texts: dict[str, str] = {}  # each file's text, which is empty unless the binary embeds it
        self._latest = ""  # the file that a continued text belongs to
        places = self._places(instructions)
        self.lengths = dict.fromkeys(self.texts, 0)  # up to the last line that holds code
        for file, line in places.values():
            self.lengths[file] = max(self.lengths.get(file, 0), line)
        starts, total = {}, 0
        for file, length in self.lengths.items():
            starts[file] = total
            total += length
        if total > _MAX_LINES:
            raise ValueError(f"its sources have {total:,} lines")
        # By the position of each instruction that moves to another line
        self.lines = {position: starts[file] + line for position, (file, line) in places.items() if line}

    def _places(self, instructions: Sequence[tuple[str, Words]]) -> dict[int, tuple[str, int]]:
        places = {}
        numbers: dict[int, int] = {}  # the constants
        files: dict[int, str] = {}  # of each DebugSource
        for position, (name, words) in enumerate(instructions):
            if name == "Line":
                places[position] = self.strings[words[0]], words[1]
            elif name == "Constant":
                numbers[words[1]] = words[2]
            elif name == "String":
                self.strings[words[0]] = text_of(words[1:])
            elif name == "ExtInstImport":
                self.sets[words[0]] = text_of(words[1:])
            elif name == "Source" and len(words) > 2:
                self._begin(self.strings[words[2]], text_of(words[3:]))
            elif name == "SourceContinued":
                self.texts[self._latest] += text_of(words)
            elif name == "ExtInst" and self.sets[words[2]] == _DEBUG_SET:
                _, result, _, kind, *operands = words
                if kind == _DEBUG_LINE:
                    places[position] = files[operands[0]], numbers[operands[1]]
                elif kind == _DEBUG_SOURCE:
                    files[result] = self.strings[operands[0]]
                    self._begin(files[result], "".join(self.strings[each] for each in operands[1:]))
                elif kind == _DEBUG_SOURCE_CONTINUED:
                    self.texts[self._latest] += self.strings[operands[0]]
        return places

    def _begin(self, file: str, text: str) -> None:
        self._latest = file
        self.texts[file] = text or self.texts.get(file, "")


def source_of(module: Module, path: Path) -> Source:
    """Returns the text that a module from the file `path` was compiled from. It is blank where the file has none."""
    debug = DebugLines(list(instructions_of(module.binary)))
    code = _numbered(debug.texts)
    lines, origins = [], []
    for file, length in debug.lengths.items():
        beside = path.parent / file
        shown = os.path.normpath(beside if os.path.isfile(beside) else file or path)
        lines += [code[file].get(number, "") for number in range(1, length + 1)]
        origins += [(shown, number) for number in range(1, length + 1)]
    return Source("\n".join(lines) + "\n", tuple(origins) or ((str(path), 1),))


def _numbered(texts: dict[str, str]) -> dict[str, dict[int, str]]:
    """Returns each file's lines by number. Compilers put lines of their own in front, and then a #line."""
    code: dict[str, dict[int, str]] = defaultdict(dict)
    for file, text in texts.items():
        number = 1
        for line in text.split("\n") if text else ():
            if directive := _LINE_DIRECTIVE.match(line):
                number = int(directive[1])
                file = directive[2] or file
            else:
                code[file][number] = line
                number += 1
    return code
