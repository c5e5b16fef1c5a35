"""The kinds of object that a simulation reads."""

from collections.abc import Iterable
from typing import Any

from scheduler.framework import resource
from scheduler.gangs.podgroups import POD_GROUPS
from scheduler.gangs.topology.objects import NETWORK_RESOURCES
from scheduler.model.resource import Resource
from scheduler.model.selecting import NAMESPACES, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.operators.kinds import OPERATOR_KINDS
from scheduler.teams.teams import SOURCES

ARGO_ROLLOUTS = resource("argoproj.io/v1alpha1", "Rollout", "rollouts")
CRON_JOBS = resource("batch/v1", "CronJob", "cronjobs")
DAEMON_SETS = resource("apps/v1", "DaemonSet", "daemonsets")
DEPLOYMENTS = resource("apps/v1", "Deployment", "deployments")
JOBS = resource("batch/v1", "Job", "jobs")
LIMIT_RANGES = resource("v1", "LimitRange", "limitranges")
PRIORITY_CLASSES = resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
RESOURCE_CLAIM_TEMPLATES = resource("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
RUNTIME_CLASSES = resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")

# StatefulSets come first, as their pods' names are not free to choose.
WORKLOADS = (STATEFUL_SETS, DEPLOYMENTS, REPLICA_SETS, REPLICATION_CONTROLLERS, JOBS, DAEMON_SETS)
ONLY_FROM_FILES = (ARGO_ROLLOUTS, CRON_JOBS)
"""A snapshot has the ReplicaSets and Jobs that these have made, and so needs no permission for them."""
_FOR_DEFAULTS = (LIMIT_RANGES, NAMESPACES, PRIORITY_CLASSES, RESOURCE_CLAIM_TEMPLATES, RUNTIME_CLASSES)

_CLUSTER_SCOPED = frozenset(
    {
        "CSIDriver",
        "CSINode",
        "DeviceClass",
        "DeviceTaintRule",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriorityClass",
        "ResourceSlice",
        "RuntimeClass",
        "StorageClass",
        "VolumeAttachment",
        "VolumeAttributesClass",
    }
)
_KNOWN_GROUPS = frozenset(
    {
        "",
        "apps",
        "batch",
        "node.k8s.io",
        "policy",
        "resource.k8s.io",
        "scheduling.k8s.io",
        "scheduling.x-k8s.io",
        "storage.k8s.io",
    }
)


def watched_by(scheduler: MemoryCluster) -> list[Resource[Any]]:
    return [feed.resource for feed in scheduler.cache.feeds()]


def needed_by(schedulers: Iterable[MemoryCluster]) -> list[Resource[Any]]:
    """What their plugins watch, and what pods are made and defaulted from."""
    watched = [each for scheduler in schedulers for each in watched_by(scheduler)]
    return list(dict.fromkeys([*watched, *WORKLOADS, *OPERATOR_KINDS, *_FOR_DEFAULTS]))


def is_namespaced(kind: Resource[Any]) -> bool | None:
    """None if only its CustomResourceDefinition can tell."""
    if kind.group in _KNOWN_GROUPS:
        return kind.kind not in _CLUSTER_SCOPED
    if kind in SOURCES or kind in NETWORK_RESOURCES:
        return False
    if kind in (*OPERATOR_KINDS, ARGO_ROLLOUTS):
        return not kind.kind.startswith("Cluster")
    return True if kind.kind == POD_GROUPS.kind else None


def is_workload(kind: str) -> bool:
    return any(kind == each.kind for each in (*WORKLOADS, *ONLY_FROM_FILES))


def is_built_in(kind: Resource[Any]) -> bool:
    return "." not in kind.group or kind.group.endswith(".k8s.io")
