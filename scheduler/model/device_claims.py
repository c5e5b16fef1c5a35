"""ResourceClaims: what they ask for, and what they have been given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, field

from scheduler.model.device_capacity import Amounts, to_amounts
from scheduler.model.device_slices import (
    API_VERSION,
    DeviceId,
    WireSelector,
    decode_fields,
    expressions,
    unknown_fields,
)
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.selectors import NodeSelector, WireNodeSelector
from scheduler.model.taints import Toleration
from scheduler.model.wire import (
    ABSENT,
    Metadata,
    Owner,
    Quantities,
    Value,
    Wire,
    decode_annotations,
    decode_controller,
    epoch_seconds,
    shared,
)


class Request(Value, frozen=True):
    """An `exactly` request, or one alternative of `firstAvailable`."""

    name: str
    """As results spell it: `request`, or `request/alternative`."""
    device_class: str
    selectors: tuple[str, ...]
    count: int | None
    """None asks for all matching devices."""
    admin_access: bool
    tolerations: tuple[Toleration, ...]
    tolerations_json: bytes
    """Results repeat the tolerations, with fields that placement does not read."""
    capacity: Amounts = ()
    """The size of a share or, of a device that is not shared, the least that it must have."""

    def is_among(self, names: tuple[str, ...]) -> bool:
        """Whether the `requests` of a constraint or a config cover this one."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(Value, frozen=True):
    attribute: str
    requests: tuple[str, ...]
    distinct: bool = False
    """Whether the devices must all differ in the attribute. If not, they must all agree."""


