"""The scheduling loop. The daemon, `simulate`, `explain` and `scheduler.testing` all drive this one.

A driver feeds `cache`, calls `step` until that has nothing to do, and then waits: for `Effects.has_work`, or
until `next_due`. `schedule_one.py` tells what a step does for a pod, and `schedule_gang.py` for a gang.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from scheduler.cache.cache import Cache
from scheduler.clock import Clock
from scheduler.config import Config
from scheduler.core import reporting
from scheduler.core.decisions import Decision, Placement
from scheduler.core.effects import Effects
from scheduler.core.schedule_gang import GangScheduler
from scheduler.core.schedule_one import PodScheduler
from scheduler.core.telling import Telling
from scheduler.core.waiting import Deciding, Waiting
from scheduler.extender import Extender, ExtenderError
from scheduler.framework import NODES, PODS, Pod
from scheduler.framework.budget import Budget
from scheduler.framework.shared_state import SharedState
from scheduler.framework.status_error import StatusError
from scheduler.gangs.gang import INCOMPLETE, Gang
from scheduler.gangs.gangs import Gangs
from scheduler.line.line import Line
from scheduler.line.time_limits import TimeLimits
from scheduler.moves.moves import Moves
from scheduler.preemption.evaluator import Evaluator
from scheduler.queue.heap import Heap
from scheduler.queue.order import is_retry
from scheduler.queue.queue import SchedulingQueue
from scheduler.queue.unit import Place, Retry, Unit
from scheduler.runtime.framework import Framework
from scheduler.runtime.observer import Observer
from scheduler.runtime.registry import Registry
from scheduler.runtime.reserved_nodes import RESERVED_HINTS
from scheduler.teams.teams import Teams

_STEPS_PER_SECOND = 1_000_000


class Scheduler:
    def __init__(
        self,
        clock: Clock,
        effects: Effects,
        config: Config,
        registry: Registry,
        *,
        extenders: Sequence[Extender] = (),
        observer: Observer | None = None,
        least_wait: Callable[[Unit], float] = lambda unit: 0,
    ) -> None:
        """Sets up the plugins. Raises `SetupError`."""
        self.clock = clock
        self._effects = effects
        self._extenders = extenders
        self._thread = threading.get_ident()
        self._timers: Heap[Callable[[], None]] = Heap()
        self._waiting = Waiting(clock)
        self._deciding: Deciding | None = None
        self.cache = Cache({profile.scheduler_name for profile in config.profiles})
        election = config.leader_election  # The loop that runs plugins also renews the Lease.
        self.shared = SharedState(
            self.cache, clock, effects, election.renew_deadline / 4 if election.leader_elect else math.inf
        )
        self.shared.waker = self
        self.shared.victim_search = self.preemption = Evaluator(self.shared)
        self.gangs = self.shared.get(Gangs)
        self.teams = teams = self.shared.get(Teams)
        limits = self.shared.get(TimeLimits)
        self.shared.time_limit, self.shared.team_rank = limits.if_started_now, teams.rank_of
        self.frameworks = {
            spec.scheduler_name: Framework(spec, registry, self.shared, observer or Observer())
            for spec in config.profiles
        }
        self.moves = self.shared.get(Moves)
        self.moves.frameworks, self.moves.extenders = self.frameworks, extenders
        self.line = Line(self.shared, self.frameworks)
        self.pods = PodScheduler(self.frameworks, self.shared, extenders, self.line)
        self._gang_scheduler = GangScheduler(self.frameworks, self.shared, extenders, self.line, self.pods)
        of_rules = {rule.name: rule.hints for rule in self.preemption.rules if rule.hints}
        for framework in self.frameworks.values():
            for name, hints in {**self.pods.hints, **self.gangs.hints, **RESERVED_HINTS, **of_rules}.items():
                framework.hints[name] = [*framework.hints.get(name, ()), *hints]
        self.queue = SchedulingQueue(
            self.frameworks,
            clock,
            initial_backoff=config.pod_initial_backoff_seconds,
            max_backoff=config.pod_max_backoff_seconds,
            on_move=effects.moved,
            gang_key=self.gangs.key_of,
            urgent=self.gangs.is_broken,
            least_wait=least_wait,
            teams=teams,
        )
        teams.on_renumbering.append(self.queue.file_again)
        self._telling = Telling(self.shared, self.line, effects)
        self.cache.subscribe(self.queue.on_event)
        for extender in config.extenders if extenders else ():
            if not extender.node_cache_capable:  # It is sent whole objects.
                self.cache.keep(NODES, [""])
                if extender.preempt_verb:
                    self.cache.keep(PODS, [""])

    # For the driver

    def step(self) -> bool:
        """Decide one unit, or take one decision further. False if there was nothing to do."""
        self.run_timers()
        if deciding := self._waiting.next_to_resume():  # An extender has answered, or a pause is over.
            self._advance(deciding)
        elif unit := self._next_unit():
            self._begin(unit)
        elif deciding := self._waiting.next_to_resume(is_idle=True):
            self._advance(deciding)
        else:
            return False
        return True

    def _next_unit(self) -> Unit | None:
        """None for a moment after an extender was called, so that a quick one keeps pods in order."""
        if self._waiting.holds_up_others_until is not None:
            return None
        return self._waiting.next_put_off() or self._next_invited() or self.queue.pop()

    def _next_invited(self) -> Unit | None:
        """A job whose turn it is to have room reserved goes first, or others would take that room."""
        while (job := self.line.turns.next_invited()) and not self.queue.has_active_above(job.pod.priority):
            self.line.turns.take(job)
            unit = self.queue.unit_of(job.pod)
            if unit is None or unit.place is Place.GATED:
                self.line.leave(job.gang.ref)
            elif unit.place is not Place.IN_FLIGHT:
                return self.queue.claim(unit)
        return None

    def schedule(self, pod: Pod) -> None:
        """Decide the unit of a queued pod now, out of its turn."""
        self.run_timers()
        if unit := self.queue.unit_of(pod):
            self._begin(self.queue.claim(unit))

    def run_timers(self) -> None:
        now = self.clock.now()
        while (callback := self._timers.peek()) and self._timers.lowest_key() <= now:
            self._timers.discard(callback)
            callback()
        self.queue.flush()

    def next_due(self) -> float | None:
        """When `step` will have something to do even if nothing happens."""
        timer = self._timers.lowest_key() if self._timers.peek() else None
        moments = (timer, self.queue.next_due(), self._waiting.holds_up_others_until)
        return min((moment for moment in moments if moment is not None), default=None)

    def stop(self) -> None:
        """Give up the decisions that wait, and what they hold."""
        self.shared.is_stopping = True
        for deciding in self._waiting.abandon():
            deciding.steps.close()

    def binding_failed(self, placement: Placement, error: StatusError, started: float) -> bool:
        """False if the pod no longer waits."""
        is_victim = placement.pod.uid in self.cache.evicting
        if decision := self.pods.binding_failed(placement, error):
            if not is_victim:  # Its room is now the preemptor's.
                self.gangs.keep_room(decision.refusals[0].pod, placement.node.name)
            self._refuse(placement.unit, decision, started)
        return decision is not None

    # One decision

    def _begin(self, unit: Unit) -> None:
        if not unit.members:
            return  # It was deleted while it was put off.
        if unit.pod.uid in self.cache.assumed:
            # It has left its gang while the gang was being placed. That decision is about to give it back.
            self.queue.requeue(unit, Retry())
            return
        retry, gang = is_retry(unit), self._gather(unit)
        if not unit.members:
            return  # Its pods are now in other units.
        asks = any(extender.is_interested(pod) for extender in self._extenders for pod in unit.pods)
        if asks and self._waiting.put_off(unit, is_retry=retry):
            return
        newcomers = reporting.new_members(unit) if unit.only_grew else None
        steps = self._gang_scheduler.decide(gang, newcomers) if gang else self.pods.decide(unit.pod)
        budget = Budget(self.clock, len(unit.members) if gang else 0)
        self._advance(Deciding(unit, steps, budget, self.clock.now(), retry, gang))

    def _gather(self, unit: Unit) -> Gang | None:
        """Make the unit's pods those that must be decided together. It may be left with none."""
        ref = self.gangs.key_of(unit.pod)
        if ref is None or not self.gangs.is_below_minimum(ref):
            self.queue.dissolve(unit)
            return None
        if not unit.only_grew and not self.queue.gather(unit, ref, self.gangs.waiting(ref)):
            return None
        return self.gangs.short_gang(ref, unit.pods)

    def _advance(self, deciding: Deciding) -> None:
        """Run a decision until it ends or has to wait."""
        reply, self._deciding, self.shared.budget = deciding.reply, deciding, deciding.budget
        self.gangs.deciding = deciding.gang
        deciding.budget.resume()
        try:
            if not deciding.unit.members:  # Deleted, or gathered into its gang's unit.
                deciding.steps.close()
                raise StopIteration
            call = (
                deciding.steps.throw(reply)
                if isinstance(reply, ExtenderError)
                else deciding.steps.send(reply)
            )
        except StopIteration as stop:
            self._deciding = self.gangs.deciding = None
            self._waiting.ended(deciding)
            self._carry_out(deciding, stop.value)
            return
        finally:
            self._deciding = self.gangs.deciding = deciding.reply = None
        if call is not None:
            self._waiting.asks(deciding)
            self._effects.call_extender(call, partial(self._answered, deciding))
        elif not self._waiting.pause(deciding):  # Yielding None asks for a pause.
            deciding.steps.close()

    def _answered(self, deciding: Deciding, reply: object) -> None:
        deciding.reply = reply
        self._waiting.answered(deciding)
        self._effects.has_work()

    def _carry_out(self, deciding: Deciding, decision: Decision | None) -> None:
        unit, seconds = deciding.unit, self.clock.now() - deciding.started
        for refusal in decision.refusals if decision and not decision.lacks_room else ():
            if job := self.line.job_of(refusal.pod):
                self.line.leave(job.gang.ref)
        placed = bool(decision and decision.placements)
        if not (deciding.is_retry and placed):  # Retries that fail share the time with new units.
            self.queue.charge(
                max(deciding.budget.spent, int(seconds * _STEPS_PER_SECOND)), to_retries=deciding.is_retry
            )
        if decision is None:
            self.queue.put_back(unit)
        else:
            self._effects.decided(decision, seconds)
            if placed:
                self._bind(unit, decision.placements, deciding.started)
            else:
                self._refuse(unit, decision, deciding.started)
        # A refusal changes nothing. If its wake-ups skipped the backoff, units could wake each other without
        # end.
        for plugin, pods in deciding.wakes:
            self.queue.wake(plugin, pods, early=placed)

    def _bind(self, unit: Unit, placements: Sequence[Placement], started: float) -> None:
        for placement in placements:
            placement.unit = self.queue.split_off(unit, placement.pod)
            placement.placed_together = len(placements)
            placement.queued = placement.unit.members[placement.pod.uid]
        self.queue.dissolve(unit)  # Members beyond the minimum get their turns one by one.
        for placement in placements:
            self._effects.bind(placement, started)

    def _refuse(self, unit: Unit, decision: Decision, started: float) -> None:
        refusals, retry = self._telling.with_forecast(decision.refusals), decision.retry
        incomplete = decision.gang is not None and refusals[0].reason == INCOMPLETE
        if decision.gang is not None and not refusals[0].is_provisional:
            self._effects.report_gang(decision.gang, refusals[0].message)
        self._effects.report(refusals, started)
        self.queue.wake("", [nominee for refusal in refusals for nominee in refusal.displaced])
        evicts = decision.moves or any(refusal.victims for refusal in refusals)
        if evicts and self.line.turns.holds:  # A nominee may use that reserved room, and so may fit at once.
            self.queue.wake("", unit.pods)
        if evicts or decision.writes:
            # The unit stays in flight meanwhile, so that it starts no second round.
            self._effects.evict_and_write(
                decision, lambda done: self.queue.requeue(unit, retry if done else Retry())
            )
            return
        self.queue.requeue(unit, retry, is_cheap=incomplete)
        if self._effects.keeps_messages_current and (
            others := reporting.of_equal_units(self.queue, unit, decision, self.clock.now())
        ):
            self._effects.report(
                [each for other in others for each in self._telling.with_forecast([other])], started
            )

    # For plugins, through their handles

    def wake(self, plugin: str, pods: Iterable[Pod] | None, *, from_user: bool, after: float = 0) -> None:
        listed = None if pods is None else list(pods)
        if threading.get_ident() != self._thread:
            self._effects.call_soon(partial(self._wake_at, self.clock.now() + after, plugin, listed))
        elif after > 0:
            self._wake_at(self.clock.now() + after, plugin, listed)
        elif self._deciding is not None:
            # What a trial gives back was never really taken, so it is news to nobody.
            if not self.shared.undoing_trial:
                self._deciding.wakes.append((plugin, listed))
        elif from_user:
            # Not at once: the caller may be a hint, in the middle of the queue's own work.
            self._wake_at(self.clock.now(), plugin, listed)
        else:
            self.queue.wake(plugin, listed)

    def _wake_at(self, when: float, plugin: str, pods: list[Pod] | None) -> None:
        self.call_at(when, lambda: self.queue.wake(plugin, pods))

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """A callback that is due already is moved to the new time."""
        self._timers.push(callback, when)
        self._effects.has_work()

    def cancel(self, callback: Callable[[], None]) -> None:
        self._timers.discard(callback)
