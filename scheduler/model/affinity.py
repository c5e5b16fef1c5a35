"""A pod's node affinity, pod affinity and topology spread constraints."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Raw, field

from scheduler.model.memo import memoized
from scheduler.model.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Selector,
    WireNodeSelector,
    WireNodeSelectorTerm,
    to_selector,
)
from scheduler.model.wire import Value, Wire, shared

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PodTerm(Value, frozen=True):
    """A pod affinity term. With no namespaces and no namespace selector, it means its owner's namespace."""

    topology_key: str
    selector: Selector
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector | None = None

    def selects(self, namespace: str, namespace_labels: Mapping[str, str], labels: Mapping[str, str]) -> bool:
        """Only for a term that `in_namespace` has returned."""
        within = namespace in self.namespaces or (
            self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)
        )
        return within and self.selector.matches(labels)

    def in_namespace(self, owner_namespace: str) -> "PodTerm":
        if self.namespaces or self.namespace_selector is not None:
            return self
        return PodTerm(self.topology_key, self.selector, frozenset((owner_namespace,)))


class PodAffinity(Value, frozen=True, gc=True, weakref=True):
    """On a pod, the terms have their owner's namespace filled in where it is implied."""

    required: tuple[PodTerm, ...] = ()
    forbidden: tuple[PodTerm, ...] = ()
    preferred: tuple[tuple[int, PodTerm], ...] = ()
    """Weights are negative for anti-affinity."""


class NodeAffinity(Value, frozen=True):
    required: NodeSelector | None = None
    preferred: tuple[tuple[int, NodeSelectorTerm], ...] = ()


class _PreferredNodeTerm(Wire):
    weight: int
    preference: WireNodeSelectorTerm


class WireNodeAffinity(Wire):
    required: WireNodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredNodeTerm] | None = field(default=None, name=_PREFERRED)

    def to_affinity(self) -> NodeAffinity:
        return NodeAffinity(
            self.required.to_selector() if self.required else None,
            tuple((term.weight, term.preference.to_term()) for term in self.preferred or ()),
        )


class _PodTerm(Wire):
    # The API server has already merged matchLabelKeys and mismatchLabelKeys into the selector.
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: frozenset[str] | None = None
    namespace_selector: LabelSelector | None = None

    def to_term(self) -> PodTerm:
        return PodTerm(
            self.topology_key,
            to_selector(self.label_selector),
            self.namespaces or frozenset(),
            to_selector(self.namespace_selector) if self.namespace_selector else None,
        )


class _PreferredPodTerm(Wire):
    weight: int
    pod_affinity_term: _PodTerm


class _PodTerms(Wire):
    required: list[_PodTerm] | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredPodTerm] | None = field(default=None, name=_PREFERRED)


class _Affinity(Wire):
    node_affinity: WireNodeAffinity | None = None
    pod_affinity: _PodTerms | None = None
    pod_anti_affinity: _PodTerms | None = None


NO_NODE_AFFINITY = NodeAffinity()
NO_POD_AFFINITY = PodAffinity()


def _split(wire: _Affinity) -> tuple[NodeAffinity, PodAffinity]:
    affinity, anti_affinity = wire.pod_affinity or _PodTerms(), wire.pod_anti_affinity or _PodTerms()
    pods = PodAffinity(
        tuple(term.to_term() for term in affinity.required or ()),
        tuple(term.to_term() for term in anti_affinity.required or ()),
        tuple(
            (sign * term.weight, term.pod_affinity_term.to_term())
            for sign, terms in ((1, affinity), (-1, anti_affinity))
            for term in terms.preferred or ()
        ),
    )
    nodes = wire.node_affinity.to_affinity() if wire.node_affinity else NO_NODE_AFFINITY
    return nodes, NO_POD_AFFINITY if pods == NO_POD_AFFINITY else pods


decode_affinity = shared(_Affinity, _split, (NO_NODE_AFFINITY, NO_POD_AFFINITY))


@memoized
def in_namespace(affinity: PodAffinity, namespace: str) -> PodAffinity:
    return PodAffinity(
        tuple(term.in_namespace(namespace) for term in affinity.required),
        tuple(term.in_namespace(namespace) for term in affinity.forbidden),
        tuple((weight, term.in_namespace(namespace)) for weight, term in affinity.preferred),
    )


class SpreadConstraint(Value, frozen=True):
    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honor_node_affinity: bool = True
    honor_node_taints: bool = False


class WireSpreadConstraint(Wire):
    topology_key: str
    max_skew: int
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None

    def to_constraint(self) -> SpreadConstraint:
        return SpreadConstraint(
            self.topology_key,
            self.max_skew,
            self.when_unsatisfiable == "DoNotSchedule",
            to_selector(self.label_selector),
            self.match_label_keys or (),
            self.min_domains or 1,
            self.node_affinity_policy != "Ignore",
            self.node_taints_policy == "Honor",
        )


decode_spread: Callable[[Raw], tuple[SpreadConstraint, ...]] = shared(
    list[WireSpreadConstraint], lambda wires: tuple(wire.to_constraint() for wire in wires), ()
)
