"""One try at one pod, on the cache as it stands. It changes nothing, and is void once the cache changes."""

from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from scheduler.framework import CycleState, Diagnosis, Node, Nodes, Pod, Preemption, Status, Write
from scheduler.framework.experimental import Cache, Ints, ProposedWrites
from scheduler.runtime.filtering import PodFilters
from scheduler.runtime.framework import Framework


class SchedulingCycle:
    def __init__(self, framework: Framework, cache: Cache, pod: Pod, state: CycleState | None = None) -> None:
        self.framework = framework
        self.pod = pod
        self.state = state or CycleState()
        self.diagnosis = Diagnosis(cache.table)
        self.preempting = ""
        """The plugin whose preemption `post_filter` gave."""
        self.hopeful: set[str] = set()
        """PostFilter plugins that took an interest, and whose hints say when their remedy may work."""
        self._cache = cache
        self._enough = framework.nodes_to_score(len(cache.nodes))
        framework.begin_attempt()
        started = perf_counter()
        self.filters = PodFilters(framework, cache, self.state, pod)
        rejection = self.filters.rejection
        framework.observe("PreFilter", started, rejection[1].code.value if rejection else "Success")

    def feasible(self, among: Sequence[str] | None = None, *, exhaustive: bool = False) -> Nodes:
        """The nodes that pass every filter, out of all or of those named. Starts a new `diagnosis`."""
        started = perf_counter()
        self.diagnosis = Diagnosis(self._cache.table)
        candidates = self.filters.candidates(self.diagnosis, among)
        nodes = self.filters.run(candidates, self.diagnosis, enough=None if exhaustive else self._enough)
        self.framework.observe("Filter", started)
        return nodes

    def scores(self, nodes: Nodes) -> dict[str, Ints | int]:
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
        for step in framework.steps["preScore"]:
            framework.evaluations[step.plugin, "PreScore"] += step.plugin not in skipped
        for plugin in scores:
            framework.evaluations[plugin, "Score"] += len(nodes)
        return scores

    def best(self, nodes: Nodes, bonus: Mapping[str, int] | None = None) -> Node:
        """The highest weighted total, with `bonus` added by node name."""
        if len(nodes) > self._enough and any(step.per_node for step in self.framework.steps["score"]):
            nodes = nodes.shuffled_for(self.pod.key)[: self._enough]
        if len(nodes) > 1:
            total = np.array([bonus.get(node.name, 0) for node in nodes]) if bonus else None
            for plugin, scores in self.scores(nodes).items():
                if not isinstance(scores, int):  # The same score for every node changes no ranking.
                    weight = self.framework.weights[plugin]
                    weighted = scores if weight == 1 else scores * weight
                    total = weighted if total is None else total + weighted
            if total is not None:
                nodes = nodes[total == total[total.argmax()]]
        return nodes[nodes.lots(self.pod.key).argmin() if len(nodes) > 1 else 0]

    def post_filter(self) -> tuple[Preemption | None, list[Write], list[str]]:
        """The first preemption that has candidates (else the last without), repairs, and messages."""
        started = perf_counter()
        preemption, writes, messages = None, list[Write](), list[str]()
        for step in self.framework.steps["postFilter"]:
            result = self.framework.call(step, self.state, self.pod, self.diagnosis)
            if result is not None and step.plugin in self.framework.post_filter_hinters:
                self.hopeful.add(step.plugin)
            if isinstance(result, Preemption):
                preemption, self.preempting = result, step.plugin
                if result.candidates:
                    messages = []
                    break
            elif isinstance(result, ProposedWrites):
                writes += result.writes
            elif result is not None and not isinstance(result, Status):
                raise self.framework.error(
                    step, f"it returned {type(result).__name__}, not a Preemption or a Status"
                )
            if result is not None and result.message:
                messages.append(result.message)
        self.framework.observe(
            "PostFilter", started, "Success" if preemption and preemption.candidates else "Unschedulable"
        )
        return preemption, writes, messages
