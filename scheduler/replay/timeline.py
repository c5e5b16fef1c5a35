"""What is to happen in a replay. Times are seconds from the trace's zero, rounded to milliseconds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.simulation.objects import Manifest


@dataclass(frozen=True, slots=True)
class Change:
    """An object is created, replaced or deleted, whatever the scheduler does.

    A pod here has a node already, and is no job. Deleting a node ends the pods on it.
    """

    time: float
    manifest: Manifest
    is_deletion: bool = False


@dataclass(frozen=True, slots=True)
class JobPod:
    manifest: Manifest
    """As the API server would store it, with no node. It gets its UID and creation time in the replay."""
    submit: float
    duration: float | None
    """How long it runs once it is placed. None is for ever."""
    end: float | None = None
    """When it is deleted, whether it runs or waits."""
    claims: Sequence[Manifest] = ()
    """The claims that are made for it, and go with it."""


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """One pod, or the pods of one PodGroup."""

    name: str
    namespace: str
    team: str
    submit: float
    """That of its first pod."""
    pods: Callable[[], Sequence[JobPod]]
    """Called when the job arrives, so that a long trace need not hold every manifest."""
    min_pods: int = 1
    """If an eviction leaves fewer, the rest end too, and the job starts again."""
    group: Manifest | None = None
    """A PodGroup that comes and goes with the job. Any other is a `Change`."""
    gpus: float | None = None
    """Of all its pods together, if the trace says."""
    follows: "Job | None" = None
    """It arrives only once this job is over, as the later pods of a Kubernetes Job do."""


@dataclass
class Timeline:
    changes: list[Change] = field(default_factory=list)
    """Those of one time take effect in this order, and before any job arrives."""
    jobs: list[Job] = field(default_factory=list)
    zero: datetime | None = None
    """The date of time 0, if the trace gives one."""
    not_before: float = 0.0
    """The earliest that the clock may read at time 0, so that no object of the input is from the future."""
    kubernetes_version: KubernetesVersion = DEFAULT_VERSION
    notes: list[str] = field(default_factory=list)

    @property
    def epoch(self) -> float:
        """What the clock reads at time 0."""
        return max(self.zero.timestamp() if self.zero else 0.0, self.not_before)


def rounded(seconds: float) -> float:
    """To milliseconds. A whole number becomes an int, which JSON writes without a fraction."""
    seconds = round(seconds, 3)
    return int(seconds) if seconds == int(seconds) else seconds


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()
