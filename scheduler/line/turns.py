"""Whose turn it is to have room reserved.

In each pool that is one job at a time, and none where a pool that shares nodes with it goes first. So two
jobs cannot starve each other. Room is planned during a decision, so the job whose turn has come is *invited*:
the core decides it next, out of its order.
"""

import heapq
import math
from collections.abc import Collection, Mapping

import numpy as np

from scheduler.cache.events import UNEVEN_SHARES, Event
from scheduler.framework import PODS
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.packing import Packer
from scheduler.line.endings import Endings
from scheduler.line.holds import Hold
from scheduler.line.job import Job, Pool
from scheduler.queue.heap import Heap
from scheduler.runtime.extender_calls import Resumable
from scheduler.teams.teams import Teams

_MOST_HOLDS = 8
_MOST_DOUBLINGS = 4
_OPEN_FOR = 2  # Times the timeout. So reserved room is idle for a third of the time at most.
_AFTER_A_FAILED_PLAN = 0.1  # Seconds for other units, should many jobs in a row turn out never to fit.
_MANY = 100  # With more jobs than this still to come due, they are looked at once a second.


class Turns:
    def __init__(self, shared: SharedState, endings: Endings, pools: Collection[Pool]) -> None:
        self._shared = shared
        self._clock = shared.clock
        self._teams = shared.get(Teams)
        self._endings = endings
        self._pools = pools
        self._not_due: Heap[Job] = Heap()
        self._holds: dict[Pool, Hold] = {}
        self._resting: dict[Pool, None] = {}
        self._invited: dict[Job, bool] = {}
        """In order, each with whether the core has yet to take it."""

    @property
    def holds(self) -> Mapping[Pool, Hold]:
        return self._holds

    def hold_of(self, job: Job) -> Hold | None:
        hold = self._holds.get(job.pool)
        return hold if hold is not None and hold.job is job else None

    def is_invited(self, job: Job) -> bool:
        """Whether its next refusal is to reserve room."""
        return job in self._invited

    def next_invited(self) -> Job | None:
        return next((job for job, is_new in self._invited.items() if is_new), None) if self._invited else None

    def take(self, job: Job) -> None:
        self._invited[job] = False

    # Waiting for a turn

    def add(self, job: Job) -> None:
        if job.wait.due < math.inf:
            self._not_due.push(job, job.wait.due)
            if self._not_due.peek() is job or job.wait.due <= self._clock.now():
                self._shared.waker.call_at(job.wait.due, self._on_due)

    def remove(self, job: Job) -> None:
        self._not_due.discard(job)
        job.pool.due.discard(job)
        if self._invited.pop(job, None) is not None or self.hold_of(job):
            self._release(job)
            self._review_in(0)

    def _on_due(self) -> None:
        now = self._clock.now()
        while (job := self._not_due.peek()) and job.wait.due <= now:
            self._not_due.discard(job)
            job.pool.due.push(job, (True, job.seniority))
            self._review_in(0)
        if job:
            self._shared.waker.call_at(max(job.wait.due, now + (len(self._not_due) > _MANY)), self._on_due)

    def _review_in(self, seconds: float) -> None:
        self._shared.waker.call_at(self._clock.now() + seconds, self._review)

    def _review(self) -> None:
        before, self._invited = self._invited, {}
        firsts = list(filter(None, map(self._first_in, self._pools)))
        taken = np.zeros(self._shared.cache.table.size, np.bool_)
        for job in heapq.nsmallest(_MOST_HOLDS, firsts, key=self._rank) if len(firsts) > 1 else firsts:
            if not taken[job.pool.rows].any():
                taken[job.pool.rows] = True
                if job in before or not self.hold_of(job):
                    self._invited[job] = before.get(job, True)

    def _first_in(self, pool: Pool) -> Job | None:
        first, hold = pool.due.peek(), self._holds.get(pool)
        if first is None:
            return None
        if hold is not None and first.team != hold.job.team:
            return min(hold.job, first, key=self._rank)
        if first.gang.is_one_pod and pool.rests_until > self._clock.now():
            return hold.job if hold else None
        return first

    def _rank(self, job: Job) -> tuple[int, bool, float, str]:
        """Between teams. It changes seldom, so that a reservation does not pass back and forth."""
        teams = self._teams
        has_its_share = teams.is_counting and not teams.is_below_share(job.account)
        return -teams.holding_priority(job.pod), has_its_share, *job.seniority[1:]

    # Having it

    def reserve(self, job: Job, packer: Packer) -> Resumable[None]:
        """For a job that is invited."""
        args = self._shared.get(Gangs).args[job.pod.scheduler_name]
        timeouts = max(job.wait.timeouts, job.pool.timeouts if job.gang.is_one_pod else 0)
        timeout = args.hold_timeout_seconds * 2 ** min(timeouts, _MOST_DOUBLINGS)
        hold = self.hold_of(job) or Hold(
            self._shared, self._endings, job, timeout, self.invite, self._time_out
        )
        could_fit = yield from hold.plan(packer)
        if self._invited.pop(job, None) is None:  # Planning has paused, and its turn is over.
            return
        if not could_fit:
            self._put_off(job, timeout)
            self._review_in(_AFTER_A_FAILED_PLAN)
            return
        rivals = [each.job for each in self._holds.values() if each is not hold and _compete(each.job, job)]
        hold.publish()  # First, so that the rivals' room is not offered to others in between.
        for rival in rivals:
            self._release(rival)
        self._holds[job.pool] = hold
        job.pool.move(job, to_the_front=True)

    def invite(self, job: Job) -> None:
        self._invited[job] = True

    def _release(self, job: Job) -> None:
        if hold := self.hold_of(job):
            del self._holds[job.pool]
            job.pool.move(job, to_the_front=False)
            hold.release()

    def _time_out(self, job: Job, timeout: float) -> None:
        self._put_off(job, timeout)
        if job.gang.is_one_pod:
            job.pool.rests_until, job.pool.timeouts = job.wait.due, job.pool.timeouts + 1
            self._resting[job.pool] = None
        self._review_in(0)

    def _put_off(self, job: Job, timeout: float) -> None:
        job.wait.due = self._clock.now() + _OPEN_FOR * timeout
        job.wait.timeouts += 1
        self.remove(job)
        self.add(job)

    def on_event(self, event: Event) -> None:
        is_departure = event.resource is PODS and event.new is None
        if event.resource is UNEVEN_SHARES or (is_departure and self._resting):
            self._review_in(0)
        while is_departure and self._resting:
            pool, _ = self._resting.popitem()
            pool.rests_until, pool.timeouts = 0.0, 0
        for hold in list(self._holds.values()):
            if hold.is_voided_by(event):
                self._release(hold.job)
                self._review_in(0)
            elif event.resource is PODS and self.hold_of(hold.job):
                hold.on_pod(event)


def _compete(one: Job, other: Job) -> bool:
    return one.pool is other.pool or bool(np.isin(one.pool.rows, other.pool.rows).any())
