"""What `berth queue` shows: each waiting job, with what the scheduler has told its pods."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from scheduler.config.profile import DEFAULT_NAME
from scheduler.core.decisions import Refusal
from scheduler.explanation import listing
from scheduler.explanation.cases import ExplainError
from scheduler.explanation.policy import from_file
from scheduler.framework import PODS, Pod
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.kube.access import Permission
from scheduler.kube.client import Client
from scheduler.line import wording
from scheduler.line.backfilled import job_refs
from scheduler.line.time_limits import TimeLimits
from scheduler.runtime.registry import Registry
from scheduler.simulation import cluster, kinds, reading
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.operators.kinds import OPERATOR_KINDS
from scheduler.simulation.simulation import gate_of
from scheduler.teams.standings import in_units
from scheduler.teams.teams import SOURCES

_KUBE_SCHEDULER = "default-scheduler"
_FOR_JOBS = ("DeviceClass", "Job", "PodGroup", "ResourceClaim")
_MOST_TRIES = 10  # For each pod, on average.
_NOT_TRIED = "NotTried", "The scheduler has not tried it yet."

Said = Callable[[Pod], tuple[str, str]]
"""A pod's reason and message."""


class JobRow(msgspec.Struct, rename="camel", kw_only=True):
    """An entry of `jobs` in the JSON, key for key."""

    namespace: str
    name: str
    kind: Literal["Pod", "Gang"]
    team: str | None
    pods: int
    """Those that wait."""
    requests: dict[str, float]
    """Of those pods together, in cores, bytes and devices."""
    time_limit: float | None
    created: datetime
    place: int | None
    resource: str | None
    expected_start: datetime | None
    why_unknown: str | None
    reason: str
    message: str


@dataclass
class JobTable:
    jobs: list[JobRow]
    notes: list[str]


async def from_cluster(
    client: Client, namespace: str, fallback: str, config: Path | None, preset: str | None, registry: Registry
) -> JobTable:
    """With no namespace, of all of them, or of `fallback` if that is given and the rest are forbidden."""
    configs, notes = await listing.configs_of(client, registry, config, preset), []
    scheduler = listing.scheduler_as_of_now(next(iter(configs), None), registry, preset)
    feeds = {feed.resource: feed for feed in scheduler.cache.feeds()}
    pods = await listing.objects_of(client, feeds[PODS], namespace, "spec.nodeName=")
    if pods is None and not namespace and fallback:
        notes.append(f"You may not list pods in all namespaces, so this is only {fallback}.")
        pods = await listing.objects_of(client, feeds[PODS], namespace := fallback, "spec.nodeName=")
    if pods is None:
        raise ExplainError(f"missing permission: {Permission('list', '', 'pods', namespace=namespace)}")

    names = {profile.scheduler_name for each in configs for profile in each.profiles}
    if not names:
        names = {pod.scheduler_name for pod in pods} - {_KUBE_SCHEDULER}
        if others := ", ".join(sorted(names - {DEFAULT_NAME})):
            notes.append(f"berth's config was not found, so these schedulers' pods are listed too: {others}.")
    waiting = [pod for pod in _waiting(pods) if pod.scheduler_name in names]
    unread = [
        str(kind)
        for kind, feed in (feeds.items() if waiting else ())
        if kind in SOURCES or kind in OPERATOR_KINDS or kind.kind in _FOR_JOBS
        if not await listing.fill(client, feed, "" if kinds.is_namespaced(kind) is False else namespace)
    ]
    if unread:
        listed = ", ".join(dict.fromkeys(unread))
        notes.append(
            f"A team, size or time limit is missing if it comes from what you may not list: {listed}."
        )
    profile = cluster.main_profile(scheduler.frameworks)
    for pod in waiting:  # The cache works out which of them an operator's workload makes a gang of.
        feeds[PODS].put(
            pod if pod.scheduler_name in scheduler.frameworks else replace(pod, scheduler_name=profile)
        )
    return JobTable(_rows(scheduler, scheduler.cache.pods, _published), notes)


