"""Pods of a gang Job that the controller has not yet put into their PodGroup.

A Job's pods are created without the group's label. Holding them here, rather than labelling them in a
webhook that may be down, is what keeps one of them from being bound alone.
"""

import asyncio
from typing import NamedTuple

import msgspec

from scheduler.cache.bounded import Bounded
from scheduler.framework import Action, Handle, Hint, Pod, Status, WriteError
from scheduler.gangs import jobs
from scheduler.gangs.gang import INCOMPLETE
from scheduler.gangs.podgroups import GANG_ANNOTATION
from scheduler.model import wire
from scheduler.model.job_failures import spare_evictions
from scheduler.model.job_settings import JobSettings, job_settings
from scheduler.model.resource import Json, Object, Resource

_WATCH_PATIENCE = 1.0
_RETRY_DELAY = 5.0


class InJobSet(NamedTuple):
    name: str
    role: str
    run: str
    ended: int
    """By how many pods the Job now runs fewer at once than it did at its start."""


class Job(Object, kw_only=True):
    in_jobset: InJobSet | None = None
    gang: bool
    settings: JobSettings
    spare_evictions: float


class _Spec(wire.Wire):
    active_deadline_seconds: int | None = None


class _Status(wire.Wire):
    start_time: str | None = None


class _Job(wire.Wire):
    metadata: wire.Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def _decode(json: Json) -> Job:
    job = msgspec.json.decode(json, type=_Job)
    meta, seconds = job.metadata, job.spec.active_deadline_seconds
    started = job.status.start_time  # A Job that was suspended gets its pods before it gets this.
    deadline = wire.epoch_seconds(started) + seconds if started and seconds is not None else None
    annotations = msgspec.json.decode(meta.annotations, type=dict[str, str] | None) or {}
    gang = annotations.get(GANG_ANNOTATION) == "true"
    settings = job_settings(wire.decode_labels(meta.labels), annotations, deadline=deadline)
    if seconds and not started:
        settings = msgspec.structs.replace(settings, seconds=seconds)
    return Job(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
        in_jobset=_in_jobset(json) if jobs.is_jobset(wire.decode_controller(meta.owner_references)) else None,
        gang=gang,
        settings=settings,
        spare_evictions=spare_evictions(json),
    )


def _in_jobset(json: Json) -> InJobSet:
    job = msgspec.json.decode(json, type=jobs.Job)
    owner, labels = job.metadata.controller, job.metadata.labels
    assert owner is not None
    role, run = labels.get(jobs.ROLE_IN_JOBSET, ""), labels.get(jobs.RESTART_ATTEMPT, "")
    return InJobSet(owner.name, role, run, min(job.full_size, job.spec.parallelism) - job.wanted_at_once)


JOBS = Resource("batch/v1", "Job", "jobs", _decode)


class JobGate:
    """A pod may be seen before its Job.

    It then waits, until the watch shows the Job or the API server denies it.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._jobs = handle.watch(JOBS)
        self._has_cluster = False  # Offline, a Job that is absent stays so.
        self._awaited: dict[str, dict[str, Pod]] = {}  # By the UID of the Job, then of the pod.
        self._no_gangs: Bounded[str, bool] = Bounded(16_384)  # UIDs of unseen Jobs that are gone, or plain.
        self._awaiting = asyncio.Event()
        self.hint = Hint(JOBS, Action.ALL, _settles_own_job)

    def check(self, pod: Pod) -> Status | None:
        """Why a pod that names no PodGroup may not be placed alone, if it may not."""
        owner = pod.controller
        if owner is None or owner.kind != JOBS.kind or owner.api_version != JOBS.api_version:
            return None
        job = self._jobs.get(owner.name, pod.namespace)
        if job is not None and job.uid == owner.uid:
            if not job.gang or job.in_jobset:
                return None
            message = f'waiting for the berth controller to add the pod to the PodGroup of Job "{job.key}"'
            return Status.unresolvable(message, reason=INCOMPLETE)
        if not self._has_cluster or self._no_gangs.get(owner.uid):
            return None
        self._awaited.setdefault(owner.uid, {})[pod.uid] = pod
        self._awaiting.set()
        message = f'waiting to learn whether Job "{pod.namespace}/{owner.name}" is a gang'
        return Status.unresolvable(message, reason=INCOMPLETE)

    async def run(self) -> None:
        self._has_cluster = True
        while await self._awaiting.wait():
            self._awaiting.clear()
            due = list(self._awaited)
            await asyncio.sleep(_WATCH_PATIENCE)
            try:
                for uid in due:
                    await self._look_up(uid)
            except WriteError as error:
                self._handle.log.warning("cannot read a Job, so its pods wait", error=str(error))
                await asyncio.sleep(_RETRY_DELAY)
                self._awaiting.set()

    async def _look_up(self, uid: str) -> None:
        pod = next(iter(self._awaited[uid].values()))
        assert pod.controller is not None
        job = self._jobs.get(pod.controller.name, pod.namespace)
        if job is None or job.uid != uid:
            try:
                job = _decode(
                    await self._handle._shared.outside.read(JOBS, pod.namespace, pod.controller.name)
                )
            except WriteError as error:
                if error.code != 404:
                    raise
                job = None
            if job is None or job.uid != uid or not job.gang:
                self._no_gangs.put(uid, True)
                self._handle.wake(self._awaited[uid].values())
        del self._awaited[uid]


def _settles_own_job(pod: Pod, old: Job | None, new: Job | None) -> bool:
    if old and new and (old.uid, old.gang) == (new.uid, new.gang):
        return False
    return pod.controller is not None and any(job and job.uid == pod.controller.uid for job in (old, new))
