"""A list of jobs, whatever format it came in."""

from dataclasses import dataclass, field
from datetime import datetime

MAX_JOB_PODS = 100_000
MAX_TRACE_PODS = 10_000_000


@dataclass(frozen=True, slots=True)
class Row:
    """Times are seconds, rounded to milliseconds. The requests are those of each pod."""

    name: str
    submit: float
    """From the trace's zero, so never negative."""
    duration: float | None
    """None never ends."""
    pods: int = 1
    millicpus: int = 0
    memory: int = 0
    """In bytes."""
    milligpus: int = 0
    """Below 1,000 it is a share of one card. Otherwise it is a multiple of 1,000."""
    gpu_models: tuple[str, ...] = ()
    team: str = ""
    namespace: str = ""
    priority: int = 0
    time_limit: float | None = None
    required_topology: str = ""
    preferred_topology: str = ""
    movable: bool | None = None
    """With None, its team decides."""


@dataclass
class Trace:
    rows: list[Row]
    """In the order of the file. No two have the same name."""
    zero: datetime | None = None
    """The date of time 0, if the file gives dates."""
    notes: list[str] = field(default_factory=list)
    """What was passed over or assumed."""
    has_slurm_gpu_types: bool = False
    """Its `gpu_models` are names such as `a100`, which `with_gpu_models` turns into the nodes' labels."""
