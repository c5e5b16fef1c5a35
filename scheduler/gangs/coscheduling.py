"""Coscheduling: the members of a PodGroup are placed together or not at all.

The engine makes the joint decision. This plugin says who belongs together, keeps members of an
incomplete gang waiting, and keeps a gang inside its topology domain.
"""

import asyncio
import math
from collections.abc import Iterator
from typing import Annotated

import msgspec

from scheduler.framework import (
    MAX_SCORE,
    NODES,
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Hint,
    Mask,
    Nodes,
    Pod,
    Status,
)
from scheduler.framework.experimental import (
    FINISHED_PODS,
    INCOMPLETE,
    Event,
    Gang,
    GangPlugin,
    GangTrial,
    Ints,
    Reads,
    cache_of,
)
from scheduler.gangs.job_gate import JobGate
from scheduler.gangs.members import Members
from scheduler.gangs.podgroups import POD_GROUPS, VOLCANO_POD_GROUPS, GroupRef, PodGroup, group_of
from scheduler.gangs.status import GroupStatus
from scheduler.model.selectors import Requirement, Selector

_NO_LABEL = Status.unresolvable("node(s) lacked the label of the pod group's required topology")
_ELSEWHERE = Status.unresolvable("node(s) were outside the pod group's topology domain")


class CoschedulingArgs(msgspec.Struct, rename="camel"):
    hold_after_seconds: Annotated[float, msgspec.Meta(ge=0)] = 60
    """0 means that room is never held."""
    enqueue_volcano_groups: bool | None = None
    """Unset enqueues the empty groups that are known to be berth's. True adds those of unknown owner."""


class Coscheduling(GangPlugin):
    args: CoschedulingArgs
    filter_reads = Reads.NODE  # PreFilter settles the domain.

    def setup(self) -> None:
        self._cache = cache_of(self.handle)
        self._members = self._cache.aggregate(Members)
        self._members.watch(self.handle)
        self._jobs = JobGate(self.handle)
        self._status = None
        if self._cache.is_first(GroupStatus):
            self._status = GroupStatus(self.handle, self._members, self.args.enqueue_volcano_groups)
            self._cache.subscribe(self._wake_siblings)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._jobs.run())
            if self._status:
                tasks.create_task(self._status.run())

    def hints(self) -> list[Hint]:
        # A new waiting member needs no hint: its own attempt takes in the whole gang.
        return [
            Hint(POD_GROUPS, Action.ALL, _rules_changed),
            Hint(VOLCANO_POD_GROUPS, Action.ALL, _rules_changed),
            Hint(NODES, Action.ADD | Action.DELETE | Action.UPDATE_NODE_LABEL, self._has_topology),
            Hint(OWN_POD, Action.UPDATE_POD_LABEL | Action.UPDATE_OTHER),
            self._jobs.hint,
        ]

    def _wake_siblings(self, event: Event) -> None:
        """Not a hint, which would be asked about every waiting member whenever any pod is bound."""
        if event.resource is not PODS and event.resource is not FINISHED_PODS:
            return
        old, new = event.old, event.new
        updated = event.resource is PODS and old and new
        if updated and (old.terminating, group_of(old)) == (new.terminating, group_of(new)):
            return
        pod = new or old
        for ref in {ref for each in (old, new) if each and (ref := group_of(each))}:
            group = self._members.group(ref)
            if group is None or not (waiting := self._members.unplaced(ref)) or self._cache.waiting(pod):
                continue
            # Of berth's own placements, only the one that reaches the minimum is news to the others.
            if old is None and pod.uid in self._cache.assumed:
                short = self._members.quorum(ref, group).missing
                if short or not self._members.falls_short(ref, group, {pod.uid}):
                    continue
            self.handle.wake(list(waiting))

    # For the engine

    def is_broken(self, pod: Pod) -> bool:
        ref = group_of(pod)
        group = self._members.group(ref) if ref and self._members.placed(ref) else None
        return bool(ref and group and self._members.quorum(ref, group).missing)

    def gang_of(self, pod: Pod) -> Gang | None:
        ref = group_of(pod)
        group = self._members.group(ref) if ref else None
        if ref is None or group is None or group.rules.unsupported:
            return None
        quorum = self._members.quorum(ref, group)
        if not quorum.missing or quorum.after(waiting := self._waiting(ref)).missing:
            return None
        return Gang(
            group,
            waiting,
            list(self._members.placed(ref)),
            self._home(ref, group),
            quorum,
            self.args.hold_after_seconds or math.inf,
        )

    def _waiting(self, ref: GroupRef) -> list[Pod]:
        ours = self._cache.scheduler_names
        return [
            pod
            for pod in self._members.unplaced(ref)
            if not pod.terminating and not pod.scheduling_gates and pod.scheduler_name in ours
        ]

    # For each member

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        ref = group_of(pod)
        if ref is None:
            return self._jobs.check(pod) or Status.skip()
        group = self._members.group(ref)
        if group is None:
            return Status.unresolvable(f'waiting for PodGroup "{ref}" to be created', reason=INCOMPLETE)
        rules, trial = group.rules, state.read(GangTrial, None)
        if rules.unsupported:
            return Status.unresolvable(f'PodGroup "{ref}": {rules.unsupported}', reason="SchedulerError")
        if trial is None and (missing := self._missing(ref, group, pod)):
            message = f'PodGroup "{ref}" is missing {missing} of its {rules.min_member} members'
            return Status.unresolvable(message, reason=INCOMPLETE)
        domain = trial.domain if trial else self._home(ref, group) if rules.topology_required else None
        if domain is None and not rules.topology_required:
            return Status.skip()
        state.write(self, (rules.topology_key, domain))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        key, domain = state.read(self, ("", None))
        if key:
            labelled = nodes.matching(Selector((Requirement(key, "Exists"),)))
            yield ~labelled, _NO_LABEL
            if domain is not None:
                yield labelled & ~nodes.matching(Selector.of({key: domain})), _ELSEWHERE

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | None:
        """Members beyond the minimum, and those of a gang that fits no one domain, still keep close."""
        ref = group_of(pod)
        group = self._members.group(ref) if ref else None
        if ref is None or group is None or not group.rules.topology_key or state.read(self, None):
            return None
        domains = self._members.domains(ref, group.rules.topology_key, self.handle.nodes)
        return MAX_SCORE * nodes.label_is(group.rules.topology_key, *domains).astype(int) if domains else None

    def _missing(self, ref: GroupRef, group: PodGroup, pod: Pod) -> int:
        quorum = self._members.quorum(ref, group)
        if not quorum.missing:
            return 0
        return quorum.after([pod, *(other for other in self._waiting(ref) if other.uid != pod.uid)]).missing

    def _home(self, ref: GroupRef, group: PodGroup) -> str | None:
        key = group.rules.topology_key
        return next(iter(self._members.domains(ref, key, self.handle.nodes)), None) if key else None

    def _has_topology(self, pod: Pod, old: object, new: object) -> bool:
        ref = group_of(pod)
        group = self._members.group(ref) if ref else None
        return group is not None and group.rules.topology_required


def _rules_changed(pod: Pod, old: PodGroup | None, new: PodGroup | None) -> bool:
    ref, group = group_of(pod), old or new
    named = (
        ref is not None and group is not None and (ref.namespace, ref.name) == (group.namespace, group.name)
    )
    return named and (old is None or new is None or old.rules != new.rules)
