"""How many evictions a Job can take. Each counts as a failure, unless its policy says otherwise."""

import math

import msgspec

from scheduler.model.resource import Json
from scheduler.model.wire import Wire

_DEFAULT_BACKOFF_LIMIT = 6
_SIGNALLED = (137, 143)  # The exit codes after SIGKILL and SIGTERM.


class _ExitCodes(Wire):
    operator: str = "In"
    values: list[int] | None = None


class _Condition(Wire):
    type: str = ""
    status: str = "True"


class _Rule(Wire):
    action: str = ""
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: list[_Condition] | None = None

    def matches_eviction(self) -> bool:
        if codes := self.on_exit_codes:
            return any((code in (codes.values or ())) == (codes.operator == "In") for code in _SIGNALLED)
        return _Condition("DisruptionTarget") in (self.on_pod_conditions or ())


class _Policy(Wire):
    rules: list[_Rule] | None = None


class FailureRules(Wire):
    """A part of a Job's spec."""

    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _Policy | None = None

    @property
    def action_on_eviction(self) -> str:
        rules = self.pod_failure_policy.rules or () if self.pod_failure_policy else ()
        return next((rule.action for rule in rules if rule.matches_eviction()), "Count")

    @property
    def most_failures(self) -> float:
        if self.backoff_limit is not None:
            return self.backoff_limit
        return _DEFAULT_BACKOFF_LIMIT if self.backoff_limit_per_index is None else math.inf


class _Status(Wire):
    failed: int | None = None


class _Job(Wire):
    spec: FailureRules = msgspec.field(default_factory=FailureRules)
    status: _Status = msgspec.field(default_factory=_Status)


def spare_evictions(json: Json) -> float:
    """One more would fail the Job, or one of its indexes. The failures of each index are not known."""
    job = msgspec.json.decode(json, type=_Job)
    action = job.spec.action_on_eviction
    if action == "Ignore":
        return math.inf
    if action != "Count" or job.spec.backoff_limit_per_index == 0:
        return 0
    return job.spec.most_failures - (job.status.failed or 0)
