"""Runs the core on one pod, and keeps all that it learns on the way."""

import contextlib
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.reservation import demand
from scheduler.core.decisions import Decision, Placement
from scheduler.explanation import in_line
from scheduler.explanation.cases import Case
from scheduler.explanation.choosing import turn_to_first_refused
from scheduler.explanation.edits import spell_amount
from scheduler.explanation.moves import (
    PlannedMove,
    described,
    moves_if_marked,
    notes_on_marks,
    waits_for_moves,
)
from scheduler.explanation.reasons import Reason, every_reason
from scheduler.explanation.reservations import said_of, waits_for_reserved_room, ways_into_reserved_room
from scheduler.explanation.suggestions import Suggester, Suggestion, shortages
from scheduler.explanation.workloads import Workload
from scheduler.framework import PODS, Code, Node, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.line import wording
from scheduler.model.taints import untolerated
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.framework import Framework
from scheduler.simulation.memory import MemoryCluster, Outcome
from scheduler.simulation.objects import dig
from scheduler.simulation.simulation import Victim, gate_of


class NodeVerdict(msgspec.Struct):
    name: str
    reasons: list[str]
    scores: dict[str, int | float]
    """Weighted, by plugin. Empty unless the pod fits."""


class Explanation(msgspec.Struct, kw_only=True):
    namespace: str
    name: str
    verdict: Literal["bound", "fits", "moves", "preempts", "gated", "pending", "empty"] = "pending"
    node: str | None = None
    reason: str | None = None
    gang: str | None = None
    line: wording.InLine | None = None
    live: bool = False
    """Whether `line` is the running scheduler's word."""
    complete: bool
    config: str
    nodes: list[NodeVerdict] = []
    victims: list[Victim] = []
    moves: list[PlannedMove] = []
    suggestions: list[Suggestion] = []
    notes: list[str]
    workload: Workload | None = None
    published: list[str] = []
    is_judged: bool = True
    details: dict[str, list[str]] = {}
    """By node, details that the plugins' messages leave out."""

    def as_json(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in msgspec.structs.asdict(self).items()
            if key not in ("details", "is_judged")
        }


def explain(case: Case) -> Explanation:
    """Evaluates the pod as if it were pending, even if it is not. It changes the case, so call it once."""
    if not case.is_judged:
        return _as_published(case)
    scheduler, cache = case.scheduler, case.scheduler.cache
    turn_to_first_refused(case)
    actual = PODS.decode(msgspec.json.encode(case.manifest))
    pod, framework = _as_waiting(case), scheduler.frameworks[case.profile_name]
    result = Explanation(
        namespace=pod.namespace,
        name=pod.name,
        complete=not case.gaps,
        config=case.policy.source,
        notes=[*case.gaps, *case.notes],
        workload=case.members.workload if case.members else None,
        published=case.published,
    )
    scheduler.scheduler.run_timers()
    if refused := scheduler.scheduler.pods.precheck(pod):
        (refusal,) = refused.refusals
        result.reason = refusal.message
        result.nodes = [NodeVerdict(name, [refusal.message], {}) for name in sorted(cache.nodes.keys())]
    else:
        reasons = _nearest_first(framework.shared, pod, every_reason(framework, cache, pod))
        scores = _scores(framework, cache, pod)
        result.nodes = [
            NodeVerdict(name, list(dict.fromkeys(each.status.message for each in own)), scores.get(name, {}))
            for name, own in reasons.items()
        ]
        result.details = {node.name: _details(framework.shared, pod, node) for node in cache.nodes}
        gate = gate_of(framework, pod)
        if not actual.node_name and (gate or all(reasons.values())):
            suggester = Suggester(framework, cache, pod)
            result.suggestions = suggester.suggest(reasons)
            result.notes += suggester.notes()
        if gate:
            result.verdict, result.reason = "gated", gate
        elif not actual.node_name:
            _decide(scheduler, pod, result)
            _apply_live_reservation(actual, result, scheduler.clock.now())
            _apply_live_moves(actual, result)
            _add_place_in_line(scheduler, pod, in_line.published(actual), result)
        result.nodes.sort(key=lambda n: (bool(n.reasons), -sum(n.scores.values()), n.name != result.node))
    if actual.node_name:
        result.verdict, result.node, result.reason = "bound", actual.node_name, None
    if actual.finished or actual.terminating:
        state = "has finished" if actual.finished else "is being deleted"
        result.notes.append(f"The pod {state}, so no scheduler will place it.")
    return result


