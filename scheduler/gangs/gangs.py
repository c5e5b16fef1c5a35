"""What the core asks about gangs, and the state that all profiles share about them."""

from collections.abc import Sequence

from scheduler.cache.bounded import Bounded
from scheduler.cache.events import FINISHED_PODS, PENDING_PODS, Event
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.framework import NODES, OWN_POD, PODS, Action, Handle, Hint, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.gangs.gang import PLUGIN, Gang
from scheduler.gangs.groups import changed_group
from scheduler.gangs.members import members_of
from scheduler.gangs.min_resources import MinResources
from scheduler.gangs.planning import MIN_RESOURCES
from scheduler.gangs.podgroups import Disruption, GroupRef, group_of, groups_of, native_group_of
from scheduler.gangs.settings import CoschedulingArgs
from scheduler.gangs.topology.levels import Scope
from scheduler.gangs.topology.ranks import role_of
from scheduler.gangs.topology.terms import NO_TERMS, terms_of
from scheduler.gangs.victim_rule import gang_rule
from scheduler.model.device_slices import DEVICE_CLASSES, RESOURCE_SLICES
from scheduler.preemption.evaluator import evaluator_of

GANG = "Gang"
"""Stands where a plugin's name would, in every refusal of a whole gang."""
AWAITS_VICTIMS = "awaits-victims"
"""The same, for a gang whose victims make room under a `max`, of which the hints for room know nothing."""


