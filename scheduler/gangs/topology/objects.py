"""Other schedulers' descriptions of the network: Kueue's and KAI's Topology, and Volcano's HyperNode."""

from typing import Any, Literal

import msgspec

from scheduler.gangs.topology.terms import MOST_LEVELS
from scheduler.model import wire
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.selectors import LABEL_KEY, LabelSelector, Selector, to_selector
from scheduler.model.wire import Metadata, Wire


class TopologyObject(Object, kw_only=True):
    keys: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """One for each key, which may be empty."""
    problem: str = ""


class Member(Wire):
    """One of `name`, `pattern` and `labels` is set."""

    is_node: bool
    name: str = ""
    pattern: str = ""
    labels: Selector | None = None


class HyperNode(Object, kw_only=True):
    tier: int = 0
    tier_name: str = ""
    members: tuple[Member, ...] = ()
    problem: str = ""


class _Whole(Wire):
    metadata: Metadata
    spec: msgspec.Raw = wire.ABSENT


class _Level(Wire):
    node_label: str
    alias: str = ""


class _TopologySpec(Wire):
    levels: list[_Level]


def _topology(json: Json) -> TopologyObject:
    whole = msgspec.json.decode(json, type=_Whole)
    identity = whole.metadata.identity()
    try:
        levels = msgspec.json.decode(whole.spec, type=_TopologySpec).levels
        keys = tuple(level.node_label for level in levels)
        if len(keys) > MOST_LEVELS or not all(map(LABEL_KEY.fullmatch, keys)):
            raise ValueError(f"its levels must be up to {MOST_LEVELS} label keys")
    except ValueError as error:
        return TopologyObject(**identity, problem=str(error))
    return TopologyObject(**identity, keys=keys, aliases=tuple(level.alias for level in levels))


class _Exact(Wire):
    name: str


class _Regex(Wire):
    pattern: str


class _Selector(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    exact_match: _Exact | None = None
    regex_match: _Regex | None = None
    label_match: LabelSelector | None = None


class _Member(Wire):
    type: Literal["Node", "HyperNode"]
    selector: _Selector


class _HyperNodeSpec(Wire):
    tier: int
    tier_name: str = ""
    members: list[_Member] | None = None


def _hyper_node(json: Json) -> HyperNode:
    whole = msgspec.json.decode(json, type=_Whole)
    identity = whole.metadata.identity()
    try:
        spec = msgspec.json.decode(whole.spec, type=_HyperNodeSpec)
        members = tuple(map(_member, spec.members or ()))
    except ValueError as error:
        return HyperNode(**identity, problem=str(error))
    return HyperNode(**identity, tier=spec.tier, tier_name=spec.tier_name, members=members)


def _member(member: _Member) -> Member:
    is_node, selector = member.type == "Node", member.selector
    match selector.exact_match, selector.regex_match, selector.label_match:
        case _Exact(name), None, None if name:
            return Member(is_node, name=name)
        case None, _Regex(pattern), None if pattern:
            return Member(is_node, pattern=pattern)
        case None, None, LabelSelector() as labels:
            return Member(is_node, labels=to_selector(labels))
    raise ValueError("each member needs one of exactMatch, regexMatch and labelMatch")


KUEUE_TOPOLOGIES = tuple(
    Resource(f"kueue.x-k8s.io/{version}", "Topology", "topologies", _topology)
    for version in ("v1beta2", "v1beta1")
)
KAI_TOPOLOGIES = Resource("kai.scheduler/v1alpha1", "Topology", "topologies", _topology)
HYPER_NODES = Resource("topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", _hyper_node)
NETWORK_RESOURCES: dict[Resource[Any], str] = {
    **dict.fromkeys(KUEUE_TOPOLOGIES, "a level in Kueue's words is taken without the levels above it"),
    KAI_TOPOLOGIES: "gangs that name a Topology of KAI wait",
    HYPER_NODES: "gangs with a hard networkTopology wait",
}
"""Each with what happens if berth may not read it."""
