"""`gcrt bench` for a shader: each variant's time on the GPU."""

import math
import re
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from ..core.errors import DeviceError, GCError, InvalidArgumentError, ShaderError, UnsupportedError, printable, require
from ..core.types import ceil_div
from ..gl.limits import MIB
from ..runtime.binding import bound_bytes
from ..runtime.kernel import GCKernel
from ..runtime.scheduler import GCScheduler
from ..runtime.source import Source
from ..runtime.steps import Step
from ..runtime.timing import median_seconds
from ..validate.dispatch import check_step
from ..validate.frontend.settings import Settings
from ..validate.frontend.variants import Variant, refuse_unvaried, variants
from ..validate.glsl.dialects import Dialect, dialect_of, with_version_first
from ..validate.report import as_text
from .shader_inputs import ShaderInputs

_HAZARDS = ("out-of-range", "step-limit", "divergent-barrier")  # the rules whose faults can harm or hang a GPU
_CHECKED_INVOCATIONS = 1 << 12
_MOST_COPIES, _COPIED_BYTES = 256, 64 * MIB  # of the buffers that a run updates
_ATOMIC_RESULT = re.compile(r"(?:[=\[(,?+*-]|\breturn)\s*(?:atomic|imageAtomic)[A-Z]\w*\s*\(")


class Row(NamedTuple):
    """The size and the median time of one variant."""

    invocations: int
    seconds: float


def bench_shader(path: Path, settings: Settings, scheduler: GCScheduler, seconds: float, checks: bool) -> None:
    """Times each variant of a shader. One that cannot run is named, and the others are timed all the same."""
    require(path.is_file(), f"there is no shader {str(path)!r}")
    require(path.suffix.lower() != ".spv", "an OpenGL driver cannot run SPIR-V; give GLSL ES or desktop GLSL")
    shaders = variants(path, settings)
    refuse_unvaried(settings.each, shaders[0].values)
    rows: dict[str, Row] = {}
    refusals: dict[str, GCError] = {}
    for variant in shaders:
        try:
            rows[variant.name or path.name] = _time(path.name, variant, scheduler, seconds, checks)
        except (InvalidArgumentError, ShaderError, UnsupportedError) as error:
            refusals[variant.name] = error
    if rows:
        click.echo(f"device   {scheduler.device.name}")
        _print_table(rows)
    if len(shaders) == 1 and refusals:
        raise refusals[shaders[0].name]
    names_by_reason: dict[str, list[str]] = {}
    for name, refusal in refusals.items():
        names_by_reason.setdefault(str(refusal), []).append(name)
    require(not refusals, "\n".join(f"with {'; '.join(names)}: {why}" for why, names in names_by_reason.items()))


def _print_table(rows: dict[str, Row]) -> None:
    fastest = min(rows.values(), key=lambda row: row.seconds)
    width = max(len(printable(name)) for name in ("variant", *rows))
    click.echo(f"{'variant':<{width}}  {'invocations':>13}  {'median ms':>11}")
    for name, row in rows.items():
        rank = "fastest" if row is fastest else f"{row.seconds / fastest.seconds:.2f} times as long"
        figures = f"{row.invocations:>13,}  {1000 * row.seconds:>11.4f}"
        click.echo(f"{printable(name):<{width}}  {figures}  {rank if len(rows) > 1 else ''}".rstrip())