def _as_published(case: Case) -> Explanation:
    metadata = case.manifest["metadata"]
    result = Explanation(
        namespace=metadata["namespace"],
        name=metadata["name"],
        complete=not case.gaps,
        config=case.policy.source,
        notes=[*case.gaps, *case.notes],
        workload=case.members.workload if case.members else None,
        published=case.published,
        is_judged=False,
    )
    if case.manifest["kind"] != PODS.kind:
        result.verdict, result.reason = "empty", "it has no pods that wait or run"
        return result
    pod = PODS.decode(msgspec.json.encode(case.manifest))
    if pod.node_name:
        result.verdict, result.node = "bound", pod.node_name
    elif pod.scheduling_gates:
        result.verdict, result.reason = (
            "gated",
            f"waiting for scheduling gates: {', '.join(pod.scheduling_gates)}",
        )
    else:
        result.reason = said_of(pod) or "no scheduler has said anything about it yet"
        result.line = wording.read(in_line.published(pod))
        result.live = result.line is not None
        result.suggestions = ways_into_reserved_room(pod, case.scheduler.clock.now())
        if pod.nominated_node_name:
            result.verdict, result.node = "preempts", pod.nominated_node_name
        _apply_live_moves(pod, result)
    return result


def _details(shared: SharedState, pod: Pod, node: Node) -> list[str]:
    return [
        *(
            f"{spell_amount(name, free)} {name} free of {spell_amount(name, demand(pod, name))} needed"
            for name, free in shortages(shared, pod, node).items()
        ),
        *(f"taint {taint}" for taint in untolerated(node.taints, pod.tolerations)),
        *(f"does not declare {name}" for name in pod.required_features if name not in node.declared_features),
    ]


def _as_waiting(case: Case) -> Pod:
    """Puts it in the cache, in the place of the pod as it is."""
    spec, status = dig(case.manifest, "spec"), dig(case.manifest, "status")
    metadata = {key: value for key, value in case.manifest["metadata"].items() if key != "deletionTimestamp"}
    manifest = case.manifest | {
        "metadata": metadata,
        "spec": {key: spec[key] for key in spec if key != "nodeName"} | {"schedulerName": case.profile_name},
        "status": {
            key: status[key] for key in ("nominatedNodeName", "resourceClaimStatuses") if key in status
        },
    }
    pod = PODS.decode(msgspec.json.encode(manifest))
    case.scheduler.cache.delete_pod(pod.key)
    case.scheduler.cache.put_pod(pod)
    return case.scheduler.cache.waiting(pod) or pod


def _decide(scheduler: MemoryCluster, pod: Pod, result: Explanation) -> None:
    """Fills in the core's own decision. That stays in the cache, so nothing may be read after it."""
    possible_moves = moves_if_marked(scheduler.scheduler, pod)
    on_marks = notes_on_marks(scheduler.scheduler, pod)
    outcomes = {each.pod.uid: each for each in scheduler.schedule(pod)}
    result.gang = _gang_verdict(scheduler.last_decision, outcomes)
    if pod.uid not in outcomes:  # A member beyond its gang's minimum has its turn after the gang.
        outcomes = {each.pod.uid: each for each in scheduler.schedule(pod)}
    own = outcomes.get(pod.uid)
    if isinstance(own, Placement):
        result.verdict, result.node = "fits", own.node.name
        result.notes += [f"{plugin} would hold the pod at Permit." for plugin in own.waits]
        return
    result.reason = own.message if own else result.gang
    result.victims = [
        Victim(victim.namespace, victim.name, victim.node_name, each.pod.key)
        for each in outcomes.values()
        if not isinstance(each, Placement)
        for victim in each.victims
    ]
    moves = scheduler.last_decision.moves if scheduler.last_decision else ()
    result.moves = described(scheduler.scheduler, moves) or possible_moves
    if not moves and own and own.reason == "Unschedulable":
        result.notes += on_marks
    if moves:
        result.verdict, result.node = "moves", scheduler.cache.nominated_node(pod) or None
    elif result.victims:
        result.verdict, result.node = "preempts", scheduler.cache.nominated_node(pod) or None


