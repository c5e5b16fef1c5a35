"""The jobs of a recording: each pod that waited for berth, or the pods of one gang together."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from scheduler.gangs.groups import RESOURCES as POD_GROUP_KINDS
from scheduler.gangs.job_gate import JOBS
from scheduler.gangs.jobs import JOBSET
from scheduler.gangs.podgroups import Api, GroupRef, PodGroup, group_of, groups_of
from scheduler.model.job_settings import TEAM_LABEL
from scheduler.replay.recording.claims import Claims
from scheduler.replay.recording.pods import COPIED_FROM_NODE, RecordedPod
from scheduler.replay.recording.reading import Life, Recording, Version
from scheduler.replay.timeline import Change, Job, JobPod, rounded
from scheduler.simulation.kinds import is_built_in
from scheduler.simulation.objects import Manifest, dig

Chain = Sequence[RecordedPod]
"""A pod, and those that replaced it after evictions."""


@dataclass
class _Gang:
    life: Life
    """Of its PodGroup."""
    chains: list[Chain] = field(default_factory=list)

    @property
    def ended(self) -> float:
        return max(map(_ended, self.chains))


class Jobs:
    def __init__(
        self, recording: Recording, chains: Sequence[Chain], others: Collection[RecordedPod], claims: Claims
    ) -> None:
        self.jobs: list[Job] = []
        self.changes: dict[Life, list[Change]] = {}
        """In place of the recorded ones, for the PodGroups that jobs name."""
        self._recording = recording
        self._claims = claims
        self._turns = _turns(chain[0] for chain in chains)
        self._groups: dict[GroupRef, list[Life]] = {}
        for life in recording.lives:
            if life.kind in POD_GROUP_KINDS.values():
                namespace, _, name = life.key.partition("/")
                self._groups.setdefault(GroupRef(Api(life.kind.group), namespace, name), []).append(life)
        self._owners: dict[tuple[str, str], list[Life]] = {}
        for life in recording.lives:
            if not is_built_in(life.kind):
                self._owners.setdefault((life.kind.kind, life.key), []).append(life)
        self._of_workloads: dict[GroupRef, list[list[Chain]]] = {}
        self._placed = Counter(self._life_of(group_of(each.pod), each) for each in others)
        gangs: dict[GroupRef, list[_Gang]] = {}
        for chain in chains:
            self._add(chain, gangs)
        for ref, namesakes in gangs.items():
            self._add_gangs(ref, namesakes)
        running = {_of_any_run(own) for each in others if (own := group_of(each.pod)) and each.ended != 0}
        for ref, runs in self._of_workloads.items():
            self._add_workload(ref, runs, keeps_owner=bool(ref.part) or ref in running)
        self._forget_progress()
        self.jobs.sort(key=lambda job: job.submit)

    def _add(self, chain: Chain, gangs: dict[GroupRef, list[_Gang]]) -> None:
        first = chain[0]
        for ref in groups_of(first.pod):
            if (named := self._life_of(ref, first)) and named not in self.changes:
                self.changes[named] = [Change(each.time, _unjudged(each)) for each in named.versions]
        own = group_of(first.pod)
        if own and own.api is Api.WORKLOAD:
            runs = self._of_workloads.setdefault(_of_any_run(own), [])
            if not runs or all(_ended(each) <= first.arrived for each in reversed(runs[-1])):
                runs.append([])
            runs[-1].append(chain)
            return
        life = self._life_of(own, first)
        if not (own and life and _decoded(life, life.versions[0]).rules.min_member):
            self._append(first.name, [chain], first.arrived)
            return
        # A PodGroup that is made anew under pods that still exist is the same gang.
        namesakes = gangs.setdefault(own, [])
        if not namesakes or (namesakes[-1].life is not life and namesakes[-1].ended <= first.arrived):
            namesakes.append(_Gang(life))
        namesakes[-1].chains.append(chain)

    def _add_gangs(self, ref: GroupRef, namesakes: Sequence[_Gang]) -> None:
        """Two PodGroups of one name cannot exist together, so each gang follows the one before."""
        self.changes |= {life: [] for life in self._groups[ref] if not self._placed[life]}
        earlier = None
        for gang in namesakes:
            life, placed = gang.life, self._placed[gang.life]
            started = min((c[0].bound for c in gang.chains if c[0].bound is not None), default=math.inf)
            version = next((v for v in reversed(life.versions) if v.time <= started), life.versions[0])
            group = _decoded(life, version)
            created = min(self._recording.when(life.kind, life.versions[0].time, group.created), started)
            earlier = self._append(
                ref.name,
                gang.chains,
                max(gang.chains[0][0].arrived, created),
                min_pods=max(1, min(group.rules.min_member - placed, len(gang.chains))),
                group=None if placed else _unjudged(version),  # It must outlast members that are no job's.
                follows=earlier,
            )

    def _add_workload(self, ref: GroupRef, runs: Sequence[Sequence[Chain]], *, keeps_owner: bool) -> None:
        """A workload comes and goes with its job, unless other pods need it as it was recorded.

        Whether the job is a gang depends on the config, so the scheduler alone says who is evicted with whom.
        """
        lives = [] if keeps_owner else self._owners.get((ref.kind, f"{ref.namespace}/{ref.name}"), [])
        self.changes |= {life: [] for life in lives}
        versions, earlier = [version for life in lives for version in life.versions], None
        for chains in runs:
            started = min((c[0].bound for c in chains if c[0].bound is not None), default=math.inf)
            version = next((v for v in reversed(versions) if v.time <= started), next(iter(versions), None))
            owner = _unjudged(version) if version else None
            earlier = self._append(ref.own_name, chains, chains[0][0].arrived, group=owner, follows=earlier)

    def _forget_progress(self) -> None:
        """A JobSet's gang shrinks as its Jobs complete, which they do at other times in a replay."""
        names = {(ref.namespace, ref.name) for ref in self._of_workloads if ref.kind == JOBSET}
        for life in self._recording.of(JOBS) if names else ():
            job = JOBS.decode(life.versions[0].json)
            if job.in_jobset and (job.namespace, job.in_jobset.name) in names:
                self.changes[life] = [Change(life.versions[0].time, _unjudged(life.versions[0]))]

    def _append(
        self,
        name: str,
        chains: Sequence[Chain],
        submit: float,
        min_pods: int = 1,
        group: Manifest | None = None,
        follows: Job | None = None,
    ) -> Job:
        first = chains[0][0]
        submit = max(submit, self._turns.get(first, 0))
        plans = [_planned(chain, submit, self._claims.made_for(chain[0])) for chain in chains]
        team = first.pod.labels.get(TEAM_LABEL, "")
        job = Job(
            name, first.pod.namespace, team, submit, partial(_made, plans), min_pods, group, None, follows
        )
        self.jobs.append(job)
        return job

    def _life_of(self, ref: GroupRef | None, pod: RecordedPod) -> Life | None:
        """Of the PodGroups with this name, the one with which the pod was bound, or for which it waited."""
        moment = pod.arrived if pod.bound is None else pod.bound
        lives = self._groups.get(ref, ()) if ref else ()
        return next((life for life in lives if life.deleted is None or life.deleted >= moment), None)


