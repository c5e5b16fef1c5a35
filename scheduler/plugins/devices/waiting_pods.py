"""Waking the pods that wait for a claim.

A QueueingHint for claims would be asked about every waiting pod, several times for each pod that is placed.
"""

from collections.abc import Collection

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import PENDING_PODS, Event, subscribe
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.plugins.devices.extended_claims import owner_of


class WaitingPods:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._by_claim: dict[str, dict[str, Pod]] = {}
        self._claims_of: dict[str, Collection[str]] = {}
        subscribe(handle, self._on_event, to=[RESOURCE_CLAIMS, PENDING_PODS])

    def watch_claims(self, pod: Pod, keys: Collection[str]) -> None:
        """Wake the pod when one of these claims is created or changes."""
        self.remove(pod)
        self._claims_of[pod.uid] = keys
        for key in keys:
            self._by_claim.setdefault(key, {})[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        for key in self._claims_of.pop(pod.uid, ()):
            del self._by_claim[key][pod.uid]
            if not self._by_claim[key]:
                del self._by_claim[key]

    def wake_for(self, key: str) -> None:
        if pods := self._by_claim.get(key):
            self._handle.wake(pods.values())

    def _on_event(self, event: Event) -> None:
        resource, _, old, new = event
        # Of the deletions, only that of a leftover claim lets its pod go on.
        if resource is RESOURCE_CLAIMS and (new or owner_of(old)):
            self.wake_for((new or old).key)
        elif resource is PENDING_PODS and new is None:
            self.remove(old)
