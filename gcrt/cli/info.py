"""`gcrt info`"""

import click

from ..gl.context import Context
from ..gl.discovery import choose, open_all
from ..gl.limits import MIB
from .options import device_choice


@click.command("info")
@device_choice
def command(device: str | None, context: str | None, limits: str | None) -> None:
    """List the devices with their versions and limits."""
    contexts = open_all(context, limits)
    chosen = choose(contexts, device)
    for index, each in enumerate(contexts):
        click.echo(f"{index}: {each.device.name}{'  (selected)' if each is chosen else ''}")
        for name, value in _facts(each).items():
            click.echo(f"   {name:<16}{value}")


def _facts(context: Context) -> dict[str, object]:
    device, limits = context.device, context.device.limits
    return {
        "kind": "software renderer" if device.software else "GPU",
        "version": f"{device.version} (context: {context.kind})",
        **({"profile": context.profile} if context.profile else {}),
        "work group": f"{limits.invocations} invocations within {limits.group_size}",
        "groups": limits.group_count,
        "shared memory": f"{limits.shared_bytes // 1024} KiB",
        "storage blocks": f"{limits.blocks} of {limits.block_bytes / MIB:.0f} MiB, {limits.alignment}-byte aligned",
    }
