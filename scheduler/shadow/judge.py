"""The core with effects that change nothing: it is asked about a pod, and its decision is taken back."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler.cache.nodes import Ints
from scheduler.cache.table import NodeTable
from scheduler.clock import Clock
from scheduler.core import Scheduler
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.core.no_requests import NoRequests
from scheduler.core.schedule_one import PodScheduler
from scheduler.extender import Extender, ExtenderError
from scheduler.framework import Nodes, Pod
from scheduler.framework.budget import Budget
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import Gang
from scheduler.line.backfilled import job_refs
from scheduler.queue.unit import Place
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import EXTENDER, ExtenderCall
from scheduler.runtime.observer import Observer
from scheduler.runtime.registry import Registry
from scheduler.shadow.profiles import Profiles


@dataclass(frozen=True)
class Verdict:
    """What a profile would do with a pod. Ask it about nodes only while the cache has the same ones."""

    table: NodeTable
    node_name: str = ""
    message: str = ""
    """Why it refuses the pod, if it has no node."""
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Of the feasible nodes."""
    scores: Mapping[str, Ints] = field(default_factory=dict)
    """Each plugin's, weighted, for each of `rows`."""

    @property
    def totals(self) -> Ints:
        return sum(self.scores.values(), np.zeros(len(self.rows), np.int64))

    def scores_of(self, node_name: str) -> dict[str, int] | None:
        """None if the node is not feasible."""
        info = self.table.infos.get(node_name)
        if info is None or info.row not in self.rows:
            return None
        position = (self.rows == info.row).argmax()
        return {plugin: int(scores[position]) for plugin, scores in self.scores.items()}

    def total_of(self, node_name: str) -> int | None:
        scores = self.scores_of(node_name)
        return None if scores is None else sum(scores.values())

    def allows(self, node_name: str) -> bool:
        """Whether it might have chosen this node, or with "" have refused the pod."""
        if not (node_name and self.node_name):
            return node_name == self.node_name
        return self.total_of(node_name) == self.total_of(self.node_name)


class Judge(NoRequests, Observer):
    keeps_messages_current = False
    why_no_writes = "berth writes nothing in shadow mode"
    why_no_reads = "in shadow mode berth reads only through its watches"

    def __init__(
        self,
        profiles: Profiles,
        registry: Registry,
        extenders: Sequence[Extender],
        metrics: Observer,
        clock: Clock,
    ) -> None:
        """Raises `SetupError`."""
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._scored: tuple[Ints, dict[str, Ints]] = np.zeros(0, np.int64), {}
        self.scheduler = core = Scheduler(
            clock, self, profiles.config, registry, extenders=extenders, observer=self
        )
        self._deciders = dict.fromkeys(core.frameworks, core.pods)
        if not profiles.other_has_extenders:
            self._deciders[profiles.others] = PodScheduler(core.frameworks, core.shared, (), core.line)
        for framework in core.frameworks.values():
            framework.steps["postFilter"] = ()  # A pod that needs victims is refused all the same.

    async def verdict(self, pod: Pod, profile: str) -> Verdict:
        """For a pod that waits in the cache."""
        scheduler, cache = self.scheduler, self.scheduler.cache
        nominated = cache.nominated_node(pod)
        decision = await self._decide(replace(pod, scheduler_name=profile))
        verdict = Verdict(cache.table, message="the pod is being deleted")
        for refusal in decision.refusals if decision else ():
            verdict = Verdict(cache.table, message=refusal.message)
            for ref in job_refs(pod):
                scheduler.line.leave(ref)
        for placement in decision.placements if decision else ():
            verdict = self._of_placement(placement)
            placement.release()
        cache.nominate(pod, nominated)
        return verdict

    def objections(self, pod: Pod, node_name: str) -> dict[str, str]:
        """What the filters of the pod's profile have against one node, by plugin."""
        try:
            cycle = SchedulingCycle.outside_a_decision(self.scheduler.frameworks[pod.scheduler_name], pod)
            cycle.feasible([node_name])
        except StatusError as error:
            return {error.plugin: error.status.message}
        reasons = ", ".join(status.message for status in cycle.diagnosis.statuses(node_name))
        return dict.fromkeys(sorted(cycle.diagnosis.plugins), reasons) if reasons else {}

    async def _decide(self, pod: Pod) -> Decision | None:
        budget = self.scheduler.shared.budget = Budget(self.scheduler.clock)
        steps = self._deciders[pod.scheduler_name].decide(pod)
        try:
            call = next(steps)
            while True:
                try:
                    reply = await call() if call else None
                except ExtenderError as error:
                    call = steps.throw(error)
                else:
                    budget.resume()
                    call = steps.send(reply)
        except StopIteration as stop:
            decision: Decision | None = stop.value
            return decision

    def _of_placement(self, placement: Placement) -> Verdict:
        (rows, unweighted), cycle, table = self._scored, placement.cycle, self.scheduler.cache.table
        scores = {name: each * cycle.framework.weights[name] for name, each in unweighted.items()}
        if cycle.bonus:
            scores[EXTENDER] = np.array([cycle.bonus.get(node.name, 0) for node in Nodes(table, rows)])
        return Verdict(table, placement.node.name, "", rows, scores)

    # What the core reports. Its timings are left out, since they would pass for the other scheduler's.

    def scored(self, pod: Pod, nodes: Nodes, scores: Mapping[str, Any]) -> None:
        zeros = np.zeros(len(nodes), np.int64)  # Adding them copies an array, and spreads a single number.
        self._scored = nodes.indices.copy(), {name: zeros + each for name, each in scores.items()}

    def plugin_error(self, plugin: str, point: str) -> None:
        self._metrics.plugin_error(plugin, point)

    # The core's effects. No decision is carried out, so there is nothing to bind, evict or report.

    def decided(self, decision: Decision, seconds: float) -> None:
        pass

    def bind(self, placement: Placement, started: float) -> None:
        raise RuntimeError(self.why_no_writes)

    def evict_and_write(self, decision: Decision, done: Callable[[bool], None]) -> None:
        raise RuntimeError(self.why_no_writes)

    def call_extender(self, call: ExtenderCall, done: Callable[[object], None]) -> None:
        raise RuntimeError("the judge calls extenders itself")

    def report(self, refusals: Sequence[Refusal], started: float) -> None:
        pass

    def update_messages(self, refusals: Sequence[Refusal]) -> None:
        pass

    def report_gang(self, gang: Gang, message: str) -> None:
        pass

    def call_soon(self, callback: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(callback)

    def moved(self, place: Place, cause: str, pods: int) -> None:
        pass

    def has_work(self) -> None:
        pass