class DeviceClaim(Value, frozen=True):
    """The part of a claim's spec that decides where it can be allocated."""

    requests: tuple[tuple[Request, ...], ...] = ()
    """For each request, its alternatives in order."""
    constraints: tuple[Constraint, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Fields that berth cannot evaluate."""


class Share(NamedTuple):
    """A part of a device that allows multiple allocations."""

    device: DeviceId
    consumed: Amounts


class BindingConditions(NamedTuple):
    """The types of condition that one allocated device must report before a pod is bound, and must not."""

    device: DeviceId
    share_id: str
    required: tuple[str, ...]
    failures: tuple[str, ...]


class Allocation(Value, frozen=True):
    held: frozenset[DeviceId]
    """The devices that it takes, whole or in part. Admin access holds none."""
    node_selector: NodeSelector | None
    binding_conditions: tuple[BindingConditions, ...] = ()
    requests: tuple[str, ...] = ()
    """The request that each held device or share was given to."""
    shares: tuple[Share, ...] = ()
    skips_node_operations: bool = False


class DeviceStatus(NamedTuple):
    """An entry of `status.devices`, which the driver writes."""

    device: DeviceId
    share_id: str
    true_conditions: frozenset[str]


class ResourceClaim(Object, kw_only=True):
    revision: int
    """The resourceVersion, which rises. As a field of its own, it makes every new version an event."""
    controller: Owner | None
    terminating: bool
    finalizers: tuple[str, ...]
    demand: DeviceClaim
    config: tuple[dict[str, Any], ...]
    allocation: Allocation | None
    reserved_for: tuple[dict[str, str], ...]
    annotations: dict[str, str] = {}
    allocated_at: float | None = None
    """The `allocationTimestamp`."""
    device_statuses: tuple[DeviceStatus, ...] = ()

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer.get("uid") == uid for consumer in self.reserved_for)


class _CapacityRequests(Wire):
    requests: Quantities | None = None


class _Request(Wire):
    name: str = ""
    device_class_name: str = ""
    selectors: list[WireSelector] | None = None
    allocation_mode: str = ""
    count: int = 0
    admin_access: bool | None = None
    tolerations: list[dict[str, Any]] | None = None
    capacity: Raw = ABSENT


class _Alternatives(Wire):
    name: str
    exactly: Raw = ABSENT
    first_available: list[Raw] | None = None


class _Constraint(Wire):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None


class _Devices(Wire):
    requests: list[Raw] | None = None
    constraints: list[Raw] | None = None
    config: tuple[dict[str, Any], ...] | None = None


class _OfDevice(Wire):
    driver: str
    pool: str
    device: str
    share_id: str | None = field(default=None, name="shareID")

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class _Result(_OfDevice):
    request: str = ""
    admin_access: bool | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None
    consumed_capacity: Quantities | None = None
    skip_node_operations: tuple[str, ...] | None = None


class _Condition(Wire):
    type: str
    status: str = ""


class _DeviceStatus(_OfDevice):
    conditions: list[_Condition] | None = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results = field(default_factory=_Results)
    node_selector: WireNodeSelector | None = None
    allocation_timestamp: str | None = None


class _Spec(Wire):
    devices: Raw = ABSENT


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: tuple[dict[str, str], ...] | None = None
    devices: list[_DeviceStatus] | None = None


class _Metadata(Metadata):
    finalizers: tuple[str, ...] | None = None


class _Claim(Wire):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_Parsed = tuple[DeviceClaim, tuple[dict[str, Any], ...]]


def _parse(devices: _Devices) -> _Parsed:
    unsupported: list[str] = []

    def read(json: Raw, schema: type[Wire]) -> Any:
        unsupported.extend(unknown_fields(decode_fields(json), schema))
        return msgspec.json.decode(json, type=schema)

    def request(json: Raw, parent: str) -> Request:
        wire: _Request = read(json, _Request)
        if wire.allocation_mode not in ("", "ExactCount", "All"):
            unsupported.append(f"allocationMode {wire.allocation_mode}")
        if wire.count < 0:
            raise ValueError(f"request {parent} has a negative count")
        capacity = (
            () if wire.capacity == ABSENT else to_amounts(read(wire.capacity, _CapacityRequests).requests)
        )
        if any(amount < 0 for _, amount in capacity):
            unsupported.append("a request for negative capacity")
        return Request(
            f"{parent}/{wire.name}" if wire.name else parent,
            wire.device_class_name,
            expressions(wire.selectors),
            None if wire.allocation_mode == "All" else wire.count or 1,
            bool(wire.admin_access),
            msgspec.convert(wire.tolerations or (), tuple[Toleration, ...]),
            msgspec.json.encode(wire.tolerations) if wire.tolerations else b"",
            capacity,
        )

    def alternatives(json: Raw) -> tuple[Request, ...]:
        wire: _Alternatives = read(json, _Alternatives)
        listed = wire.first_available or ([] if wire.exactly == ABSENT else [wire.exactly])
        if not listed:
            unsupported.append("a request with neither exactly nor firstAvailable")
        return tuple(request(each, wire.name) for each in listed)

    requests = tuple(map(alternatives, devices.requests or ()))
    constraints = tuple(
        Constraint(
            wire.match_attribute or wire.distinct_attribute or "",
            wire.requests or (),
            not wire.match_attribute,
        )
        for wire in (read(json, _Constraint) for json in devices.constraints or ())
    )
    return DeviceClaim(requests, constraints, tuple(dict.fromkeys(unsupported))), devices.config or ()


def _allocation(wire: _Allocation) -> Allocation:
    results = wire.devices.results or ()
    holding = [each for each in results if not each.admin_access]
    return Allocation(
        frozenset([each.id for each in holding]),
        wire.node_selector.to_selector() if wire.node_selector else None,
        tuple(
            BindingConditions(each.id, each.share_id or "", required, each.binding_failure_conditions or ())
            for each in results
            if (required := each.binding_conditions)
        ),
        tuple([each.request for each in holding]),
        tuple([Share(each.id, to_amounts(each.consumed_capacity)) for each in holding if each.share_id]),
        any(each.skip_node_operations for each in results),
    )


def _device_status(wire: _DeviceStatus) -> DeviceStatus:
    true = frozenset(each.type for each in wire.conditions or () if each.status == "True")
    return DeviceStatus(wire.id, wire.share_id or "", true)


def to_allocation(document: dict[str, Any]) -> Allocation:
    """Read a `status.allocation`."""
    return _allocation(msgspec.convert(document, _Allocation))


_decode = msgspec.json.Decoder(_Claim).decode
_decode_devices: Callable[[Raw], _Parsed] = shared(_Devices, _parse, (DeviceClaim(), ()))


def _claim(json: Json) -> ResourceClaim:
    wire = _decode(json)
    demand, config = _decode_devices(wire.spec.devices)
    allocated_at = wire.status.allocation.allocation_timestamp if wire.status.allocation else None
    return ResourceClaim(
        **wire.metadata.identity(),
        revision=int(wire.metadata.resource_version or 0),
        controller=decode_controller(wire.metadata.owner_references),
        terminating=wire.metadata.deletion_timestamp is not None,
        finalizers=wire.metadata.finalizers or (),
        demand=demand,
        config=config,
        allocation=_allocation(wire.status.allocation) if wire.status.allocation else None,
        reserved_for=wire.status.reserved_for or (),
        annotations=decode_annotations(wire.metadata.annotations),
        allocated_at=epoch_seconds(allocated_at) if allocated_at else None,
        device_statuses=tuple(map(_device_status, wire.status.devices or ())),
    )


RESOURCE_CLAIMS = Resource(API_VERSION, "ResourceClaim", "resourceclaims", _claim)
