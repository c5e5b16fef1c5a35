"""What only the built-in plugins need so far. It is private, and may change in any release.

Each function gives one narrow view. None gives the cache itself, so a plugin cannot change it by accident.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from scheduler.cache.bounded import Bounded, key_bytes
from scheduler.cache.events import FREED_DEVICES, PENDING_PODS, RESERVATIONS, Event
from scheduler.cache.extended_resources import ExtendedResources
from scheduler.cache.label_index import LabelIndex
from scheduler.cache.namespace_set import NamespaceMask, NamespaceSet, Numbering, intersection
from scheduler.cache.node_info import NodeInfo
from scheduler.cache.nodes import Ints
from scheduler.cache.pod_counts import PodCounts, PodQuery, WeightedQueries
from scheduler.cache.reservation import Purpose, Reservation, demand
from scheduler.cache.row_counts import DenseRowCounts, RowCounts
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.store import Index, Store
from scheduler.cache.table import Categories, NodeTable
from scheduler.cache.trial import Trial
from scheduler.framework import devices
from scheduler.framework.budget import Budget
from scheduler.framework.devices import Devices, uses_devices
from scheduler.framework.filters import RESERVED_PODS, Reads
from scheduler.framework.handle import Handle
from scheduler.framework.hint_index import KeyIndex, by_keys
from scheduler.framework.hints import Floats, IndexedHint
from scheduler.framework.post_filter_results import ProposedWrites
from scheduler.framework.shared_state import Need
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.pod import Pod
from scheduler.model.resource import Resource, T

__all__ = [
    "FREED_DEVICES",
    "PENDING_PODS",
    "RESERVATIONS",
    "RESERVED_PODS",
    "Bounded",
    "Budget",
    "Categories",
    "DenseRowCounts",
    "Event",
    "Floats",
    "IndexedHint",
    "Ints",
    "KeyIndex",
    "LabelIndex",
    "NamespaceMask",
    "NamespaceSet",
    "NodeTable",
    "Numbering",
    "PodCounts",
    "PodQuery",
    "ProposedWrites",
    "Purpose",
    "Reads",
    "Reservation",
    "RowCounts",
    "SelectorIndex",
    "Trial",
    "WeightedQueries",
    "allocates_devices",
    "announce_freed_devices",
    "budget_of_its_own",
    "by_keys",
    "claims_by_consumer",
    "counted_resources",
    "current_budget",
    "declare_counted_resources",
    "declare_devices",
    "demand",
    "devices_of",
    "extended_resource_classes",
    "held_against",
    "intersection",
    "is_assumed",
    "is_leaving",
    "is_stopping",
    "key_bytes",
    "kubernetes_version",
    "node_table",
    "on_vacate",
    "repelling_reserved_pods",
    "reserved_pods",
    "shared_index",
    "shared_instance",
    "subscribe",
    "uses_devices",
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


def subscribe(
    handle: Handle,
    listener: Callable[[Event], None],
    *,
    to: Iterable[Resource[Any]] = (),
    first: bool = False,
) -> None:
    """The listener hears of lasting changes, once the stores show them; if `first`, before hints do.

    `to` limits them to these resources.
    """
    handle._cache.subscribe(listener, to=to, first=first)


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


def counted_resources(handle: Handle) -> Callable[[str], bool]:
    """What a plugin of this profile has declared, or will."""
    declared, profile = handle._shared.counts_resource, handle.profile
    return lambda resource: profile in declared and declared[profile](resource)


def budget_of_its_own(handle: Handle, steps: int) -> AbstractContextManager[Budget]:
    return handle._shared.budget_of_its_own(steps)


def is_leaving(handle: Handle, pod: Pod) -> bool:
    return handle._cache.is_leaving(pod)


def is_stopping(handle: Handle) -> bool:
    return handle._shared.is_stopping


def reserved_pods(handle: Handle, pod: Pod, node_name: str) -> list[Pod]:
    """The waiting pods that the node is reserved for, as far as this pod must respect that."""
    cache = handle._cache
    info = cache.table.infos[node_name]
    pods = info.reserved_pods(cache.reservations.respected_by(pod)) if info.reservations else []
    return [each for each in pods if cache.waiting(each)]


def held_against(handle: Handle, pod: Pod, info: NodeInfo) -> Mapping[str, int]:
    """What is reserved on the node for a job that has waited long, unless this pod may use it."""
    for reservation, place in info.reservations.items():
        if reservation.purpose is Purpose.STARVATION and handle._cache.reservations.keeps_out(
            reservation, pod
        ):
            return place.amounts
    return {}


# Devices


def allocates_devices(handle: Handle) -> bool:
    return (handle.profile, "filter", devices.PLUGIN) in handle._shared.enabled


def declare_devices(handle: Handle, declared: Devices) -> None:
    if allocates_devices(handle):
        handle._shared.devices[handle.profile] = declared


def devices_of(handle: Handle) -> Devices | None:
    """Ask only once all plugins are set up."""
    return handle._shared.devices.get(handle.profile)


def extended_resource_classes(handle: Handle) -> Mapping[str, str]:
    """The name of the DeviceClass that answers to each extended resource. The mapping keeps up to date."""
    return shared_instance(handle, ExtendedResources, lambda: ExtendedResources(handle._cache)).classes


def claims_by_consumer(handle: Handle) -> Index[ResourceClaim]:
    return devices.claims_by_consumer(handle._cache)


def announce_freed_devices(handle: Handle, rows: Ints) -> None:
    handle._cache.announce_freed_devices(rows)


def may_need(
    handle: Handle, resource: Resource[Any], *verbs: str, subresource: str = "", otherwise: str
) -> None:
    """As `Handle.need`, but berth is ready without these permissions, and warns of what `otherwise` holds."""
    handle._shared.optional_needs.update((Need(verb, resource, subresource), otherwise) for verb in verbs)
