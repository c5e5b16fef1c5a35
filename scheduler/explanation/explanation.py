"""Runs the engine on one pod, and keeps all that it learns on the way."""

from typing import Literal

import msgspec
import numpy as np

from scheduler.engine.attempt import Attempt
from scheduler.engine.decisions import Decision, Placement
from scheduler.explanation.cases import Case
from scheduler.explanation.edits import spell_amount
from scheduler.explanation.reasons import Reason, every_reason
from scheduler.explanation.suggestions import Adviser, Suggestion, shortages
from scheduler.framework import PODS, Code, Node, Nodes, Pod
from scheduler.framework.experimental import Cache, demand
from scheduler.framework.failure import Halt
from scheduler.model.taints import untolerated
from scheduler.offline import OfflineScheduler
from scheduler.simulation.objects import dig
from scheduler.simulation.simulation import Victim, gate_of


class NodeVerdict(msgspec.Struct):
    name: str
    reasons: list[str]
    scores: dict[str, int]
    """Weighted, by plugin. Empty unless the pod fits."""


class Explanation(msgspec.Struct, kw_only=True):
    """The JSON of `berth explain`, key for key."""

    namespace: str
    name: str
    verdict: Literal["bound", "fits", "preempts", "gated", "pending"] = "pending"
    node: str | None = None
    reason: str | None = None
    gang: str | None = None
    complete: bool
    config: str
    nodes: list[NodeVerdict] = []
    victims: list[Victim] = []
    suggestions: list[Suggestion] = []
    notes: list[str]


def explain(case: Case) -> Explanation:
    """The pod is judged as if it were waiting, whatever has become of it."""
    scheduler, cache = case.scheduler, case.scheduler.cache
    actual = PODS.decode(msgspec.json.encode(case.manifest))
    pod, profile = _as_waiting(case), scheduler.engine.profiles[case.profile_name]
    result = Explanation(
        namespace=pod.namespace,
        name=pod.name,
        complete=not case.gaps,
        config=case.policy.source,
        notes=[*case.gaps, *case.notes],
    )
    if refusal := scheduler.engine.precheck(pod):
        result.reason = refusal.message
        result.nodes = [NodeVerdict(name, [refusal.message], {}) for name in sorted(cache.nodes.keys())]
    else:
        reasons = _nearest_first(cache, pod, every_reason(profile, cache, pod))
        scores: dict[str, dict[str, int]] = {}
        try:
            scores = _decide(Attempt(profile, cache, pod), cache, result)
        except Halt as halt:
            result.reason = str(halt)
        result.nodes = [
            NodeVerdict(name, list(dict.fromkeys(each.status.message for each in own)), scores.get(name, {}))
            for name, own in reasons.items()
        ]
        result.nodes.sort(key=lambda n: (bool(n.reasons), -sum(n.scores.values()), n.name != result.node))
        if gate := gate_of(profile, pod):
            result.verdict, result.node, result.reason, result.victims = "gated", None, gate, []
        if result.verdict != "fits" and not actual.node_name:
            result.suggestions = Adviser(profile, cache, pod).suggest(reasons)
        if not gate and not actual.node_name:
            _defer_to_gang(scheduler, pod, result)
    if actual.node_name:
        result.verdict, result.node, result.reason, result.victims = "bound", actual.node_name, None, []
    if actual.finished or actual.terminating:
        state = "has finished" if actual.finished else "is being deleted"
        result.notes.append(f"The pod {state}, so no scheduler will place it.")
    return result


def obstacles(case: Case, node_name: str) -> list[str]:
    """Particulars that the plugins' messages leave out."""
    cache, metadata = case.scheduler.cache, case.manifest["metadata"]
    pod, node = cache.pods.get(metadata["name"], metadata["namespace"]), cache.nodes.get(node_name)
    if pod is None or node is None or pod.unreadable:
        return []
    return [
        *(
            f"{spell_amount(name, free)} {name} free of {spell_amount(name, demand(pod, name))} needed"
            for name, free in shortages(cache, pod, node).items()
        ),
        *(f"taint {taint}" for taint in untolerated(node.taints, pod.tolerations)),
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
    return pod


def _decide(attempt: Attempt, cache: Cache, result: Explanation) -> dict[str, dict[str, int]]:
    """Fills in what the engine would do. Returns the scores, by node."""
    if nodes := attempt.feasible(exhaustive=True):
        scores = _scores(attempt, nodes)
        nominated = attempt.feasible([cache.nominated_node(attempt.pod)])
        result.node = attempt.best(nominated or attempt.feasible()).name
        result.verdict = "fits"
        return scores
    message = attempt.diagnosis.message
    preemption, _, remarks = attempt.post_filter()
    result.reason = f"{message} {', '.join(remarks)}".rstrip()
    if preemption and preemption.candidates:
        node, victims = min(preemption.candidates.items(), key=lambda each: preemption.cost(each[1]))
        result.verdict, result.node = "preempts", node
        result.victims = [
            Victim(each.namespace, each.name, each.node_name, attempt.pod.key) for each in victims.pods
        ]
    return {}


def _defer_to_gang(scheduler: OfflineScheduler, pod: Pod, result: Explanation) -> None:
    """What becomes of a member is its gang's decision, whatever room there is for it alone."""
    try:
        result.gang = scheduler.gang_verdict(pod)
    except Halt as halt:
        result.gang = str(halt)
    if result.gang is None:
        return
    decisions = list[Decision]()
    try:
        next(scheduler.engine.decide(pod))
    except StopIteration as stop:
        decisions += stop.value.decisions
    result.verdict, result.node, result.reason, result.victims = "pending", None, result.gang, []
    for decision in reversed(decisions):
        own = decision.pod.uid == pod.uid
        if isinstance(decision, Placement):
            decision.release()
            if own:
                result.verdict, result.node, result.reason = "fits", decision.node.name, None
            continue
        result.victims += [
            Victim(v.namespace, v.name, v.node_name, decision.pod.key) for v in decision.victims
        ]
        if own:
            result.node, result.reason = scheduler.cache.nominated_node(pod) or None, decision.message
        scheduler.cache.nominate(decision.pod, "")
    if result.victims:
        result.verdict = "preempts"


def _scores(attempt: Attempt, nodes: Nodes) -> dict[str, dict[str, int]]:
    columns = {
        plugin: (np.broadcast_to(column, len(nodes)) * attempt.profile.weights[plugin]).tolist()
        for plugin, column in attempt.scores(nodes).items()
    }
    return {node.name: {plugin: columns[plugin][i] for plugin in columns} for i, node in enumerate(nodes)}


def _nearest_first(cache: Cache, pod: Pod, reasons: dict[str, list[Reason]]) -> dict[str, list[Reason]]:
    """By the number of reasons, then those that no eviction cures, then the share of room that is missing."""

    def distance(node: Node) -> tuple[int, int, float, str]:
        own = reasons[node.name]
        missing = sum(1 - free / demand(pod, name) for name, free in shortages(cache, pod, node).items())
        lasting = sum(
            each.status.code is not Code.UNSCHEDULABLE for each in own if each.plugin != "NodeResourcesFit"
        )
        return len(own), lasting, missing, node.name

    return {node.name: reasons[node.name] for node in sorted(cache.nodes, key=distance)}
