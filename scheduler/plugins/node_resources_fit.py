"""NodeResourcesFit: a node must have room for the pod's requests, and is scored by how full it would be."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from scheduler.framework import (
    MAX_SCORE,
    NODES,
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Hint,
    Mask,
    Node,
    Nodes,
    Plugin,
    Pod,
    Status,
)
from scheduler.framework.experimental import (
    RESERVATIONS,
    Floats,
    IndexedHint,
    Ints,
    Purpose,
    Reads,
    Reservation,
    allocates_devices,
    declare_counted_resources,
    extended_resource_classes,
    held_against,
    node_table,
)
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.arithmetic import quotient, rounded
from scheduler.plugins.node_room import NodeRoom
from scheduler.plugins.resource_weights import CPU_AND_MEMORY, ResourceWeight, scored
from scheduler.plugins.scored_amounts import Amounts, with_devices

_TOO_MANY_PODS = Status.unschedulable("Too many pods")
_FEW_NODES = 32  # A larger reservation is taken to have given up enough for anybody.
_MAX_NAMED = 32  # Resources that one refusal names.
_EXACT_IN_FLOATS = 2**53 // MAX_SCORE


class ShapePoint(msgspec.Struct):
    utilization: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    score: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0


class RequestedToCapacityRatio(msgspec.Struct):
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("shape needs at least one point")
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the points of shape must rise in utilization")

    def curve(self) -> Ints:
        """The score for each whole percentage of utilization."""
        scores = np.full(MAX_SCORE + 1, self.shape[0].score * 10)
        for left, right in pairwise(self.shape):
            run, rise = right.utilization - left.utilization, (right.score - left.score) * 10
            scores[left.utilization : right.utilization] = left.score * 10 + quotient(
                rise * np.arange(run), run
            )
        scores[self.shape[-1].utilization :] = self.shape[-1].score * 10
        return scores


class ScoringStrategy(msgspec.Struct, rename="camel"):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] = ()
    requested_to_capacity_ratio: RequestedToCapacityRatio | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("the type RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class NodeResourcesFitArgs(msgspec.Struct, rename="camel"):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = msgspec.field(default_factory=ScoringStrategy)

    def __post_init__(self) -> None:
        for group in self.ignored_resource_groups:
            if "/" in group:
                raise ValueError(f"ignoredResourceGroups takes what precedes the slash, not {group!r}")


class NodeResourcesFit(Plugin):
    args: NodeResourcesFitArgs
    filter_reads = Reads.ROOM

    def setup(self) -> None:
        self._table = node_table(self.handle)
        self._device_classes = (
            extended_resource_classes(self.handle) if allocates_devices(self.handle) else {}
        )
        declare_counted_resources(self.handle, self._counts)
        self._node_room = NodeRoom(
            self._table, self._counts, self._device_classes, partial(held_against, self.handle)
        )
        strategy = self.args.scoring_strategy
        self._resources = strategy.resources or CPU_AND_MEMORY
        self._prefers_empty = strategy.type == "LeastAllocated"
        ratio = strategy.requested_to_capacity_ratio
        self._curve = ratio.curve() if ratio and strategy.type == "RequestedToCapacityRatio" else None

    def hints(self) -> list[Hint]:
        by_devices = [
            Hint(DEVICE_CLASSES, Action.ADD | Action.UPDATE, self._may_be_served_by_devices),
            Hint(RESOURCE_SLICES, Action.ADD, self._may_be_served_by_devices),
        ]
        freed = Action.DELETE | Action.UPDATE_POD_SCALE_DOWN
        return [
            *(by_devices if allocates_devices(self.handle) else []),
            IndexedHint(PODS, freed, self._made_room, same_node=True, room=self._room),
            IndexedHint(
                NODES, Action.ADD | Action.UPDATE_NODE_ALLOCATABLE, self._grew_enough, room=self._room
            ),
            IndexedHint(RESERVATIONS, Action.ALL, self._gave_up_room, _is_held, room=self._room_given_up),
            Hint(OWN_POD, Action.UPDATE_POD_SCALE_DOWN),
        ]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        yield nodes.free("pods") < 1, _TOO_MANY_PODS
        reasons = 0
        for resource, request in (wanted := iter(self._wanted(pod))):
            short = self._short_of(resource, request, nodes)
            if np.count_nonzero(short):
                unschedulable, unresolvable = _insufficient(resource)
                too_small = short & (nodes.allocatable(resource) < request)
                yield short & ~too_small, unschedulable
                yield too_small, unresolvable
                if (reasons := reasons + 1) == _MAX_NAMED:
                    yield from self._short_of_others(wanted, nodes)

    def _short_of(self, resource: str, request: int, nodes: Nodes) -> Mask:
        short: Mask = nodes.free(resource) < request
        if resource in self._device_classes:  # DynamicResources judges the nodes that offer none.
            short &= nodes.allocatable(resource) > 0
        return short

    def _short_of_others(
        self, wanted: Iterator[tuple[str, int]], nodes: Nodes
    ) -> Iterator[tuple[Mask, Status]]:
        """One reason for all the rest, since each reason takes memory for every node."""
        short, too_small = np.zeros((2, len(nodes)), np.bool_)
        for resource, request in wanted:
            lacking = self._short_of(resource, request, nodes)
            short |= lacking
            too_small |= lacking & (nodes.allocatable(resource) < request)
        yield from zip((short & ~too_small, too_small), _insufficient("other resources"), strict=True)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints:
        resources = scored(self._resources, pod.incoming_requests)
        if amounts := with_devices(self.handle, resources):
            return self._score(amounts, resources, nodes)
        return nodes.cached((self, resources), partial(self._score, self._table, resources), reads_pods=True)

    def _score(self, table: Amounts, resources: tuple[tuple[str, int, int], ...], nodes: Nodes) -> Ints:
        """The weighted mean over the resources that each node has."""
        total: Any = 0
        weights: Any = 0  # One number for all nodes, while they agree.
        for resource, weight, request in resources:
            allocatable = table.allocatable(resource)[nodes.rows]
            counted = True if table.all_offer(resource) else allocatable > 0
            score = self._percentage(table, resource, request, allocatable, nodes)
            if self._curve is not None:
                score = self._curve[score] * counted
                counted = score > 0
            total += score if weight == 1 else score * weight
            weights = weights + counted * weight
        if not resources:
            return np.zeros(len(nodes), np.int64)
        weights = max(weights, 1) if isinstance(weights, int) else np.maximum(weights, 1)
        return quotient(total, weights) if self._curve is None else rounded(total / weights)

    def _percentage(
        self, table: Amounts, resource: str, request: int, allocatable: Ints, nodes: Nodes
    ) -> Ints:
        """How much of each node would be left, for LeastAllocated, or else used. 0 if it has none."""
        largest = table.largest_allocatable.get(resource, 0)
        request = min(request, largest, INT64_MAX)
        left = allocatable - table.non_zero_requested(resource)[nodes.rows]
        np.maximum(left, request, out=left)
        left -= request
        part = left if self._prefers_empty else allocatable - left
        whole = allocatable if table.all_offer(resource) else np.maximum(allocatable, 1)
        if largest < _EXACT_IN_FLOATS:
            part *= MAX_SCORE
            return quotient(part, whole)
        exact: Ints = (part.astype(object) * MAX_SCORE // whole.astype(object)).astype(np.int64)
        return exact

    def _wanted(self, pod: Pod) -> list[tuple[str, int]]:
        wanted = [(resource, request) for resource, request in pod.requests.items() if request]
        if self.args.ignored_resources or self.args.ignored_resource_groups:
            return [(resource, request) for resource, request in wanted if not self._ignores(resource)]
        return wanted

    def _counts(self, resource: str) -> bool:
        return not self._ignores(resource)

    def _ignores(self, resource: str) -> bool:
        group, slash, _ = resource.partition("/")
        extended = bool(slash) and "kubernetes.io/" not in resource
        return extended and (
            resource in self.args.ignored_resources or group in self.args.ignored_resource_groups
        )

    def _made_room(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        return self._node_room.could_fit(pod, old.node_name)

    def _grew_enough(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return self._node_room.could_fit(pod, new.name)

    def _room(self, old: Any, new: Any, resource: str, priorities: Ints) -> Floats | float:
        return self._node_room.most(old.node_name if isinstance(old, Pod) else new.name, resource, priorities)

    def _gave_up_room(self, pod: Pod, old: Reservation, new: None) -> bool:
        return len(old.places) > _FEW_NODES or any(
            self._node_room.could_fit(pod, name) for name in old.places
        )

    def _room_given_up(self, old: Reservation, new: None, resource: str, priorities: Ints) -> Floats | float:
        if len(old.places) > _FEW_NODES:
            return np.inf
        most = np.zeros(len(priorities))
        for name in old.places:
            np.maximum(most, self._node_room.most(name, resource, priorities), out=most)
        return most

    def _may_be_served_by_devices(self, pod: Pod, old: object, new: object) -> bool:
        return any(resource in self._device_classes for resource in pod.requests)


def _is_held(old: Reservation, new: None) -> bool:
    return old.purpose is Purpose.STARVATION


@lru_cache(maxsize=256)
def _insufficient(resource: str) -> tuple[Status, Status]:
    message = f"Insufficient {resource}"
    return Status.unschedulable(message), Status.unresolvable(message)