class Gangs:
    """It knows of no gang until some profile enables Coscheduling."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._cache = cache = shared.cache
        self.args: dict[str, CoschedulingArgs] = {}
        """By profile, for those that decide gangs."""
        self._set_up = False
        self.deciding: Gang | None = None
        """The gang whose decision is running at this moment."""
        self._failed_bindings: Bounded[str, str] = Bounded(16_384)
        self._to_wake: dict[GroupRef, None] = {}
        self._refused: set[GroupRef] = set()
        self.members = members_of(cache)
        self.min_resources = MinResources(shared, self.members, self.args)
        more_room = (
            Action.ADD | Action.UPDATE_NODE_ALLOCATABLE | Action.UPDATE_NODE_LABEL | Action.UPDATE_NODE_TAINT
        )
        self.hints: dict[str, Sequence[Hint]] = {
            GANG: [Hint(OWN_POD, Action.UPDATE)],
            AWAITS_VICTIMS: [Hint(PODS, Action.DELETE, lambda pod, old, _: cache.is_leaving(old))],
            MIN_RESOURCES: [
                Hint(NODES, more_room),
                Hint(PODS, Action.DELETE | Action.UPDATE_POD_SCALE_DOWN),
                Hint(DEVICE_CLASSES, Action.ADD | Action.UPDATE),
                Hint(RESOURCE_SLICES, Action.ADD),
            ],
        }

    def enable(self, handle: Handle, args: CoschedulingArgs) -> None:
        self.members.watch(handle)
        if (handle.profile, "preFilter", PLUGIN) in self._shared.enabled:
            self.args[handle.profile] = args
        if not self._set_up:
            self._set_up = True
            for listener in (self._wake_members, self.min_resources.on_event):
                self._cache.subscribe(listener)
            self._cache.reservations.rank_rules.append(self._ranks_ahead)
            evaluator_of(self._shared).rules.append(gang_rule(self._cache, self.members))

    # Who is decided together

    def key_of(self, pod: Pod) -> GroupRef | None:
        """The gang that a waiting pod would be decided with, were that gang short of its minimum."""
        judgeable = pod.scheduler_name in self.args and not (pod.unreadable or pod.unsupported)
        return group_of(pod) if judgeable else None

    def is_below_minimum(self, ref: GroupRef) -> bool:
        group = self.members.group(ref)
        return (
            group is not None and not group.rules.unsupported and self.members.quorum(ref, group).missing > 0
        )

    def is_broken(self, pod: Pod) -> bool:
        """Whether some of the pod's gang holds room, yet too little of it to run."""
        ref = self.key_of(pod)
        return ref is not None and bool(self.members.placed(ref)) and self.is_below_minimum(ref)

    def waiting(self, ref: GroupRef) -> list[Pod]:
        return [pod for pod in self.members.unplaced(ref) if not pod.terminating and self.key_of(pod) == ref]

    def short_gang(self, ref: GroupRef, waiting: Sequence[Pod]) -> Gang | None:
        members, group = self.members, self.members.group(ref)
        if group is None or not self.is_below_minimum(ref):
            return None
        placed, topology = list(members.placed(ref)), group.rules.topology
        home = members.homes(ref, topology).required(Scope(topology.levels)) if topology.required else None
        outstanding = {} if placed else members.outstanding(ref, group)
        is_nominated = any(pod.uid in self._cache.nominations for pod in waiting)
        return Gang(ref, group, waiting, placed, home, members.quorum(ref, group), outstanding, is_nominated)

    def goes_whole(self, ref: GroupRef) -> bool:
        """Whether the group has lost so many members to a preemption that the rest must follow."""
        group = self.members.group(ref)
        if group is None or group.rules.disruption is Disruption.SINGLE:
            return False
        return group.rules.disruption is Disruption.ALL or self.members.quorum(ref, group).missing > 0

    def preferred_node(self, pod: Pod) -> str:
        """A preemptor goes back to its node. A member whose binding failed there is placed afresh."""
        nominated = self._cache.nominated_node(pod)
        return "" if not nominated or self._failed_bindings.get(pod.uid) == nominated else nominated

    # What the core has decided

    def keep_room(self, pod: Pod, node_name: str) -> None:
        """After a failed binding. A member that its gang needs keeps its node through its backoff."""
        if self.is_broken(pod):
            self._failed_bindings.put(pod.uid, node_name)
            self._cache.nominate(pod, node_name)

    # Who may use a gang's reserved room

    def _ranks_ahead(self, pod: Pod, reservation: Reservation) -> bool:
        ref = self.key_of(pod)
        if ref is None or ref == reservation.owner:
            return ref is not None
        if reservation.purpose is Purpose.PLACEMENT:
            return False
        # A gang that has started frees its room only once it has all its members, so keeping it out could
        # deadlock.
        if self._is_really_broken(pod, ref):
            return True
        has_started = self._cache.reservations.get(Purpose.MIN_RESOURCES, ref) is not None
        return has_started and reservation.purpose is Purpose.STARVATION

    def _is_really_broken(self, pod: Pod, ref: GroupRef) -> bool:
        """While a gang is being decided it has members on nodes for a moment, and those do not count."""
        deciding = self.deciding
        return bool(deciding.placed) if deciding is not None and deciding.ref == ref else self.is_broken(pod)

    # Waking

    def _wake_members(self, event: Event) -> None:
        """Not hints, which would be asked about every waiting member whenever any pod or group changes."""
        resource, _, old, new = event
        if isinstance(new or old, Pod) and not ((old and group_of(old)) or (new and group_of(new))):
            return
        if resource is PODS or resource is FINISHED_PODS:
            before, after = (pod and (groups_of(pod), pod.terminating, pod.disrupted) for pod in (old, new))
            if before != after or resource is FINISHED_PODS:
                for ref in dict.fromkeys(ref for each in (before, after) if each for ref in each[0]):
                    if ref not in self._to_wake and self._is_news(ref, old, new):
                        self._wake_soon(ref)
        if resource is PODS or resource is PENDING_PODS:
            if (native := native_group_of(new or old)) and self._is_judged_otherwise(native):
                self._wake(native)
            for ref in groups_of(old) if old else ():
                if self._asks_otherwise(ref, old, new):
                    self._wake_soon(ref)
        elif changed := changed_group(event):
            has_new_rules = old is None or new is None or old.rules != new.rules
            if self._is_judged_otherwise(changed) or has_new_rules:
                self._wake(changed)

    def _is_judged_otherwise(self, ref: GroupRef) -> bool:
        """Whether a group has come to be refused, or ceased to be. Its members may disagree, for one."""
        group = self.members.group(ref)
        was_refused, is_refused = ref in self._refused, group is not None and bool(group.rules.unsupported)
        (self._refused.add if is_refused else self._refused.discard)(ref)
        return is_refused != was_refused

    def _asks_otherwise(self, ref: GroupRef, old: Pod, new: Pod | None) -> bool:
        """Whether a member's change or departure has changed the topology or the subgroups of the rest."""
        roster, terms = self.members.roster(ref), terms_of(old)
        if new is not None and terms_of(new) != terms:
            return True
        if terms is not NO_TERMS and (terms, role_of(old)) not in roster.terms:
            return True
        if not roster.has_sub_groups:
            return False
        latest = self._cache.pods.get(old.name, old.namespace)
        return latest is None or (latest.terminating, latest.labels) != (old.terminating, old.labels)

    def _is_news(self, ref: GroupRef, old: Pod | None, new: Pod | None) -> bool:
        """Whether a member that takes or leaves a node changes what the waiting ones may do."""
        pod, group = new or old, self.members.group(ref)
        assert pod is not None
        # If the pod still waits, it is only a nomination or an assumption that has ended.
        if group is None or self._cache.waiting(pod):
            return False
        if old is None and pod.uid in self._cache.assumed:
            # Of berth's own placements, only the one that reaches the minimum is news to the others.
            before, now = self.members.quorum(ref, group, (pod,)), self.members.quorum(ref, group)
            return before.missing > 0 and not now.missing
        rules = group.rules
        if rules.min_member and self.members.quorum(ref, group, (pod,)).missing:
            return True
        # With members to spare each waiting pod is decided alone, and only the domain ties it to the others.
        if not rules.topology.is_binding:
            return False
        host, homes = self._cache.nodes.get(pod.node_name), self.members.homes(ref, rules.topology)
        return any(
            list(homes.paths(scope, scope.levels.depth))
            != [host and self.members.network.path(host, scope.levels.required)]
            for scope in rules.topology.scopes_of(pod)
            if scope.levels.depth
        )

    def _wake_soon(self, ref: GroupRef) -> None:
        """Before the next decision, so that a burst of departures goes through the waiting members once."""
        if self.deciding is not None:  # The core holds these back until it knows the outcome.
            self._wake(ref)
        elif self.members.unplaced(ref):
            self._to_wake[ref] = None
            self._shared.waker.call_at(self._shared.clock.now(), self._wake_all)

    def _wake_all(self) -> None:
        refs, self._to_wake = self._to_wake, {}
        for ref in refs:
            self._wake(ref)

    def _wake(self, ref: GroupRef) -> None:
        if waiting := self.members.unplaced(ref):
            self._shared.waker.wake(PLUGIN, waiting, from_user=False)