def from_files(
    files: Sequence[Path], namespace: str, config: Path | None, preset: str | None, registry: Registry
) -> JobTable:
    """A dump from kubectl has what the scheduler said. If any pod lacks that, all are simulated."""
    policy = from_file(config, registry, preset)
    scheduler = MemoryCluster(policy.config, registry)
    objects = reading.read(files, kinds.needed_by([scheduler]), namespace or "default")
    cluster.complete(objects)
    cluster.populate(scheduler, objects)
    waiting = [pod for pod in _waiting(scheduler.cache.pods) if namespace in ("", pod.namespace)]
    if all(pod.scheduled_condition and pod.scheduled_condition.message for pod in waiting):
        return JobTable(_rows(scheduler, waiting, _published), objects.notes)

    refusals = _decide_all(scheduler, len(scheduler.cache.pods))
    cache, line = scheduler.cache, scheduler.scheduler.line

    def simulated(pod: Pod) -> tuple[str, str]:
        refusal = refusals.get(pod.uid)
        if refusal is None:
            framework = scheduler.frameworks.get(pod.scheduler_name)
            gate = gate_of(framework, pod) if framework else None
            return ("SchedulingGated", gate) if gate else _NOT_TRIED
        if job := line.job_of(pod):  # The line has moved since its refusal.
            return refusal.reason, f"{wording.split(refusal.message)[0]} {line.forecast(job).sentence}"
        return refusal.reason, refusal.message

    left = [pod for pod in waiting if cache.schedulable(pod) and not cache.nominated_node(pod)]
    placed = len(waiting) - len(left)
    note = "This comes from a simulation" + (
        f", in which {placed:,} other pod(s) got a node." if placed else "."
    )
    return JobTable(_rows(scheduler, left, simulated), [note, *objects.notes, *policy.caveats()])


def _decide_all(scheduler: MemoryCluster, pods: int) -> dict[str, Refusal]:
    """By UID, each pod's last refusal. No time passes, so the line is as it would be now."""
    scheduler.victims_leave = True
    refusals: dict[str, Refusal] = {}
    for outcomes in itertools.islice(iter(scheduler.step, []), _MOST_TRIES * pods):
        refusals |= {each.pod.uid: each for each in outcomes if isinstance(each, Refusal)}
    return refusals


def _waiting(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if not (pod.node_name or pod.terminating or pod.finished)]


def _published(pod: Pod) -> tuple[str, str]:
    said = pod.scheduled_condition
    return (said.reason, said.message) if said and said.status == "False" else _NOT_TRIED


def _rows(scheduler: MemoryCluster, pods: Iterable[Pod], said: Said) -> list[JobRow]:
    jobs: dict[GroupRef, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: pod.key):
        jobs.setdefault(job_refs(pod)[0], []).append(pod)
    rows = [_row(scheduler, members, said) for members in jobs.values()]
    return sorted(
        rows, key=lambda r: (r.team or "", r.place is None, r.resource or "", r.place or 0, r.created)
    )


def _row(scheduler: MemoryCluster, pods: Sequence[Pod], said: Said) -> JobRow:
    first, core = pods[0], scheduler.scheduler
    # Members are told one after another, so some may not know their place yet.
    words = dict.fromkeys(map(said, pods))
    reason, message = min(words, key=lambda each: (wording.read(each[1]) is None, each == _NOT_TRIED))
    told = wording.read(message) or wording.InLine(None, None, None, None, None)
    labels = (each.team or each.queue for each in core.teams.owners.settings_of(first))
    limit = max(map(core.shared.get(TimeLimits).if_started_now, pods))
    group = group_of(first)
    return JobRow(
        namespace=first.namespace,
        name=group.own_name if group else first.name,
        kind="Gang" if group else "Pod",
        team=told.team or core.teams.team_of(first).name or next(filter(None, labels), None),
        pods=len(pods),
        requests=_requests(scheduler, pods),
        time_limit=None if limit == math.inf else round(limit, 3),
        created=datetime.fromtimestamp(min(pod.created for pod in pods), UTC),
        place=told.place,
        resource=told.resource,
        expected_start=told.expected_start,
        why_unknown=told.why_unknown,
        reason=reason,
        message=message,
    )


def _requests(scheduler: MemoryCluster, pods: Collection[Pod]) -> dict[str, float]:
    """A claim that several of them use counts once."""
    sizes, total = scheduler.scheduler.teams.sizes, Counter[str]()
    for pod in pods:
        total.update(sizes.requested(pod))
    for key in {key for pod in pods for key in sizes.claims(pod)}:
        total.update(sizes.of_claim(key))
    return in_units({name: each for name, each in total.items() if each and sizes.main_name(name) == name})
