"""`gcrt cache`"""

import click

from ..cache.folder import Folder
from ..core.errors import printable
from ..core.user_cache import cache_root
from ..gl.limits import MIB
from ..runtime.tile_cache import tile_files


@click.command("cache", short_help="Show or empty the cache of compiled models.")
@click.option("--clear", is_flag=True, help="Delete the compiled models and the results of tuning.")
def command(clear: bool) -> None:
    """Show where gcrt keeps compiled models and the results of `gcrt tune`, with that folder's size and its cap.

    Set GCRT_CACHE to use another folder, or to `off`. GCRT_CACHE_MIB sets the cap. The cache only saves time, so it can
    be emptied even while models run.
    """
    root = cache_root()
    if root is None:
        click.echo("The cache is off, as GCRT_CACHE says.")
        return
    folder = Folder(root)
    if clear:
        folder.shrink(0)
        for path in tile_files(root):
            path.unlink(missing_ok=True)
    size = folder.size() + sum(path.stat().st_size for path in tile_files(root))
    click.echo(f"folder   {printable(str(root))}")
    click.echo(f"size     {size / MIB:,.1f} MiB")
    click.echo(f"cap      {folder.cap // MIB:,} MiB")
    if Folder.of_user() is None:
        click.echo(f"It is not used: {folder.path.name} in it must be your own folder, closed to others.")
