"""The line: every job that lacks room. It decides which of them have room reserved.

In each pool that is one job at a time, and none where a pool that shares nodes with it goes first. So two
jobs cannot starve each other. Room is planned during a decision, so the job whose turn has come is *invited*:
the core decides it next, out of its order.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import PENDING_PODS, UNEVEN_SHARES, Event
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.framework import PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.groups import changed_group
from scheduler.gangs.packing import Packer
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.line import run_time_sort
from scheduler.line.backfilled import Backfilled, job_ref
from scheduler.line.endings import Endings
from scheduler.line.forecasts import Forecasts
from scheduler.line.holds import Hold
from scheduler.line.job import Forecast, Job, Pool, Wait, main_need
from scheduler.line.time_limits import TimeLimits
from scheduler.queue.heap import Heap
from scheduler.queue.team_order import TeamOrder
from scheduler.runtime.extender_calls import Resumable
from scheduler.runtime.filtering import admitting
from scheduler.runtime.framework import Framework
from scheduler.teams.teams import Teams

_MOST_HOLDS = 8
_MOST_DOUBLINGS = 4
_OPEN_FOR = 2  # Times the timeout. So reserved room is idle for a third of the time at most.
_AFTER_A_FAILED_PLAN = 0.1  # Seconds for other units, should many jobs in a row turn out never to fit.


class Line:
    def __init__(self, shared: SharedState, frameworks: Mapping[str, Framework]) -> None:
        self._shared = shared
        self._cache = cache = shared.cache
        self._frameworks = frameworks
        self._gangs = shared.get(Gangs)
        self._teams = teams = shared.get(Teams)
        self._limits = limits = shared.get(TimeLimits)
        self._backfilled = shared.get(Backfilled)
        limits.predictors = {
            name: each.predict_run_time for name, each in frameworks.items() if each.steps["runTime"]
        }
        self._by_run_time = any(run_time_sort.NAME in each.plugins for each in frameworks.values())
        self._endings = Endings(shared, teams.sizes, self._planned_end)
        self._probable = (
            Endings(shared, teams.sizes, limits.probably_gone_by) if limits.predictors else self._endings
        )
        self._forecasts = Forecasts(shared, teams, self._probable)
        self._teams_version = teams.version
        self.jobs: dict[Hashable, Job] = {}
        """By `job_ref`."""
        self._pools: dict[Hashable, Pool] = {}
        self._not_due: Heap[Job] = Heap()
        self._holds: dict[Pool, Hold] = {}
        self._invited: list[Job] = []
        self._resting: list[Pool] = []
        self._waits: Bounded[tuple[GroupRef, str], Wait] = Bounded(16_384)
        cache.subscribe(self._on_event)
        cache.reservations.rank_rules.insert(0, self._may_use)
        teams.may_always_go = self._backfilled.must_make_way
        teams.on_renumbering.append(self._start_afresh)

    # What the core tells it

    def follows(self, pod: Pod) -> bool:
        """For a single pod. Any other is refused in kube-scheduler's words alone."""
        args = self._gangs.args.get(pod.scheduler_name)
        return group_of(pod) is None and bool(
            (args and args.hold_for_single_pods)
            or pod.settings.time_limits
            or self._teams.team_of(pod).is_declared
        )

    def lacks_room(self, gang: Gang, make_packer: Callable[[], Packer]) -> Resumable[None]:
        """The job joins the line or stays in it, and room is reserved for it if it is invited."""
        job = self.jobs.get(gang.ref)
        if job is None or job.versions != self._versions() or job.gang.quorum != gang.quorum:
            job = self._join(gang)
        if job.is_invited:
            yield from self._reserve(job, make_packer())

    def leave(self, ref: GroupRef) -> None:
        """The job no longer waits for room."""
        if job := self.jobs.get(ref):
            self._remove(job)
            self._waits.discard(job.gang.identity)

    # What it tells the core

    def next_invited(self) -> Pod | None:
        return self._invited[-1].pod if self._invited else None

    def take_invited(self) -> Job:
        return self._invited.pop()

    def has_hold(self, ref: GroupRef) -> bool:
        return self._cache.reservations.get(Purpose.STARVATION, ref) is not None

    def forecast(self, job: Job) -> Forecast:
        hold = self._holds.get(job.pool)
        # Its reservation goes by time limits, and a prediction may know better.
        is_exact = hold is not None and hold.job is job and self._probable is self._endings
        return self._forecasts.of(job, hold.start if hold and is_exact else None)

    # Joining and leaving

    def _versions(self) -> tuple[int, int]:
        return self._cache.table.nodes_version, self._teams.version

    def _join(self, gang: Gang) -> Job:
        teams, former = self._teams, self.jobs.get(gang.ref)
        pod, amounts, count = main_need(self._shared, teams.sizes, gang)
        if former and former.gang.quorum == gang.quorum and former.versions[1] == teams.version:
            # Only the nodes have changed. It keeps its hold, which would otherwise come and go with each.
            job, job.versions = former, self._versions()
            self._find_nodes(job.pool, pod, job.resource)
            if self._could_fit(job) == job.could_fit:
                return job
        if former:
            self._set_aside(former)
        key = (
            pod.scheduler_name,
            next(iter(amounts)),
            pod.node_selector,
            pod.node_affinity.required,
            pod.tolerations,
        )
        pool = self._pools.get(key) or self._pools.setdefault(
            key, Pool(key, TeamOrder(teams, lambda each: each.pod))
        )
        self._find_nodes(pool, pod, next(iter(amounts)))
        run_time = self._limits.run_time(pod)
        job = self.jobs[gang.ref] = Job(
            gang,
            pod,
            amounts,
            count,
            pool,
            teams.account_of(pod),
            teams.team_of(pod).name,
            run_time,
            self._seniority(gang.priority, gang.group.created, gang.ref, run_time),
            (True, self._frameworks[pod.scheduler_name].sort_key(pod), gang.ref),
            self._wait_of(gang),
            self._versions(),
        )
        job.could_fit, job.told = self._could_fit(job), former.told if former else None
        pool.size += 1
        if job.could_fit:
            pool.add(job)
            self._wait_until_due(job)
        return job

    def _seniority(
        self, priority: int, created: float, ref: GroupRef, run_time: float
    ) -> tuple[int, float, str]:
        delay = run_time_sort.seniority_delay(run_time) if self._by_run_time else 0
        return -priority, created + delay, str(ref)

    def _find_nodes(self, pool: Pool, pod: Pod, resource: str) -> None:
        table = self._cache.table
        if pool.nodes_version != table.nodes_version:
            rows = admitting(self._frameworks[pod.scheduler_name], pod, table.all()).indices
            pool.rows, pool.nodes_version = (
                rows[self._teams.sizes.on_nodes(resource)[0][rows] > 0],
                table.nodes_version,
            )

    def _could_fit(self, job: Job) -> bool:
        """If its nodes were empty.

        Claims may be shared, so arithmetic cannot rule out a job that has some.
        """
        need = job.need(self._shared)
        if job.pod.resource_claims or not len(need.rows):
            return bool(len(need.rows))
        offered = (
            self._teams.sizes.on_nodes(name)[0][need.rows] / float(each)
            for name, each in need.amounts.items()
        )
        copies = np.floor(np.min(list(offered), axis=0))
        return bool(
            (copies.sum() if need.domains is None else np.bincount(need.domains, copies).max()) >= need.pods
        )

    def _wait_of(self, gang: Gang) -> Wait:
        args, now = self._gangs.args.get(gang.waiting[0].scheduler_name), self._shared.clock.now()
        if args is None or not args.hold_after_seconds or (gang.is_one_pod and not args.hold_for_single_pods):
            return Wait(math.inf)
        wait = self._waits.get(gang.identity) or Wait(now + args.hold_after_seconds)
        if gang.placed and not wait.timeouts:  # A broken gang wastes room, and need not wait.
            wait.due = now
        return wait

    def _set_aside(self, job: Job) -> None:
        """It has changed, and joins again with its next refusal."""
        self._waits.put(job.gang.identity, job.wait)
        self._remove(job)

    def _remove(self, job: Job) -> None:
        pool = job.pool
        del self.jobs[job.gang.ref]
        self._not_due.discard(job)
        pool.due.discard(job)
        if job.could_fit:
            pool.remove(job)
        pool.size -= 1
        if not pool.size:
            del self._pools[pool.key]
        if job.is_invited or ((hold := self._holds.get(pool)) and hold.job is job):
            self._uninvite(job)
            self._release(job)
            self._review_at(self._shared.clock.now())

    def _start_afresh(self) -> None:
        for job in list(self.jobs.values()):
            self._set_aside(job)

    # Whose turn it is

    def _wait_until_due(self, job: Job) -> None:
        job.pool.due.discard(job)
        if job.wait.due < math.inf:
            self._not_due.push(job, job.wait.due)
            if self._not_due.peek() is job:
                self._shared.waker.call_at(job.wait.due, self._on_due)

    def _on_due(self) -> None:
        now = self._shared.clock.now()
        while (job := self._not_due.peek()) and job.wait.due <= now:
            self._not_due.discard(job)
            job.pool.due.push(job, (True, job.seniority))
            self._review_at(now)
        if job:  # Not for each of thousands of jobs that came at once.
            self._shared.waker.call_at(max(job.wait.due, now + (len(self._not_due) > 100)), self._on_due)

    def _review_at(self, moment: float) -> None:
        self._shared.waker.call_at(moment, self._review)

    def _review(self) -> None:
        for job in list(self._invited):
            self._uninvite(job)
        firsts = list(filter(None, map(self._first_in, self._pools.values())))
        taken = np.zeros(self._cache.table.size, np.bool_)
        for job in heapq.nsmallest(_MOST_HOLDS, firsts, key=self._rank) if len(firsts) > 1 else firsts:
            if not taken[job.pool.rows].any():
                taken[job.pool.rows] = True
                if not self.has_hold(job.gang.ref):
                    self._invite(job)

    def _first_in(self, pool: Pool) -> Job | None:
        first, hold = pool.due.peek(), self._holds.get(pool)
        if hold is not None and first is not None and first.team != hold.job.team:
            return min(hold.job, first, key=self._rank)
        is_resting = (
            first is not None and first.gang.is_one_pod and pool.rests_until > self._shared.clock.now()
        )
        return (hold.job if hold else None) if is_resting else first

    def _rank(self, job: Job) -> tuple[int, bool, float, str]:
        """Between teams. It changes seldom, so that a reservation does not pass back and forth."""
        teams = self._teams
        has_its_share = teams.is_counting and not teams.is_below_share(job.account)
        return -teams.holding_priority(job.pod), has_its_share, *job.seniority[1:]

    def _invite(self, job: Job) -> None:
        if job not in self._invited:
            job.is_invited = True
            self._invited.insert(0, job)

    def _uninvite(self, job: Job) -> None:
        job.is_invited = False
        if job in self._invited:
            self._invited.remove(job)

    # Holds

    def _reserve(self, job: Job, packer: Packer) -> Resumable[None]:
        args, hold = self._gangs.args[job.pod.scheduler_name], self._holds.get(job.pool)
        timeouts = max(job.wait.timeouts, job.pool.timeouts if job.gang.is_one_pod else 0)
        timeout = args.hold_timeout_seconds * 2 ** min(timeouts, _MOST_DOUBLINGS)
        if hold is None or hold.job is not job:
            hold = Hold(self._shared, self._endings, job, timeout, self._invite, self._time_out)
        could_fit = yield from hold.plan(packer)
        if not job.is_invited:  # Planning has paused, and its turn is over.
            return
        self._uninvite(job)
        if not could_fit:
            self._put_off(job, timeout)
            self._review_at(self._shared.clock.now() + _AFTER_A_FAILED_PLAN)
            return
        rivals = [
            each.job for each in self._holds.values() if each is not hold and self._compete(each.job, job)
        ]
        hold.publish()  # First, so that the rivals' room is not offered to others in between.
        for rival in rivals:
            self._release(rival)
        self._holds[job.pool] = hold
        self._reorder(job, is_first=True)

    @staticmethod
    def _compete(one: Job, other: Job) -> bool:
        return one.pool is other.pool or bool(np.isin(one.pool.rows, other.pool.rows).any())

    def _release(self, job: Job) -> None:
        hold = self._holds.get(job.pool)
        if hold is not None and hold.job is job:
            del self._holds[job.pool]
            if self.jobs.get(job.gang.ref) is job:
                self._reorder(job, is_first=False)
            hold.release()

    @staticmethod
    def _reorder(job: Job, *, is_first: bool) -> None:
        job.pool.remove(job)
        job.order = not is_first, *job.order[1:]
        job.pool.add(job)

    def _time_out(self, job: Job, timeout: float) -> None:
        self._put_off(job, timeout)
        if job.gang.is_one_pod:
            job.pool.rests_until, job.pool.timeouts = job.wait.due, job.pool.timeouts + 1
            self._resting += [] if job.pool in self._resting else [job.pool]
        self._review_at(self._shared.clock.now())

    def _put_off(self, job: Job, timeout: float) -> None:
        job.wait.due, job.wait.timeouts = (
            self._shared.clock.now() + _OPEN_FOR * timeout,
            job.wait.timeouts + 1,
        )
        self._uninvite(job)
        self._release(job)
        self._wait_until_due(job)

    def _may_use(self, pod: Pod, reservation: Reservation) -> bool:
        if reservation.purpose is not Purpose.STARVATION:
            return False
        if reservation.start is not None and self._limits.gone_by(pod) <= reservation.start:
            return True
        return self._ranks_ahead(pod, reservation)

    def _ranks_ahead(self, pod: Pod, reservation: Reservation) -> bool:
        ref = job_ref(pod)
        if ref == reservation.owner or pod.uid in self._cache.nominations:
            return True
        job, owner = self.jobs.get(ref), self.jobs.get(reservation.owner)
        if owner is None or (job is not None and job.is_invited):
            return True
        if job is not None:
            return job.team == owner.team and job.wait.due < math.inf and job.seniority < owner.seniority
        group = self._gangs.members.group(ref)
        if group is None or self._teams.team_of(pod).name != owner.team:
            return False
        return bool(
            self._seniority(pod.priority, group.created, ref, self._limits.run_time(pod)) < owner.seniority
        )

    def _planned_end(self, pod: Pod) -> float:
        """A pod that was backfilled can be evicted, so it is never overdue."""
        end = self._limits.gone_by(pod)
        return max(end, self._shared.clock.now()) if pod in self._backfilled else end

    # Keeping up

    def _on_event(self, event: Event) -> None:
        resource, action, old, _ = event
        if resource is PODS or resource is PENDING_PODS:
            if action and (self.jobs or old):
                self._on_pod(event)
        elif resource is UNEVEN_SHARES:
            self._review_at(self._shared.clock.now())
        else:
            self._on_other(event)
        for hold in (
            [each for each in self._holds.values() if each.is_voided_by(event)] if self._holds else ()
        ):
            self._release(hold.job)
            self._review_at(self._shared.clock.now())

    def _on_pod(self, event: Event) -> None:
        resource, _, old, new = event
        if resource is PODS:
            if old is None:
                self._on_placed(new)
            elif new is None:
                self._backfilled.drop(old.uid)
                self._end_rests()
            for hold in list(self._holds.values()):
                hold.on_pod(event)
        if old is not None and (job := self.jobs.get(job_ref(old))) and self._changes(job, event):
            self._set_aside(job)
            self._shared.waker.wake("", [new or old, *job.gang.waiting[:2]], from_user=False)

    def _changes(self, job: Job, event: Event) -> bool:
        resource, _, old, new = event
        if resource is PENDING_PODS:
            return True
        # A member's nomination or assumption that ends looks like a deletion.
        is_gone = (new is None and not self._cache.waiting(old)) or (new is not None and new.terminating)
        return is_gone or (new is not None and group_of(old) != group_of(new))

    def _on_placed(self, pod: Pod) -> None:
        if pod.uid in self._cache.assumed:
            for reservation in self._cache.table.infos[pod.node_name].reservations:
                owner = self.jobs.get(reservation.owner)
                if owner and reservation.start is not None and self._is_backfilled(pod, reservation):
                    self._backfilled.add(pod, owner.gang.ref, owner.pod)
        if group_of(pod) is None:
            self.leave(ref := job_ref(pod))
            self._backfilled.drop_those_of(ref)

    def _is_backfilled(self, pod: Pod, reservation: Reservation) -> bool:
        """Whether it is only for its time limit that the pod was let in."""
        rules = [self._ranks_ahead, *self._cache.reservations.rank_rules[1:]]
        info = self._cache.table.infos[pod.node_name]
        assert info.node is not None
        is_beside = not pod.resource_claims and all(
            info.requested.get(name, 0) + amount <= info.node.allocatable.get(name, 0)
            for name, amount in info.reservations[reservation].amounts.items()
        )
        return not (
            is_beside or pod.priority > reservation.priority or any(rule(pod, reservation) for rule in rules)
        )

    def _end_rests(self) -> None:
        while self._resting:
            pool = self._resting.pop()
            pool.rests_until, pool.timeouts = 0.0, 0
            self._review_at(self._shared.clock.now())

    def _on_other(self, event: Event) -> None:
        ref = changed_group(event)
        if ref and (job := self.jobs.get(ref)) and not job.gang.is_of(self._gangs.members.group(ref)):
            self._set_aside(job)  # Gangs wakes it.
        pods = self._teams.owners.pods_affected_by(event)
        if self._teams.version != self._teams_version or any(pod.node_name for pod in pods):
            self._teams_version = self._teams.version
            self._endings.forget()
            self._probable.forget()
            for hold in self._holds.values():
                hold.improve_soon()
        if waiting := [pod for pod in pods if not pod.node_name]:
            for job in dict.fromkeys(filter(None, map(self.jobs.get, map(job_ref, waiting)))):
                self._set_aside(job)
            self._shared.waker.wake("", waiting, from_user=False)
