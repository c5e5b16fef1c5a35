"""What the core asks about moves, and the limits that make them come to rest.

1. `plan` looks for a few pods whose moves let a refused job in.
2. `start` reserves each destination. The core nominates the job to its nodes, and the effects evict the pods.
3. The pods' controllers create replacements, each of which is tried on its destination first.

Every plan ends with one more job placed and no pod lost, so moves cannot go round in circles. Should the
cluster spoil a plan, the job gets only a few more.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import PENDING_PODS, RESERVATIONS, Event
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.extender import Extender
from scheduler.framework import NODES, PODS, Action, Handle, Nodes, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import Gang
from scheduler.gangs.packing import Packer
from scheduler.gangs.plans import Plan
from scheduler.model.pod import running_since
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.model.victims import Move
from scheduler.moves.marks import Marks
from scheduler.moves.recent_total import RecentTotal
from scheduler.moves.replacements import Replacements
from scheduler.moves.restrictions import must_stay
from scheduler.moves.reviews import Reviews
from scheduler.moves.search import Search, is_free_in_all, least_needed
from scheduler.moves.settings import PLUGIN, RelocationArgs
from scheduler.preemption.evaluator import evaluator_of
from scheduler.runtime.framework import Framework
from scheduler.teams.team import TEAMS
from scheduler.teams.teams import Teams

_MOST_STEPS_IN_VAIN = 600_000  # In five seconds, so that many hopeless jobs cannot hold up the others.
_LEFT_ALONE = 600.0  # Seconds, for a replacement and for a pod whose eviction has failed.
_MOST_PLANS = 3  # That are carried out for one job.
_REMEMBERED = 16_384
_MAY_HELP = ~(Action.UPDATE_NODE_CONDITION | Action.UPDATE_NODE_ANNOTATION)


class _Started(NamedTuple):
    """A job's latest plan."""

    number: int = 0
    uids: frozenset[str] = frozenset()
    until: float = 0.0


