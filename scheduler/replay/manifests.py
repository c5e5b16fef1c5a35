"""The timeline of ordinary manifests, whose annotations may say when they come and go."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from scheduler.cache.cache import Cache
from scheduler.framework import NODES, PODS, Pod
from scheduler.gangs.groups import RESOURCES as POD_GROUP_KINDS
from scheduler.gangs.jobs import Job as BatchJob
from scheduler.gangs.members import members_of
from scheduler.gangs.podgroups import GANG_ANNOTATION, GROUP_LABEL, Api, GroupRef, PodGroup, group_of
from scheduler.model.job_settings import TEAM_LABEL
from scheduler.replay.timeline import Change, Job, JobPod, Timeline, timestamp
from scheduler.replay.timing import Timing, Timings
from scheduler.simulation.daemon_sets import daemon_node
from scheduler.simulation.kinds import DAEMON_SETS, JOBS
from scheduler.simulation.objects import Entry, Manifest, Objects, controller_of, dig


@dataclass(frozen=True)
class _Waiting:
    """A pod that has no node."""

    entry: Entry
    pod: Pod
    plan: JobPod


def add_manifests(timeline: Timeline, objects: Objects, caches: Sequence[Cache]) -> None:
    """The objects are complete, and are in the caches, which know workloads' gangs. Raises `InputError`."""
    timings, claims = Timings(objects), dict[tuple[str, str], list[Manifest]]()
    pending = {(pod.namespace, pod.name): pod for pod in objects.of(PODS) if _needs_a_node(pod)}
    for entry in sorted(objects, key=lambda each: (each.manifest["kind"] == PODS.kind, str(each))):
        kind, name = controller_of(entry)
        if kind == PODS.kind and (entry.namespace, name) in pending and not entry.stored:
            claims.setdefault((entry.namespace, name), []).append(entry.manifest)
        elif pending.get((entry.namespace, entry.name)) is not entry:
            timeline.changes += _changes(entry, timings.of(entry), timeline.epoch)
    if refused := [each for each in pending.values() if each.refusal]:
        more = f", and {len(refused) - 1:,} more would not be either" if len(refused) > 1 else ""
        timeline.notes.append(f"{refused[0]} would not be created{more}: {refused[0].refusal}.")
    waiting = [
        _Waiting(entry, _decoded(entry, caches), plan)
        for key, entry in pending.items()
        if not entry.refusal
        for plan in _plans(entry, objects, timings, claims.get(key, ()))
    ]
    timeline.jobs += sorted(_jobs(waiting, objects, caches), key=lambda job: job.submit)


def _decoded(entry: Entry, caches: Sequence[Cache]) -> Pod:
    pod = PODS.decode(msgspec.json.encode(entry.manifest))
    membership = next(filter(None, (cache.membership_of(pod) for cache in caches)), None)
    return msgspec.structs.replace(pod, membership=membership) if membership else pod


def _needs_a_node(pod: Entry) -> bool:
    is_over = dig(pod.manifest, "status").get("phase") in ("Succeeded", "Failed")
    return not (pod.spec.get("nodeName") or is_over or "deletionTimestamp" in pod.metadata)


def _changes(entry: Entry, timing: Timing, epoch: float) -> Iterator[Change]:
    is_pod = entry.manifest["kind"] == PODS.kind
    if is_pod and "deletionTimestamp" in entry.metadata:
        return
    for start, end in timing.stays:
        created = {"creationTimestamp": timestamp(epoch + start)} if start else {}
        manifest = entry.manifest | {"metadata": entry.metadata | created}
        if is_pod and timing.duration is not None:
            end = min(start + timing.duration, float("inf") if end is None else end)
        yield Change(start, manifest)
        if end is not None:
            yield Change(end, manifest, is_deletion=True)


