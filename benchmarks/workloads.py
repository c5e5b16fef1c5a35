"""What the benchmark schedules. The shapes follow those of upstream's scheduler_perf."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

Manifest = dict[str, Any]
Shape = Callable[[int, int], Manifest]  # (the pod's number, the number of nodes) -> a pod with no name
Write = tuple[str, str, Manifest]  # method, path, body

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
OTHER_PODS = "/api/v1/namespaces/kube-public/pods"  # Those that are not measured.
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class Workload:
    """Running pods are dealt round the nodes, and have the pending pods' shape unless given their own."""

    name: str
    shape: Shape
    running_shape: Shape | None = None
    nodes: int = 5000
    running: int = 1000
    pending: int = 2000
    victims_each: int = 0
    unschedulable: int = 0  # Pods that can never run. With them comes churn.
    arrivals_per_second: int = 0  # If set, the pending pods arrive one by one, and latency is measured.
    berth_profile: Mapping[str, Any] = field(default_factory=dict)  # May name a plugin in plugins/.
    berth_only: bool = False  # It is compared with berth's own plain rate.
    apiserver_flags: tuple[str, ...] = ()  # kube-scheduler gets the same feature gates.

    def scaled(self, factor: float) -> Self:
        nodes = max(3, round(self.nodes * factor))
        running, pending, unschedulable = (
            n * nodes // self.nodes for n in (self.running, self.pending, self.unschedulable)
        )
        return replace(
            self, nodes=nodes, running=running, pending=max(1, pending), unschedulable=unschedulable
        )

    def stages(self) -> list[tuple[str, Iterable[Manifest]]]:
        """What exists before the scheduler starts: collections and their objects, in order of creation."""
        urgent = {"metadata": {"name": "urgent"}, "value": 1000}
        return [
            ("/apis/scheduling.k8s.io/v1/priorityclasses", [urgent]),
            (NODES, map(node, range(self.nodes))),
            (PODS, map(self._running_pod, range(self.running))),
            (PODS, () if self.unschedulable or self.arrivals_per_second else self.pending_pods()),
            (OTHER_PODS, map(_unschedulable, range(self.unschedulable))),
        ]

    def pending_pods(self) -> Iterator[Manifest]:
        return map(self._pending_pod, range(self.pending))

    def churn(self) -> Iterator[Write]:
        """For ever: a node joins, takes a pod, is relabelled, and both go. It makes no room."""
        for number in itertools.count(self.nodes):
            name, visitor = (
                f"node-{number}",
                make_pod(nodeName=f"node-{number}", terminationGracePeriodSeconds=0),
            )
            yield "POST", NODES, {**node(number), "spec": {"unschedulable": True}}
            yield "POST", OTHER_PODS, {**visitor, "metadata": {"name": name}}
            yield "PATCH", f"{NODES}/{name}", {"metadata": {"labels": {"state": "draining"}}}
            yield "DELETE", f"{OTHER_PODS}/{name}", {}
            yield "DELETE", f"{NODES}/{name}", {}

    def _running_pod(self, number: int) -> Manifest:
        pod = (self.running_shape or self.shape)(number, self.nodes)
        pod["metadata"]["name"] = f"running-{number}"
        pod["spec"]["nodeName"] = f"node-{number % self.nodes}"
        return pod

    def _pending_pod(self, number: int) -> Manifest:
        pod = self.shape(self.running + number, self.nodes)
        pod["metadata"]["name"] = f"pending-{number}"
        return pod


def node(number: int) -> Manifest:
    name = f"node-{number}"
    return {
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: f"zone-{number % 3}"}},
        "status": {
            "capacity": {"cpu": "4", "memory": "32Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def make_pod(app: str = "bench", cpu: str = "100m", memory: str = "500Mi", **spec: Any) -> Manifest:
    container = {
        "name": "main",
        "image": "pause:3",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    return {
        "metadata": {"labels": {"app": app}},
        "spec": {"schedulerName": "berth", "containers": [container], **spec},
    }


def term(key: str, app: str = "bench") -> Manifest:
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def _plain(number: int, nodes: int) -> Manifest:
    return make_pod()


def _daemon(number: int, nodes: int) -> Manifest:
    named = {"key": "metadata.name", "operator": "In", "values": [f"node-{number % nodes}"]}
    return make_pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [named]}]}}})


