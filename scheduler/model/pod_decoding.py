"""From a pod's JSON to a `Pod`."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw, field

from scheduler.model import declared_features, wire
from scheduler.model.affinity import NO_POD_AFFINITY, decode_affinity, decode_spread, in_namespace
from scheduler.model.job_settings import job_settings
from scheduler.model.pod import DEFAULT_GRACE_SECONDS, Condition, HostPort, Pod, PodResourceClaim, Volume
from scheduler.model.quantity import INT64_MAX, parse_nanos
from scheduler.model.requests import Sizing, pod_requests
from scheduler.model.resource import Json, Resource
from scheduler.model.selectors import EVERYTHING, Selector
from scheduler.model.taints import decode_tolerations
from scheduler.model.unknown_rules import unknown_rules
from scheduler.model.wire import ABSENT, Metadata, Wire, intern, shared

_Source = dict[str, Any] | None


class _ImageSource(Wire):
    reference: str = ""


class _Volume(Wire):
    name: str
    image: _ImageSource | None = None
    persistent_volume_claim: _Source = None
    ephemeral: _Source = None
    csi: _Source = None
    aws_elastic_block_store: _Source = None
    azure_disk: _Source = None
    azure_file: _Source = None
    cinder: _Source = None
    gce_persistent_disk: _Source = None
    iscsi: _Source = None
    portworx_volume: _Source = None
    rbd: _Source = None
    vsphere_volume: _Source = None


_SOURCES = [source.encode_name for source in msgspec.structs.fields(_Volume)[2:]]
_NO_SOURCE = (None,) * len(_SOURCES)


class _Port(Wire):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class _Mount(Wire):
    bind_mount_options: list[str] | None = None


class _RestartRule(Wire):
    action: str = ""


class _Container(Wire):
    name: str = ""
    image: str = ""
    restart_policy: str | None = None
    resources: Raw = ABSENT
    ports: list[_Port] | None = None
    volume_mounts: list[_Mount] | None = None
    restart_policy_rules: list[_RestartRule] | None = None


class _Gate(Wire):
    name: str


class _Spec(Wire):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int | None = None
    preemption_policy: str | None = None
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None
    host_network: bool = False
    host_users: bool | None = None
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: Raw = ABSENT
    overhead: Raw = ABSENT
    node_selector: Raw = ABSENT
    affinity: Raw = ABSENT
    topology_spread_constraints: Raw = ABSENT
    tolerations: Raw = ABSENT
    scheduling_gates: list[_Gate] | None = None
    volumes: list[_Volume] | None = None
    resource_claims: tuple[PodResourceClaim, ...] | None = None
    workload_ref: _Source = None
    scheduling_group: _Source = None


class _ContainerStatus(Wire):
    name: str = ""
    resources: Raw = ABSENT
    allocated_resources: Raw = ABSENT


class _Amount(Wire):
    name: str
    quantity: str = "0"
    per_pod: str = "0"
    per_container: str = "0"


class _ClaimedRoom(Wire):
    """CPU, memory and the like that a ResourceClaim takes of the node's allocatable."""

    containers: list[str] | None = None
    mapping: list[_Amount] | None = None
    overhead: list[_Amount] | None = None
    resources: wire.Quantities | None = None
    """What 1.36 has in the place of those two."""


