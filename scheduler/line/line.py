"""The line: every job that lacks room, from its first refusal until it is placed, changed or deleted."""

import math
from collections.abc import Callable, Hashable, Mapping

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.framework import NODES, PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang, ref_of_one
from scheduler.gangs.gangs import Gangs
from scheduler.gangs.groups import changed_group
from scheduler.gangs.packing import Packer
from scheduler.gangs.podgroups import GroupRef, group_of
from scheduler.line import run_time_sort
from scheduler.line.backfilled import Backfilled, job_refs
from scheduler.line.endings import Endings
from scheduler.line.forecasts import Forecasts
from scheduler.line.job import Forecast, Job, Pool, Wait, fits_empty_nodes, main_need
from scheduler.line.time_limits import TimeLimits
from scheduler.line.turns import Turns
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.queue.team_order import TeamOrder
from scheduler.runtime.extender_calls import Resumable
from scheduler.runtime.filtering import admitting
from scheduler.runtime.framework import Framework
from scheduler.teams.teams import Teams

_OFFER_ROOM = (NODES, RESOURCE_SLICES, DEVICE_CLASSES)
_NODES_SETTLE = 1.0  # Seconds for which changes to the nodes are gathered.


class Line:
    def __init__(self, shared: SharedState, frameworks: Mapping[str, Framework]) -> None:
        self._shared = shared
        self._cache = cache = shared.cache
        self._frameworks = frameworks
        self._gangs = shared.get(Gangs)
        self._teams = teams = shared.get(Teams)
        self._limits = limits = shared.get(TimeLimits)
        self._backfilled = shared.get(Backfilled)
        limits.predictors = {name: each for name, each in frameworks.items() if each.steps["runTime"]}
        self._by_run_time = any(run_time_sort.NAME in each.plugins for each in frameworks.values())
        self._endings = self._probable_endings = Endings(shared, teams.sizes, self._backfilled.gone_by)
        if limits.predictors:
            self._probable_endings = Endings(shared, teams.sizes, limits.probably_gone_by)
        self._forecasts = Forecasts(shared, teams, self._probable_endings)
        self._teams_version = teams.version
        self._devices_version = 0
        self._nodes_have_changed = False
        self.jobs: dict[Hashable, Job] = {}
        """By one of their `job_refs`."""
        self._pools: dict[Hashable, Pool] = {}
        self.turns = Turns(shared, self._endings, self._pools.values())
        self._waits: Bounded[tuple[GroupRef, str], Wait] = Bounded(16_384)
        cache.subscribe(self._on_event)
        cache.reservations.rank_rules.insert(0, self._may_use)
        teams.may_always_go = self._backfilled.must_make_way
        teams.on_renumbering.append(self._start_afresh)

    # For the core

    def follows(self, pod: Pod) -> bool:
        """For a single pod. Any other is refused in kube-scheduler's words alone."""
        if (ref := group_of(pod)) and (group := self._gangs.members.group(ref)):
            return not group.rules.topology.is_binding  # A gang of one would know nothing of its domain.
        args = self._gangs.args.get(pod.scheduler_name)
        has_limit = any(each.time_limits for each in self._teams.owners.settings_of(pod))
        return bool(args and args.hold_for_single_pods) or has_limit or self._teams.team_of(pod).is_declared

    def lacks_room(self, gang: Gang, make_packer: Callable[[], Packer]) -> Resumable[None]:
        """The job joins the line or stays in it, and room is reserved for it if it is invited."""
        if (job := self.jobs.get(gang.ref)) and job.gang.group.rules.topology != gang.group.rules.topology:
            self._set_aside(job)  # Its pods or the network have changed it, which no PodGroup's event tells.
        job = self.jobs.get(gang.ref)
        if job is None or not self._is_current(job, gang):
            kept_out_by = self._holds_against(gang.waiting[0])
            job = self._join(gang)
            if self._holds_against(gang.waiting[0]) < kept_out_by:  # Its place in line ranks it ahead.
                self._shared.waker.wake("", gang.waiting[:1], from_user=False)
        elif self._nodes_have_changed:
            self._fit_to_nodes(job, {})
        if self.turns.is_invited(job):
            yield from self.turns.reserve(job, make_packer())

    def leave(self, ref: GroupRef) -> None:
        """The job no longer waits for room."""
        if job := self.jobs.get(ref):
            self._remove(job)
            self._waits.discard(job.gang.identity)

    def job_of(self, pod: Pod) -> Job | None:
        return next(filter(None, map(self.jobs.get, job_refs(pod))), None) if self.jobs else None

    def has_hold(self, ref: GroupRef) -> bool:
        return self._cache.reservations.get(Purpose.STARVATION, ref) is not None

    def forecast(self, job: Job) -> Forecast:
        self._find_nodes(job.pool, job.pod, job.resource)
        # A reservation goes by time limits, and a prediction may know better.
        hold = None if self._limits.predictors else self.turns.hold_of(job)
        return self._forecasts.of(job, hold.start if hold else None)

    # Joining and leaving

    def _is_current(self, job: Job, gang: Gang) -> bool:
        if job.has_changed or job.teams_version != self._teams.version:
            return False
        return (job.gang.quorum, len(job.gang.waiting)) == (gang.quorum, len(gang.waiting))

    def _join(self, gang: Gang) -> Job:
        if former := self.jobs.get(gang.ref):
            self._set_aside(former)
        for other in {ref for pod in gang.waiting for ref in job_refs(pod)} - {gang.ref}:
            self.leave(other)
        teams, (pod, amounts, count) = self._teams, main_need(self._shared, self._teams.sizes, gang)
        resource, amount = next(iter(amounts.items()))
        pool, run_time, delay = self._pool_of(pod, resource), self._limits.run_time(pod), 0.0
        if self._by_run_time:
            delay = run_time_sort.seniority_delay(run_time, fills_a_node=amount * count >= pool.largest_node)
        job = self.jobs[gang.ref] = Job(
            gang=gang,
            pod=pod,
            amounts=amounts,
            count=count,
            pool=pool,
            account=teams.account_of(pod),
            team=teams.team_of(pod).name,
            run_time=run_time,
            seniority=(-gang.priority, gang.group.created + delay, str(gang.ref)),
            order=(True, self._frameworks[pod.scheduler_name].sort_key(pod), gang.ref),
            wait=self._wait_of(gang),
            teams_version=teams.version,
            told=former.told if former else None,
        )
        job.could_fit = fits_empty_nodes(self._shared, teams.sizes, job)
        pool.size += 1
        if job.could_fit:
            pool.add(job)
            self.turns.add(job)
        return job

    def _pool_of(self, pod: Pod, resource: str) -> Pool:
        key = pod.scheduler_name, resource, pod.node_selector, pod.node_affinity.required, pod.tolerations
        if key not in self._pools:
            self._pools[key] = Pool(key, TeamOrder(self._teams, lambda job: job.pod))
        self._find_nodes(self._pools[key], pod, resource)
        return self._pools[key]

    def _find_nodes(self, pool: Pool, pod: Pod, resource: str) -> None:
        table = self._cache.table
        if pool.nodes_version != (version := (table.nodes_version, self._devices_version)):
            rows = admitting(self._frameworks[pod.scheduler_name], pod, table.all()).indices
            offered = self._teams.sizes.on_nodes(resource)[0][rows]
            pool.rows, pool.largest_node = rows[offered > 0], int(offered.max(initial=0))
            pool.nodes_version = version

    def _fit_to_nodes(self, job: Job, known: dict[Hashable, bool]) -> None:
        """A change to the nodes seldom matters, and must not cost the job its reservation."""
        if (could_fit := known.get(job.size)) is None:
            self._find_nodes(job.pool, job.pod, job.resource)
            could_fit = known[job.size] = fits_empty_nodes(self._shared, self._teams.sizes, job)
        if could_fit and not job.could_fit:
            job.pool.add(job)
            self.turns.add(job)
        elif job.could_fit and not could_fit:
            self.turns.remove(job)
            job.pool.remove(job)
        job.could_fit = could_fit

    def _follow_nodes(self) -> None:
        """Most jobs are not tried again: the new node is full, or an equal job's refusal speaks for them."""
        self._nodes_have_changed, known = False, dict[Hashable, bool]()
        for job in list(self.jobs.values()):
            self._fit_to_nodes(job, known)
        for hold in self.turns.holds.values():
            hold.improve_soon()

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

    def _on_edit(self, job: Job) -> None:
        """One that has room reserved is decided next and keeps it until then, or others would take it."""
        if self.turns.hold_of(job):
            job.has_changed = True
            self.turns.invite(job)
        else:
            self._set_aside(job)

    def _remove(self, job: Job) -> None:
        pool = job.pool
        del self.jobs[job.gang.ref]
        if job.could_fit:
            self.turns.remove(job)
            pool.remove(job)
        pool.size -= 1
        if not pool.size:
            del self._pools[pool.key]

    def _start_afresh(self) -> None:
        for job in list(self.jobs.values()):
            self._set_aside(job)

    # Who may use reserved room

    def _may_use(self, pod: Pod, reservation: Reservation) -> bool:
        if reservation.purpose is not Purpose.STARVATION:
            return False
        return self._may_backfill(pod, reservation) or self._ranks_ahead(pod, reservation)

    def _holds_against(self, pod: Pod) -> set[Reservation]:
        reservations = self._cache.reservations
        held = (reservations.get(Purpose.STARVATION, hold.job.gang.ref) for hold in self.turns.holds.values())
        return {each for each in held if each and reservations.keeps_out(each, pod)}

    def _may_backfill(self, pod: Pod, reservation: Reservation) -> bool:
        """Most pods end long before their limits, so backfill does delay the owner, and its team."""
        if reservation.start is None or self._limits.gone_by(pod) > reservation.start:
            return False
        owner, teams = self.jobs.get(reservation.owner), self._teams
        is_behind = owner is not None and teams.is_behind(owner.account, owner.resource)
        return not (owner and is_behind and teams.is_ahead(teams.account_of(pod), owner.resource))

    def _ranks_ahead(self, pod: Pod, reservation: Reservation) -> bool:
        """A pod that has evicted others must get their room, or they would have gone for nothing."""
        job, owner = self.job_of(pod), self.jobs.get(reservation.owner)
        if owner is None or job is owner or pod.uid in self._cache.nominations:
            return True
        if job is not None and self.turns.is_invited(job):
            return True
        ref, deciding = group_of(pod), self._gangs.deciding
        if deciding is not None and deciding.was_nominated and deciding.ref == ref:
            return True
        group = self._gangs.members.group(ref) if ref else None
        if group is None or self._teams.team_of(pod).name != owner.team:
            return False
        if job is not None:
            return job.seniority < owner.seniority
        return not self._by_run_time and (-pod.priority, group.created, str(ref)) < owner.seniority

    def _is_backfilled(self, pod: Pod, reservation: Reservation) -> bool:
        """Whether it is only for its time limit that the pod has been let in."""
        rules = [self._ranks_ahead, *self._cache.reservations.rank_rules[1:]]
        info = self._cache.table.infos[pod.node_name]
        offered, kept = info.node.allocatable if info.node else {}, info.reservations[reservation].amounts
        fits_beside = all(info.requested.get(name, 0) + n <= offered.get(name, 0) for name, n in kept.items())
        if (fits_beside and not pod.resource_claims) or pod.priority > reservation.priority:
            return False
        return not any(rule(pod, reservation) for rule in rules)

    # Keeping up

    def _on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is not PODS and resource is not PENDING_PODS:
            self._on_other(event)
        elif not action:
            return
        elif old is not None:
            self._on_pod(event)
        elif resource is PODS:
            self._on_placed(new)
        if self.jobs:
            self.turns.on_event(event)

    def _on_placed(self, pod: Pod) -> None:
        if not self.jobs and not self._backfilled:
            return
        for each in (
            self._cache.table.infos[pod.node_name].reservations if pod.uid in self._cache.assumed else ()
        ):
            owner = self.jobs.get(each.owner)
            if owner and each.start is not None and self._is_backfilled(pod, each):
                self._backfilled.add(pod, owner.gang.ref, owner.pod)
        self._backfilled.drop_those_of(pod)
        self.leave(ref_of_one(pod))

    def _on_pod(self, event: Event) -> None:
        resource, _, old, new = event
        if resource is PODS and new is None:
            self._backfilled.drop(old.uid)
        elif resource is PODS:
            self._backfilled.check_again(new)
        job = self.job_of(old)
        if job is None:
            return
        # A member's nomination or assumption that ends looks like a deletion.
        has_left = new.terminating or group_of(old) != group_of(new) if new else not self._cache.waiting(old)
        if resource is PENDING_PODS or has_left:
            (self._on_edit if new and not has_left else self._set_aside)(job)
            self._shared.waker.wake("", [new or old, *job.gang.waiting[:2]], from_user=False)

    def _on_other(self, event: Event) -> None:
        self._devices_version += event.resource in (RESOURCE_SLICES, DEVICE_CLASSES)
        if self.jobs and not self._nodes_have_changed and event.resource in _OFFER_ROOM:
            self._nodes_have_changed = True
            self._shared.waker.call_at(self._shared.clock.now() + _NODES_SETTLE, self._follow_nodes)
        ref = changed_group(event)
        if ref and (job := self.jobs.get(ref)) and not job.gang.is_of(self._gangs.members.group(ref)):
            self._set_aside(job)  # Gangs wakes it.
        pods = self._teams.owners.pods_affected_by(event)
        if self._teams.version != self._teams_version:
            self._teams_version = self._teams.version
            self._endings.forget()
            self._probable_endings.forget()
        elif not pods:
            return
        for pod in pods:
            if pod.node_name:
                self._cache.table.touch(self._cache.table.infos[pod.node_name])
            elif job := self.job_of(pod):
                self._on_edit(job)
        for hold in self.turns.holds.values():
            hold.improve_soon()
        self._shared.waker.wake("", [pod for pod in pods if not pod.node_name], from_user=False)
