"""How long a pod may run, and how long it probably will. All times are seconds, and infinite if unknown."""

import math
from functools import lru_cache
from typing import NamedTuple

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.config.durations import format_seconds, parse_seconds
from scheduler.config.errors import show
from scheduler.framework import PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.model.pod import running_since
from scheduler.runtime.framework import Framework
from scheduler.teams.teams import Teams

_PREDICTIONS_KEPT = 2**17


class Limit(NamedTuple):
    seconds: float = math.inf
    """From the pod's start."""
    deadline: float = math.inf
    """Its Job's, which counts the time spent waiting too."""
    problem: str = ""
    """Why the pod may not start."""


NO_LIMIT = Limit()


@lru_cache(maxsize=1024)
def _read(key: str, text: str) -> Limit:
    try:
        seconds = parse_seconds(text)
    except ValueError as error:
        return Limit(problem=f"{key}: {error}")
    return Limit(seconds) if seconds else Limit(problem=f"{key}: a time limit must be more than 0")


class TimeLimits:
    def __init__(self, shared: SharedState) -> None:
        self._cache = shared.cache
        self._clock = shared.clock
        self._teams = shared.get(Teams)
        self.predictors: dict[str, Framework] = {}
        """By profile, for those that have a plugin at RunTime."""
        self._predictions: Bounded[str, float] = Bounded(_PREDICTIONS_KEPT)
        self._known: dict[str, Limit] = {}
        self._teams_version = self._teams.version
        shared.cache.subscribe(self._on_event, first=True)

    def of(self, pod: Pod) -> Limit:
        """It is asked many times for each pod, and so remembered until something that it rests on changes."""
        if self._teams_version != self._teams.version:
            self._known, self._teams_version = {}, self._teams.version
        limit = self._known.get(pod.uid)
        if limit is None:
            limit = self._work_out(pod)
            if (
                limit is not NO_LIMIT
                and not limit.problem
                and self._cache.pods.get(pod.name, pod.namespace) is pod
            ):
                self._known[pod.uid] = limit
        return limit

    def _on_event(self, event: Event) -> None:
        if self.predictors and event.resource is PODS and event.new is None:
            self._record(event.old)
        if not self._known:
            return
        if event.resource is not PODS and event.resource is not PENDING_PODS:
            for pod in self._teams.owners.pods_affected_by(event):
                self._known.pop(pod.uid, None)
        elif event.old is not None and event.action:
            self._known.pop(event.old.uid, None)

    def _work_out(self, pod: Pod) -> Limit:
        teams, settings = self._teams, self._teams.owners.settings_of(pod)
        if not (settings or pod.active_deadline_seconds or teams.is_counting):
            return NO_LIMIT
        seconds, deadline, problem = pod.active_deadline_seconds or math.inf, math.inf, ""
        for each in settings:
            deadline = deadline if each.deadline is None else each.deadline
            seconds = min(seconds, each.seconds or math.inf)
            for written in each.time_limits:
                limit = _read(*written)
                seconds, problem = min(seconds, limit.seconds), problem or limit.problem
        team = teams.team_of(pod).spec
        most = team.max_time_limit or math.inf
        if seconds == math.inf:
            seconds = min((deadline == math.inf and team.default_time_limit) or math.inf, most)
        elif min(seconds, deadline - self._clock.now()) > most:
            allowed = f"the {format_seconds(most)} that team {show(team.name)} allows"
            problem = f"its time limit of {format_seconds(seconds)} is more than {allowed}"
        return Limit(seconds, deadline, problem)

    def if_started_now(self, pod: Pod) -> float:
        """For how long it may run."""
        limit = self.of(pod)
        return max(min(limit.seconds, limit.deadline - self._clock.now()), 0)

    def runs_until(self, pod: Pod, limit: Limit | None = None) -> float:
        """When its limit, or else this one, is reached. A pod that is not bound is taken to start now."""
        limit = limit or self.of(pod)
        return math.inf if limit is NO_LIMIT else min(self._start(pod) + limit.seconds, limit.deadline)

    def gone_by(self, pod: Pod) -> float:
        end = self.runs_until(pod) + pod.grace_seconds
        return min(end, pod.deletion_deadline) if pod.terminating else end

    def _start(self, pod: Pod) -> float:
        is_bound = pod.node_name and pod.uid not in self._cache.assumed
        return running_since(pod) if is_bound else self._clock.now()

    # Predictions

    def run_time(self, pod: Pod) -> float:
        """It does not change while the pod waits, so an order can rest on it."""
        limit = self.of(pod)
        return min(limit.seconds, max(limit.deadline - pod.created, 0), self._predicted(pod))

    def probably_gone_by(self, pod: Pod) -> float:
        """A pod that has outlived its prediction is expected to run to its limit."""
        predicted = self._start(pod) + self._predicted(pod)
        return min(self.gone_by(pod), predicted if predicted > self._clock.now() else math.inf)

    def _record(self, pod: Pod) -> None:
        """An assumption or a nomination that ends looks like a deletion too."""
        framework, cache = self.predictors.get(pod.scheduler_name), self._cache
        has_run = pod.started or pod.bound
        if framework and has_run and not (pod.disrupted or pod.uid in cache.evicting):
            framework.record_run_time(pod, max(self._clock.now() - running_since(pod), 0))

    def _predicted(self, pod: Pod) -> float:
        framework = self.predictors.get(pod.scheduler_name)
        if framework is None:
            return math.inf
        if (seconds := self._predictions.get(pod.uid)) is None:
            answer = framework.predict_run_time(pod)
            seconds = self._predictions.put(pod.uid, math.inf if answer is None else answer)
        return seconds
