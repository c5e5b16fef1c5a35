"""One control plane for all runs of a workload. Between runs, etcd is put back as it was."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from benchmarks import writes
from benchmarks.gangs import DEFINITIONS, GROUP, VERSION, definition
from benchmarks.schedulers import is_idle
from benchmarks.stalls import objects, run
from benchmarks.stalls.observers import PROBE_NODE, watched
from benchmarks.stalls.scenario import Description, Scale, Scenario
from benchmarks.workloads import Write
from hack.controlplane import ControlPlane
from hack.etcd import Etcd

TENTH = "berth, a tenth"
_KINDS = ("PodGroup", "ElasticQuota")
_SERVERS_OWN = ("/registry/masterleases/", "/registry/leases/kube-system/apiserver-")


def runs(
    describe: Description, scale: float, chosen: Sequence[str], count: int, deadline: float | None
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each run's scheduler and figures: berth's at a tenth of the size, and then both at the full size."""
    full = describe(Scale(scale))
    able = ["berth"] if full.berth_only else ["berth", "kube-scheduler"]
    if "pods_per_second" in full.also_reports:
        able.append("ceiling")
    if not (schedulers := {each: each for each in able if each in chosen}):
        print(f"  not run: it is only for {' and '.join(able)}", file=sys.stderr)
        return
    sizes = [(full, schedulers)]
    if full.with_tenth and "berth" in schedulers:
        sizes.insert(0, (describe(Scale(scale / 10)), {TENTH: "berth"}))
    with ControlPlane(["--etcd-compaction-interval=1m"]) as plane:  # Or large pods' history fills etcd.
        _prepare(plane)
        empty = _snapshot(plane)
        for number, (scenario, titles) in enumerate(sizes):
            if number:
                _restore(plane, empty)
            waiting = [objects.create(watched(pod)) for pod in (*scenario.stuck, *scenario.backlog)]
            _fill(plane, scenario.cluster)
            _fill(plane, waiting)
            turns = list(titles.items()) * count
            filled = _snapshot(plane) if len(turns) > 1 else {}
            for turn, (title, scheduler) in enumerate(turns):
                if turn:
                    _restore(plane, filled)
                _catch_up(plane)
                started = time.monotonic()
                limited = replace(scenario, deadline=deadline or scenario.deadline)
                is_ceiling = scheduler == "ceiling"
                yield (
                    title,
                    _ceiling(plane, scenario) if is_ceiling else run.measure(plane, limited, scheduler),
                )
                print(f"  {title}: {time.monotonic() - started:.0f} s", file=sys.stderr)


def _ceiling(plane: ControlPlane, scenario: Scenario) -> dict[str, float]:
    """The rate of a client that only posts the backlog's bindings: no watches, claims, Events or churn."""
    started = time.monotonic()
    writes.send(plane, ([objects.bind(pod, "node-0")] for pod in scenario.backlog))
    return {"pods_per_second": len(scenario.backlog) / (time.monotonic() - started)}


def _prepare(plane: ControlPlane) -> None:
    writes.create(plane, DEFINITIONS, map(definition, _KINDS))
    urgent = {"metadata": {"name": "urgent"}, "value": 1000}
    _fill(plane, [("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent), PROBE_NODE])
    for kind in _KINDS:
        writes.wait_until_served(plane, f"/apis/{GROUP}/{VERSION}/{kind.lower()}s")


def _fill(plane: ControlPlane, objects: Iterable[Write]) -> None:
    """Neighbours of one method and kind go side by side; the next kind may depend on them."""

    def kind(write: Write) -> str:
        method, path, _ = write
        return path.rpartition("/")[2] if method == "POST" else method

    for _, stage in itertools.groupby(objects, kind):
        writes.send(plane, ([each] for each in stage))


def _snapshot(plane: ControlPlane) -> dict[str, bytes]:
    with contextlib.closing(Etcd(plane.etcd_port)) as etcd:
        return {
            key: value for key, value in etcd.read("/registry/").items() if not key.startswith(_SERVERS_OWN)
        }


def _restore(plane: ControlPlane, snapshot: dict[str, bytes]) -> None:
    now = _snapshot(plane)
    with contextlib.closing(Etcd(plane.etcd_port)) as etcd:
        etcd.write(
            {key: value for key, value in snapshot.items() if now.get(key) != value}, now.keys() - snapshot
        )
    _catch_up(plane)


def _catch_up(plane: ControlPlane) -> None:
    """A consistent list is answered once the API server's cache has every write so far."""
    paths = [f"/api/v1/{kind}?labelSelector=absent" for kind in ("pods", "nodes", "namespaces")]
    plane.apiserver.wait_until(lambda: all(plane.request("GET", path)[0] == 200 for path in paths))
    plane.apiserver.wait_until(lambda: is_idle(plane.apiserver))
