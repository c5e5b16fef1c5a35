"""What drivers and administrators say about devices: ResourceSlices and DeviceClasses."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, field

from scheduler.model.device_capacity import (
    Capacity,
    CounterId,
    CounterSet,
    WireConsumption,
    decode_capacities,
    decode_consumption,
    decode_counter_sets,
)
from scheduler.model.quantity import parse_nanos
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.selectors import NodeSelector, WireNodeSelector
from scheduler.model.taints import Taint
from scheduler.model.wire import ABSENT, Metadata, Value, Wire, epoch_seconds, intern, shared

API_VERSION = "resource.k8s.io/v1"
_SCALARS = ("bool", "int", "string", "version")


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Attribute(NamedTuple):
    """An attribute or a capacity."""

    name: str
    """With or without a domain, as the driver wrote it."""
    kind: str
    """`bool`, `int`, `string` or `version`; or `quantity`, whose value is in billionths."""
    value: Any


class DeviceProperties(Value, frozen=True):
    """All that a selector can see of a device."""

    driver: str
    attributes: tuple[Attribute, ...]
    capacity: tuple[Attribute, ...]
    allow_multiple_allocations: bool

    @property
    def count(self) -> int:
        return len(self.attributes) + len(self.capacity)

    def only(self, names: tuple[str, ...] | None) -> "DeviceProperties":
        """With the attributes and capacities whose names end in one of these, or with None all of them."""
        if names is None:
            return self
        return DeviceProperties(
            self.driver,
            tuple([each for each in self.attributes if each.name.endswith(names)]) if names else (),
            tuple([each for each in self.capacity if each.name.endswith(names)]) if names else (),
            self.allow_multiple_allocations,
        )

    def attribute(self, qualified: str) -> tuple[str, Any] | None:
        """The kind and value under `domain/name`. A bare name belongs to the driver's domain."""
        for name in (qualified, qualified.removeprefix(f"{self.driver}/")):
            for attribute in self.attributes:
                if attribute.name == name:
                    return attribute.kind, attribute.value
        return None


class NodeSelection(Value, frozen=True):
    """The nodes that can use a device: one by name, those selected or, with neither, all."""

    node_name: str = ""
    selector: NodeSelector | None = None

    def includes(self, name: str, labels: Mapping[str, str]) -> bool:
        if self.node_name:
            return name == self.node_name
        return self.selector is None or self.selector.matches(name, labels)


EVERYWHERE = NodeSelection()
_NOWHERE = NodeSelection(selector=NodeSelector(()))


class Device(Value, frozen=True):
    id: DeviceId
    properties: DeviceProperties
    node_selection: NodeSelection
    taints: tuple[Taint, ...] = ()
    binds_to_node: bool = False
    skip_node_operations: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Fields that berth cannot evaluate. Such a device is never allocated."""
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    consumable: tuple[Capacity, ...] = ()
    """Its capacities, if it allows multiple allocations."""
    counters: frozenset[tuple[CounterId, int]] = frozenset()
    """What it consumes of its pool's shared counters."""

    @property
    def counter_sets(self) -> set[str]:
        return {name for (name, _), _ in self.counters}

    @property
    def allow_multiple_allocations(self) -> bool:
        return self.properties.allow_multiple_allocations


class ResourceSlice(Object, kw_only=True):
    driver: str
    pool: str
    generation: int
    slice_count: int
    node_selection: NodeSelection
    per_device_node_selection: bool
    devices: tuple[Device, ...]
    node_selections: tuple[NodeSelection, ...]
    """Its own, or each of those that its devices have."""
    counter_sets: tuple[CounterSet, ...]
    consumed_counter_sets: tuple[str, ...]
    """The names of those that its devices consume from, which other slices of the pool may hold."""

    @property
    def pool_name(self) -> str:
        """With the driver, since two drivers may each have a pool of one name."""
        return f"{self.driver}/{self.pool}"

    def reaches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(each.includes(name, labels) for each in self.node_selections)


class DeviceClass(Object, kw_only=True):
    selectors: tuple[str, ...]
    config: tuple[dict[str, Any], ...]
    extended_resource_name: str = ""
    created: float = 0.0


class _Expression(Wire):
    expression: str


class WireSelector(Wire):
    cel: _Expression | None = None


def expressions(selectors: list[WireSelector] | None) -> tuple[str, ...]:
    """A kind of selector that berth does not know becomes an expression that fails to compile."""
    return tuple(each.cel.expression if each.cel else "selector_other_than_cel" for each in selectors or ())


def unknown_fields(fields: Mapping[str, Raw], schema: type[Wire]) -> tuple[str, ...]:
    """The fields that are set and that `schema` lacks. Whatever the API adds later ends up here."""
    known = schema.__struct_encode_fields__
    unset = (b"null", b"false", b"[]", b"{}")
    return tuple(name for name, raw in fields.items() if name not in known and bytes(raw) not in unset)


