"""Two ways to play a history through the scheduling core, and to judge each decision."""

from collections import Counter
from unittest import mock

from scheduler.core.decisions import Placement
from scheduler.framework import Status
from scheduler.framework.status_error import StatusError
from scheduler.queue import unschedulable
from tests.core.offline import OfflineCluster, enabling
from tests.oracle.histories import History, manifest_of
from tests.oracle.rules import CPU, DEVICES

_CHANGES = 30
_MOST_DECISIONS = 400
_LONGER_THAN_ANY_BACKOFF = 11


class _Check:
    def __init__(self, seed, hold_after, **options):
        by_priority = seed // 6 % 2 == 1
        args = {"Coscheduling": {"holdAfterSeconds": hold_after}}
        args["DynamicResources"] = {"preemptByPriority": by_priority}
        profile = enabling(args=args)
        # This oracle knows minimums and not shares. tests/teams has the one that knows both.
        profile["plugins"]["multiPoint"]["disabled"] = [{"name": "TeamScheduling"}]
        self.cluster = OfflineCluster({"profiles": [profile]})
        self.history = History(seed, self.cluster, **options)
        self.history.world.devices_by_priority = by_priority
        self.world, self.dice, self.seed = self.history.world, self.history.dice, seed
        self.seen = Counter()

    def play(self):
        # With many waiting units, freed room wakes them one at a time. Half the histories go that way.
        with mock.patch.object(unschedulable, "_FEW", 0 if self.seed % 2 else 100):
            return self._play()

    def _play(self):
        try:
            self.history.begin()
            for _ in range(_CHANGES):
                self.history.change()
                self.settle()
        except Exception as error:
            pods = "\n".join(map(repr, self.world.pods.values()))
            error.add_note(f"seed {self.seed}\n{self.world.nodes}\n{self.world.quotas}\n{pods}")
            raise
        return self.seen

    def placed(self, placements):
        world = self.world
        placement = {world.pods[each.pod.name]: each.node.name for each in placements}
        gang = next(iter(placement)).gang
        assert not world.obstacles(placement), f"{placement} overfills a node"
        assert world.is_coherent(placement), f"{placement} breaks a rule of claims or racks"
        assert world.within_max(list(placement)), f"{placement} exceeds a max"
        assert not gang or len(placement) >= world.missing(gang), f"{placement} is only part of a gang"
        for pod, node in placement.items():
            pod.node = node
        self.seen["gangs" if len(placement) > 1 else "pods"] += 1


class AgainstOracle(_Check):
    """Victims leave at once and no room is reserved, so the oracle can say exactly what must happen."""

    def __init__(self, seed):
        super().__init__(seed, hold_after=0)

    def settle(self):
        for _ in range(_MOST_DECISIONS):
            outcomes = self.cluster.step()
            if not outcomes:
                return self._nothing_more_is_possible()
            if isinstance(outcomes[0], Placement):
                self.placed(outcomes)
            elif any(each.victims for each in outcomes):
                self._preempted(outcomes)
        raise AssertionError("the cluster never comes to rest")

    def _nothing_more_is_possible(self):
        for pods, needed in self.world.waiting_units():
            for placement in self.world.placements(pods, needed):
                assert self.world.obstacles(placement), f"{pods} wait, but {placement} fits"
            for placement, victims in self.world.preemptions(pods, needed):
                raise AssertionError(f"{pods} wait, but {placement} fits without {victims}")
            self.seen["waits"] += 1

    def _preempted(self, refusals):
        world, first = self.world, refusals[0].pod
        victims = [world.pods[victim.name] for each in refusals for victim in each.victims]
        pods, needed = next(unit for unit in world.waiting_units() if world.pods[first.name] in unit[0])
        nominated = ((each.pod.name, self.cluster.cache.nominated_node(each.pod)) for each in refusals)
        placement = {world.pods[name]: node for name, node in nominated if node}
        owed = world.owed_by_minimum(pods) if world.is_owed(pods, needed, surely=False) else set()
        groups = world.taken_with(victims)
        what = f"evicting {victims} for {placement}"

        assert sorted(map(repr, victims)) == sorted(repr(p) for each in groups for p in each), (
            f"{what} leaves part of a gang"
        )
        readings = [short for short in world.readings_of_short(placement) if short] or [set()]
        assert any(world.may_evict(pods[0], owed, victims, each) for each in readings), f"{what} is forbidden"
        keeping = world.keep_their_devices(pods[0], owed, victims)
        assert not world.obstacles(placement, victims, keeping), f"{what} takes devices with no ground"
        for spared in groups:
            rest = [pod for pod in victims if pod not in spared]
            assert world.obstacles(placement, rest, keeping), f"{what} takes {spared} in vain"
        for _, others in world.preemptions(pods, needed) if world.does_harm(victims) else ():
            assert world.does_harm(others), f"{what} breaks a gang or a budget, and {others} would not"

        self.seen["preempting gangs" if needed > 1 else "preempting pods"] += 1
        self.seen["reclaims"] += any(victim.priority == first.priority for victim in victims)
        self.seen["gangs evicted"] += any(len(each) > 1 for each in groups)
        if any(DEVICES in each for each in world.obstacles(placement).values()):
            self.seen["devices by priority" if world.devices_by_priority else "devices reclaimed"] += 1
        for victim in victims:
            self.history.remove(victim)
        outcomes = self.cluster.schedule(first)
        assert all(isinstance(each, Placement) for each in outcomes), f"{what} did not let it in: {outcomes}"
        self.placed(outcomes)
        for victim in victims if self.dice.random() < 0.7 else ():
            self.history.replace(victim)


