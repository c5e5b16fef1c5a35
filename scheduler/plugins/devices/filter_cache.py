"""Every node's verdict on one shape, kept between decisions and repaired where something has changed."""

from collections import Counter
from collections.abc import Hashable
from time import monotonic

import numpy as np

from scheduler.framework import Status
from scheduler.framework.experimental import Ints
from scheduler.model.device_slices import ResourceSlice
from scheduler.plugins.devices.allocator import allocate, unsupported_fields, until
from scheduler.plugins.devices.pools import Pool
from scheduler.plugins.devices.requests import AllocationError, PodRequests
from scheduler.plugins.devices.tracker import DeviceTracker

NO_FIT = Status.unresolvable("cannot allocate all claims")
TIMEOUT = Status.unresolvable("timed out trying to allocate devices")

# A verdict is an index into `outcomes`. Every node gets a brief search before any gets a long one,
# so that a few hard nodes do not use up the time in which an easy one would have been found.
FITS, _UNJUDGED, _HARD, _TIMED_OUT = range(4)
_BRIEF = 0.005
_RETRY_TIMEOUTS_AFTER = 60.0

Outcome = Status | AllocationError | None


def is_unfinished(verdicts: Ints) -> bool:
    """Whether another attempt would get further. After one timeout, more long searches promise little."""
    counts = np.bincount(verdicts, minlength=_TIMED_OUT + 1)
    return bool(counts[_UNJUDGED] or (counts[_HARD] and not counts[_TIMED_OUT]))


class FilterResults:
    def __init__(self, shape: PodRequests, tracker: DeviceTracker, seconds_per_node: float) -> None:
        self.shape = shape
        self.outcomes: list[Outcome] = [None, TIMEOUT, TIMEOUT, TIMEOUT]
        self._codes: dict[Hashable, int] = {}
        self._tracker = tracker
        self._limit = seconds_per_node
        self._by_row: Ints = np.zeros(0, np.int64)
        self._version = tracker.version
        self._network_version = tracker.network_version
        self._supply: dict[str, Hashable] = {}
        self._timeouts_expire = float("inf")

    def of(self, rows: Ints, deadline: float) -> Ints:
        """The verdicts on these nodes. Those that there was no time for read as timeouts."""
        self._invalidate(deadline)
        verdicts = self._by_row[rows]
        for pending, limit in ((_UNJUDGED, min(_BRIEF, self._limit)), (_HARD, self._limit)):
            if len(some := rows[verdicts == pending]):
                self._judge(some.tolist(), limit, deadline)
                verdicts = self._by_row[rows]
        return verdicts

    def _judge(self, rows: list[int], limit: float, deadline: float) -> None:
        alike: dict[int, int] = {}
        for row in rows:
            pools = self._tracker.pools(row)  # The first time, this looks at every network-attached slice.
            if monotonic() + (0 if id(pools) in alike else limit) > deadline:
                return
            if id(pools) not in alike:
                alike[id(pools)] = self._search(pools, limit)
            self._by_row[row] = alike[id(pools)]

    def _search(self, pools: tuple[Pool, ...], limit: float) -> int:
        deadline = monotonic() + limit
        try:
            if allocate(self.shape, pools, self._tracker.held, deadline) is not None:
                return FITS
            fields = ", ".join(unsupported_fields(self.shape, pools, deadline))
        except TimeoutError:
            if limit < self._limit:
                return _HARD
            self._timeouts_expire = min(self._timeouts_expire, monotonic() + _RETRY_TIMEOUTS_AFTER)
            return _TIMED_OUT
        except AllocationError as error:
            return self._code((str(error), error.claim), error.with_traceback(None))
        status = NO_FIT
        if fields:
            status = Status.unresolvable(f"{NO_FIT.message} (berth cannot evaluate devices with {fields})")
        return self._code(status, status)

    def _code(self, key: Hashable, outcome: Outcome) -> int:
        if key not in self._codes:
            self._codes[key] = len(self.outcomes)
            self.outcomes.append(outcome)
        return self._codes[key]

    def _invalidate(self, deadline: float) -> None:
        tracker = self._tracker
        changed_at = tracker.changed_at()
        if missing := len(changed_at) - len(self._by_row):
            self._by_row = np.pad(self._by_row, (0, missing), constant_values=_UNJUDGED)
        if monotonic() > self._timeouts_expire:
            self._by_row[self._by_row == _TIMED_OUT] = _UNJUDGED
            self._timeouts_expire = float("inf")
        if self._version == tracker.version:
            return
        if self._network_version != tracker.network_version:
            self._network_version = tracker.network_version
            self._supply.clear()
        self._by_row[changed_at > self._version] = _UNJUDGED
        for each in tracker.network_use_since(self._version):
            supply = self._supply_of(each, deadline)
            if self._supply.get(each.name) != supply:
                self._supply[each.name] = supply
                self._by_row[tracker.rows(each.node_selection)] = _UNJUDGED
        self._version = tracker.version

    def _supply_of(self, network: ResourceSlice, deadline: float) -> Hashable:
        """As much of a slice's use as bears on verdicts, so that taking one of many devices voids none."""
        held, shape = self._tracker.held, self.shape
        kinds = Counter[Hashable]()
        try:
            for each in until(deadline, network.devices):
                verdicts = {alternative.selects(each, deadline) for alternative in shape.alternatives}
                if verdicts - {True, False}:
                    return object()  # Whether the search meets the error depends on every device before it.
                if True in verdicts:
                    kinds[shape.kind_of(each, deadline), each.node_selection, each.id in held] += 1
        except TimeoutError:
            return object()
        return frozenset((kind, min(count, shape.most_devices)) for kind, count in kinds.items())
