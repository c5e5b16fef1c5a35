"""Which pods hold room where. Watches, assumes and trials all change that through this one path."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from scheduler.cache.node_info import NodeInfo
from scheduler.cache.store import WritableStore
from scheduler.cache.table import NodeTable
from scheduler.model.pod import Pod


class Aggregate(Protocol):
    """State derived from the placed pods. `remove` gets the very objects that `add` got."""

    def add(self, pod: Pod, node: NodeInfo) -> None: ...
    def remove(self, pod: Pod, node: NodeInfo) -> None: ...


A = TypeVar("A", bound=Aggregate)


class Placements:
    """Emits no events: the cache does, for the changes that last."""

    def __init__(self, table: NodeTable, pods: WritableStore[Pod]) -> None:
        self._table = table
        self._pods = pods
        self._aggregates: dict[object, Any] = {NodeTable: table}
        self.nominations: dict[str, NodeInfo] = {}
        """The node that each nominee waits for, by UID."""
        self.repelling_nominees: dict[str, Pod] = {}
        """The few that have required anti-affinity."""

    def aggregate(self, kind: type[A], create: Callable[[], A] | None = None) -> A:
        """The one aggregate of this class, made on first use and brought up to date."""
        aggregate: A | None = self._aggregates.get(kind)
        if aggregate is None:
            aggregate = (create or kind)()
            for info in self._table.infos.values():
                for pod in info.pods.values():
                    aggregate.add(pod, info)
            self._aggregates[kind] = aggregate
        return aggregate

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        """Swap the stored version of a pod for another. Either may be None, waiting or placed."""
        left = None
        if old is not None and old.node_name:
            left = self._table.infos[old.node_name]
            for aggregate in self._aggregates.values():
                aggregate.remove(old, left)
        if new is not None:
            self._pods.put(new)
            if new.node_name:
                info = self._table.info(new.node_name)
                for aggregate in self._aggregates.values():
                    aggregate.add(new, info)
        elif old is not None:
            self._pods.pop(old.key)
        if left is not None:
            self._table.release_if_unused(left)

    def nominate(self, pod: Pod, node_name: str) -> str:
        """Hold room for a waiting pod on this node, or with "" on none. Returns where it did before."""
        before = self.nominations.pop(pod.uid, None)
        if before is not None:
            del before.nominees[pod.uid]
            self.repelling_nominees.pop(pod.uid, None)
            self._table.touch(before)
            self._table.release_if_unused(before)
        if node_name:
            info = self.nominations[pod.uid] = self._table.info(node_name)
            info.nominees[pod.uid] = pod
            if pod.pod_affinity.forbidden:
                self.repelling_nominees[pod.uid] = pod
            self._table.touch(info)
        return before.name if before else ""
