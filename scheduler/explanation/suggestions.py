"""The smallest changes to a pod that make it fit, each tried on the filters."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from scheduler.cache.cache import Cache
from scheduler.explanation import edits
from scheduler.explanation.edits import Edit
from scheduler.explanation.reasons import Reason, every_reason
from scheduler.framework import PODS, Node, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.model.taints import Taint, untolerated
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework
from scheduler.simulation.objects import Manifest
from scheduler.simulation.simulation import gate_of
from scheduler.teams.quotas import Quotas

_MAX_SHOWN = 5
_MAX_TRIED = 50
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


@dataclass(frozen=True)
class Suggestion:
    change: str
    nodes: int
    """How many take the changed pod."""


class Suggester:
    def __init__(self, framework: Framework, cache: Cache, pod: Pod) -> None:
        self._framework = framework
        self._cache = cache
        self._pod = pod
        self._spec: Manifest = pod.raw["spec"]
        self._relaxations = edits.relaxations(self._spec)
        self._over_quota = _over_quota(framework, pod)
        self._after: dict[Edit, dict[str, list[Reason]]] = {}

    def suggest(self, nearest_first: dict[str, list[Reason]]) -> list[Suggestion]:
        """Finds the edits that each node needs. Of similar ones, it tries those of the closest miss."""
        gates = [edits.ungate(self._pod.scheduling_gates)] if self._pod.scheduling_gates else []
        proposals: dict[frozenset[Edit], list[list[Edit]]] = {}
        for name, reasons in nearest_first.items():
            node = self._cache.nodes.get(name)
            cures = [self._edits_for(node, plugin, reasons) for plugin in dict(reasons) if node]
            if all(cures) and (proposal := list(dict.fromkeys(gates + [e for cure in cures for e in cure]))):
                proposals.setdefault(frozenset(proposal), []).append(proposal)
        verified: dict[frozenset[Edit], Suggestion] = {}
        for key in sorted(proposals, key=lambda key: (len(key), -len(proposals[key])))[:_MAX_TRIED]:
            proposal = proposals[key][0]
            if not any(smaller < key for smaller in verified) and (nodes := self._fits(proposal)):
                verified[key] = Suggestion(", and ".join(edit.text for edit in proposal), nodes)
        ranked = sorted(verified, key=lambda key: (len(key), -verified[key].nodes))
        return [verified[key] for key in ranked[:_MAX_SHOWN]]

    def _edits_for(self, node: Node, plugin: str, reasons: list[Reason]) -> list[Edit]:
        """Empty if no edit is known to make this plugin accept the pod."""
        match plugin:
            case "TaintToleration":
                return [edits.tolerate(each) for each in untolerated(node.taints, self._pod.tolerations)]
            case "NodeUnschedulable":
                return [edits.tolerate(_CORDON)]
            case "NodeAffinity":
                return edits.unselect(self._spec, node)
            case "NodeDeclaredFeatures":
                undeclared = sorted(set(self._pod.required_features) - node.declared_features)
                return [edits.do_without(feature) for feature in undeclared]
            case "NodeResourcesFit" | "CapacityScheduling":  # One amount must satisfy both.
                lacking = (
                    shortages(self._framework.shared, self._pod, node)
                    if "NodeResourcesFit" in dict(reasons)
                    else {}
                )
                lacking |= {
                    name: min(left, lacking.get(name, left)) for name, left in self._over_quota.items()
                }
                shrunk = [
                    edits.shrink(self._spec, name, free) for name, free in lacking.items() if name != "pods"
                ]
                cure = [edit for edit in shrunk if edit]
                return cure if len(cure) == len(lacking) else []
        options = self._relaxations.get(plugin, [])
        for edit in options:
            if edit not in self._after:
                self._after[edit] = every_reason(self._framework, self._cache, self._changed([edit]))
            if plugin not in dict(self._after[edit][node.name]):
                return [edit]
        return options

    def _changed(self, proposal: Iterable[Edit]) -> Pod:
        manifest = copy.deepcopy(self._pod.raw)
        for edit in proposal:
            edit.apply(manifest["spec"])
        return PODS.decode(msgspec.json.encode(manifest))

    def _fits(self, proposal: Iterable[Edit]) -> int:
        pod = self._changed(proposal)
        if pod.unreadable or gate_of(self._framework, pod):
            return 0
        try:
            return len(SchedulingCycle.outside_a_decision(self._framework, pod).feasible(exhaustive=True))
        except StatusError:
            return 0


def _over_quota(framework: Framework, pod: Pod) -> dict[str, int]:
    """What the namespace's quotas leave of each resource of which the pod needs more."""
    quotas, lacking = framework.shared.find(Quotas), dict[str, int]()
    if quotas is None or "CapacityScheduling" not in framework.plugins or not quotas.of(pod.namespace):
        return {}
    for _, short in quotas.over_max(pod):
        lacking |= {name: min(left, lacking.get(name, left)) for name, left in sorted(short.items())}
    return lacking


def shortages(shared: SharedState, pod: Pod, node: Node) -> dict[str, int]:
    """What the node has free of each resource of which the pod needs more, unless devices serve it there."""
    cache, devices = shared.cache, shared.devices_for(pod)
    info = cache.table.infos[node.name]
    respected = cache.reservations.respected_by(pod) if info.reservations else None
    lacking = {}
    for name, request in sorted({**pod.requests, "pods": 1}.items()):
        if devices and name in devices.classes and not node.allocatable.get(name):
            continue
        held = info.reserved(name, respected) if respected else 0
        free = node.allocatable.get(name, 0) - info.requested.get(name, 0) - held
        if request > max(free, 0):
            lacking[name] = max(free, 0)
    return lacking
