"""RayCluster, which is also what a RayJob and a RayService run on. Each worker group is a role."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import field

from scheduler.framework import Pod, Role, Unstructured, resource
from scheduler.gangs.operators.entry import Count, Entry, Template
from scheduler.model.pod import Membership
from scheduler.model.wire import Wire

RAY_CLUSTERS = resource("ray.io/v1", "RayCluster", "rayclusters")
NAME = "ray.io/cluster"
GROUP = "ray.io/group"
NODE_TYPE = "ray.io/node-type"
HEAD_GROUP = "headgroup"


class _Head(Wire):
    template: Template = field(default_factory=dict)


class _WorkerGroup(Wire):
    group_name: str
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False
    template: Template = field(default_factory=dict)

    def pods(self, replicas: int) -> int:
        """What the operator makes of this many replicas."""
        allowed = min(max(replicas, self.min_replicas), self.max_replicas)
        return 0 if self.suspend else allowed * max(self.num_of_hosts, 1)


class _Spec(Wire):
    head_group_spec: _Head = field(default_factory=_Head)
    worker_group_specs: list[_WorkerGroup] = field(default_factory=list)
    enable_in_tree_autoscaling: bool = False
    suspend: bool = False


class RayCluster(Wire):
    spec: _Spec = field(default_factory=_Spec)

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "RayCluster":
        return msgspec.convert(manifest, cls)


def _membership(pod: Pod) -> Membership | None:
    """Jobs that serve a cluster, such as the one that cleans up its Redis, may have its label too."""
    name, node_type = pod.labels.get(NAME), pod.labels.get(NODE_TYPE, "worker")
    if not name or node_type not in ("head", "worker") or (pod.controller and pod.controller.kind == "Job"):
        return None
    role = HEAD_GROUP if node_type == "head" else pod.labels.get(GROUP, "")
    return Membership(RAY_CLUSTERS.kind, name, role)


def _roles(workload: Unstructured) -> Iterator[Role]:
    spec = RayCluster.of(workload.raw).spec
    yield Role(HEAD_GROUP, 1, spec.head_group_spec.template)
    for group in spec.worker_group_specs:
        # The autoscaler raises `replicas`, and can use any part of what it asks for.
        is_elastic = group.min_replicas or spec.enable_in_tree_autoscaling
        yield Role(group.group_name, group.pods(0 if is_elastic else group.replicas), group.template)


ENTRY = Entry(RAY_CLUSTERS.kind, NAME, _membership, (RAY_CLUSTERS,), _roles)
