"""What each namespace's placed pods use, whoever placed them."""

from collections import Counter
from dataclasses import dataclass, field

from scheduler.cache.cache import Cache
from scheduler.cache.events import Event
from scheduler.cache.status_changes import SkipsStatusChanges
from scheduler.framework import NODES, Action, NodeInfo, Pod
from scheduler.framework.devices import claim_keys
from scheduler.model.device_claims import RESOURCE_CLAIMS, ResourceClaim
from scheduler.teams.devices import Devices

_MAY_CHANGE_OFFERS = Action.ADD | Action.DELETE | Action.UPDATE_NODE_ALLOCATABLE


@dataclass(slots=True)
class Totals:
    requests: Counter[str] = field(default_factory=Counter)
    devices: Counter[str] = field(default_factory=Counter)
    """By device class. A claim counts once, however many pods share it."""
    claims: Counter[str] = field(default_factory=Counter)
    """How many pods use each."""
    not_offered: Counter[str] = field(default_factory=Counter)
    """The part of `requests` for extended resources that the pods' nodes do not offer."""
    nodes: Counter[str] = field(default_factory=Counter)


class Usage(SkipsStatusChanges):
    """An aggregate."""

    def __init__(self, cache: Cache, devices: Devices | None) -> None:
        self._cache = cache
        self.pods: dict[str, Pod] = {}
        self.terminating: set[str] = set()
        self.of_all: dict[str, Totals] = {}
        self.of_staying: dict[str, Totals] = {}
        """Without terminating pods."""
        self._devices = devices
        self._counted: dict[str, Counter[str]] = {}
        """What each claim that is in use counts for in the totals."""
        self._not_offered: dict[str, dict[str, int]] = {}
        """The same for each pod's requests, by its UID."""

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self.pods[pod.uid] = pod
        if pod.terminating:
            self.terminating.add(pod.uid)
        if self._devices and (not_offered := self._devices.not_offered(pod)):
            self._not_offered[pod.uid] = not_offered
        self._count(pod, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        del self.pods[pod.uid]
        self.terminating.discard(pod.uid)
        self._count(pod, -1)
        self._not_offered.pop(pod.uid, None)

    def refresh(self, pod: Pod, node: NodeInfo) -> None:
        self.pods[pod.uid] = pod

    def counted(self, key: str) -> Counter[str]:
        """A claim's devices, by class."""
        assert self._devices is not None
        return self._counted[key] if key in self._counted else self._devices.of_claim(key)

    def on_event(self, event: Event) -> None:
        if event.resource is NODES and event.action & _MAY_CHANGE_OFFERS:
            self._count_again(self._cache.table.infos.get((event.new or event.old).name))
        elif event.resource is RESOURCE_CLAIMS:
            self._on_claim(event.new or event.old)

    def _count_again(self, node: NodeInfo | None) -> None:
        if node is None:
            return
        for pod in node.pods.values():
            self.remove(pod, node)
            self.add(pod, node)

    def _on_claim(self, claim: ResourceClaim) -> None:
        if self._devices is None or claim.key not in self._counted:
            return
        before, after = self._counted[claim.key], self._devices.of_claim(claim.key)
        self._counted[claim.key] = after
        for totals in (self.of_all.get(claim.namespace), self.of_staying.get(claim.namespace)):
            if totals and claim.key in totals.claims:
                totals.devices.subtract(before)
                totals.devices.update(after)

    def _count(self, pod: Pod, sign: int) -> None:
        keys = claim_keys(pod) if pod.resource_claims and self._devices else set()
        for key in keys - self._counted.keys():
            assert self._devices is not None
            self._counted[key] = self._devices.of_claim(key)
        for by_namespace in (self.of_all,) if pod.terminating else (self.of_staying, self.of_all):
            totals = by_namespace.get(pod.namespace) or by_namespace.setdefault(pod.namespace, Totals())
            for resource, amount in pod.requests.items():
                totals.requests[resource] += sign * amount
            totals.requests["pods"] += sign * ("pods" not in pod.requests)
            for resource, amount in self._not_offered.get(pod.uid, {}).items():
                totals.not_offered[resource] += sign * amount
            for key in keys:
                self._count_claim(totals, key, sign)
            totals.nodes[pod.node_name] += sign
            if not totals.nodes[pod.node_name]:
                del totals.nodes[pod.node_name]
            if not totals.nodes:
                del by_namespace[pod.namespace]
        for key in keys if sign < 0 else ():
            if key not in self.of_all.get(pod.namespace, _NOTHING).claims:
                del self._counted[key]

    def _count_claim(self, totals: Totals, key: str, sign: int) -> None:
        totals.claims[key] += sign
        if not totals.claims[key]:
            del totals.claims[key]
            totals.devices.subtract(self._counted[key])
        elif sign > 0 and totals.claims[key] == 1:
            totals.devices.update(self._counted[key])


_NOTHING = Totals()
