"""What a PostFilter plugin can propose for a pod that fits nowhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from scheduler.framework.status import as_text
from scheduler.framework.writes import Write
from scheduler.model.pod import Pod
from scheduler.model.victims import Victims


def disruption(victims: Victims) -> tuple[float, ...]:
    """kube-scheduler's order: budgets broken, top priority, sum of priorities, count, then youth."""
    return victims._disruption


@dataclass(frozen=True, slots=True)
class Preemption:
    """Ways to make room, by node name. The cheapest that extenders allow is carried out.

    With no candidates, the pod loses its nomination and `message` says why.
    """

    candidates: Mapping[str, Victims]
    cost: Callable[[Victims], Any] = disruption
    message: str = ""
    may_evict: Callable[[Pod], bool] = lambda victim: True
    """Asked of each victim that an extender adds. A refusal rules out that node."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_text(self.message or ""))

    def admits(self, node_name: str, victims: Victims) -> bool:
        """Whether a candidate still stands, now that extenders have had their say on its victims."""
        proposed = self.candidates[node_name]
        if victims is proposed:
            return True
        known = {pod.uid for pod in proposed.pods}
        return all(pod.uid in known or self.may_evict(pod) for pod in victims.pods)


@dataclass(frozen=True, slots=True)
class ProposedWrites:
    """Writes that may let the pod in later. The remaining PostFilter plugins still run."""

    writes: tuple[Write, ...]
    message: str = ""
