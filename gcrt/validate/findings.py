"""What the validator reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..runtime.source import Source

RULES = {
    "compile": "The shader is not valid in its language.",
    "driver": "This machine's driver rejects the shader, or gets other results from one of gcrt's kernels.",
    "local-size": "The shader declares no local size.",
    "invocations": "A work group has more invocations than the profile allows.",
    "group-size": "A work group is longer on one axis than the profile allows.",
    "group-count": "The launch has more work groups on one axis than the profile allows.",
    "shared-memory": "The shared variables need more memory than the profile has.",
    "block-count": "The shader has more blocks, images or textures than the profile allows.",
    "block-size": "A block is larger than the profile allows.",
    "binding-range": "A binding is beyond those that the profile has.",
    "binding-clash": "Two blocks of one kind, or two images, have the same binding.",
    "shared-race": "Two invocations access one shared word with no barrier between, and one of them writes.",
    "buffer-race": "Two invocations access one word of a buffer or image in no set order, and one of them writes.",
    "not-coherent": "An invocation reads what another wrote, through a buffer or image that is not coherent.",
    "divergent-barrier": "Only some invocations of a work group reach a barrier.",
    "out-of-range": "An index is outside its array, vector or matrix, or a fetch outside its texture.",
    "image-coordinate": "A load or a store is outside an image of the given size.",
    "uninitialised": "A value that was never written decides a result.",
    "undefined-result": "An operation gets operands for which GLSL does not define the result.",
    "mediump-range": "A mediump value leaves the range that GLSL ES guarantees.",
    "loop-cap": "An invocation makes more loop passes than llvmpipe before Mesa 25 carries out.",
    "step-limit": "A loop did not end within the checked run's step limit.",
    "unsupported": "The checked run cannot interpret the shader, so it is unchecked.",
}
"""The name of each of the validator's rules, with a sentence on the fault that it stands for."""


@dataclass(frozen=True)
class Finding:
    """One fault that the validator found in a shader.

    - `file` and `line` say where it is, and `code` is the text of that line.
    - `severity` is `"error"`, or `"warning"` if the finding rests on something that the validator invented or could not
      check.
    - `rule` is one of the keys of `RULES`.
    - `message` says what is wrong.
    """

    file: str
    line: int
    severity: str
    rule: str
    message: str
    code: str = ""

    @staticmethod
    def at(source: Source, line: int, rule: str, message: str, severity: str = "error") -> "Finding":
        """Returns a finding at `line` of the assembled source, which it traces back to the line's own file."""
        line = min(max(line, 1), len(source.origins))
        file, number = source.origins[line - 1]
        return Finding(file, max(number, 1), severity, rule, message, source.text.split("\n")[line - 1].strip())


def place(source: Source, line: int, seen_from: int) -> str:
    """Returns the words by which a message about the line `seen_from` names another line."""
    (file, number), (here, _) = (source.origins[min(max(n, 1), len(source.origins)) - 1] for n in (line, seen_from))
    return f"line {number}" if file == here else f"{file}:{number}"


def shape_text(local_size: Sequence[int]) -> str:
    return " x ".join(map(str, local_size))
