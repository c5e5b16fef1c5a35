"""The timeline of a recording. What berth decided is decided again, and all else happens when it did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from scheduler.framework import NODES, PODS
from scheduler.model.preemption_taint import preemption_taint_key
from scheduler.replay.recording import notes
from scheduler.replay.recording.claims import Claims
from scheduler.replay.recording.jobs import Jobs
from scheduler.replay.recording.pods import RecordedPod, recorded_pods, with_replacements
from scheduler.replay.recording.reading import Life, read_recording
from scheduler.replay.timeline import Change, Timeline
from scheduler.simulation import kinds
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import dig


def recorded_timeline(path: Path, schedulers: Sequence[MemoryCluster]) -> Timeline:
    """Raises `InputError`."""
    recording = read_recording(path, kinds.needed_by(schedulers))
    names = {*recording.header.schedulers, *(name for each in schedulers for name in each.frameworks)}
    of_jobs, others = _split(recorded_pods(recording), names)
    for each in (*of_jobs, *others):
        if membership := next(filter(None, (one.cache.membership_of(each.pod) for one in schedulers)), None):
            each.pod = replace(each.pod, membership=membership)
    chains, claims = with_replacements(of_jobs), Claims(recording, of_jobs, others)
    jobs = Jobs(recording, chains, others, claims)

    edited = claims.changes | jobs.changes
    edited |= {pod.life: [] for pod in of_jobs}
    edited |= {pod.life: list(_once_placed(pod)) for pod in others}
    own_taints = set(map(preemption_taint_key, names))
    edited |= {life: list(_untainted(life, own_taints)) for life in recording.of(NODES)}
    changes = [
        each for life in recording.lives for each in (edited[life] if life in edited else _as_was(life))
    ]

    version = recording.kubernetes_version
    timeline = Timeline(in_order(changes), jobs.jobs, recording.header.start, kubernetes_version=version)
    timeline.notes += [
        *filter(None, [version.caveat]),
        *recording.notes,
        *notes.about_recording(recording, (kind for each in schedulers for kind in kinds.watched_by(each))),
        *notes.about_jobs(chains),
        *notes.about_others(others, names),
    ]
    if claims.rebound:
        timeline.notes.append("Volume claims that waited for a job's pod are bound where the replay puts it.")
    if any(job.follows for job in jobs.jobs):
        timeline.notes.append("A gang that took the name of an earlier one arrives only once that is over.")
    return timeline


def in_order(changes: Iterable[Change]) -> list[Change]:
    """Within one moment, pods come after their nodes and claims."""
    return sorted(changes, key=lambda change: (change.time, change.manifest["kind"] == PODS.kind))


def _split(pods: Iterable[RecordedPod], schedulers: set[str]) -> tuple[list[RecordedPod], list[RecordedPod]]:
    """The pods of jobs, and the others. One that might meet a namesake gets a name that no pod can have."""
    of_jobs, others = list[RecordedPod](), list[RecordedPod]()
    seen, moved = Counter[str](), set[str]()
    for each in pods:
        key, is_job = each.life.key, each.waited_in_recording and each.pod.scheduler_name in schedulers
        (of_jobs if is_job else others).append(each)
        seen[key] += 1
        if is_job:
            moved.add(key)
        if key in moved and seen[key] > 1:
            each.name += f"~{seen[key]}"
    return of_jobs, others


def _as_was(life: Life) -> Iterator[Change]:
    for version in life.versions:
        yield Change(version.time, version.manifest())
    if life.deleted is not None:
        yield Change(life.deleted, life.versions[-1].manifest(), is_deletion=True)


def _once_placed(pod: RecordedPod) -> Iterator[Change]:
    for change in _as_was(pod.life):
        if dig(change.manifest, "spec").get("nodeName"):
            change.manifest["metadata"]["name"] = pod.name
            yield change


def _untainted(node: Life, keys: set[str]) -> Iterator[Change]:
    """Without the taints that marked the recorded scheduler's preemptions."""
    for change in _as_was(node):
        if taints := (spec := dig(change.manifest, "spec")).get("taints"):
            spec["taints"] = [taint for taint in taints if taint.get("key") not in keys]
        yield change
