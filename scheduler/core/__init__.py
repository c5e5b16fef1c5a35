"""The one scheduling loop. It is synchronous, does no I/O and reads only the clock that it is given."""

from scheduler.core.scheduler import Scheduler

__all__ = ["Scheduler"]
