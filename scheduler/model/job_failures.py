"""How many evictions a Job can take. Each counts as a failure, unless its policy says otherwise."""

import math

import msgspec

from scheduler.model.resource import Json
from scheduler.model.wire import Wire

_DEFAULT_BACKOFF_LIMIT = 6


class _Pattern(Wire):
    type: str = ""
    status: str = "True"


class _Rule(Wire):
    action: str = ""
    on_pod_conditions: list[_Pattern] | None = None


class _Policy(Wire):
    rules: list[_Rule] | None = None


class _Spec(Wire):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _Policy | None = None


class _Status(Wire):
    failed: int | None = None


class _Job(Wire):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def spare_evictions(json: Json) -> float:
    """One more would fail the Job, or one of its indexes. The failures of each index are not known."""
    job = msgspec.json.decode(json, type=_Job)
    spec, action = job.spec, _action_on_eviction(job.spec.pod_failure_policy)
    if action == "Ignore":
        return math.inf
    if action != "Count" or spec.backoff_limit_per_index == 0:
        return 0
    default = math.inf if spec.backoff_limit_per_index else _DEFAULT_BACKOFF_LIMIT
    return (default if spec.backoff_limit is None else spec.backoff_limit) - (job.status.failed or 0)


def _action_on_eviction(policy: _Policy | None) -> str:
    for rule in policy.rules or () if policy else ():
        if any(
            (each.type, each.status) == ("DisruptionTarget", "True") for each in rule.on_pod_conditions or ()
        ):
            return rule.action
    return "Count"