class _Placed(Wire):
    node_name: str | None = None
    node_selector: WireNodeSelector | None = None
    all_nodes: bool | None = None

    def node_selection(self) -> NodeSelection:
        if self.node_name:
            return NodeSelection(self.node_name)
        if self.node_selector:
            return NodeSelection(selector=self.node_selector.to_selector())
        return EVERYWHERE if self.all_nodes else _NOWHERE


class _Device(_Placed, kw_only=True):
    name: str
    attributes: Raw = ABSENT
    capacity: Raw = ABSENT
    taints: tuple[Taint, ...] | None = None
    binds_to_node: bool | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None
    allow_multiple_allocations: bool | None = None
    consumes_counters: Raw = ABSENT


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Placed, kw_only=True):
    driver: str
    pool: _Pool
    per_device_node_selection: bool | None = None
    skip_node_operations: tuple[str, ...] | None = None
    devices: list[Raw] | None = None
    shared_counters: Raw = ABSENT


class _Slice(Wire):
    metadata: Metadata
    spec: _SliceSpec


class _Capacity(Wire):
    value: str | int | float


class _ClassSpec(Wire):
    selectors: list[WireSelector] | None = None
    config: tuple[dict[str, Any], ...] | None = None
    extended_resource_name: str | None = None


class _Class(Wire):
    metadata: Metadata
    spec: _ClassSpec = field(default_factory=_ClassSpec)


def _attributes(wire: dict[str, dict[str, Any]]) -> tuple[Attribute, ...]:
    return tuple(
        Attribute(intern(name), intern(kind), value if kind in _SCALARS else None)
        for name, union in wire.items()
        for kind, value in union.items()
        if value is not None
    )


def _capacity(wire: dict[str, _Capacity]) -> tuple[Attribute, ...]:
    return tuple(Attribute(name, "quantity", parse_nanos(each.value)) for name, each in wire.items())


_Scalar = bool | int | str | list[Any] | None
_Decoder = Callable[[Raw], tuple[Attribute, ...]]
_decode_attributes: _Decoder = shared(dict[str, dict[str, _Scalar]], _attributes, ())
_decode_capacity: _Decoder = shared(dict[str, _Capacity], _capacity, ())
_unknown_in_consumption: Callable[[Raw], tuple[str, ...]] = shared(
    list[dict[str, Raw]],
    lambda entries: tuple(name for each in entries for name in unknown_fields(each, WireConsumption)),
    (),
)
_decode_device = msgspec.json.Decoder(_Device).decode
_decode_slice = msgspec.json.Decoder(_Slice).decode
decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def _unreadable(attributes: tuple[Attribute, ...]) -> Iterator[str]:
    return (f"attributes of type {kind}" for _, kind, _ in attributes if kind not in _SCALARS)


def _device(json: Raw, spec: _SliceSpec, node_selection: NodeSelection) -> Device:
    device, unknown = _decode_device(json), unknown_fields(decode_fields(json), _Device)
    driver, attributes = intern(spec.driver), _decode_attributes(device.attributes)
    return Device(
        DeviceId(driver, spec.pool.name, intern(device.name)),
        DeviceProperties(
            driver, attributes, _decode_capacity(device.capacity), bool(device.allow_multiple_allocations)
        ),
        device.node_selection() if spec.per_device_node_selection else node_selection,
        device.taints or (),
        bool(device.binds_to_node),
        spec.skip_node_operations or (),
        (*unknown, *_unknown_in_consumption(device.consumes_counters), *_unreadable(attributes)),
        device.binding_conditions or (),
        device.binding_failure_conditions or (),
        decode_capacities(device.capacity) if device.allow_multiple_allocations else (),
        decode_consumption(device.consumes_counters),
    )


def _slice(json: Json) -> ResourceSlice:
    wire = _decode_slice(json)
    spec = wire.spec
    node_selection = EVERYWHERE if spec.per_device_node_selection else spec.node_selection()
    devices = tuple(_device(each, spec, node_selection) for each in spec.devices or ())
    selections = (
        [each.node_selection for each in devices] if spec.per_device_node_selection else [node_selection]
    )
    return ResourceSlice(
        **wire.metadata.identity(),
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        slice_count=spec.pool.resource_slice_count,
        node_selection=node_selection,
        per_device_node_selection=bool(spec.per_device_node_selection),
        devices=devices,
        node_selections=tuple(dict.fromkeys(selections)),
        counter_sets=decode_counter_sets(spec.shared_counters),
        consumed_counter_sets=tuple(sorted({name for each in devices for name in each.counter_sets})),
    )


def _class(json: Json) -> DeviceClass:
    wire = msgspec.json.decode(json, type=_Class)
    return DeviceClass(
        **wire.metadata.identity(),
        selectors=expressions(wire.spec.selectors),
        config=wire.spec.config or (),
        extended_resource_name=wire.spec.extended_resource_name or "",
        created=epoch_seconds(created) if (created := wire.metadata.creation_timestamp) else 0.0,
    )


RESOURCE_SLICES = Resource(API_VERSION, "ResourceSlice", "resourceslices", _slice)
DEVICE_CLASSES = Resource(API_VERSION, "DeviceClass", "deviceclasses", _class)
