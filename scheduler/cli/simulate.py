"""`berth simulate`."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from scheduler.cli.files import check_report
from scheduler.cli.imports import import_structlog_without_rich
from scheduler.cli.options import (
    FAILURE,
    ConfigFile,
    KubernetesVersionFlag,
    PluginDir,
    PresetFlag,
    fail,
    kubernetes_version_of,
    printable,
)
from scheduler.cli.policies import COMPARE_HELP, policies

if TYPE_CHECKING:
    from scheduler.simulation.progress import Progress

T = TypeVar("T")

_SELDOM = 1_000_000, 50, 50  # For the garbage collector. A dump is millions of objects, all of which stay.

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
    drain: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Drain it first: a name or a label selector. May be repeated."),
    ] = None,
    repack: Annotated[bool, typer.Option("--repack", help="Place the running pods anew too.")] = False,
    scale_up: Annotated[
        str | None, typer.Option(metavar="NODE", help="Add as few copies of it as the pending pods need.")
    ] = None,
    fail_on_pending: Annotated[
        bool, typer.Option("--fail-on-pending", help="Exit with 1 if a pod stays pending, or on a warning.")
    ] = False,
) -> None:
    """Place the pods of manifests or of a snapshot, with no cluster."""
    gc.set_threshold(*_SELDOM)  # Before the imports, which make much that stays too.
    import_structlog_without_rich()
    from scheduler.cli import simulate_report, terminal
    from scheduler.loading import load_registry
    from scheduler.simulation import kinds, reading
    from scheduler.simulation.simulation import Simulation, differences
    from scheduler.simulation.what_if.question import Question

    version = kubernetes_version_of(kubernetes_version)
    compared = policies(config, preset, [compare] if compare else [])
    if report:
        check_report(report)
    with offline_work() as progress:
        registry = load_registry(plugin_dir)
        simulations = [Simulation(each.load(registry), registry) for each in compared]
        needed = kinds.needed_by(each.scheduler for each in simulations)
        objects = _kept_until_exit(lambda: reading.read(files, needed, namespace or "default", version))
        question = Question(objects, drain=drain or (), repack=repack, scale_up=scale_up)
        results, caches = zip(*(question.answer(each, progress) for each in simulations), strict=True)
    gc.freeze()  # The caches too are kept until exit.
    labels = [str(each) for each in compared]
    if report:  # First, since the output may go to a pipe that closes.
        simulate_report.write_simulate_report(report, labels, results, caches)
    if output == "json":
        found = results[0].as_json()
        if compare:
            differing = [
                {"namespace": one.namespace, "name": one.name, "nodes": [one.node, other.node]}
                for one, other in differences(*results)
            ]
            found["compared"] = results[1].as_json() | {"differences": differing}
        terminal.print_json(found)
        for warning in results[0].warnings:
            typer.echo(f"Warning: {printable(warning)}", err=True)
    elif compare:
        simulate_report.compare(terminal.console(), labels, results, wide=output == "wide")
    else:
        simulate_report.report(terminal.console(), results[0], caches[0], wide=output == "wide")
    if fail_on_pending and not results[0].is_all_clear:
        raise typer.Exit(FAILURE)


def _kept_until_exit(read: Callable[[], T]) -> T:
    """A dump is millions of objects, which would take seconds to search for garbage and to free."""
    gc.disable()
    try:
        result = read()
        cycle: list[object] = [result]
        cycle.append(cycle)
        gc.freeze()
        return result
    finally:
        gc.enable()


@contextlib.contextmanager
def offline_work(main_phase: str = "Scheduling {:,} of {:,} pods") -> Iterator["Progress"]:
    """Shows progress on a terminal, keeps what plugins print out of the result, and exits on bad input."""
    import structlog
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    from scheduler import logs
    from scheduler.cli.terminal import log_line
    from scheduler.config import ConfigError
    from scheduler.kube.errors import CredentialsError
    from scheduler.loading import LoadError
    from scheduler.runtime.framework import SetupError
    from scheduler.simulation.objects import InputError

    logs.configure("warning")
    structlog.configure(processors=[structlog.processors.format_exc_info, log_line])
    gc.set_threshold(*_SELDOM)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    shown = sys.stderr.isatty()
    bar = Bar(*columns, console=Console(stderr=True), transient=True, disable=not shown, refresh_per_second=4)
    task = bar.add_task("Reading", total=None)

    def advance(done: int, total: int, doing: str = "") -> None:
        bar.update(task, description=doing or main_phase.format(done, total), completed=done, total=total)

    try:
        with contextlib.redirect_stdout(sys.stderr), bar if shown else contextlib.nullcontext():
            yield advance
    except (ConfigError, CredentialsError, InputError, LoadError, SetupError) as error:
        fail(error)
