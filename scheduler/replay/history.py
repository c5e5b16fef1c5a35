"""What happened in a replay. Times are seconds from the trace's zero, and an end of None never came."""

from datetime import datetime

import msgspec


class Place(msgspec.Struct, omit_defaults=True):
    """Where one pod ran."""

    node: str
    gpus: float = 0
    cards: tuple[int, ...] | None = None
    """Indexes on the node, if its GPUs are devices."""
    start: float | None = None
    end: float | None = None
    """These two are given only where they are not the run's."""


class Run(msgspec.Struct):
    """From when a job's first pod was placed until its last had gone."""

    start: float
    end: float | None
    pods: list[Place]
    evicted: bool = False
    """By a preemption or with its node. Its work is lost."""


class JobHistory(msgspec.Struct, rename="camel"):
    """An entry of `jobs` in the JSON, key for key."""

    name: str
    namespace: str
    team: str
    submit: float
    gpus: float
    """Of all its pods together."""
    runs: list[Run]
    estimate: float | None = None
    """The start that the scheduler first predicted."""
    withdrawn: float | None = None
    """When it was deleted while it waited."""
    reason: str | None = None
    """If it was left waiting: the scheduler's last word on why."""
    could_never_fit: bool = False
    """It was left waiting, and would be even with every other job gone."""


class NodeHistory(msgspec.Struct):
    """One stay in the cluster. A node that comes back, or whose number of GPUs changes, has another."""

    name: str
    gpus: int
    start: float
    end: float | None


class Backlog(msgspec.Struct):
    """Sums over the time in which a team had pods waiting for GPUs. The last three are GPU-seconds."""

    seconds: float
    used: float
    share: float
    capacity: float


class History(msgspec.Struct):
    jobs: list[JobHistory]
    """In the order of the trace."""
    nodes: list[NodeHistory]
    others: list[Run]
    """Pods that the input had on a node already, one for each run."""
    end: float
    """When the last job arrived, started or ended."""
    zero: datetime | None
    notes: list[str]
    backlogs: dict[str, Backlog] = {}
    """By team, parents too."""
