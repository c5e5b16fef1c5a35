"""Brings one Job's PodGroup, and its pods' labels, in line with the Job.

Everything is read afresh and every write names the object that it is meant for, so replicas need no leader.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

from scheduler.gangs.jobs import Described, Job, Metadata
from scheduler.gangs.podgroups import GROUP_LABEL, POD_GROUPS
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError
from scheduler.kube.listing import PAGE_SIZE
from scheduler.model.pod_decoding import PODS
from scheduler.model.unstructured import resource
from scheduler.model.wire import Wire

JOBS = resource("batch/v1", "Job", "jobs")
_EVENTS = resource("events.k8s.io/v1", "Event", "events")
_MANAGED_BY, _BERTH = "app.kubernetes.io/managed-by", "berth"
_PATCHES_IN_FLIGHT = 16

log = structlog.get_logger()


class Blocked(Exception):
    """The Job cannot have its PodGroup until somebody acts."""


class _GroupSpec(Wire):
    min_member: int = 0


class _GroupStatus(Wire):
    succeeded: int = 0


class Group(Described):
    spec: _GroupSpec = msgspec.field(default_factory=_GroupSpec)
    status: _GroupStatus = msgspec.field(default_factory=_GroupStatus)

    @property
    def made_here(self) -> bool:
        return self.metadata.labels.get(_MANAGED_BY) == _BERTH

    def belongs_to(self, job: Job) -> bool:
        owner = self.metadata.controller
        return self.made_here and owner is not None and owner.uid == job.metadata.uid


class _Page(Wire):
    metadata: dict[str, Any]
    items: list[Described]


class Groups:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._patching = asyncio.Semaphore(_PATCHES_IN_FLIGHT)

    async def read_job(self, key: str) -> Job | None:
        body = await self._get(path(JOBS, *key.split("/")))
        return msgspec.json.decode(body, type=Job) if body else None

    async def reconcile(self, job: Job) -> None:
        """Raises `Blocked`, `KubeError` or `msgspec.DecodeError`."""
        body = await self._get(_path_of_group(job))
        group = msgspec.json.decode(body, type=Group) if body else None
        if not job.is_gang:
            if group and group.belongs_to(job):
                await self._disband(job, group)
            return
        if group is None:
            await self._create(job)
        elif group.belongs_to(job):
            await self._update(job, group)
        elif group.made_here or group.metadata.owner_references:
            raise Blocked(f'PodGroup "{job.metadata.key}" belongs to another workload, or is left from one')
        # Else the user has written the Job's PodGroup, and it stays as it is.

        # Bound pods join too, or a Job that was annotated late would never be complete.
        if pods := await self._pods(job, f"!{GROUP_LABEL}"):
            # Pods of a newer, larger Job must not join while the group has its old size.
            current = await self.read_job(job.metadata.key)
            if current and current.metadata.generation == job.metadata.generation:
                await self._label(pods, job.metadata.name)

    async def warn(self, job: Job, message: str) -> None:
        """Puts an Event on the Job, where its owner will look."""
        meta = job.metadata
        event = {
            "metadata": {"generateName": f"{meta.name}-"},
            "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Warning",
            "reason": "FailedPodGroup",
            "action": "Reconcile",
            "note": message.encode()[:1024].decode(errors="ignore"),
            "regarding": {**_reference(job), "namespace": meta.namespace},
            "reportingController": "berth.scheduler/controller",
            "reportingInstance": "berth-controller",
        }
        await self._client.request("POST", path(_EVENTS, meta.namespace), body=msgspec.json.encode(event))

    async def _create(self, job: Job) -> None:
        meta = job.metadata
        group = {
            "apiVersion": POD_GROUPS.api_version,
            "kind": POD_GROUPS.kind,
            "metadata": {
                "name": meta.name,
                "labels": {_MANAGED_BY: _BERTH},
                "annotations": meta.topology,
                "ownerReferences": [{**_reference(job), "controller": True}],
            },
            "spec": {"minMember": await self._min_member(job, 0)},
        }
        try:
            await self._client.request(
                "POST", path(POD_GROUPS, meta.namespace), body=msgspec.json.encode(group)
            )
        except ApiError as error:
            if error.code == 404:
                raise Blocked(f"the CustomResourceDefinition {POD_GROUPS} is not installed") from None
            raise
        log.info("created a PodGroup", job=meta.key)

    async def _update(self, job: Job, group: Group) -> None:
        size, topology = await self._min_member(job, group.status.succeeded), job.metadata.topology
        if (group.spec.min_member, group.metadata.topology) != (size, topology):
            annotations = dict.fromkeys(group.metadata.topology) | topology
            metadata = {"uid": group.metadata.uid, "annotations": annotations}
            await self._patch(_path_of_group(job), {"metadata": metadata, "spec": {"minMember": size}})

    async def _min_member(self, job: Job, reported_succeeded: int) -> int:
        """The group's status may lag, so the pods are counted before the gang is made smaller."""
        if job.min_member(reported_succeeded) == job.full_size:
            return job.full_size
        return job.min_member(len(await self._pods(job, fields="status.phase=Succeeded")))

    async def _disband(self, job: Job, group: Group) -> None:
        if job.template_group is None:
            await self._label(await self._pods(job, f"{GROUP_LABEL}={job.metadata.name}"), None)
        options = msgspec.json.encode({"preconditions": {"uid": group.metadata.uid}})
        await self._client.request("DELETE", _path_of_group(job), body=options)
        log.info("deleted the PodGroup of a Job that is no longer a gang", job=job.metadata.key)

    async def _pods(self, job: Job, *labels: str, fields: str = "") -> list[Metadata]:
        own = (f"{key}={value}" for key, value in job.spec.selector.match_labels.items())
        params = {
            "labelSelector": ",".join([*own, *labels]),
            "fieldSelector": fields,
            "limit": str(PAGE_SIZE),
        }
        pods: list[Metadata] = []
        while True:
            body = await self._client.request("GET", path(PODS, job.metadata.namespace), params=params)
            page = msgspec.json.decode(body, type=_Page)
            pods += (item.metadata for item in page.items)
            if not page.metadata.get("continue"):
                return [pod for pod in pods if pod.controller and pod.controller.uid == job.metadata.uid]
            params["continue"] = page.metadata["continue"]

    async def _label(self, pods: list[Metadata], group: str | None) -> None:
        async def label(pod: Metadata) -> None:
            patch = {"metadata": {"uid": pod.uid, "labels": {GROUP_LABEL: group}}}
            async with self._patching:
                await self._patch(path(PODS, pod.namespace, pod.name), patch)

        for outcome in await asyncio.gather(*map(label, pods), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _patch(self, target: str, patch: dict[str, Any]) -> None:
        body = msgspec.json.encode(patch)
        await self._client.request("PATCH", target, body=body, content_type="application/merge-patch+json")

    async def _get(self, target: str) -> bytes | None:
        try:
            return await self._client.request("GET", target)
        except ApiError as error:
            if error.code == 404:
                return None
            raise


def _path_of_group(job: Job) -> str:
    return path(POD_GROUPS, job.metadata.namespace, job.metadata.name)


def _reference(job: Job) -> dict[str, str]:
    meta = job.metadata
    return {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": meta.name, "uid": meta.uid}
