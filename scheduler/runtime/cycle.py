"""One try at one pod: its extension points from PreFilter to Permit, on the cache as it stands."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import (
    Code,
    CycleState,
    Diagnosis,
    Node,
    Nodes,
    Pod,
    Preemption,
    Status,
    Victims,
    Write,
)
from scheduler.framework.budget import Budget
from scheduler.framework.filters import Reads
from scheduler.framework.post_filter_results import ProposedWrites
from scheduler.framework.status_error import StatusError
from scheduler.preemption.evaluator import evaluator_of
from scheduler.runtime.filtering import PodFilters
from scheduler.runtime.framework import Framework
from scheduler.runtime.reserved_nodes import ONLY_ROOM, RESERVED, blame_reservations, hint_name
from scheduler.runtime.steps import Step

_STEPS_PER_CYCLE = 60


@dataclass
class PostFilterResult:
    preemption: Preemption | None = None
    """The one that has candidates, or else the last that was proposed."""
    preempting_plugin: str = ""
    proposals: list[Preemption] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    plugins: set[str] = field(default_factory=set)
    """Those that took an interest in the pod, and whose hints say when they might be able to help."""

    @property
    def candidates(self) -> Mapping[str, Victims]:
        return self.preemption.candidates if self.preemption else {}


class SchedulingCycle:
    """Making one runs PreFilter.

    It changes nothing in the cache, and its verdicts are void once that changes.
    """

    def __init__(self, framework: Framework, pod: Pod, state: CycleState | None = None) -> None:
        cache = framework.shared.cache
        framework.shared.budget.spent += _STEPS_PER_CYCLE
        self.framework = framework
        self.pod = pod
        self.state = state or CycleState()
        self.diagnosis = Diagnosis(cache.table)
        self.bonus: Mapping[str, int] | None = None
        """What extenders added to the scores in `best`."""
        self._cache = cache
        self._enough = framework.nodes_to_score(len(cache.nodes))
        framework.begin_attempt()
        started = perf_counter()
        self.filters = PodFilters(framework, self.state, pod)
        rejection = self.filters.rejection
        framework.observe("PreFilter", started, rejection[1].code.value if rejection else "Success")

    @classmethod
    def outside_a_decision(cls, framework: Framework, pod: Pod) -> "SchedulingCycle":
        """For commands that ask questions of their own. Each question gets a whole budget."""
        framework.shared.budget = Budget(framework.shared.clock)
        return cls(framework, pod)

    def feasible(self, among: Sequence[str] | None = None, *, exhaustive: bool = False) -> Nodes:
        """The nodes that pass every filter, out of all or of those named. Starts a new `diagnosis`."""
        started = perf_counter()
        self.diagnosis = Diagnosis(self._cache.table)
        candidates = self.filters.candidates(self.diagnosis, among)
        nodes = self.filters.run(candidates, self.diagnosis, enough=None if exhaustive else self._enough)
        self.framework.observe("Filter", started)
        if not nodes and among is None:
            self._blame_reservations(candidates)
        return nodes

    def _blame_reservations(self, rejected: Nodes) -> None:
        respected = self.filters.respected
        if respected is None:
            return
        # Even one on a node that the pod does not fit now may stand in a preemption's way.
        of_gangs = filter(respected.includes, self._cache.reservations.of_gangs.values())
        reads_only_room = self.filters.reads <= Reads.ROOM
        self.diagnosis.implicate(
            frozenset(hint_name(each, reads_only_room=reads_only_room) for each in of_gangs)
        )
        if reserved := rejected.with_reservations(respected.priority):
            passing, plugin = (
                self.filters.run_without_reservations(reserved),
                ONLY_ROOM if reads_only_room else RESERVED,
            )
            blame_reservations(self.pod, passing, respected, self.diagnosis, plugin)

    def scores(self, nodes: Nodes) -> dict[str, NDArray[Any] | int]:
        """Each plugin's scores, not yet weighted. Plugins that skip are left out."""
        framework, state, pod = self.framework, self.state, self.pod
        started = perf_counter()
        skipped = [
            step.plugin for step in framework.steps["preScore"] if framework.call(step, state, pod, nodes)
        ]
        framework.observe("PreScore", started)
        started = perf_counter()
        scores = {
            step.plugin: result
            for step in framework.steps["score"]
            if step.plugin not in skipped and (result := framework.call(step, state, pod, nodes)) is not None
        }
        framework.observe("Score", started)
        framework.shared.budget.spent += len(scores) * (10 + len(nodes) // 200)
        for step in framework.steps["preScore"]:
            framework.evaluations[step.plugin, "PreScore"] += step.plugin not in skipped
        for plugin in scores:
            framework.evaluations[plugin, "Score"] += len(nodes)
        return scores

    def best(self, nodes: Nodes, bonus: Mapping[str, int] | None = None) -> Node:
        """The highest weighted total, with `bonus` added by node name."""
        self.bonus = bonus
        if len(nodes) > self._enough and any(step.per_node for step in self.framework.steps["score"]):
            nodes = nodes.shuffled_for(self.pod.key)[: self._enough]
        by_plugin = self.scores(nodes) if len(nodes) > 1 else {}
        self.framework.observer.scored(self.pod, nodes, by_plugin)
        if len(nodes) > 1:
            total = np.array([bonus.get(node.name, 0) for node in nodes]) if bonus else None
            for plugin, scores in by_plugin.items():
                if not isinstance(scores, int):  # The same score for every node changes no ranking.
                    weight = self.framework.weights[plugin]
                    weighted = scores if weight == 1 else scores * weight
                    total = weighted if total is None else total + weighted
            if total is not None:
                nodes = nodes[total == total[total.argmax()]]
        return nodes[nodes.lots(self.pod.key).argmin() if len(nodes) > 1 else 0]

    def post_filter(self) -> PostFilterResult:
        """Runs the plugins until one has candidates for a preemption."""
        started, found, framework = perf_counter(), PostFilterResult(), self.framework
        for step in framework.steps["postFilter"]:
            result = framework.call(step, self.state, self.pod, self.diagnosis)
            if result is not None and step.plugin in framework.post_filter_hinters:
                found.plugins.add(step.plugin)
            if isinstance(result, Preemption):
                found.preemption = result = result if step.built_in else self._judged(step, result)
                found.preempting_plugin = step.plugin
                found.proposals.append(result)
                if result.candidates:
                    found.messages.clear()
                    break
            elif isinstance(result, ProposedWrites):
                found.writes += result.writes
            elif result is not None and not isinstance(result, Status):
                raise framework.error(
                    step, f"it returned {type(result).__name__}, not a Preemption or a Status"
                )
            if result is not None and result.message:
                found.messages.append(result.message)
        framework.observe("PostFilter", started, "Success" if found.candidates else "Unschedulable")
        return found

    def _judged(self, step: Step, proposed: Preemption) -> Preemption:
        try:
            return evaluator_of(self.framework.shared).judged(self.pod, proposed, self.diagnosis)
        except Exception as error:
            raise self.framework.failed(step.plugin, step.point, error) from error

    def reserve(self, node: Node) -> None:
        """Raises `StatusError`. `unreserve` is owed either way."""
        self._run("reserve", "Reserve", node)

    def permit(self, node: Node) -> dict[str, float]:
        """The plugins that hold the pod, with their timeouts. Raises `StatusError`."""
        return self._run("permit", "Permit", node)

    def unreserve(self, node: Node) -> None:
        started, shared = perf_counter(), self.framework.shared
        shared.undoing_trial = shared.cache.in_trial
        for step in self.framework.steps["unreserve"]:
            with contextlib.suppress(StatusError):  # Logged and counted; the other plugins must still let go.
                self.framework.call(step, self.state, self.pod, node)
        shared.undoing_trial = False
        if not shared.cache.in_trial:
            self.framework.observe("Unreserve", started)

    def recheck(self, node: Node) -> str | None:
        """Why a node that was chosen a while ago no longer takes the pod. Only cheap filters are asked."""
        now = self._cache.nodes.get(node.name)
        if now is None or now.uid != node.uid:
            return f"node {node.name} was deleted"
        diagnosis = Diagnosis(self._cache.table)
        try:
            if self.filters.recheck(self._cache.table.named((node.name,)), diagnosis):
                return None
        except StatusError as failure:
            return str(failure)
        reasons = ", ".join(status.message for status in diagnosis.statuses(node.name))
        return f"node {node.name} changed before the binding was sent: {reasons}"

    def _run(self, point: str, label: str, node: Node) -> dict[str, float]:
        started, outcome, waits = perf_counter(), "Error", {}
        try:
            for step in self.framework.steps[point]:
                status = self.framework.call(step, self.state, self.pod, node)
                if status is not None and status.code is Code.WAIT:
                    waits[step.plugin] = status.timeout
                elif status is not None:
                    outcome = status.code.value
                    raise StatusError(step.plugin, status)
            outcome = "Wait" if waits else "Success"
            return waits
        finally:
            if not self._cache.in_trial:
                self.framework.observe(label, started, outcome)
