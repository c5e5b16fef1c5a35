"""The other scheduler's attempts to place pods, and the order in which it made them.

kube-scheduler decides one pod at a time, counts it on its node at once, and binds it in the background. So
bindings reach the watch out of order. But its queue is known: a higher priority goes first, and then the pod
that came first. That orders each pod's first attempt. Any other is taken to be made just before its outcome.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass, field

from scheduler.framework import Pod
from scheduler.shadow.history import Change

SETTLING = 1.0
"""Seconds by which one watch may lag behind another."""
LONGEST_DELAY = 300.0
"""Seconds that the cache may fall behind the watches. It bounds the history."""

# How long later pods wait for the outcome of an earlier one, whose binding may be waiting for a volume.
_PATIENCE = 30.0
# A scheduler that has pods to decide and shows no outcome for this long is not working through its queue.
_SILENCE = 3.0


@dataclass(eq=False, slots=True)
class Attempt:
    since: Change
    """The change to the pod after which the attempt could be made."""
    queued: int
    """The serial at which the pod took its place in the queue. It keeps that place while it is gated."""
    priority: int
    is_in_order: bool
    """It was made when the queue's order says."""
    not_before: float
    outcome: Change | None = None
    backlog: int = 0
    """Shared by the first attempts that were all waiting when a silence ended. Zero for any other."""
    writes: list[Change] = field(default_factory=list)
    """What the scheduler wrote to the pod's claims and volumes before it bound the pod."""

    @property
    def ended(self) -> Change:
        assert self.outcome is not None
        return self.outcome

    @property
    def pod(self) -> Pod:
        """As it last waited."""
        pod: Pod = self.ended.old
        return pod

    @property
    def node_name(self) -> str:
        """Empty for a refusal."""
        return str(self.ended.obj.node_name)

    @property
    def changes(self) -> list[Change]:
        """All that the scheduler counted from the moment of its decision."""
        return [*self.writes, self.ended]

    def precedes(self, other: "Attempt") -> bool:
        """Whether it is certain to have been made first."""
        if self.outcome is not None and self.outcome.serial <= other.since.serial:
            return True
        was_waiting = self.is_in_order and self.since.serial < other.since.serial
        return was_waiting and (self.priority, -self.queued) > (other.priority, -other.queued)


