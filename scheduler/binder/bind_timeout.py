"""How long the API server may take over one binding.

A binding checks no capacity, so one that lands after another replica has taken over could overfill a node.
Each therefore tells the server to give up before the Lease can run out. A leader that renews on time has
most of the Lease ahead of it, which by default is longer than a hung admission webhook's 10 seconds.
"""

import math
from collections.abc import Callable

from scheduler.config.settings import LeaderElection

# The default gap between renewDeadline and leaseDuration, which every write that passes the fence has.
_SHORT_TIMEOUT = 5.0


def longest_bind_timeout(election: LeaderElection) -> float:
    """What is left of the Lease just before a renewal that is a little late."""
    return max(election.lease_duration - 1.5 * election.retry_period, _SHORT_TIMEOUT)


class BindTimeout:
    def __init__(
        self, seconds: float = _SHORT_TIMEOUT, lease_left: Callable[[], float] = lambda: math.inf
    ) -> None:
        self._seconds = seconds
        self._lease_left = lease_left

    def choose(self) -> float:
        """The configured timeout, or a short one while the Lease's renewals are late."""
        return self._seconds if self.allows(self._seconds) else _SHORT_TIMEOUT

    def allows(self, seconds: float) -> bool:
        return seconds <= _SHORT_TIMEOUT or seconds <= self._lease_left()
