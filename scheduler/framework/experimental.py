"""What only the built-in plugins need so far. It is private, and may change in any release.

Each function gives one narrow view. None gives the cache itself, so a plugin cannot change it by accident.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from scheduler.cache.bounded import Bounded, key_bytes
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.cache.label_index import LabelIndex
from scheduler.cache.namespace_set import NamespaceMask, NamespaceSet, Numbering, intersection
from scheduler.cache.nodes import Ints
from scheduler.cache.pod_counts import PodCounts, PodQuery, WeightedQueries
from scheduler.cache.reservation import demand
from scheduler.cache.row_counts import RowCounts
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.store import Index, Store
from scheduler.cache.table import Categories, NodeTable
from scheduler.cache.trial import Trial
from scheduler.framework.budget import Budget
from scheduler.framework.filters import RESERVED_PODS, Reads
from scheduler.framework.handle import Handle
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.framework.post_filter_results import ProposedWrites
from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.pod import Pod
from scheduler.model.resource import T

__all__ = [
    "PENDING_PODS",
    "RESERVED_PODS",
    "Bounded",
    "Budget",
    "Categories",
    "Event",
    "Floats",
    "IndexedHint",
    "Ints",
    "LabelIndex",
    "NamespaceMask",
    "NamespaceSet",
    "NodeTable",
    "Numbering",
    "PodCounts",
    "PodQuery",
    "ProposedWrites",
    "Reads",
    "RowCounts",
    "SelectorIndex",
    "Trial",
    "WeightedQueries",
    "current_budget",
    "declare_counted_resources",
    "demand",
    "intersection",
    "is_assumed",
    "key_bytes",
    "kubernetes_version",
    "node_table",
    "on_vacate",
    "repelling_reserved_pods",
    "shared_index",
    "shared_instance",
    "subscribe",
]

S = TypeVar("S")


def node_table(handle: Handle) -> NodeTable:
    """The columns behind `Nodes`, to read."""
    return handle._cache.table


def kubernetes_version(handle: Handle) -> KubernetesVersion:
    """Ask each time, since the cluster may be upgraded while berth runs."""
    return handle._cache.kubernetes_version


def shared_index(
    handle: Handle, store: Store[T], name: str, indexer: Callable[[T], Iterable[Hashable]]
) -> Index[T]:
    """An index that several built-in plugins use. Users' plugins may still use its name."""
    return handle._cache.shared_index(store, name, indexer)


def shared_instance(handle: Handle, kind: type[S], create: Callable[[], S]) -> S:
    """The one instance of a class for all profiles, made on first use."""
    return handle._shared.instance(kind, create)


def subscribe(handle: Handle, listener: Callable[[Event], None], *, first: bool = False) -> None:
    """The listener hears of every lasting change, once the stores show it; if `first`, before hints."""
    handle._cache.subscribe(listener, first=first)


def is_assumed(handle: Handle, pod: Pod) -> bool:
    return pod.uid in handle._cache.assumed


def repelling_reserved_pods(handle: Handle) -> Iterator[Pod]:
    """The waiting pods that have room reserved for them, and required anti-affinity."""
    return handle._cache.reservations.repelling_pods()


def current_budget(handle: Handle) -> Budget:
    return handle._shared.budget


def declare_counted_resources(handle: Handle, is_counted: Callable[[str], bool]) -> None:
    """Tell gangs and preemption for which resources this profile's filters demand room."""
    if (handle.profile, "filter", handle._plugin) in handle._shared.enabled:
        handle._shared.counts_resource[handle.profile] = is_counted
        handle._shared.room_plugins[handle.profile] = handle._plugin


def on_vacate(handle: Handle, free: Callable[[Trial, list[Pod]], None]) -> None:
    """`free` is called when a trial asks what would fit were these pods long gone."""
    handle._shared.on_vacate.append(free)
