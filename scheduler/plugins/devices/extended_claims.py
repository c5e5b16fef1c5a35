"""The claim that berth makes for a pod whose extended resources are served by devices."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from scheduler.framework import Node, Pod, Status
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.quantity import amount, parse_nanos
from scheduler.model.wire import Quantities, Wire
from scheduler.plugins.devices.requests import MAX_DEVICES

_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"

Document = dict[str, Any]


class _Resources(Wire):
    requests: Quantities | None = None


class _Container(Wire):
    name: str = ""
    restart_policy: str | None = None
    resources: _Resources | None = None


class _Spec(Wire):
    init_containers: list[_Container] | None = None
    containers: list[_Container] | None = None


class _Pod(Wire):
    spec: _Spec


_decode_pod = msgspec.json.Decoder(_Pod).decode


class _Ask(NamedTuple):
    """One container's request for one resource."""

    container: str
    request_name: str
    devices: int
    is_long_running: bool


class ExtendedClaim(NamedTuple):
    claim: ResourceClaim
    """It exists only in memory, and so has no UID."""
    manifest: Document
    request_mappings: list[Document]
    """For the pod's `status.extendedResourceClaimStatus`."""


def owner_of(claim: ResourceClaim) -> list[str]:
    """An indexer: the UID of the pod for whose extended resources the claim was made."""
    is_extended = claim.annotations.get(_ANNOTATION) == "true"
    return [claim.controller.uid] if is_extended and claim.controller else []


class ExtendedRequests:
    """A waiting pod's requests for resources that a DeviceClass answers to."""

    def __init__(self, pod: Pod, classes: Mapping[str, str], version: KubernetesVersion) -> None:
        self._pod = pod
        # Before that, the API server lets a container have only one request for each resource.
        self._may_combine = version >= (1, 35)
        self.classes = {name: classes[name] for name in sorted(pod.requests) if self._asks_for(name, classes)}
        spec = _decode_pod(pod.json).spec
        self._asks = {name: tuple(_asks(spec, name)) for name in self.classes}
        self._claims: dict[tuple[str, ...], ExtendedClaim | Status] = {}
        self.shape = (
            self._may_combine,
            tuple(
                (name, self.classes[name], pod.requests[name], tuple(ask[2:] for ask in asks))
                for name, asks in self._asks.items()
            ),
        )
        """Equal for pods whose claims need the same devices."""

    def _asks_for(self, resource: str, classes: Mapping[str, str]) -> bool:
        return resource in classes and self._pod.requests[resource] > 0

    def not_offered_by(self, node: Node) -> tuple[str, ...]:
        """A device plugin serves the others."""
        return tuple(name for name in self.classes if not node.allocatable.get(name))

    def claim_on(self, node: Node) -> ExtendedClaim | None:
        claim = self.claim_for(resources) if (resources := self.not_offered_by(node)) else None
        return claim if isinstance(claim, ExtendedClaim) else None

    def claim_for(self, resources: tuple[str, ...]) -> ExtendedClaim | Status:
        """The claim for these of its resources, or why there can be none."""
        if resources not in self._claims:
            self._claims[resources] = self._claim_for(resources)
        return self._claims[resources]

    def _claim_for(self, resources: tuple[str, ...]) -> ExtendedClaim | Status:
        pod, requests, mappings = self._pod, list[Document](), list[Document]()
        for resource in resources:
            fewest, _ = _plan(self._asks[resource], may_combine=True)
            if sum(fewest.values()) != pod.requests[resource]:
                return Status.unresolvable(f"cannot serve the pod's overhead of {resource} by devices")
            counts, uses = _plan(self._asks[resource], may_combine=self._may_combine)
            exactly = {"deviceClassName": self.classes[resource], "allocationMode": "ExactCount"}
            requests += [{"name": name, "exactly": exactly | {"count": n}} for name, n in counts.items()]
            mappings += [{"containerName": c, "resourceName": resource, "requestName": r} for c, r in uses]
        if sum(each["exactly"]["count"] for each in requests) > MAX_DEVICES:
            names = " and ".join(resources)
            return Status.unresolvable(
                f"cannot serve {names} by devices: a claim holds at most {MAX_DEVICES}"
            )
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        prefix = f"{pod.name}-extended-resources-"
        metadata = {
            "generateName": prefix,
            "namespace": pod.namespace,
            "annotations": {_ANNOTATION: "true"},
            "ownerReferences": [owner],
        }
        manifest: Document = {
            "apiVersion": RESOURCE_CLAIMS.api_version,
            "kind": RESOURCE_CLAIMS.kind,
            "metadata": metadata,
            "spec": {"devices": {"requests": requests}},
        }
        # No object's name ends in a hyphen, so the prefix serves as the name until the claim is created.
        named = manifest | {"metadata": metadata | {"name": prefix}}
        return ExtendedClaim(RESOURCE_CLAIMS.decode(msgspec.json.encode(named)), manifest, mappings)


def _asks(spec: _Spec, resource: str) -> Iterator[_Ask]:
    """In the order in which the containers start."""
    init_containers = spec.init_containers or []
    for index, container in enumerate([*init_containers, *(spec.containers or ())]):
        requests = (container.resources and container.resources.requests) or {}
        if count := amount(resource, parse_nanos(requests.get(resource, 0))):
            name = f"container-{index}-request-{sorted(requests).index(resource)}"
            is_long_running = index >= len(init_containers) or container.restart_policy == "Always"
            yield _Ask(container.name, name, count, is_long_running)


def _plan(asks: tuple[_Ask, ...], *, may_combine: bool) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The size of each request by its name, and each container with each request that it uses.

    An init container has ended before the long-running containers after it start, so it uses their devices.
    Init containers run one at a time, so those that need more share one further request.
    Without `may_combine`, each container gets all its devices from a single request.
    """
    counts = {ask.request_name: ask.devices for ask in asks if ask.is_long_running}
    uses = [(ask.container, ask.request_name) for ask in asks if ask.is_long_running]
    lacking: dict[_Ask, int] = {}
    for position, ask in enumerate(asks):
        needed = 0 if ask.is_long_running else ask.devices
        for later in asks[position + 1 :]:
            if needed > 0 and later.is_long_running and (may_combine or later.devices >= needed):
                uses.append((ask.container, later.request_name))
                needed -= later.devices
        if needed > 0:
            lacking[ask] = needed
    if lacking:
        neediest = max(lacking, key=lacking.__getitem__)
        counts[neediest.request_name] = lacking[neediest]
        uses += [(ask.container, neediest.request_name) for ask in lacking]
    return counts, uses
