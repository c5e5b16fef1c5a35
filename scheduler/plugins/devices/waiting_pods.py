"""Waking the pods that wait for a claim or for devices.

A QueueingHint for claims would be asked about every waiting pod, several times for each pod that is
placed. And no event tells when an allocation that was only assumed is given up.
"""

from collections.abc import Collection

from scheduler.framework import Handle, Pod
from scheduler.framework.experimental import PENDING_PODS, Event, subscribe
from scheduler.model.device_claims import RESOURCE_CLAIMS


class WaitingPods:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._by_claim: dict[str, dict[str, Pod]] = {}
        self._claims_of: dict[str, Collection[str]] = {}
        self._rejected: dict[str, Pod] = {}
        subscribe(handle, self._on_event)

    def watch_claims(self, pod: Pod, keys: Collection[str]) -> None:
        """Wake the pod when one of these claims is created or changes."""
        self._unwatch(pod)
        self._claims_of[pod.uid] = keys
        for key in keys:
            self._by_claim.setdefault(key, {})[pod.uid] = pod

    def note_rejection(self, pod: Pod) -> None:
        """Wake the pod when some other pod gives up a device or a claim."""
        self._rejected[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        self._unwatch(pod)
        self._rejected.pop(pod.uid, None)

    def wake_rejected(self) -> None:
        pods, self._rejected = self._rejected, {}
        if pods:
            self._handle.wake(pods.values())

    def _unwatch(self, pod: Pod) -> None:
        for key in self._claims_of.pop(pod.uid, ()):
            del self._by_claim[key][pod.uid]
            if not self._by_claim[key]:
                del self._by_claim[key]

    def _on_event(self, event: Event) -> None:
        resource, _, old, new = event
        if resource is RESOURCE_CLAIMS:
            if old and old.allocation and (new is None or new.allocation != old.allocation):
                self.wake_rejected()
            if new and (pods := self._by_claim.get(new.key)):
                self._handle.wake(pods.values())
        elif resource is PENDING_PODS and new is None:
            self.remove(old)