def _anti_affinity(number: int, nodes: int) -> Manifest:
    return make_pod(affinity={"podAntiAffinity": {REQUIRED: [term(HOSTNAME)]}})


def _affinity(number: int, nodes: int) -> Manifest:
    return make_pod(affinity={"podAffinity": {REQUIRED: [term(ZONE)]}})


def _preferred_affinity(number: int, nodes: int) -> Manifest:
    return make_pod(affinity={"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOSTNAME)}]}})


def _spread(number: int, nodes: int) -> Manifest:
    return make_pod(
        topologySpreadConstraints=[{**term(ZONE), "maxSkew": 5, "whenUnsatisfiable": "DoNotSchedule"}]
    )


def _mixed(number: int, nodes: int) -> Manifest:
    """No two have the same requests. Of 200 apps, 40% select nodes, 30% spread softly and 20% keep apart."""
    app, tenth = f"app-{number % 200}", number % 10
    spec: Manifest = {}
    if tenth < 4:
        spec["nodeSelector"] = {ZONE: f"zone-{number % nodes % 3}"}
    elif tenth < 7:
        soft = {**term(ZONE, app), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        spec["topologySpreadConstraints"] = [soft]
    elif tenth < 9:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term(HOSTNAME, app)]}}
    return make_pod(app, f"{50 + number * 37 % 101}m", f"{400 * 1024 + number * 61}Ki", **spec)


def _victim(number: int, nodes: int) -> Manifest:
    return make_pod(cpu="900m", terminationGracePeriodSeconds=0)  # No kubelet is there to finish a deletion.


def _preemptor(number: int, nodes: int) -> Manifest:
    return make_pod(cpu="3", priorityClassName="urgent")


def _unschedulable(number: int) -> Manifest:
    """In turn gated, too large for any node, and selecting a label that no node has."""
    pod = [
        make_pod(schedulingGates=[{"name": "example.com/later"}]),
        make_pod(cpu="64"),
        make_pod(nodeSelector={"pool": "absent"}),
    ][number % 3]
    pod["metadata"]["name"] = f"unschedulable-{number}"
    return pod


def _realistic(number: int, nodes: int) -> Manifest:
    app = f"app-{number // 50}"
    pod = make_pod(app)
    pod["metadata"]["labels"] |= {"pod-template-hash": f"{number // 50:010x}", "team": f"team-{number % 20}"}
    pod["metadata"]["annotations"] = {"example.com/checksum": f"{number // 50:064x}"}
    pod["spec"]["containers"][0] |= {
        "image": f"registry.example.com/services/{app}:1.0",
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}-of-{app}"} for n in range(15)],
    }
    return pod


TABLE = [
    Workload("plain", _plain, pending=5000),
    Workload("daemonset", _daemon),
    Workload("anti-affinity", _anti_affinity),
    Workload("affinity", _affinity),
    Workload("preferred-affinity", _preferred_affinity),
    Workload("spread", _spread),
    Workload("mixed", _mixed),
    Workload("preemption", _preemptor, _victim, nodes=1000, running=4000, pending=500, victims_each=3),
]
ON_REQUEST = [
    Workload("large", _plain, _realistic, running=50_000),
    Workload("unschedulable", _plain, pending=5000, unschedulable=10_000, berth_only=True),
    Workload("arrivals", _plain, pending=1500, arrivals_per_second=50),
    Workload(
        "python-plugin",
        _plain,
        pending=5000,
        berth_profile={"plugins": {"multiPoint": {"enabled": [{"name": "SameRack"}]}}},
    ),
]
