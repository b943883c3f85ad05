"""`python -m gcrt` is the `gcrt` command."""

from .cli import main

main(prog_name="gcrt")
