"""CapacityScheduling: a namespace never exceeds its ElasticQuota's `max`, and can reclaim its `min`."""

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from typing import Any

from scheduler.cache.events import FREED_DEVICES, RESERVATIONS, FreedDevices
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.framework import (
    NODES,
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Diagnosis,
    Hint,
    Node,
    Plugin,
    Pod,
    Preemption,
    PreemptionContext,
    Status,
    Victims,
)
from scheduler.framework.devices import claim_keys
from scheduler.framework.hints import IndexedHint
from scheduler.gangs.podgroups import group_of
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.model.quota import ELASTIC_QUOTAS, QUOTA_EXCEEDED, ElasticQuota, format_amount
from scheduler.preemption.evaluator import evaluator_of
from scheduler.preemption.rules import VictimRule
from scheduler.runtime.reserved_nodes import reserved_for
from scheduler.teams.devices import allocation_differs, by_class
from scheduler.teams.quotas import SYSTEM_CRITICAL, Quotas, governed_by
from scheduler.teams.reclaim import Reclaim
from scheduler.teams.status import QuotaStatus
from scheduler.teams.victim_rule import MinimumCheck

_NOT_NOW = Status.unschedulable("")  # It adds nothing to the refusal, and has this plugin's hints asked.
_FREED = Action.DELETE | Action.UPDATE_POD_SCALE_DOWN
# These name the hints of a pod that has found nothing to reclaim, that may not reclaim yet, and that asks for
# nothing which its minimum covers.
_MAY_RECLAIM = "may-reclaim"
_ABOVE_MINIMUM = "above-minimum"
_NO_MINIMUM = "no-minimum"


