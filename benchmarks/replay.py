"""Replays a public trace with `berth replay --preset gpu`, and sets the result beside textbook schedulers.

Flags that are not listed here are passed on to `berth replay`.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks import public_traces
from benchmarks.baselines import BatchQueue, fill
from benchmarks.public_traces import HOUR, Job, Node
from benchmarks.report import table
from hack.berth import BERTH

_GPU = "nvidia.com/gpu"
_LARGE_JOB = 8  # GPUs
_SLOWDOWN_BOUND = 60  # seconds
_OPENB_LOAD = 1.3


@dataclass
class Outcome:
    """What one scheduler made of the jobs. Times go by the job's name."""

    starts: Mapping[str, float]
    """Of the first run."""
    ends: Mapping[str, float]
    """Of the run that finished."""
    cpu_seconds: float
    peak_mib: float | None = None
    evictions: int = 0
    gpu_hours_lost: float = 0
    estimates: Mapping[str, float] = field(default_factory=dict)
    hosts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of the last run."""


def philly(options: argparse.Namespace, folder: Path, flags: Sequence[str]) -> None:
    jobs = public_traces.philly_jobs(options.folder, options.first_week, options.weeks, options.limits)
    if not jobs:
        sys.exit("no job was submitted in those weeks")
    nodes = public_traces.philly_nodes(options.nodes)
    if options.rack:
        nodes = public_traces.in_racks(nodes, options.rack, options.block)
    minimums = public_traces.team_minimums(jobs, sum(node.gpus for node in nodes)) if options.teams else {}
    print(public_traces.PHILLY_CREDIT)
    print(f"{len(jobs):,} jobs, {len(nodes)} nodes, {len(minimums)} teams; time limits: {options.limits}")
    told = jobs if options.teams else [replace(job, team="") for job in jobs]
    berth = replay(write_input(folder, told, nodes, minimums, movable=options.movable), flags)
    outcomes = {
        "first come, first served": _baseline(jobs, nodes, backfill=False),
        "EASY": _baseline(jobs, nodes, backfill=True),
        "berth": berth,
    }
    if options.rack:
        close = [replace(job, preferred_topology="block,rack" if job.pods > 1 else "") for job in told]
        outcomes["berth, with topology"] = replay(write_input(folder, close, nodes, minimums), flags)
    rows = [{"scheduler": name} | waits(jobs, each) | _cost(each) for name, each in outcomes.items()]
    print("", table(rows), "", estimates(berth), sep="\n")
    if options.rack:
        placed = {name: each for name, each in outcomes.items() if each.hosts}
        rows = [{"scheduler": name} | closeness(jobs, nodes, each) for name, each in placed.items()]
        print("", table(rows), sep="\n")
    if minimums:
        print("", table([_team_row(team, gpus, jobs, outcomes) for team, gpus in minimums.items()]), sep="\n")


def openb(options: argparse.Namespace, folder: Path, flags: Sequence[str]) -> None:
    nodes = public_traces.openb_nodes(options.folder, options.nodes, options.seed)
    gpus = sum(node.gpus for node in nodes)
    if not (jobs := public_traces.openb_jobs(options.folder, _OPENB_LOAD * gpus, options.seed)):
        sys.exit("the first pod is too large for so few nodes")
    print(public_traces.OPENB_CREDIT)
    print(f"{len(jobs):,} pods that never end ask for {_OPENB_LOAD:.0%} of {gpus:,} GPUs")
    berth = replay(write_input(folder, jobs, nodes, {}), flags)
    outcomes = {}
    for name, best_fit in ("first fit", False), ("best fit", True):
        before = time.process_time()
        starts = {job.name: job.submit for job in fill(jobs, nodes, best_fit=best_fit)}
        outcomes[name] = Outcome(starts, {}, time.process_time() - before)
    rows = []
    for name, outcome in (outcomes | {"berth": berth}).items():
        # The paper tries no pod twice, so only those placed before the next arrives count.
        placed = sum(job.gpus for job in jobs if outcome.starts.get(job.name, np.inf) < job.submit + 1)
        rows.append({"scheduler": name, "GPUs allocated": f"{placed / gpus:.2%}"} | _cost(outcome))
    print("", table(rows), sep="\n")


def write_input(
    folder: Path,
    jobs: Sequence[Job],
    nodes: Sequence[Node],
    minimums: Mapping[str, int],
    *,
    movable: bool = False,
) -> tuple[Path, Path]:
    trace, cluster = folder / "trace.csv", folder / "cluster.json"
    with trace.open("w", newline="") as file:
        rows = [_cells(job) | ({"movable": "true"} if movable else {}) for job in jobs]
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    items = [*map(_node, nodes), *(_team(name, gpus) for name, gpus in minimums.items())]
    cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return trace, cluster


def _cells(job: Job) -> dict[str, object]:
    return {
        "name": job.name,
        "submit": job.submit,
        "duration": job.duration,
        "pods": job.pods,
        "gpu": f"{job.milligpus / 1000:g}",
        "cpu": f"{job.millicpus}m",
        "memory": f"{job.mebibytes}Mi",
        "gpu_model": "|".join(job.gpu_models),
        "team": job.team,
        "time_limit": job.time_limit,
        "preferred_topology": job.preferred_topology,
    }


def _node(node: Node) -> dict[str, Any]:
    labels = {"kubernetes.io/hostname": node.name, f"{_GPU}.product": node.gpu_model}
    labels |= {"block": node.block, "rack": node.rack} if node.rack else {}
    room = {"cpu": f"{node.millicpus}m", "memory": f"{node.mebibytes}Mi", "pods": "250", _GPU: str(node.gpus)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": labels},
        "status": {"allocatable": room},
    }


def _team(name: str, gpus: int) -> dict[str, Any]:
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "Team",
        "metadata": {"name": name},
        "spec": {"namespaces": ["*"], "min": {_GPU: gpus}},
    }


def replay(files: tuple[Path, Path], flags: Sequence[str]) -> Outcome:
    """CPU and memory are the whole process's, with its start, its reading and its output."""
    output = files[0].with_name("result.json")
    with output.open("wb") as file:
        command: list[str | Path] = [BERTH, "replay", *files, "--preset", "gpu", "-o", "json", *flags]
        process = subprocess.Popen(command, stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"berth replay ended with the status {process.returncode}")
    result = json.loads(output.read_bytes())
    for note in result["notes"]:
        print(f"berth notes: {note}")
    ran = [job for job in result["jobs"] if job["runs"]]
    lasts = {job["name"]: job["runs"][-1] for job in ran}
    return Outcome(
        starts={job["name"]: job["runs"][0]["start"] for job in ran},
        ends={name: run["end"] for name, run in lasts.items() if run["end"] and not run["evicted"]},
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_mib=usage.ru_maxrss / 1024,
        evictions=sum(run["evicted"] for job in ran for run in job["runs"]),
        gpu_hours_lost=result["summary"]["gpuHoursLost"],
        estimates={job["name"]: job["estimate"] for job in ran if job["estimate"] is not None},
        hosts={name: [pod["node"] for pod in run["pods"]] for name, run in lasts.items()},
    )


