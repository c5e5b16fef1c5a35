"""The room that is reserved for a job that has waited too long, so that smaller ones cannot starve it.

If the pods in its way have time limits, the reservation has a start, and other pods are backfilled until
then.

If not, berth bounds what may stand idle: twice the nodes that the job needs, and only for as long as pods
keep leaving them. After a timeout the room is open for a while, and then berth tries again for longer, so
that the job gets through in the end if the pods in its way do end.

No `nominatedNodeName` is written, since that would hide the job from autoscalers.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from scheduler.cache.events import Event
from scheduler.cache.nodes import Nodes
from scheduler.cache.reservation import Place, Purpose, Reservation, total_demand
from scheduler.framework import NODES, PODS, Action, NodeInfo
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.packing import Packer
from scheduler.line.endings import OVERDUE_AFTER, Endings, Need
from scheduler.line.job import Job
from scheduler.line.time_limits import TimeLimits
from scheduler.line.timed_places import TimedPlaces, by_arithmetic, by_trials, exact_need, is_plain
from scheduler.line.untimed_places import Shapes, choose_places, most_that_fits, readiness, stays
from scheduler.runtime.extender_calls import Resumable
from scheduler.teams.teams import Teams

_FREED = Action.DELETE | Action.UPDATE_POD_SCALE_DOWN
_HARMLESS = Action.UPDATE_NODE_CONDITION | Action.UPDATE_NODE_ANNOTATION
_TRIALS_EVERY = 60.0  # Seconds, at least, between the plans for a job that is not plain.


class Hold:
    """`plan` comes first, and nothing is reserved until `publish`."""

    def __init__(
        self,
        shared: SharedState,
        endings: Endings,
        job: Job,
        timeout: float,
        plan_again: Callable[[Job], None],
        timed_out: Callable[[Job, float], None],
    ) -> None:
        self._shared = shared
        self._cache = shared.cache
        self._endings = endings
        self.job = job
        self._timeout = timeout
        self._plan_again = partial(plan_again, job)
        self._timed_out = timed_out
        self.places: dict[str, Place] = {}
        self.start: float | None = None
        self._spare: dict[str, Place] = {}
        self._until = math.inf
        self._plain: tuple[Need, int] | None = None
        """If arithmetic is enough to plan again: what for, and the version of the nodes."""
        self._planned_at = -math.inf
        # These three serve while it has no start.
        self._shapes: Shapes = []
        self._planned: frozenset[str] = frozenset()
        """The nodes on which the job is known to fit. They stay, while further ones come and go."""
        self._fewest_pods: dict[str, int] = {}

    def plan(self, packer: Packer) -> Resumable[bool]:
        """False if the job would not fit however many pods ended."""
        need, self._planned_at, timed = exact_need(packer, self.job), self._shared.clock.now(), None
        self._plain = (need, self._cache.table.nodes_version) if is_plain(packer) else None
        if self._endings.are_known:
            timed = (
                self._by_arithmetic(need)
                if self._plain
                else (yield from by_trials(packer, self._endings, need))
            )
        if timed:
            self._take(timed)
        elif self.start is not None or not self.places:
            if (found := (yield from choose_places(packer))) is None:
                return False
            (self._shapes, self.places), self.start = found, None
            self._planned, self._until = frozenset(self.places), self._shared.clock.now() + self._timeout
            self._fewest_pods = {name: len(self._cache.pods_on(name)) for name in self.places}
        return True

    def _by_arithmetic(self, need: Need) -> TimedPlaces | None:
        held = self.places.keys() & self._cache.table.infos.keys()
        return by_arithmetic(self._shared, self._endings, self.job, need, held)

    @property
    def _plain_need(self) -> Need | None:
        return self._plain[0] if self._plain and self._plain[1] == self._cache.table.nodes_version else None

    def _take(self, timed: TimedPlaces) -> None:
        """A start that has passed stays, so that the timeout counts from it."""
        now = self._shared.clock.now()
        has_passed = self.start is not None and self.start <= now and timed.start <= now
        self.start, self.places = self.start if has_passed else max(timed.start, now), timed.places
        self._spare = self._emptiest_others() if timed.start > now and self._is_behind else {}
        assert self.start is not None
        self._until = self.start + self._timeout

    @property
    def _is_behind(self) -> bool:
        return self._shared.get(Teams).is_behind(self.job.account, self.job.resource)

    def _emptiest_others(self) -> dict[str, Place]:
        """As many nodes again, for a team that is behind.

        A node with many small pods is seldom the first to be free by their limits. So their team could fill
        each gap that they leave, and keep more than its share for ever.
        """
        job, table = self.job, self._cache.table
        offered, used = self._shared.get(Teams).sizes.on_nodes(job.resource)
        need, held = job.need(self._shared), table.named(self.places).indices
        rows = need.rows
        if need.domains is not None:  # Room in another domain would be of no use beside these places.
            rows = rows[np.isin(need.domains, need.domains[np.isin(rows, held)])]
        rows = rows[(used[rows] < offered[rows]) & (offered[rows] >= job.amounts[job.resource])]
        emptiest = Nodes(table, rows[used[rows].argsort(kind="stable")[: 2 * len(self.places)]])
        names = [node.name for node in emptiest if node and node.name not in self.places]
        return dict(zip(names, self.places.values(), strict=False))

    def publish(self) -> None:
        gang, waker = self.job.gang, self._shared.waker
        needed = total_demand(gang.waiting[: gang.quorum.missing]) | Counter(gang.outstanding)
        places = {name: self._still_needed(name, place) for name, place in self.places.items()}
        places |= {} if self.start is None else self._spare
        owner = gang.ref, gang.name, gang.ref.namespace, gang.priority
        self._cache.reserve(
            Reservation(Purpose.STARVATION, *owner, places, needed, self._until, self.start, self.job.pod)
        )
        overdue = math.inf if self.start is None else self.start + OVERDUE_AFTER
        waker.call_at(
            min(overdue if overdue > self._shared.clock.now() else math.inf, self._until), self._on_time
        )

    def _still_needed(self, node_name: str, place: Place) -> Place:
        """What the pods that end in time will give back need not be kept of what is free now."""
        info = self._cache.table.infos.get(node_name)
        if self.start is None or info is None:
            return place
        leaving = total_demand(pod for end, pod in self._endings.on(info) if end <= self.start)
        return place._replace(amounts=Counter(place.amounts) - leaving) if leaving else place

    def release(self) -> None:
        self._shared.waker.cancel(self._on_time)
        self._shared.waker.cancel(self._improve)
        self._shared.waker.cancel(self.publish)
        self._cache.release(Purpose.STARVATION, self.job.gang.ref)

    # Keeping up

    def is_voided_by(self, event: Event) -> bool:
        old, new = event.old, event.new
        if event.resource is PODS and old is None:
            return new.node_name in self.places and stays(new, self.job.gang)
        return (
            event.resource is NODES
            and old is not None
            and old.name in self.places
            and bool(event.action & ~_HARMLESS)
        )

    def on_pod(self, event: Event) -> None:
        info = self._cache.table.infos.get((event.old or event.new).node_name)
        if info is None or info.node is None:
            return
        is_held = info.name in self.places
        if event.action & _FREED and (
            self._renew(info) | self._extend(info) if self.start is None else is_held
        ):
            self.publish()  # At once, before any hint takes that room for free.
        elif event.old is None and is_held and self.start is not None:
            # A backfilled pod will give its room back, so less of what is still free need be kept.
            self._shared.waker.call_at(self._shared.clock.now(), self.publish)
        if self._may_change_the_plan(event, info):
            self.improve_soon()

    def _may_change_the_plan(self, event: Event, info: NodeInfo) -> bool:
        if self.start is None:
            return event.old is not None
        if info.name in self.places:
            return event.old is not None or self._shared.get(TimeLimits).gone_by(event.new) > self.start
        return event.old is not None and (
            self._is_behind or self._endings.has_room_before(self.start, info, self.job.amounts)
        )

    def improve_soon(self) -> None:
        soonest = -math.inf if self._plain_need else self._planned_at + _TRIALS_EVERY
        self._shared.waker.call_at(max(self._shared.clock.now(), soonest), self._improve)

    def _improve(self) -> None:
        """Pods end before their limits, or overrun them, so other nodes may have become the first."""
        if self.start is None and not self._endings.are_known:
            return
        if (need := self._plain_need) is None:
            self._plan_again()
        elif timed := self._by_arithmetic(need):
            before = self.start, self.places, self._spare
            self._take(timed)
            if (self.start, self.places, self._spare) != before:
                self.publish()
        elif self.start is not None:
            self._plan_again()

    def _on_time(self) -> None:
        if self._shared.clock.now() >= self._until:
            self._timed_out(self.job, self._timeout)
        else:
            self._shared.waker.call_at(self._until, self._on_time)
            self._improve()

    def _renew(self, info: NodeInfo) -> bool:
        """A reserved node that is emptier than ever before shows that the wait is getting somewhere."""
        if info.name not in self.places or len(info.pods) >= self._fewest_pods[info.name]:
            return False
        self._fewest_pods[info.name] = len(info.pods)
        until = self._shared.clock.now() + self._timeout
        if until - self._until < self._timeout / 100:
            return False
        self._until = until
        return True

    def _extend(self, info: NodeInfo) -> bool:
        """Nobody knows which nodes will drain, so reserve those too that pods are seen to leave."""
        place, held = most_that_fits(self.job.gang, self._shapes, info), self.places.get(info.name)
        if held is not None and not Counter(place.amounts) > Counter(held.amounts):
            return False
        if not place.pods:
            return False
        further = [name for name in self.places if name not in self._planned] if held is None else []
        if len(further) >= len(self._planned):
            infos = self._cache.table.infos
            worst = min(further, key=lambda name: (readiness(infos[name], self.places[name]), name))
            if readiness(infos[worst], self.places[worst]) >= readiness(info, place):
                return False
            del self.places[worst]
        self.places[info.name] = place
        self._fewest_pods.setdefault(info.name, len(info.pods))
        return True