class CapacityScheduling(Plugin):
    def setup(self) -> None:
        handle, shared = self.handle, self.handle._shared
        self._cache = shared.cache
        self._status = None
        if shared.find(Quotas) is None:  # One profile writes the status for all.
            self._status = QuotaStatus(handle, shared.instance(Quotas, lambda: Quotas(handle)))
        self._quotas = shared.instance(Quotas, lambda: Quotas(handle))
        self._reclaim = Reclaim(handle, self._quotas)
        self._cache.reservations.rank_rules.append(self._is_owed_ahead_of)
        # Whether a victim may go changes with any quota, and with what any namespace that has one uses.
        new_limits = Hint(ELASTIC_QUOTAS, Action.ALL, lambda pod, old, new: _limits_differ(old, new))
        any_use = [
            new_limits,
            IndexedHint(PODS, Action.ADD | Action.UPDATE_OTHER, _in_another_namespace, self._borrows_more),
        ]
        reclaimable = Hint(PODS, _FREED | Action.UPDATE_POD_TERMINATING, self._may_leave_only_borrowers)
        more_to_be_had = [
            Hint(FREED_DEVICES, Action.ALL, self._frees_devices_beside_borrowers),
            Hint(NODES, Action.UPDATE_NODE_ALLOCATABLE),
        ]
        evaluator_of(shared).rules += [
            VictimRule("quota-minimums", self._minimums_against, any_use, handle.profile),
            VictimRule(
                _MAY_RECLAIM, lambda pod: None, [*any_use, reclaimable, *more_to_be_had], handle.profile
            ),
            VictimRule(_NO_MINIMUM, lambda pod: None, [new_limits, Hint(DEVICE_CLASSES)], handle.profile),
            VictimRule(
                _ABOVE_MINIMUM, lambda pod: None, self._hints_for(self._room_in_minimum), handle.profile
            ),
        ]

    async def run(self) -> None:
        if self._status:
            await self._status.run()

    def hints(self) -> list[Hint]:
        device_plugin = Hint(
            NODES, Action.ADD | Action.UPDATE_NODE_ALLOCATABLE, self._offers_in_place_of_devices
        )
        return [*self._hints_for(self._room_in_maximum), device_plugin]

    def _hints_for(self, room: Callable[[Pod, object, str, object], float]) -> list[Hint]:
        """What changes the pod's own standing: under the maximum, or within the minimum."""
        return [
            Hint(
                ELASTIC_QUOTAS,
                Action.ALL,
                lambda pod, old, new: _in_namespace(pod, old, new) and _limits_differ(old, new),
            ),
            IndexedHint(PODS, _FREED, _in_namespace, same_namespace=True, room=room),
            IndexedHint(RESERVATIONS, Action.ALL, _in_namespace, _is_of_min_resources, same_namespace=True),
            IndexedHint(
                RESOURCE_CLAIMS, Action.ALL, self._claim_matters, allocation_differs, same_namespace=True
            ),
            Hint(DEVICE_CLASSES, Action.ALL),
            Hint(OWN_POD, Action.UPDATE_POD_SCALE_DOWN),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | Set[str] | None:
        quotas = self._quotas.of(pod.namespace)
        for quota in quotas:
            if quota.unreadable:
                message = f'ElasticQuota "{quota.key}" is not valid: {quota.unreadable}'
                return Status.unresolvable(message, reason="SchedulerError")
        for quota, short in self._quotas.over_max(pod) if quotas else ():
            if names := self._nodes_with_device_plugins(pod):
                return names
            limits = ", ".join(f"{name} {format_amount(name, quota.max[name])}" for name in sorted(short))
            message = (
                f'ElasticQuota "{quota.key}" would be exceeded (max: {limits}{self._reserved_note(pod)})'
            )
            return Status.unresolvable(message, reason=QUOTA_EXCEEDED)
        return None

    def _served_by_devices(self, pod: Pod) -> list[str]:
        devices = self.handle._shared.devices_for(pod)
        return [name for name, n in pod.requests.items() if n and name in devices.classes] if devices else []

    def _nodes_with_device_plugins(self, pod: Pod) -> Set[str]:
        """Where the pod can still go if only the maximum of its extended resources' classes is used up."""
        resources = self._served_by_devices(pod)
        if not resources or self._quotas.over_max(pod, by_device_plugins=True):
            return frozenset()
        nodes = self._cache.table.all()
        for resource in resources:
            nodes = nodes[nodes.allocatable(resource) > 0]
        return frozenset(node.name for node in nodes)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status | None:
        if not self._quotas.of(pod.namespace):
            diagnosis.implicate(frozenset((_NO_MINIMUM,)))
            return None
        if diagnosis.reason == QUOTA_EXCEEDED:
            return Preemption({})
        owed = self._quotas.entitlement(pod)
        if not owed:
            governed = governed_by(self._quotas.minimum(pod.namespace), self._quotas.held_by((pod,)))
            diagnosis.implicate(frozenset((_ABOVE_MINIMUM if governed or group_of(pod) else _NO_MINIMUM,)))
            return None
        diagnosis.implicate(frozenset((_MAY_RECLAIM,)))
        self._reclaim.begin(pod, owed)
        result = self._reclaim.preempt(PreemptionContext(None, self.handle.log), state, pod, diagnosis)
        if isinstance(result, Preemption):
            return result if result.candidates else replace(result, message="")
        # A pod that is not eligible has victims on their way out, and keeps its nomination.
        if result.is_rejection and pod.may_preempt and (node_name := self._cache.nominated_node(pod)):
            return Preemption({node_name: Victims(())})
        return _NOT_NOW if result.is_rejection else result

    def _reserved_note(self, pod: Pod) -> str:
        for reservation in self._cache.reservations.in_namespace(pod.namespace):
            if reservation.purpose is Purpose.MIN_RESOURCES and reservation.owner != group_of(pod):
                return f"; some is {reserved_for(reservation, pod)}"
        return ""

    def _minimums_against(self, pod: Pod) -> MinimumCheck | None:
        if not self._quotas.store or pod.priority >= SYSTEM_CRITICAL:
            return None
        return MinimumCheck(self._cache, self._quotas, pod, lambda priority: True)

    def _is_owed_ahead_of(self, pod: Pod, reservation: Reservation) -> bool:
        """A gang that would borrow cannot keep room from a pod that stays within its own minimum."""
        if pod.scheduler_name != self.handle.profile or reservation.purpose is Purpose.PLACEMENT:
            return False
        return bool(
            self._quotas.of(pod.namespace) and self._quotas.entitlement(pod)
        ) and not self._quotas.is_owed(reservation)

    # Hints

    def _room_in_maximum(self, old: Pod, new: object, resource: str, priorities: object) -> float:
        rooms = (self._room_in(each.max, old.namespace, resource) for each in self._quotas.of(old.namespace))
        return min(rooms, default=math.inf)

    def _room_in_minimum(self, old: Pod, new: object, resource: str, priorities: object) -> float:
        return self._room_in(self._quotas.minimum(old.namespace), old.namespace, resource)

    def _room_in(self, limits: Mapping[str, int], namespace: str, resource: str) -> float:
        listed = (name for name in self._quotas.names_of(resource) if name in limits)
        return min((limits[name] - self._quotas.used(namespace)[name] for name in listed), default=math.inf)

    def _borrows_more(self, old: Pod | None, new: Pod) -> bool:
        namespace = new.namespace
        if not self._quotas.of(namespace) or (old and old.requests == new.requests):
            return False
        return bool(self._quotas.borrows(namespace) or self._cache.reservations.in_namespace(namespace))

    def _may_leave_only_borrowers(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        """A departure may leave nothing but borrowed pods in the way on its node."""
        return self._has_other_teams(old.node_name, pod)

    def _frees_devices_beside_borrowers(self, pod: Pod, old: FreedDevices, new: None) -> bool:
        if self.handle._shared.devices_for(pod) is None:
            return False
        info = self._cache.table.by_row[old.rows[0]] if len(old.rows) == 1 else None
        return info is None or self._has_other_teams(info.name, pod)

    def _has_other_teams(self, node_name: str, pod: Pod) -> bool:
        others = self._cache.pods_on(node_name).values()
        return any(each.namespace != pod.namespace and self._quotas.of(each.namespace) for each in others)

    def _offers_in_place_of_devices(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return any(new.allocatable.get(resource) for resource in self._served_by_devices(pod))

    def _claim_matters(self, pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
        """Another pod's claim helps only if it is counted, and now counts for less."""
        claim = new or old
        if claim is None or claim.namespace != pod.namespace:
            return False
        if pod.resource_claims and claim.key in claim_keys(pod):
            return True
        is_counted = old is not None and self._quotas.counts_claim(old)
        return is_counted and (new is None or bool(old and by_class(old) - by_class(new)))


def _in_namespace(pod: Pod, old: Any, new: Any) -> bool:
    return bool((old or new).namespace == pod.namespace)


def _limits_differ(old: ElasticQuota | None, new: ElasticQuota | None) -> bool:
    return not (old and new) or (old.min, old.max, old.unreadable) != (new.min, new.max, new.unreadable)


def _is_of_min_resources(old: Reservation, new: None) -> bool:
    """A paused gang's reservation counts too, but the pods that it keeps out have a hint for it."""
    return old.purpose is Purpose.MIN_RESOURCES


def _in_another_namespace(pod: Pod, old: Any, new: Any) -> bool:
    return not _in_namespace(pod, old, new)
