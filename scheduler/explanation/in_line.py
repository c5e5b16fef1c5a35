"""A waiting pod's place in line and its expected start."""

from scheduler.framework import Pod
from scheduler.line import wording
from scheduler.simulation.memory import MemoryCluster

_MOST_DECISIONS = 2_000


def published(pod: Pod) -> str:
    """The sentences in its condition. Only the running scheduler knows its reservations and past use."""
    said = pod.scheduled_condition
    return wording.split(said.message)[1] if said and said.status == "False" else ""


def worked_out(scheduler: MemoryCluster, pod: Pod) -> str:
    """Every other waiting pod is decided, so that the line is whole. Empty if there are too many for that."""
    line = scheduler.scheduler.line
    for _ in range(_MOST_DECISIONS):
        if line.job_of(pod) is None:
            break
        if not scheduler.step():
            job = line.job_of(pod)
            return line.forecast(job).sentence if job else ""
    return ""


def ending_with(sentences: str, message: str | None) -> str | None:
    """In the place of those that it has, if any."""
    cause, own = wording.split(message or "")
    return f"{cause} {sentences}".rstrip() if own else message
