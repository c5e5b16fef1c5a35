"""Telling the jobs in the line their place and expected start: with each refusal, and as the line moves."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from scheduler.cache.events import Event
from scheduler.core.decisions import Refusal
from scheduler.core.effects import Effects
from scheduler.framework.shared_state import SharedState
from scheduler.line.forecasts import differs_materially
from scheduler.line.job import Job
from scheduler.line.line import Line

_ROUND_SECONDS = 2.0
_JOBS_IN_A_ROUND = 100
_PODS_IN_A_ROUND = 100  # Each is a write. A larger gang is told whole, and ends the round.


class Telling:
    def __init__(self, shared: SharedState, line: Line, effects: Effects) -> None:
        self._shared = shared
        self._line = line
        self._effects = effects
        self._to_review: deque[Job] = deque()
        self._has_changed = False
        self._is_due = False
        if effects.keeps_messages_current:
            shared.cache.subscribe(self._on_event)

    def with_forecast(self, refusals: Sequence[Refusal]) -> Sequence[Refusal]:
        """For the refusals of one unit."""
        first = refusals[0]
        job = self._line.job_of(first.pod)
        if job is None:
            return refusals
        forecast = job.told and job.told[2]
        if forecast is None or self._effects.keeps_messages_current:
            latest = self._line.forecast(job)
            forecast = (
                forecast
                if forecast and not differs_materially(forecast, latest, self._shared.clock.now())
                else latest
            )
        job.told = first.reason, first.message, forecast
        message = f"{first.message} {forecast.sentence}"
        return [replace(each, message=message, expected_start=forecast.start) for each in refusals]

    def _on_event(self, event: Event) -> None:
        if event.action and self._line.jobs:
            self._has_changed = True
            self._review_later()

    def _review_later(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._shared.waker.call_at(self._shared.clock.now() + _ROUND_SECONDS, self._review)

    def _review(self) -> None:
        """A long line takes several rounds."""
        self._is_due, told = False, 0
        if not self._to_review and self._has_changed:
            self._has_changed = False
            self._to_review.extend(self._line.jobs.values())
        for _ in range(_JOBS_IN_A_ROUND):
            if self._to_review and told < _PODS_IN_A_ROUND:
                told += self._tell_if_changed(self._to_review.popleft())
        if self._to_review or self._has_changed:
            self._review_later()

    def _tell_if_changed(self, job: Job) -> int:
        """Returns the number of pods that were told."""
        if self._line.jobs.get(job.gang.ref) is not job or job.told is None:
            return 0
        reason, cause, before = job.told
        forecast = self._line.forecast(job)
        if not differs_materially(before, forecast, self._shared.clock.now()):
            return 0
        job.told, message = (reason, cause, forecast), f"{cause} {forecast.sentence}"
        self._effects.update_messages(
            [Refusal(pod, message, reason, expected_start=forecast.start) for pod in job.gang.waiting]
        )
        if not job.gang.is_one_pod:
            self._effects.report_gang(job.gang, message)
        return len(job.gang.waiting)
