"""Puts many pod lifetimes through one berth process, and fails if its memory grows or room leaks.

Every pod brings labels, selectors and requests that berth has never seen, and every round a new node,
so a cache that is keyed by any of them grows unless it is bounded.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchmarks import writes
from benchmarks.schedulers import memory_mib
from benchmarks.workloads import PODS, Manifest
from hack.berth import Berth
from hack.controlplane import ControlPlane

NODES = "/api/v1/nodes"
NODE_COUNT = 20
ROUND = 200  # Pods that exist at once.
REFUSED = 10  # Those of a round that fit nowhere.
SAMPLES = 10
TOLERANCE = 0.03  # Of growth in the second half; the bounded caches fill during the first.
_FLAGS = ("--event-ttl=1m", "--etcd-compaction-interval=1m", "--enable-priority-and-fairness=false")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--pods", type=int, default=100_000)
    rounds_per_sample = max(1, parser.parse_args().pods // (ROUND * SAMPLES))
    sizes = []
    with ControlPlane(_FLAGS) as plane:
        writes.create(plane, NODES, map(_node, range(NODE_COUNT)))
        berth = Berth(plane.kubeconfig, plane.directory).wait_ready()
        started = time.monotonic()
        print("lifetimes  seconds  heap (MiB)")
        for done in range(1, rounds_per_sample * SAMPLES + 1):
            _play_round(plane, berth, done - 1)
            if done % rounds_per_sample == 0:
                # Not all that is resident: the kernel takes and returns mapped files' pages at will.
                sizes.append(memory_mib(berth, "RssAnon"))
                print(f"{done * ROUND:9,}  {time.monotonic() - started:7.0f}  {sizes[-1]:10.1f}", flush=True)
        berth.wait_until(lambda: _holds_nothing(berth))
        berth.stop()
    growth = sizes[-1] / sizes[SAMPLES // 2 - 1] - 1
    print(f"Memory grew by {growth:.1%} in the second half; {TOLERANCE:.0%} is allowed.")
    return int(growth > TOLERANCE)


def _play_round(plane: ControlPlane, berth: Berth, number: int) -> None:
    writes.create(plane, PODS, _pods(number))
    bound = (number + 1) * (ROUND - REFUSED)
    berth.wait_until(lambda: berth.metric("scheduler_schedule_attempts_total", result="scheduled") == bound)
    now = {"gracePeriodSeconds": 0}
    writes.send(plane, ([("DELETE", f"{PODS}/{pod['metadata']['name']}", now)] for pod in _pods(number)))
    replacement = _node(number + NODE_COUNT)
    writes.send(plane, [[("DELETE", f"{NODES}/node-{number}", now), ("POST", NODES, replacement)]])


def _holds_nothing(berth: Berth) -> bool:
    pods = (berth.metric("scheduler_cache_size", type=kind) for kind in ("pods", "assumed_pods"))
    return not any(pods) and berth.metric("scheduler_pending_pods") == 0


def _node(number: int) -> Manifest:
    name = f"node-{number}"
    labels = {"kubernetes.io/hostname": name, "zone": f"zone-{number % 3}", f"label-{number}": "set"}
    room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    return {"metadata": {"name": name, "labels": labels}, "status": {"capacity": room, "allocatable": room}}


def _pods(round_number: int) -> Iterator[Manifest]:
    for index in range(ROUND):
        name, app = f"pod-{round_number}-{index}", f"app-{round_number}-{index // 10}"
        requests = {
            "cpu": "1000" if index < REFUSED else "100m",
            "memory": f"{round_number * ROUND + index}Ki",
        }
        container = {"name": "main", "image": f"example.invalid/{app}", "resources": {"requests": requests}}
        yield {
            "metadata": {"name": name, "labels": {"app": app, "name": name}},
            "spec": {
                "schedulerName": "berth",
                "containers": [container],
                **_constraint(index // 10, app, name),
            },
        }


def _constraint(group: int, app: str, name: str) -> dict[str, Any]:
    peers = {"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": [app, name]}]}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    spread = {**peers, "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    apart = {**peers, "topologyKey": "kubernetes.io/hostname"}
    elsewhere = {"matchExpressions": [{"key": name, "operator": "DoesNotExist"}]}
    kinds: list[dict[str, Any]] = [
        {},
        {"topologySpreadConstraints": [spread]},
        {"affinity": {"podAntiAffinity": {required: [apart]}}},
        {"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": [elsewhere]}}}},
        {"tolerations": [{"key": name, "operator": "Exists"}]},
    ]
    return kinds[group % len(kinds)]


if __name__ == "__main__":
    sys.exit(main())
