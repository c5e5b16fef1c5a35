"""One pod's story, from the head of the queue to its node.

1. `decide` refuses a pod that berth cannot judge, and runs PreFilter and Filter for any other.
2. If some nodes pass, and the extenders agree, it scores them. `place` assumes the pod on the best one, and
   runs Reserve and Permit. The effects then bind it, while the core goes on to the next pod.
3. If none passes, `_refuse` looks for pods to move, and failing that runs PostFilter, which may find victims.
   Either way the pod is nominated to their node.
4. A refused pod goes back to the queue, to wait for a change that matters to a plugin which rejected it. If
   it has victims, the effects evict them first, and their going is that change. If it lacks room, it may
   also join the line, which tells it when it will start and in time reserves room for it.
5. If a binding fails, `binding_failed` gives the room back and the pod is refused after all.

The methods are generators only so that they can wait for an extender. With none, they never yield.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.reservation import Purpose
from scheduler.core import foreign_shares
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.core.device_hints import with_devices
from scheduler.core.shapes import shape_of_refusal
from scheduler.extender import Extender
from scheduler.framework import (
    NODES,
    OWN_POD,
    PODS,
    Action,
    Hint,
    Node,
    Nodes,
    Pod,
    Preemption,
    Status,
    Victims,
)
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import INCOMPLETE, PLUGIN, Gang, ref_of_one
from scheduler.gangs.packing import Packer
from scheduler.gangs.podgroups import group_of
from scheduler.line.line import Line
from scheduler.model.pod import why_not_judged
from scheduler.moves.moves import Moves
from scheduler.preemption.evaluator import evaluator_of
from scheduler.queue.unit import Retry
from scheduler.runtime.cycle import PostFilterResult, SchedulingCycle
from scheduler.runtime.extender_calls import (
    EXTENDER,
    ExtenderResult,
    Resumable,
    filter_and_prioritize,
    review_victims,
)
from scheduler.runtime.framework import Framework

# These stand where a plugin's name would, for refusals that are the core's own.
_NO_NODES = "NoNodes"
_UNSUPPORTED = "Unsupported"
_FOREIGN_SHARE = "ForeignGPUShare"
_NOMINATED = "Nominated"

_EXTENDER_ROUNDS = 3  # How often they are asked, if the nodes that they accept fill up during the call.


class PodScheduler:
    def __init__(
        self,
        frameworks: Mapping[str, Framework],
        shared: SharedState,
        extenders: Sequence[Extender],
        line: Line,
    ) -> None:
        self._line = line
        self._frameworks = frameworks
        self._shared = shared
        self._cache = shared.cache
        self._extenders = extenders
        self._moves = shared.get(Moves)
        self._avoided: dict[str, float] = {}
        nominated_node = self._cache.nominated_node
        self.hints: dict[str, Sequence[Hint]] = {
            _NO_NODES: [Hint(NODES, Action.ADD)],
            _UNSUPPORTED: [Hint(OWN_POD, Action.UPDATE)],
            _FOREIGN_SHARE: foreign_shares.HINTS,
            # A nominee whose node has been taken, or closed to it, must get to preempt elsewhere.
            _NOMINATED: [
                Hint(PODS, Action.DELETE, lambda pod, old, _: old.node_name == nominated_node(pod)),
                Hint(NODES, ~Action.ADD, lambda pod, old, _: old.name == nominated_node(pod)),
            ],
        }

    def decide(self, pod: Pod) -> Resumable[Decision | None]:
        """None if the pod went away, or was placed with its gang, while an extender was asked."""
        framework = self._frameworks[pod.scheduler_name]
        try:
            if refusal := self.precheck(pod) or self.pre_enqueue(pod):
                return refusal
            if extenders := [extender for extender in self._extenders if extender.is_interested(pod)]:
                return (yield from self._decide_with_extenders(extenders, framework, pod))
            cycle = SchedulingCycle(framework, pod)
            for among in self._nominated_node_then_all(pod):
                if nodes := cycle.feasible(among):
                    return Decision([place(cycle, cycle.best(self._preferred(nodes)))])
            return (yield from self._refuse(cycle, ()))
        except StatusError as error:
            if (latest := self._cache.schedulable(pod)) is None:
                return None
            self._cache.nominate(latest, "")
            return Decision.from_error(latest, error)

    # 1. Pods that no filter need look at

    def precheck(self, pod: Pod) -> Decision | None:
        if message := why_not_judged(pod):
            return Decision.refusing(pod, message, "SchedulerError", _UNSUPPORTED)
        if pod.scheduling_group and (pod.scheduler_name, "preFilter", PLUGIN) not in self._shared.enabled:
            message = f"berth cannot evaluate spec.schedulingGroup while the plugin {PLUGIN} is disabled"
            return Decision.refusing(pod, message, "SchedulerError", _UNSUPPORTED)
        if not self._cache.nodes:
            return Decision.refusing(pod, "no nodes available to schedule pods", "Unschedulable", _NO_NODES)
        if message := foreign_shares.foreign_share(self._shared, pod):
            return Decision.refusing(pod, message, "Unschedulable", _FOREIGN_SHARE)
        return None

    def pre_enqueue(self, pod: Pod) -> Decision | None:
        """The queue skips a user's PreEnqueue that fails or is slow, so it is run again here."""
        framework = self._frameworks[pod.scheduler_name]
        for step in framework.steps["preEnqueue"]:
            if not step.built_in and (status := framework.call(step, pod)):
                return Decision.refusing(pod, status.message, status.reason, step.plugin)
        return None

    # 2. Choosing a node

    def _nominated_node_then_all(self, pod: Pod) -> tuple[list[str] | None, ...]:
        """None stands for all nodes."""
        nominated = self._cache.nominated_node(pod) or self._cache.reservations.destination_of(pod)
        return ([nominated], None) if nominated else (None,)

    def avoid(self, node_name: str, seconds: float) -> None:
        """After its kubelet has rejected a pod, a node is used for a while only by pods that fit no other."""
        self._avoided[node_name] = self._shared.clock.now() + seconds

    def _preferred(self, nodes: Nodes) -> Nodes:
        if not self._avoided:
            return nodes
        now = self._shared.clock.now()
        self._avoided = {name: until for name, until in self._avoided.items() if until > now}
        return nodes[~np.isin(nodes.indices, self._cache.table.named(self._avoided).indices)] or nodes

    def _decide_with_extenders(
        self, extenders: list[Extender], framework: Framework, pod: Pod
    ) -> Resumable[Decision | None]:
        """The cluster moves on during each call, so the filters are run again on the nodes that came back."""
        batch = framework.nodes_to_score(len(self._cache.nodes))
        for _ in range(_EXTENDER_ROUNDS):
            cycle, result = SchedulingCycle(framework, pod), ExtenderResult()
            for among in self._nominated_node_then_all(pod):
                offered = list(cycle.feasible(among, exhaustive=True).shuffled_for(pod.key))
                result = yield from filter_and_prioritize(extenders, pod, offered, batch)
                if (latest := self._cache.schedulable(pod)) is None:
                    return None
                if refusal := self.precheck(pod := latest):
                    return refusal
                cycle = SchedulingCycle(framework, pod)
                if result.passed and (nodes := cycle.feasible(result.passed)):
                    return Decision([place(cycle, cycle.best(self._preferred(nodes), result.bonus))])
            if not result.passed:
                result.explain(cycle.feasible(exhaustive=True), cycle.diagnosis)
                return (yield from self._refuse(cycle, extenders))
        raise StatusError(EXTENDER, Status.error("the nodes that the extenders accepted kept filling up"))

    # 3. No node fits

    def _refuse(self, cycle: SchedulingCycle, extenders: Sequence[Extender]) -> Resumable[Decision | None]:
        message, reason = cycle.diagnosis.message, cycle.diagnosis.reason
        if reason == "Unschedulable" and not extenders and (decision := self._by_moving(cycle)):
            return decision
        result, choice = PostFilterResult(), None
        try:
            result = cycle.post_filter()
            wake_on = cycle.diagnosis.plugins | result.plugins
            if result.candidates:
                choice = yield from self._choose_victims(cycle, result, extenders)
                result.messages = [_preemption_message(choice)]
        except StatusError as error:
            # The refusal stands and so does the nomination, but no event will tell when to try again.
            result.preemption, result.messages, wake_on = None, [str(error)], frozenset()
        if (pod := self._cache.schedulable(cycle.pod)) is None:
            return None
        node_name, victims = choice or ("", ())
        displaced = nominate(self._cache, pod, node_name, victims) if result.preemption else ()
        tried_preemption = bool(cycle.framework.steps["postFilter"])
        # One that cannot preempt was nominated while it waited to be bound, and that node no longer takes it.
        is_stale = not (choice or (tried_preemption and pod.may_preempt))
        if is_stale or reason == INCOMPLETE:  # A member cannot use any room until its gang exists.
            self._cache.nominate(pod, "")
        remark = "" if choice else self._shared.budget.remark
        message = " ".join(filter(None, (message, ", ".join(result.messages), remark)))
        retry = self._retry(pod, wake_on, has_node=bool(choice), asked_extenders=bool(extenders))
        lacks_room = (
            reason == "Unschedulable" and not self._cache.nominated_node(pod) and self._line.follows(pod)
        )
        if lacks_room:
            yield from self._wait_in_line(cycle, pod)
            if self._cache.schedulable(pod) is None:
                return None
            retry = replace(retry, shape=None) if self._line.has_hold(ref_of_one(pod)) else retry
        refusal = Refusal(pod, message, reason, victims, displaced, tried_preemption)
        return Decision(refusals=[refusal], retry=retry, writes=result.writes, lacks_room=lacks_room)

    def _by_moving(self, cycle: SchedulingCycle) -> Decision | None:
        """Starts moves for the pod, or keeps its nomination while those that have started take their time."""
        pod, node_name = cycle.pod, self._cache.nominated_node(cycle.pod)
        if not (self._moves.might_help() or node_name) or group_of(pod):
            return None
        gang, refusal = Gang.of_one(pod), Refusal(pod, cycle.diagnosis.message)
        self._moves.resume(gang)
        if not (self._cache.nodes.get(node_name) and self._moves.awaited_by(gang)):
            if (found := self._moves.plan(gang)) is None:
                if self._moves.end_plan(gang):  # No PostFilter plugin need be there to clear it.
                    self._cache.nominate(pod, "")
                return None
            self._moves.start(gang, found.moves)
            displaced = nominate(self._cache, pod, found.assignments[0].node.name, ())
            refusal = replace(refusal, displaced=displaced, moves=tuple(found.moves))
        refusal = replace(refusal, message=f"{refusal.message} {self._moves.remark_for(gang)}")
        retry = self._retry(pod, cycle.diagnosis.plugins, has_node=True, asked_extenders=False)
        return Decision(refusals=[refusal], retry=retry)

    def _wait_in_line(self, cycle: SchedulingCycle, pod: Pod) -> Resumable[None]:
        """If it has waited long enough, room is reserved for it as for a gang of one."""
        gang = Gang.of_one(pod)

        def make_packer() -> Packer:
            packer = Packer(self._frameworks, self._shared, gang, {}, lambda pod: "")
            packer.reads = cycle.filters.reads
            return packer

        try:
            yield from self._line.lacks_room(gang, make_packer)
        finally:
            self._cache.release(Purpose.PLACEMENT, gang.ref)

    def _choose_victims(
        self, cycle: SchedulingCycle, found: PostFilterResult, extenders: Sequence[Extender]
    ) -> Resumable[tuple[str, tuple[Pod, ...]] | None]:
        """The cheapest candidate that the extenders allow."""
        preemption, offered = found.preemption, found.candidates
        assert preemption is not None
        asks_extenders = any(extender.preempts for extender in extenders)
        reviewed = yield from review_victims(extenders, cycle.pod, offered, self._cache.pods_on)
        try:
            if asks_extenders:
                amend = evaluator_of(self._shared).amended
                names = (name for name in offered if name in reviewed)
                reviewed = {name: each for name in names if (each := amend(preemption, name, reviewed[name]))}
            ranked = sorted(reviewed, key=lambda name: preemption.cost(reviewed[name]))
        except Exception as error:
            raise cycle.framework.failed(found.preempting_plugin, "PostFilter", error) from error
        for name in ranked:
            if not asks_extenders or self._still_makes_room(
                cycle, preemption, name, offered[name], reviewed[name]
            ):
                return name, reviewed[name].pods
        return None

    def _still_makes_room(
        self, stale: SchedulingCycle, preemption: Preemption, node_name: str, *victims: Victims
    ) -> bool:
        present = dict(self._cache.pods_on(node_name))
        with self._cache.trial() as trial:
            for uid in present.keys() & {pod.uid for each in victims for pod in each.pods}:
                trial.remove(present[uid])
            if devices := preemption._judge and preemption._judge.devices:
                devices.release_abandoned(trial)
                devices.release(trial, [pod for each in victims for pod in each.pods])
            return bool(SchedulingCycle(stale.framework, stale.pod).feasible([node_name]))

    # 4. When it is worth trying again

    def _retry(self, pod: Pod, wake_on: frozenset[str], *, has_node: bool, asked_extenders: bool) -> Retry:
        """`wake_on` are the plugins whose hints may wake the pod."""
        if not wake_on:  # Something failed, so it is simply tried again after its backoff.
            return Retry()
        is_nominated = bool(self._cache.nominated_node(pod))
        wake_on |= {_NOMINATED} if is_nominated else set()
        framework = self._frameworks[pod.scheduler_name]
        retry = with_devices(framework, pod, Retry(wake_on))
        if self._shared.budget.cut_short and not has_node:
            return replace(retry, within=0, full_backoff=True)
        if is_nominated or asked_extenders or self._cache.reservations.destination_of(pod):
            return retry
        shape = shape_of_refusal(framework, [pod], wake_on)
        return replace(retry, shape=shape, rank=None if framework.order_changes else framework.sort_key(pod))

    # 5. The binding has failed

    def binding_failed(self, placement: Placement, error: StatusError) -> Decision | None:
        """None if the pod was deleted, or bound by somebody else."""
        placement.release()
        pod = self._cache.schedulable(placement.pod)
        return None if pod is None else Decision.from_error(pod, error)


