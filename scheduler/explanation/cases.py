"""Gathers a pod and the cluster around it, from an API server or from files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from scheduler.cache.cache import Feed
from scheduler.clock import RealClock, VirtualClock
from scheduler.explanation.policy import Policy, from_file, installed
from scheduler.framework import NODES, PODS
from scheduler.kube import discovery, wire
from scheduler.kube.access import Permission
from scheduler.kube.client import Client, named, path
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.lease_record import LEASES, LeaseSpec
from scheduler.kube.listing import list_all
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.model.resource import T
from scheduler.runtime.registry import Registry
from scheduler.simulation import cluster, kinds, reading
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Manifest, dig
from scheduler.simulation.simulation import offline_caveats

_KUBE_SCHEDULER = "default-scheduler"


class ExplainError(Exception):
    """The pod or the nodes cannot be read."""


@dataclass
class Case:
    manifest: Manifest
    scheduler: MemoryCluster
    policy: Policy
    gaps: list[str]
    """What the real scheduler takes into account and this one cannot, so that the verdict may be wrong."""
    notes: list[str] = field(default_factory=list)

    @property
    def scheduler_name(self) -> str:
        return _scheduler_name(self.manifest)

    @property
    def profile_name(self) -> str:
        profiles = self.scheduler.frameworks
        return self.scheduler_name if self.scheduler_name in profiles else cluster.main_profile(profiles)


def from_files(
    files: Sequence[Path],
    namespace: str,
    name: str,
    config: Path | None,
    registry: Registry,
    version: KubernetesVersion | None = None,
    preset: str | None = None,
) -> Case:
    policy = from_file(config, registry, preset)
    scheduler = MemoryCluster(policy.config, registry, VirtualClock(0.0))
    objects = reading.read(files, kinds.needed_by([scheduler]), namespace, version)
    cluster.complete(objects)
    pod = objects.get(PODS, name, namespace)
    if pod is None:
        # Such as the same name in another namespace, or the first pod of a workload of that name.
        alike = (each for each in objects.of(PODS) if f"{each.name}-".startswith(f"{name}-"))
        twin = min(alike, key=lambda each: (each.name != name, each.namespace != namespace), default=None)
        hint = f"; did you mean {twin.namespace}/{twin.name}?" if twin else ""
        raise ExplainError(f'the input has no pod "{name}" in namespace "{namespace}"{hint}')
    if pod.refusal:
        raise ExplainError(f"{pod} would not be created: {pod.refusal}")
    cluster.populate(scheduler, objects)
    case = Case(pod.manifest, scheduler, policy, _caveats(policy, registry), objects.notes)
    if "schedulerName" in pod.spec and not policy.serves(case.scheduler_name):
        case.notes.append(
            f"{_unknown_profile_note(case)} A file cannot tell whether that scheduler is running."
        )
    return case


async def from_cluster(
    client: Client,
    namespace: str,
    name: str,
    config: Path | None,
    registry: Registry,
    version: KubernetesVersion | None = None,
    preset: str | None = None,
) -> Case:
    """Reads with the caller's permissions. What those do not allow is listed in `gaps`."""
    policy, gaps = from_file(config, registry, preset), list[str]()
    manifest = await _get_pod(client, namespace, name)
    scheduler_name = _scheduler_name(manifest)
    if config is None and scheduler_name != _KUBE_SCHEDULER:
        releases, gaps = await installed(client, registry, preset)
        if serving := next((each for each in releases if each.serves(scheduler_name)), None):
            policy, gaps = serving, []
    case = Case(
        manifest,
        MemoryCluster(policy.config, registry, VirtualClock(RealClock().now())),
        policy,
        gaps + _caveats(policy, registry),
    )
    version = version or await _server_version(client, case)
    case.scheduler.cache.put_kubernetes_version(version)
    case.notes += filter(None, [version.caveat])
    await _fill(client, case)
    if not dig(manifest, "spec").get("nodeName") and (note := await _why_not_running(client, case)):
        case.notes.append(note)
    if not policy.serves(scheduler_name):
        case.notes.append(_unknown_profile_note(case))
    return case


def _scheduler_name(manifest: Manifest) -> str:
    return str(dig(manifest, "spec").get("schedulerName") or _KUBE_SCHEDULER)


