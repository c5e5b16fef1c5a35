"""The `berth` command."""

import os
import sys
from typing import Annotated

import typer

from scheduler.cli.cleanup import cleanup
from scheduler.cli.controller import controller
from scheduler.cli.explain import explain
from scheduler.cli.new_plugin import new_plugin
from scheduler.cli.record import record
from scheduler.cli.replay import replay
from scheduler.cli.run import check, run
from scheduler.cli.simulate import simulate
from scheduler.cli.snapshot import snapshot
from scheduler.cli.teams import queue, teams
from scheduler.version import version as installed_version

_KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    run,
    check,
    simulate,
    replay,
    record,
    snapshot,
    explain,
    queue,
    teams,
    new_plugin,
    controller,
    cleanup,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"berth {installed_version()}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A Kubernetes scheduler that is extended in Python."""


def main(args: list[str] | None = None, name: str | None = None) -> None:
    # berth multiplies no matrices, and NumPy would start a spinning thread for each of the host's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(args, prog_name=name)


def kubectl_plugin() -> None:
    """`kubectl berth`. Like kubectl, it takes flags before the command too."""
    args, at = sys.argv[1:], 0
    while at < len(args) and args[at].startswith(_KUBECTL_FLAGS):
        at += 2 if args[at] in _KUBECTL_FLAGS else 1
    main([*args[at : at + 1], *args[:at], *args[at + 1 :]], "kubectl berth")
