"""Which devices would come free if some pods were gone.

A claim is deallocated by kube-controller-manager, some time after the last pod that reserves it has gone.
A trial does that at once.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from scheduler.framework import PODS, Action, Handle, Pod
from scheduler.framework.experimental import (
    PENDING_PODS,
    Event,
    Trial,
    claims_by_consumer,
    current_budget,
    is_leaving,
    subscribe,
)
from scheduler.model.device_claims import RESOURCE_CLAIMS, Allocation, ResourceClaim
from scheduler.plugins.devices.assume_cache import AssumeCache
from scheduler.plugins.devices.tracker import DeviceTracker

_STEPS_TO_MOVE_A_CLAIM = 40


class Holders:
    def __init__(self, handle: Handle, tracker: DeviceTracker, assume_cache: AssumeCache) -> None:
        self._handle = handle
        self._tracker = tracker
        self._assume_cache = assume_cache
        self._claims = handle.watch(RESOURCE_CLAIMS)
        self._by_consumer = claims_by_consumer(handle)
        # Both are UIDs of pods, by the key of a claim that is still reserved for them.
        self._gone: dict[str, set[str]] = {}
        self._given_up: dict[str, set[str]] = {}
        # These two are empty outside a trial.
        self._evicted: set[str] = set()
        self._released: dict[str, Allocation] = {}
        subscribe(handle, self._on_event, to=[RESOURCE_CLAIMS, PODS, PENDING_PODS])

    def allocations_of(self, pod: Pod) -> list[Allocation]:
        held = (self._assume_cache.held_under(key)[0] for key in dict.fromkeys(self._keys_of(pod.uid)))
        return [allocation for allocation in held if allocation]

    # In a trial

    def release(self, trial: Trial, pods: Iterable[Pod], keep: Collection[str] = ()) -> None:
        uids = [pod.uid for pod in pods if pod.uid not in self._evicted]
        self._evicted.update(uids)
        trial.on_rollback(partial(self._evicted.difference_update, uids))
        for key in dict.fromkeys(key for uid in uids for key in self._keys_of(uid)):
            allocation, consumers = self._assume_cache.held_under(key)
            staying = consumers - self._evicted - self._gone.get(key, set())
            if not staying and key not in keep and key not in self._released:
                self._release(trial, key, allocation)

    def restore(self, trial: Trial, pod: Pod) -> None:
        if pod.uid not in self._evicted:
            return
        self._evicted.remove(pod.uid)
        trial.on_rollback(partial(self._evicted.add, pod.uid))
        for key in self._keys_of(pod.uid):
            if key in self._released:
                trial.on_rollback(partial(self._free, key, self._released[key]))
                self._take_back(key)

    def release_abandoned(self, trial: Trial, keep: Collection[str]) -> bool:
        before = len(self._released)
        for claim in filter(None, map(self._claims.get, self._gone)):
            if claim.key not in keep and claim.key not in self._released and self.is_being_freed(claim):
                self._release(trial, claim.key, self._assume_cache.allocation(claim))
        return len(self._released) > before

    def sharing_with(self, pods: Iterable[Pod]) -> Collection[Pod]:
        sharing: dict[str, Pod] = {}
        for claim in filter(
            None, map(self._claims.get, {key for pod in pods for key in self._keys_of(pod.uid)})
        ):
            if len(self._assume_cache.consumers(claim)) > 1:
                sharing |= {pod.uid: pod for pod in self._pods_of(claim)}
        return sharing.values()

    def _pods_of(self, claim: ResourceClaim) -> Iterator[Pod]:
        """Those of its consumers that are pods and still exist."""
        names = {each.get("uid", ""): each.get("name", "") for each in claim.reserved_for}
        names |= {uid: self._assume_cache.name_of(uid) for uid in self._assume_cache.users(claim)}
        for uid, name in names.items():
            if (pod := self._handle.pods.get(name, claim.namespace)) and pod.uid == uid:
                yield pod

    def _keys_of(self, uid: str) -> list[str]:
        return [*(claim.key for claim in self._by_consumer[uid]), *self._assume_cache.claims_of(uid)]

    def _release(self, trial: Trial, key: str, allocation: Allocation | None) -> None:
        if allocation:
            self._free(key, allocation)
            trial.on_rollback(partial(self._take_back, key))

    def _free(self, key: str, allocation: Allocation) -> None:
        self._released[key] = allocation
        self._tracker.release(allocation)
        current_budget(self._handle).spent += _STEPS_TO_MOVE_A_CLAIM

    def _take_back(self, key: str) -> None:
        self._tracker.hold(self._released.pop(key))
        current_budget(self._handle).spent += _STEPS_TO_MOVE_A_CLAIM

    # Claims on their way to being deallocated

    def is_being_freed(self, claim: ResourceClaim) -> bool:
        """Whether every pod that reserves the claim has gone or is leaving."""
        leaving = {pod.uid for pod in self._pods_of(claim) if is_leaving(self._handle, pod)}
        leaving |= self._gone.get(claim.key, set())
        return bool(leaving) and self._assume_cache.consumers(claim) <= leaving

    def note_given_up(self, pod: Pod, claims: Iterable[ResourceClaim]) -> None:
        """The pod still exists, but its binding was called off and these reservations are being undone."""
        for claim in claims:
            self._given_up.setdefault(claim.key, set()).add(pod.uid)
            self._review(claim.key)

    def _on_event(self, event: Event) -> None:
        if event.resource is RESOURCE_CLAIMS:
            self._review((event.new or event.old).key)
        elif self._claims and event.action in (Action.ADD, Action.DELETE):
            for claim in self._by_consumer[(event.new or event.old).uid]:
                self._review(claim.key)

    def _review(self, key: str) -> None:
        """Events come only outside trials, so a pod that is missing here is really gone."""
        self._gone.pop(key, None)
        claim, given_up = self._claims.get(key), self._given_up.pop(key, set())
        if claim is None:
            return
        listed = {each.get("uid", ""): each for each in claim.reserved_for if _is_pod(each)}
        if self._assume_cache.assumption(claim) is None:  # Else a write of the reservation may yet show.
            given_up &= listed.keys()
        gone = given_up - listed.keys()
        for uid, consumer in listed.items():
            pod = self._handle.pods.get(consumer.get("name", ""), claim.namespace)
            if pod is None or pod.uid != uid or (uid in given_up and not pod.node_name):
                gone.add(uid)
        if given_up:
            self._given_up[key] = given_up
        if gone:
            self._gone[key] = gone


def _is_pod(consumer: dict[str, str]) -> bool:
    return consumer.get("resource") == "pods" and not consumer.get("apiGroup")
