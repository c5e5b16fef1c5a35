"""`berth teams` and `berth queue`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from scheduler.cli.options import FAILURE, ConfigFile, Context, Kubeconfig, PresetFlag, fail
from scheduler.cli.simulate import Output, offline_work

if TYPE_CHECKING:
    from scheduler.kube.client import Client
    from scheduler.runtime.registry import Registry

T = TypeVar("T")

Files = Annotated[
    list[Path] | None,
    typer.Option("--snapshot", "-f", metavar="FILE", help="Read this, not the cluster. May be repeated."),
]


def teams(
    resource: Annotated[
        str | None, typer.Option(metavar="NAME", help="The resource to show. By default, the scarcest kind.")
    ] = None,
    snapshot: Files = None,
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Show the tree of teams, with their use, shares and problems."""
    from scheduler.cli import teams_report, terminal
    from scheduler.explanation import team_table

    table = _read(
        (lambda registry: team_table.from_files(snapshot, config, registry)) if snapshot else None,
        lambda client, own_namespace, registry: team_table.from_cluster(client, config, registry),
        kubeconfig,
        context,
    )
    if output == "json":
        terminal.print_json(table)
    else:
        teams_report.report_teams(terminal.console(), table, resource, wide=output == "wide")


def queue(
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="By default all, or the context's if you may see no more.",
        ),
    ] = "",
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Fail unless you may see all namespaces.")
    ] = False,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team's jobs.")] = None,
    snapshot: Files = None,
    config: ConfigFile = None,
    preset: PresetFlag = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """List the jobs that wait, with their places in line and expected starts."""
    from scheduler.cli import teams_report, terminal
    from scheduler.explanation import job_table

    only = "" if all_namespaces else namespace
    table = _read(
        (lambda registry: job_table.from_files(snapshot, only, config, preset, registry))
        if snapshot
        else None,
        lambda client, own_namespace, registry: job_table.from_cluster(
            client, only, "" if all_namespaces else own_namespace, config, preset, registry
        ),
        kubeconfig,
        context,
    )
    table.jobs = [job for job in table.jobs if team in (None, job.team)]
    if output == "json":
        terminal.print_json(table)
    else:
        teams_report.report_queue(terminal.console(), table, wide=output == "wide")


def _read(
    from_files: Callable[["Registry"], T] | None,
    from_cluster: Callable[["Client", str, "Registry"], Awaitable[T]],
    kubeconfig: Path | None,
    context: str | None,
) -> T:
    """`from_cluster` is given the context's namespace."""
    import uvloop

    from scheduler.explanation.cases import ExplainError
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import KubeError
    from scheduler.loading import load_registry

    async def ask(registry: "Registry") -> T:
        credentials = Credentials.load(kubeconfig, context)
        async with Client(credentials) as client:
            return await from_cluster(client, credentials.namespace or "default", registry)

    try:
        with offline_work():
            # A config from the cluster must not choose what code runs with the caller's credentials.
            registry = load_registry(None, entry_points=False)
            return from_files(registry) if from_files else uvloop.run(ask(registry))
    except (ExplainError, KubeError) as error:
        fail(error, FAILURE)
