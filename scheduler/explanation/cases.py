"""Gathers a pod and the cluster around it, from an API server or from files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from scheduler.cache.cache import Feed
from scheduler.clock import RealClock, VirtualClock
from scheduler.explanation.namespace import Namespace, status_of
from scheduler.explanation.policy import Policy, from_file, installed
from scheduler.explanation.workloads import Members, Prefix, Reference, members_of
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
from scheduler.simulation.objects import Manifest, Objects, dig
from scheduler.simulation.simulation import offline_caveats

_KUBE_SCHEDULER = "default-scheduler"


class ExplainError(Exception):
    """The pod or the workload cannot be read."""


@dataclass
class Case:
    manifest: Manifest
    """The pod, or a workload that has no pods."""
    scheduler: MemoryCluster
    policy: Policy
    gaps: list[str]
    """What the real scheduler takes into account and this one cannot, so that the verdict may be wrong."""
    notes: list[str] = field(default_factory=list)
    members: Members | None = None
    """If a workload was asked about."""
    published: list[str] = field(default_factory=list)
    is_judged: bool = True
    """False if there is no pod to judge, or the nodes cannot be read."""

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
    prefix: Prefix | None = None,
) -> Case:
    policy = from_file(config, registry, preset)
    scheduler = MemoryCluster(policy.config, registry, VirtualClock(0.0))
    objects = reading.read(files, kinds.needed_by([scheduler]), namespace, version)
    cluster.complete(objects)
    members = None
    if prefix and prefix.may_be_namespace and objects.get(PODS, name, prefix.word):
        namespace = prefix.word
    elif prefix and (found := _workload_in_files(objects, prefix, namespace, name)):
        manifest, members = found
        if manifest["kind"] != PODS.kind:
            return Case(manifest, scheduler, policy, [], objects.notes, members, status_of(manifest), False)
        name = manifest["metadata"]["name"]
    elif prefix and (prefix.known_kinds() or not prefix.may_be_namespace):
        raise ExplainError(f'the input has no {prefix.word} "{name}" in namespace "{namespace}"')
    elif prefix:
        namespace = prefix.word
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
    case = Case(pod.manifest, scheduler, policy, _caveats(policy, registry), objects.notes, members)
    if pod.held:
        case.notes.append(
            "The pod is one of a rollout, and is judged beside all the old pods. simulate rolls it out."
        )
    if "schedulerName" in pod.spec and not policy.serves(case.scheduler_name):
        case.notes.append(
            f"{_unknown_profile_note(case)} A file cannot tell whether that scheduler is running."
        )
    return case


def _workload_in_files(
    objects: Objects, prefix: Prefix, namespace: str, name: str
) -> tuple[Manifest, Members] | None:
    """Its first pod, or the workload itself if it has none."""
    own = {
        (each.manifest["kind"], each.name): each.manifest for each in objects if each.namespace == namespace
    }
    pods = [each.manifest for each in objects.of(PODS) if each.namespace == namespace]
    members = members_of(prefix, name, pods, lambda owner: own.get((owner.kind, owner.name)))
    if members and (live := members.waiting or members.bound):
        return live[0], members
    named = (
        each for (kind, its), each in own.items() if its == name and prefix.names(each["apiVersion"], kind)
    )
    workload = next(named, None)
    return (workload, Members(Reference.to(workload), [], [])) if workload else None


async def from_cluster(
    client: Client,
    namespace: str,
    name: str,
    config: Path | None,
    registry: Registry,
    version: KubernetesVersion | None = None,
    preset: str | None = None,
    prefix: Prefix | None = None,
) -> Case:
    """Reads with the caller's permissions. What those do not allow is listed in `gaps`."""
    policy, gaps = from_file(config, registry, preset), list[str]()
    manifest, members = await _find(client, namespace, name, prefix)
    home = Namespace(client, manifest["metadata"]["namespace"])
    if members and manifest["kind"] != PODS.kind:
        case = Case(
            manifest, MemoryCluster(policy.config, registry), policy, [], [], members, is_judged=False
        )
        await _add_published(home, case)
        return case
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
        members=members,
    )
    version = version or await _server_version(client, case)
    case.scheduler.cache.put_kubernetes_version(version)
    case.notes += filter(None, [version.caveat])
    await _fill(client, case)
    if case.gaps:
        await _add_published(home, case)
    if not dig(manifest, "spec").get("nodeName") and (note := await _why_not_running(client, case)):
        case.notes.append(note)
    if case.is_judged and not policy.serves(scheduler_name):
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


async def _find(
    client: Client, namespace: str, name: str, prefix: Prefix | None
) -> tuple[Manifest, Members | None]:
    """The pod; or a workload's first pod, or the workload itself if it has none."""
    if prefix is None:
        return await _get_pod(Namespace(client, namespace), name), None
    failure = None
    if prefix.may_be_namespace:
        try:
            return await _get_pod(Namespace(client, prefix.word), name), None
        except ExplainError as error:
            failure = None if prefix.known_kinds() else error
    try:
        return await _get_workload(Namespace(client, namespace), prefix, name)
    except ExplainError as error:
        raise failure or error from None


async def _get_pod(home: Namespace, name: str) -> Manifest:
    try:
        manifest = await home.get(PODS, name)
    except ApiError as error:
        raise ExplainError(
            Permission("get", "", "pods", namespace=home.name, name=name).explain(error)
        ) from None
    if manifest is None:
        raise ExplainError(f'there is no pod "{name}" in namespace "{home.name}"')
    return manifest


async def _get_workload(home: Namespace, prefix: Prefix, name: str) -> tuple[Manifest, Members]:
    try:
        members = await home.members(prefix, name)
    except ApiError as error:
        raise ExplainError(Permission("list", "", "pods", namespace=home.name).explain(error)) from None
    if members and (live := members.waiting or members.bound):
        return live[0], members
    for kind in [members.owner.resource] if members else prefix.known_kinds():
        for workload in await home.readable(kind, **named(name)):
            return workload, Members(Reference.to(workload), [], [])
    unseen = f"; you may not list {', '.join(home.forbidden)}" if home.forbidden else ""
    raise ExplainError(
        f'found no {prefix.word} "{name}" in namespace "{home.name}", and no pod of one{unseen}'
    )


async def _add_published(home: Namespace, case: Case) -> None:
    members = case.members
    pods = members.waiting if members else [case.manifest]
    case.published = await home.published(pods, members.owner if members else None)
    if "events" in home.forbidden:
        case.notes.append("Events are left out, as you may not list them.")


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
        case.is_judged = False
        case.gaps = ["You may not list nodes, so this is what the scheduler has published, and no more."]
        return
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
