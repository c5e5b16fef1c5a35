"""One gang's story. Either every member of its minimum is placed, or none holds anything.

1. A gang that has too few members waits for more.
2. Otherwise it is planned in a trial, which changes nothing: in free room if possible, else by moving pods,
   and else with victims. If there are extenders, they are asked about a plan that works, and it is made again
   with what they said.
3. A plan in free room is then carried out for real, member by member, as for a single pod.
4. A plan with moves or victims nominates each member to its node. When those pods have gone, step 2 finds
   free room there.
5. With no plan, the gang joins the line. After a while, room is reserved for it, so that it does not starve.

Planning a large gang can take seconds, so it pauses now and then to let other units go ahead. The nodes
chosen so far are reserved meanwhile, and each member is put through the filters again before it is placed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from scheduler.cache.reservation import Purpose
from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.core.schedule_one import PodScheduler, nominate, place
from scheduler.core.shapes import reads_labels, shape_of_refusal
from scheduler.extender import Extender
from scheduler.framework import Node, Pod, Status
from scheduler.framework.filters import Reads
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.gangs.extender_calls import GangExtenderCalls
from scheduler.gangs.gang import INCOMPLETE, PLUGIN, Gang, GangTrial
from scheduler.gangs.gangs import AWAITS_VICTIMS, GANG, Gangs
from scheduler.gangs.hints import for_whole_gang
from scheduler.gangs.packing import Packer
from scheduler.gangs.planning import plan
from scheduler.gangs.plans import Plan
from scheduler.line.line import Line
from scheduler.moves.moves import Moves
from scheduler.queue.unit import Retry
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.runtime.extender_calls import EXTENDER, Resumable
from scheduler.runtime.framework import Framework
from scheduler.runtime.reserved_nodes import RESERVED

_LARGE = 32  # A gang with more members than this waits out its backoff, even if berth is idle.
_QUIET_SECONDS = 1.0
_EXTENDER_ROUNDS = 8  # Of planning, if extenders keep refusing the victims.


class _Changed(Exception):
    """The gang is no longer the one that was being decided."""


class GangScheduler:
    def __init__(
        self,
        frameworks: Mapping[str, Framework],
        shared: SharedState,
        extenders: Sequence[Extender],
        line: Line,
        pods: PodScheduler,
    ) -> None:
        self._frameworks = frameworks
        self._shared = shared
        self._cache = shared.cache
        self._extenders = extenders
        self._gangs = shared.get(Gangs)
        self._moves = shared.get(Moves)
        self._line = line
        self._pods = pods

    def decide(self, gang: Gang, newcomers: Sequence[Pod] | None) -> Resumable[Decision | None]:
        """`newcomers` are given if nothing but their arrival has woken the gang.

        Returns None if the gang changed while its decision waited.
        """
        try:
            if gang.lacks_members:
                return self._incomplete(gang, newcomers)
            for pod in gang.waiting:
                if refused := self._pods.precheck(pod) or self._pods.pre_enqueue(pod):
                    (refusal,) = refused.refusals
                    return self._refuse_all(gang, refusal.message, refusal.reason, refused.retry)
            self._moves.resume(gang)
            packer, found = yield from self._plan(gang)
            if found.assignments and not found.after_evictions:
                return (yield from self._place(packer, found))
            if found.assignments:
                return self._preempt(packer, found)
            return (yield from self._wait(packer, found))
        except _Changed:
            return None
        except StatusError as error:
            # No hints: what was released looks like room coming free, and would have it retried at once.
            return self._refuse_all(gang, error.status.message, error.status.reason, Retry())
        finally:
            self._cache.release(Purpose.PLACEMENT, gang.ref)
            self._gangs.min_resources.review_soon(gang.ref)

    # 1. Too few members

    def _incomplete(self, gang: Gang, newcomers: Sequence[Pod] | None) -> Decision | None:
        message = f"{gang.name} is missing {gang.lacks_members} of its {gang.group.rules.min_member} members."
        plugins = frozenset((PLUGIN, GANG))
        if not newcomers:
            return self._refuse_all(gang, message, INCOMPLETE, Retry(plugins))
        # Telling every member of every arrival would take quadratic writes. All are told once arrivals pause.
        refusals = [Refusal(pod, message, INCOMPLETE, is_provisional=True) for pod in newcomers]
        return Decision(refusals=refusals, retry=Retry(plugins, within=_QUIET_SECONDS), gang=gang)

    # 2. Planning

    def _plan(self, gang: Gang) -> Resumable[tuple[Packer, Plan]]:
        """The packer runs the trials, and remembers why they failed."""
        calls = GangExtenderCalls(self._frameworks, self._cache, self._extenders)
        for _ in range(_EXTENDER_ROUNDS + 1):
            packer = Packer(self._frameworks, self._shared, gang, calls.results, self._gangs.preferred_node)
            awaited = self._gangs.min_resources.awaited_victims(gang.ref)
            found = yield from plan(packer, awaited, partial(self._by_moving, packer))
            if packer.has_paused:
                self._unchanged(gang)
            must_plan_again = found.assignments and (yield from calls.ask_about(gang, found))
            if not must_plan_again:
                return packer, found
            gang = self._unchanged(gang)
        raise StatusError(EXTENDER, Status.error("the extenders kept refusing the gang's victims"))

    def _by_moving(self, packer: Packer) -> Plan | None:
        if packer.has_paused:
            self._unchanged(packer.gang)
        return self._moves.plan(packer.gang)

    def _unchanged(self, gang: Gang) -> Gang:
        """After a wait: the gang with the latest versions of the same members. Raises `_Changed`."""
        self._check_members(gang)
        latest = [now for pod in gang.waiting if (now := self._cache.schedulable(pod))]
        current = self._gangs.short_gang(gang.ref, latest) if len(latest) == len(gang.waiting) else None
        if current is None or current.quorum != gang.quorum:
            raise _Changed
        return current

    def _check_members(self, gang: Gang) -> None:
        """Raises `_Changed` unless the PodGroup and its members are as they were, some perhaps assumed."""
        if not gang.is_of(self._gangs.members.group(gang.ref)):
            raise _Changed
        for pod in gang.waiting:
            now = self._cache.assumed.get(pod.uid) or self._cache.schedulable(pod)
            if now is None or now.terminating or self._gangs.key_of(now) != gang.ref:
                raise _Changed

    # 3. Placing

    def _place(self, packer: Packer, found: Plan) -> Resumable[Decision]:
        """In the order of the trial."""
        placements: list[Placement] = []
        try:
            for position, (cycle, node, _) in enumerate(found.assignments):
                if self._shared.budget.should_pause:
                    yield from packer.pause(found.assignments[position:])
                    self._check_members(packer.gang)
                if packer.has_paused:
                    cycle, node = self._judged_again(packer, cycle, node)
                placements.append(place(cycle, node))
        except BaseException:
            for placement in reversed(placements):
                placement.release()
            raise
        self._line.leave(packer.gang.ref)
        return Decision(placements, gang=packer.gang)

    def _judged_again(
        self, packer: Packer, stale: SchedulingCycle, node: Node
    ) -> tuple[SchedulingCycle, Node]:
        """Other pods have been placed since the trial, so the member may need another node, or find none."""
        packer.drop_nominations()
        pod = self._cache.schedulable(stale.pod)
        cycle = packer.cycle(pod, stale.state.read(GangTrial).domain) if pod else None
        if cycle is None or not (nodes := packer.feasible(cycle, [node.name]) or packer.feasible(cycle)):
            raise _Changed
        return cycle, cycle.best(nodes)

    # 4. Preempting

    def _preempt(self, packer: Packer, found: Plan) -> Decision:
        # Some may have gone by themselves during a pause.
        present = [pod for pod in found.victims if pod.uid in self._cache.pods_on(pod.node_name)]
        gang, victims = packer.gang, replace(found, victims=present).victims_by_member()
        self._gangs.min_resources.await_victims(gang, present)
        nodes = {each.cycle.pod.uid: each.node.name for each in found.assignments}
        if found.moves:
            self._moves.start(gang, found.moves)
        if self._moves.awaited_by(gang):
            found = replace(found, message=f"{found.message} {self._moves.remark_for(gang)}")
        refusals = []
        for pod in packer.members:
            own = victims.get(pod.uid, ())
            displaced = nominate(self._cache, pod, nodes.get(pod.uid, ""), own)
            refusals.append(Refusal(pod, found.message, found.reason, own, displaced, bool(own)))
        refusals[0] = replace(refusals[0], moves=tuple(found.moves))
        packer.findings.plugins.update(() if found.reason == "Unschedulable" else (AWAITS_VICTIMS,))
        return Decision(
            refusals=refusals,
            retry=self._retry(packer),
            writes=packer.findings.writes,
            gang=gang,
            awaits_victims=True,
        )

    # 5. Waiting

    def _wait(self, packer: Packer, found: Plan) -> Resumable[Decision | None]:
        gang, retry = packer.gang, self._retry(packer)
        message = f"{found.message} {self._shared.budget.remark}".rstrip()
        unfinished = self._shared.budget.cut_short
        for pod in gang.waiting:
            self._cache.nominate(pod, "")
        if packer.room_plugins & retry.plugins and (whole := for_whole_gang(packer)):
            retry = replace(
                retry, plugins=retry.plugins - packer.room_plugins | {whole[0]}, requests=whole[1]
            )
        lacks_room = found.reason == "Unschedulable"  # More would not help with a quota that is used up.
        if lacks_room:
            yield from self._wait_in_line(packer)
        if unfinished:
            retry = replace(retry, within=0, full_backoff=True)
        elif found.reason != INCOMPLETE and not (
            gang.placed or self._extenders or self._line.has_hold(gang.ref)
        ):
            framework = self._frameworks[gang.waiting[0].scheduler_name]
            shape = shape_of_refusal(framework, gang.waiting, retry.plugins, gang)
            retry = replace(retry, shape=shape and (shape, retry.requests is None), rank=gang.rank)
        decision = self._refuse_all(gang, message, found.reason, retry)
        return decision and replace(decision, writes=packer.findings.writes, lacks_room=lacks_room)

    def _wait_in_line(self, packer: Packer) -> Resumable[None]:
        yield from self._line.lacks_room(packer.gang, lambda: packer)
        try:
            if packer.has_paused:
                self._unchanged(packer.gang)
        except _Changed:
            self._line.leave(packer.gang.ref)
            raise

    def _retry(self, packer: Packer) -> Retry:
        plugins, samples = frozenset((PLUGIN, GANG, *packer.findings.plugins)), packer.members
        others = (
            each.purpose is not Purpose.STARVATION for each in self._cache.reservations.of_gangs.values()
        )
        if packer.reads > Reads.ROOM or packer.gang.outstanding or any(others):
            plugins |= {RESERVED}
        if self._frameworks[samples[0].scheduler_name].refuses_by_shape(plugins) and not reads_labels(
            plugins
        ):
            samples = [pods[0] for pods in packer.alike]
        return Retry(plugins, samples=samples, full_backoff=len(packer.members) > _LARGE)

    def _refuse_all(self, gang: Gang, message: str, reason: str, retry: Retry) -> Decision | None:
        pods = [latest for pod in gang.waiting if (latest := self._cache.schedulable(pod))]
        for pod in pods:
            self._cache.nominate(pod, "")
        refusals = [Refusal(pod, message, reason) for pod in pods]
        return Decision(refusals=refusals, retry=retry, gang=gang) if refusals else None