def _time(name: str, variant: Variant, scheduler: GCScheduler, seconds: float, checks: bool) -> Row:
    """Times one variant.

    Every run must start from the same data, or a counter would outgrow its list. So each run of a batch has its own
    copy of the buffers that it updates.
    """
    launch, context = variant.settings.launch, scheduler.context
    source = _for_driver(variant, scheduler)
    program = scheduler.programs.get(name, source)
    inputs = ShaderInputs(program, source, launch)
    assert launch.groups
    kernel = GCKernel(name, source, groups=launch.groups, images=inputs.images, textures=inputs.textures)
    for uniform, value in inputs.uniforms.items():
        kernel.set_uniform(uniform, value)
    updated = {slot: inputs.buffers[slot] for slot in inputs.updated_slots}
    common = {slot: data for slot, data in inputs.buffers.items() if slot not in updated}
    updated_bytes = sum(data.size for data in updated.values())
    count = min(max(_COPIED_BYTES // updated_bytes, 1), _MOST_COPIES) if updated else 1

    with ExitStack() as stack:
        stack.enter_context(bound_bytes(kernel, context, common))
        kernels = [replace(kernel, bindings=[*kernel.bindings]) for _ in range(count)]
        copies = [stack.enter_context(bound_bytes(each, context, updated)) for each in kernels]
        first, *others = map(scheduler.resolve, kernels)
        steps = [first, *(step._replace(writes=first.writes) for step in others)]  # so that barriers part them
        if checks:
            _refuse_hazards(first, inputs.has_seeded_integers)

        def afresh(repeats: int) -> float:
            for buffers in copies[:repeats]:
                for slot, data in updated.items():
                    buffers[slot].write(data)
            return scheduler.time_steps(steps[:repeats])

        afresh(1)
        if updated:
            median = median_seconds(afresh, seconds, count)
        else:
            median = median_seconds(partial(scheduler.time_steps, steps), seconds)
    return Row(math.prod(launch.groups) * math.prod(program.local_size), median)


def _for_driver(variant: Variant, scheduler: GCScheduler) -> Source:
    source, launch = variant.source, variant.settings.launch
    dialect = dialect_of(source)
    if dialect is Dialect.VULKAN:
        raise UnsupportedError("an OpenGL driver cannot run Vulkan GLSL; give GLSL ES or desktop GLSL")
    require(not launch.constants, "only Vulkan GLSL has specialization constants; define a macro with -D")
    require(dialect is not Dialect.DESKTOP or not scheduler.context.es, "this is desktop GLSL; add --context gl")
    source = with_version_first(source) if dialect is Dialect.ES else source
    local_size = scheduler.programs.get("the shader", source).local_size if launch.local_size else None
    require(local_size == launch.local_size, f"the shader fixes its local size at {local_size}; leave out --local-size")
    return source


def _refuse_hazards(step: Step, has_seeded_integers: bool) -> None:
    """Raises if the validator's checked run, on the very data that the GPU will get, finds a hazard."""
    try:
        findings = check_step(step._replace(kernel=_sample(step.kernel, math.prod(step.program.local_size))))
        obstacle = next((finding.message for finding in findings if finding.rule == "unsupported"), None)
    except DeviceError:
        raise
    except GCError as error:
        findings, obstacle = [], str(error)
    if hazards := [finding for finding in findings if finding.rule in _HAZARDS]:
        raise InvalidArgumentError(
            f"this launch could harm or hang the GPU:\n{as_text(hazards)}\nChange --groups, --buffer or --uniform, "
            "give real data with --buffer BLOCK=FILE.npy, or run it all the same with --no-check"
        )
    if obstacle:
        require(
            not has_seeded_integers,
            f"seeded integers may be wild as indices, and the launch cannot be checked: {obstacle}. "
            "Give real data with --buffer BLOCK=FILE.npy, or run it all the same with --no-check",
        )
        warnings.warn(f"the launch was not checked: {obstacle}", stacklevel=1)


def _sample(kernel: GCKernel, group_size: int) -> GCKernel:
    """Cuts a large launch down to a few groups from the first to the last along each axis, which see their real IDs.

    What an atomic returns depends on all the groups, so a shader that uses that is checked whole.
    """
    counts = list(kernel.groups)
    while math.prod(counts) * group_size > _CHECKED_INVOCATIONS and max(counts) > 2:
        counts[counts.index(max(counts))] = ceil_div(max(counts), 2)
    x, y, z = counts
    if (x, y, z) == kernel.groups or _ATOMIC_RESULT.search(kernel.source.code):
        return kernel
    strides = [ceil_div(total - 1, max(count - 1, 1)) for total, count in zip(kernel.groups, counts)]
    totals = "uvec3({}, {}, {})".format(*kernel.groups)
    group = "min(gl_WorkGroupID * uvec3({}, {}, {}), ".format(*strides) + f"{totals} - 1u)"
    real = {
        "gl_NumWorkGroups": totals,
        "gl_WorkGroupID": group,
        "gl_GlobalInvocationID": f"({group} * gl_WorkGroupSize + gl_LocalInvocationID)",
    }
    text = re.sub(rf"\b({'|'.join(real)})\b", lambda name: real[name[0]], kernel.source.text)
    return replace(kernel, source=replace(kernel.source, text=text), groups=(x, y, z))
