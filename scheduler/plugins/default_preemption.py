"""DefaultPreemption: makes room for a pod by evicting pods of lower priority."""

import re
from typing import Annotated

import msgspec

from scheduler.framework import (
    CycleState,
    Diagnosis,
    Plugin,
    Pod,
    Preemption,
    PreemptionContext,
    Status,
)
from scheduler.preemption.evaluator import BuiltInPolicy, add_rule
from scheduler.preemption.rules import protecting

_NAMESPACE = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class DefaultPreemptionArgs(msgspec.Struct, rename="camel"):
    min_candidate_nodes_percentage: Annotated[int, msgspec.Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, msgspec.Meta(ge=0)] = 100
    protected_namespaces: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
        for name in self.protected_namespaces:
            if not _NAMESPACE.fullmatch(name):  # A pattern would silently protect nothing.
                raise ValueError(f"protectedNamespaces takes exact names, and {name!r} is not a namespace's")


class _ByPriority(BuiltInPolicy):
    judges_victims_alone = True


class DefaultPreemption(Plugin):
    args: DefaultPreemptionArgs

    def setup(self) -> None:
        self._evaluator = _ByPriority(
            self.handle,
            min_candidate_nodes_percentage=self.args.min_candidate_nodes_percentage,
            min_candidate_nodes_absolute=self.args.min_candidate_nodes_absolute,
        )
        if protected := frozenset(self.args.protected_namespaces):
            rule = protecting(
                "ProtectedNamespaces", lambda victim: victim.namespace in protected, self.handle.profile
            )
            add_rule(self.handle, rule)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Preemption | Status:
        return self._evaluator.preempt(PreemptionContext(None, self.handle.log), state, pod, diagnosis)