class Moves:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._cache = shared.cache
        self._clock = shared.clock
        self._teams = shared.get(Teams)
        self.frameworks: Mapping[str, Framework] = {}
        self.extenders: Sequence[Extender] = ()
        self.can_be_replaced: Callable[[Pod], bool] = lambda pod: True
        """For a driver that stands in for only some controllers."""
        self.marks = Marks(shared)
        self._args: dict[str, RelocationArgs] = {}
        self._replacements = Replacements(shared, self._leave_alone)
        self._reviews = Reviews(shared, self.marks.nodes)
        self._recent_moves = RecentTotal(shared.clock, 60)
        self._steps_in_vain = RecentTotal(shared.clock, 5)
        self._started: Bounded[Hashable, _Started] = Bounded(_REMEMBERED)
        self._left_alone_until: Bounded[str, float] = Bounded(_REMEMBERED)

    def enable(self, handle: Handle, args: RelocationArgs) -> None:
        self._teams.owners.watch(handle)
        evaluator_of(self._shared).set_up(handle)
        if not self._args:
            self._cache.subscribe(self._on_event)
            self._cache.reservations.rank_rules.append(self._has_its_room)
        self._args[handle.profile] = args

    # Planning

    def might_help(self) -> bool:
        """All that a refusal costs while no pod is marked."""
        if self.marks.nodes():
            return True
        self._reviews.has_passed_over_jobs = True
        return False

    def plan(self, gang: Gang) -> Plan | None:
        """For a job that lacks room."""
        if not self.might_help() or (packer := self._packer_for(gang)) is None:
            return None
        needed, budget = least_needed(packer), self._shared.budget
        self._reviews.add(gang, needed)
        if not is_free_in_all(self._cache.table.all(), needed):
            return None
        most = self._args[packer.framework.name].max_moves_per_minute
        if self._recent_moves.total() >= most:
            self._reviews.at(self._recent_moves.falls_at)
            return None
        if self._steps_in_vain.total() >= _MOST_STEPS_IN_VAIN:
            budget.gave_up = True
            self._reviews.again(gang)
            return None
        nodes, before = self._cache.table.named(self.marks.nodes()), budget.spent
        found = self._search(packer, nodes, lambda pod: bool(self.marks.of(pod)))
        if found and self._recent_moves.total() + len(found.moves) <= most:
            return found
        if found:
            self._reviews.at(self._recent_moves.falls_at)
        self._steps_in_vain.add(budget.spent - before)
        return None

    def plan_if_marked(self, gang: Gang) -> Plan | None:
        """As if every pod were marked, but for those that are marked `"false"`."""
        self.marks.catch_up()
        if (packer := self._packer_for(gang)) is None:
            return None
        return self._search(packer, self._cache.table.all(), lambda pod: self.marks.of(pod) is not False)

    def _packer_for(self, gang: Gang) -> Packer | None:
        """None if no pod is to be moved for this job."""
        cache, framework = self._cache, self.frameworks[gang.waiting[0].scheduler_name]
        nominated = dict.fromkeys(map(cache.nominated_node, gang.waiting))
        may_move_others = (
            any(step.plugin == PLUGIN for step in framework.steps["postFilter"])
            and self._latest(gang).number < _MOST_PLANS
            and all(pod.may_preempt and not self._needs_extender(pod) for pod in gang.waiting)
            and not cache.reservations.destination_of(gang.waiting[0])
            and not any(
                pod.uid in cache.evicting for name in nominated for pod in cache.pods_on(name).values()
            )
        )
        if not may_move_others:
            self._reviews.discard(gang.waiting[0].uid)
            return None
        return Packer(self.frameworks, self._shared, gang, {}, lambda pod: "")

    def _search(self, packer: Packer, nodes: Nodes, is_marked: Callable[[Pod], bool]) -> Plan | None:
        lead = packer.members[0]
        args, evaluator = self._args[packer.framework.name], evaluator_of(self._shared)
        # A rule with hints is about shares or gangs, which a move leaves as they are.
        rules = (
            each for each in evaluator.rules if not each.hints and each.profile in (None, lead.scheduler_name)
        )
        checks = [check for rule in rules if (check := rule.check_for(lead))]
        members = {pod.uid for pod in packer.members}

        def may_move(pod: Pod) -> bool:
            is_candidate = pod.uid not in members and is_marked(pod) and not must_stay(self._shared, pod)
            return is_candidate and not any(each.protects(pod) for each in checks) and self._may_move_now(pod)

        allows = partial(self._allows, min(args.max_moves_per_job, args.max_moves_per_minute))
        return Search(packer, self.frameworks, nodes, may_move, allows).cheapest()

    def _may_move_now(self, pod: Pod) -> bool:
        # A user's filter may read any field, and only a pod that carries the mark itself is kept whole.
        is_judged = pod.settings.movable or self.frameworks[pod.scheduler_name].judges_by_shape
        if not is_judged or self._needs_extender(pod) or not self.can_be_replaced(pod):
            return False
        min_runtime = self._teams.team_of(pod).spec.min_runtime
        safe_until = running_since(pod) + min_runtime if min_runtime else 0
        safe_until = max(safe_until, self._left_alone_until.get(pod.uid) or 0)
        if safe_until > self._clock.now():
            self._reviews.at(safe_until)
        return safe_until <= self._clock.now()

    def _needs_extender(self, pod: Pod) -> bool:
        return any(extender.is_interested(pod) for extender in self.extenders)

    def _allows(self, most: int, pods: Sequence[Pod]) -> bool:
        budgets = evaluator_of(self._shared).disruption_budgets
        if len(pods) > most or budgets is None or not budgets.store:
            return len(pods) <= most
        # The API server evicts no pod that several budgets cover. A budget's status may not show the
        # latest moves yet.
        if any(len(budgets.covering(pod)) > 1 for pod in pods):
            return False
        earlier = [pod for pod in self._replacements.moved_pods() if self._is_yet_to_go(pod)]
        return budgets.violating([*earlier, *pods]).isdisjoint(pod.uid for pod in pods)

    def _is_yet_to_go(self, pod: Pod) -> bool:
        latest = self._cache.pods.get(pod.key)
        return latest is not None and latest.uid == pod.uid and not latest.terminating

    # Carrying a plan out

    def start(self, gang: Gang, moves: Sequence[Move]) -> None:
        now, args = self._clock.now(), self._args[gang.waiting[0].scheduler_name]
        # Some controllers create the replacement only once the pod has gone.
        ends = [now + move.pod.grace_seconds + args.reservation_seconds for move in moves]
        for move, until in zip(moves, ends, strict=True):
            self._replacements.reserve(move, gang.priority, until)
        uids = frozenset(move.pod.uid for move in moves)
        self._cache.evicting.update(uids)
        self._recent_moves.add(len(moves))
        self._started.put(gang.identity, _Started(self._latest(gang).number + 1, uids, max(ends)))
        self._reviews.discard(gang.waiting[0].uid)

    def awaited_by(self, gang: Gang) -> int:
        """How many of the pods that were moved for the job are still there, until the time is up."""
        latest = self._latest(gang)
        return len(latest.uids & self._cache.evicting) if self._clock.now() < latest.until else 0

    def remark_for(self, gang: Gang) -> str:
        """For its refusal's message. It names no pod, since the reader may have no rights to see them."""
        return f"Waiting for {self.awaited_by(gang)} pod(s) to move to other nodes."

    def eviction_failed(self, pod: Pod, *, may_be_gone: bool) -> None:
        """If the eviction may have gone through after all, the destination stays reserved."""
        self._leave_alone(pod)
        if may_be_gone:
            self._cache.evicting.discard(pod.uid)

    def call_off(self, pod: Pod) -> None:
        if pod.uid in self._cache.evicting:
            self._cache.evicting.remove(pod.uid)
            self._replacements.release(pod.uid)

    def nothing_moved_for(self, gang: Gang) -> None:
        """The plan does not count as one of the job's."""
        self._started.put(gang.identity, _Started(max(self._latest(gang).number - 1, 0)))

    def _latest(self, gang: Gang) -> _Started:
        return self._started.get(gang.identity) or _Started()

    def _leave_alone(self, pod: Pod) -> None:
        self._left_alone_until.put(pod.uid, self._clock.now() + _LEFT_ALONE)

    def _has_its_room(self, pod: Pod, reservation: Reservation) -> bool:
        """Room that was reserved for a starving job after the move began does not keep a replacement out."""
        destination = self._cache.reservations.destination_of(pod)
        return reservation.purpose is Purpose.STARVATION and destination in reservation.places

    # Keeping up

    def _on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if self._replacements:
            self._replacements.on_event(event)
        if self.marks.on_event(event) or (resource is TEAMS and new and new.spec.movable and action):
            if self._reviews or self._reviews.has_passed_over_jobs:
                self._reviews.soon()
        elif self._reviews and resource is PENDING_PODS and new is None:
            self._reviews.discard(old.uid)
        elif self._reviews and self._may_help(event):
            self._reviews.soon()

    def _may_help(self, event: Event) -> bool:
        if event.resource is PODS:  # A nomination that ends looks like a deletion, but its pod still waits.
            return event.old is not None and not self._cache.waiting(event.old)
        if event.resource is RESERVATIONS:  # A gang that pauses would otherwise keep waking itself.
            return event.old.purpose is not Purpose.PLACEMENT
        return bool(event.action & _MAY_HELP) and event.resource in (NODES, POD_DISRUPTION_BUDGETS)