def _gang_verdict(decision: Decision | None, outcomes: Mapping[str, Outcome]) -> str | None:
    if decision is None or decision.gang is None or decision.gang.lacks_members:
        return None
    if decision.placements:
        return f"{decision.gang.name} fits as a whole."
    if decision.moves:
        return f"{decision.gang.name} fits as a whole once {len(decision.moves)} pod(s) have moved."
    if decision.awaits_victims:
        victims = sum(len(refusal.victims) for refusal in decision.refusals)
        return f"{decision.gang.name} fits as a whole once {victims} more pod(s) are preempted."
    told = outcomes[decision.refusals[0].pod.uid]  # With its place in line, which the decision lacks.
    return None if isinstance(told, Placement) else told.message


def _apply_live_reservation(actual: Pod, result: Explanation, now: float) -> None:
    if result.verdict == "fits" and waits_for_reserved_room(actual):
        result.verdict, result.node, result.reason = "pending", None, said_of(actual)
        result.suggestions = ways_into_reserved_room(actual, now)
        result.notes.append("The pod would fit, but the scheduler has reserved that room for another job.")


def _apply_live_moves(actual: Pod, result: Explanation) -> None:
    if result.verdict != "fits" and waits_for_moves(actual):
        result.verdict, result.node, result.reason = "moves", actual.nominated_node_name, said_of(actual)
        result.gang, result.moves, result.victims, result.suggestions = None, [], [], []


def _add_place_in_line(scheduler: MemoryCluster, pod: Pod, published: str, result: Explanation) -> None:
    """The pod was decided alone, so its own message has it first in line."""
    sentences = published or in_line.worked_out(scheduler, pod)
    if not sentences and wording.read(result.reason or ""):
        result.notes.append(
            "Its place in line is left out, as explain could not settle the other waiting pods."
        )
    result.reason, result.gang = (
        in_line.ending_with(sentences, each) for each in (result.reason, result.gang)
    )
    result.line, result.live = wording.read(sentences), bool(published)


def _scores(framework: Framework, cache: Cache, pod: Pod) -> dict[str, dict[str, int | float]]:
    """By node and plugin. Empty if a plugin fails, which the decision reports where it matters."""
    with contextlib.suppress(StatusError):
        cycle = SchedulingCycle.outside_a_decision(framework, pod)
        if nodes := cycle.feasible(exhaustive=True):
            columns = {
                plugin: (np.broadcast_to(column, len(nodes)) * framework.weights[plugin]).tolist()
                for plugin, column in cycle.scores(nodes).items()
            }
            return {node.name: {each: columns[each][i] for each in columns} for i, node in enumerate(nodes)}
    return {}


def _nearest_first(
    shared: SharedState, pod: Pod, reasons: dict[str, list[Reason]]
) -> dict[str, list[Reason]]:
    """By the number of reasons, then those that no eviction cures, then the share of room that is missing."""

    def distance(node: Node) -> tuple[int, int, float, str]:
        own = reasons[node.name]
        missing = sum(1 - free / demand(pod, name) for name, free in shortages(shared, pod, node).items())
        lasting = sum(
            each.status.code is not Code.UNSCHEDULABLE for each in own if each.plugin != "NodeResourcesFit"
        )
        return len(own), lasting, missing, node.name

    return {node.name: reasons[node.name] for node in sorted(shared.cache.nodes, key=distance)}
