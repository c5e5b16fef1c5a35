"""The allocations that berth has chosen and the watch has not shown yet.

An assumed allocation stands for as long as either holds:

- the claim is unallocated and a pod that needs the allocation is reserved or being bound;
- it has been sent, and the watch has not moved past the version of the claim that the write named.
  After that the store shows the write, or the write can no longer succeed.

A claim for extended resources has no UID until PreBind creates it. Until then only the first applies.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.framework import PODS, Handle, Pod
from scheduler.framework.experimental import (
    Budget,
    Event,
    announce_freed_devices,
    current_budget,
    subscribe,
)
from scheduler.model.device_claims import RESOURCE_CLAIMS, Allocation, ResourceClaim, to_allocation
from scheduler.plugins.devices.tracker import DeviceTracker
from scheduler.plugins.devices.waiting_pods import WaitingPods


@dataclass(slots=True)
class AssumedAllocation:
    claim_uid: str
    allocation: Allocation
    document: dict[str, Any]
    sent_at: int | None = None
    """The latest revision on which a write of it may have succeeded, or may yet."""


class AssumeCache:
    def __init__(self, handle: Handle, tracker: DeviceTracker, waiting: WaitingPods) -> None:
        self._handle = handle
        self._tracker = tracker
        self._claims = handle.watch(RESOURCE_CLAIMS)
        self._assumed: dict[str, AssumedAllocation] = {}
        self._users: dict[str, set[str]] = {}
        self._claims_of: dict[str, list[str]] = {}
        self._name_of: dict[str, str] = {}
        self._waiting = waiting
        # A decision is known by its budget.
        self._trial_of: dict[str, Budget] = {}
        self._users_in_trial: Counter[Budget] = Counter()
        subscribe(handle, self._on_event, to=[RESOURCE_CLAIMS, PODS])

    def assumption(self, claim: ResourceClaim) -> AssumedAllocation | None:
        assumed = self._assumed.get(claim.key)
        return assumed if assumed and assumed.claim_uid == claim.uid else None

    def allocation(self, claim: ResourceClaim) -> Allocation | None:
        assumed = self.assumption(claim)
        return assumed.allocation if assumed else claim.allocation

    def users(self, claim: ResourceClaim) -> frozenset[str] | set[str]:
        """The UIDs of the pods that have reserved the claim in berth, and not yet in its status."""
        return self._users.get(claim.key) or frozenset()

    def consumers(self, claim: ResourceClaim) -> set[str]:
        """Those, and the UIDs in its status."""
        return {each.get("uid", "") for each in claim.reserved_for} | self.users(claim)

    def claims_of(self, uid: str) -> list[str]:
        """The keys of the claims that the pod is one of the `users` of."""
        return self._claims_of.get(uid, [])

    def name_of(self, uid: str) -> str:
        """Of one of the `users`."""
        return self._name_of[uid]

    def held_under(self, key: str) -> tuple[Allocation | None, set[str]]:
        """The allocation and the consumers of a claim that may exist only in memory."""
        if claim := self._claims.get(key):
            return self.allocation(claim), self.consumers(claim)
        assumed = self._assumed.get(key)
        return assumed.allocation if assumed else None, set(self._users.get(key, ()))

    @property
    def is_used_in_a_trial(self) -> bool:
        return bool(self._users_in_trial)

    def is_used_by_a_paused_gang(self) -> bool:
        """Whether another decision's trial holds claims. Nobody is woken when a trial gives them up."""
        return len(self._users_in_trial) > (current_budget(self._handle) in self._users_in_trial)

    def has_conflict(self, assumed: AssumedAllocation) -> bool:
        """Whether another scheduler has allocated one of its devices meanwhile."""
        return self._tracker.has_conflict(assumed.allocation)

    def assume(self, claim: ResourceClaim, document: dict[str, Any]) -> None:
        assumed = self._assumed[claim.key] = AssumedAllocation(claim.uid, to_allocation(document), document)
        self._tracker.hold(assumed.allocation)

    def add_user(self, pod: Pod, claims: list[ResourceClaim]) -> None:
        if self._handle.in_trial:
            self._trial_of[pod.uid] = budget = current_budget(self._handle)
            self._users_in_trial[budget] += 1
        else:
            self._waiting.remove(pod)
        self._name_of[pod.uid] = pod.name
        self._claims_of[pod.uid] = [claim.key for claim in claims]
        for claim in claims:
            self._users.setdefault(claim.key, set()).add(pod.uid)
            if not self._handle.in_trial:
                self._waiting.wake_for(claim.key)  # Others that share it need no devices of their own now.

    def move(self, in_memory: ResourceClaim, created: ResourceClaim, pod: Pod) -> bool:
        """Give a claim that has been created what was assumed for it. False if the pod has given that up."""
        if pod.uid not in self.users(in_memory):
            return False
        assumed = self._assumed[created.key] = self._assumed.pop(in_memory.key)
        assumed.claim_uid = created.uid
        self._users[created.key] = self._users.pop(in_memory.key)
        keys = self._claims_of[pod.uid]
        keys[keys.index(in_memory.key)] = created.key
        return True

    def remove_user(self, pod: Pod, *, wake: bool) -> None:
        """The pod's claims are written, or it has given them up."""
        if budget := self._trial_of.pop(pod.uid, None):
            self._users_in_trial -= Counter((budget,))
        self._name_of.pop(pod.uid, None)
        for key in self._claims_of.pop(pod.uid, ()):
            self._users[key].discard(pod.uid)
            if not self._users[key]:
                del self._users[key]
            self.forget_if_obsolete(key, wake=wake)
            if wake:
                self._waiting.wake_for(key)

    def forget_if_obsolete(self, key: str, *, wake: bool) -> None:
        """Forget the claim's assumed allocation, unless it still stands."""
        assumed, claim = self._assumed.get(key), self._claims.get(key)
        if assumed is None or (not assumed.claim_uid and key in self._users):
            return
        if claim is not None and claim.uid == assumed.claim_uid:
            in_doubt = assumed.sent_at is not None and claim.revision <= assumed.sent_at
            if in_doubt or (claim.allocation is None and key in self._users):
                return
        del self._assumed[key]
        self._release(assumed.allocation, wake=wake and (not claim or claim.allocation != assumed.allocation))

    def _release(self, allocation: Allocation, *, wake: bool) -> None:
        tracker, before = self._tracker, self._tracker.version
        tracker.release(allocation)
        if wake and tracker.version != before:
            reached = [tracker.rows_reached_by(each) for each in tracker.network_use_since(before)]
            rows = np.concatenate(((tracker.changed_at() > before).nonzero()[0], *reached))
            announce_freed_devices(self._handle, np.unique(rows))

    def _on_event(self, event: Event) -> None:
        resource, _, old, new = event
        if resource is RESOURCE_CLAIMS:
            before, after = old and old.allocation, new and new.allocation
            if after and after != before:
                self._tracker.hold(after)
            if before and after != before:
                self._release(before, wake=True)
            self.forget_if_obsolete((new or old).key, wake=True)
        elif new is None and resource is PODS and self._claims_of and not self._handle.pods.get(old.key):
            # Where PreBind does not run, as in a simulation, a pod uses its claims until it is gone.
            self.remove_user(old, wake=True)
