"""Which of the refused pods are told so now. Each telling costs up to two writes to the API server."""

from dataclasses import replace
from itertools import takewhile

from scheduler.core.decisions import Decision, Refusal
from scheduler.framework import Pod
from scheduler.queue.queue import SchedulingQueue
from scheduler.queue.unit import Unit

_FEW = 16
_RETELL_SECONDS = 10.0


def new_members(unit: Unit) -> list[Pod]:
    """Those that have joined a gang since it was last tried."""
    return [each.pod for each in takewhile(lambda each: each.attempts == 1, reversed(unit.members.values()))]


def of_equal_units(queue: SchedulingQueue, unit: Unit, decision: Decision, now: float) -> list[Refusal]:
    """After a unit has been requeued: the refusals of the equal units that it spoke for, if they are due."""
    equals, refusal = unit.equals, decision.refusals[0]
    if equals is None:
        return []
    news, reason = (refusal.reason, refusal.message), equals.told[0]
    if not equals.rest or not reason or news == equals.told:
        equals.told = news
        return []
    if decision.gang is not None:
        # A gang's message names it, and cannot be passed on. A new reason matters to autoscalers, though.
        if refusal.reason != reason:
            queue.wake("", [each.pod for each in queue.disband(unit) if each is not unit])
        return []
    if refusal.reason == reason and len(equals.rest) > _FEW and decision.lacks_room:
        return []  # The line tells each of them when there is news that matters to it.
    if refusal.reason == reason and len(equals.rest) > _FEW and now < equals.told_at + _RETELL_SECONDS:
        queue.retry_by(equals.first, equals.told_at + _RETELL_SECONDS)
        return []
    equals.told, equals.told_at = news, now
    return [replace(refusal, pod=each.pod) for each in (equals.first, *equals.rest) if each is not unit]
