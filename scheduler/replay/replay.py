"""Plays a timeline through the scheduling core. The clock jumps from one thing that happens to the next."""

import math
from collections.abc import Callable
from functools import partial

from scheduler.config import Config
from scheduler.core.decisions import Placement, Refusal
from scheduler.framework import NODES, Pod
from scheduler.replay.agenda import Agenda, Turn
from scheduler.replay.backlogs import Backlogs
from scheduler.replay.cluster import ReplayCluster
from scheduler.replay.controller import JobController, Member, State
from scheduler.replay.history import History, JobHistory
from scheduler.replay.leftovers import explain_leftovers
from scheduler.replay.timeline import Change, Job, Timeline, rounded
from scheduler.runtime.registry import Registry
from scheduler.simulation.simulation import config_notes, offline_caveats
from scheduler.teams.queues import VOLCANO_QUEUES
from scheduler.teams.standings import problem_notes
from scheduler.teams.team import TEAMS

_DAY = 86_400
# While no job arrives, starts or ends, the scheduler's own timers are followed for this long. A starving
# gang's would go on for ever.
_QUIET_BETWEEN_EVENTS = 30 * _DAY
_QUIET_AT_THE_END = _DAY
_LAST_TRIES = 2_000  # Refusals that may follow the last event, besides three for each waiting pod.
_TEAM_KINDS = (TEAMS.kind, VOLCANO_QUEUES.kind)
_NO_TEAMS = "The jobs name teams, but the input has no Team or Queue. So the names only group the results."


