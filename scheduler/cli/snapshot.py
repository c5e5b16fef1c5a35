"""`berth snapshot`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scheduler.cli.files import write_whole
from scheduler.cli.options import FAILURE, ConfigFile, Context, Kubeconfig, PluginDir, fail, printable
from scheduler.cli.simulate import offline_work

if TYPE_CHECKING:
    from scheduler.explanation.policy import Policy
    from scheduler.kube.client import Client
    from scheduler.model.resource import Resource
    from scheduler.runtime.registry import Registry


def snapshot(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Where to write. By default, standard output.")
    ] = None,
    config: ConfigFile = None,
    plugin_dir: PluginDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Save what scheduling depends on, without secrets, for simulate and explain."""
    import uvloop

    from scheduler.explanation import policy
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import KubeError
    from scheduler.loading import load_registry
    from scheduler.simulation.snapshot import take

    async def read() -> tuple[list[bytes], list[str]]:
        registry = load_registry(plugin_dir, entry_points=config is not None)
        given = policy.from_file(config, registry) if config else None
        async with Client(Credentials.load(kubeconfig, context)) as client:
            needed, _, notes = await what_to_save(client, registry, given)
            return await take(client, needed, notes), notes

    try:
        with offline_work():
            pieces, notes = uvloop.run(read())
    except KubeError as error:
        fail(error, FAILURE)
    if file is None or file == Path("-"):
        sys.stdout.buffer.writelines(pieces)
    else:
        write_whole(file, pieces, private=True)
    for note in notes:
        typer.echo(f"Note: {printable(note)}", err=True)


async def what_to_save(
    client: "Client", registry: "Registry", given: "Policy | None"
) -> tuple[list["Resource[Any]"], list[str], list[str]]:
    """The kinds, the names of berth's profiles, and notes. Without a config, the installed ones count."""
    from scheduler.explanation import policy
    from scheduler.simulation import kinds
    from scheduler.simulation.memory import MemoryCluster
    from scheduler.simulation.operators.kinds import NOT_SAVED

    policies, notes = ([given], list[str]()) if given else await policy.installed(client, registry)
    default = policy.from_file(None, registry)
    needed = kinds.needed_by(MemoryCluster(each.config, registry) for each in (*policies, default))
    needed = [kind for kind in needed if kind not in NOT_SAVED]
    names = {profile.scheduler_name for each in policies or [default] for profile in each.config.profiles}
    notes += [note for each in policies for note in each.caveats()]
    notes += [f"The data of {k} is left out." for k in needed if str(k) in ("configmaps", "secrets")]
    return needed, sorted(names), notes
