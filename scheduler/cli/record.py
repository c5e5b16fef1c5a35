"""`berth record`."""

import contextlib
import os
import signal
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from scheduler.cli.options import FAILURE, ConfigFile, Context, Kubeconfig, PluginDir, fail, printable
from scheduler.cli.simulate import offline_work
from scheduler.cli.snapshot import what_to_save


def record(
    file: Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="Where to write.")],
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 7d. By default, never.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
    config: ConfigFile = None,
    plugin_dir: PluginDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Save a cluster's work as it happens, without secrets, for replay."""
    import asyncio

    import uvloop

    from scheduler import logs
    from scheduler.config.durations import parse_seconds
    from scheduler.explanation import policy
    from scheduler.kube import discovery
    from scheduler.kube.client import Client
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import CredentialsError, KubeError
    from scheduler.loading import load_registry
    from scheduler.replay.recording.lines import SUFFIX
    from scheduler.replay.recording.recorder import Recorder, check_access

    try:
        seconds = None if duration is None else parse_seconds(duration)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--duration") from None
    if file.suffix.lower() != SUFFIX:
        fail(f"{file}: the name must end in {SUFFIX}, by which `berth replay` knows a recording")
    if os.path.lexists(file) and not force:
        fail(f"{file} exists already; name another file, or overwrite it with --force")

    async def run() -> None:
        async with contextlib.AsyncExitStack() as stack:
            with offline_work():
                registry = load_registry(plugin_dir, entry_points=config is not None)
                given = policy.from_file(config, registry) if config else None
                client = await stack.enter_async_context(Client(Credentials.load(kubeconfig, context)))
                await check_access(client)
                kinds, schedulers, notes = await what_to_save(client, registry, given)
            logs.configure("error")  # The recorder tells of an outage once, and not for each kind.
            try:
                version = str(await discovery.server_version(client))
            except KubeError as error:
                version = None
                notes.append(f"The cluster's version is left out, as it cannot be read: {error}")
            recorder = Recorder(stack.enter_context(_created(file, force)), _tell)
            recorder.begin(kinds, schedulers, version, notes)
            following = asyncio.create_task(recorder.follow(client, kinds, seconds))
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, following.cancel)
            with contextlib.suppress(asyncio.CancelledError):
                await following
            _tell(f"Recorded {recorder.changes:,} changes in {recorder.now():,.0f} s to {file}.")

    try:
        uvloop.run(run())
    except (CredentialsError, KubeError) as error:
        fail(error, FAILURE)
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}", FAILURE)


def _created(file: Path, force: bool) -> BinaryIO:
    """Only its owner can read it."""
    if force and file.is_file():
        file.chmod(0o600)
    return open(file, "wb" if force else "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _tell(news: str) -> None:
    with contextlib.suppress(OSError):  # A recording may outlive its terminal.
        typer.echo(printable(news), err=True)
