"""What the core asks about moves, and the limits that make them come to rest.

1. `plan` looks for a few pods whose moves let a refused job in.
2. `start` reserves each destination. The core nominates the job to its nodes, and the effects evict the pods.
3. The pods' controllers create replacements, each of which is tried on its destination first.

Every plan ends with one more job placed and no pod lost, so moves cannot go round in circles. Should the
cluster spoil a plan, the job gets only a few more.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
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
from scheduler.moves.restrictions import restriction_of
from scheduler.moves.reviews import Reviews
from scheduler.moves.search import Search, is_free_in_all, least_needed
from scheduler.moves.settings import PLUGIN, RelocationArgs
from scheduler.preemption.evaluator import evaluator_of
from scheduler.preemption.rules import Check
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
    has_ended: bool = False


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

    def marked_pods_that_stay(self, gang: Gang) -> dict[str, list[Pod]]:
        """By their restriction, which is in words that follow "a pod that"."""
        staying, checks = defaultdict(list), self._checks_for(gang.waiting[0])
        for pod in (pod for name in self.marks.nodes() for pod in self._cache.pods_on(name).values()):
            if self.marks.of(pod) and (why := self._restriction_of(pod, checks) or self._objection_to([pod])):
                staying[why].append(pod)
        return staying

    def why_none_for(self, gang: Gang) -> str | None:
        """Why no pod is moved for this job, whichever are marked."""
        framework = self.frameworks[gang.waiting[0].scheduler_name]
        if not any(step.plugin == PLUGIN for step in framework.steps["postFilter"]):
            return f"the plugin {PLUGIN} is disabled"
        if not all(pod.may_preempt for pod in gang.waiting):
            return "it has preemptionPolicy Never"
        if any(map(self._needs_extender, gang.waiting)):
            return "an extender would be asked about it"
        if self._latest(gang).number >= _MOST_PLANS:
            return f"pods have been moved for it {_MOST_PLANS} times"
        if self._cache.reservations.destination_of(gang.waiting[0]):
            return "it replaces a pod that was moved"
        return None

    def _packer_for(self, gang: Gang) -> Packer | None:
        """None if no pod is to be moved for this job, or room is being made for it already."""
        evicting = self._cache.evicting
        if self.why_none_for(gang) or any(
            pod.uid in evicting or (pod.terminating and pod.preempted) for pod in self._on_its_nodes(gang)
        ):
            self._reviews.discard(gang.waiting[0].uid)
            return None
        return Packer(self.frameworks, self._shared, gang, {}, lambda pod: "")

    def _on_its_nodes(self, gang: Gang) -> list[Pod]:
        """The pods on the nodes to which the job is nominated."""
        names = filter(None, dict.fromkeys(map(self._cache.nominated_node, gang.waiting)))
        return [pod for name in names for pod in self._cache.pods_on(name).values()]

    def _search(self, packer: Packer, nodes: Nodes, is_marked: Callable[[Pod], bool]) -> Plan | None:
        args, checks = self._args[packer.framework.name], self._checks_for(packer.members[0])
        most = min(args.max_moves_per_job, args.max_moves_per_minute)
        members = {pod.uid for pod in packer.members}

        def may_move(pod: Pod) -> bool:
            return pod.uid not in members and is_marked(pod) and not self._restriction_of(pod, checks)

        def allows(pods: Sequence[Pod]) -> bool:
            return len(pods) <= most and not self._objection_to(pods)

        return Search(packer, self.frameworks, nodes, may_move, allows).cheapest()

    def _checks_for(self, waiter: Pod) -> list[Check]:
        """A victim rule with hints is about shares or gangs, which a move leaves as they are."""
        rules, profiles = evaluator_of(self._shared).rules, (None, waiter.scheduler_name)
        checks = (rule.check_for(waiter) for rule in rules if not rule.hints and rule.profile in profiles)
        return [check for check in checks if check]

    def _restriction_of(self, pod: Pod, checks: Sequence[Check]) -> str | None:
        if restriction := restriction_of(self._shared, pod):
            return restriction
        if any(each.protects(pod) for each in checks):
            return "is protected from preemption"
        # A user's filter may read any field, and only a pod that carries the mark itself is kept whole.
        if not (pod.settings.movable or self.frameworks[pod.scheduler_name].judges_by_shape):
            return "does not carry the mark itself, while its profile has a filter of your own"
        if self._needs_extender(pod):
            return "an extender would be asked about"
        if not self.can_be_replaced(pod):
            return "nothing would replace"
        min_runtime = self._teams.team_of(pod).spec.min_runtime
        safe_until = running_since(pod) + min_runtime if min_runtime else 0
        safe_until = max(safe_until, self._left_alone_until.get(pod.uid) or 0)
        if safe_until > self._clock.now():
            self._reviews.at(safe_until)
            return "has run for less than its team's minRuntime, or was moved a short while ago"
        return None

    def _needs_extender(self, pod: Pod) -> bool:
        return any(extender.is_interested(pod) for extender in self.extenders)

    def _objection_to(self, pods: Sequence[Pod]) -> str | None:
        """To evicting all of these. The status of a Job or of a budget may not show the latest moves yet."""
        earlier, budgets = self._replacements.moved_pods(), evaluator_of(self._shared).disruption_budgets
        if jobs := {job.uid: job for job in map(self._teams.owners.job_of, pods) if job}:
            evictions = Counter(pod.controller.uid for pod in (*earlier, *pods) if pod.controller)
            if any(evictions[uid] > job.spare_evictions for uid, job in jobs.items()):
                return "has a Job that its eviction would fail, by backoffLimit or podFailurePolicy"
        if budgets is None or not budgets.store:
            return None
        if any(len(budgets.covering(pod)) > 1 for pod in pods):  # The API server evicts no such pod.
            return "has several PodDisruptionBudgets"
        violating = budgets.violating([*filter(self._is_yet_to_go, earlier), *pods])
        if any(pod.uid in violating for pod in pods):
            return "has a PodDisruptionBudget that allows no eviction now"
        return None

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

    def resume(self, gang: Gang) -> None:
        """Takes over an earlier leader's plan, which shows as evicted pods on the job's nominated nodes."""
        args = self._args.get(gang.waiting[0].scheduler_name)
        if args is None or not self.marks.nodes() or self._started.get(gang.identity):
            return
        evicted = (pod for pod in self._on_its_nodes(gang) if pod.terminating and pod.disrupted)
        if moved := [pod for pod in evicted if not pod.preempted and self.marks.of(pod)]:
            uids = frozenset(pod.uid for pod in moved)
            self._cache.evicting.update(uids)
            until = max(pod.deletion_deadline for pod in moved) + args.reservation_seconds
            self._started.put(gang.identity, _Started(1, uids, until))

    def awaited_by(self, gang: Gang) -> int:
        """How many of the pods that were moved for the job are still there, until the time is up."""
        latest = self._latest(gang)
        return len(latest.uids & self._cache.evicting) if self._clock.now() < latest.until else 0

    def end_plan(self, gang: Gang) -> bool:
        """For a job that awaits no move and still lacks room. Whether its nomination is that of a plan."""
        latest = self._started.get(gang.identity)
        if latest is None or latest.has_ended:
            return False
        self._started.put(gang.identity, latest._replace(has_ended=True))
        victims = self._cache.evicting - latest.uids  # It may have preempted since.
        return victims.isdisjoint(pod.uid for pod in self._on_its_nodes(gang))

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
