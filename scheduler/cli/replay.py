"""`berth replay`."""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scheduler.cli.files import check_report
from scheduler.cli.options import (
    FAILURE,
    ConfigFile,
    KubernetesVersionFlag,
    PluginDir,
    PresetFlag,
    fail,
    kubernetes_version_of,
)
from scheduler.cli.policies import COMPARE_HELP, policies
from scheduler.cli.simulate import DefaultNamespace, Output, offline_work

if TYPE_CHECKING:
    from scheduler.replay.history import History

_PROGRESS = "Started {:,} of {:,} jobs"


def replay(
    trace: Annotated[
        Path,
        typer.Argument(
            metavar="TRACE", help="Jobs as CSV, from sacct or as SWF; a recording; or manifests with times."
        ),
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="The nodes, quotas and running pods, as for simulate."),
    ] = None,
    config: ConfigFile = None,
    preset: PresetFlag = None,
    compare: Annotated[
        list[str] | None, typer.Option(metavar="OTHER", help=f"{COMPARE_HELP} May be repeated.")
    ] = None,
    plugin_dir: PluginDir = None,
    namespace: DefaultNamespace = "default",
    kubernetes_version: KubernetesVersionFlag = None,
    output: Output = "text",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
) -> None:
    """Play recorded work through the scheduler, on a virtual clock."""
    from scheduler.cli import replay_report, terminal
    from scheduler.clock import VirtualClock
    from scheduler.loading import load_registry
    from scheduler.replay.inputs import read_timeline
    from scheduler.replay.replay import Replay
    from scheduler.replay.summary import summarize
    from scheduler.simulation.memory import MemoryCluster

    version, compared = kubernetes_version_of(kubernetes_version), policies(config, preset, compare or ())
    if report:
        check_report(report)
    with offline_work():
        registry = load_registry(plugin_dir)
        configs = [each.load(registry) for each in compared]
        readers = [MemoryCluster(each, registry, VirtualClock(0.0)) for each in configs]
        timeline = read_timeline(trace, files or (), readers, namespace or "default", version)
        readers.clear()
        replays = [Replay(each, registry, timeline).run for each in configs]
    gc.freeze()  # What has been read stays to the end, so the collector need not look at it again.
    histories = _run(replays, len(timeline.jobs))
    labels, summaries = [str(each) for each in compared], [summarize(each) for each in histories]
    if report:  # First, since the output may go to a pipe that closes.
        replay_report.write_replay_report(report, labels, summaries, histories)
    if output == "json":
        results = [
            {"summary": summary, "notes": history.notes, "jobs": history.jobs}
            for summary, history in zip(summaries, histories, strict=True)
        ]
        others = [{"name": label, **each} for label, each in zip(labels[1:], results[1:], strict=True)]
        terminal.print_json(results[0] | ({"compared": others} if others else {}))
    elif compare:
        replay_report.compare(terminal.console(), labels, summaries, histories, wide=output == "wide")
    else:
        replay_report.report(terminal.console(), summaries[0], histories[0], wide=output == "wide")


def _run(replays: Sequence[Callable[[Callable[[int, int], None]], "History"]], jobs: int) -> list["History"]:
    from scheduler.replay.processes import Processes, ReplayDied

    if len(replays) == 1:
        with offline_work(_PROGRESS) as progress:
            return [replays[0](progress)]
    try:
        with Processes(replays) as processes, offline_work(_PROGRESS) as progress:
            return processes.histories(lambda done: progress(done, jobs))
    except ReplayDied as error:
        fail(error, FAILURE)
