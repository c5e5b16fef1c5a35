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
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from scheduler.cache.reservation import total_demand
from scheduler.gangs.podgroups import PodGroup, task_of
from scheduler.gangs.topology.ranks import JOB_INDEX, index_of, role_of
from scheduler.gangs.topology.splits import SubGroupCount, SubGroups
from scheduler.gangs.topology.terms import NO_TERMS, Terms, terms_of
from scheduler.model.pod import Pod

K = TypeVar("K")

# The Jobs of one JobSet run one after another in one PodGroup, so they are one workload.
_JOBSET_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "jobset.sigs.k8s.io/jobset-uid",
    "jobset.sigs.k8s.io/restart-attempt",
)


@dataclass
class Successes:
    """Sums over the members that have done their part."""

    count: int = 0
    by_task: Counter[str] = field(default_factory=Counter)
    requests: Counter[str] = field(default_factory=Counter)

    def add(self, pod: Pod, sign: int) -> None:
        if has_succeeded(pod):
            self.count += sign
            self.by_task[task_of(pod)] += sign
            self.requests.update({name: sign * amount for name, amount in total_demand((pod,)).items()})


class _Present(NamedTuple):
    """All that the four signs read, beside the pod itself."""

    workloads: frozenset[Hashable]
    """Those of the live pods. None stands for pods without a controller."""
    others_are_enough: bool
    stretch: int
    unseen_came_first: bool
    """The third sign, for pods that had finished before berth looked."""
    group_created: float


class _Run(NamedTuple):
    """The finished pods of the present run. It is kept up to date until `present` changes."""

    present: _Present
    finished: dict[str, Pod]
    successes: Successes


