"""Schedules every waiting pod of the input, until nothing more can change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from scheduler.clock import VirtualClock
from scheduler.config import Config
from scheduler.core.decisions import Placement, Refusal
from scheduler.framework import Pod
from scheduler.framework.status_error import StatusError
from scheduler.queue.places import FLUSH_AFTER
from scheduler.runtime.framework import Framework
from scheduler.runtime.registry import Registry, overrides
from scheduler.simulation.cluster import create, existing_pods, populate
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import Entry, Eviction, Objects
from scheduler.simulation.progress import Progress, unshown
from scheduler.simulation.rollouts.controllers import Controller, RolloutStatus, controller_for
from scheduler.simulation.summary import Summary, summarize
from scheduler.teams.standings import problem_notes

_MAX_FAILED_ATTEMPTS = 50  # For each pod, while none is placed or evicted.
_BEING_DELETED, _FINISHED = "the pod is being deleted", "the pod has finished"


@dataclass
class Outcome:
    """What became of a pod that had no node."""

    namespace: str
    name: str
    node: str | None = None
    reason: str | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Victim:
    namespace: str
    name: str
    node: str
    preemptor: str


@dataclass(frozen=True)
class Moved:
    """A pod that was evicted from `node` to make room. Its replacement is among the placements."""

    namespace: str
    name: str
    node: str
    waiting: str


@dataclass(frozen=True)
class BlockingBudget:
    namespace: str
    name: str
    pods: list[str]
    reason: str


@dataclass(frozen=True)
class Result:
    placements: list[Outcome]
    victims: list[Victim]
    summary: Summary
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    """The notes that keep this from being an all-clear."""
    evictions: list[Eviction] = field(default_factory=list)
    blocking_budgets: list[BlockingBudget] = field(default_factory=list)
    rollouts: list[RolloutStatus] = field(default_factory=list)
    moves: list[Moved] = field(default_factory=list)

    @property
    def is_all_clear(self) -> bool:
        needs_no_node = (None, _BEING_DELETED, _FINISHED)
        return not self.warnings and all(each.reason in needs_no_node for each in self.placements)

    def as_json(self) -> dict[str, Any]:
        whole: dict[str, Any] = msgspec.to_builtins(self)
        whole["blockingBudgets"] = whole.pop("blocking_budgets")
        always = ("placements", "victims", "summary", "notes")
        return {key: value for key, value in whole.items() if value or key in always}


def differences(first: Result, second: Result) -> list[tuple[Outcome, Outcome]]:
    """The pods that end up in different places. A rollout may create a pod under one config only."""
    sides = [{(each.namespace, each.name): each for each in result.placements} for result in (first, second)]
    pairs = (
        [side.get(key) or Outcome(*key, reason="the pod does not exist") for side in sides]
        for key in sorted(sides[0] | sides[1])
    )
    return [(one, other) for one, other in pairs if one.node != other.node]


class Simulation:
    """Runs once. Victims leave at once, and the clock jumps over the time in which nothing happens."""

    def __init__(self, config: Config, registry: Registry) -> None:
        self._config, self._registry = config, registry
        self.scheduler = MemoryCluster(config, registry, VirtualClock(0.0))
        self.scheduler.victims_leave = True
        self._notes = offline_caveats(config, registry) + config_notes(config)
        self._outcomes: dict[str, Outcome] = {}
        self._victims: list[Victim] = []
        self._moves: list[Moved] = []
        self._rollouts: list[Controller] = []
        self._rollout_of: dict[str, Controller] = {}
        # Long enough for a pod that no hint has woken to get its retry.
        self._idle_timeout = FLUSH_AFTER + config.pod_max_backoff_seconds

    def afresh(self) -> "Simulation":
        return Simulation(self._config, self._registry)

    def run(self, objects: Objects, progress: Progress = unshown) -> Result:
        """`progress` is told how many pods have had their first try, and of how many."""
        cache = self.scheduler.cache
        populate(self.scheduler, objects, progress)
        self._notes += problem_notes(self.scheduler.scheduler.teams)
        for pod in [pod for pod in cache.pods if pod.terminating and pod.preempted]:
            self.scheduler.evict(pod)  # A victim of a preemption that was under way.
        for entry in existing_pods(objects):
            if not entry.node_name:
                self._await_outcome(entry)
        for plan in objects.rollouts:
            self._rollouts.append(rollout := controller_for(plan, self._create, self._delete))
            self._rollout_of |= {each.key: rollout for each in (*plan.current, *plan.old, *plan.new)}
        self._advance_rollouts()
        self._run_until_idle(progress)
        return self._result(objects)

    def _result(self, objects: Objects) -> Result:
        for key, outcome in self._outcomes.items():
            if not outcome.node and not outcome.reason:
                outcome.reason = self._why_untried(self.scheduler.cache.pods.get(key))
        placements = sorted(self._outcomes.values(), key=lambda each: (each.namespace, each.name))
        summary = summarize(self.scheduler.scheduler.shared, [outcome.node for outcome in placements])
        reasons = {each.key: each.reason for each in placements}
        rollouts = [each.status(reasons.get) for each in self._rollouts]
        warnings = [*objects.warnings, *_stuck(rollouts)]
        notes = list(dict.fromkeys(warnings + objects.notes + self._notes))
        return Result(
            placements, self._victims, summary, notes, warnings, objects.evictions, [], rollouts, self._moves
        )

    def _await_outcome(self, pod: Entry) -> None:
        reason = f"the pod would not be created: {pod.refusal}" if pod.refusal else None
        self._outcomes[pod.key] = Outcome(pod.namespace, pod.name, None, reason)

    def _create(self, pod: Entry) -> None:
        self._await_outcome(pod)
        if not pod.refusal:
            create(self.scheduler, pod)
        if node := pod.node_name:  # Its template names one, so no scheduler has a say.
            self._outcomes[pod.key].node = node
            self._rollout_of[pod.key].observe(pod.key, is_placed=True)

    def _delete(self, pod: Entry) -> None:
        self._outcomes.pop(pod.key, None)
        if existing := self.scheduler.cache.pods.get(pod.key):
            self.scheduler.evict(existing)

    def _advance_rollouts(self) -> bool:
        moved = [each.advance() for each in self._rollouts]
        return any(moved)

    def _run_until_idle(self, progress: Progress) -> None:
        clock, tried = self.scheduler.clock, set[str]()
        changed_at, failed_attempts = clock.now(), 0
        while failed_attempts < _MAX_FAILED_ATTEMPTS * (len(self._outcomes) + 1):
            if outcomes := self.scheduler.step():
                tried.update(each.pod.key for each in outcomes)
                progress(len(tried), max(len(tried), len(self._outcomes)))
                failed_attempts += 1
                changes = [self._record(each) for each in outcomes]
                if any(changes):
                    changed_at, failed_attempts = clock.now(), 0
                continue
            if self._advance_rollouts():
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
            if rollout := self._rollout_of.get(pod.key):
                rollout.observe(pod.key, is_placed=True)
            return True
        own.reason = outcome.message
        for victim in sorted(outcome.victims, key=lambda victim: victim.key):
            self._victims.append(Victim(victim.namespace, victim.name, victim.node_name, pod.key))
            if rollout := self._rollout_of.get(victim.key):
                rollout.observe(victim.key, is_placed=False)
            if evicted := self._outcomes.get(victim.key):
                evicted.node, evicted.reason = None, f"preempted by pod {pod.key}"
        for moved, _ in outcome.moves:
            self._moves.append(Moved(moved.namespace, moved.name, moved.node_name, pod.key))
            if rollout := self._rollout_of.get(moved.key):
                rollout.observe(moved.key, is_placed=False)
            self._outcomes[moved.key] = Outcome(moved.namespace, moved.name)
            self.scheduler.create_replacement(moved)
        return bool(outcome.victims or outcome.moves)

    def _why_untried(self, pod: Pod | None) -> str:
        if pod is None or pod.terminating:
            return _BEING_DELETED if pod else _FINISHED
        if pod.scheduler_name not in self.scheduler.frameworks:
            return (
                f'it names the scheduler "{pod.scheduler_name}", and other pods of its PodGroup name another'
            )
        return gate_of(self.scheduler.frameworks[pod.scheduler_name], pod) or "the pod was never tried"


def _stuck(rollouts: list[RolloutStatus]) -> Iterator[str]:
    for each in rollouts:
        if each.stuck:
            yield (
                f"The rollout of {each.kind} {each.namespace}/{each.name} would stick with {each.updated:,} "
                f"of {each.replicas:,} pods updated and {each.old:,} old ones left. {each.stuck}"
            )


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
