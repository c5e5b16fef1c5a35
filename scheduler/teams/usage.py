"""What each namespace's placed pods use, whoever placed them."""

from collections import Counter
from dataclasses import dataclass, field

from scheduler.cache.events import Event
from scheduler.framework import NodeInfo, Pod
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.teams.devices import Devices, claim_keys


@dataclass(slots=True)
class Totals:
    requests: Counter[str] = field(default_factory=Counter)
    devices: Counter[str] = field(default_factory=Counter)
    """By device class. A claim counts once, however many pods share it."""
    claims: Counter[str] = field(default_factory=Counter)
    """How many pods use each."""
    nodes: Counter[str] = field(default_factory=Counter)


class Usage:
    """An aggregate."""

    def __init__(self, devices: Devices | None) -> None:
        self.pods: dict[str, Pod] = {}
        self.terminating: set[str] = set()
        self.of_all: dict[str, Totals] = {}
        self.of_staying: dict[str, Totals] = {}
        """Without terminating pods."""
        self._devices = devices
        self._counted: dict[str, Counter[str]] = {}
        """What each claim that is in use counts for in the totals."""

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self.pods[pod.uid] = pod
        if pod.terminating:
            self.terminating.add(pod.uid)
        self._count(pod, 1)

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        del self.pods[pod.uid]
        self.terminating.discard(pod.uid)
        self._count(pod, -1)

    def on_event(self, event: Event) -> None:
        claim = event.new or event.old
        if self._devices is None or event.resource is not RESOURCE_CLAIMS or claim.key not in self._counted:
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
