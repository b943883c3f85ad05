"""The checked run on kernels, with the buffers that they really have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import ShaderError, UnsupportedError
from ..core.types import round_up
from ..gl.buffer import Buffer
from ..gl.buffer_textures import SAMPLER_PREFIX
from ..gl.storage_blocks import StorageBlock
from ..runtime.kernel import ARGUMENT_BLOCK, GCKernel
from ..runtime.source import Source
from ..runtime.steps import Step
from .checked_run import RunResult, checked_run
from .findings import Finding
from .frontend.limits import check_limits
from .frontend.settings import Settings
from .frontend.shader import load_module, without_module
from .glsl.dialects import Dialect, is_es
from .launch import Bound, Launch


def check_kernel(
    kernel: GCKernel, buffers: Mapping[int, Bound], print_from: tuple[int, int] | None = None
) -> RunResult:
    """Makes the checked run of a kernel. `buffers` has what is bound to each slot, and is not changed."""
    try:
        module = load_module(kernel.source, Dialect.ES if is_es(kernel.source) else Dialect.DESKTOP)
    except (ShaderError, UnsupportedError) as error:
        return RunResult([without_module(kernel.source, error)])
    images = {name: image.read() for name, image in {**kernel.textures, **kernel.images}.items()}
    blocks = dict(buffers)
    for binding in kernel.bindings:
        if binding.texels:
            images[f"{SAMPLER_PREFIX}{binding.slot}"] = _texels(blocks.pop(binding.slot), binding.texels)
    arguments = {ARGUMENT_BLOCK: kernel.argument_words()} if kernel.arguments else {}
    launch = Launch(kernel.groups, {**blocks, **arguments}, kernel.uniforms, images)  # type: ignore[dict-item]
    return checked_run(module, kernel.source, replace(launch, print_from=print_from))


def bindings_named(key: str, blocks: Sequence[StorageBlock], source: Source) -> list[int]:
    """Returns the bindings of those of a driver's `blocks` that `key` names, as `Data`, `data` or `data[1]` do.

    Only the source tells instance names. Without an index, a name stands for all of an array of blocks.
    """
    name, _, index = key.removesuffix("]").partition("[")
    for block in dict.fromkeys(each.name for each in blocks):
        declared = re.search(rf"\b{block}\s*\{{[^{{}}]*\}}\s*(\w+)\s*(?:\[\s*(\d+))?", source.code)
        instance, length = declared.groups() if declared else (None, None)
        if name not in (block, instance):
            continue
        bindings = sorted(each.binding for each in blocks if each.name == block)
        if not index:
            return bindings
        is_whole = length == str(len(bindings))  # a driver may drop unused blocks, which would shift the indices
        return [binding for position, binding in enumerate(bindings) if is_whole and str(position) == index]
    return []


def bound_to(data: np.ndarray, unit: int = 4) -> Bound:
    """Returns a `Bound` copy of these bytes, which ends after whole cells of `unit` bytes."""
    words = np.pad(data, (0, -data.size % 4)).view(np.uint32)
    return Bound(words, 0, len(words), spare=words.nbytes - round_up(data.size, unit))


def _texels(bound: Bound, texel_format: str) -> np.ndarray:
    """Returns a range as the (texels, channels) that a buffer texture reads in a format such as "rgba16f"."""
    channels, bits, kind = re.split(r"(\d+)", texel_format)
    numbers = bound.words[bound.first : bound.first + bound.size].view(f"{kind[0]}{int(bits) // 8}")
    whole_texels = len(numbers) // len(channels)
    return numbers[: whole_texels * len(channels)].reshape(whole_texels, len(channels))


def check_step(step: Step) -> list[Finding]:
    """Returns the faults of a dispatch that is about to run, as for `GCScheduler.observer`."""
    return faults_of(interpret_step(step), step.kernel.source)


def faults_of(result: RunResult, source: Source) -> list[Finding]:
    """Returns the findings, except those that the shader's comments ignore and accesses outside an image."""
    findings = [finding for finding in result.findings if finding.rule != "image-coordinate"]
    if findings:
        settings = Settings.of_comments(source.text, Path(source.origins[0][0]).parent)
        findings = list(filter(settings.keeps, findings))
    return findings


def interpret_step(step: Step) -> RunResult:
    """Makes the checked run of a dispatch, on a copy of what its buffers hold now."""
    hulls: dict[Buffer, tuple[int, int]] = {}  # the bytes that span all bindings of each
    for _, buffer, first, end in step.bound():
        low, high = hulls.get(buffer, (first, end))
        hulls[buffer] = min(low, first), max(high, end)
    words = {buffer: buffer.read(low, round_up(high - low, 4)).view(np.uint32) for buffer, (low, high) in hulls.items()}
    bound = {
        slot: Bound(words[buffer], (first - hulls[buffer][0]) // 4, (end - first) // 4)
        for slot, buffer, first, end in step.bound()
    }
    return check_kernel(step.kernel.now, bound)


def exceeded_limits(source: Source, profile: str) -> list[Finding]:
    """Returns the limits that a shader exceeds. If it does not compile, that is left for the driver to say."""
    try:
        return check_limits(load_module(source), source, profile, Launch())
    except (ShaderError, UnsupportedError):
        return []
