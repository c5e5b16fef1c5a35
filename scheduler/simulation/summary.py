"""The figures by which two policies are compared."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from scheduler.cache.node_info import NodeInfo
from scheduler.core.stranded_gpus import stranded_gpus
from scheduler.framework import Node, Pod
from scheduler.framework.shared_state import SharedState

ZONE = "topology.kubernetes.io/zone"


class Usage(msgspec.Struct):
    """Millicores for cpu, else whole units."""

    requested: int = 0
    allocatable: int = 0


class Summary(msgspec.Struct, rename="camel"):
    placed: int
    pending: int
    nodes: int
    nodes_used: int
    stranded_gpus: float
    zone_skew: int
    resources: dict[str, Usage]
    nodes_added: int | msgspec.UnsetType = msgspec.UNSET


def summarize(shared: SharedState, placements: Sequence[str | None]) -> Summary:
    cache = shared.cache
    nodes = [(node, cache.table.infos[node.name]) for node in cache.nodes]
    resources: dict[str, Usage] = {}
    for node, info in nodes:
        for name, amount in node.allocatable.items():
            if amount:
                usage = resources.setdefault(name, Usage())
                usage.allocatable += amount
                usage.requested += info.requested.get(name, 0)
    return Summary(
        placed=len(placements) - placements.count(None),
        pending=placements.count(None),
        nodes=len(nodes),
        nodes_used=sum(not all(map(_is_daemon, info.pods.values())) for _, info in nodes),
        stranded_gpus=stranded_gpus(shared),
        zone_skew=_zone_skew(nodes),
        resources={name: resources[name] for name in sorted(resources, key=resource_order)},
    )


def resource_order(name: str) -> tuple[bool, bool, str]:
    return name not in ("cpu", "memory"), name == "pods", name


def _is_daemon(pod: Pod) -> bool:
    """It would be on the node whatever the policy."""
    return pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")


def _zone_skew(nodes: list[tuple[Node, NodeInfo]]) -> int:
    """The most by which one workload's pods in one zone outnumber its pods in another."""
    zones = {node.labels[ZONE] for node, _ in nodes if ZONE in node.labels}
    counts: defaultdict[object, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    for node, info in nodes:
        for pod in info.pods.values() if ZONE in node.labels else ():
            if not _is_daemon(pod):
                counts[pod.namespace, pod.controller][node.labels[ZONE]] += 1
    return max(
        (max(each.values()) - min(each.get(zone, 0) for zone in zones) for each in counts.values()), default=0
    )
