"""What the Job controller makes of an eviction."""

from collections.abc import Sequence

import msgspec
from msgspec import field

from scheduler.model.wire import Wire
from scheduler.simulation.objects import Entry, Manifest, dig

_INDEX = "batch.kubernetes.io/job-completion-index"
_FAILURES_OF_INDEX = "batch.kubernetes.io/job-index-failure-count"
_SIGNALLED = (137, 143)  # The exit codes after SIGKILL and SIGTERM.


class _ExitCodes(Wire):
    operator: str = "In"
    values: list[int] = field(default_factory=list)


class _Condition(Wire):
    type: str = ""
    status: str = "True"


class _Rule(Wire):
    action: str = ""
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: list[_Condition] = field(default_factory=list)

    def matches_eviction(self) -> bool:
        if codes := self.on_exit_codes:
            return any((code in codes.values) == (codes.operator == "In") for code in _SIGNALLED)
        return _Condition("DisruptionTarget") in self.on_pod_conditions


class _Policy(Wire):
    rules: list[_Rule] = field(default_factory=list)


class _Spec(Wire):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _Policy = field(default_factory=_Policy)


def count_evictions(job: Entry, pods: Sequence[Entry]) -> tuple[list[Entry], str]:
    """Updates its status. Returns the pods that it would not replace, and why. Raises `InputError`."""
    try:
        spec = msgspec.convert(job.spec, _Spec)
    except msgspec.ValidationError as error:
        raise job.origin.error(f"{job}: {error}") from None
    action = next((rule.action for rule in spec.pod_failure_policy.rules if rule.matches_eviction()), "Count")
    if action == "Ignore":
        return [], ""
    status, per_index = dig(job.manifest, "status"), spec.backoff_limit_per_index
    failures = status.get("failed", 0) + len(pods)
    limit = 6 if spec.backoff_limit is None and per_index is None else spec.backoff_limit
    if action == "FailJob" or (limit is not None and failures > limit):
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
