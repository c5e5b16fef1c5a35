"""Volcano's and KAI's Queues, and ElasticQuotas, as teams."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import field

from scheduler.config.durations import parse_seconds
from scheduler.model.quota import ElasticQuota
from scheduler.model.resource import Resource
from scheduler.model.wire import Quantities, Wire
from scheduler.teams.team import EVERYONE, Source, TeamSpec, Weight, amounts, decoder

VOLCANO_ROOT = "root"
_OPEN_TO_ALL = frozenset((EVERYONE,))
_Weight = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Guarantee(Wire):
    resource: Quantities | None = None


class _VolcanoSpec(Wire):
    parent: str = ""
    weight: _Weight = 1
    deserved: Quantities | None = None
    guarantee: _Guarantee = field(default_factory=_Guarantee)
    capability: Quantities | None = None
    reclaimable: bool = True
    allowed_namespaces: list[str] | None = None
    affinity: dict[str, Any] | None = None


def _volcano(name: str, fields: Any, status: dict[str, Any]) -> TeamSpec:
    spec = msgspec.convert(fields, _VolcanoSpec)
    owed = Counter(amounts("deserved", spec.deserved)) | Counter(
        amounts("guarantee", spec.guarantee.resource)
    )
    capability = amounts("capability", spec.capability)
    return TeamSpec(
        name=name,
        source=Source.VOLCANO,
        parent="" if spec.parent == VOLCANO_ROOT else spec.parent,
        namespaces=frozenset(spec.allowed_namespaces or _OPEN_TO_ALL),
        min=dict(owed),
        # To Volcano, no cpu or no memory means no limit.
        max={key: amount for key, amount in capability.items() if amount or key not in ("cpu", "memory")},
        weight=spec.weight or 1,
        is_reclaimable=spec.reclaimable,
        is_closed=status.get("state") in ("Closing", "Closed"),
        problem="berth cannot evaluate spec.affinity" if spec.affinity else "",
    )


class _KaiResource(Wire):
    """What is left out is 0, the limit too. -1 is unlimited."""

    quota: Annotated[float, msgspec.Meta(ge=-1, le=1e12)] = 0
    limit: Annotated[float, msgspec.Meta(ge=-1, le=1e12)] = 0
    over_quota_weight: _Weight = 0


class _KaiSpec(Wire):
    parent_queue: str = ""
    priority: int = 100
    resources: dict[str, _KaiResource] = field(default_factory=dict)
    reclaim_min_runtime: str | None = None


# KAI's name, ours, and how many of our units make one of its own.
_KAI_RESOURCES = (("gpu", "nvidia.com/gpu", 1), ("cpu", "cpu", 1), ("memory", "memory", 10**6))


def _kai(name: str, fields: Any, status: dict[str, Any]) -> TeamSpec:
    spec = msgspec.convert(fields, _KaiSpec)
    listed = [(ours, unit, spec.resources.get(key, _KaiResource())) for key, ours, unit in _KAI_RESOURCES]
    return TeamSpec(
        name=name,
        source=Source.KAI,
        parent=spec.parent_queue,
        namespaces=_OPEN_TO_ALL,
        min={ours: int(each.quota * unit) for ours, unit, each in listed if each.quota > 0},
        max={ours: int(each.limit * unit) for ours, unit, each in listed if each.limit >= 0},
        weights={
            # An unlimited quota goes before every priority, and after the quotas that are amounts.
            ours: Weight(each.over_quota_weight or 1, math.inf)
            if each.quota < 0
            else Weight(each.over_quota_weight, spec.priority - 100)
            for ours, _, each in listed
        },
        min_runtime=None if spec.reclaim_min_runtime is None else parse_seconds(spec.reclaim_min_runtime),
    )


def of_elastic_quotas(namespace: str, quotas: Iterable[ElasticQuota]) -> TeamSpec:
    """The largest `min` counts and every `max` holds. The slash keeps its name apart from all others."""
    owed, most = Counter[str](), dict[str, int]()
    for quota in quotas:
        owed |= Counter(quota.min)
        most |= {name: min(max(amount, 0), most.get(name, amount)) for name, amount in quota.max.items()}
    return TeamSpec(
        name=f"namespace/{namespace}",
        source=Source.ELASTIC_QUOTA,
        namespaces=frozenset((namespace,)),
        min=dict(owed),
        max=most,
    )


VOLCANO_QUEUES = Resource(
    "scheduling.volcano.sh/v1beta1", "Queue", "queues", decoder(Source.VOLCANO, _volcano)
)
KAI_QUEUES = Resource("scheduling.run.ai/v2", "Queue", "queues", decoder(Source.KAI, _kai))
