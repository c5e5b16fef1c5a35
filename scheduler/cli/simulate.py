"""`berth simulate`."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from scheduler.cli.files import check_report
from scheduler.cli.options import (
    ConfigFile,
    KubernetesVersionFlag,
    PluginDir,
    PresetFlag,
    fail,
    kubernetes_version_of,
)
from scheduler.cli.policies import COMPARE_HELP, policies

Output = Annotated[
    Literal["text", "wide", "json"], typer.Option("--output", "-o", help="wide cuts no list short.")
]
DefaultNamespace = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="For objects that name none.")
]


def simulate(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Manifests, dumps or folders; - is standard input."),
    ],
    config: ConfigFile = None,
    preset: PresetFlag = None,
    compare: Annotated[str | None, typer.Option(metavar="OTHER", help=COMPARE_HELP)] = None,
    plugin_dir: PluginDir = None,
    namespace: DefaultNamespace = "default",
    kubernetes_version: KubernetesVersionFlag = None,
    output: Output = "text",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with a map of the nodes.")
    ] = None,
) -> None:
    """Place the pods of manifests or of a snapshot, with no cluster."""
    import msgspec

    from scheduler.cli import simulate_report, terminal
    from scheduler.loading import load_registry
    from scheduler.simulation import cluster, kinds, reading
    from scheduler.simulation.simulation import Simulation

    version = kubernetes_version_of(kubernetes_version)
    compared = policies(config, preset, [compare] if compare else [])
    if report:
        check_report(report)
    with offline_work() as progress:
        registry = load_registry(plugin_dir)
        simulations = [Simulation(each.load(registry), registry) for each in compared]
        objects = reading.read(
            files, kinds.needed_by(each.scheduler for each in simulations), namespace or "default", version
        )
        cluster.complete(objects)
        results = [each.run(objects, progress) for each in simulations]
    labels, caches = [str(each) for each in compared], [each.scheduler.cache for each in simulations]
    if report:  # First, since the output may go to a pipe that closes.
        simulate_report.write_simulate_report(report, labels, results, caches)
    if output == "json":
        other = {"compared": results[1]} if compare else {}
        terminal.print_json(msgspec.to_builtins(results[0]) | other)
    elif compare:
        simulate_report.compare(terminal.console(), labels, *results)
    else:
        simulate_report.report(terminal.console(), results[0], caches[0], wide=output == "wide")


@contextlib.contextmanager
def offline_work(doing: str = "Scheduling {:,} of {:,} pods") -> Iterator[Callable[[int, int], None]]:
    """Shows progress on a terminal, keeps what plugins print out of the result, and exits on bad input."""
    import structlog
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from scheduler import logs
    from scheduler.cli.terminal import log_line
    from scheduler.config import ConfigError
    from scheduler.kube.errors import CredentialsError
    from scheduler.loading import LoadError
    from scheduler.runtime.framework import SetupError
    from scheduler.simulation.objects import InputError

    logs.configure("warning")
    structlog.configure(processors=[structlog.processors.format_exc_info, log_line])
    gc.set_threshold(1_000_000, 50, 50)  # A dump is millions of objects, all of which stay.
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    shown = sys.stderr.isatty()
    bar = Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not shown, refresh_per_second=4
    )
    task = bar.add_task("Reading", total=None)

    def advance(done: int, total: int) -> None:
        bar.update(task, description=doing.format(done, total), completed=done, total=total)

    try:
        with contextlib.redirect_stdout(sys.stderr), bar if shown else contextlib.nullcontext():
            yield advance
    except (ConfigError, CredentialsError, InputError, LoadError, SetupError) as error:
        fail(error)