class Attempts:
    """An attempt ends in a pod's binding, or in its first refusal. Later refusals are not compared."""

    def __init__(self, scheduler_name: str) -> None:
        self._scheduler_name = scheduler_name
        self._open: dict[str, Attempt] = {}
        """By the pod's key. The next outcome of each waiting pod."""
        # These two are read from the front, which a plain dict is slow at after many deletions.
        self._in_order: OrderedDict[Attempt, None] = OrderedDict()
        self._ended: OrderedDict[Attempt, None] = OrderedDict()
        self._last_outcome_at = self._active_since = -math.inf
        self._silence_ended = 0  # The serial of the first outcome after the latest silence.

    def observe(self, change: Change, *, is_live: bool) -> bool:
        """Takes every change to a pod. One that is not live was found by a list, and has no known time.

        Returns False if it shows an outcome that cannot be compared for that reason.
        """
        old, pod, key = change.old, change.obj, change.slot.key
        is_same = old is not None and pod is not None and old.uid == pod.uid
        if not is_same and key in self._open:
            self._in_order.pop(self._open.pop(key), None)
        if pod is None or pod.scheduler_name != self._scheduler_name or (is_same and old.node_name):
            return True
        attempt = self._open.get(key)
        has_outcome = bool(pod.node_name) or (is_refused(pod) and not (is_same and is_refused(old)))
        if attempt and has_outcome and is_live:
            self._end(attempt, change)
        elif attempt and (has_outcome or _was_tried(pod)):
            self._drop_order(attempt)
        if pod.node_name:
            self._open.pop(key, None)
        elif attempt is None or _awaits_new_attempt(old, pod):
            self._expect(change, attempt, is_live=is_live)
        return is_live or not has_outcome

    def _expect(self, change: Change, earlier: Attempt | None, *, is_live: bool) -> None:
        pod = change.obj
        is_first = not _was_tried(pod)
        queued = earlier.queued if earlier and is_first else change.serial
        attempt = Attempt(change, queued, pod.priority, is_live and is_first and _is_ready(pod), change.at)
        self._open[pod.key] = attempt
        if attempt.is_in_order:
            self._in_order[attempt] = None

    def _end(self, attempt: Attempt, outcome: Change) -> None:
        self.notice_silence(outcome.at)
        if outcome.at - self._last_outcome_at > _SILENCE:
            self._silence_ended = outcome.serial
        self._last_outcome_at = outcome.at
        if attempt.since.serial < self._silence_ended and not _was_tried(attempt.since.obj):
            attempt.backlog = self._silence_ended
        if not attempt.is_in_order:
            attempt.not_before = max(attempt.not_before, self._active_since)
        attempt.outcome, outcome.matters = outcome, False  # It is moved with its attempt, and not by itself.
        self._ended[attempt] = None

    def _drop_order(self, attempt: Attempt) -> None:
        attempt.is_in_order = False
        self._in_order.pop(attempt, None)

    def notice_silence(self, now: float) -> None:
        """A scheduler that was away builds its queue anew, and decides on the cluster as it is by then."""
        is_silent = now - self._last_outcome_at > _SILENCE
        if is_silent:
            self._active_since = now - _SILENCE
        overdue = []
        for attempt in self._in_order:
            waited, pod = now - attempt.since.at, attempt.since.obj
            if waited <= (_SILENCE if is_silent else LONGEST_DELAY / 2):
                break
            binds_slowly = (pod.volumes or pod.resource_claims) and waited <= LONGEST_DELAY / 2
            if attempt.outcome is None and not binds_slowly:
                overdue.append(attempt)
        for attempt in overdue:
            self._drop_order(attempt)

    # For the comparison

    @property
    def ended(self) -> list[Attempt]:
        """Those that have yet to be taken, in the order of their outcomes."""
        return list(self._ended)

    def take(self, now: float) -> Attempt | None:
        """The attempt that was made next, once all that may bear on it has been heard of."""
        while oldest := next(iter(self._ended), None):
            attempt = self._first_to_precede(oldest) or oldest
            if attempt.outcome is None and now - oldest.ended.at > _PATIENCE:
                self._drop_order(attempt)
                continue
            if attempt.outcome is None or now - attempt.outcome.at < SETTLING:
                return None
            del self._ended[attempt]
            self._in_order.pop(attempt, None)
            return attempt
        return None

    def _first_to_precede(self, later: Attempt) -> Attempt | None:
        for attempt in self._in_order:
            if attempt.since.serial >= later.since.serial:
                break
            if attempt.precedes(later):
                return attempt
        return None

    @property
    def before_outcomes(self) -> float:
        """The last serial before any outcome that has yet to be taken. The cache must not go beyond it."""
        return next(iter(self._ended)).ended.serial - 1 if self._ended else math.inf

    @property
    def before_attempts(self) -> float:
        """The last serial that every attempt which has yet to be taken has probably seen."""
        first = next(iter(self._in_order)).since.serial if self._in_order else math.inf
        return min(first, self.before_outcomes)


def is_refused(pod: Pod) -> bool:
    condition = pod.scheduled_condition
    return condition is not None and (condition.status, condition.reason) == ("False", "Unschedulable")


def _was_tried(pod: Pod) -> bool:
    return pod.scheduled_condition is not None and pod.scheduled_condition.reason != "SchedulingGated"


def _awaits_new_attempt(old: Pod, pod: Pod) -> bool:
    was_tried_again = _was_tried(pod) and pod.scheduled_condition != old.scheduled_condition
    return was_tried_again or (_is_ready(pod) and not _is_ready(old))


def _is_ready(pod: Pod) -> bool:
    """Whether a scheduler lets it into its queue."""
    has_claims = {status.name for status in pod.resource_claim_statuses}
    lacks_claim = any(
        c.resource_claim_template_name and c.name not in has_claims for c in pod.resource_claims
    )
    return not (pod.scheduling_gates or lacks_claim)
