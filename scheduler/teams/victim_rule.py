"""Whose pods a preemption may take, given the quotas."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from scheduler.framework import Handle, Pod
from scheduler.teams.quotas import Ledger, charge


class Borrowers:
    """The pods that hold what their namespaces have borrowed. Good for one search."""

    def __init__(
        self, handle: Handle, ledger: Ledger, resources: Collection[str], importance: Callable[[Pod], Any]
    ) -> None:
        self._handle = handle
        self._ledger = ledger
        self._resources = resources
        self._importance = importance
        self._borrowed: dict[str, Counter[str]] = {}
        self._on_node: dict[str, set[str]] = {}

    def __contains__(self, pod: Pod) -> bool:
        if pod.node_name not in self._on_node:
            self._on_node[pod.node_name] = self._pick(pod.node_name)
        return pod.uid in self._on_node[pod.node_name]

    def _pick(self, node_name: str) -> set[str]:
        """The least important pods first, and of each namespace only until it is back at its minimum."""
        node, picked = self._handle.nodes.get(node_name), set()
        excess: dict[str, Counter[str]] = {}
        pods = [
            pod for pod in (self._handle.pods_on(node) if node else ()) if self._ledger.quotas(pod.namespace)
        ]
        for pod in sorted(pods, key=lambda pod: (self._importance(pod), pod.key)):
            if pod.namespace not in self._borrowed:
                self._borrowed[pod.namespace] = self._ledger.borrowed(pod.namespace)
            left, held = excess.setdefault(pod.namespace, self._borrowed[pod.namespace].copy()), charge(pod)
            if self._ledger.is_leaving(pod):
                picked.add(pod.uid)
            elif any(left[resource] > 0 and held.get(resource) for resource in self._resources):
                picked.add(pod.uid)
                left.subtract(held)
        return picked
