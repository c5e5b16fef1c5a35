"""Gives berth and kube-scheduler the same workloads, and compares the medians."""

import argparse
import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks import arrivals, backlog, chart, decisions, report, schedulers, writes
from benchmarks.devices import DEVICES, SHARES
from benchmarks.gangs import GANGS
from benchmarks.stalls import cluster, targets
from benchmarks.stalls.catalog import SCENARIOS
from benchmarks.volumes import LOCAL_VOLUMES, VOLUMES
from benchmarks.workloads import ON_REQUEST, TABLE, Workload
from hack.tools import kubernetes_version

BY_DEFAULT = [*TABLE, VOLUMES, DEVICES, SHARES, GANGS]
WORKLOADS = {workload.name: workload for workload in (*BY_DEFAULT, LOCAL_VOLUMES, *ON_REQUEST)}
DECISIONS = "decisions"  # The core alone, with no cluster.
OTHER_NAMES = {"stalls": list(SCENARIOS), "parked": ["unschedulable"]}
SCHEDULERS = ("berth", "kube-scheduler", "ceiling")
SIZES = ("nodes", "running", "pending", "unschedulable")


def main() -> int:
    options = _parse()
    results: dict[str, dict[str, list[dict[str, float]]]] = {}
    errors: dict[str, str] = {}
    document: dict[str, Any] = {
        "machine": {"cpus": os.cpu_count(), "arch": platform.machine(), "python": platform.python_version()},
        "kubernetes": kubernetes_version(),
        "scale": options.scale,
        "sizes": {name: _sizes(name, options) for name in options.workloads if name in WORKLOADS},
        "results": results,
        "errors": errors,
    }
    options.output.parent.mkdir(parents=True, exist_ok=True)

    def save() -> None:
        options.output.write_text(json.dumps(document, indent=2))

    for name in (name for name in options.workloads if name != DECISIONS):
        print(f"{name}: {document['sizes'].get(name, f'scale {options.scale:g}')}", file=sys.stderr)
        started = time.monotonic()
        try:
            for scheduler, figures in _runs(name, options):
                results.setdefault(name, {}).setdefault(scheduler, []).append(figures)
                save()
        except Exception:
            errors[name] = traceback.format_exc()
            print(errors[name], file=sys.stderr)
            save()
        if name in results:
            show = targets.tables if name in SCENARIOS else report.tables
            print(*show({name: results[name]}), "", sep="\n\n", end="", flush=True)
        print(f"{name} took {time.monotonic() - started:.0f} s\n", file=sys.stderr)

    backlogs = {name: runs for name, runs in results.items() if name in WORKLOADS}
    stalls = {name: runs for name, runs in results.items() if name in SCENARIOS}
    tables = [*report.tables(backlogs), *targets.tables(stalls)] if len(results) > 1 else []
    if DECISIONS in options.workloads:
        document[DECISIONS] = decisions.measure(options.scale)
        save()
        tables.append(report.table(document[DECISIONS]))
    if options.chart:
        options.chart.write_text(chart.draw(backlogs))
    print(*tables, f"Every run: {options.output}", sep="\n\n")
    failures = [f"{name} failed to run; its error is above" for name in errors]
    if any(each.get("events_missing") for runs in results.values() for each in runs.get("berth", [])):
        failures.append("berth did not write every Event")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _sizes(name: str, options: argparse.Namespace) -> dict[str, Any]:
    scaled = WORKLOADS[name].scaled(options.scale)
    given = {size: value for size in SIZES if (value := getattr(options, size)) is not None}
    return {size: getattr(scaled, size) for size in SIZES} | given


def _runs(name: str, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, float]]]:
    """The schedulers take turns, so that a machine that slows down slows them all."""
    chosen = options.only or SCHEDULERS
    if name in SCENARIOS:
        yield from cluster.runs(SCENARIOS[name], options.scale, chosen, options.runs, options.deadline)
        return
    workload = replace(WORKLOADS[name].scaled(options.scale), **_sizes(name, options))
    data = writes.etcd_data(workload, options.cache)
    for scheduler in [each for each in chosen if _takes_part(each, workload)] * options.runs:
        figures = _measure(workload, scheduler, data)
        print(f"  {scheduler}: {report.headline(figures)}", file=sys.stderr)
        yield scheduler, figures


def _takes_part(scheduler: str, workload: Workload) -> bool:
    if scheduler == "ceiling":
        return workload.name in (each.name for each in TABLE)
    return scheduler == "berth" or not workload.berth_only


def _measure(workload: Workload, scheduler: str, data: Path) -> dict[str, float]:
    with schedulers.fresh_control_plane(data, *workload.apiserver_flags) as plane:
        if workload.arrivals_per_second:
            return arrivals.run(plane, workload, scheduler)
        if scheduler == "ceiling":
            return writes.ceiling(plane, workload)
        return asdict(backlog.run(plane, workload, scheduler))


def _parse() -> argparse.Namespace:
    known = [*WORKLOADS, DECISIONS, *SCENARIOS, *OTHER_NAMES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    parser.add_argument("--only", action="append", choices=SCHEDULERS, help="may be repeated")
    parser.add_argument("--runs", "--heats", type=int, default=3, help="for each scheduler and workload")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of nodes and pods")
    parser.add_argument("--deadline", type=float, help="seconds for each run of a workload in `stalls`")
    for size in SIZES:
        flags = [f"--{size}", "--parked"] if size == "unschedulable" else [f"--{size}"]
        parser.add_argument(*flags, type=int, help="replaces the workload's own number, except in `stalls`")
    parser.add_argument("--output", type=Path, default=Path(".run/bench/results.json"))
    parser.add_argument("--cache", type=Path, default=Path(".run/bench/etcd"), help="for filled clusters")
    parser.add_argument("--chart", type=Path, help="draw the comparison into this SVG file")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in known]:
        parser.error(f"unknown workload {unknown[0]!r}; known are {', '.join(known)}")
    names = options.workloads or [*(workload.name for workload in BY_DEFAULT), DECISIONS]
    options.workloads = list(dict.fromkeys(each for name in names for each in OTHER_NAMES.get(name, [name])))
    return options


if __name__ == "__main__":
    sys.exit(main())
