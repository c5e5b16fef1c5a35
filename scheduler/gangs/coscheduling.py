"""Coscheduling: the members of a PodGroup are placed together or not at all.

The core makes the joint decision. Enabling this plugin turns that on for a profile. Its own extension points
keep a pod waiting for its PodGroup, and keep a gang inside its topology domain.
"""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import (
    MAX_SCORE,
    NODES,
    OWN_POD,
    Action,
    CycleState,
    Hint,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Status,
)
from scheduler.framework.filters import Reads
from scheduler.gangs import room
from scheduler.gangs.conditions import GroupConditions
from scheduler.gangs.gang import INCOMPLETE, PLUGIN, GangTrial
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.job_gate import JobGate
from scheduler.gangs.jobs import JOBSET
from scheduler.gangs.late_members import where_followers_fit
from scheduler.gangs.operators.groups import WorkloadGroups
from scheduler.gangs.podgroups import Api, GroupRef, PodGroup, group_of, groups_of, task_of
from scheduler.gangs.settings import CoschedulingArgs
from scheduler.gangs.status import GroupStatus
from scheduler.gangs.topology.closeness import Closeness, Required, why_not_alone
from scheduler.gangs.topology.objects import NETWORK_RESOURCES

_NO_ROOM_TO_FOLLOW = Status.unresolvable("node(s) were in a domain with no room for the rest of the Job")


class _LeaderRows(NamedTuple):
    """For each row of the node table, whether a leader's followers would fit its domain."""

    free: Mask
    possible: Mask
    """If they preempt."""


class Coscheduling(Plugin):
    args: CoschedulingArgs
    filter_reads = Reads.NODE  # PreFilter settles the domain.

    def setup(self) -> None:
        shared = self.handle._shared
        self._gangs = shared.get(Gangs)
        self._gangs.enable(self.handle, self.args)
        self._members = self._gangs.members
        self._closeness = Closeness(self._members)
        self._jobs = JobGate(self.handle)
        self._workloads = self._members.workloads
        if (self.handle.profile, "preFilter", PLUGIN) in shared.enabled:
            self._workloads.automatic[self.handle.profile] = self.args.automatic_gangs
        self._tasks: list[GroupStatus | GroupConditions | WorkloadGroups] = []
        if shared.find(GroupStatus) is None:  # One profile runs these for all.
            status = shared.instance(
                GroupStatus, lambda: GroupStatus(self.handle, self._members, self.args.enqueue_volcano_groups)
            )
            self._tasks = [status, GroupConditions(self.handle, self._members), self._workloads]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._jobs.run())
            for each in self._tasks:
                tasks.create_task(each.run())

    def hints(self) -> list[Hint]:
        # A change to a PodGroup or to another member needs no hint, since `Gangs` wakes the members itself.
        return [
            Hint(NODES, Action.ADD | Action.DELETE | Action.UPDATE_NODE_LABEL, self._has_topology),
            Hint(OWN_POD, Action.UPDATE_POD_LABEL | Action.UPDATE_OTHER),
            self._jobs.hint,
            *(Hint(resource, Action.ALL, self._asks_for_topology) for resource in NETWORK_RESOURCES),
        ]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        refs, trial = groups_of(pod), state.read(GangTrial, None)
        if self._may_be_of_gang_job(refs) and (status := self._jobs.check(pod)):
            return status
        if not refs:
            return why_not_alone(pod) or Status.skip()
        domains: list[Required] = []
        for ref in refs:
            group = self._members.group(ref)
            if group is None and ref.api is Api.WORKLOAD:
                return self._workloads.why_wait(ref) or why_not_alone(pod) or Status.skip()
            if group is None:
                return Status.unresolvable(f'waiting for PodGroup "{ref}" to be created', reason=INCOMPLETE)
            if problem := group.rules.unsupported or self._two_gangs(refs[0], group):
                return Status.unresolvable(f"{ref.title}: {problem}", reason="SchedulerError")
            rules, is_own = group.rules, ref == refs[0]
            if is_own and trial is None and (missing := self._missing(ref, group, pod)):
                message = f"{ref.title} is missing {missing} of its {rules.min_member} members"
                return Status.unresolvable(message, reason=INCOMPLETE)
            if topology := rules.topology:
                if problem := topology.problem_with(pod):
                    return Status.unresolvable(f"{ref.title}: {problem}", reason="SchedulerError")
                domains += self._closeness.required(ref, topology, pod, trial if is_own else None)
            if rules.late and (rows := self._rows_for_leader(pod, group)):
                state.write(_LeaderRows, rows)
        if not domains and not state.read(_LeaderRows, None):
            return Status.skip()
        state.write(self, domains)
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        yield from self._closeness.verdicts(state.read(self, ()), nodes)
        if rows := state.read(_LeaderRows, None):
            yield ~rows.possible[nodes.rows], _NO_ROOM_TO_FOLLOW

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        """Members beyond the minimum, and those of a gang that fits no one domain, still keep close."""
        if rows := state.read(_LeaderRows, None):
            return np.where(rows.free[nodes.rows], MAX_SCORE, 0)
        ref = group_of(pod)
        group = self._members.group(ref) if ref else None
        if ref is None or group is None or not group.rules.topology:
            return None
        return self._closeness.scores(ref, group.rules.topology, pod, state.read(GangTrial, None), nodes)

    def _may_be_of_gang_job(self, refs: tuple[GroupRef, ...]) -> bool:
        """Whether the controller may yet put the pod into a PodGroup of its Job."""
        if not refs or refs[0].api is Api.NATIVE:
            return True
        return refs[0].api is Api.WORKLOAD and not (refs[0].kind == JOBSET and self._members.group(refs[0]))

    def _rows_for_leader(self, pod: Pod, group: PodGroup) -> _LeaderRows | None:
        """None unless the operator will pin further pods to the domain that this one takes."""
        late = next((e for e in group.rules.late if e.domain_key and e.leader_role == task_of(pod)), None)
        if late is None or late.domain_key in group.rules.topology.required:
            return None  # The gang's own topology sees to that.
        shared, placed = self.handle._shared, self._members.placed(group.ref)
        table, counted = shared.cache.table, partial(room.counted, shared, pod)
        nodes = room.open_nodes(shared).respecting(shared.cache.reservations.respected_by(pod))
        views = nodes, room.within_reach(shared, nodes, pod)
        return _LeaderRows(*(where_followers_fit(table, each, pod, late, placed, counted) for each in views))

    def _missing(self, ref: GroupRef, group: PodGroup, pod: Pod) -> int:
        quorum = self._members.quorum(ref, group)
        if not quorum.missing:
            return 0
        others = (
            each for each in self._gangs.waiting(ref) if each.uid != pod.uid and not each.scheduling_gates
        )
        return quorum.after([pod, *others]).missing

    def _two_gangs(self, own: GroupRef, group: PodGroup) -> str:
        """A pod is decided with its own gang, which can answer for a second one only if it lies within it."""
        if group.ref == own or group.rules.min_member <= 1:
            return ""
        if self._members.roster(own).native_groups.keys() == {group.name}:
            return ""
        return f'berth cannot evaluate its minCount, as it has only some of the pods of the gang "{own}"'

    def _has_topology(self, pod: Pod, old: object, new: object) -> bool:
        groups = map(self._members.group, groups_of(pod))
        return any(group and group.rules.topology.is_binding for group in groups)

    def _asks_for_topology(self, pod: Pod, old: object, new: object) -> bool:
        groups = filter(None, map(self._members.group, groups_of(pod)))
        return any(group.rules.terms or self._members.roster(group.ref).terms for group in groups)