def _plans(pod: Entry, objects: Objects, timings: Timings, claims: Sequence[Manifest]) -> Iterator[JobPod]:
    """A DaemonSet has a pod for each time that the node is in the cluster."""
    timing = timings.of(pod)
    node = objects.get(NODES, daemon_node(pod)) if controller_of(pod)[0] == DAEMON_SETS.kind else None
    for start, end in (timing.within(timings.of(node)) if node else timing).stays:
        yield JobPod(pod.manifest, start, timing.duration, end, claims)


def _jobs(waiting: Sequence[_Waiting], objects: Objects, caches: Sequence[Cache]) -> Iterator[Job]:
    minimums, later = _minimums(objects), _later_waves(waiting, objects)
    for ref in {group_of(each.pod) for each in waiting if each.pod.membership}:
        if ref and ref.api is Api.WORKLOAD:
            groups = (members_of(cache).group(ref) for cache in caches)
            minimums[ref] = max((group.rules.min_member for group in groups if group), default=0)
    together: dict[GroupRef | int, list[_Waiting]] = {}
    for each in waiting:
        ref = group_of(each.pod)
        if each.pod.uid not in later:
            together.setdefault(ref if ref and minimums.get(ref) else id(each), []).append(each)
    job_of: dict[str, Job] = {}
    for key, members in together.items():
        name, least = (key.own_name, minimums[key]) if isinstance(key, GroupRef) else (members[0].pod.name, 1)
        job = _job(name, members, min(least, len(members)))
        job_of.update((each.pod.uid, job) for each in members)
        yield job
    by_uid = {each.pod.uid: each for each in waiting}
    for uid, earlier in later.items():
        job_of[uid] = replace(_job(by_uid[uid].pod.name, [_alone(by_uid[uid])], 1), follows=job_of[earlier])
        yield job_of[uid]


def _job(name: str, members: Sequence[_Waiting], least: int) -> Job:
    first, plans = members[0].pod, [each.plan for each in members]
    submit = min(plan.submit for plan in plans)
    return Job(name, first.namespace, first.labels.get(TEAM_LABEL, ""), submit, partial(list, plans), least)


def _minimums(objects: Objects) -> dict[GroupRef, int]:
    groups: Iterator[PodGroup] = (
        kind.decode(msgspec.json.encode(entry.manifest))
        for kind in POD_GROUP_KINDS.values()
        for entry in objects.of(kind)
    )
    return {group.ref: group.rules.min_member for group in groups}


def _later_waves(waiting: Sequence[_Waiting], objects: Objects) -> dict[str, str]:
    """By UID, the pods of Jobs that are beyond `parallelism`, each with the pod whose end it awaits."""
    of_jobs = [each for each in waiting if controller_of(each.entry)[0] == JOBS.kind]
    of_jobs.sort(key=lambda each: (_job_key(each), len(each.pod.name), each.pod.name))
    later = dict[str, str]()
    for (namespace, name), members in itertools.groupby(of_jobs, _job_key):
        if job := objects.get(JOBS, name, namespace):
            uids = [each.pod.uid for each in members]
            at_once = max(BatchJob.of(job.manifest).spec.parallelism, 1)
            later.update(zip(uids[at_once:], uids, strict=False))
    return later


def _job_key(each: _Waiting) -> tuple[str, str]:
    return each.pod.namespace, controller_of(each.entry)[1]


def _alone(each: _Waiting) -> _Waiting:
    """A gang's later pods start one by one, since the members that have succeeded make up its minimum."""
    manifest = each.plan.manifest
    labels = {key: value for key, value in each.pod.labels.items() if key != GROUP_LABEL}
    spec = {key: value for key, value in manifest["spec"].items() if key != "schedulingGroup"}
    annotations = each.pod.annotations | {GANG_ANNOTATION: "false"}
    metadata = manifest["metadata"] | {"labels": labels, "annotations": annotations, "ownerReferences": []}
    alone = manifest | {"metadata": metadata, "spec": spec}
    return replace(each, plan=replace(each.plan, manifest=alone))