def _caveats(policy: Policy, registry: Registry) -> list[str]:
    return policy.caveats() + offline_caveats(policy.config, registry)


def _unknown_profile_note(case: Case) -> str:
    return (
        f'The pod names the scheduler "{case.scheduler_name}", which this config does not have; '
        f'it is judged by the profile "{case.profile_name}".'
    )


async def _get_pod(client: Client, namespace: str, name: str) -> Manifest:
    try:
        manifest: Manifest = msgspec.json.decode(await client.request("GET", path(PODS, namespace, name)))
    except ApiError as error:
        if error.code == 404:
            raise ExplainError(f'there is no pod "{name}" in namespace "{namespace}"') from None
        raise ExplainError(
            Permission("get", "", "pods", namespace=namespace, name=name).explain(error)
        ) from None
    return manifest


async def _server_version(client: Client, case: Case) -> KubernetesVersion:
    try:
        return await discovery.server_version(client)
    except KubeError as error:
        case.gaps.append(
            f"The cluster's version is taken to be {DEFAULT_VERSION}, as it cannot be read: {error}"
        )
        return DEFAULT_VERSION


async def _fill(client: Client, case: Case) -> None:
    forbidden = {}
    for feed in sorted(case.scheduler.cache.feeds(), key=lambda feed: feed.resource == PODS):
        try:
            found = await list_all(client, feed.resource)
        except ApiError as error:
            if error.code != 403:
                raise
            forbidden[feed.resource] = feed
            continue
        for each in found:
            if feed.resource == PODS and each.scheduler_name == case.scheduler_name:
                each = replace(each, scheduler_name=case.profile_name)  # The rest of its gang too.
            feed.put(each)
    names = ", ".join(sorted(map(str, forbidden)))
    if NODES in forbidden:
        conditions = dig(case.manifest, "status").get("conditions", ())
        said = [
            each["message"] for each in conditions if each["type"] == "PodScheduled" and each.get("message")
        ]
        last_message = f"\nThe scheduler's last word on this pod: {said[0]}" if said else ""
        raise ExplainError(f"missing permission: list, in all namespaces, {names}{last_message}")
    if forbidden:
        case.gaps.append(f"Left out, as you may not list them in all namespaces: {names}.")
    if PODS in forbidden:
        case.gaps.append("Without the other pods, nodes look emptier than they are.")
    for kind, feed in forbidden.items():
        if kinds.is_namespaced(kind):
            for each in await _in_namespace(client, feed, case.manifest["metadata"]["namespace"]):
                feed.put(each)


async def _in_namespace(client: Client, feed: Feed[T], namespace: str) -> list[T]:
    """A pod's claims, group and quota are in its own namespace, which the caller may well read."""
    try:
        page = wire.page(await client.request("GET", path(feed.resource, namespace)))
        return [feed.resource.decode(item) for item in page.items or ()]
    except (ApiError, ValueError):
        return []


async def _why_not_running(client: Client, case: Case) -> str | None:
    """Why the pod's scheduler does not seem to be running, going by its Lease."""
    scheduler, election = case.scheduler_name, case.policy.config.leader_election
    name, namespace = "kube-scheduler" if scheduler == _KUBE_SCHEDULER else scheduler, ""
    if case.policy.serves(scheduler):
        if not election.leader_elect:
            return None
        name, namespace = election.resource_name, election.resource_namespace or ""
    try:
        body = await client.request("GET", path(LEASES, namespace), params=named(name))
    except ApiError:
        return f'Whether the scheduler "{scheduler}" is running is unknown, as its Lease cannot be listed.'
    leases = [LEASES.decode(item).spec for item in wire.page(body).items or ()]
    if any(map(_is_held, leases)):
        return None
    if leases:
        return f'The scheduler "{scheduler}" is not running: nobody holds its Lease "{name}".'
    if any(each["type"] == "PodScheduled" for each in dig(case.manifest, "status").get("conditions", ())):
        return f'The scheduler "{scheduler}" may not be running: there is no Lease "{name}".'
    return f'The scheduler "{scheduler}" is not running: it has no Lease "{name}", and has not tried the pod.'


def _is_held(lease: LeaseSpec) -> bool:
    age = lease.age(datetime.fromtimestamp(RealClock().now(), UTC))
    return age is not None and age < 2 * lease.duration  # Twice, as clocks differ.
