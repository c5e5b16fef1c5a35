"""Objects that matter to scheduling only for the pods that they select."""

import msgspec
from msgspec import field

from scheduler.model.resource import Json, Object, Resource
from scheduler.model.selectors import LabelSelector, Selector, to_selector
from scheduler.model.wire import Metadata, Wire


class PodOwner(Object, kw_only=True):
    """A Service, ReplicationController, ReplicaSet or StatefulSet."""

    selector: Selector


class PodDisruptionBudget(Object, kw_only=True):
    selector: Selector
    disruptions_allowed: int
    disrupted_pods: frozenset[str]


class _PlainSpec(Wire):
    selector: dict[str, str] | None = None


class _Plain(Wire):
    metadata: Metadata
    spec: _PlainSpec = field(default_factory=_PlainSpec)


class _Spec(Wire):
    selector: LabelSelector | None = None


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] | None = None


class _Selecting(Wire):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _BudgetStatus = field(default_factory=_BudgetStatus)


_decode_plain = msgspec.json.Decoder(_Plain).decode
_decode_selecting = msgspec.json.Decoder(_Selecting).decode


def _plain_owner(json: Json) -> PodOwner:
    owner = _decode_plain(json)
    return PodOwner(**owner.metadata.identity(), selector=Selector.of(owner.spec.selector or {}))


def _owner(json: Json) -> PodOwner:
    owner = _decode_selecting(json)
    return PodOwner(**owner.metadata.identity(), selector=to_selector(owner.spec.selector))


def _budget(json: Json) -> PodDisruptionBudget:
    budget = _decode_selecting(json)
    return PodDisruptionBudget(
        **budget.metadata.identity(),
        selector=to_selector(budget.spec.selector),
        disruptions_allowed=budget.status.disruptions_allowed,
        disrupted_pods=frozenset(budget.status.disrupted_pods or ()),
    )


def _namespace(json: Json) -> Object:
    return Object(**_decode_plain(json).metadata.identity())


NAMESPACES = Resource("v1", "Namespace", "namespaces", _namespace)
SERVICES = Resource("v1", "Service", "services", _plain_owner)
REPLICATION_CONTROLLERS = Resource("v1", "ReplicationController", "replicationcontrollers", _plain_owner)
REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets", _owner)
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets", _owner)
POD_DISRUPTION_BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", _budget)
