"""Filter's results, counted in the device table, or else kept for each set of requests and group of nodes."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from scheduler.framework import Handle, Mask, Node, Status
from scheduler.framework.experimental import Budget, Ints, current_budget, node_table
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.device_slices import DEVICE_CLASSES
from scheduler.plugins.devices.allocator import DeviceCost, allocate, unsupported_fields
from scheduler.plugins.devices.device_table import DeviceTable
from scheduler.plugins.devices.limits import STEPS_PER_NODE, OutOfSteps, SearchTimeout, StepLimit
from scheduler.plugins.devices.node_groups import UNGROUPED, Grouping, NodeGroups
from scheduler.plugins.devices.picks import DeviceResult
from scheduler.plugins.devices.pools import UNDECLARED, Pool
from scheduler.plugins.devices.requests import AllocationError, PodRequests
from scheduler.plugins.devices.results import Document, allocation_document
from scheduler.plugins.devices.selectors import SelectorCache
from scheduler.plugins.devices.share_filter import ShareFilter
from scheduler.plugins.devices.sized_cache import SizedCache
from scheduler.plugins.devices.tracker import DeviceTracker

NO_FIT = Status.unresolvable("cannot allocate all claims")
TIMEOUT = Status.unresolvable("timed out trying to allocate devices")

# A node's code is an index into `_Results.statuses`.
FITS, _NOT_SEARCHED, _NEEDS_LONG_SEARCH, _TIMED_OUT, _DOES_NOT_FIT = range(5)

# A gang's budget can be many seconds' worth, and it can pause only between members.
_STEPS_PER_CALL = 500_000
_STEPS_TO_GROUP = 400_000
_STEPS_FOR_SHARES = 300_000
_SHORT_SEARCH = 5_000
# Reserve repeats a search that Filter has seen succeed, so it may overdraw the budget by this much.
_STEPS_TO_RESERVE = STEPS_PER_NODE + 50_000
_STEPS_FOR_CHEAPEST = 5_000
# Past this, a node that fits is enough. The rest of the budget is for a gang's other members.
_SPENT_ON_MORE_NODES = 300_000

_GROUP_BYTES = 64 << 20
_TABLE_BYTES = 32 << 20
_RESULT_BYTES = 32 << 20


class _Results:
    def __init__(self, requests: PodRequests) -> None:
        self.requests = requests
        self.numbering: object = None
        self.by_group: Ints = np.zeros(0, np.int64)
        self.points_by_group: Ints = np.zeros(0, np.int64)
        self.statuses: list[Status | None] = [None, TIMEOUT, TIMEOUT, TIMEOUT, NO_FIT]
        self.share_filter = ShareFilter(requests) if ShareFilter.can_judge(requests) else None

    @property
    def size(self) -> int:
        shares = self.share_filter.size if self.share_filter else 0
        return self.requests.size + 2 * self.by_group.nbytes + 200 * len(self.statuses) + shares

    def follow(self, groups: NodeGroups) -> None:
        kept = self.by_group if self.numbering is groups.numbering else self.by_group[:0]
        if missing := len(groups) - len(kept):
            self.by_group = np.concatenate((kept, np.full(missing, _NOT_SEARCHED)))
            self.points_by_group = np.concatenate((self.points_by_group[: len(kept)], np.full(missing, 0)))
            self.numbering = groups.numbering

    def code_of(self, status: Status) -> int:
        if status not in self.statuses:
            self.statuses.append(status)
        return self.statuses.index(status)


class FilterCache:
    """A result holds for as long as its group exists, since a node whose devices change joins another."""

    def __init__(self, handle: Handle, tracker: DeviceTracker) -> None:
        self._handle = handle
        self._tracker = tracker
        self._classes = handle.watch(DEVICE_CLASSES)
        self._selectors = SelectorCache()
        self._groups: SizedCache[Grouping, NodeGroups] = SizedCache(_GROUP_BYTES)
        self._tables: SizedCache[Hashable, DeviceTable] = SizedCache(_TABLE_BYTES)
        self._results: SizedCache[Hashable, _Results] = SizedCache(_RESULT_BYTES)

    def requests(self, claims: Sequence[ResourceClaim], steps_per_node: int) -> PodRequests:
        return self._entry(claims, steps_per_node)[1].requests

    def filter(
        self, claims: Sequence[ResourceClaim], rows: Ints, steps_per_node: int
    ) -> tuple[Ints, Sequence[Status | None]]:
        """A code for each node, and the status that each code stands for. Raises `AllocationError`.

        Nodes that there were no steps for read as timeouts, and the budget is marked as cut short.
        """
        codes, _, statuses = self._judge(claims, rows, steps_per_node)
        current_budget(self._handle).cut_short |= _is_unfinished(codes)
        return codes, statuses

    def points(self, claims: Sequence[ResourceClaim], rows: Ints, steps_per_node: int) -> Ints:
        """What each node that fits earns for its alternatives. Raises `AllocationError`."""
        return self._judge(claims, rows, steps_per_node)[1]

    def allocate(
        self, claims: Sequence[ResourceClaim], node: Node, steps_per_node: int, cost: DeviceCost | None = None
    ) -> list[Document] | None:
        """Each claim's `status.allocation`, or None for no fit. Raises `AllocationError` or `OutOfSteps`."""
        requests, budget = self.requests(claims, steps_per_node), current_budget(self._handle)
        limit = StepLimit(budget, budget.spent + _STEPS_TO_RESERVE)
        pools = self._tracker.pools(node_table(self._handle).infos[node.name].row, limit)
        cheapest = self._cheapest(requests, pools, cost) if cost else None
        if (picks := cheapest or allocate(requests, pools, self._tracker.held, limit)) is None:
            return None
        return [
            allocation_document(claim, [each for each in picks if each.alternative.claim == index], node.name)
            for index, claim in enumerate(claims)
        ]

    def _cheapest(
        self, requests: PodRequests, pools: Sequence[Pool], cost: DeviceCost
    ) -> list[DeviceResult] | None:
        """None if it gives up. Filter has tried devices in their own order, and only that is sure to work."""
        if any(len(alternatives) > 1 for alternatives in requests.by_request[1:]):
            return None  # The devices of one request could cost a later one its first alternative.
        budget = current_budget(self._handle)
        limit = StepLimit(budget, budget.spent + _STEPS_FOR_CHEAPEST)
        try:
            return allocate(requests, pools, self._tracker.held, limit, cost)
        except (AllocationError, OutOfSteps):
            return None

    def _judge(
        self, claims: Sequence[ResourceClaim], rows: Ints, steps_per_node: int
    ) -> tuple[Ints, Ints, Sequence[Status | None]]:
        key, results = self._entry(claims, steps_per_node)
        if counted := self._by_table(results, rows):
            settled, fits, points = counted
            codes = np.where(fits, FITS, _DOES_NOT_FIT)
            if len(left := (~settled).nonzero()[0]):
                codes[left], points[left] = self._by_group(results, rows[left], steps_per_node)
        else:
            codes, points = self._by_group(results, rows, steps_per_node)
        self._results.put(key, results, results.size)
        return codes, points, results.statuses

    def _by_table(self, results: _Results, rows: Ints) -> tuple[Mask, Mask, Ints] | None:
        if results.share_filter is None or not self._tracker.has_shared_devices:
            return None
        limit = StepLimit.within(current_budget(self._handle), _STEPS_FOR_SHARES)
        reads = results.requests.grouping.reads
        table = self._tables.get(reads) or DeviceTable(reads, self._tracker)
        counted = results.share_filter.judge(table, rows, limit)
        self._tables.put(reads, table, table.size)
        return counted

    def _by_group(self, results: _Results, rows: Ints, steps_per_node: int) -> tuple[Ints, Ints]:
        budget = current_budget(self._handle)
        limit, grouping = StepLimit.within(budget, _STEPS_PER_CALL), results.requests.grouping
        groups = self._groups.get(grouping) or NodeGroups(grouping, self._tracker)
        group_of = groups.of(rows, StepLimit.within(budget, _STEPS_TO_GROUP))
        results.follow(groups)
        self._groups.put(grouping, groups, groups.size)
        limit.charge(20 + len(rows) // 50)
        codes = results.by_group[group_of]
        if _is_unfinished(codes):
            self._search_groups(results, rows, group_of, limit, steps_per_node)
            codes = results.by_group[group_of]
        return codes, results.points_by_group[group_of]

    def _entry(self, claims: Sequence[ResourceClaim], steps_per_node: int) -> tuple[Hashable, _Results]:
        demands = tuple(claim.demand for claim in claims)
        key = demands, self._classes.version, steps_per_node
        if (results := self._results.get(key)) is None:
            results = _Results(PodRequests(demands, self._classes.get, self._selectors))
            current_budget(self._handle).spent += results.requests.size // 50
            self._results.put(key, results, results.size)
        return key, results

    def _search_groups(
        self, results: _Results, rows: Ints, group_of: Ints, limit: StepLimit, steps_per_node: int
    ) -> None:
        """Each group gets a short search before any gets a long one, so hard ones hide no easy one."""
        by_group = results.by_group
        row_of = np.full(len(by_group), -1)
        row_of[group_of[::-1]] = rows[::-1]
        row_of[UNGROUPED] = -1
        present = (row_of >= 0).nonzero()[0]
        for waiting, steps in ((_NOT_SEARCHED, _SHORT_SEARCH), (_NEEDS_LONG_SEARCH, math.inf)):
            for group in present[by_group[present] == waiting].tolist():
                if waiting == _NEEDS_LONG_SEARCH and _has_enough(limit.budget, by_group[present]):
                    return
                try:
                    found = self._search(results, int(row_of[group]), limit, steps, steps_per_node)
                except OutOfSteps:
                    return
                by_group[group], results.points_by_group[group] = found

    def _search(
        self, results: _Results, row: int, limit: StepLimit, steps: float, steps_per_node: int
    ) -> tuple[int, int]:
        """The node's code, and its points."""
        pools, own = self._tracker.pools(row, limit), limit.for_one_node(steps, steps_per_node)
        try:
            if (picks := allocate(results.requests, pools, self._tracker.held, own)) is not None:
                return FITS, sum(each.points for each in {pick.alternative for pick in picks})
            return results.code_of(_refusal(pools, unsupported_fields(results.requests, pools, own))), 0
        except SearchTimeout:
            return _TIMED_OUT, 0
        except OutOfSteps:
            limit.check()  # If the whole call must stop, the node has not had its search.
            return _NEEDS_LONG_SEARCH, 0


def _refusal(pools: Sequence[Pool], unsupported: Sequence[str]) -> Status:
    """It says what was passed over. It names no pool, since it stands for a whole group of nodes."""
    fields = [each for each in unsupported if each != UNDECLARED]
    notes = [f"berth cannot evaluate devices with {', '.join(fields)}"] if fields else []
    if UNDECLARED in unsupported:
        notes.append(UNDECLARED)
    if invalid := next((pool.invalid for pool in pools if pool.invalid), ""):
        notes.append(f"invalid resource pools were encountered: {invalid}")
    if any(pool.incomplete for pool in pools):
        notes.append("a resource pool is incomplete")
    return Status.unresolvable(f"{NO_FIT.message} ({'; '.join(notes)})") if notes else NO_FIT


def _is_unfinished(codes: Ints) -> bool:
    return bool(np.count_nonzero((codes == _NOT_SEARCHED) | (codes == _NEEDS_LONG_SEARCH)))


def _has_enough(budget: Budget, codes: Ints) -> bool:
    return budget.spent >= _SPENT_ON_MORE_NODES and FITS in codes
