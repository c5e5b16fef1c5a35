"""Which members a workload's gang waits for, and which it only keeps room for.

An operator creates its pods in stages: the first at once, and each later one when earlier ones run or have
finished. A minimum that counted a later stage would never be met. So a stage counts only once some of its
pods exist, and from then on it is placed whole as well. Until then it is in the gang's minResources.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.cache.reservation import total_demand
from scheduler.gangs.operators.entry import PodSet
from scheduler.gangs.podgroups import GroupRules, LateMembers
from scheduler.gangs.roster import Roster, Successes


class _Progress(NamedTuple):
    """By role."""

    live: Counter[str]
    unfinished: Counter[str]
    """How many pods must run, now or later."""
    unplaced: Counter[str]


class Sizing:
    def __init__(self, pod_sets: Sequence[PodSet], ended: Mapping[str, int]) -> None:
        """`ended` is, by role, how many of its pods are known to be done, whether or not they still exist."""
        self._ended = ended
        self._sets = {each.role: each for each in pod_sets}
        stages: dict[object, list[str]] = {}
        self._over_before: dict[str, frozenset[str]] = {}
        """By role, the roles that have finished by the time that its pods are created."""
        for each in pod_sets:
            stages.setdefault((each.after_ready, each.after_complete), []).append(each.role)
            earlier = (self._over_before[role] for role in each.after_ready | each.after_complete)
            self._over_before[each.role] = each.after_complete.union(*earlier)
        self._stages = list(stages.values())
        self._late = [each for each in pod_sets if each.is_late]
        self.size = sum(each.size for each in pod_sets)

    def rules(self, base: GroupRules, roster: Roster, successes: Successes) -> GroupRules:
        succeeded = self._by_known_role(successes.by_task)
        progress = self._progress(roster, succeeded)
        awaited = {role: progress.unfinished[role] + succeeded[role] for role in self._awaited(progress)}
        total = sum(awaited.values())
        if len(self._sets) > 1 and roster.live_by_role.keys() <= self._sets.keys():
            by_role = {role: count for role, count in awaited.items() if count}
        else:  # Some pods have a role that the owner does not list, so only the total can be judged.
            by_role, total = {}, total + sum(succeeded[role] for role in succeeded if role not in awaited)
        rules = replace(base, min_member=max(total, 1), min_by_task=by_role)
        if not (late := self._still_to_come(progress)):
            return rules
        has_first_stage = any(progress.live[role] for role in self._stages[0])
        has_started = bool(roster.bound_by_role or successes.count) or not has_first_stage
        if not has_started and all(each.role in awaited for each in late):
            wanted = Counter[str]()  # They all exist, so one trial judges them better than a sum would.
        else:
            wanted = self._peak(late, progress) + successes.requests
        members = tuple(self._late_members(each, progress) for each in late)
        return replace(rules, min_resources=dict(wanted), late=members)

    def _progress(self, roster: Roster, succeeded: Counter[str]) -> _Progress:
        done = succeeded | Counter(self._ended)
        unfinished = Counter({role: each.size for role, each in self._sets.items()}) - done
        unplaced = unfinished - self._by_known_role(roster.bound_by_role)
        return _Progress(self._by_known_role(roster.live_by_role), unfinished, unplaced)

    def _by_known_role(self, counts: Counter[str]) -> Counter[str]:
        if counts.keys() <= self._sets.keys():
            return counts
        known, first = Counter[str](), next(iter(self._sets))
        for role, count in counts.items():
            known[role if role in self._sets else first] += count
        return known

    def _awaited(self, progress: _Progress) -> Iterable[str]:
        """A later stage that lacks pods may get no more until the earlier ones are placed again."""
        earlier_are_placed = True
        for stage in self._stages:
            if any(progress.live[role] for role in stage):
                if earlier_are_placed or all(progress.live[r] >= progress.unfinished[r] for r in stage):
                    yield from stage
                earlier_are_placed &= not any(progress.unplaced[role] for role in stage)

    def _still_to_come(self, progress: _Progress) -> list[PodSet]:
        if not self._late:
            return []
        over = frozenset().union(*(self._over_before[role] for role in progress.live))
        unplaced = (each for each in self._late if progress.unplaced[each.role])
        return [each for each in unplaced if each.pod and each.role not in over]

    def _peak(self, late: Sequence[PodSet], progress: _Progress) -> Counter[str]:
        """The most that runs at one time. A sum would keep out a workload whose stages take turns."""
        peak = Counter[str]()
        for over in dict.fromkeys(self._over_before[each.role] for each in late):
            together = Counter[str]()
            for role, each in self._sets.items():
                if each.pod and role not in over and self._over_before[role] <= over:
                    for resource, amount in total_demand((each.pod,)).items():
                        together[resource] += amount * progress.unfinished[role]
            peak |= together
        return peak

    def _late_members(self, late: PodSet, progress: _Progress) -> LateMembers:
        assert late.pod is not None
        members = LateMembers(late.role, late.pod, progress.unplaced[late.role])
        if not late.domain_key or not (leaders := self._sets[min(late.after_ready)]).size:
            return members
        return members._replace(
            domain_key=late.domain_key, leader_role=leaders.role, per_leader=late.size // leaders.size
        )
