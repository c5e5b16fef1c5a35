"""What the Job controller makes of an eviction."""

from collections.abc import Sequence

import msgspec

from scheduler.model.job_failures import FailureRules
from scheduler.simulation.objects import Entry, Manifest, dig

_INDEX = "batch.kubernetes.io/job-completion-index"
_FAILURES_OF_INDEX = "batch.kubernetes.io/job-index-failure-count"


def count_evictions(job: Entry, pods: Sequence[Entry]) -> tuple[list[Entry], str]:
    """Updates its status. Returns the pods that it would not replace, and why. Raises `InputError`."""
    try:
        spec = msgspec.convert(job.spec, FailureRules)
    except msgspec.ValidationError as error:
        raise job.origin.error(f"{job}: {error}") from None
    action = spec.action_on_eviction
    if action == "Ignore":
        return [], ""
    status, per_index = dig(job.manifest, "status"), spec.backoff_limit_per_index
    failures = status.get("failed", 0) + len(pods)
    if action == "FailJob" or failures > spec.most_failures:
        _update(job, conditions=[{"type": "Failed", "status": "True"}])
        how = "fail by its podFailurePolicy" if action == "FailJob" else "pass its backoffLimit and fail"
        return list(pods), f"{job} would {how}"
    _update(job, failed=failures)
    lost = [
        pod
        for pod in pods
        if per_index is not None and (action == "FailIndex" or _number(pod, _FAILURES_OF_INDEX) >= per_index)
    ]
    if lost:
        indexes = [status.get("failedIndexes"), *(str(_number(pod, _INDEX)) for pod in lost)]
        _update(job, failedIndexes=",".join(map(str, filter(None, indexes))))
    return lost, f"{job} would count their indexes as failed"


def _update(job: Entry, **status: object) -> None:
    updated: Manifest = {"status": dig(job.manifest, "status") | status}
    job.manifest = job.manifest | updated


def _number(pod: Entry, annotation: str) -> int:
    text = dig(pod.metadata, "annotations").get(annotation, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else 0