class _Status(Wire):
    phase: str = "Pending"
    reason: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    resize: str = ""
    resources: Raw = ABSENT
    allocated_resources: Raw = ABSENT
    conditions: list[Condition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    resource_claim_statuses: tuple[PodResourceClaim, ...] | None = None
    node_allocatable_resource_claim_statuses: list[_ClaimedRoom] | None = None


class _Pod(Wire):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _Placement(Wire):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""


class _Outcome(Wire):
    phase: str = "Pending"
    conditions: Raw = ABSENT


class _BarePod(Wire):
    metadata: Metadata
    spec: _Placement = field(default_factory=_Placement)
    status: _Outcome = field(default_factory=_Outcome)


_UNSIZED = Sizing(bytes(ABSENT))

_decode_whole = msgspec.json.Decoder(_Pod).decode
_decode_bare = msgspec.json.Decoder(_BarePod).decode
_decode_node_selector: Callable[[Raw], Selector] = shared(dict[str, str], Selector.of, EVERYTHING)


def decode_pod(json: Json) -> Pod:
    try:
        return _build(_decode_whole(json), json)
    except (ValueError, ArithmeticError) as error:
        bare = _decode_bare(json)
        return Pod(
            **bare.metadata.identity(),
            scheduler_name=bare.spec.scheduler_name,
            node_name=bare.spec.node_name,
            phase=bare.status.phase,
            terminating=bare.metadata.deletion_timestamp is not None,
            requests={"pods": INT64_MAX},  # Its size is unknown, so it may fill its node.
            unreadable=str(error),
            json=b"" if bare.spec.node_name else bytes(json),
        )


def _build(pod: _Pod, json: Json) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    containers, init_containers = spec.containers or [], spec.init_containers or []
    sidecars = [container for container in init_containers if container.restart_policy == "Always"]
    conditions = {condition.type: condition for condition in status.conditions or ()}
    resize, disruption = conditions.get("PodResizePending"), conditions.get("DisruptionTarget")
    sums = pod_requests(
        _sizings(containers, status.container_statuses, init=False),
        _sizings(init_containers, status.init_container_statuses, init=True) if init_containers else (),
        _pod_level_sizing(spec, status),
        _overhead(spec.overhead, status.node_allocatable_resource_claim_statuses),
        # Before 1.33 the verdict was a field of its own.
        (resize.reason if resize else status.resize) == "Infeasible",
    )
    node_affinity, pod_affinity = decode_affinity(spec.affinity)
    if pod_affinity is not NO_POD_AFFINITY:
        pod_affinity = in_namespace(pod_affinity, meta.namespace)
    waiting, requests = not spec.node_name, sums.until_1_36
    labels, annotations = wire.decode_labels(meta.labels), wire.decode_annotations(meta.annotations)
    settings = job_settings(labels, annotations)
    to_be_judged = waiting or settings.movable  # A move puts a bound pod through the filters again.
    scheduled, grace = conditions.get("PodScheduled"), spec.termination_grace_period_seconds
    bound = None if waiting or status.start_time or scheduled is None else scheduled.last_transition_time
    return Pod(
        name=meta.name,
        namespace=intern(meta.namespace),
        uid=meta.uid,
        resource_version=meta.resource_version,
        labels=labels,
        annotations=annotations,
        scheduler_name=intern(spec.scheduler_name),
        node_name=intern(spec.node_name),
        priority=spec.priority or 0,
        created=wire.epoch_seconds(meta.creation_timestamp) if meta.creation_timestamp else 0.0,
        terminating=meta.deletion_timestamp is not None,
        deletion_deadline=wire.epoch_seconds(meta.deletion_timestamp)
        if meta.deletion_timestamp
        else math.inf,
        requests=requests.actual,
        generation=meta.generation,
        controller=wire.decode_controller(meta.owner_references),
        non_zero_requests=requests.non_zero,
        incoming_requests=requests.incoming,
        disputed_sums=None if waiting or sums.from_1_37 is requests else sums,
        node_selector=_decode_node_selector(spec.node_selector),
        node_affinity=node_affinity,
        pod_affinity=pod_affinity,
        spread=decode_spread(spec.topology_spread_constraints),
        tolerations=decode_tolerations(spec.tolerations),
        host_ports=_host_ports(sidecars + containers),
        images=tuple([intern(container.image) for container in init_containers + containers]),
        volume_images=_volume_images(spec.volumes) if waiting and spec.volumes else (),
        required_features=_required_features(spec, containers + init_containers) if to_be_judged else (),
        scheduling_gates=tuple(gate.name for gate in spec.scheduling_gates) if spec.scheduling_gates else (),
        scheduling_group=_pod_group_name(spec.scheduling_group) if spec.scheduling_group else "",
        volumes=_volumes(spec.volumes) if spec.volumes else (),
        resource_claims=spec.resource_claims or (),
        resource_claim_statuses=status.resource_claim_statuses or (),
        may_preempt=spec.preemption_policy != "Never",
        phase=intern(status.phase),
        status_reason=status.reason,
        started=wire.epoch_seconds(status.start_time) if status.start_time else None,
        bound=wire.epoch_seconds(bound) if bound else None,
        settings=settings,
        active_deadline_seconds=spec.active_deadline_seconds,
        grace_seconds=DEFAULT_GRACE_SECONDS if grace is None else max(grace, 0),
        nominated_node_name=status.nominated_node_name,
        scheduled_condition=scheduled if waiting else None,
        preempted=disruption is not None
        and (disruption.status, disruption.reason) == ("True", "PreemptionByScheduler"),
        disrupted=disruption is not None and disruption.status == "True",
        unsupported=_unsupported(spec) if to_be_judged else (),
        json=bytes(json) if to_be_judged else b"",
    )


def _sizings(
    containers: list[_Container], statuses: list[_ContainerStatus] | None, *, init: bool
) -> tuple[Sizing, ...]:
    by_name = {status.name: status for status in statuses} if statuses else {}
    sizings = []
    for container in containers:
        spec, sidecar = bytes(container.resources), init and container.restart_policy == "Always"
        status = by_name.get(container.name)
        if status is None:
            sizings.append(Sizing(spec, sidecar))
        else:
            sizings.append(Sizing(spec, sidecar, bytes(status.resources), bytes(status.allocated_resources)))
    return tuple(sizings)


def _pod_level_sizing(spec: _Spec, status: _Status) -> Sizing:
    if spec.resources is status.resources is status.allocated_resources is ABSENT:
        return _UNSIZED
    return Sizing(bytes(spec.resources), False, bytes(status.resources), bytes(status.allocated_resources))


def _overhead(declared: Raw, claims: list[_ClaimedRoom] | None) -> bytes:
    if not claims:
        return bytes(declared)
    quantities = msgspec.json.decode(declared, type=wire.Quantities | None) or {}
    nanos = {name: parse_nanos(quantity) for name, quantity in quantities.items()}
    for claim in claims:
        for name, quantity in (claim.resources or {}).items():
            nanos[name] = nanos.get(name, 0) + parse_nanos(quantity)
        for each in (*(claim.mapping or ()), *(claim.overhead or ())):
            flat = parse_nanos(each.quantity) + parse_nanos(each.per_pod)
            varying = parse_nanos(each.per_container) * len(claim.containers or ())
            nanos[each.name] = nanos.get(each.name, 0) + flat + varying
    return msgspec.json.encode({name: f"{amount}n" for name, amount in nanos.items()})


def _host_ports(containers: list[_Container]) -> tuple[HostPort, ...]:
    ports = []
    for container in containers:
        for port in container.ports or ():
            if port.host_port > 0:
                ports.append(HostPort(port.host_ip or "0.0.0.0", port.protocol or "TCP", port.host_port))
    return tuple(ports)


def _pod_group_name(group: dict[str, Any]) -> str:
    name = group.get("podGroupName") or ""
    if not isinstance(name, str):
        raise ValueError("spec.schedulingGroup.podGroupName is not a string")
    return intern(name)


def _volumes(volumes: list[_Volume]) -> tuple[Volume, ...]:
    found = []
    for volume in volumes:
        if (specs := msgspec.structs.astuple(volume)[2:]) != _NO_SOURCE:  # Most are ConfigMaps and the like.
            named = zip(_SOURCES, specs, strict=True)
            found += [Volume(volume.name, source, spec) for source, spec in named if spec is not None]
    return tuple(found)


def _volume_images(volumes: list[_Volume]) -> tuple[str, ...]:
    return tuple([volume.image.reference for volume in volumes if volume.image])


def _required_features(spec: _Spec, containers: list[_Container]) -> tuple[str, ...]:
    features = set()
    if spec.host_network and spec.host_users is False:
        features.add(declared_features.USER_NAMESPACES_WITH_HOST_NETWORK)
    for container in containers:
        for rule in container.restart_policy_rules or ():
            if rule.action == "RestartAllContainers":
                features.add(declared_features.RESTART_ALL_CONTAINERS)
        for mount in container.volume_mounts or ():
            if mount.bind_mount_options:
                features.add(declared_features.BIND_MOUNT_OPTIONS)
    return tuple(sorted(features))


def _unsupported(spec: _Spec) -> tuple[str, ...]:
    found = ["spec.workloadRef"] if spec.workload_ref else []
    found += [f"spec.schedulingGroup.{key}" for key in spec.scheduling_group or () if key != "podGroupName"]
    if spec.preemption_policy not in (None, "Never", "PreemptLowerPriority"):
        found.append(f"spec.preemptionPolicy={spec.preemption_policy}")
    for name, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        found += [f"spec.{name}.{path}" for each in containers or () for path in _unsupported_in(each)]
    rules = spec.affinity, spec.tolerations, spec.topology_spread_constraints, spec.resources
    return (*dict.fromkeys(found), *unknown_rules(*map(bytes, rules)))


def _unsupported_in(container: _Container) -> Iterator[str]:
    # The restart policy decides which containers run at once, and so the pod's size.
    if container.restart_policy not in (None, "Always", "Never", "OnFailure"):
        yield f"restartPolicy={container.restart_policy}"
    for port in container.ports or ():
        if port.host_port > 0 and port.protocol not in ("", "TCP", "UDP", "SCTP"):
            yield f"ports.protocol={port.protocol}"
    # A new action would be only for nodes that declare some feature.
    for rule in container.restart_policy_rules or ():
        if rule.action not in ("Restart", "RestartAllContainers"):
            yield f"restartPolicyRules.action={rule.action}"


PODS = Resource("v1", "Pod", "pods", decode_pod)
