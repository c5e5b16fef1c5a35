"""Copies of a node, and the search for how few of them are enough."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from scheduler.framework import NODES, PODS
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.model.storage_decoding import CSI_NODES, STORAGE_CAPACITIES
from scheduler.simulation.daemon_sets import daemon_node
from scheduler.simulation.objects import Entry, Manifest, Objects, controller_of, dig, is_active
from scheduler.simulation.what_if.evictions import stays_with_node

T = TypeVar("T")

_HOSTNAME = "kubernetes.io/hostname"
# These say what state a node is in, and not what sort of node it is.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)
_FIRST_TRY = 64
_TRIES_BELOW = 3


class NodeCopier:
    """A copy has the node's labels, size, devices, CSI drivers and daemon pods, and no other pods."""

    def __init__(self, objects: Objects, node: Entry) -> None:
        """The objects are complete."""
        self._objects, self._node = objects, node
        self._own_names = {node.name, dig(node.metadata, "labels").get(_HOSTNAME, node.name)}
        self._attached = [
            *(each for each in objects.of(RESOURCE_SLICES) if each.spec.get("nodeName") == node.name),
            *(each for each in objects.of(CSI_NODES) if each.name == node.name),
            *(
                each
                for each in objects.of(STORAGE_CAPACITIES)
                if not self._own_names.isdisjoint(dig(each.manifest, "nodeTopology", "matchLabels").values())
            ),
        ]
        daemons = (
            pod for pod in objects.of(PODS) if stays_with_node(pod) and is_active(pod) and not pod.refusal
        )
        own = sorted((pod for pod in daemons if daemon_node(pod) == node.name), key=lambda pod: pod.held)
        # Of a DaemonSet that is being rolled out, a new node gets only the new pod.
        self._daemons = {
            (pod.namespace, name if kind == "DaemonSet" else pod.name): pod
            for pod in own
            for kind, name in [controller_of(pod)]
        }

    def with_copies(self, count: int) -> Objects:
        objects = self._objects.copy()
        names = (f"{self._node.name}-new-{number}" for number in itertools.count(1))
        for name in itertools.islice((name for name in names if not objects.get(NODES, name)), count):
            for original, manifest in self._parts(name):
                objects.put(Entry(manifest, original.origin, stored=original.stored))
        return objects

    def _parts(self, name: str) -> Iterator[tuple[Entry, Manifest]]:
        node = self._node
        taints = [
            each
            for each in node.spec.get("taints", ())
            if not each.get("key", "").startswith(_PASSING_TAINTS)
        ]
        status = dig(node.manifest, "status") | {
            "conditions": [{"type": "Ready", "status": "True"}],
            "images": [],
        }
        yield node, self._copy(node, name, name) | {"spec": {"taints": taints}, "status": status}
        for each in self._attached:
            is_named_for_node = each.manifest["kind"] == CSI_NODES.kind
            copy = self._copy(each, name if is_named_for_node else f"{each.name}-{name}", name)
            if pool := dig(each.spec, "pool"):
                copy["spec"] = copy["spec"] | {"pool": pool | {"name": f"{pool.get('name')}-{name}"}}
            yield each, copy
        for (_, owner), pod in self._daemons.items():
            # They are bound, because they would be there before the node took any other pod.
            spec = {key: pod.spec[key] for key in pod.spec if key not in ("resourceClaims", "volumes")}
            copy = self._copy(pod, f"{owner}-{name}", name)
            yield pod, copy | {"spec": spec | {"nodeName": name}, "status": {}}

    def _copy(self, original: Entry, name: str, node_name: str) -> Manifest:
        def renamed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: renamed(inner) for key, inner in value.items()}
            return node_name if isinstance(value, str) and value in self._own_names else value

        manifest = original.manifest
        metadata = {
            key: value for key, value in original.metadata.items() if key not in ("uid", "deletionTimestamp")
        }
        copy = manifest | {"metadata": metadata | {"name": name}}
        if manifest["kind"] == NODES.kind:
            copy["metadata"]["labels"] = renamed(dig(metadata, "labels"))
        elif "nodeTopology" in manifest:
            copy["nodeTopology"] = renamed(manifest["nodeTopology"])
        elif "nodeName" in original.spec:
            copy["spec"] = original.spec | {"nodeName": node_name}
        return copy


class Trial(NamedTuple, Generic[T]):
    unmet: int
    """How many pods want a node at the end."""
    copies: int
    outcome: T


def fewest_copies(attempt: Callable[[int], Trial[T]]) -> Trial[T]:
    """Of the trials that leave as little unmet as any number of copies does, the one with the fewest."""

    def better(best: Trial[T], copies: int) -> Trial[T]:
        return min(best, attempt(copies), key=lambda trial: (trial.unmet, trial.copies))

    best = attempt(0)
    one_for_each, copies = best.unmet, 0
    while best.unmet and copies < one_for_each:  # A gang may gain nothing until the last node that it needs.
        copies = min(one_for_each, max(_FIRST_TRY, 4 * copies))
        best = better(best, copies)
    too_few = 0
    while best.copies - too_few > 1:
        middle = (too_few + best.copies) // 2
        best = better(best, middle)
        if best.copies != middle:
            too_few = middle
    # A scheduler places one pod at a time, so it can fail with some number of nodes and succeed with fewer.
    for copies in range(too_few - 1, max(too_few - 1 - _TRIES_BELOW, 0), -1):
        best = better(best, copies)
    return best