def _baseline(jobs: Sequence[Job], nodes: Sequence[Node], *, backfill: bool) -> Outcome:
    before = time.process_time()
    starts = BatchQueue(nodes, backfill=backfill).play(jobs)
    ends = {job.name: starts[job.name] + (job.duration or 0) for job in jobs if job.name in starts}
    return Outcome(starts, ends, time.process_time() - before)


def waits(jobs: Sequence[Job], outcome: Outcome) -> dict[str, str]:
    """A wait lasts until the first start. Slowdown goes by the end, so it counts evicted runs too."""
    hours = _hours_waited(jobs, outcome)
    large = _hours_waited([job for job in jobs if job.gpus >= _LARGE_JOB], outcome)
    slowdowns = [
        max(1, (outcome.ends[job.name] - job.submit) / max(_SLOWDOWN_BOUND, job.duration or 0))
        for job in jobs
        if job.name in outcome.ends
    ]
    return {
        "mean wait, h": _mean(hours),
        "p95, h": f"{np.percentile(hours, 95):.2f}" if hours else "",
        "longest, h": f"{max(hours):.2f}" if hours else "",
        f"mean of {_LARGE_JOB}+ GPUs, h": _mean(large),
        "slowdown": _mean(slowdowns),
        "evictions": str(outcome.evictions),
        "GPU-hours lost": f"{outcome.gpu_hours_lost:.0f}",
        "unfinished": str(len(jobs) - len(outcome.ends)),
    }


