"""`berth run` and `berth check`. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.imports import import_structlog_without_rich
from scheduler.cli.options import (
    FAILURE,
    ConfigFile,
    Context,
    Kubeconfig,
    LogLevel,
    PluginDir,
    PresetFlag,
    address,
    fail,
    listening_socket,
    printable,
)
from scheduler.daemon.options import Options
from scheduler.version import version

if TYPE_CHECKING:
    from scheduler.daemon.daemon import Daemon
    from scheduler.shadow.daemon import ShadowDaemon

Listen = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics and the health routes.")
]
BindTimeout = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION",
        help="How long a binding may take, such as 25s. By default, as long as the Lease allows.",
    ),
]
PreemptionTaint = Annotated[
    bool, typer.Option(help="Close a node to other schedulers while their pods are evicted from it.")
]
Shadow = Annotated[
    str | None,
    typer.Option(
        metavar="SCHEDULER",
        help="Write nothing, and compare berth's decisions with this scheduler's, such as default-scheduler.",
    ),
]
_DEFAULT_LISTEN = "127.0.0.1:10259"
_EXIT_TIMEOUT = 3.0


def run(
    config: ConfigFile = None,
    preset: PresetFlag = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    listen: Listen = _DEFAULT_LISTEN,
    plugin_dir: PluginDir = None,
    log_level: LogLevel = "info",
    bind_timeout: BindTimeout = None,
    preemption_taint: PreemptionTaint = True,
    shadow: Shadow = None,
) -> None:
    """Schedule the pods that name berth."""
    address(listen)
    options = Options(preemption_taint, _seconds(bind_timeout), _scheduler_name(shadow))
    # For the start: by default SIGUSR2 kills, and a container's first process ignores SIGTERM.
    signal.signal(signal.SIGUSR2, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    async def serve(daemon: "Daemon | ShadowDaemon") -> int:
        status = await daemon.run(listening_socket(listen))
        # Python waits for every task and thread, and a plugin's may never end.
        last_resort = threading.Timer(_EXIT_TIMEOUT, os._exit, [status])
        last_resort.daemon = True
        last_resort.start()
        return status

    # Nearly all that berth allocates is freed by reference counting.
    gc.set_threshold(50_000, 20, 20)
    _with_daemon(serve, config, preset, kubeconfig, context, plugin_dir, log_level, options)


def check(
    config: ConfigFile = None,
    preset: PresetFlag = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    listen: Listen = _DEFAULT_LISTEN,
    plugin_dir: PluginDir = None,
    log_level: LogLevel = "info",
    bind_timeout: BindTimeout = None,
    preemption_taint: PreemptionTaint = True,
    shadow: Shadow = None,
) -> None:
    """Check the config and the permissions, and try the plugins on a few pods. Writes nothing."""
    from scheduler.kube.errors import KubeError

    address(listen)
    options = Options(preemption_taint, _seconds(bind_timeout), _scheduler_name(shadow))

    async def review(daemon: "Daemon | ShadowDaemon") -> int:
        try:
            missing = await daemon.permissions.check()
        except KubeError as error:
            fail(f"cannot check permissions: {error}", FAILURE)
        optional = daemon.permissions.optional
        if any(each not in optional for each in missing):
            fail("\n".join(["missing permissions:", *(f"  {each}" for each in missing)]), FAILURE)
        try:
            plugins = await daemon.try_plugins()
        except KubeError as error:
            fail(f"cannot read the cluster to try the plugins: {error}", FAILURE)
        if plugins.failures:
            fail("\n".join(["plugins failed:", *(f"  {each}" for each in plugins.failures)]), FAILURE)
        notes = [f"Warning: {optional[each]}, for lack of the permission to {each}." for each in missing]
        notes += [f"Warning: on a pod that is not berth's, {each}" for each in plugins.warnings]
        if plugins.pods:
            skipped = ", ".join([*plugins.not_called, "background tasks"])
            notes.append(f"Put {plugins.pods} pod(s) through the plugins. Not tried: {skipped} and hints.")
        for note in notes:
            typer.echo(printable(note))
        typer.echo("The config, the plugins and the permissions are in order.")
        return 0

    _with_daemon(review, config, preset, kubeconfig, context, plugin_dir, log_level, options)


def _with_daemon(
    use: Callable[["Daemon | ShadowDaemon"], Awaitable[int]],
    config_file: Path | None,
    preset: str | None,
    kubeconfig: Path | None,
    context: str | None,
    plugin_dir: Path | None,
    log_level: str,
    options: Options,
) -> None:
    import_structlog_without_rich()
    import structlog
    import uvloop

    from scheduler import logs
    from scheduler.binder.bind_timeout import longest_bind_timeout
    from scheduler.config import ConfigError, load_config
    from scheduler.daemon.daemon import assembled
    from scheduler.extender import ExtenderError
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.errors import CredentialsError
    from scheduler.loading import LoadError, load_registry
    from scheduler.runtime.framework import SetupError

    async def main() -> int:
        registry = load_registry(plugin_dir)
        config = load_config(config_file, registry.catalog(), preset=preset, offline=bool(options.shadow))
        longest = longest_bind_timeout(config.leader_election)
        if config.leader_election.leader_elect and (options.bind_timeout or 0) > longest:
            fail(
                f"--bind-timeout is longer than the {longest:g}s that the Lease allows, so a binding could "
                "land after another replica has taken over; raise leaderElection.leaseDuration as well"
            )
        if config.ignored_fields:
            structlog.get_logger().info("these fields have no effect in berth", fields=config.ignored_fields)
        from_file = config.client_connection.kubeconfig
        credentials = Credentials.load(kubeconfig or (Path(from_file) if from_file else None), context)
        if options.shadow:
            from scheduler.shadow.daemon import shadowing

            async with shadowing(config, registry, credentials, options.shadow) as shadow:
                return await use(shadow)
        async with assembled(config, registry, credentials, options) as daemon:
            return await use(daemon)

    logs.configure(log_level)
    structlog.get_logger().info("starting berth", version=version())
    try:
        status = uvloop.run(main())
    except (ConfigError, CredentialsError, ExtenderError, LoadError, SetupError) as error:
        fail(error)
    raise typer.Exit(status)


def _seconds(duration: str | None) -> float | None:
    if duration is None:
        return None
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?s?", duration) or not (seconds := float(duration.rstrip("s"))):
        raise typer.BadParameter(
            f"expected seconds, such as 25s, not {duration!r}", param_hint="--bind-timeout"
        )
    return seconds


def _scheduler_name(name: str | None) -> str | None:
    """An empty name must not pass for none, or a script's unset variable would have berth schedule."""
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][-\w.]{0,252}", name, re.ASCII):
        raise typer.BadParameter(
            f"expected a scheduler's name, such as default-scheduler, not {name!r}", param_hint="--shadow"
        )
    return name
