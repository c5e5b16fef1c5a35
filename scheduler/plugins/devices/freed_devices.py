"""QueueingHints that wake, for freed devices, only the pods that can use them.

The queue offers them to one pod at a time, in order. The waiting pods are of few kinds, so each kind is
judged once on the nodes concerned, and the offer ends as soon as no kind fits there any more.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from scheduler.framework import NODES, OWN_POD, PODS, Action, Handle, Hint, Node, Nodes, Pod
from scheduler.framework.experimental import (
    FREED_DEVICES,
    PENDING_PODS,
    Event,
    Floats,
    IndexedHint,
    Ints,
    budget_of_its_own,
    counted_resources,
    extended_resource_classes,
    node_table,
    subscribe,
    uses_devices,
)
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.model.device_taint_rules import DEVICE_TAINT_RULE_VERSIONS
from scheduler.plugins.devices.shared import Shared
from scheduler.plugins.devices.unallocated import Unallocated
from scheduler.plugins.node_room import NodeRoom

# Kinds that are not judged within these steps are simply retried.
_NODE_CHANGES = Action.ADD | Action.UPDATE_NODE_LABEL | Action.UPDATE_NODE_ALLOCATABLE | Action.UPDATE_OTHER
_STEPS_PER_EVENT = 30_000
_STEPS_PER_KIND = 60
_KIND = "devices of kind "
_KIND_RESOURCES = 64  # Each is a column. Kinds that share one are told apart pod by pod.


class _Kind(NamedTuple):
    shape: Hashable
    preempts_below: int | None

    @property
    def resource(self) -> str:
        """A pod waits for one of this made-up resource, so the queue's arrays can rule out its whole kind."""
        return f"{_KIND}{hash(self) % _KIND_RESOURCES}"


class _Offer:
    """What is known of one event, for as long as no device is taken or freed."""

    def __init__(self, subject: object, version: int, nodes: Nodes) -> None:
        self.subject = subject
        self.version = version
        self.nodes = nodes
        self.steps_left = _STEPS_PER_EVENT
        self.helps: dict[_Kind, bool] = {}
        self.resources: set[str] | None = None
        """Those of the kinds that it helps."""


