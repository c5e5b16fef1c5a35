"""A pod, as far as scheduling is concerned."""

import math
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.model.affinity import (
    NO_NODE_AFFINITY,
    NO_POD_AFFINITY,
    NodeAffinity,
    PodAffinity,
    SpreadConstraint,
)
from scheduler.model.job_settings import NO_SETTINGS, JobSettings
from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.requests import Sums
from scheduler.model.resource import Object
from scheduler.model.selectors import EVERYTHING, Selector
from scheduler.model.taints import Toleration
from scheduler.model.wire import Owner, Value, Wire, as_dict

DEFAULT_GRACE_SECONDS = 30


class HostPort(Value, frozen=True):
    ip: str
    protocol: str
    port: int


class Volume(Wire):
    """A volume that bears on placement."""

    name: str
    source: str
    """The source's field name, such as `persistentVolumeClaim`."""
    spec: dict[str, Any]


class PodResourceClaim(Value, frozen=True):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class Condition(Wire):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None


class Membership(NamedTuple):
    """A pod's place in an operator's workload, as its labels tell it."""

    kind: str
    name: str
    role: str = ""
    part: str = ""
    """Which of the workload's gangs it is in, if there are several."""
    run: str = ""
    """Differs from that of the pods which the workload had before a restart or a rollout."""
    size: str = ""
    """What it says of its gang's size, unchecked."""


class Pod(Object, kw_only=True):
    """A pod. It is shared and must not be changed."""

    annotations: dict[str, str] = {}
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    """Empty while the pod waits. A pod whose binding is under way already has its node here."""
    priority: int = 0
    created: float = 0.0
    """Seconds since the epoch."""
    terminating: bool = False
    requests: dict[str, int] = {}
    """What the whole pod takes: millicores for `cpu`, else whole units, such as bytes."""

    # The fields below serve the built-in plugins and are not part of the public API.
    generation: int = 0
    controller: Owner | None = None
    non_zero_requests: dict[str, int] = {}
    incoming_requests: dict[str, int] = {}
    disputed_sums: Sums | None = None
    """Set for a bound pod whose requests depend on the release, as they can during a resize."""
    node_selector: Selector = EVERYTHING
    node_affinity: NodeAffinity = NO_NODE_AFFINITY
    pod_affinity: PodAffinity = NO_POD_AFFINITY
    spread: tuple[SpreadConstraint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    volume_images: tuple[str, ...] = ()
    required_features: tuple[str, ...] = ()
    """What a node must declare to take this pod while it waits."""
    scheduling_gates: tuple[str, ...] = ()
    scheduling_group: str = ""
    """The name of its PodGroup of scheduling.k8s.io."""
    membership: Membership | None = None
    """Set by the cache, since plugins may add kinds of workload."""
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    may_preempt: bool = True
    phase: str = "Pending"
    status_reason: str = ""
    started: float | None = None
    bound: float | None = None
    """When it was bound. It is known only while `started` is not."""
    settings: JobSettings = NO_SETTINGS
    active_deadline_seconds: int | None = None
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    deletion_deadline: float = math.inf
    """When a terminating pod's grace period ends, in seconds since the epoch."""
    nominated_node_name: str = ""
    scheduled_condition: Condition | None = None
    preempted: bool = False
    """It has the DisruptionTarget condition that preemption sets."""
    disrupted: bool = False
    """It has a DisruptionTarget condition of any reason."""
    unsupported: tuple[str, ...] = ()
    """Fields that restrict placement and that berth cannot evaluate."""
    unreadable: str = ""
    """Why decoding failed. Only the pod's identity, node and phase are then known."""
    json: bytes = b""

    @property
    def raw(self) -> dict[str, Any]:
        """The pod as the API server sent it: whole while it waits, then the fields of `Handle.keep`."""
        return as_dict(self.json)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def is_daemon(pod: Pod) -> bool:
    """Whether it is a DaemonSet's pod or a static one, and so stays for as long as its node does."""
    return pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")


def running_since(pod: Pod) -> float:
    """For a bound pod. One that was created on its node has no time of binding."""
    return pod.started or pod.bound or pod.created


def sized_for(version: KubernetesVersion, pod: Pod) -> Pod:
    """The pod with the requests that this release counts."""
    if pod.disputed_sums is None:
        return pod
    requests = pod.disputed_sums.of(version)
    return replace(pod, requests=requests.actual, non_zero_requests=requests.non_zero)


def why_not_judged(pod: Pod) -> str | None:
    """Why berth would refuse this waiting pod in any cluster, without putting it to a filter."""
    if pod.unreadable:
        return f"berth cannot read this pod: {pod.unreadable}"
    if pod.unsupported:
        return f"berth cannot evaluate {', '.join(pod.unsupported)}, which may restrict placement"
    return None
