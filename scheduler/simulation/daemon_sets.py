"""Which nodes a DaemonSet is for, and what its controller adds to its pods."""

import msgspec

from scheduler.framework import PODS, Node, Pod
from scheduler.model.taints import untolerated
from scheduler.simulation.objects import Entry, Manifest, blank, dig
from scheduler.simulation.schemas import REQUIRED

_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class DaemonTemplate:
    def __init__(self, workload: Entry) -> None:
        """Raises `InputError`."""
        spec = self._spec = workload.spec["template"]["spec"]
        outages = _TOLERATED | ({"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {})
        self._tolerations = spec.get("tolerations", []) + [
            {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
            for name, effect in outages.items()
        ]
        manifest = blank(PODS, "") | {"spec": spec | {"tolerations": self._tolerations}}
        self._pod: Pod = PODS.decode(msgspec.json.encode(manifest))
        if self._pod.unreadable:
            raise workload.origin.error(self._pod.unreadable, ("spec", "template"))

    def selects(self, node: Node) -> bool:
        pod, required = self._pod, self._pod.node_affinity.required
        is_selected = pod.node_name in ("", node.name) and pod.node_selector.matches(node.labels)
        return is_selected and (required is None or required.matches(node.name, node.labels))

    def starts_on(self, node: Node) -> bool:
        return self.selects(node) and not untolerated(node.taints, self._pod.tolerations)

    def additions(self, node: str) -> Manifest:
        """To the spec of its pod for this node."""
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        pinned = dig(self._spec, "affinity", "nodeAffinity") | {REQUIRED: {"nodeSelectorTerms": [term]}}
        affinity = dig(self._spec, "affinity") | {"nodeAffinity": pinned}
        return {"tolerations": self._tolerations, "affinity": affinity}


def daemon_node(pod: Entry) -> str:
    terms = dig(pod.spec, "affinity", "nodeAffinity", REQUIRED).get("nodeSelectorTerms", ())
    pinned = (
        name for term in terms for each in term.get("matchFields", ()) for name in each.get("values", ())
    )
    return str(pod.node_name or next(pinned, ""))