def _preemption_message(choice: tuple[str, tuple[Pod, ...]] | None) -> str:
    if choice is None:
        return "preemption: no candidate node was accepted."
    node_name, victims = choice
    found = f"found a potential placement for pod on node {node_name}"
    return f"preemption: {found}, preempting {len(victims)} victims"


def place(cycle: SchedulingCycle, node: Node) -> Placement:
    """Assume, Reserve and Permit. Raises `StatusError` with nothing held."""
    placement = Placement(cycle, node)
    try:
        cycle.reserve(node)
        placement.waits = cycle.permit(node)
    except StatusError:
        placement.release()
        raise
    return placement


def nominate(cache: Cache, pod: Pod, node_name: str, victims: Iterable[Pod]) -> tuple[Pod, ...]:
    """Reserve a node for a preemptor, or with "" none. Returns the nominees that lose theirs to it."""
    uids = {victim.uid for victim in victims}
    if not uids and node_name == cache.nominated_node(pod):
        return ()  # It is nominated here already. Displacing others again would keep waking this pod.
    cache.evicting.update(uids)
    cache.nominate(pod, node_name)
    if not node_name:
        return ()
    gang = group_of(pod)
    displaced = tuple(
        nominee
        for nominee in cache.table.infos[node_name].nominees
        if cache.nominations[nominee.uid].priority < pod.priority and not (gang and group_of(nominee) == gang)
    )
    for nominee in displaced:
        cache.nominate(nominee, "")
    return displaced
