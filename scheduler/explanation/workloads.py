"""Which pods belong to `job/x`, `deploy/x`, `podgroup/x` or any other owner."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.framework import PODS, Pod, resource
from scheduler.gangs.groups import RESOURCES as POD_GROUP_KINDS
from scheduler.gangs.podgroups import groups_of
from scheduler.model.resource import Resource
from scheduler.simulation import kinds
from scheduler.simulation.objects import Manifest, dig

POD_GROUP = "PodGroup"
_SHORT_NAMES = {
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "lws": "leaderworkerset",
    "pg": "podgroup",
    "rc": "replicationcontroller",
    "ro": "rollout",
    "rs": "replicaset",
    "sts": "statefulset",
    "vcjob": "job.batch.volcano.sh",
}
# These name a pod's owner even if the object between them cannot be read.
_OWNER_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    "leaderworkerset.sigs.k8s.io/name": ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
}
_HASH_LABELS = {"pod-template-hash": kinds.DEPLOYMENTS, "rollouts-pod-template-hash": kinds.ARGO_ROLLOUTS}
_DEEPEST = 8


class Reference(NamedTuple):
    api_version: str
    kind: str
    name: str

    @classmethod
    def to(cls, manifest: Manifest) -> "Reference":
        return cls(manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"])

    @property
    def resource(self) -> Resource[Any]:
        """The plural is a guess, which is right for every kind of workload that berth knows."""
        return resource(self.api_version, self.kind, f"{self.kind.lower()}s")


class Prefix(NamedTuple):
    """What stands before the slash: a kind as kubectl spells it, or a pod's namespace."""

    word: str
    may_be_namespace: bool

    def names(self, api_version: str, kind: str) -> bool:
        word, _, group = _SHORT_NAMES.get(self.word.lower(), self.word.lower()).partition(".")
        own_group, _, version = api_version.rpartition("/")
        is_in_group = f"{own_group}.".startswith(f"{group.removeprefix(f'{version}.')}.")
        return word in (kind.lower(), f"{kind.lower()}s") and (not group or is_in_group)

    def known_kinds(self) -> list[Resource[Any]]:
        known = (*kinds.needed_by([]), *kinds.ONLY_FROM_FILES, *POD_GROUP_KINDS.values())
        return [
            each for each in known if self.names(each.api_version, each.kind) and kinds.is_namespaced(each)
        ]


class Workload(msgspec.Struct):
    """The JSON's `workload`, key for key."""

    kind: str
    name: str
    bound: int
    waiting: int


class Members(NamedTuple):
    owner: Reference
    waiting: list[Manifest]
    """The largest first, as those are the likeliest not to fit."""
    bound: list[Manifest]

    @property
    def workload(self) -> Workload:
        return Workload(self.owner.kind, self.owner.name, len(self.bound), len(self.waiting))


def members_of(
    prefix: Prefix, name: str, pods: Iterable[Manifest], find: Callable[[Reference], Manifest | None]
) -> Members | None:
    """Of one namespace's pods. None if no pod, not even a finished one, has such an owner."""
    owner, waiting, bound = None, list[tuple[Pod, Manifest]](), list[Manifest]()
    for manifest in pods:
        pod = PODS.decode(msgspec.json.encode(manifest))
        owners = (*_ancestors(manifest, find), *_implied_owners(pod))
        if match := next((o for o in owners if o.name == name and prefix.names(o.api_version, o.kind)), None):
            owner = owner or match
            if pod.finished or pod.terminating:
                continue
            if pod.node_name:
                bound.append(manifest)
            else:
                waiting.append((pod, manifest))
    waiting.sort(key=lambda pair: (*(-amount for amount in _size(pair[0])), len(pair[0].name), pair[0].name))
    return owner and Members(owner, [manifest for _, manifest in waiting], bound)


def owners_of(manifest: Manifest) -> list[Reference]:
    listed = dig(manifest, "metadata").get("ownerReferences") or ()
    return [Reference(*(str(each.get(key, "")) for key in ("apiVersion", "kind", "name"))) for each in listed]


def _ancestors(manifest: Manifest, find: Callable[[Reference], Manifest | None]) -> Iterator[Reference]:
    level = owners_of(manifest)
    for _ in range(_DEEPEST):
        yield from level
        level = list({above: None for each in level for above in owners_of(find(each) or {})})


def _implied_owners(pod: Pod) -> Iterator[Reference]:
    for ref in groups_of(pod):
        for kind in POD_GROUP_KINDS.values():
            if kind.group == ref.api:
                yield Reference(kind.api_version, POD_GROUP, ref.name)
    for label, (api_version, kind_name) in _OWNER_LABELS.items():
        if name := pod.labels.get(label):
            yield Reference(api_version, kind_name, name)
    for label, owner in _HASH_LABELS.items():
        if pod.controller and (revision := pod.labels.get(label)):
            yield Reference(owner.api_version, owner.kind, pod.controller.name.removesuffix(f"-{revision}"))


def _size(pod: Pod) -> tuple[int, int, int]:
    devices = len(pod.resource_claims) + sum(amount for name, amount in pod.requests.items() if "/" in name)
    return devices, pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