class Replay:
    """Runs once."""

    def __init__(self, config: Config, registry: Registry, timeline: Timeline) -> None:
        self._timeline = timeline
        self._agenda = Agenda()
        self._cluster = ReplayCluster(config, registry, timeline, self._agenda)
        self._notes = dict.fromkeys(timeline.notes + offline_caveats(config, registry) + config_notes(config))
        if not any(change.manifest["kind"] in _TEAM_KINDS for change in timeline.changes):
            self._cluster.scheduler.teams.accounts.ignores_team_labels = True
            self._notes.update({_NO_TEAMS: None} if any(job.team for job in timeline.jobs) else {})
        self._histories = {
            job: JobHistory(job.name, job.namespace, job.team, rounded(job.submit), job.gpus or 0, [])
            for job in timeline.jobs
        }
        self._followers: dict[Job, list[Job]] = {}
        self._active: dict[JobController, None] = {}
        self._members: dict[str, Member] = {}
        self._backlogs = Backlogs(self._cluster.scheduler.teams)
        self._teams_version = 0
        self._cluster.scheduler.moves.can_be_replaced = lambda pod: pod.uid in self._members
        self._started = 0
        self._last_event: float = 0
        self._refusals = 0  # Since the last event.

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> History:
        """`progress` is told how many jobs have started, and of how many."""
        agenda, timeline = self._agenda, self._timeline
        for change in timeline.changes:
            agenda.add(change.time, Turn.CHANGES, partial(self._change, change))
        for job in timeline.jobs:
            if job.follows:
                self._followers.setdefault(job.follows, []).append(job)
            else:
                agenda.add(job.submit, Turn.ARRIVALS, partial(self._arrive, job))
        while self._advance():
            if agenda.next_time <= agenda.now:
                self._last_event, self._refusals = agenda.now, 0
                agenda.run_due()
            while outcomes := self._cluster.step():
                for outcome in outcomes:
                    self._placed(outcome) if isinstance(outcome, Placement) else self._refused(outcome)
            self._review_teams()
            progress(self._started, len(timeline.jobs))
        return self._history()

    def _advance(self) -> bool:
        """To the next event, or to the scheduler's next timer if that is sooner. False at the end."""
        agenda, epoch = self._agenda, self._timeline.epoch
        due, time = self._cluster.scheduler.next_due(), agenda.next_time
        quiet = _QUIET_AT_THE_END if time == math.inf else _QUIET_BETWEEN_EVENTS
        is_hopeless = time == math.inf and self._refusals > _LAST_TRIES + 3 * len(self._members)
        if due is not None and due - epoch <= min(time, self._last_event + quiet) and not is_hopeless:
            time = min(time, math.ceil(round((due - epoch) * 1000, 3)) / 1000)
            self._cluster.clock.advance_to(due)
        if time == math.inf:
            return False
        agenda.now = max(agenda.now, rounded(time))
        self._cluster.clock.advance_to(epoch + agenda.now)
        return True

    def _review_teams(self) -> None:
        teams, now = self._cluster.scheduler.teams, self._agenda.now
        self._backlogs.observe(now, is_event=now == self._last_event)
        if teams.version != self._teams_version:
            self._teams_version = teams.version
            self._notes.update(dict.fromkeys(problem_notes(teams)))

    # What the trace does

    def _change(self, change: Change) -> None:
        if change.is_deletion and change.manifest["kind"] == NODES.kind:
            for pod in list(self._cluster.cache.pods_on(change.manifest["metadata"]["name"]).values()):
                member = self._members.get(pod.uid)
                if member is None:
                    self._cluster.remove_other(pod, evicted=False)
                elif member.state is not State.SUCCEEDED:
                    member.controller.lose(member, pod.uid)
        self._cluster.change(change)

    def _arrive(self, job: Job) -> None:
        history = self._histories[job]
        history.submit = self._agenda.now
        controller = JobController(job, history, self._cluster, self._agenda, self._members, self._over)
        self._active[controller] = None
        controller.arrive()

    def _over(self, controller: JobController) -> None:
        del self._active[controller]
        for job in self._followers.pop(controller.job, ()):
            self._agenda.add(job.submit, Turn.ARRIVALS, partial(self._arrive, job))

    # What the scheduler does

    def _placed(self, placement: Placement) -> None:
        member, pod = self._members[placement.pod.uid], self._cluster.cache.pods.get(placement.pod.key)
        assert pod is not None
        self._started += not member.controller.history.runs
        self._last_event, self._refusals = self._agenda.now, 0
        member.controller.placed(member, pod)
        for plugin in placement.waits:
            self._notes[f"Pods that {plugin} holds at Permit count as placed."] = None

    def _refused(self, refusal: Refusal) -> None:
        self._refusals += 1
        member = self._members[refusal.pod.uid]
        member.message, history = refusal.message, member.controller.history
        if refusal.expected_start is not None and history.estimate is None and not history.runs:
            history.estimate = rounded(refusal.expected_start - self._timeline.epoch)
        for victim in (*refusal.victims, *(move.pod for move in refusal.moves)):
            if evicted := self._members.get(victim.uid):
                evicted.controller.evicted(evicted)
            else:
                self._evict_other(victim)

    def _evict_other(self, pod: Pod) -> None:
        gone_at = self._agenda.now + self._cluster.grace_seconds[pod.uid]
        self._agenda.add(gone_at, Turn.ENDINGS, partial(self._cluster.remove_other, pod, evicted=True))
        self._notes["Pods that were on a node in the input were evicted, and nothing replaced them."] = None

    def _history(self) -> History:
        cluster, jobs = self._cluster, list(self._histories.values())
        for waiting in self._followers.values():
            for job in waiting:
                self._histories[job].reason = "an earlier pod of its Job never ended"
        for job, history in self._histories.items():
            if job.gpus is None and history.runs and any(place.cards for place in history.runs[0].pods):
                history.gpus = rounded(sum(place.gpus for place in history.runs[0].pods))
        notes = explain_leftovers(list(self._active), cluster, self._agenda, self._members)
        moments = (
            moment
            for job in jobs
            for moment in (
                job.submit,
                job.withdrawn,
                *(at for run in job.runs for at in (run.start, run.end)),
            )
        )
        end = max((moment for moment in moments if moment is not None), default=0)
        return History(
            jobs,
            cluster.nodes,
            cluster.others,
            end,
            self._timeline.zero,
            [*self._notes, *notes],
            self._backlogs.totals(),
        )
