"""A job is a gang or a single pod that lacks room. A pool holds the jobs that want the same nodes."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework import Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang
from scheduler.gangs.members import members_of
from scheduler.line.endings import Need
from scheduler.queue.team_order import TeamOrder
from scheduler.teams.sizes import Sizes, scarcity

_MOST_RESOURCES = 8


class Forecast(NamedTuple):
    place: int
    """In line, from 1. It is 0 for a job that no node could take."""
    start: float | None
    sentence: str


@dataclass(slots=True)
class Wait:
    """It outlasts a change to the job."""

    due: float
    """From when room may be reserved for it."""
    timeouts: int = 0


@dataclass(eq=False, slots=True)
class Job:
    gang: Gang
    pod: Pod
    """One of the members that need most."""
    amounts: Mapping[str, int]
    """Of that member, the scarcest resource first."""
    count: int
    pool: "Pool"
    account: int
    team: str
    run_time: float
    seniority: tuple[int, float, str]
    """The lowest in a team gets room reserved first."""
    order: Any
    wait: Wait
    teams_version: int
    has_changed: bool = False
    """It joins afresh with its next refusal."""
    could_fit: bool = True
    """If not, it has no place in its pool."""
    told: tuple[str, str, Forecast] | None = None
    """The reason and message of its last refusal, and the forecast that went with them."""

    @property
    def resource(self) -> str:
        return next(iter(self.amounts))

    @property
    def amount(self) -> float:
        return float(self.amounts[self.resource]) * self.count

    @property
    def size(self) -> Hashable:
        """Jobs of one size fit the same empty nodes."""
        gang, claims = self.gang, bool(self.pod.resource_claims)
        return (
            self.pool,
            *self.amounts.items(),
            self.count,
            claims,
            gang.home,
            gang.group.rules.topology.required,
        )

    def need(self, shared: SharedState, rows: Ints | None = None) -> Need:
        """On these nodes, or else on its pool's."""
        keys, home = self.gang.group.rules.topology.required, self.gang.home
        rows = self.pool.rows if rows is None else rows
        if not keys:
            return Need(self.amounts, self.count, rows)
        domains = members_of(shared.cache).network.domains(keys)
        ids = domains.ids[rows]
        is_open = ids > 0 if home is None else ids == domains.id_of.get(home.values, -1)
        return Need(self.amounts, self.count, rows[is_open], ids[is_open])


def main_need(shared: SharedState, sizes: Sizes, gang: Gang) -> tuple[Pod, dict[str, int], int]:
    """The largest members that the gang cannot do without: one of them, its size, and their number."""
    counts = shared.counts_resource.get(gang.waiting[0].scheduler_name, lambda resource: False)
    alike: dict[tuple[tuple[str, int], ...], list[Pod]] = {}
    for pod in gang.waiting:
        alike.setdefault(tuple(sizes.of(pod).items()), []).append(pod)
    options = []
    for size, pods in alike.items():
        names = (name for name, amount in size if amount and counts(name) and sizes.main_name(name) == name)
        names_in_order = sorted(
            names, key=lambda name: (-scarcity(name), "gpu" not in name, name != "memory")
        )
        amounts = {name: min(dict(size)[name], 2**63) for name in names_in_order[:_MOST_RESOURCES]} | {
            "pods": 1
        }
        needed, (resource, amount) = (
            gang.quorum.missing - len(gang.waiting) + len(pods),
            next(iter(amounts.items())),
        )
        weight = (
            (True, scarcity(resource), amount * needed)
            if needed > 0
            else (False, -scarcity(resource), -amount)
        )
        options.append((weight, pods[0], amounts, max(needed, 1)))
    return max(options, key=lambda option: option[0])[1:]


def fits_empty_nodes(shared: SharedState, sizes: Sizes, job: Job) -> bool:
    """Claims may be shared, so arithmetic cannot rule out a job that has some."""
    need = job.need(shared)
    if job.pod.resource_claims or not len(need.rows):
        return bool(len(need.rows))
    copies = np.full(len(need.rows), np.inf)
    for name, amount in need.amounts.items():
        np.minimum(copies, sizes.on_nodes(name)[0][need.rows] // float(amount), out=copies)
    return bool(
        (copies.sum() if need.domains is None else np.bincount(need.domains, copies).max()) >= need.pods
    )


class Ahead(NamedTuple):
    jobs: int
    work: float
    """Their amounts times their run times."""
    for_ever: float
    """The amounts of those with no limit."""
    of_other_teams: float
    """All the work that they have waiting."""


@dataclass
class _TeamLine:
    """Parallel lists, in the order of the queue."""

    keys: list[Any] = field(default_factory=list)
    work: list[float] = field(default_factory=list)
    for_ever: list[float] = field(default_factory=list)
    total_work: int = 0


@dataclass(eq=False)
class Pool:
    key: Hashable
    due: TeamOrder[Job]
    """Those that have waited long enough."""
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    largest_node: int = 0
    """By the pool's resource."""
    nodes_version: Hashable = None
    size: int = 0
    rests_until: float = 0.0
    """Room was kept for a single pod in vain, and is not kept for the next either until then."""
    timeouts: int = 0
    _total_work: int = 0
    _lines: dict[str, _TeamLine] = field(default_factory=dict)

    def add(self, job: Job) -> None:
        line = self._lines.get(job.team) or self._lines.setdefault(job.team, _TeamLine())
        position, has_limit = bisect_left(line.keys, job.order), job.run_time < math.inf
        line.keys.insert(position, job.order)
        line.work.insert(position, work := job.amount * job.run_time if has_limit else 0.0)
        line.for_ever.insert(position, 0.0 if has_limit else job.amount)
        line.total_work += int(work)
        self._total_work += int(work)

    def remove(self, job: Job) -> None:
        line = self._lines[job.team]
        position = bisect_left(line.keys, job.order)
        line.total_work -= int(line.work[position])
        self._total_work -= int(line.work[position])
        lists: Sequence[list[Any]] = line.keys, line.work, line.for_ever
        for each in lists:
            del each[position]
        if not line.keys:
            del self._lines[job.team]

    def move(self, job: Job, *, to_the_front: bool) -> None:
        """A job that has room reserved stands first."""
        self.remove(job)
        job.order = not to_the_front, *job.order[1:]
        self.add(job)

    def ahead_of(self, job: Job) -> Ahead:
        """The first three figures are of its own team."""
        line = self._lines[job.team]
        position = bisect_left(line.keys, job.order)
        work, for_ever = sum(line.work[:position]), sum(line.for_ever[:position])
        return Ahead(position, work, for_ever, self._total_work - line.total_work)
