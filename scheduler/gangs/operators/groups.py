"""A PodGroup for the pods of each workload. It exists only here, and follows the workload and its pods."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler.cache.events import Event
from scheduler.framework import GangKind, Handle, Status, Store
from scheduler.gangs.job_gate import JOBS, Job
from scheduler.gangs.jobs import JOBSET
from scheduler.gangs.operators.entry import Entry, PodSet, entry_of
from scheduler.gangs.operators.gate import OwnerGate
from scheduler.gangs.operators.jobset import replicated_job_of
from scheduler.gangs.operators.owners import Owner, decode_owner
from scheduler.gangs.operators.sizing import Sizing
from scheduler.gangs.operators.table import Table
from scheduler.gangs.podgroups import (
    GANG_ANNOTATION,
    POD_GROUPS,
    GroupRef,
    GroupRules,
    PodGroup,
    asks_for_gang,
    rules_of,
)
from scheduler.gangs.roster import Roster
from scheduler.gangs.topology.terms import NO_TERMS, REQUIRED_TOPOLOGY, terms_in
from scheduler.model.job_settings import NO_SETTINGS, job_settings
from scheduler.model.resource import Json, Resource

WORKLOAD_GROUPS = Resource("berth.scheduler/v1", "WorkloadGroup", "workloadgroups", POD_GROUPS.decode)
"""No API serves it. Its events tell of changes to these PodGroups, other than their pods' progress."""

_OwnerKey = tuple[str, str, str]


@dataclass(slots=True)
class _Known:
    inputs: object
    """What `base` and `sizing` have read of the roster."""
    base: PodGroup | None
    """None if the pods are no gang, or wait for their owner."""
    sizing: Sizing | None
    version: int = -1
    """Of the roster that `group` was made from."""
    group: PodGroup | None = None


