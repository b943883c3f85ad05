"""`gcrt info`"""

from collections.abc import Sequence

import click

from ..compiled.declaration import TensorDescription
from ..core.errors import UnsupportedError, printable, require
from ..gl.context import Context
from ..gl.discovery import DeviceSearch, choose
from ..gl.limits import MIB
from ..importers.formats import open_model
from ..importers.importer import Importer
from ..importers.rehearsal import rehearse
from .options import device_choice, outputs_option, signature_option

_SHOWN = 70  # characters of a value


@click.command("info", short_help="List the devices, or describe a model.")
@click.argument("model_path", metavar="[MODEL]", required=False)
@outputs_option
@signature_option
@device_choice
def command(
    model_path: str | None,
    outputs: Sequence[str] | None,
    signature: str | None,
    device: str | None,
    context: str | None,
    limits: str | None,
) -> None:
    """List this machine's devices with their versions and limits, or describe a model.

    With an ONNX or TFLite MODEL, it shows the inputs, outputs, signatures and metadata, which needs no GPU. If the
    model needs something that gcrt lacks, it says what, and exits with 1.
    """
    if model_path is not None:
        require(not (device or context or limits), "a model is described without a device; leave out the options")
        _describe(open_model(model_path, outputs, signature))
        return
    require(not (outputs or signature), "--outputs and --signature name parts of a model; give the MODEL too")
    search = DeviceSearch(context, limits)
    chosen = choose(search.contexts, device)
    for index, each in enumerate(search.contexts):
        click.echo(f"{index}: {each.device.name}{'  (selected)' if each is chosen else ''}")
        for name, value in _facts(each).items():
            click.echo(f"   {name:<16}{value}")
    if not search.found_gpu:
        click.echo(f"No GPU opened:\n{search.why_no_gpu()}")


def _describe(importer: Importer) -> None:
    for role, descriptions in (("input", importer.inputs), ("output", importer.outputs)):
        for description in descriptions:
            click.echo(f"{role:<8}{description}{_codes(description)}")
    for name, (inputs, outputs) in importer.signatures.items():
        click.echo(printable(f"signature {name}: {', '.join(inputs)} -> {', '.join(outputs)}"))
    for key, value in importer.metadata.items():
        shown = f"{len(value):,} bytes" if isinstance(value, bytes) else value
        click.echo(printable(f"metadata {key}: {shown[:_SHOWN]}{'...' * (len(shown) > _SHOWN)}"))
    try:
        importer.require_supported()
        rehearse(importer)
    except UnsupportedError as error:
        click.echo("unsupported: " + "\n".join(map(printable, str(error).split("\n"))))
        raise SystemExit(1) from None
    click.echo("gcrt has every operator that the model needs")


def _codes(info: TensorDescription) -> str:
    if info.quantization is None:
        return ""
    if len(info.quantization.scale()) > 1:
        return f", with {len(info.quantization.scale())} scales"
    uniform = info.quantization.uniform()
    return f", scale {uniform.scale:.9g}, zero point {uniform.offset}"


def _facts(context: Context) -> dict[str, object]:
    device, limits = context.device, context.device.limits
    return {
        "kind": "software renderer" if device.software else "GPU",
        "family": device.family.name,
        "version": f"{device.version} (context: {context.kind})",
        **({"profile": context.profile} if context.profile else {}),
        "work group": f"{limits.invocations} invocations within {limits.group_size}",
        "groups": limits.group_count,
        "shared memory": f"{limits.shared_bytes // 1024} KiB",
        "storage blocks": f"{limits.blocks} of {limits.block_bytes / MIB:.0f} MiB, {limits.alignment}-byte aligned",
    }
