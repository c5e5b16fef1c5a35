"""How a workload of this group is described."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.workloads import Manifest, Write


@dataclass(frozen=True)
class Scale:
    factor: float

    def __call__(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.factor))


@dataclass(frozen=True)
class Scenario:
    """The fields down to `afterwards` are in the order of a run."""

    cluster: Sequence[Write]  # Written before the scheduler starts, as are the next two.
    stuck: Sequence[Manifest] = ()  # Pods that cannot run. Without a backlog, their refusal is start-up.
    backlog: Sequence[Manifest] = ()
    churn: Sequence[Write] = ()  # Sent from the end of start-up to the end of the run.
    arrivals: Sequence[Manifest] = ()  # Sent once the backlog is bound.
    window: float = 0  # For work with no end: seconds to measure CPU, and then as many to send probes.
    afterwards: Sequence[Write] = ()  # Sent at twice the rate of the arrivals.

    churn_per_second: float = 1
    arrivals_per_second: float = 25
    outcome: Literal["bound", "refused"] = "bound"  # What ends the wait for the arrivals.
    watch_every: int = 1  # Watching every arrival is too costly if they are very large.
    held_nodes: int = 0  # Start-up lasts until berth has reserved room on this many.
    extender_seconds: float | None = None  # If set, an extender takes this long over each call.
    cpu_per: Literal["pod", "event", "call"] = "pod"
    berth_profile: Mapping[str, Any] = field(default_factory=dict)
    berth_only: bool = False
    also_reports: Sequence[str] = ()  # Figures that mean something only here.
    with_tenth: bool = True
    deadline: float = 45  # Seconds from when the scheduler has filled its caches.


Description = Callable[[Scale], Scenario]
