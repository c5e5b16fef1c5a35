"""kube-scheduler 1.34's plugins as a catalog, so that these tests need none of berth's."""

from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec

from scheduler.config import Catalog, PluginSpec

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"


class Resource(msgspec.Struct):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1


class ScoringStrategy(msgspec.Struct, rename="camel"):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[Resource, ...] = (Resource("cpu"), Resource("memory"))


class FitArgs(msgspec.Struct, rename="camel"):
    ignored_resources: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = msgspec.field(default_factory=ScoringStrategy)


def _spec(points, args=None, **fields):
    if fields:
        typed = [(name, Any if value is None else type(value), value) for name, value in fields.items()]
        args = msgspec.defstruct("Args", typed, rename="camel")
    return PluginSpec(frozenset(points.split()), args)


PLUGINS = {
    "SchedulingGates": _spec("preEnqueue"),
    "PrioritySort": _spec("queueSort"),
    "NodeUnschedulable": _spec("filter"),
    "NodeName": _spec("filter"),
    "TaintToleration": _spec("filter preScore score"),
    "NodeAffinity": _spec("preFilter filter preScore score", added_affinity=None),
    "NodePorts": _spec("preFilter filter"),
    "NodeResourcesFit": _spec("preFilter filter preScore score", FitArgs),
    "VolumeRestrictions": _spec("preFilter filter"),
    "NodeVolumeLimits": _spec("preFilter filter"),
    "VolumeBinding": _spec("preFilter filter preScore score reserve preBind", bind_timeout_seconds=600),
    "VolumeZone": _spec("preFilter filter"),
    "PodTopologySpread": _spec("preFilter filter preScore score", defaulting_type="System"),
    "InterPodAffinity": _spec(
        "preFilter filter preScore score",
        hard_pod_affinity_weight=1,
        ignore_preferred_terms_of_existing_pods=False,
    ),
    "DynamicResources": _spec(
        "preEnqueue preFilter filter postFilter reserve preBind", filter_timeout=timedelta(seconds=10)
    ),
    "DefaultPreemption": _spec(
        "preEnqueue postFilter", min_candidate_nodes_percentage=10, min_candidate_nodes_absolute=100
    ),
    "NodeResourcesBalancedAllocation": _spec("preScore score", resources=()),
    "ImageLocality": _spec("score"),
    "DefaultBinder": _spec("bind"),
}
WEIGHTS = {"TaintToleration": 3, "NodeAffinity": 2, "PodTopologySpread": 2, "InterPodAffinity": 2}
CATALOG = Catalog(PLUGINS, [(name, WEIGHTS.get(name, 0)) for name in PLUGINS])


def catalog_with(**plugins):
    return Catalog({**PLUGINS, **plugins}, CATALOG.defaults)
