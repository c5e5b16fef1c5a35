"""The pods that were let into reserved room because they would end in time."""

import math
from functools import partial
from typing import NamedTuple

from scheduler.cache.reservation import Purpose
from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import ref_of_one
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.line.time_limits import Limit, TimeLimits


class _Promise(NamedTuple):
    key: str
    owner: GroupRef
    """Of the reservation."""
    limit: Limit
    """As it was then. A user can edit the annotation."""
    group: GroupRef | None


def job_refs(pod: Pod) -> tuple[GroupRef, ...]:
    """A pod waits with its gang, or by itself if it has none or that has its minimum."""
    group = group_of(pod)
    return (ref_of_one(pod),) if group is None else (group, ref_of_one(pod))


class Backfilled:
    """It lives in memory alone. After a restart, berth evicts none of the pods that it had backfilled."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._limits = shared.get(TimeLimits)
        self._promises: dict[str, _Promise] = {}
        self.total = 0
        """Since the process started."""
        self._by_owner: dict[GroupRef, dict[str, partial[None]]] = {}

    def add(self, pod: Pod, owner: GroupRef, waiting: Pod) -> None:
        """`waiting` is woken if the pod overruns."""
        self.total += pod.uid not in self._promises
        self.drop(pod.uid)
        self._promises[pod.uid] = _Promise(pod.key, owner, self._limits.of(pod), group_of(pod))
        check = self._by_owner.setdefault(owner, {})[pod.uid] = partial(self._check, pod.uid, waiting)
        self._shared.waker.call_at(self._limits.runs_until(pod), check)

    def check_again(self, pod: Pod) -> None:
        """Its start or its limit may have changed."""
        if promise := self._promises.get(pod.uid):
            self._shared.waker.call_at(self._runs_until(pod), self._by_owner[promise.owner][pod.uid])

    def _runs_until(self, pod: Pod) -> float:
        promise = self._promises.get(pod.uid)
        return min(self._limits.runs_until(pod), self._limits.runs_until(pod, promise and promise.limit))

    def drop(self, uid: str) -> None:
        if promise := self._promises.pop(uid, None):
            self._shared.waker.cancel(self._by_owner[promise.owner].pop(uid))
            if not self._by_owner[promise.owner]:
                del self._by_owner[promise.owner]

    def drop_those_of(self, owner: Pod) -> None:
        for uid in self._promised_to(owner):
            self.drop(uid)

    def _promised_to(self, owner: Pod) -> list[str]:
        return (
            [uid for ref in job_refs(owner) for uid in self._by_owner.get(ref, ())] if self._promises else []
        )

    def __bool__(self) -> bool:
        return bool(self._promises)

    def gone_by(self, pod: Pod) -> float:
        """For any placed pod. One that can be evicted for overrunning is never overdue."""
        end, promise = self._limits.gone_by(pod), self._promises.get(pod.uid)
        if promise and self._shared.cache.reservations.get(Purpose.STARVATION, promise.owner):
            return max(min(end, self._runs_until(pod) + pod.grace_seconds), self._shared.clock.now())
        return end

    def overrunning(self, owner: Pod) -> list[Pod]:
        pods = (self._shared.cache.pods.get(self._promises[uid].key) for uid in self._promised_to(owner))
        return [pod for pod in pods if pod and self._runs_until(pod) <= self._shared.clock.now()]

    def must_make_way(self, preemptor: Pod, victim: Pod) -> bool:
        """A gang was backfilled as a whole, even if only some of its members are in the reserved room."""
        if not self._promises or self._runs_until(victim) > self._shared.clock.now():
            return False
        promised, group = self._promised_to(preemptor), group_of(victim)
        return any(uid == victim.uid or (group and self._promises[uid].group == group) for uid in promised)

    def _check(self, uid: str, waiting: Pod) -> None:
        """Its limit counts from its start, which came later than its placement."""
        promise = self._promises[uid]
        if pod := self._shared.cache.pods.get(promise.key):
            if (end := self._runs_until(pod)) <= self._shared.clock.now():
                self._shared.waker.wake("", [waiting], from_user=False)
            elif end < math.inf:
                self._shared.waker.call_at(end, self._by_owner[promise.owner][uid])
