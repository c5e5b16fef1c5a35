"""What a PostFilter plugin can propose for a pod that fits nowhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from scheduler.framework.status import as_text
from scheduler.framework.writes import Write
from scheduler.model.pod import Pod
from scheduler.model.victims import Victims


def disruption(victims: Victims) -> tuple[float, ...]:
    """kube-scheduler's order of candidates, with gangs added.

    It compares the budgets broken, the gangs broken, the highest priority, the sum of priorities and the
    number of victims, and then prefers younger victims.
    """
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
    _judge: Any = field(default=None, repr=False, compare=False)
    """Set once the victim rules have passed the candidates. It can judge other sets of victims too."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_text(self.message or ""))


@dataclass(frozen=True, slots=True)
class ProposedWrites:
    """Writes that may let the pod in later. The remaining PostFilter plugins still run."""

    writes: tuple[Write, ...]
    message: str = ""