def _ended(chain: Chain) -> float:
    return math.inf if chain[-1].ended is None else chain[-1].ended


def _of_any_run(ref: GroupRef) -> GroupRef:
    return ref._replace(run="")


def _turns(pods: Iterable[RecordedPod]) -> dict[RecordedPod, float]:
    """Those that waited in the first state arrive a millisecond apart, which keeps their order."""
    ranks = {each: (-each.pod.priority, each.pod.created) for each in pods if each.arrived == 0}
    times = {rank: rounded(index / 1000) for index, rank in enumerate(sorted(set(ranks.values())))}
    return {each: times[rank] for each, rank in ranks.items()}


def _decoded(life: Life, version: Version) -> PodGroup:
    group: PodGroup = life.kind.decode(version.json)
    return group


def _unjudged(group: Version) -> Manifest:
    """A PodGroup's status is the recorded scheduler's word."""
    manifest = group.manifest()
    manifest.pop("status", None)
    manifest["metadata"].pop("deletionTimestamp", None)
    return manifest


def _run_time(chain: Chain) -> float | None:
    """How long the work takes, if the recording shows it. An evicted pod's work is taken to start again."""
    last = chain[-1]
    if last.bound is None or last.ended is None or last.evicted is not None:
        return None
    if len(chain) > 1 and dig(last.version.manifest(), "spec").get("restartPolicy", "Always") == "Always":
        return None  # A server has no work to finish. It runs until it is no longer wanted.
    return rounded(last.ended - last.bound)


def _planned(chain: Chain, not_before: float, claims: Sequence[Manifest]) -> Callable[[], JobPod]:
    first, duration = chain[0], _run_time(chain)
    submit = max(first.arrived, not_before)
    end = max(chain[-1].ended, submit) if duration is None and chain[-1].ended is not None else None
    version, name = first.version, first.name
    return lambda: JobPod(_unplaced(version, name), submit, duration, end, claims)


def _made(plans: Sequence[Callable[[], JobPod]]) -> list[JobPod]:
    return [plan() for plan in plans]


def _unplaced(version: Version, name: str) -> Manifest:
    """The pod as it was before any scheduler saw it."""
    manifest = version.manifest()
    for key in ("deletionTimestamp", "deletionGracePeriodSeconds", "resourceVersion"):
        manifest["metadata"].pop(key, None)
    manifest["metadata"]["name"] = name
    if manifest.setdefault("spec", {}).pop("nodeName", None):
        for key in COPIED_FROM_NODE:
            dig(manifest, "metadata", "labels").pop(key, None)
    generated = dig(manifest, "status").get("resourceClaimStatuses")
    return manifest | {"status": {"resourceClaimStatuses": generated} if generated else {}}
