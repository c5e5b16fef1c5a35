"""Whose work it is, how long it may run and whether it may move, as a pod, its Job or its PodGroup says."""

from collections.abc import Mapping

from scheduler.model.wire import Value

TEAM_LABEL = "berth.scheduler/team"
TIME_LIMIT = "berth.scheduler/time-limit"
MOVABLE = "berth.scheduler/movable"
KUEUE_TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_KAI_QUEUE = "kai.scheduler/queue"
_VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"

_LABELS = frozenset((TEAM_LABEL, KUEUE_TIME_LIMIT, _KAI_QUEUE, MOVABLE))
_ANNOTATIONS = frozenset((TIME_LIMIT, _VOLCANO_QUEUE, MOVABLE))


class JobSettings(Value, frozen=True):
    team: str = ""
    queue: str = ""
    """Of Volcano or KAI."""
    time_limits: tuple[tuple[str, str], ...] = ()
    """Each label's or annotation's key, and its value as written."""
    deadline: float | None = None
    """When a Job's `activeDeadlineSeconds` runs out, in seconds since the epoch."""
    seconds: float | None = None
    """A Job's `activeDeadlineSeconds`, for as long as its status does not say from when they count."""
    movable: bool | None = None
    """None if it does not say. Any value but "true" means no."""


NO_SETTINGS = JobSettings()


def job_settings(
    labels: Mapping[str, str], annotations: Mapping[str, str], queue: str = "", deadline: float | None = None
) -> JobSettings:
    if not queue and deadline is None and _LABELS.isdisjoint(labels) and _ANNOTATIONS.isdisjoint(annotations):
        return NO_SETTINGS
    written = ((TIME_LIMIT, annotations.get(TIME_LIMIT)), (KUEUE_TIME_LIMIT, labels.get(KUEUE_TIME_LIMIT)))
    movable = annotations.get(MOVABLE, labels.get(MOVABLE))
    return JobSettings(
        labels.get(TEAM_LABEL, ""),
        queue or labels.get(_KAI_QUEUE) or annotations.get(_VOLCANO_QUEUE, ""),
        tuple((key, text) for key, text in written if text is not None),
        deadline,
        movable=None if movable is None else movable.lower() == "true",
    )
