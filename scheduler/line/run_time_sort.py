"""RunTimeSort: higher priority first, then short jobs before long ones, unless those have waited long."""

import math

from scheduler.framework import Plugin, Pod
from scheduler.line.time_limits import TimeLimits

NAME = "RunTimeSort"

# docs/time.md tells how these were chosen.
_ORDER_FACTOR = 8
_WITHOUT_A_LIMIT = 86_400
_SENIORITY_FACTOR = 0.5
_MOST_SENIORITY = 48 * 3600
_FOR_WHOLE_NODES = 0.6
_FOR_PARTS_OF_NODES = 2 * 3600


def seniority_delay(run_time: float, *, fills_a_node: bool) -> float:
    """How much later than its arrival a job counts as having come, when room is to be reserved.

    It is bounded, so that no job is passed over for ever. Small jobs often start without a reservation.
    """
    delay = 0 if run_time == math.inf else min(_SENIORITY_FACTOR * run_time, _MOST_SENIORITY)
    return delay * _FOR_WHOLE_NODES if fills_a_node else delay + _FOR_PARTS_OF_NODES


class RunTimeSort(Plugin):
    def setup(self) -> None:
        shared = self.handle._shared
        self._limits = shared.get(TimeLimits)

    def queue_sort_key(self, pod: Pod) -> tuple[float | str, ...]:
        run_time = self._limits.run_time(pod)
        delay = _ORDER_FACTOR * (_WITHOUT_A_LIMIT if run_time == math.inf else run_time)
        return -pod.priority, pod.created + delay, pod.name, pod.namespace
