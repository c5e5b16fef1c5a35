"""Which pods hold room where. Watches, assumes and trials all change that through this one path."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from scheduler.cache.node_info import NodeInfo
from scheduler.cache.status_changes import SkipsStatusChanges, counted_fields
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
        self.open_trials = 0

    def aggregate(self, key: Hashable, create: Callable[[], A]) -> A:
        """The one aggregate under this key, made on first use and brought up to date."""
        aggregate: A | None = self._aggregates.get(key)
        if aggregate is None:
            aggregate = create()
            for info in self._table.infos.values():
                for pod in info.pods.values():
                    aggregate.add(pod, info)
            self._aggregates[key] = aggregate
        return aggregate

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        """Swap the stored version of a pod for another. Either may be None, waiting or placed."""
        if (
            old is not None
            and new is not None
            and new.node_name
            and counted_fields(old) == counted_fields(new)
        ):
            self._refresh(old, new)
            return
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

    def _refresh(self, old: Pod, new: Pod) -> None:
        info, aggregates = self._table.infos[new.node_name], self._aggregates.values()
        for aggregate in aggregates:
            if not isinstance(aggregate, SkipsStatusChanges):
                aggregate.remove(old, info)
        self._pods.put(new)
        for aggregate in aggregates:
            (aggregate.refresh if isinstance(aggregate, SkipsStatusChanges) else aggregate.add)(new, info)
