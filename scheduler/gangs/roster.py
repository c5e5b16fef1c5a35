"""The pods of one PodGroup over time: what the live ones have in common, and which finished ones count.

A PodGroup may outlive one run of its workload, and the finished pods of an earlier run must not count towards
the next run's minimum. No API marks a run, and each sign of one also occurs within a single run. So a
finished pod whose workload has no live pod is of an earlier run if it shows two of these four signs:

1. It has a controller, and every live pod has another.
2. There are enough such pods to have made up the gang by themselves.
3. The group has been without live pods since it finished.
4. It started before the PodGroup was created.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable
from typing import NamedTuple, TypeVar

from scheduler.gangs.podgroups import PodGroup
from scheduler.model.pod import Pod

K = TypeVar("K")

# The Jobs of one JobSet run one after another in one PodGroup, so they are one workload.
_JOBSET_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "jobset.sigs.k8s.io/jobset-uid",
    "jobset.sigs.k8s.io/restart-attempt",
)


class _Earlier(NamedTuple):
    uids: frozenset[str]
    successes: int


_NONE_EARLIER = _Earlier(frozenset(), 0)


class Roster:
    """No trial alters it. A live pod is one that has not finished and is not terminating."""

    def __init__(self) -> None:
        self.scheduler_names: Counter[str] = Counter()
        self.priorities: Counter[int] = Counter()
        self.native_groups: Counter[str] = Counter()
        """These three count the live pods. One that names no native PodGroup counts under the empty name."""
        self._live: dict[str, Pod] = {}
        self._live_workloads: Counter[Hashable] = Counter()
        self._finished: dict[str, Pod] = {}
        self._finished_workloads: Counter[Hashable] = Counter()
        self._successes = 0
        # A stretch lasts for as long as the group has live pods, and resumes if one of its workloads returns.
        self._stretch = 0
        self._stretch_workloads: set[Hashable] = set()
        self._first_created = math.inf
        self._finished_in: dict[str, int] = {}
        """By UID, the stretch of each pod that was seen to finish."""
        self._verdict: tuple[Hashable, _Earlier] | None = None

    def __bool__(self) -> bool:
        return bool(self._live or self._finished)

    # Changes

    def put_live(self, pod: Pod) -> None:
        workload = _workload(pod)
        if not self._live and workload not in self._stretch_workloads:
            self._stretch += 1
            self._stretch_workloads, self._first_created = set(), math.inf
        if workload is not None:
            self._stretch_workloads.add(workload)
        self._first_created = min(self._first_created, pod.created)
        self.drop_live(pod.uid)
        self._live[pod.uid] = pod
        self._count_live(pod, 1)

    def drop_live(self, uid: str) -> None:
        if pod := self._live.pop(uid, None):
            self._count_live(pod, -1)

    def put_finished(self, pod: Pod, *, just_now: bool) -> None:
        self._finished[pod.uid] = pod
        if just_now:
            self._finished_in[pod.uid] = self._stretch
        self._count_finished(pod, 1)

    def drop_finished(self, uid: str) -> None:
        self._finished_in.pop(uid, None)
        if pod := self._finished.pop(uid, None):
            self._count_finished(pod, -1)

    def _count_live(self, pod: Pod, sign: int) -> None:
        _count(self.scheduler_names, pod.scheduler_name, sign)
        _count(self.priorities, pod.priority, sign)
        _count(self.native_groups, pod.scheduling_group, sign)
        _count(self._live_workloads, _workload(pod), sign)

    def _count_finished(self, pod: Pod, sign: int) -> None:
        _count(self._finished_workloads, _workload(pod), sign)
        self._successes += sign * has_succeeded(pod)
        if not self._is_live(_workload(pod)):
            self._verdict = None

    # The present run

    def finished(self, group: PodGroup) -> Collection[Pod]:
        """Without those of an earlier run, once the next run has pods."""
        if earlier := self._earlier(group).uids:
            return [pod for uid, pod in self._finished.items() if uid not in earlier]
        return self._finished.values()

    def successes(self, group: PodGroup) -> int:
        return self._successes - self._earlier(group).successes

    def _is_live(self, workload: Hashable) -> bool:
        return workload is not None and workload in self._live_workloads

    def _earlier(self, group: PodGroup) -> _Earlier:
        if not self._live or all(map(self._is_live, self._finished_workloads)):
            self._verdict = None
            return _NONE_EARLIER
        workloads = frozenset(self._live_workloads)
        facts = group.created, group.rules.min_member, self._stretch, self._first_created, workloads
        if self._verdict is None or self._verdict[0] != facts:
            pods = self._of_earlier_runs(group)
            self._verdict = facts, _Earlier(frozenset(pod.uid for pod in pods), sum(map(has_succeeded, pods)))
        return self._verdict[1]

    def _of_earlier_runs(self, group: PodGroup) -> list[Pod]:
        others = [pod for pod in self._finished.values() if not self._is_live(_workload(pod))]
        are_enough = len(others) >= group.rules.min_member
        # For pods that finished before berth looked, only timestamps are left. Theirs are whole seconds.
        last_start = max(pod.started or pod.created for pod in others)
        came_first = last_start < self._first_created or (last_start == self._first_created and are_enough)

        def signs(pod: Pod) -> tuple[bool, ...]:
            stretch = self._finished_in.get(pod.uid)
            return (
                _workload(pod) is not None and None not in self._live_workloads,
                are_enough,
                came_first if stretch is None else stretch != self._stretch,
                pod.started is not None and pod.started < group.created,
            )

        return [pod for pod in others if sum(signs(pod)) >= 2]


def has_succeeded(pod: Pod) -> bool:
    """Whether it has done its part. A pod that exits with 0 because it was told to stop has not."""
    return pod.phase == "Succeeded" and not (pod.disrupted or pod.terminating)


def _workload(pod: Pod) -> Hashable | None:
    if _JOBSET_LABELS[0] in pod.labels:
        return tuple(map(pod.labels.get, _JOBSET_LABELS))
    return pod.controller.uid if pod.controller else None


def _count(counter: Counter[K], key: K, sign: int) -> None:
    counter[key] += sign
    if not counter[key]:
        del counter[key]
