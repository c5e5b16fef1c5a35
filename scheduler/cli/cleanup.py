"""`berth cleanup`."""

from typing import Annotated

import typer

from scheduler.cli.options import FAILURE, Context, Kubeconfig, fail, printable

SchedulerNames = Annotated[
    list[str] | None,
    typer.Option("--scheduler-name", metavar="NAME", help="Whose taints; berth unless given. Repeatable."),
]


def cleanup(
    scheduler_names: SchedulerNames = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """Remove the preemption taints that a scheduler which no longer runs has left on nodes."""
    import uvloop

    from scheduler.config.profile import DEFAULT_NAME
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import CredentialsError, KubeError
    from scheduler.kube.listing import list_all
    from scheduler.kube.node_taints import set_taints
    from scheduler.model.node import NODES
    from scheduler.model.preemption_taint import preemption_taint_key

    keys = {preemption_taint_key(name) for name in scheduler_names or [DEFAULT_NAME]}

    async def remove_taints() -> None:
        async with Client(Credentials.load(kubeconfig, context)) as client:
            nodes = await list_all(client, NODES)
            tainted = [node.name for node in nodes if any(taint.key in keys for taint in node.taints)]
            for name in tainted:
                await set_taints(client, name, managed=keys, wanted=())
                typer.echo(f"Removed the preemption taint from node {printable(name)}.")
            if not tainted:
                typer.echo("No node has the preemption taint.")

    try:
        uvloop.run(remove_taints())
    except CredentialsError as error:
        fail(error)
    except KubeError as error:
        fail(error, FAILURE)
