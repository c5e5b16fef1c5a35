"""Copies of a node."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from scheduler.framework import NODES, PODS, Node
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.model.storage_decoding import CSI_NODES, STORAGE_CAPACITIES
from scheduler.simulation.admission import Admission
from scheduler.simulation.daemon_sets import DaemonTemplate, daemon_node
from scheduler.simulation.kinds import DAEMON_SETS
from scheduler.simulation.objects import (
    Entry,
    Manifest,
    Objects,
    blank,
    controller_of,
    dig,
    is_active,
    owned_by,
    some,
)
from scheduler.simulation.rollouts.templates import departs
from scheduler.simulation.what_if.evictions import stays_with_node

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
# Such as topology.topolvm.io/node. A pool's label may have a node's name as its value too, and is not one.
_NAMES_ONE_NODE = re.compile(r"(.*[-_./])?(host|node|instance)[-_.]?(name|id)?", re.IGNORECASE)


class NodeCopier:
    """A copy has the node's labels, size, devices, CSI drivers and daemon pods, and no other pods."""

    def __init__(self, objects: Objects, node: Entry) -> None:
        """The objects are complete."""
        self._objects, self._node = objects, node
        labels = dig(node.metadata, "labels")
        own_names = node.name, labels.get(_HOSTNAME)
        self._own_labels = {
            key: value
            for key, value in labels.items()
            if value in own_names and _NAMES_ONE_NODE.fullmatch(key)
        }
        self._attached = [
            *(each for each in objects.of(RESOURCE_SLICES) if each.node_name == node.name),
            *(each for each in objects.of(CSI_NODES) if each.name == node.name),
            *(
                each
                for each in objects.of(STORAGE_CAPACITIES)
                if self._own_labels.items() & dig(each.manifest, "nodeTopology", "matchLabels").items()
            ),
        ]
        self._sample = NODES.decode(msgspec.json.encode(self._bare_copy(self.names(1)[0])))
        self._daemons, self._too_large = _split_by_room(self._daemons_of_a_copy(), self._sample)

    def names(self, count: int) -> list[str]:
        names = (f"{self._node.name}-new-{number}" for number in itertools.count(1))
        return list(itertools.islice((name for name in names if not self._objects.get(NODES, name)), count))

    def with_copies(self, count: int) -> Objects:
        objects = self._objects.copy()
        for name in self.names(count):
            for original, manifest in self._parts(name):
                objects.put(Entry(manifest, original.origin, stored=original.stored))
        return objects

    def warnings(self) -> Iterator[str]:
        if self._too_large:
            yield f"A copy of {self._node.name} has no room for the pod of {some(self._too_large)}."

    def notes_on_pending_pods(self) -> Iterator[str]:
        if taints := [str(each) for each in self._sample.taints if each.effect != "PreferNoSchedule"]:
            yield f"A copy of {self._node.name} has its taints: {some(taints)}."

    def _daemons_of_a_copy(self) -> dict[tuple[str, str], Entry]:
        """By namespace and owner. The node's own pods serve where they can, as admission adds to them."""
        objects, admission = self._objects, Admission(self._objects)
        pods = (pod for pod in objects.of(PODS) if stays_with_node(pod) and is_active(pod))
        own = sorted((pod for pod in pods if daemon_node(pod) == self._node.name), key=lambda pod: pod.held)
        # Of a DaemonSet that is being rolled out, a new node gets only the new pod.
        daemons = {
            (pod.namespace, name if kind == DAEMON_SETS.kind else pod.name): pod
            for pod in own
            for kind, name in [controller_of(pod)]
        }
        for workload in objects.of(DAEMON_SETS):
            key = workload.namespace, workload.name
            if "deletionTimestamp" in workload.metadata or not DaemonTemplate(workload).starts_on(
                self._sample
            ):
                daemons.pop(key, None)
            elif key not in daemons or (
                not workload.stored and departs(daemons[key], workload.spec["template"])
            ):
                template = workload.spec["template"]
                metadata = {
                    "labels": dig(template, "metadata", "labels"),
                    "ownerReferences": owned_by(workload),
                }
                head = blank(PODS, workload.name, workload.namespace, **metadata)
                daemons[key] = Entry(head | {"spec": template["spec"]}, workload.origin)
                admission.admit(daemons[key])
        return {key: pod for key, pod in daemons.items() if not pod.refusal}

    def _bare_copy(self, name: str) -> Manifest:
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
        return self._copy(node, name, name) | {"spec": {"taints": taints}, "status": status}

    def _parts(self, name: str) -> Iterator[tuple[Entry, Manifest]]:
        yield self._node, self._bare_copy(name)
        for each in self._attached:
            is_named_for_node = each.kind == CSI_NODES.kind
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
        def renamed(labels: Manifest) -> Manifest:
            return {key: node_name if key in self._own_labels else value for key, value in labels.items()}

        manifest = original.manifest
        metadata = {
            key: value for key, value in original.metadata.items() if key not in ("uid", "deletionTimestamp")
        }
        copy = manifest | {"metadata": metadata | {"name": name}}
        if manifest["kind"] == NODES.kind:
            copy["metadata"]["labels"] = renamed(dig(metadata, "labels"))
        elif "nodeTopology" in manifest:
            topology = manifest["nodeTopology"]
            copy["nodeTopology"] = topology | {"matchLabels": renamed(topology["matchLabels"])}
        elif "nodeName" in original.spec:
            copy["spec"] = original.spec | {"nodeName": node_name}
        return copy


def _split_by_room(
    daemons: dict[tuple[str, str], Entry], node: Node
) -> tuple[dict[tuple[str, str], Entry], list[str]]:
    """Those that the empty node holds, by priority, and the owners of the rest."""
    free, fitting, too_large = Counter(node.allocatable), {}, []
    for key, entry in sorted(daemons.items(), key=lambda pair: -pair[1].spec.get("priority", 0)):
        requests = PODS.decode(msgspec.json.encode(entry.manifest)).requests
        if all(amount <= free[name] for name, amount in requests.items()):
            free.subtract(requests)
            fitting[key] = entry
        else:
            too_large.append("/".join(key))
    return fitting, too_large
