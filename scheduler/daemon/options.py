"""The daemon's settings that come from flags, because kube-scheduler's config file has no field for them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    preemption_taint: bool = True
    bind_timeout: float | None = None
    """Seconds that the API server may take over a binding. None is as long as the Lease allows."""
    shadow: str | None = None
    """The scheduler to compare berth with, in the place of scheduling."""
