"""`gcrt bench`, which times a model, or hands a shader on to `bench_shader`."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource

from ..compare import HALF_TOLERANCE, TOLERANCE
from ..compiled.config import GraphConfig
from ..core.errors import printable, require
from ..core.files import refuse_overwrite, write_whole
from ..core.types import F16, Shape
from ..gl.limits import MIB
from ..graph.profile import Timing, has_timer, time_steps, trace
from ..inputs.files import inputs_or_noise, possible_paths
from ..inputs.image_input import ImageInput
from ..model.stage import Stage
from ..runtime.scheduler import GCScheduler
from ..validate.frontend.folders import GLSL_SUFFIXES
from ..validate.frontend.settings import Settings, launch_options
from .bench_shader import bench_shader
from .options import on_device, outputs_option, seconds_option, shape_option, signature_option, with_config, with_images
from .peer import Peer, agreement
from .progress import load_showing_progress, warm_up

_MAX_TIMING_ROUNDS = 25
_SHADER_SECONDS = 1.0  # of each variant
_COMMON_PARAMETERS = ("model_path", "seconds", "device", "context", "limits")
_SHADER_PARAMETERS = (
    *("define", "include", "preamble", "each", "local_size", "groups"),
    *("buffer", "uniform", "constant", "image", "checks"),
)
_TURNS = 4  # few, as a runtime's threads keep spinning for a while after its turn


@click.command("bench", short_help="Time a model, or the variants of a shader.")
@click.argument("model_path", metavar="MODEL|SHADER")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@seconds_option(2, "How long to warm up, and then how long to measure. A shader's variants take 1 each by default.")
@click.option(
    "--against-cpu",
    is_flag=True,
    help="Also time the installed onnxruntime or LiteRT on the CPU, and compare the results.",
)
@click.option(
    "--profile",
    "by_dispatch",
    is_flag=True,
    help="Print the time, the GFLOP/s, the bytes and the model's nodes for each shader dispatch.",
)
@click.option("--trace", "trace_path", metavar="FILE", help="Write the dispatches as a JSON trace for Perfetto.")
@click.option("--dot", "dot_path", metavar="FILE", help="Write the optimized graph, for Graphviz.")
@shape_option
@outputs_option
@signature_option
@with_config
@with_images
@launch_options
@click.option(
    "--check/--no-check",
    "checks",
    default=True,
    help="First interpret a shader's launch on the CPU, and refuse one that could hang the GPU.  [default: check]",
)
@on_device
def command(
    model_path: str,
    inputs: tuple[str, ...],
    seconds: float,
    against_cpu: bool,
    by_dispatch: bool,
    trace_path: str | None,
    dot_path: str | None,
    shapes: dict[str, Shape],
    outputs: Sequence[str] | None,
    signature: str | None,
    config: GraphConfig,
    images: ImageInput,
    settings: Settings,
    checks: bool,
    scheduler: GCScheduler,
) -> None:
    """Time a model, or a compute shader.

    For an ONNX or TFLite MODEL, it prints the time to load, the memory on the GPU, and the time of a run from host
    arrays to host arrays. Each INPUT is a file, as for `gcrt run`. Without any, the model runs on seeded noise.

    With --against-cpu, onnxruntime has its default threads and LiteRT one for each core. The outputs are compared at
    the tolerances of `gcrt compare`, but a difference leaves the exit status at 0. It cannot go with --outputs.

    A SHADER, such as blur.comp, runs on seeded data. Describe its launch with --groups, --buffer and --uniform, and
    compare its variants with --each. The options from --define to --check are for shaders, and those before them, apart
    from --seconds, for models.
    """
    is_shader = Path(model_path).suffix.lower() in (*GLSL_SUFFIXES, ".spv")
    given = _given_parameters()
    for name, spelling in given.items():
        applies = name in _COMMON_PARAMETERS or (name in _SHADER_PARAMETERS) == is_shader
        require(applies, f"{spelling} is not for a {'shader' if is_shader else 'model'}; leave it out")
    if is_shader:
        bench_shader(Path(model_path), settings, scheduler, seconds if "seconds" in given else _SHADER_SECONDS, checks)
        return

    require(not (against_cpu and outputs), "--against-cpu times the whole model; leave out --outputs")
    peer = Peer(model_path, signature) if against_cpu else None
    start = time.perf_counter()
    held = scheduler.context.count()["bytes"]
    with load_showing_progress(model_path, config, scheduler, outputs, signature) as model:
        for path in filter(None, (trace_path, dot_path)):
            refuse_overwrite(path, [model_path, *model.weight_files, *possible_paths(inputs)])
        feeds = inputs_or_noise(inputs, model.inputs, images, shapes)
        warm_up(model, feeds)
        stages = model.stages(feeds)
        plans = [stage.plan for stage in stages]
        arenas = sum(sum(plan.memory.arenas) for plan in plans)
        peak = max(plan.memory.peak for plan in plans)
        click.echo(f"device   {scheduler.device.name}")
        click.echo(f"load     {time.perf_counter() - start:.2f} s to the first result")
        click.echo(f"cache    {printable(model.cache_report())}")
        click.echo(
            f"memory   {(scheduler.context.count()['bytes'] - held) / MIB:.2f} MiB on the device, of which "
            f"{arenas / MIB:.2f} for activations ({peak / MIB:.2f} live at the peak)"
        )
        runs: list[Callable[[], object]] = [lambda: model.run(feeds)]
        if peer:
            peer_run, theirs = peer.prepare(model, feeds)
            runs.append(peer_run)
            ours = model.run(feeds)
            has_halves = config.precision == "f16" or any(array.dtype == F16 for array in ours.values())
            outputs_verdict = agreement(ours, theirs, HALF_TOLERANCE if has_halves else TOLERANCE)
        _time_in_turns(runs, seconds)  # brings the GPU's clock up
        times, *peer_times = _time_in_turns(runs, seconds)
        click.echo(f"latency  {_summary(times)}")
        if peer:
            click.echo(f"cpu      {_summary(peer_times[0])}, by {peer.name} {peer.version}")
        steps = [step for plan in plans for step in plan.steps if step.kernel.now.groups[0]]
        timings = time_steps(scheduler, steps, min(len(times), _MAX_TIMING_ROUNDS)) if by_dispatch or trace_path else []
        graphs = [stage.graph for stage in stages] if dot_path else []
    if by_dispatch:
        _print_timings(timings)
        _print_causes(stages)
        if not has_timer(scheduler.context):
            click.echo("This driver has no GPU clock, so each time includes one submission and one wait by the host.")
    if trace_path:
        _write(trace_path, trace(timings, scheduler.device.name))
    if dot_path:
        _write(dot_path, "".join(graph.to_dot() for graph in graphs))
    if peer:
        click.echo(f"{_ranking(times, peer_times[0], peer.name)}, and {outputs_verdict}")


def _given_parameters() -> dict[str, str]:
    """Returns the parameters that are on the command line, each with its spelling."""
    context = click.get_current_context()
    return {
        str(parameter.name): parameter.opts[0] if isinstance(parameter, click.Option) else "an INPUT"
        for parameter in context.command.params
        if context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
    }


def _time_in_turns(runs: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """Returns the milliseconds of each run, repeated for `seconds` and at least once.

    The runs take turns, so that a passing load on the machine slows them alike.
    """
    times: list[list[float]] = [[] for _ in runs]
    for turn in range(1, _TURNS + 1):
        for run, own in zip(runs, times):
            end = time.perf_counter() + seconds * turn / _TURNS - sum(own) / 1000
            while (start := time.perf_counter()) < end or not own:
                run()
                own.append(1000 * (time.perf_counter() - start))
    return times


def _summary(times: list[float]) -> str:
    low, median, high = np.percentile(times, [0, 50, 95])
    return f"{median:.3f} ms median, {low:.3f} best, {high:.3f} 95th percentile, of {len(times)} runs"


def _ranking(ours: list[float], theirs: list[float], peer: str) -> str:
    ratio = np.median(theirs) / np.median(ours)
    if ratio >= 1:
        return f"gcrt is {ratio:.2f} times as fast as {peer} on the CPU"
    return f"{peer} on the CPU is {1 / ratio:.2f} times as fast as gcrt"


def _print_timings(timings: list[Timing]) -> None:
    total = sum(timing.seconds for timing in timings)

    def row(number: object, seconds: float, flops: int, traffic: int, shader: str, nodes: str) -> None:
        share, rate = (seconds / total, flops / seconds / 1e9) if seconds else (0, 0)
        figures = f"{1000 * seconds:>10.4f} {share:>6.1%} {rate:>9.2f} {traffic:>13,}"
        click.echo(f"{number:>5} {figures}  {shader:<12} {printable(nodes)}".rstrip())

    click.echo(f"\n{'#':>5} {'ms':>10} {'share':>6} {'GFLOP/s':>9} {'bytes':>13}  {'shader':<12} nodes")
    for number, (kernel, seconds) in enumerate(timings):
        row(number, seconds, kernel.flops, kernel.traffic, kernel.shader, kernel.label)
    row("all", total, sum(t.kernel.flops for t in timings), sum(t.kernel.traffic for t in timings), "", "")


def _print_causes(stages: list[Stage]) -> None:
    """Prints the causes of the costs that no dispatch shows."""
    if len(stages) > 1:
        click.echo(f"The run has {len(stages)} plans, as sizes or loops depend on data. Each is listed once.")
    if nodes := dict.fromkeys(node for stage in stages for node in stage.segment.conditions.fixing_nodes()):
        click.echo(f"These nodes hold a size fixed, so another value needs another plan: {printable(', '.join(nodes))}")


def _write(path: str, text: str) -> None:
    with write_whole(path) as file:
        file.write(text.encode())