def closeness(jobs: Sequence[Job], nodes: Sequence[Node], outcome: Outcome) -> dict[str, str]:
    """Of the jobs that ran on several nodes."""
    racks = {node.name: (node.block, node.rack) for node in nodes}
    hosts = [names for job in jobs if len(names := set(outcome.hosts.get(job.name, ()))) > 1]
    spans = [{racks[name] for name in names} for names in hosts]
    largest = max(Counter(racks.values()).values())
    return {
        "multi-node jobs": str(len(hosts)),
        "no larger than a rack": str(sum(len(names) <= largest for names in hosts)),
        "in one rack": str(sum(len(span) == 1 for span in spans)),
        "in one block": str(sum(len({block for block, _ in span}) == 1 for span in spans)),
        "mean racks": _mean([len(span) for span in spans]),
    }


def estimates(outcome: Outcome) -> str:
    late = np.array([outcome.starts[name] - estimate for name, estimate in outcome.estimates.items()]) / HOUR
    if not late.size:
        return "No job that started had an estimate."
    median, p95 = np.percentile(abs(late), (50, 95))
    return (
        f"{late.size:,} jobs had an estimate. It was off by {median:.2f} h at the median and {p95:.2f} h at"
        f" p95; {(late > 0).mean():.1%} started after it, by at most {max(0, late.max()):.2f} h."
    )


def _team_row(team: str, gpus: int, jobs: Sequence[Job], outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    own = [job for job in jobs if job.team == team]
    means = {name: _mean(_hours_waited(own, outcome)) for name, outcome in outcomes.items()}
    return {"mean wait, h": team, "jobs": str(len(own)), "min GPUs": str(gpus)} | means


def _hours_waited(jobs: Sequence[Job], outcome: Outcome) -> list[float]:
    return [(outcome.starts[job.name] - job.submit) / HOUR for job in jobs if job.name in outcome.starts]


def _mean(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" if values else ""


def _cost(outcome: Outcome) -> dict[str, str]:
    peak = "" if outcome.peak_mib is None else f"{outcome.peak_mib:.0f}"
    return {"CPU, s": f"{outcome.cpu_seconds:.1f}", "peak MiB": peak}


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("folder", type=Path, help="has philly.csv, or openb's lists of nodes and pods")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--keep", type=Path, metavar="FOLDER", help="leave berth's input and output here")
    traces = parser.add_subparsers(required=True)

    queued = traces.add_parser("philly", parents=[common], help="how long jobs wait")
    queued.set_defaults(run=philly)
    queued.add_argument("--first-week", type=int, default=4, help="counted from 0 (default: 4)")
    queued.add_argument("--weeks", type=_positive, default=4, help="(default: 4)")
    queued.add_argument("--nodes", type=_positive, default=64, help="of 8 GPUs each (default: 64)")
    queued.add_argument("--limits", choices=public_traces.TIME_LIMITS, default="derived")
    queued.add_argument("--teams", action="store_true", help="give berth the trace's teams as Team objects")
    queued.add_argument(
        "--rack", type=_positive, metavar="NODES", help="also replay with a preference for racks of this size"
    )
    queued.add_argument("--block", type=_positive, default=4, metavar="RACKS", help="(default: 4)")
    queued.add_argument("--movable", action="store_true", help="mark every job as movable")

    packed = traces.add_parser("openb", parents=[common], help="how tightly pods are packed")
    packed.set_defaults(run=openb)
    packed.add_argument("--nodes", type=_positive, help="a sample of so many (default: all)")
    packed.add_argument("--seed", type=int, default=1)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options, flags = _parser().parse_known_args(arguments)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            options.run(options, folder, flags)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
