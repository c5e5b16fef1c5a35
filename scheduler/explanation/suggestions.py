"""The smallest changes that make a pod fit, each tried on the filters."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from scheduler.cache.cache import Cache
from scheduler.config.errors import nearest
from scheduler.explanation import device_edits, edits, quota_edits, volume_edits
from scheduler.explanation.edits import Edit
from scheduler.explanation.labels import absent_labels
from scheduler.explanation.reasons import Reason, every_reason, without_plugins
from scheduler.framework import PODS, Node, Nodes, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.model.taints import Taint, untolerated
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework
from scheduler.simulation.objects import Manifest
from scheduler.simulation.simulation import gate_of
from scheduler.teams.quotas import is_device
from scheduler.teams.teams import PLUGIN as TEAM_PLUGIN

_MAX_SHOWN = 5
_MAX_TRIED = 50
_FIT = "NodeResourcesFit"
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
        self._absent_labels = absent_labels(self._spec, cache.nodes)
        self._offered = {name for node in cache.nodes for name, amount in node.allocatable.items() if amount}
        self._exceeded = quota_edits.excesses(framework, pod)
        self._other_teams = quota_edits.other_teams(framework, pod)
        # By plugin: for each constraint, the ways to lift it whose effect on a node only the core can tell.
        self._relaxations = {
            **{plugin: [[each] for each in own] for plugin, own in edits.relaxations(self._spec).items()},
            **dict.fromkeys(volume_edits.PLUGINS, volume_edits.volume_edits(cache, pod)),
            device_edits.PLUGIN: device_edits.device_edits(cache, pod),
        }
        self._after: dict[Edit, dict[str, list[Reason]]] = {}

    def notes(self) -> list[str]:
        """On what the pod asks for and no node has."""
        devices = self._framework.shared.devices_for(self._pod)
        served = self._offered.union(devices.classes if devices else ())
        unknown = [
            name for name, amount in sorted(self._pod.requests.items()) if amount and name not in served
        ]
        labels = [each.note for each in self._absent_labels.values()]
        return [*labels, *(f"None of the nodes offers {name}." for name in unknown)] if self._offered else []

    def suggest(self, nearest_first: dict[str, list[Reason]]) -> list[Suggestion]:
        """Finds the edits that each node needs. Of similar ones, it tries those of the closest miss."""
        gates = [edits.ungate(self._pod.scheduling_gates)] if self._pod.scheduling_gates else []
        proposals: dict[frozenset[Edit], list[list[Edit]]] = {}
        for name, reasons in nearest_first.items():
            for cure in self._cures(node, reasons) if (node := self._cache.nodes.get(name)) else ():
                if proposal := list(dict.fromkeys(gates + cure)):
                    proposals.setdefault(frozenset(proposal), []).append(proposal)
        verified: dict[frozenset[Edit], Suggestion] = {}
        for key in sorted(proposals, key=lambda key: (*_rank(key), -len(proposals[key])))[:_MAX_TRIED]:
            proposal = proposals[key][0]
            if not any(smaller < key for smaller in verified) and (nodes := self._fits(proposal)):
                verified[key] = Suggestion(", and ".join(edit.text for edit in proposal), nodes)
        ranked = sorted(verified, key=lambda key: (*_rank(key), -verified[key].nodes))
        return [verified[key] for key in ranked[:_MAX_SHOWN]]

    def _cures(self, node: Node, reasons: list[Reason]) -> Iterator[list[Edit]]:
        """Each may make every plugin accept the pod on this node."""
        plugins = list(dict(reasons))
        for team in [[each] for each in self._other_teams] or [[]]:
            others = [plugin for plugin in plugins if not (team and plugin == TEAM_PLUGIN)]
            if all(cures := [self._edits_for(node, plugin, plugins) for plugin in others]):
                yield team + [edit for cure in cures for edit in cure]
        # A job can seldom do with fewer devices, so for those a larger quota is offered as well.
        is_hard_to_meet = any(each.left <= 0 or is_device(each.resource) for each in self._exceeded)
        if is_hard_to_meet and set(plugins) <= set(quota_edits.PLUGINS):
            yield quota_edits.raise_limits(self._exceeded)
        if _FIT in plugins and (ahead := self._priority_to_pass_nominees(node)):
            yield [ahead]

    def _edits_for(self, node: Node, plugin: str, rejecting: Sequence[str]) -> list[Edit]:
        """Empty if no edit is known to make this plugin accept the pod."""
        match plugin:
            case "TaintToleration":
                return [edits.tolerate(each) for each in untolerated(node.taints, self._pod.tolerations)]
            case "NodeUnschedulable":
                return [edits.tolerate(_CORDON)]
            case "NodeAffinity":
                return edits.unselect(self._spec, node, self._absent_labels)
            case "NodeDeclaredFeatures":
                undeclared = sorted(set(self._pod.required_features) - node.declared_features)
                return [edits.do_without(feature) for feature in undeclared]
        if plugin == _FIT or plugin in quota_edits.PLUGINS:
            return self._smaller(node, lacks_room=_FIT in rejecting)
        constraints = [ways for ways in self._relaxations.get(plugin, []) if ways]
        for edit in (edit for ways in constraints for edit in ways):
            if edit not in self._after:
                with self._changed([edit]) as (framework, pod):
                    self._after[edit] = every_reason(framework, self._cache, pod)
            if plugin not in dict(self._after[edit][node.name]):
                return [edit]
        return [ways[-1] for ways in constraints]

    def _smaller(self, node: Node, *, lacks_room: bool) -> list[Edit]:
        """One amount of each resource must satisfy the node and every quota."""
        lacking = shortages(self._framework.shared, self._pod, node) if lacks_room else {}
        for each in self._exceeded:
            lacking[each.resource] = max(0, min(each.left, lacking.get(each.resource, each.left)))
        cure = [edit for name, free in lacking.items() if (edit := self._within(node, name, free))]
        return cure if len(cure) == len(lacking) else []

    def _within(self, node: Node, resource: str, free: int) -> Edit | None:
        asked = self._pod.requests.get(resource, 0)
        if not asked or resource == "pods":
            return None
        if free or not is_device(resource):
            return edits.shrink(self._spec, resource, free)
        # A pod that asks for a device is of no use without one.
        if resource not in self._offered:
            meant = nearest(resource, sorted(filter(is_device, self._offered)), 0.8)
            return edits.rename_resource(resource, meant) if meant else None
        is_over_quota = any(each.resource == resource for each in self._exceeded)
        has_enough = node.allocatable.get(resource, 0) >= asked
        return edits.wait_for(resource, asked) if has_enough and not is_over_quota else None

    def _priority_to_pass_nominees(self, node: Node) -> Edit | None:
        respected = self._cache.reservations.respected_by(self._pod)
        held = [each for each in self._cache.table.infos[node.name].reservations if respected.includes(each)]
        if not held or any(each.sample and each.priority > each.sample.priority for each in held):
            return None  # Priority does not count between teams.
        return edits.outrank(max(each.priority for each in held))

    @contextlib.contextmanager
    def _changed(self, proposal: Sequence[Edit]) -> Iterator[tuple[Framework, Pod]]:
        """Other objects that the edits change are put back afterwards."""
        manifest = copy.deepcopy(self._pod.raw)
        with contextlib.ExitStack() as undo:
            for edit in proposal:
                edit.apply(manifest)
                for resource, changed in edit.objects:
                    put = self._cache.feed(resource).put
                    undo.callback(put, self._cache.store(resource).get(changed.key))
                    put(changed)
            framework = without_plugins(self._framework, {edit.without_plugin for edit in proposal})
            yield framework, PODS.decode(msgspec.json.encode(manifest))

    def _fits(self, proposal: Sequence[Edit]) -> int:
        with self._changed(proposal) as (framework, pod):
            return sum(all(edit.only_on(node) for edit in proposal) for node in fitting_nodes(framework, pod))


def _rank(proposal: frozenset[Edit]) -> tuple[int, int]:
    return len(proposal), -sum(edit.is_correction for edit in proposal)


def fitting_nodes(framework: Framework, pod: Pod) -> Nodes | tuple[()]:
    """Those that take the pod without preemption."""
    if pod.unreadable or gate_of(framework, pod):
        return ()
    try:
        return SchedulingCycle.outside_a_decision(framework, pod).feasible(exhaustive=True)
    except StatusError:
        return ()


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
