"""How often berth and kube-scheduler take the same room, when both fill the same nodes at the same time.

They get one-CPU pods in turn, half as many again as fit, so every node's last place is contested.
A pod beyond a node's capacity is one that a kubelet would reject.
"""

import argparse
import asyncio
import itertools
import json
import time
from collections import Counter
from collections.abc import Iterator

import uvloop

from benchmarks import writes
from benchmarks.schedulers import is_idle
from benchmarks.workloads import PODS, Manifest
from hack.berth import Berth
from hack.controlplane import ControlPlane

SCHEDULERS = ("berth", "default-scheduler")
CPUS = 4


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument(
        "--rates", type=float, nargs="+", default=[20, 0], help="pods a second; 0 for a burst"
    )
    options = parser.parse_args()
    room = options.nodes * CPUS
    print("pods a second  bound  overfilled nodes  excess pods  of which berth bound last")
    for rate in options.rates:
        bound = _race(options.nodes, rate)
        by_node: dict[str, list[str]] = {}
        for spec in bound:
            by_node.setdefault(spec["nodeName"], []).append(spec["schedulerName"])
        excess = Counter(name for names in by_node.values() for name in names[CPUS:])
        overfilled = sum(len(names) > CPUS for names in by_node.values())
        share = f"{excess.total()} ({excess.total() / room:.1%})"
        print(f"{rate or 'burst':>13}  {len(bound):5}  {overfilled:16}  {share:>11}  {excess['berth']:25}")


def _race(nodes: int, rate: float) -> list[Manifest]:
    """The specs of the pods that were bound, in the order of their bindings."""
    pods = itertools.islice(_pods(), nodes * CPUS * 3 // 2)
    with ControlPlane() as plane:
        room = {"cpu": str(CPUS), "memory": "64Gi", "pods": "110"}
        status = {"capacity": room, "allocatable": room}
        manifests = ({"metadata": {"name": f"node-{each}"}, "status": status} for each in range(nodes))
        writes.create(plane, "/api/v1/nodes", manifests)
        rival = plane.start_kube_scheduler({"profiles": [{"schedulerName": SCHEDULERS[1]}]})
        berth = Berth(plane.kubeconfig, plane.directory).wait_ready()
        try:
            if rate:
                uvloop.run(_trickle(plane, pods, rate))
            else:
                writes.create(plane, PODS, pods)
            berth.wait_until(lambda: _all_judged(plane) and is_idle(berth) and is_idle(rival))
        finally:
            berth.kill()
        listed = sorted(_list(plane), key=lambda pod: int(pod["metadata"]["resourceVersion"]))
        return [pod["spec"] for pod in listed if "nodeName" in pod["spec"]]


async def _trickle(plane: ControlPlane, pods: Iterator[Manifest], rate: float) -> None:
    """By the clock, so that a slow reply does not hold back the next pod."""
    async with writes.connect(plane) as session, asyncio.TaskGroup() as sending:
        for pod in pods:
            sending.create_task(writes.write(session, "POST", PODS, pod))
            await asyncio.sleep(1 / rate)


def _pods() -> Iterator[Manifest]:
    container = {"name": "main", "image": "example.invalid/pause", "resources": {"requests": {"cpu": "1"}}}
    for number, name in enumerate(itertools.cycle(SCHEDULERS)):
        yield {
            "metadata": {"name": f"pod-{number}"},
            "spec": {"schedulerName": name, "containers": [container]},
        }


def _all_judged(plane: ControlPlane) -> bool:
    time.sleep(1)
    return all(pod["status"].get("conditions") for pod in _list(plane))


def _list(plane: ControlPlane) -> list[Manifest]:
    return list(json.loads(plane.request("GET", PODS)[1])["items"])


if __name__ == "__main__":
    main()
