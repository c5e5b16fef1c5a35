"""Typed changes: what exactly differs between two versions of an object."""

from enum import IntFlag
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from scheduler.cache.nodes import Ints
from scheduler.model.node import Node
from scheduler.model.pod import Pod, running_since
from scheduler.model.pod_decoding import decode_pod
from scheduler.model.resource import Object, Resource
from scheduler.model.wire import ABSENT


class Action(IntFlag):
    """What happened to an object. Combine with `|`."""

    ADD = 1 << 0
    DELETE = 1 << 1
    UPDATE_NODE_ALLOCATABLE = 1 << 2
    UPDATE_NODE_LABEL = 1 << 3
    UPDATE_NODE_TAINT = 1 << 4
    """Cordoning and uncordoning too."""
    UPDATE_NODE_CONDITION = 1 << 5
    UPDATE_NODE_ANNOTATION = 1 << 6
    UPDATE_POD_LABEL = 1 << 7
    UPDATE_POD_SCALE_DOWN = 1 << 8
    UPDATE_POD_TOLERATION = 1 << 9
    UPDATE_POD_SCHEDULING_GATES_ELIMINATED = 1 << 10
    UPDATE_POD_GENERATED_RESOURCE_CLAIM = 1 << 11
    UPDATE_POD_TERMINATING = 1 << 12
    UPDATE_OTHER = 1 << 13
    UPDATE = 2 * UPDATE_OTHER - 1 - ADD - DELETE
    """Any update."""
    ALL = ADD | DELETE | UPDATE


NO_ACTION = Action(0)

# Events on `PODS` are about pods that hold room on a node. These name the other kinds of pod event.
PENDING_PODS = Resource("v1", "UnscheduledPod", "pods", decode_pod)
FINISHED_PODS = Resource("v1", "FinishedPod", "pods", decode_pod)
# An event on this says that reserved room was given up. `old` is the `Reservation`, and no API serves it.
RESERVATIONS = Resource("v1", "Reservation", "reservations", decode_pod)
# Nor is this served. Its `old` is a `FreedDevices`, also for an allocation that was only assumed.
FREED_DEVICES = Resource("v1", "FreedDevices", "freeddevices", decode_pod)
# Nor is this. It says that some team is below its share while another is above, and has no `old` or `new`.
UNEVEN_SHARES = Resource("v1", "UnevenShares", "unevenshares", decode_pod)


class FreedDevices(NamedTuple):
    rows: Ints
    """Of the nodes that reach them."""


class Event(NamedTuple):
    resource: Resource[Any]
    action: Action
    old: Any
    new: Any


def node_actions(old: Node, new: Node) -> Action:
    """Empty for a heartbeat."""
    action = NO_ACTION
    if old.allocatable != new.allocatable:
        action |= Action.UPDATE_NODE_ALLOCATABLE
    if old.labels != new.labels:
        action |= Action.UPDATE_NODE_LABEL
    if old.taints != new.taints or old.unschedulable != new.unschedulable:
        action |= Action.UPDATE_NODE_TAINT
    if old.conditions != new.conditions:
        action |= Action.UPDATE_NODE_CONDITION
    if old.annotations != new.annotations:
        action |= Action.UPDATE_NODE_ANNOTATION
    if old.declared_features != new.declared_features:
        action |= Action.UPDATE_OTHER
    return action


_USUAL_START_SECONDS = 10  # After the binding. A later start changes when the pod's time limit ends.


def pod_actions(old: Pod, new: Pod) -> Action:
    """Empty for a change of conditions alone, so that berth's own status writes wake nobody."""
    action = NO_ACTION
    if old.labels != new.labels:
        action |= Action.UPDATE_POD_LABEL
    if old.requests is not new.requests and any(
        new.requests.get(resource, 0) < before for resource, before in old.requests.items()
    ):
        action |= Action.UPDATE_POD_SCALE_DOWN
    if old.tolerations != new.tolerations:
        action |= Action.UPDATE_POD_TOLERATION
    if old.scheduling_gates and not new.scheduling_gates:
        action |= Action.UPDATE_POD_SCHEDULING_GATES_ELIMINATED
    if old.resource_claim_statuses != new.resource_claim_statuses:
        action |= Action.UPDATE_POD_GENERATED_RESOURCE_CLAIM
    if new.terminating and not old.terminating:
        action |= Action.UPDATE_POD_TERMINATING
    if (old.annotations, old.requests, old.phase, old.controller, old.unreadable) != (
        new.annotations,
        new.requests,
        new.phase,
        new.controller,
        new.unreadable,
    ) or (not new.node_name and _spec(old.json) != _spec(new.json)):
        action |= Action.UPDATE_OTHER
    has_moved = new.started and abs(new.started - running_since(old)) > _USUAL_START_SECONDS
    if has_moved or old.active_deadline_seconds != new.active_deadline_seconds:
        action |= Action.UPDATE_OTHER
    return action


def object_actions(old: Object, new: Object) -> Action:
    """Empty if nothing that berth keeps of the object differs."""
    same = msgspec.structs.replace(old, resource_version=new.resource_version) == new
    return NO_ACTION if same else Action.UPDATE_OTHER


class _Spec(msgspec.Struct):
    spec: Raw = ABSENT


_decode_spec = msgspec.json.Decoder(_Spec).decode


def _spec(json: bytes) -> bytes:
    return bytes(_decode_spec(json).spec) if json else b""
