"""Room that the running scheduler has reserved. Only it knows of that, and says so in the pod's condition."""

import re
from datetime import datetime

from scheduler.config.durations import format_seconds
from scheduler.explanation.suggestions import Suggestion
from scheduler.framework import Pod
from scheduler.model.job_settings import TIME_LIMIT

_RESERVED = re.compile(r"(\d+) node\(s\) were reserved for (.+?) until (?:(\S+Z) \(its expected start\))?")
_MARGIN = 60  # Seconds, for making the change.


def said_of(pod: Pod) -> str:
    return pod.scheduled_condition.message if pod.scheduled_condition else ""


def waits_for_reserved_room(pod: Pod) -> bool:
    return "were reserved for " in said_of(pod)


def ways_into_reserved_room(pod: Pod, now: float) -> list[Suggestion]:
    """They cannot be tried, so the numbers of nodes are the scheduler's."""
    ways = []
    for nodes, owner, start in _RESERVED.findall(said_of(pod)):
        if (minutes := int(_seconds_until(start, now) - pod.grace_seconds - _MARGIN) // 60) > 0:
            limit = format_seconds(60 * minutes)
            change = f"annotate it {TIME_LIMIT}={limit} or less, so that it ends before {owner} starts"
        else:
            change = f"rank ahead of {owner}, by a higher priority if they are in one team or in none"
        ways.append(Suggestion(change, int(nodes)))
    return ways


def _seconds_until(timestamp: str, now: float) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp() - now
    except ValueError:
        return 0
