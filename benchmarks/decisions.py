"""The core alone, with no cluster: how its cost grows with nodes and pods, and what a large gang costs."""

import gc
import statistics
import time
import tracemalloc
from dataclasses import replace

from benchmarks.gangs import GANGS
from benchmarks.report import summary_of
from benchmarks.workloads import NODES, PODS, TABLE, Workload
from scheduler.config import parse_config
from scheduler.core.decisions import Placement
from scheduler.loading import registry_with
from scheduler.simulation.memory import MemoryCluster

_SHAPES = {workload.name: workload for workload in TABLE}
_SIZES = ((500, 5000), (5000, 5000), (5000, 50_000))  # Nodes, and running pods.
_DECISIONS = 300
_RUNS = 3


def measure(scale: float) -> list[dict[str, str]]:
    sizes = [(round(nodes * scale), round(running * scale)) for nodes, running in _SIZES]
    runs = [[_timings(*size) for size in sizes] for _ in range(_RUNS)]  # In turns, as machines drift.
    rows = []
    for (nodes, running), timings in zip(sizes, zip(*runs, strict=True), strict=True):
        memory = _memory(replace(_SHAPES["plain"], nodes=nodes, running=running, pending=0))
        row = {"nodes": str(nodes), "running pods": str(running), "cache, MiB": f"{memory / 2**20:.1f}"}
        rows.append(row | {title: f"{value:.0f}" for title, value in summary_of(timings).items()})
    members = round(1000 * scale)
    gang = replace(GANGS.scaled(scale), pending=members, size=members)
    seconds = statistics.median(sum(drain(loaded(gang))) for _ in range(_RUNS))
    return [
        *rows,
        {
            "nodes": str(gang.nodes),
            "running pods": str(gang.running),
            f"gang of {members}, s": f"{seconds:.2f}",
        },
    ]


def _timings(nodes: int, running: int) -> dict[str, float]:
    timings: dict[str, float] = {}
    for name in ("plain", "daemonset", "spread", "preferred-affinity"):
        started = time.process_time()
        scheduler = loaded(replace(_SHAPES[name], nodes=nodes, running=running, pending=_DECISIONS))
        timings.setdefault("load, ms", 1e3 * (time.process_time() - started))
        timings[f"{name}, µs"] = 1e6 * statistics.median(drain(scheduler))
    return timings


def loaded(workload: Workload) -> MemoryCluster:
    registry = registry_with()
    scheduler = MemoryCluster(parse_config({}, registry.catalog()), registry)
    scheduler.binds = False
    for collection, manifests in workload.stages():
        for manifest in manifests:
            if collection == NODES:
                status = {"allocatable": manifest["status"]["capacity"]}
                scheduler.apply({**manifest, "apiVersion": "v1", "kind": "Node", "status": status})
            elif collection == PODS:
                metadata = {**manifest["metadata"], "namespace": "default"}
                scheduler.apply({**manifest, "apiVersion": "v1", "kind": "Pod", "metadata": metadata})
            elif "kind" in manifest:
                scheduler.apply(manifest)
    return scheduler


def drain(scheduler: MemoryCluster) -> list[float]:
    """The CPU seconds of each decision, up to and including the assumption."""
    gc.collect()
    seconds: list[float] = []
    while True:
        started = time.process_time()
        decisions = scheduler.step()
        if not decisions:
            return seconds
        seconds.append(time.process_time() - started)
        if not all(isinstance(decision, Placement) for decision in decisions):
            raise RuntimeError(f"a pod was refused: {decisions[0]}")


def _memory(workload: Workload) -> int:
    tracemalloc.start()
    try:
        _scheduler = loaded(workload)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
