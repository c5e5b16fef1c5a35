"""One pod's decision, with no cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.framework import CycleState, Plugin, Status
from scheduler.runtime.cycle import SchedulingCycle
from tests.core.offline import OfflineCluster, drain, offline, placements
from tests.harness import objects
from tests.parity.world import World


def nodes(count, **fields):
    return [objects.node(f"node-{number}", **fields) for number in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_the_same_input_gives_the_same_decisions_in_any_order_of_arrival(seed):
    world = World(seed, nodes=14, profile_count=3)
    manifests = [*world.objects, *(world.pod() for _ in range(30))]
    for manifest in manifests:
        if manifest["kind"] == "Pod":
            manifest["spec"]["priority"] = world.dice.choice([0, 0, 5])

    def outcome():
        world.dice.shuffle(manifests)
        scheduler = OfflineCluster(world.config)
        for manifest in manifests:
            scheduler.apply(manifest)
        refusals = [each for each in drain(scheduler) if hasattr(each, "victims")]
        return placements(scheduler), [(r.pod.name, r.message, [v.name for v in r.victims]) for r in refusals]

    first = outcome()
    assert sum(bool(node) for name, node in first[0].items() if name.startswith("pod-")) > 5
    assert outcome() == first
    assert outcome() == first


def test_ties_are_spread_over_the_nodes():
    scheduler = offline(*nodes(10))
    assert len({scheduler.evaluate(objects.pod(f"pod-{number}")).node for number in range(100)}) == 10


@pytest.mark.parametrize("count", [2, 20])
class TestSaturation:
    @pytest.mark.parametrize("amount", ["8Ei", "9223372036854775807", "100E", "1e400"])
    def test_an_oversized_request_fits_nowhere(self, count, amount):
        verdict = offline(*nodes(count, memory=amount)).evaluate(
            objects.pod("p", requests={"memory": amount})
        )
        assert verdict.message.startswith(f"0/{count} nodes are available: {count} Insufficient memory.")

    def test_oversized_pods_fill_their_node_and_leave_it_as_it_was(self, count):
        giants = [objects.pod(name, requests={"memory": "7Ei"}, nodeName="node-0") for name in "abc"]
        scheduler, pod = offline(*nodes(count)), objects.pod("p", requests={"memory": "32Gi"})
        before = scheduler.evaluate(pod)
        for giant in giants:
            scheduler.apply(giant)
            assert "node-0" not in scheduler.evaluate(pod).feasible
        for giant in giants:
            scheduler.delete(giant)
        assert scheduler.evaluate(pod) == before

    def test_scores_on_huge_nodes_do_not_wrap(self, count):
        pod = objects.pod("p", requests={"cpu": 2, "memory": "2Ei"})
        scores = offline(*nodes(count, memory="4Ei")).evaluate(pod).scores["node-0"]
        assert (scores["NodeResourcesFit"], scores["NodeResourcesBalancedAllocation"]) == (50, 100)


class Counting(Plugin):
    """Per node. It passes those labelled as open."""

    def setup(self):
        self.filtered, self.scored = [], []

    def filter(self, state, pod, node):
        self.filtered.append(node.name)
        return None if "open" in node.labels else Status.unresolvable("closed")

    def score(self, state, pod, node):
        self.scored.append(node.name)
        return 0


def counted(manifests, percentage):
    config = {"percentageOfNodesToScore": percentage}
    scheduler = offline(*manifests, objects.pod("p"), plugins=[Counting], config=config)
    (decision,) = drain(scheduler)
    return decision, scheduler.frameworks["berth"].plugins["Counting"]


@pytest.mark.parametrize(("percentage", "enough"), [(0, 188), (10, 100), (30, 120), (100, 400)])
def test_per_node_plugins_stop_at_the_percentage_of_nodes_to_score(percentage, enough):
    _, plugin = counted(nodes(400, labels={"open": ""}), percentage)
    assert len(set(plugin.filtered)) == len(plugin.filtered) == enough
    assert sorted(plugin.scored) == sorted(plugin.filtered)


def test_they_go_on_until_a_node_is_found_or_every_one_is_refused():
    decision, _ = counted([*nodes(399), objects.node("needle", labels={"open": ""})], 10)
    assert decision.node.name == "needle"
    decision, _ = counted(nodes(400), 10)
    assert decision.message.startswith("0/400 nodes are available: 400 closed.")


def test_they_see_only_the_survivors_of_the_array_filters():
    cordoned = nodes(20, spec={"unschedulable": True})
    _, plugin = counted([*cordoned, objects.node("n", labels={"open": ""})], 100)
    assert plugin.filtered == ["n"]


def test_array_plugins_judge_every_node_whatever_the_percentage():
    cluster = [*nodes(399), objects.node("roomy", cpu=64)]
    scheduler = offline(*cluster, config={"percentageOfNodesToScore": 1})
    assert {scheduler.evaluate(objects.pod(name, requests={"cpu": 2})).node for name in "abcdef"} == {"roomy"}


def nominee(priority, **spec):
    status = {"nominatedNodeName": "node-0"}
    return objects.pod("nominee", priority=priority, schedulerName="other", status=status, **spec)


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize(("priority", "holds"), [(4, False), (5, True)])
@pytest.mark.parametrize(
    "container",
    [objects.container(requests={"cpu": 3}), objects.container(ports=[{"hostPort": 80}])],
    ids=["room", "port"],
)
def test_a_nominee_holds_its_place_against_all_but_higher_priorities(count, priority, holds, container):
    scheduler = offline(*nodes(count), nominee(priority, containers=[container]))
    feasible = scheduler.evaluate(objects.pod("p", priority=5, containers=[container])).feasible
    assert ("node-0" not in feasible, len(feasible)) == (holds, count - holds)


def test_scores_ignore_nominees():
    seen = []

    class Roomiest(Plugin):
        def score_nodes(self, state, pod, nodes):
            seen.append(nodes.free("cpu").tolist())

    offline(*nodes(2), nominee(9, requests={"cpu": 3}), plugins=[Roomiest]).evaluate(objects.pod("p"))
    assert seen[0] == [4000, 4000]


def test_a_plugin_that_raises_fails_that_attempt_and_holds_nothing():
    class Faulty(Plugin):
        def reserve(self, state, pod, node):
            raise KeyError("rack")

    scheduler = offline(*nodes(1), objects.pod("p"), plugins=[Faulty])
    (refusal,) = drain(scheduler)
    assert refusal.reason == "SchedulerError"
    assert refusal.message == "running Reserve plugin \"Faulty\": KeyError: 'rack'"
    assert placements(scheduler) == {"p": ""}


def test_evaluating_and_preempting_leave_the_cache_as_it_was():
    victim = objects.pod(
        "victim", nodeName="node-0", containers=[objects.container(ports=[{"hostPort": 80}])]
    )
    pod = objects.pod("p", priority=5, containers=victim["spec"]["containers"])
    scheduler = offline(*nodes(1), victim, pod, nominee(9))
    cache, events = scheduler.cache, []
    cache.subscribe(events.append)
    attempt = SchedulingCycle(scheduler.frameworks["berth"], cache.pods.get("p", "default"))
    assert not attempt.feasible()
    assert list(attempt.post_filter().preemption.candidates) == ["node-0"]
    assert placements(scheduler) == {"victim": "node-0", "p": "", "nominee": ""}
    assert (list(cache.nominations), events) == (["default/nominee"], [])


def test_cycle_state_tells_a_missing_key_from_none():
    state = CycleState()
    state.write("nothing", None)
    assert (state.read("nothing"), state.read("absent", 7)) == (None, 7)
    with pytest.raises(KeyError, match="absent"):
        state.read("absent")


def test_cycle_state_loses_no_write_under_threads():
    state = CycleState()

    def work(thread):
        for number in range(5000):
            state.write((thread, number), number)
            state.write("shared", (thread, thread))
            first, second = state.read("shared")
            assert (first, state.read((thread, number))) == (second, number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert all(state.read((thread, number)) == number for thread in range(8) for number in range(5000))
    assert [name for name in dir(state) if not name.startswith("_")] == ["read", "write"]


def test_a_position_picks_one_node():
    picked = []

    class Probe(Plugin):
        def pre_score(self, state, pod, nodes):
            large = nodes[nodes.allocatable("cpu") > 1000]
            picked.extend([nodes[0], nodes[-1], large[large.allocatable("cpu").argmin()]])

    cluster = [objects.node(name, cpu=cpu) for name, cpu in (("a", 1), ("b", 2), ("c", 3))]
    offline(*cluster, objects.pod("p"), plugins=[Probe]).step()
    assert [node.name for node in picked] == ["a", "c", "b"]
