"""Pods of a gang Job that the controller has not yet put into their PodGroup.

A Job's pods are created without the group's label. Holding them here, rather than labelling them in a
webhook that may be down, is what keeps one of them from being bound alone.
"""

import asyncio

import msgspec

from scheduler.framework import Action, Handle, Hint, Pod, Status
from scheduler.framework.experimental import INCOMPLETE
from scheduler.gangs.podgroups import GANG_ANNOTATION
from scheduler.model import wire
from scheduler.model.resource import Json, Object, Resource

WATCH_PATIENCE = 5.0
"""Seconds for which the watch of Jobs may trail that of pods. After that a Job is taken to be gone."""


class Job(Object, kw_only=True):
    gang: bool


class _Job(wire.Wire):
    metadata: wire.Metadata


def _decode(json: Json) -> Job:
    meta = msgspec.json.decode(json, type=_Job).metadata
    annotations = msgspec.json.decode(meta.annotations, type=dict[str, str] | None) or {}
    gang = annotations.get(GANG_ANNOTATION) == "true"
    return Job(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
        gang=gang,
    )


JOBS = Resource("batch/v1", "Job", "jobs", _decode)


class JobGate:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._jobs = handle.watch(JOBS)
        self._watched = False  # Offline, a Job that is absent stays so.
        self._awaited: dict[str, dict[str, Pod]] = {}  # By the UID of the Job, then of the pod.
        self._given_up: dict[str, Pod] = {}
        self._awaiting = asyncio.Event()
        self.hint = Hint(JOBS, Action.ALL, _settles_own_job)

    def check(self, pod: Pod) -> Status | None:
        """Why a pod that names no PodGroup may not be placed alone, if it may not."""
        owner = pod.controller
        if owner is None or owner.kind != JOBS.kind or owner.api_version != JOBS.api_version:
            return None
        job = self._jobs.get(owner.name, pod.namespace)
        if job is not None and job.uid == owner.uid:
            if not job.gang:
                return None
            message = f'waiting for the berth controller to add the pod to the PodGroup of Job "{job.key}"'
            return Status.unresolvable(message, reason=INCOMPLETE)
        if not self._watched or pod.uid in self._given_up:
            return None
        self._awaited.setdefault(owner.uid, {})[pod.uid] = pod
        self._awaiting.set()
        message = f'waiting to learn whether Job "{pod.namespace}/{owner.name}" is a gang'
        return Status.unresolvable(message, reason=INCOMPLETE)

    async def run(self) -> None:
        self._watched = True
        while True:
            await self._awaiting.wait()
            self._awaiting.clear()
            due = list(self._awaited)
            await asyncio.sleep(WATCH_PATIENCE)
            self._give_up([pod for uid in due for pod in self._awaited.pop(uid).values()])

    def _give_up(self, pods: list[Pod]) -> None:
        known = (*self._given_up.values(), *pods)
        self._given_up = {pod.uid: pod for pod in known if self._still_waits(pod)}
        self._handle.wake(pods)

    def _still_waits(self, pod: Pod) -> bool:
        current = self._handle.pods.get(pod.name, pod.namespace)
        return current is not None and current.uid == pod.uid and not current.node_name


def _settles_own_job(pod: Pod, old: Job | None, new: Job | None) -> bool:
    if old and new and (old.uid, old.gang) == (new.uid, new.gang):
        return False
    return pod.controller is not None and any(job and job.uid == pod.controller.uid for job in (old, new))
