"""Drains the same backlogs with berth and with kube-scheduler, and compares the medians."""

import argparse
import json
import os
import platform
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks import arrivals, chart, contenders, decisions, heat, report, writes
from benchmarks.devices import DEVICES
from benchmarks.gangs import GANGS
from benchmarks.volumes import LOCAL_VOLUMES, VOLUMES
from benchmarks.workloads import ON_REQUEST, TABLE, Workload
from hack.tools import kubernetes_version

BY_DEFAULT = [*TABLE, VOLUMES, DEVICES, GANGS]
WORKLOADS = {workload.name: workload for workload in (*BY_DEFAULT, LOCAL_VOLUMES, *ON_REQUEST)}
DECISIONS = "decisions"  # The core alone, with no cluster.
CONTENDERS = ("berth", "kube-scheduler", "ceiling")
SIZES = ("nodes", "running", "pending", "parked")


def main() -> int:
    options = _parse()
    results: dict[str, dict[str, list[dict[str, float]]]] = {}
    document: dict[str, Any] = {
        "machine": {"cpus": os.cpu_count(), "arch": platform.machine(), "python": platform.python_version()},
        "kubernetes": kubernetes_version(),
        "sizes": {},
        "results": results,
    }
    options.output.parent.mkdir(parents=True, exist_ok=True)
    names = options.workloads or [*(workload.name for workload in BY_DEFAULT), DECISIONS]
    for name in (name for name in names if name != DECISIONS):
        overrides = {size: value for size in SIZES if (value := getattr(options, size)) is not None}
        workload = replace(WORKLOADS[name].scaled(options.scale), **overrides)
        document["sizes"][name] = {size: getattr(workload, size) for size in SIZES}
        print(f"{name}: {document['sizes'][name]}", file=sys.stderr)
        data = writes.etcd_data(workload, options.cache)
        entered = [each for each in options.only or CONTENDERS if _takes_part(each, workload)]
        schedulers = [each for each in entered if each != "ceiling"]
        # The contenders take turns, so that a machine that slows down slows them all.
        for contender in entered + schedulers * (options.heats - 1):
            figures = _measure(workload, contender, data)
            results.setdefault(name, {}).setdefault(contender, []).append(figures)
            print(f"  {contender}: {report.headline(figures)}", file=sys.stderr)
            options.output.write_text(json.dumps(document, indent=2))

    tables = report.tables(results)
    if DECISIONS in names:
        document[DECISIONS] = decisions.measure(options.scale)
        options.output.write_text(json.dumps(document, indent=2))
        tables.append(report.table(document[DECISIONS]))
    if options.chart:
        options.chart.write_text(chart.draw(results))
    print(*tables, f"Every heat: {options.output}", sep="\n\n")
    if any(each.get("events_missing") for heats in results.values() for each in heats.get("berth", [])):
        print("berth did not write every Event", file=sys.stderr)
        return 1
    return 0


def _takes_part(contender: str, workload: Workload) -> bool:
    if contender == "ceiling":
        return workload.name in (each.name for each in TABLE)
    return contender == "berth" or not workload.berth_only


def _measure(workload: Workload, contender: str, data: Path) -> dict[str, float]:
    with contenders.fresh_control_plane(data) as plane:
        if workload.arrivals_per_second:
            return arrivals.run(plane, workload, contender)
        if contender == "ceiling":
            return {"pods_per_second": writes.ceiling(plane, workload)}
        return asdict(heat.run(plane, workload, contender))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join([*WORKLOADS, DECISIONS]))
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="may be repeated")
    parser.add_argument("--heats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of nodes and pods")
    for size in SIZES:
        parser.add_argument(f"--{size}", type=int, help="replaces the workload's own number")
    parser.add_argument("--output", type=Path, default=Path(".run/bench/results.json"))
    parser.add_argument("--cache", type=Path, default=Path(".run/bench/etcd"), help="for filled clusters")
    parser.add_argument("--chart", type=Path, help="draw the comparison into this SVG file")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in (*WORKLOADS, DECISIONS)]:
        parser.error(f"unknown workload {unknown[0]!r}; known are {', '.join(WORKLOADS)}")
    return options


if __name__ == "__main__":
    sys.exit(main())