class Roster:
    """No trial alters it. A live pod is one that has not finished and is not terminating."""

    def __init__(self) -> None:
        self.scheduler_names: Counter[str] = Counter()
        self.priorities: Counter[int] = Counter()
        self.native_groups: Counter[str] = Counter()
        """These three count the live pods. One that names no native PodGroup counts under the empty name."""
        self.live_by_role: Counter[str] = Counter()
        self.bound_by_role: Counter[str] = Counter()
        self.sizes: Counter[str] = Counter()
        """These three count the live pods of an operator's workload."""
        self.version = 0
        self.terms: Counter[tuple[Terms, str]] = Counter()
        """The live pods that ask for some topology, by what they ask and their role."""
        self.job_sizes: dict[str, int] = {}
        """By role, the most pods that one Job of a JobSet has been seen to have."""
        self._sub_groups: SubGroupCount | None = None
        self._live: dict[str, Pod] = {}
        self._live_workloads: Counter[Hashable] = Counter()
        self._finished: dict[str, Pod] = {}
        self._finished_workloads: Counter[Hashable] = Counter()
        self._successes = Successes()
        # A stretch lasts for as long as the group has live pods, and resumes if one of its workloads returns.
        self._stretch = 0
        self._stretch_workloads: set[Hashable] = set()
        self._first_created = math.inf
        self._finished_in: dict[str, int] = {}
        """By UID, the stretch of each pod that was seen to finish."""
        self._last_start: dict[Hashable, float] = {}
        """By workload, among the pods that were not."""
        self._run: _Run | None = None

    def __bool__(self) -> bool:
        return bool(self._live or self._finished)

    @property
    def live(self) -> Collection[Pod]:
        return self._live.values()

    @property
    def sample(self) -> Pod:
        """A live pod, if there is one."""
        return next(iter((self._live or self._finished).values()))

    @property
    def first_created(self) -> float:
        """When the group last came to have live pods."""
        return min(self._first_created, self.sample.created)

    @property
    def all_have_terms(self) -> bool:
        return self.terms.total() == len(self._live)

    @property
    def has_sub_groups(self) -> bool:
        return self._sub_groups is not None

    def sub_groups(self, policies: tuple[SubGroups, ...]) -> SubGroupCount:
        """Of the live pods."""
        if not self._live:
            return SubGroupCount(policies)
        if self._sub_groups is None or self._sub_groups.policies != policies:
            self._sub_groups = SubGroupCount(policies)
            for pod in self._live.values():
                self._sub_groups.count(pod, 1)
        return self._sub_groups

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
        else:
            workload = _workload(pod)
            self._last_start[workload] = max(self._last_start.get(workload, 0), pod.started or pod.created)
        self._count_finished(pod, 1)

    def drop_finished(self, uid: str) -> None:
        if pod := self._finished.pop(uid, None):
            self._count_finished(pod, -1)
            self._finished_in.pop(uid, None)
            if _workload(pod) not in self._finished_workloads:
                self._last_start.pop(_workload(pod), None)

    def _count_live(self, pod: Pod, sign: int) -> None:
        self._count_for_topology(pod, sign)
        _count(self.scheduler_names, pod.scheduler_name, sign)
        _count(self.priorities, pod.priority, sign)
        _count(self.native_groups, pod.scheduling_group, sign)
        _count(self._live_workloads, _workload(pod), sign)
        self.version += 1
        if pod.membership:
            _count(self.sizes, pod.membership.size, sign)
            _count(self.live_by_role, pod.membership.role, sign)
            if pod.node_name:
                _count(self.bound_by_role, pod.membership.role, sign)

    def _count_for_topology(self, pod: Pod, sign: int) -> None:
        if (terms := terms_of(pod)) is not NO_TERMS:
            _count(self.terms, (terms, role_of(pod)), sign)
        if self._sub_groups:
            self._sub_groups.count(pod, sign)
        if JOB_INDEX in pod.labels and (index := index_of(pod)) is not None:
            role = role_of(pod)
            self.job_sizes[role] = max(self.job_sizes.get(role, 0), index + 1)

    def _count_finished(self, pod: Pod, sign: int) -> None:
        _count(self._finished_workloads, _workload(pod), sign)
        self.version += 1
        self._successes.add(pod, sign)
        if self._run is not None:
            self._count_in_run(self._run, pod, sign)

    # The present run

    def finished(self, group: PodGroup) -> Collection[Pod]:
        """Without those of an earlier run, once the next run has pods."""
        run = self._present_run(group)
        return (run.finished if run else self._finished).values()

    def successes(self, group: PodGroup) -> Successes:
        run = self._present_run(group)
        return run.successes if run else self._successes

    def _present_run(self, group: PodGroup) -> _Run | None:
        """None if no finished pod could be an earlier run's."""
        if not (self._live and self._finished):
            return None
        others = [
            each for each in self._finished_workloads if each is None or each not in self._live_workloads
        ]
        if not others:
            return None
        are_enough = sum(self._finished_workloads[each] for each in others) >= group.rules.min_member
        last_start = max(self._last_start.get(each, 0) for each in others)
        # Timestamps are whole seconds, so equal ones tell nothing, and then the number decides.
        came_first = last_start < self._first_created or (last_start == self._first_created and are_enough)
        present = _Present(
            frozenset(self._live_workloads), are_enough, self._stretch, came_first, group.created
        )
        if self._run is None or self._run.present != present:
            self._run = _Run(present, {}, Successes())
            for pod in self._finished.values():
                self._count_in_run(self._run, pod, 1)
        return self._run

    def _count_in_run(self, run: _Run, pod: Pod, sign: int) -> None:
        if self._is_of_earlier_run(pod, run.present):
            return
        run.successes.add(pod, sign)
        if sign > 0:
            run.finished[pod.uid] = pod
        else:
            del run.finished[pod.uid]

    def _is_of_earlier_run(self, pod: Pod, present: _Present) -> bool:
        workload, stretch = _workload(pod), self._finished_in.get(pod.uid)
        if workload is not None and workload in present.workloads:
            return False
        signs = (
            workload is not None and None not in present.workloads,
            present.others_are_enough,
            present.unseen_came_first if stretch is None else stretch != present.stretch,
            pod.started is not None and pod.started < present.group_created,
        )
        return sum(signs) >= 2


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