class FreedDevices:
    def __init__(
        self,
        handle: Handle,
        shared: Shared,
        steps_per_node: int,
        could_preempt: Callable[[Unallocated, int, Nodes], bool] | None,
    ) -> None:
        self._handle = handle
        self._shared = shared
        self._steps_per_node = steps_per_node
        self._could_preempt = could_preempt
        self._table = node_table(handle)
        self._extended_resources = extended_resource_classes(handle)
        self._classes = handle.watch(DEVICE_CLASSES)
        self._room = NodeRoom(self._table, counted_resources(handle), self._extended_resources)
        self._kind_of: dict[str, _Kind] = {}
        self._pods: Counter[_Kind] = Counter()
        self._samples: dict[_Kind, Unallocated] = {}
        self._offer: _Offer | None = None
        subscribe(handle, self._on_event, first=True)

    def note(self, pod: Pod, unallocated: Unallocated) -> None:
        """The pod is about to be filtered, and may be refused."""
        self.forget(pod)
        preempts = self._could_preempt and pod.may_preempt
        kind = self._kind_of[pod.uid] = _Kind(unallocated.shape, pod.priority if preempts else None)
        self._pods[kind] += 1
        self._samples.setdefault(kind, unallocated)

    def resource_of_kind(self, pod: Pod) -> str | None:
        kind = self._kind_of.get(pod.uid)
        return kind and kind.resource

    def forget(self, pod: Pod) -> None:
        if (kind := self._kind_of.pop(pod.uid, None)) is not None:
            self._pods[kind] -= 1
            if not self._pods[kind]:
                del self._pods[kind], self._samples[kind]

    def hints(self) -> list[Hint]:
        """A pod's going matters if it was nominated for devices, or if it kept others from being victims."""
        return [
            *self._hints_for_any_pod(),
            Hint(OWN_POD, Action.UPDATE_POD_GENERATED_RESOURCE_CLAIM),
            Hint(NODES, _NODE_CHANGES, self._uses),
            IndexedHint(FREED_DEVICES, Action.ALL, self._helps, room=self._any_left),
            IndexedHint(PODS, Action.DELETE, self._helps, self._uses, room=self._any_left),
        ]

    def hints_with_room(self) -> list[Hint]:
        """Were room and devices asked about apart, each would wake every pod that lacks the other."""
        hint = partial(IndexedHint, when=self._helps_with_room, room=self._room_left)
        return [
            *self._hints_for_any_pod(),
            Hint(OWN_POD, Action.UPDATE_POD_GENERATED_RESOURCE_CLAIM | Action.UPDATE_POD_SCALE_DOWN),
            hint(NODES, _NODE_CHANGES),
            hint(FREED_DEVICES, Action.ALL),
            hint(PODS, Action.DELETE | Action.UPDATE_POD_SCALE_DOWN),
        ]

    def _hints_for_any_pod(self) -> list[Hint]:
        return [
            Hint(DEVICE_CLASSES),
            Hint(RESOURCE_SLICES, Action.ALL, self._uses),
            *(Hint(each, Action.UPDATE | Action.DELETE, self._uses) for each in DEVICE_TAINT_RULE_VERSIONS),
        ]

    def _uses(self, pod: Pod, *_: Any) -> bool:
        return uses_devices(pod, self._extended_resources)

    def _helps(self, pod: Pod, old: Any, new: Any) -> bool:
        kind = self._kind_of.get(pod.uid)
        return kind is not None and self._helps_kind(self._offer_of(old, new), kind)

    def _helps_with_room(self, pod: Pod, old: Any, new: Any) -> bool:
        nodes = self._offer_of(old, new).nodes
        return self._helps(pod, old, new) and (len(nodes) != 1 or self._room.could_fit(pod, nodes[0].name))

    def _any_left(self, old: Any, new: Any, resource: str, priorities: Ints) -> float:
        """Every unit asks for one of `pods`, so none of that ends the offer."""
        if resource != "pods":
            return math.inf
        offer = self._offer_of(old, new)
        return math.inf if any(self._helps_kind(offer, kind) for kind in self._samples) else 0.0

    def _room_left(self, old: Any, new: Any, resource: str, priorities: Ints) -> Floats | float:
        offer = self._offer_of(old, new)
        if offer.resources is None:
            offer.resources = {kind.resource for kind in self._samples if self._helps_kind(offer, kind)}
        if not offer.resources or resource.startswith(_KIND):
            return float(resource in offer.resources)
        return (
            self._room.most(offer.nodes[0].name, resource, priorities) if len(offer.nodes) == 1 else math.inf
        )

    def _offer_of(self, old: Any, new: Any) -> _Offer:
        subject, version = new if isinstance(new, Node) else old, self._shared.tracker.version
        if self._offer is None or self._offer.subject is not subject or self._offer.version != version:
            if isinstance(subject, Pod | Node):
                nodes = self._table.named([subject.node_name if isinstance(subject, Pod) else subject.name])
            else:
                nodes = Nodes(self._table, subject.rows[self._table.present[subject.rows]])
            self._offer = _Offer(subject, version, nodes)
        return self._offer

    def _helps_kind(self, offer: _Offer, kind: _Kind) -> bool:
        if kind not in offer.helps:
            # What a paused gang has chosen counts as allocated, and no event tells if it gives that up.
            if offer.steps_left <= 0 or self._shared.assume_cache.is_used_in_a_trial:
                return True
            with budget_of_its_own(self._handle, offer.steps_left) as budget:
                offer.helps[kind] = bool(offer.nodes) and self._judge(kind, offer.nodes)
            offer.steps_left = budget.left - _STEPS_PER_KIND
        return offer.helps[kind]

    def _judge(self, kind: _Kind, nodes: Nodes) -> bool:
        unallocated = self._samples[kind]
        if not all(map(self._classes.get, unallocated.class_names)):
            return False  # The deletion of the class has woken these pods.
        if unallocated.might_fit(self._shared.filter_cache, nodes, self._steps_per_node).any():
            return True
        if self._could_preempt is None or kind.preempts_below is None:
            return False
        return self._could_preempt(unallocated, kind.preempts_below, nodes)

    def _on_event(self, event: Event) -> None:
        self._offer = None
        if event.resource is PENDING_PODS and event.new is None:
            self.forget(event.old)
