"""Schedules every waiting pod of the input, until nothing more can change."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduler.clock import VirtualClock
from scheduler.config import Config
from scheduler.core.decisions import Placement, Refusal
from scheduler.framework import PODS, Pod
from scheduler.framework.status_error import StatusError
from scheduler.queue.places import FLUSH_AFTER
from scheduler.runtime.framework import Framework
from scheduler.runtime.registry import Registry, overrides
from scheduler.simulation.cluster import populate
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Objects
from scheduler.simulation.summary import Summary, summarize

_MAX_FAILED_ATTEMPTS = 50  # For each pod, while none is placed or evicted.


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
    """Runs once. Victims leave at once, and the clock jumps over the time in which nothing happens."""

    def __init__(self, config: Config, registry: Registry) -> None:
        self.scheduler = MemoryCluster(config, registry, VirtualClock(0.0))
        self.scheduler.victims_leave = True
        self._notes = offline_caveats(config, registry) + config_notes(config)
        self._outcomes: dict[str, Outcome] = {}
        self._victims: list[Victim] = []
        # Long enough for a pod that no hint has woken to get its retry.
        self._idle_timeout = FLUSH_AFTER + config.pod_max_backoff_seconds

    def run(
        self, objects: Objects, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> Result:
        """`progress` is told how many pods have had their first try, and of how many."""
        cache = self.scheduler.cache
        populate(self.scheduler, objects)
        for pod in [pod for pod in cache.pods if pod.terminating and pod.preempted]:
            self.scheduler.evict(pod)  # A victim of a preemption that was under way.
        for entry in objects.of(PODS):
            if not entry.spec.get("nodeName"):
                reason = f"the pod would not be created: {entry.refusal}" if entry.refusal else None
                self._outcomes[f"{entry.namespace}/{entry.name}"] = Outcome(
                    entry.namespace, entry.name, None, reason
                )
        self._run_until_idle(progress)
        for key, outcome in self._outcomes.items():
            if not outcome.node and not outcome.reason:
                outcome.reason = self._why_untried(cache.pods.get(key))
        placements = list(self._outcomes.values())
        summary = summarize(self.scheduler.scheduler.shared, [outcome.node for outcome in placements])
        return Result(placements, self._victims, summary, list(dict.fromkeys(objects.notes + self._notes)))

    def _run_until_idle(self, progress: Callable[[int, int], None]) -> None:
        clock, tried = self.scheduler.clock, set[str]()
        changed_at, failed_attempts = clock.now(), 0
        while failed_attempts < _MAX_FAILED_ATTEMPTS * (len(self._outcomes) + 1):
            if outcomes := self.scheduler.step():
                tried.update(each.pod.key for each in outcomes)
                progress(len(tried), len(self._outcomes))
                failed_attempts += 1
                changes = [self._record(each) for each in outcomes]
                if any(changes):
                    changed_at, failed_attempts = clock.now(), 0
                continue
            due, end = self.scheduler.scheduler.next_due(), changed_at + self._idle_timeout
            if due is None or due > end:
                return
            # Each jump is at least as long as all before it, so that a pod that keeps failing gets few tries.
            clock.advance_to(max(due, min(2 * clock.now() - changed_at, end)))
        self._notes.append(
            "Some pods kept waking each other without being placed, so the simulation was stopped."
        )

    def _record(self, outcome: Placement | Refusal) -> bool:
        """Whether the cluster has changed."""
        pod, own = outcome.pod, self._outcomes[outcome.pod.key]
        if isinstance(outcome, Placement):
            own.node, own.reason = outcome.node.name, None
            self._notes += [f"Pods that {name} holds at Permit count as placed." for name in outcome.waits]
            return True
        own.reason = outcome.message
        for victim in sorted(outcome.victims, key=lambda victim: victim.key):
            self._victims.append(Victim(victim.namespace, victim.name, victim.node_name, pod.key))
            if evicted := self._outcomes.get(victim.key):
                evicted.node, evicted.reason = None, f"preempted by pod {pod.key}"
        return bool(outcome.victims)

    def _why_untried(self, pod: Pod | None) -> str:
        if pod is None or pod.terminating:
            return "the pod is being deleted" if pod else "the pod has finished"
        if pod.scheduler_name not in self.scheduler.frameworks:
            return (
                f'it names the scheduler "{pod.scheduler_name}", and other pods of its PodGroup name another'
            )
        return gate_of(self.scheduler.frameworks[pod.scheduler_name], pod) or "the pod was never tried"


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
