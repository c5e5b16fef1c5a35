"""NodePorts: no two pods on a node use one host port."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework import (
    NODES,
    PODS,
    Action,
    CycleState,
    Hint,
    Mask,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Status,
)
from scheduler.framework.experimental import (
    Reads,
    RowCounts,
    node_table,
)
from scheduler.model.pod import HostPort

_ANY_IP = "0.0.0.0"
_TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")


class UsedPorts:
    """An aggregate: the users of each port on each node, by protocol and port, and then by IP."""

    def __init__(self) -> None:
        self._users: dict[tuple[str, int], dict[str, RowCounts]] = {}

    def add(self, pod: Pod, node: NodeInfo) -> None:
        for port in pod.host_ports:
            by_ip = self._users.setdefault((port.protocol, port.port), {})
            by_ip.setdefault(port.ip, RowCounts()).add(node.row, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        for port in pod.host_ports:
            by_ip = self._users[port.protocol, port.port]
            by_ip[port.ip].add(node.row, -1)
            if not by_ip[port.ip]:
                del by_ip[port.ip]
            if not by_ip:
                del self._users[port.protocol, port.port]

    def clashing(self, port: HostPort) -> list[RowCounts]:
        by_ip = self._users.get((port.protocol, port.port), {})
        if port.ip == _ANY_IP:
            return list(by_ip.values())
        return [by_ip[ip] for ip in (port.ip, _ANY_IP) if ip in by_ip]


class NodePorts(Plugin):
    filter_reads = Reads.PODS

    def hints(self) -> list[Hint]:
        return [Hint(NODES, Action.ADD), Hint(PODS, Action.DELETE, _held_a_wanted_port)]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if pod.host_ports else Status.skip()

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        return bool(other.host_ports) and _held_a_wanted_port(pod, other, None)

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        used, size = self.handle.aggregate(UsedPorts), node_table(self.handle).size
        if clashes := {users for port in set(pod.host_ports) for users in used.clashing(port)}:
            total = np.zeros(size, np.int64)
            for users in clashes:
                users.add_to(total)
            yield total[nodes.rows] > 0, _TAKEN


def _held_a_wanted_port(pod: Pod, gone: Pod, _: None) -> bool:
    held: dict[tuple[str, int], set[str]] = {}
    for port in gone.host_ports:
        held.setdefault((port.protocol, port.port), set()).add(port.ip)
    return any(
        port.ip == _ANY_IP or port.ip in ips or _ANY_IP in ips
        for port in (pod.host_ports if held else ())
        if (ips := held.get((port.protocol, port.port)))
    )