class AgainstForcedRetries(_Check):
    """Victims linger, bindings fail and room is reserved.

    Whatever a retry would achieve, a hint must start.
    """

    def __init__(self, seed):
        super().__init__(seed, hold_after=15, min_resources=True)
        self.cluster.binds = False
        self._leaving = []

    def settle(self):
        self._come_to_rest()
        while self._leaving and self.dice.random() < 0.6:
            victim = self._leaving.pop(self.dice.randrange(len(self._leaving)))
            if victim.name in self.world.pods:
                self.history.remove(victim)
                self.history.replace(victim)
                self._come_to_rest()

    def _come_to_rest(self):
        for _ in range(_MOST_DECISIONS):
            if outcomes := self.cluster.step():
                self._carry_out(outcomes)
            elif any(unit.place.value == "backoff" for unit in self.cluster.queue):
                self.cluster.clock.advance(_LONGER_THAN_ANY_BACKOFF)
            else:
                self._retries_achieve_nothing()
                self._borrowers_keep_nobody_from_their_minimum()
                self.cluster.clock.advance(4)
                return
        raise AssertionError("the cluster never comes to rest")

    def _carry_out(self, outcomes):
        if not isinstance(outcomes[0], Placement):
            for victim in (self.world.pods[each.name] for refusal in outcomes for each in refusal.victims):
                self._leaving.append(victim)
                self.cluster.apply(manifest_of(victim, deletionTimestamp="2030-01-01T00:00:00Z"))
                self.seen["victims"] += 1
            return
        free_before = self.world.free(CPU)
        self.placed(outcomes)
        self._min_resources_are_kept(self.world.pods[outcomes[0].pod.name], free_before)
        for placement in outcomes:
            pod = self.world.pods[placement.pod.name]
            if self.dice.random() < 0.9:
                self.cluster.apply(manifest_of(pod))
                continue
            pod.node = None
            error = StatusError("DefaultBinder", Status.error("the binding was refused"))
            self.cluster.scheduler.binding_failed(placement, error, self.cluster.clock.now())
            self.seen["failed bindings"] += 1

    def _min_resources_are_kept(self, pod, free_before):
        """A plain pod with no claim to precedence leaves the started gangs what they still need."""
        if pod.gang or pod.priority or pod.team in self.world.quotas or self._leaving:
            return
        started = {gang: self.world.bound(gang=gang) for gang in self.history.gangs if gang.min_cpu}
        fresh = {gang: pods for gang, pods in started.items() if pods and not gang.run and not gang.succeeded}
        awaited = sum(gang.min_cpu - sum(each.asks[CPU] for each in pods) for gang, pods in fresh.items())
        assert self.world.free(CPU) >= min(awaited, free_before), f"{pod} took room that minResources keeps"
        self.seen["kept"] += bool(awaited)

    def _borrowers_keep_nobody_from_their_minimum(self):
        world, cache = self.world, self.cluster.cache
        owners = {each.namespace for each in cache.reservations.of_gangs.values()}
        if owners != {"free"} or cache.nominations:
            return
        for pods, _ in world.waiting_units():
            if not pods[0].gang and world.is_owed(pods, 1, surely=True):
                assert all(map(world.obstacles, world.placements(pods, 1))), (
                    f"{pods} is kept from its minimum"
                )

    def _retries_achieve_nothing(self):
        cluster = self.cluster
        self.seen["reserved"] += bool(cluster.cache.reservations.of_gangs)
        for unit in list(cluster.queue):
            for pod in unit.pods[:1]:
                for outcome in cluster.schedule(pod):
                    assert not isinstance(outcome, Placement), f"nothing woke {pod.name}, which fits"
                    assert not outcome.victims, f"nothing woke {pod.name}, which can preempt"
