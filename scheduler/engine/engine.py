"""One pod's story, from the queue's head to a decision."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scheduler.config import Config
from scheduler.engine import consulting
from scheduler.engine.attempt import Attempt
from scheduler.engine.consulting import Advice, Consulting
from scheduler.engine.decisions import Decision, Refusal, nominate, place
from scheduler.engine.gangs.decider import GangDecider, GangDecision
from scheduler.engine.observer import Observer
from scheduler.engine.profile import Profile
from scheduler.engine.registry import Registry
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
from scheduler.framework.failure import Halt
from scheduler.framework.handle import Commons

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
        commons: Commons,
        *,
        extenders: Sequence[Extender] = (),
        observer: Observer | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cache = commons.cache
        self._extenders = extenders
        self._clock = clock
        self._avoided: dict[str, float] = {}
        self.profiles = {
            spec.scheduler_name: Profile(spec, registry, commons, observer or Observer())
            for spec in config.profiles
        }
        nominated_node = self._cache.nominated_node
        for profile in self.profiles.values():
            profile.hints[_NO_NODES] = [Hint(NODES, Action.ADD)]
            profile.hints[_UNSUPPORTED] = [Hint(OWN_POD, Action.UPDATE)]
            # A nominee whose node has been taken, or closed to it, must get to preempt elsewhere.
            profile.hints[_NOMINATED] = [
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
        profile = self.profiles[pod.scheduler_name]
        if refusal := self.precheck(pod):
            return refusal
        try:
            for step in profile.steps["preEnqueue"]:
                if not step.built_in and (status := profile.call(step, pod)):
                    return Refusal(pod, status.message, status.reason, frozenset((step.plugin,)))
            if gang := self.gangs.gang_of(pod):
                return (yield from self.gangs.decide(pod, gang))
            if extenders := [extender for extender in self._extenders if extender.is_interested(pod)]:
                return (yield from self._decide_with(extenders, profile, pod))
            attempt = Attempt(profile, self._cache, pod)
            for among in self._scopes(pod):
                if nodes := attempt.feasible(among):
                    return place(attempt, self._cache, attempt.best(self._preferred(nodes)))
            return (yield from self._refuse(attempt, ()))
        except Halt as halt:
            # While an extender was asked, the pod may have been deleted, or placed with its gang.
            latest = self._cache.waiting(pod)
            return self.halted(latest, halt) if latest and not latest.terminating else None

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

    def halted(self, pod: Pod, halt: Halt) -> Refusal:
        self._cache.nominate(pod, "")
        return Refusal.halted(pod, halt)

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
        self, extenders: list[Extender], profile: Profile, pod: Pod
    ) -> Consulting[Decision | None]:
        batch = profile.nodes_to_score(len(self._cache.nodes))
        for _ in range(_CONSULTATIONS):
            attempt, advice = Attempt(profile, self._cache, pod), Advice()
            for among in self._scopes(pod):
                offered = list(attempt.feasible(among, exhaustive=True).shuffled_for(pod.key))
                advice = yield from consulting.advise(extenders, pod, offered, batch)
                if (latest := self._cache.waiting(pod)) is None or latest.terminating:
                    return None
                attempt = Attempt(profile, self._cache, pod := latest)
                if advice.passed and (nodes := attempt.feasible(advice.passed)):
                    return place(attempt, self._cache, attempt.best(self._preferred(nodes), advice.bonus))
            if not advice.passed:
                advice.explain(attempt.feasible(exhaustive=True), attempt.diagnosis)
                return (yield from self._refuse(attempt, extenders))
        raise Halt(consulting.EXTENDER, Status.error("the nodes that the extenders accepted kept filling up"))

    def _refuse(self, attempt: Attempt, extenders: Sequence[Extender]) -> Consulting[Refusal | None]:
        pod, diagnosis = attempt.pod, attempt.diagnosis
        message, reason = diagnosis.message, diagnosis.reason
        preemption, writes, notes, choice = None, list[Write](), list[str](), None
        try:
            preemption, writes, notes = attempt.post_filter()
            plugins = diagnosis.plugins | attempt.hopeful
            if preemption and preemption.candidates:
                choice = yield from self._choose_victims(attempt, preemption, extenders)
                notes = [] if choice else ["preemption: no candidate node was accepted."]
        except Halt as halt:
            # The refusal stands and so does the nomination, but no event will tell when to try again.
            preemption, notes, plugins = None, [str(halt)], frozenset()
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
        tried = bool(attempt.profile.steps["postFilter"])
        return Refusal(latest, message, reason, plugins, victims, displaced, tuple(writes), tried)

    def _choose_victims(
        self, attempt: Attempt, preemption: Preemption, extenders: Sequence[Extender]
    ) -> Consulting[tuple[str, tuple[Pod, ...]] | None]:
        offered = preemption.candidates
        vetted = yield from consulting.vet_victims(extenders, attempt.pod, offered, self._pods_on)
        try:
            allowed = (name for name in offered if name in vetted and preemption.admits(name, vetted[name]))
            ranked = sorted(allowed, key=lambda name: preemption.cost(vetted[name]))
        except Exception as error:
            raise attempt.profile.failed(attempt.preempting, "PostFilter", error) from error
        for name in ranked:
            if any(map(attempt.profile.is_own_pod, vetted[name].pods)):
                continue
            # Even an extender that failed and was passed over has let the cluster move on.
            waited = any(extender.preempts for extender in extenders)
            if not waited or self._makes_room(attempt, name, offered[name], vetted[name]):
                # A gang's members on other nodes may be among them.
                latest = {victim.uid: self._cache.pods.get(victim.key) for victim in vetted[name].pods}
                return name, tuple(
                    now for uid, now in latest.items() if now and now.uid == uid and now.node_name
                )
        return None

    def _makes_room(self, stale: Attempt, node_name: str, *victims: Victims) -> bool:
        """Whether what was worked out before an extender's reply still holds after it."""
        present = dict(self._pods_on(node_name))
        with self._cache.trial() as trial:
            for uid in present.keys() & {pod.uid for each in victims for pod in each.pods}:
                trial.remove(present[uid])
            return bool(Attempt(stale.profile, self._cache, stale.pod).feasible([node_name]))

    def _pods_on(self, node_name: str) -> Mapping[str, Pod]:
        info = self._cache.table.infos.get(node_name)
        return info.pods if info else {}
