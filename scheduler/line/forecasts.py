"""A waiting job's place in line and its expected start, and the sentence that tells them.

The work that is ahead of the job is taken to fill room as soon as that comes free. The job starts once that
work is done, and no sooner than its own pods fit. This takes a few array operations however long the line is.
"""

import math
from collections.abc import Hashable

import numpy as np

from scheduler.cache.bounded import Bounded
from scheduler.cache.nodes import Nodes
from scheduler.framework import Pod
from scheduler.framework.hints import Floats
from scheduler.framework.shared_state import SharedState
from scheduler.line import wording
from scheduler.line.endings import Endings
from scheduler.line.job import Ahead, Forecast, Job
from scheduler.model.pod import is_daemon
from scheduler.teams.teams import Teams

_NODES_PER_CHANGE = 50  # What is worked out for all nodes is kept through one change for every so many.
_KEPT_SECONDS = 5.0


def differs_materially(old: Forecast, new: Forecast, now: float) -> bool:
    """Each new message is a write to the API server for every member."""
    if abs(new.place - old.place) > old.place // 5:
        return True
    if old.start is None or new.start is None:
        return old.start != new.start or old.sentence.partition(". ")[2] != new.sentence.partition(". ")[2]
    return abs(new.start - old.start) > max(60, (old.start - now) / 10)


class Forecasts:
    def __init__(self, shared: SharedState, teams: Teams, endings: Endings) -> None:
        self._shared = shared
        self._table = shared.cache.table
        self._teams = teams
        self._endings = endings
        self._openings: Bounded[Hashable, float] = Bounded(256)
        self._curves: Bounded[Hashable, tuple[Floats, Floats]] = Bounded(16)
        self._blockers: Bounded[Hashable, list[Pod]] = Bounded(256)
        self._as_of = -1, -1, 0.0

    def of(self, job: Job, reserved_from: float | None) -> Forecast:
        if not job.could_fit:
            return Forecast(0, None, wording.NEVER_FITS)
        self._forget_if_stale()
        ahead = job.pool.ahead_of(job)
        start = self._start(job, ahead) if reserved_from is None else reserved_from
        sentence = wording.sentences(ahead.jobs + 1, job.team, job.resource, start)
        return Forecast(ahead.jobs + 1, None if isinstance(start, str) else start, sentence)

    def _forget_if_stale(self) -> None:
        table, now = self._table, self._shared.clock.now()
        version, nodes_version, time = self._as_of
        if (
            table.version - version > table.size // _NODES_PER_CHANGE
            or table.nodes_version != nodes_version
            or now - time > _KEPT_SECONDS
        ):
            self._as_of = table.version, table.nodes_version, now
            for each in (self._openings, self._curves, self._blockers):
                each.clear()

    def _start(self, job: Job, ahead: Ahead) -> float | str:
        """Or why it is unknown."""
        key = (
            job.pool.key,
            *job.amounts.items(),
            job.count,
            job.gang.group.rules.topology.required,
            job.gang.home,
        )
        if (fits_at := self._openings.get(key)) is None:
            opening = self._endings.earliest(job.need(self._shared))
            fits_at = self._openings.put(key, opening.time if opening else math.inf)
        turn = self._after(job, ahead) if fits_at < math.inf and ahead.jobs else 0.0
        if turn == math.inf and ahead.for_ever:
            return "a job ahead of it has no time limit"
        start = max(fits_at, turn)
        if start == math.inf:
            return self._blame(job, key)
        return start if start > self._shared.clock.now() else "it waits for more than free room"

    def _after(self, job: Job, ahead: Ahead) -> float:
        """When the work ahead has been done, and the room for this job is free beside what never ends."""
        now, pool = self._shared.clock.now(), job.pool
        curve = self._curves.get(pool.key) or self._curves.put(
            pool.key, self._endings.free_over_time(job.resource, pool.rows)
        )
        times, free = np.maximum(curve[0], now), np.maximum(curve[1] - ahead.for_ever, 0)
        if free[-1] < job.amount:
            return math.inf
        # Other teams' work goes on beside this team's, in proportion to their shares, while it lasts.
        work = min(ahead.work / self._part_of_cluster(job), ahead.work + ahead.of_other_teams)
        done = np.concatenate(((0,), (free[:-1] * np.diff(times)).cumsum()))
        step = max(int(done.searchsorted(work, "right")) - 1, int(free.searchsorted(job.amount)))
        return float(times[step] + max(work - done[step], 0) / free[step])

    def _part_of_cluster(self, job: Job) -> float:
        share = self._teams.recent_shares().get(job.resource) if self._teams.is_counting else None
        if share is None or not share.capacity:
            return 1.0
        return max(float(share.amount[self._teams.team_of(job.pod).row] / share.capacity), 1e-6)

    def _blame(self, job: Job, key: Hashable) -> str:
        if (blockers := self._blockers.get(key)) is None:
            blockers = self._blockers.put(key, self._in_the_way(job))
        if not blockers:
            return "pods that have no time limit are in its way"
        own = next((pod for pod in blockers if pod.namespace == job.pod.namespace), None)
        pod = own or blockers[0]
        who = f'pod "{pod.key}"' if own else "a pod of another namespace"
        has_limit = self._shared.time_limit(pod) < math.inf
        return f"{who} on node {pod.node_name} has {'overrun its' if has_limit else 'no'} time limit"

    def _in_the_way(self, job: Job) -> list[Pod]:
        """On the node that is nearest to having room, of those that have too little for ever."""
        sizes, need = self._teams.sizes, job.need(self._shared)
        offered, used = sizes.on_nodes(job.resource)
        rows = need.rows[
            (self._endings.first_openings(need) == np.inf) & (offered[need.rows] >= job.amounts[job.resource])
        ]
        rows = rows if len(rows) else need.rows[used[need.rows] > 0]
        if not len(rows):
            return []
        (info,) = Nodes(self._table, rows[[(offered - used)[rows].argmax()]]).infos()
        ending = {pod.uid for _, pod in self._endings.on(info)}
        pods = [pod for pod in info.pods.values() if pod.uid not in ending and not is_daemon(pod)]
        holders = [pod for pod in pods if sizes.of(pod).get(job.resource)]
        return sorted(holders or pods, key=lambda pod: (-sizes.of(pod).get(job.resource, 0), pod.key))