class WorkloadGroups:
    def __init__(self, handle: Handle, roster_of: Callable[[GroupRef], Roster]) -> None:
        self._handle = handle
        self._cache = cache = handle._cache
        self._roster_of = roster_of
        self.automatic: dict[str, bool] = {}
        """By profile: whether a workload is a gang without being annotated."""
        self._table = Table()
        self._stores: dict[str, list[Store[Owner]]] = {}
        self._known: dict[_OwnerKey, dict[GroupRef, _Known]] = {}
        self._gate = OwnerGate(handle, self._table, self._rebuild)
        self.run = self._gate.run
        self._child_jobs = cache.shared_index(cache.store(JOBS), "jobset", _jobset_of)
        for entry in self._table:
            self._watch(entry)
        handle._shared.gang_kinds.follow(self._add_kind)
        cache.membership_of = self._table.membership

    def _add_kind(self, declared: GangKind) -> None:
        self._table.add(entry := entry_of(declared))
        self._watch(entry)

    def _watch(self, entry: Entry) -> None:
        def decode(whole: Resource[Any], json: Json) -> Owner:
            return decode_owner(self._table[entry.kind], whole, json)  # A plugin may replace the entry.

        kinds = [Resource(e.api_version, e.kind, e.plural, partial(decode, e)) for e in entry.resources]
        self._stores[entry.kind] = list(map(self._cache.store, kinds))
        for kind in kinds:
            self._handle._shared.optional_reads[kind] = f"{kind} cannot be read, so their gangs cannot start"

    # What the gangs ask

    def get(self, ref: GroupRef) -> PodGroup | None:
        if not (roster := self._roster_of(ref)):
            return None
        of_owner = self._known.setdefault(_owner_key(ref), {})
        known = of_owner.get(ref)
        if known is None or known.version != roster.version:
            inputs = tuple(roster.sizes), self._profiles(roster)
            if known is None or known.inputs != inputs:
                known = of_owner[ref] = _Known(inputs, *self._read(ref, roster))
            known.version, known.group = roster.version, known.base
            if known.base and known.sizing:
                rules = known.sizing.rules(known.base.rules, roster, roster.successes(known.base))
                known.group = replace(known.base, rules=rules)
        return known.group

    def why_wait(self, ref: GroupRef) -> Status | None:
        """For a pod whose workload has no PodGroup: why it may not be placed alone, if it may not."""
        roster = self._roster_of(ref)
        if not roster or self._owner(ref) or not self._awaits_owner(ref, roster):
            return None
        loses_gang = self._is_gang_by_default(ref, roster) and not self._table[ref.kind].sized_by_pod
        return self._gate.wait(ref, is_urgent=not loses_gang)

    # From a workload to its PodGroup

    def _read(self, ref: GroupRef, roster: Roster) -> tuple[PodGroup | None, Sizing | None]:
        entry, owner = self._table[ref.kind], self._owner(ref)
        if owner is None and (not entry.sized_by_pod or self._awaits_owner(ref, roster)):
            return None, None
        # Without an owner, only the pods can be annotated.
        annotations = owner.annotations if owner else roster.sample.annotations
        is_declined = annotations.get(GANG_ANNOTATION) == "false"
        terms = terms_in(annotations)
        is_asked_for = asks_for_gang(annotations) or terms is not NO_TERMS or self._has_gang_jobs(ref)
        if not self._profiles(roster) or not (is_asked_for or self._is_gang_by_default(ref, roster)):
            return None, None
        required = terms.first_required
        if is_declined and not required:
            return None, None
        try:
            if is_declined and required:
                raise ValueError(f'{required.source} needs a gang, and it has {GANG_ANNOTATION}: "false"')
            pod_sets = self._pod_sets(entry, owner, roster)
        except ValueError as error:
            return _group(ref, owner, roster, GroupRules(unsupported=str(error))), None
        sizing = Sizing(pod_sets, self._ended(ref, pod_sets))
        rules = rules_of({"minMember": sizing.size}, _one_domain(pod_sets) | annotations)
        return _group(ref, owner, roster, rules), sizing

    def _pod_sets(self, entry: Entry, owner: Owner | None, roster: Roster) -> Sequence[PodSet]:
        """Raises `ValueError`."""
        if owner and owner.problem:
            raise ValueError(owner.problem)
        if len(roster.sizes) > 1:
            raise ValueError(f"its pods disagree on its size: {', '.join(map(repr, sorted(roster.sizes)))}")
        pod_sets: Sequence[PodSet] = owner.pod_sets if owner else ()
        if entry.sized_by_pod:
            pod_sets = entry.sized_by_pod(roster.sample, pod_sets)
        if not pod_sets:
            raise ValueError("berth finds no pods in its spec")
        return pod_sets

    def _owner(self, ref: GroupRef) -> Owner | None:
        versions = (store.get(ref.name, ref.namespace) for store in self._stores[ref.kind])
        return next(filter(None, versions), None)

    def _awaits_owner(self, ref: GroupRef, roster: Roster) -> bool:
        if not self._stores[ref.kind]:
            return False
        is_settled = self._gate.is_settled(ref, is_gang=self._is_gang_by_default(ref, roster))
        return not is_settled or self._has_gang_jobs(ref)

    def _profiles(self, roster: Roster) -> list[str]:
        """The workloads of other schedulers are no gangs of berth's."""
        names = roster.scheduler_names or (roster.sample.scheduler_name,)
        return [name for name in self.automatic if name in names]

    def _is_gang_by_default(self, ref: GroupRef, roster: Roster) -> bool:
        return self._table[ref.kind].is_always_gang or any(map(self.automatic.get, self._profiles(roster)))

    def _jobs(self, ref: GroupRef) -> Collection[Job]:
        return self._child_jobs[_owner_key(ref)]

    def _has_gang_jobs(self, ref: GroupRef) -> bool:
        return any(job.gang for job in self._jobs(ref))

    def _ended(self, ref: GroupRef, pod_sets: Sequence[PodSet]) -> dict[str, int]:
        """Unlike the operators, a Job does not replace a succeeded pod that has been cleaned up."""
        ended = Counter[str]()
        for job in self._jobs(ref):
            if job.in_jobset and job.in_jobset.run == ref.run:
                ended[job.in_jobset.role] += job.in_jobset.ended
        return {each.role: ended[replicated_job_of(each.role)] for each in pod_sets} if ended else {}

    # Changes

    def on_event(self, event: Event) -> None:
        old, new = event.old, event.new
        if isinstance(owner := new or old, Owner):
            for ref in list(self._known.get((owner.kind, owner.namespace, owner.name), ())):
                self._gate.forget(ref)
                self._rebuild(ref)
        elif event.resource is JOBS and _bearing(old) != _bearing(new):
            for key in {key for job in (old, new) if job for key in _jobset_of(job)}:
                for ref in list(self._known.get(key, ())):
                    self._rebuild(ref)

    def on_pods_changed(self, ref: GroupRef) -> None:
        of_owner = self._known.get(_owner_key(ref), {})
        if not self._roster_of(ref):
            self._gate.forget(ref)
            if of_owner.pop(ref, None) and not of_owner:
                del self._known[_owner_key(ref)]
            return
        before, group = of_owner.get(ref), self.get(ref)
        if before is not self._known[_owner_key(ref)][ref] and (before or group):
            self._announce(ref, before.group if before else None, group)

    def _rebuild(self, ref: GroupRef) -> None:
        if before := self._known.get(_owner_key(ref), {}).pop(ref, None):
            self._announce(ref, before.group, self.get(ref))

    def _announce(self, ref: GroupRef, old: PodGroup | None, new: PodGroup | None) -> None:
        if old is None and new is None:  # The pods may have waited to learn that they are no gang.
            self._handle.wake(pod for pod in self._roster_of(ref).live if not pod.node_name)
        elif old != new:
            self._cache.announce(WORKLOAD_GROUPS, old, new)


def _owner_key(ref: GroupRef) -> _OwnerKey:
    return ref.kind, ref.namespace, ref.name


def _jobset_of(job: Job) -> list[_OwnerKey]:
    return [(JOBSET, job.namespace, job.in_jobset.name)] if job.in_jobset else []


def _bearing(job: Job | None) -> object:
    """What a Job means for its JobSet's gang."""
    return (job.gang, job.in_jobset) if job and job.in_jobset and (job.gang or job.in_jobset.ended) else None


def _one_domain(pod_sets: Sequence[PodSet]) -> dict[str, str]:
    """Where all the others follow one leader into its domain, that is the gang's required topology."""
    if len(pod_sets) == 2 and pod_sets[0].size == 1 and pod_sets[1].domain_key:
        return {REQUIRED_TOPOLOGY: pod_sets[1].domain_key}
    return {}


def _group(ref: GroupRef, owner: Owner | None, roster: Roster, rules: GroupRules) -> PodGroup:
    return PodGroup(
        name=ref.name,
        namespace=ref.namespace,
        uid=owner.uid if owner else "",
        labels=owner.labels if owner else {},
        ref=ref,
        api_version=owner.api_version if owner else "",
        # The groups of a LeaderWorkerSet come and go, and take their turn by their own age.
        created=owner.created if owner and not ref.part else roster.first_created,
        rules=rules,
        settings=job_settings(owner.labels, owner.annotations) if owner else NO_SETTINGS,
    )
