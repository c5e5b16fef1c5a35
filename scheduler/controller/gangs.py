"""Notices when a gang Job needs attention. A Job and its PodGroup have the same key."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import kopf
import msgspec
import structlog

from scheduler.controller.groups import Blocked, Group, Groups
from scheduler.controller.watches import Watches
from scheduler.gangs.jobs import Job
from scheduler.gangs.podgroups import GANG_ANNOTATION, GROUP_LABEL, POD_GROUPS
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.reflector import Reflector
from scheduler.kube.workqueue import WorkQueue
from scheduler.model.resource import Json, Object, Resource

_WORKERS = 4
_RESYNC = 120.0  # kopf does not report what was deleted while it had no watch.

log = structlog.get_logger()


class _SeenGroup(Object, kw_only=True):
    made_here: bool
    fingerprint: object
    """Differs whenever the group needs another look."""


def _decode_group(json: Json) -> _SeenGroup:
    group = msgspec.json.decode(json, type=Group)
    meta = group.metadata
    fingerprint = meta.uid, meta.owner_references, meta.topology, group.spec, group.status
    return _SeenGroup(
        name=meta.name, namespace=meta.namespace, made_here=group.made_here, fingerprint=fingerprint
    )


class GangJobs:
    def __init__(self, client: Client) -> None:
        self._groups = Groups(client)
        # kopf never retries an `on.event` handler, so the handlers only add to this.
        self._queue = WorkQueue(self._reconcile, initial_backoff=0.25, max_backoff=15.0, delay=0.05)
        self._jobs: dict[str, object] = {}  # The fingerprint of each unfinished gang Job.
        self._seen_groups: dict[str, _SeenGroup] = {}
        self._problems: dict[str, str] = {}
        # Not kopf's watch, which would not find a CRD that is installed later.
        groups: Resource[Any] = POD_GROUPS
        self._reflector = Reflector[_SeenGroup](client, replace(groups, decode=_decode_group), self)

    def register(
        self, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, watches: Watches
    ) -> None:
        watches.expect("jobs")
        watches.expect("pods")
        settings.watching.field_selectors["v1", "pods"] = (
            "spec.nodeName=,spec.schedulerName!=default-scheduler"
        )
        settings.watching.label_selectors["v1", "pods"] = f"batch.kubernetes.io/job-name,!{GROUP_LABEL}"

        @kopf.on.event("batch", "v1", "jobs", registry=registry)
        async def on_job(*, event: kopf.RawEvent, body: kopf.Body, **_: Any) -> None:
            key = f"{body.metadata.namespace}/{body.metadata.name}"
            if key in self._jobs or GANG_ANNOTATION in body.metadata.annotations:
                self._on_job(Job.of(event["object"]), deleted=event["type"] == "DELETED")

        @kopf.on.event("v1", "pods", registry=registry)
        async def on_pod(*, event: kopf.RawEvent, body: kopf.Body, **_: Any) -> None:
            # If the Job's own event is still to come, that will find this pod.
            for owner in body.metadata.get("ownerReferences", ()) if event["type"] != "DELETED" else ():
                if (key := f"{body.metadata.namespace}/{owner['name']}") in self._jobs:
                    self._queue.add(key)

    def problem(self) -> str | None:
        """A missing CRD is no fault of the controller's: each Job that needs it gets an event."""
        return self._reflector.problem or (
            None if self._reflector.has_synced else "PodGroups are not listed yet"
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reflector.run())
            for _ in range(_WORKERS):
                tasks.create_task(self._queue.serve())
            while True:
                await asyncio.sleep(_RESYNC)
                for key in self._jobs:
                    self._queue.add(key)

    def _on_job(self, job: Job, deleted: bool) -> None:
        meta = job.metadata
        if deleted or job.is_over or not job.is_gang:
            if self._jobs.pop(meta.key, None):
                self._queue.add(meta.key)
            return
        # With a manual selector, pods lack the label that we watch: only the Job's status tells of them.
        progress = meta.resource_version if job.spec.manual_selector else job.min_member(0)
        fingerprint = meta.uid, meta.generation, meta.topology, progress
        if self._jobs.get(meta.key) != fingerprint:
            self._jobs[meta.key] = fingerprint
            self._queue.add(meta.key)

    # The sink of PodGroups

    def put(self, group: _SeenGroup, /) -> None:
        changed = self._seen_groups.get(group.key) != group
        self._seen_groups[group.key] = group
        if changed and (group.made_here or group.key in self._jobs):
            self._queue.add(group.key)

    def delete(self, key: str, /) -> None:
        self._seen_groups.pop(key, None)
        if key in self._jobs:
            self._queue.add(key)

    def keys(self) -> Iterable[str]:
        return self._seen_groups.keys()

    # What the workers do

    async def _reconcile(self, key: str) -> bool:
        job, known = None, self._jobs.get(key)
        try:
            job = await self._groups.read_job(key)
            if job is not None and not job.is_over:
                await self._groups.reconcile(job)
            elif self._jobs.get(key) is known:  # Else a Job of this name has come meanwhile.
                self._jobs.pop(key, None)
        except (Blocked, KubeError, msgspec.DecodeError) as error:
            lost_a_race = isinstance(error, ApiError) and error.code in (404, 409)
            if not lost_a_race:
                await self._report(key, job, str(error))
            return False
        self._problems.pop(key, None)
        return True

    async def _report(self, key: str, job: Job | None, problem: str) -> None:
        if self._problems.get(key) == problem:
            return
        self._problems[key] = problem
        log.warning("cannot keep a Job's PodGroup; retrying", job=key, error=problem)
        if job is not None:
            with contextlib.suppress(KubeError):
                await self._groups.warn(job, problem)
