"""One pod's story, from the queue's head to a decision."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scheduler.config import Config
from scheduler.core.decisions import Decision, Refusal, nominate, place
from scheduler.core.schedule_gang import GangDecider, GangDecision
from scheduler.extender import Extender
from scheduler.framework import (
    NODES,
    OWN_POD,
    PODS,
    Action,
    Hint,
    Nodes,
    Pod,
    Preemption,
    Status,
    Victims,
    Write,
)
from scheduler.framework.experimental import INCOMPLETE
from scheduler.framework.handle import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.runtime import extender_calls
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import Consulting, ExtenderResult
from scheduler.runtime.framework import Framework
from scheduler.runtime.observer import Observer
from scheduler.runtime.registry import Registry

# These stand where a plugin's name would, for refusals that are the engine's own.
_NO_NODES = "NoNodes"
_UNSUPPORTED = "Unsupported"
_NOMINATED = "Nominated"

_CONSULTATIONS = 3  # Rounds with the extenders, if each one's nodes are taken while it lasts.


class Engine:
    def __init__(
        self,
        config: Config,
        registry: Registry,
        shared: SharedState,
        *,
        extenders: Sequence[Extender] = (),
        observer: Observer | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cache = shared.cache
        self._extenders = extenders
        self._clock = clock
        self._avoided: dict[str, float] = {}
        self.profiles = {
            spec.scheduler_name: Framework(spec, registry, shared, observer or Observer())
            for spec in config.profiles
        }
        nominated_node = self._cache.nominated_node
        for framework in self.profiles.values():
            framework.hints[_NO_NODES] = [Hint(NODES, Action.ADD)]
            framework.hints[_UNSUPPORTED] = [Hint(OWN_POD, Action.UPDATE)]
            # A nominee whose node has been taken, or closed to it, must get to preempt elsewhere.
            framework.hints[_NOMINATED] = [
                Hint(PODS, Action.DELETE, lambda pod, old, _: old.node_name == nominated_node(pod)),
                Hint(NODES, ~Action.ADD, lambda pod, old, _: old.name == nominated_node(pod)),
            ]
        self.gangs = GangDecider(self.profiles, self._cache, extenders, clock)
        for extender in config.extenders if extenders else ():
            if not extender.node_cache_capable:
                self._cache.keep(NODES, [""])
                if extender.preempt_verb:
                    self._cache.keep(PODS, [""])

    def avoid(self, node_name: str, seconds: float) -> None:
        """For a while, use this node only for pods that fit no other."""
        self._avoided[node_name] = self._clock() + seconds

    def decide(self, pod: Pod) -> Consulting[Decision | GangDecision | None]:
        """Yields only to have an extender called. Returns None if the pod or its gang changed meanwhile."""
        framework = self.profiles[pod.scheduler_name]
        if refusal := self.precheck(pod):
            return refusal
        try:
            for step in framework.steps["preEnqueue"]:
                if not step.built_in and (status := framework.call(step, pod)):
                    return Refusal(pod, status.message, status.reason, frozenset((step.plugin,)))
            if gang := self.gangs.gang_of(pod):
                return (yield from self.gangs.decide(pod, gang))
            if extenders := [extender for extender in self._extenders if extender.is_interested(pod)]:
                return (yield from self._decide_with(extenders, framework, pod))
            cycle = SchedulingCycle(framework, self._cache, pod)
            for among in self._scopes(pod):
                if nodes := cycle.feasible(among):
                    return place(cycle, self._cache, cycle.best(self._preferred(nodes)))
            return (yield from self._refuse(cycle, ()))
        except StatusError as failure:
            # While an extender was asked, the pod may have been deleted, or placed with its gang.
            latest = self._cache.waiting(pod)
            return self.halted(latest, failure) if latest and not latest.terminating else None

    def precheck(self, pod: Pod) -> Refusal | None:
        """The refusal of a pod that no plugin need look at."""
        if pod.unreadable:
            return Refusal(
                pod,
                f"berth cannot read this pod: {pod.unreadable}",
                "SchedulerError",
                frozenset((_UNSUPPORTED,)),
            )
        if pod.unsupported:
            message = f"berth cannot evaluate {', '.join(pod.unsupported)}, which may restrict placement"
            return Refusal(pod, message, "SchedulerError", frozenset((_UNSUPPORTED,)))
        if not self._cache.nodes:
            return Refusal(pod, "no nodes available to schedule pods", plugins=frozenset((_NO_NODES,)))
        return None

    def halted(self, pod: Pod, failure: StatusError) -> Refusal:
        self._cache.nominate(pod, "")
        return Refusal.from_error(pod, failure)

    def _scopes(self, pod: Pod) -> tuple[list[str] | None, ...]:
        """The nominated node by itself, and then every node."""
        nominated = self._cache.nominated_node(pod)
        return ([nominated], None) if nominated else (None,)

    def _preferred(self, nodes: Nodes) -> Nodes:
        if self._avoided:
            now = self._clock()
            self._avoided = {name: until for name, until in self._avoided.items() if until > now}
            return nodes[~np.isin(nodes.indices, self._cache.table.named(self._avoided).indices)] or nodes
        return nodes

    def _decide_with(
        self, extenders: list[Extender], framework: Framework, pod: Pod
    ) -> Consulting[Decision | None]:
        batch = framework.nodes_to_score(len(self._cache.nodes))
        for _ in range(_CONSULTATIONS):
            cycle, advice = SchedulingCycle(framework, self._cache, pod), ExtenderResult()
            for among in self._scopes(pod):
                offered = list(cycle.feasible(among, exhaustive=True).shuffled_for(pod.key))
                advice = yield from extender_calls.advise(extenders, pod, offered, batch)
                if (latest := self._cache.waiting(pod)) is None or latest.terminating:
                    return None
                cycle = SchedulingCycle(framework, self._cache, pod := latest)
                if advice.passed and (nodes := cycle.feasible(advice.passed)):
                    return place(cycle, self._cache, cycle.best(self._preferred(nodes), advice.bonus))
            if not advice.passed:
                advice.explain(cycle.feasible(exhaustive=True), cycle.diagnosis)
                return (yield from self._refuse(cycle, extenders))
        raise StatusError(
            extender_calls.EXTENDER, Status.error("the nodes that the extenders accepted kept filling up")
        )

    def _refuse(self, cycle: SchedulingCycle, extenders: Sequence[Extender]) -> Consulting[Refusal | None]:
        pod, diagnosis = cycle.pod, cycle.diagnosis
        message, reason = diagnosis.message, diagnosis.reason
        preemption, writes, notes, choice = None, list[Write](), list[str](), None
        try:
            preemption, writes, notes = cycle.post_filter()
            plugins = diagnosis.plugins | cycle.hopeful
            if preemption and preemption.candidates:
                choice = yield from self._choose_victims(cycle, preemption, extenders)
                notes = [] if choice else ["preemption: no candidate node was accepted."]
        except StatusError as failure:
            # The refusal stands and so does the nomination, but no event will tell when to try again.
            preemption, notes, plugins = None, [str(failure)], frozenset()
        if (latest := self._cache.waiting(pod)) is None or latest.terminating:
            return None
        node_name, victims = choice or ("", ())
        stands = not victims and node_name == self._cache.nominated_node(latest)
        displaced = nominate(self._cache, latest, node_name, victims) if preemption and not stands else ()
        if reason == INCOMPLETE:  # It cannot use any room until more of its gang exists.
            self._cache.nominate(latest, "")
        if plugins and self._cache.nominated_node(latest):
            plugins |= {_NOMINATED}
        message = f"{message} {', '.join(notes)}".rstrip()
        tried = bool(cycle.framework.steps["postFilter"])
        return Refusal(latest, message, reason, plugins, victims, displaced, tuple(writes), tried)

    def _choose_victims(
        self, cycle: SchedulingCycle, preemption: Preemption, extenders: Sequence[Extender]
    ) -> Consulting[tuple[str, tuple[Pod, ...]] | None]:
        offered = preemption.candidates
        vetted = yield from extender_calls.vet_victims(extenders, cycle.pod, offered, self._pods_on)
        try:
            allowed = (name for name in offered if name in vetted and preemption.admits(name, vetted[name]))
            ranked = sorted(allowed, key=lambda name: preemption.cost(vetted[name]))
        except Exception as error:
            raise cycle.framework.failed(cycle.preempting, "PostFilter", error) from error
        for name in ranked:
            if any(map(cycle.framework.is_own_pod, vetted[name].pods)):
                continue
            # Even an extender that failed and was passed over has let the cluster move on.
            waited = any(extender.preempts for extender in extenders)
            if not waited or self._makes_room(cycle, name, offered[name], vetted[name]):
                # A gang's members on other nodes may be among them.
                latest = {victim.uid: self._cache.pods.get(victim.key) for victim in vetted[name].pods}
                return name, tuple(
                    now for uid, now in latest.items() if now and now.uid == uid and now.node_name
                )
        return None

    def _makes_room(self, stale: SchedulingCycle, node_name: str, *victims: Victims) -> bool:
        """Whether what was worked out before an extender's reply still holds after it."""
        present = dict(self._pods_on(node_name))
        with self._cache.trial() as trial:
            for uid in present.keys() & {pod.uid for each in victims for pod in each.pods}:
                trial.remove(present[uid])
            return bool(SchedulingCycle(stale.framework, self._cache, stale.pod).feasible([node_name]))

    def _pods_on(self, node_name: str) -> Mapping[str, Pod]:
        info = self._cache.table.infos.get(node_name)
        return info.pods if info else {}
