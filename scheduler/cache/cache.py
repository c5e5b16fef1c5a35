"""The cluster as berth sees it: what the watches report, plus what berth has decided since.

A pod moves through these states, always by UID:

    waiting ──assume──→ assumed ──watch shows its node──→ bound ──deleted or finished──→ gone
       ↑──────forget───────┘

An assumption never expires: only the binder or the watch ends it.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, Generic

from msgspec.structs import replace

from scheduler.cache import events
from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, RESERVATIONS, Action
from scheduler.cache.listeners import Listeners
from scheduler.cache.nodes import Ints
from scheduler.cache.placements import Placements
from scheduler.cache.reservation import Place, Purpose, Reservation
from scheduler.cache.reservations import Reservations
from scheduler.cache.store import Index, Store, WritableStore
from scheduler.cache.table import NodeTable
from scheduler.cache.trial import Trial
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.model.node import NODES, Node
from scheduler.model.pod import Membership, Pod, sized_for
from scheduler.model.pod_decoding import PODS
from scheduler.model.preemption_taint import preemption_taint_key
from scheduler.model.resource import Json, Resource, T
from scheduler.model.wire import only_fields


@dataclasses.dataclass(frozen=True)
class Feed(Generic[T]):
    """Where the objects of one resource enter the cache."""

    resource: Resource[T]
    put: Callable[[T], None]
    delete: Callable[[str], None]
    keys: Callable[[], Iterable[str]]


class Cache:
    def __init__(self, scheduler_names: Collection[str] = ()) -> None:
        self.table = NodeTable()
        self.nodes = WritableStore(NODES)
        self.pods = WritableStore(PODS)
        """Every pod that has not finished. An assumed pod appears with its node."""
        self.finished = WritableStore(FINISHED_PODS)
        """The Succeeded and Failed pods of `scheduler_names`."""
        self.assumed: dict[str, Pod] = {}
        """Assumed pods by UID, as the API server last showed them: without a node."""
        self.evicting: set[str] = set()
        """UIDs of victims, from the decision to evict them until they are gone or hold no room."""
        self.kubernetes_version = DEFAULT_VERSION
        self.scheduler_names = scheduler_names
        self.own_taint_keys = frozenset(map(preemption_taint_key, scheduler_names))
        self.tainted_nodes: set[str] = set()
        """The nodes that have berth's preemption taint. It is meant for others, so `nodes` leaves it out."""
        self.membership_of: Callable[[Pod], Membership | None] = lambda pod: None
        self._placements = Placements(self.table, self.pods)
        self.aggregate = self._placements.aggregate
        self.reservations = Reservations(self.table)
        self.nominations = self.reservations.nominations
        self._stores: dict[Resource[Any], WritableStore[Any]] = {NODES: self.nodes, PODS: self.pods}
        self._kept_fields: dict[Resource[Any], frozenset[str]] = {}
        listeners = Listeners()
        self.subscribe, self._emit = listeners.subscribe, listeners.emit

    # Setting up

    def store(self, resource: Resource[T]) -> WritableStore[T]:
        """The resource's store. Asking for it before the feeds are taken gets the resource watched."""
        if resource not in self._stores:
            self._stores[resource] = WritableStore(resource)
        return self._stores[resource]

    def shared_index(
        self, store: Store[T], name: str, indexer: Callable[[T], Iterable[Hashable]]
    ) -> Index[T]:
        """An index of berth's own that several plugins use. Its name leaves theirs free."""
        name = f"berth.scheduler/{name}"
        if name in store._indexes:
            return store.index(name)
        writable: WritableStore[Any] = (
            self.finished if store._resource is FINISHED_PODS else self._stores[store._resource]
        )
        return writable.add_indexer(name, indexer, "berth")

    def keep(self, resource: Resource[Pod] | Resource[Node], paths: Iterable[str]) -> None:
        """Keep these dotted paths of the JSON of every node, or of every bound pod."""
        self._kept_fields[resource] = self._kept_fields.get(resource, frozenset()).union(paths)

    def feeds(self) -> list[Feed[Any]]:
        return [self.feed(resource) for resource in self._stores]

    def feed(self, resource: Resource[Any]) -> Feed[Any]:
        store = self._stores[resource]
        reading = self._keeping_fields(resource)
        if store is self.pods:
            return Feed(
                reading, self.put_pod, self.delete_pod, lambda: [*store.keys(), *self.finished.keys()]
            )
        if store is self.nodes:
            return Feed(reading, self.put_node, self.delete_node, store.keys)
        return Feed(
            reading, lambda obj: self._put(resource, obj), lambda k: self._delete(resource, k), store.keys
        )

    def _keeping_fields(self, resource: Resource[Any]) -> Resource[Any]:
        paths = self._kept_fields.get(resource)
        if not paths:
            return resource

        def decode(json: Json) -> Any:
            obj = resource.decode(json)
            return obj if obj.json else replace(obj, json=only_fields(json, paths))

        return dataclasses.replace(resource, decode=decode)

    # What the watches report. An object under a known name with a new UID replaces a deleted one.

    def put_kubernetes_version(self, version: KubernetesVersion) -> None:
        if version != self.kubernetes_version:
            self.kubernetes_version = version
            for pod in [pod for pod in self.pods if pod.disputed_sums]:
                self._observe(pod, sized_for(version, pod))

    def put_node(self, node: Node) -> None:
        old = self.nodes.get(node.name)
        if old is not None and old.uid != node.uid:
            self.delete_node(node.name)
            old = None
        self.tainted_nodes.discard(node.name)
        if any(taint.key in self.own_taint_keys for taint in node.taints):
            self.tainted_nodes.add(node.name)
            node = replace(node, taints=tuple(t for t in node.taints if t.key not in self.own_taint_keys))
        action = Action.ADD if old is None else events.node_actions(old, node)
        if old is not None and self._kept_fields_differ(NODES, old, node):
            action |= Action.UPDATE_OTHER
        self.nodes.put(node)
        info = self.table.info(node.name)
        self.table.set_node(info, node, changed=old is None or bool(action) or old.images != node.images)
        if action:
            info.outside_changes += 1
            self._emit(NODES, action, old, node)

    def delete_node(self, name: str) -> None:
        if old := self.nodes.pop(name):
            self.tainted_nodes.discard(name)
            info = self.table.infos[name]
            info.outside_changes += 1
            self.table.set_node(info, None)
            self.table.release_if_unused(info)
            self._emit(NODES, Action.DELETE, old, None)

    def put_pod(self, pod: Pod) -> None:
        if (membership := self.membership_of(pod)) != pod.membership:
            pod = replace(pod, membership=membership)
        old = self.pods.get(pod.name, pod.namespace)
        if pod.finished:
            self._finish(old, pod)
            return
        if old is None or old.uid != pod.uid:
            self.delete_pod(pod.key)
            old = None
        elif old.resource_version == pod.resource_version and pod.resource_version:
            return
        elif pod.unreadable and not old.unreadable:
            pod = _with_last_known_spec(old, pod)
        self._observe(old, sized_for(self.kubernetes_version, pod))

    def delete_pod(self, key: str) -> None:
        if old := self.pods.get(key):
            self._observe(old, None)
            self.evicting.discard(old.uid)
        elif self.finished.get(key):
            self._emit(FINISHED_PODS, Action.DELETE, self.finished.pop(key), None)

    def _finish(self, old: Pod | None, pod: Pod) -> None:
        known = self.finished.get(pod.key)
        if known is not None and known.uid == pod.uid:
            self.finished.put(pod)
            return
        self.delete_pod(pod.key)
        if pod.scheduler_name in self.scheduler_names:
            self.finished.put(pod)
            self._emit(FINISHED_PODS, Action.ADD, old if old and old.uid == pod.uid else None, pod)

    def _observe(self, stored: Pod | None, pod: Pod | None) -> None:
        """Apply the API server's next version of a pod, under an assumption if one still stands."""
        either = pod or stored
        assert either is not None
        if stored is None and either.node_name and either.uid not in self.nominations:  # Most of a list.
            self._placements.replace(None, pod)
            self.table.infos[either.node_name].outside_changes += 1
            self._emit(PODS, Action.ADD, None, pod)
            return
        assumed = self.assumed.pop(either.uid, None)
        before, current = assumed or stored, pod
        if assumed and stored and pod and not pod.node_name:
            self.assumed[pod.uid] = pod
            current = replace(pod, node_name=stored.node_name)
        self._placements.replace(stored, current)
        if current and current.node_name and not _same_node_requests_and_labels(stored, current):
            self.table.infos[current.node_name].outside_changes += 1

        # berth's own nomination stands until the API server reports a different one than before.
        nominated = self.nominated_node(either)
        if pod and pod.nominated_node_name != (before.nominated_node_name if before else ""):
            nominated = pod.nominated_node_name
        if nominated or either.uid in self.nominations:
            waiting = current is not None and not current.node_name and not current.terminating
            self.nominate(current or either, nominated if waiting else "")

        self._emit_pod_change(PENDING_PODS, _if_waiting(before), _if_waiting(pod))
        self._emit_placement(stored, current)

    def _put(self, resource: Resource[T], obj: T) -> None:
        store = self._stores[resource]
        old = store.get(obj.key)
        if old is not None and old.uid != obj.uid:
            self._delete(resource, obj.key)
            old = None
        store.put(obj)
        if action := Action.ADD if old is None else events.object_actions(old, obj):
            self._emit(resource, action, old, obj)

    def _delete(self, resource: Resource[Any], key: str) -> None:
        if old := self._stores[resource].pop(key):
            self._emit(resource, Action.DELETE, old, None)

    # What berth decides

    def waiting(self, pod: Pod) -> Pod | None:
        """The latest version of this very pod, if it exists and is neither bound nor assumed."""
        latest = self.pods.get(pod.name, pod.namespace)
        return latest if latest and latest.uid == pod.uid and not latest.node_name else None

    def schedulable(self, pod: Pod) -> Pod | None:
        """As `waiting`, unless the pod is being deleted. Ask after every wait, since the pod may be gone."""
        latest = self.waiting(pod)
        return latest if latest and not latest.terminating else None

    def assume(self, pod: Pod, node_name: str) -> Pod:
        """Count a waiting pod on a node ahead of its binding. Returns it as placed."""
        latest = self.waiting(pod)
        if latest is None:
            raise ValueError(f"pod {pod.key} is not waiting, so it cannot be assumed")
        placed = replace(latest, node_name=node_name)
        self.assumed[pod.uid] = latest
        self._placements.replace(latest, placed)
        if pod.uid in self.nominations:
            self.nominate(placed, "")
        self._emit(PODS, Action.ADD, None, placed)
        return placed

    def forget(self, pod: Pod) -> None:
        """Release an assumption, unless the watch has settled it already."""
        if latest := self.assumed.pop(pod.uid, None):
            self.evicting.discard(pod.uid)
            placed = self.pods.get(pod.name, pod.namespace)
            self._placements.replace(placed, latest)
            self._emit(PODS, Action.DELETE, placed, None)

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        """By UID."""
        info = self.table.infos.get(node_name)
        return info.pods if info else {}

    def is_leaving(self, pod: Pod) -> bool:
        """A victim counts from the decision to evict it, and not only once the watch shows that."""
        return pod.terminating or pod.uid in self.evicting

    def nominated_node(self, pod: Pod) -> str:
        nomination = self.nominations.get(pod.uid)
        return nomination.node_name if nomination else ""

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Reserve a node for a waiting pod, or with "" stop. To hints, that looks like a pod's deletion."""
        old, new = self.nominations.get(pod.uid), None
        if node_name:
            owner, places = (pod.uid, f'pod "{pod.key}"', pod.namespace), {node_name: Place.of((pod,))}
            priority = self.reservations.holding_priority(pod)
            new = Reservation(Purpose.NOMINATION, *owner, priority, places, sample=pod)
        self.reservations.replace(old, new)
        if old is None:
            return
        held = replace(old.pod, node_name=old.node_name)
        if old.node_name in (node_name, pod.node_name):
            self._emit_pod_change(PODS, held, replace(pod, node_name=old.node_name))
        else:
            self._emit(PODS, Action.DELETE, held, None)

    def reserve(self, reservation: Reservation) -> None:
        """Keep room for a gang, in the place of what was kept for it for the same purpose."""
        old = self.reservations.get(reservation.purpose, reservation.owner)
        if reservation.sample:
            priority = max(reservation.priority, self.reservations.holding_priority(reservation.sample))
            reservation = dataclasses.replace(reservation, priority=priority)
        self.reservations.replace(old, reservation)
        if old and _gives_up_room(old, reservation):
            self._emit(RESERVATIONS, Action.DELETE, old, None)

    def release(self, purpose: Purpose, owner: Hashable) -> None:
        if old := self.reservations.get(purpose, owner):
            self.reservations.replace(old, None)
            self._emit(RESERVATIONS, Action.DELETE, old, None)

    def announce(self, resource: Resource[T], old: T | None, new: T | None) -> None:
        """Tell the listeners of a change to an object that is derived from others, and is in no store."""
        action = Action.UPDATE_OTHER if old and new else Action.ADD if new else Action.DELETE
        self._emit(resource, action, old, new)

    def announce_freed_devices(self, rows: Ints) -> None:
        self._emit(events.FREED_DEVICES, Action.DELETE, events.FreedDevices(rows), None)

    def announce_uneven_shares(self) -> None:
        self._emit(events.UNEVEN_SHARES, Action.UPDATE_OTHER, None, None)

    @property
    def in_trial(self) -> bool:
        return self._placements.open_trials > 0

    def trial(self) -> Trial:
        return Trial(self._placements, self.reservations, self.pods)

    # Events

    def _emit_placement(self, old: Pod | None, new: Pod | None) -> None:
        old, new = _if_placed(old), _if_placed(new)
        if old and new and old.node_name != new.node_name:  # Somebody else bound a pod that berth assumed.
            self._emit(PODS, Action.DELETE, old, None)
            old = None
        self._emit_pod_change(PODS, old, new)

    def _emit_pod_change(self, resource: Resource[Pod], old: Pod | None, new: Pod | None) -> None:
        if old and new:
            action = events.pod_actions(old, new)
            if resource is PODS and self._kept_fields_differ(PODS, old, new):
                action |= Action.UPDATE_OTHER
            # The queue holds the latest version of a waiting pod, so it hears of every update.
            if action or resource is PENDING_PODS:
                self._emit(resource, action, old, new)
        elif old or new:
            self._emit(resource, Action.ADD if new else Action.DELETE, old, new)

    def _kept_fields_differ(self, resource: Resource[Any], old: Pod | Node, new: Pod | Node) -> bool:
        # Whole objects are kept for extenders, and differ on every heartbeat.
        paths = self._kept_fields.get(resource, frozenset()) - {""}
        if not paths or old.json == new.json:
            return False
        return only_fields(old.json or b"{}", paths) != only_fields(new.json or b"{}", paths)


def _gives_up_room(old: Reservation, new: Reservation) -> bool:
    return (new.start or 0) > (old.start or 0) or any(
        name not in new.places or Counter(place.amounts) - Counter(new.places[name].amounts)
        for name, place in old.places.items()
    )


def _if_waiting(pod: Pod | None) -> Pod | None:
    return pod if pod and not pod.node_name else None


def _if_placed(pod: Pod | None) -> Pod | None:
    return pod if pod and pod.node_name else None


def _same_node_requests_and_labels(old: Pod | None, new: Pod) -> bool:
    return old is not None and (old.node_name, old.requests, old.labels) == (
        new.node_name,
        new.requests,
        new.labels,
    )


def _with_last_known_spec(old: Pod, unreadable: Pod) -> Pod:
    """An unreadable update neither frees the pod's room nor blocks its whole node."""
    if not unreadable.node_name:
        return unreadable
    return replace(
        old,
        resource_version=unreadable.resource_version,
        labels=unreadable.labels,
        node_name=unreadable.node_name,
        phase=unreadable.phase,
        terminating=unreadable.terminating,
    )
