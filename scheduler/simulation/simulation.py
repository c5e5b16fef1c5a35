"""Schedules every waiting pod of the input, until nothing more can change."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduler.config import Config
from scheduler.core.decisions import Decision, Placement
from scheduler.framework import PODS, Pod
from scheduler.framework.status_error import StatusError
from scheduler.queue.unit import QueuedPod
from scheduler.runtime.framework import Framework
from scheduler.runtime.registry import Registry, overrides
from scheduler.simulation.cluster import populate
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Objects
from scheduler.simulation.summary import Summary, summarize

_TRIES = 3  # Of one pod, while no pod is placed or evicted.


@dataclass
class Outcome:
    """What became of a pod that had no node."""

    namespace: str
    name: str
    node: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Victim:
    namespace: str
    name: str
    node: str
    preemptor: str


@dataclass(frozen=True)
class Result:
    """The JSON of `berth simulate`, key for key."""

    placements: list[Outcome]
    victims: list[Victim]
    summary: Summary
    notes: list[str]


class Simulation:
    """Runs once. Its clock stands still, but for jumping to the end of a backoff."""

    def __init__(self, config: Config, registry: Registry) -> None:
        self._now = 0.0
        self.scheduler = MemoryCluster(config, registry, clock=lambda: self._now)
        self._notes = offline_caveats(config, registry) + config_notes(config)
        self._outcomes: dict[str, Outcome] = {}
        self._victims: list[Victim] = []
        self._tries: dict[str, int] = {}
        self._set_aside: dict[str, QueuedPod] = {}

    def run(
        self, objects: Objects, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> Result:
        """`progress` is told how many pods have had their first try, and of how many."""
        cache, queue = self.scheduler.cache, self.scheduler.queue
        populate(self.scheduler, objects)
        for pod in [pod for pod in cache.pods if pod.terminating and pod.preempted]:
            cache.delete_pod(pod.key)  # A victim of a preemption that was under way.
        for entry in objects.of(PODS):
            if not entry.spec.get("nodeName"):
                reason = f"the pod would not be created: {entry.refusal}" if entry.refusal else None
                self._outcomes[f"{entry.namespace}/{entry.name}"] = Outcome(
                    entry.namespace, entry.name, None, reason
                )
        tried: set[str] = set()
        while True:
            decisions = self.scheduler.step()
            for decision in decisions:
                self._carry_out(decision)
                tried.add(decision.pod.key)
            if decisions:
                progress(len(tried), len(self._outcomes))
            elif (end := queue.next_backoff_end()) is not None:
                self._now = end
            elif not self._retry_set_aside():
                break
        for key, outcome in self._outcomes.items():
            if not outcome.node and not outcome.reason:
                outcome.reason = self._why_untried(cache.pods.get(key))
        placements = list(self._outcomes.values())
        summary = summarize(cache, [outcome.node for outcome in placements])
        return Result(placements, self._victims, summary, list(dict.fromkeys(objects.notes + self._notes)))

    def _carry_out(self, decision: Decision) -> None:
        pod, queue = decision.pod, self.scheduler.queue
        outcome = self._outcomes[pod.key]
        if isinstance(decision, Placement):
            outcome.node, outcome.reason = decision.node.name, None
            self._notes += [f"Pods that {name} holds at Permit count as placed." for name in decision.waits]
            self._tries.clear()
            return
        outcome.reason = decision.message
        if victims := [each for each in decision.victims if self.scheduler.cache.pods.get(each.key)]:
            self._evict(victims, pod)
            return
        self._tries[pod.key] = self._tries.get(pod.key, 0) + 1
        # Errors, and pods that wake each other, would go round for ever.
        if self._tries[pod.key] >= _TRIES and (entry := queue.entry(pod)):
            queue.claim(entry)
            self._set_aside[pod.key] = entry

    def _retry_set_aside(self) -> bool:
        """Give another turn to those for which something has changed since."""
        due = [key for key in self._set_aside if key not in self._tries]
        for key in due:
            self.scheduler.queue.requeue(self._set_aside.pop(key), frozenset())
        return bool(due)

    def _evict(self, victims: list[Pod], preemptor: Pod) -> None:
        for victim in sorted(victims, key=lambda victim: victim.key):
            self._victims.append(Victim(victim.namespace, victim.name, victim.node_name, preemptor.key))
            self.scheduler.cache.delete_pod(victim.key)
            if outcome := self._outcomes.get(victim.key):
                outcome.node, outcome.reason = None, f"preempted by pod {preemptor.key}"
        self.scheduler.queue.wake("", [preemptor])
        self._tries.clear()

    def _why_untried(self, pod: Pod | None) -> str:
        if pod is None or pod.terminating:
            return "the pod is being deleted" if pod else "the pod has finished"
        return gate_of(self.scheduler.engine.profiles[pod.scheduler_name], pod) or "the pod was never tried"


def gate_of(framework: Framework, pod: Pod) -> str | None:
    """Why PreEnqueue keeps the pod out of the queue, if it does."""
    for step in framework.steps["preEnqueue"]:
        try:
            if status := framework.call(step, pod):
                return str(status.message)
        except StatusError as failure:
            return str(failure)
    return None


def config_notes(config: Config) -> list[str]:
    """What the daemon logs about its config when it starts."""
    fields = "; ".join(config.ignored_fields)
    return [f"These parts of the config have no effect in berth: {fields}."] if fields else []


def offline_caveats(config: Config, registry: Registry) -> list[str]:
    """What the daemon would do with this config, and an offline scheduler does not."""
    enabled = {
        name for framework in config.profiles for names in framework.plugins.values() for name in names
    }
    notes = [
        f"The background task of {name} was not run, so it has none of the data that the task fetches."
        for name in sorted(enabled & registry.added.keys())
        if overrides(registry[name], "run")
    ]
    if config.extenders:
        notes.append("The config's extenders were not called. They may reject or prefer other nodes.")
    return notes
