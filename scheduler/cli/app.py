"""The `berth` command."""

import os
from importlib import metadata
from typing import Annotated

import typer

from scheduler.cli.controller import controller
from scheduler.cli.run import check, run
from scheduler.cli.simulate import simulate

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (run, check, simulate, controller):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"berth {metadata.version('berth-scheduler')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A Kubernetes scheduler that is extended in Python."""


def main() -> None:
    # berth multiplies no matrices, and NumPy would start a spinning thread for each of the host's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app()
