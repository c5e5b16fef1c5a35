import pytest

from tests.harness.objects import node
from tests.teams.support import GPU, HOUR, World, gang, gpu_node, job, jobs, team

RED, BLUE = team("red"), team("blue")


def red_holds_all(*more, teams=(RED, BLUE), **fields):
    world = World(gpu_node("a"), *teams, *jobs("red", 8, **fields))
    world.apply(*more)
    return world


# The loops that users of other schedulers have reported


def test_two_teams_whose_pods_overshoot_their_minimums_do_not_swap():
    teams = [team(name, min={"cpu": 5}) for name in ("red", "blue")]
    world = World(node("a", cpu=11), *teams, *jobs("red", 6, 0, cpu=2))
    world.apply(*jobs("blue", 6, 0, cpu=2))
    assert world.come_to_rest(HOUR).running("cpu") == {"red": 6000, "blue": 4000}
    assert len(world.evicted) == 2


def test_the_share_is_judged_on_the_victims_that_are_left_after_some_are_spared():
    """Sparing the small pod would leave the large one to go, and take red below its share."""
    world = World(gpu_node("a"), RED, BLUE, job("red-large", 5, team="red"), *jobs("red", 3))
    world.apply(job("blue-0", 4, team="blue"))
    assert not world.come_to_rest().evicted
    world.apply(job("blue-1", 3, team="blue"))
    assert world.come_to_rest().running() == {"red": 5, "blue": 3}


def test_the_first_victim_to_end_does_not_come_back_while_the_taker_waits_for_the_last():
    world = red_holds_all(job("blue-0", 4, team="blue"), priority=100)
    assert len(world.leaving) == 4
    while world.leaving:
        assert "blue" not in world.running()
        world.let_victims_go(world.leaving[0])
        world.wait(30)
    assert (world.running(), len(world.evicted)) == ({"red": 4, "blue": 4}, 4)


def test_a_victim_that_sorts_ahead_of_the_taker_does_not_take_its_room_back():
    world = red_holds_all(*gang("blue", 2, 2, team="blue", priority=-5), priority=100)
    assert world.come_to_rest(HOUR).running() == {"red": 4, "blue": 4}
    assert len(world.evicted) == 4


def test_a_broken_gang_goes_before_a_team_that_is_further_below_its_share():
    header, first, second = gang("red", 2, 4, team="red")
    first["spec"]["nodeName"] = "a"
    world = World(gpu_node("a"), RED, BLUE, *jobs("blue", 4, preemptionPolicy="Never"), header, first, second)
    assert world.running() == {"red": 8}


def test_teams_that_are_short_of_different_resources_do_not_swap():
    """Each could find the other above its share of one resource."""
    world = World(gpu_node("a", cpu=16), RED, BLUE, *jobs("red", 8, 1, cpu=1), *jobs("blue", 2, 0, cpu=4))
    world.apply(*jobs("blue", 8, 1, cpu=2, prefix="blue-gpu"), *jobs("red", 4, 0, cpu=3, prefix="red-cpu"))
    world.come_to_rest()
    evicted = len(world.evicted)
    assert len(world.come_to_rest(10 * HOUR).evicted) == evicted < 16


# Who may be taken


def test_only_the_resource_that_is_short_is_taken():
    world = World(gpu_node("a", cpu=8), RED, BLUE, *jobs("red", 4, 1, cpu=2))
    world.apply(job("blue-0", 0, team="blue", cpu=2))
    assert not world.come_to_rest().evicted


def test_a_gang_reclaims_only_if_all_of_it_stays_within_the_share():
    assert not red_holds_all(*gang("blue", 5, 1, team="blue")).come_to_rest().evicted
    assert red_holds_all(*gang("blue", 4, 1, team="blue")).come_to_rest().running() == {"red": 4, "blue": 4}


def test_a_gang_is_not_reclaimed_if_that_takes_its_team_below_its_share():
    world = World(gpu_node("a"), RED, BLUE, *gang("red", 8, 1, team="red"))
    world.apply(job("blue-0", team="blue"))
    assert not world.come_to_rest().evicted


def test_a_pod_is_safe_for_its_teams_min_runtime_and_no_longer():
    teams = team("top", minRuntime="10m", namespaces=[]), team("red", parent="top"), BLUE
    world = red_holds_all(job("blue-0", team="blue"), teams=teams)
    world.cluster.queue._places._least_wait = lambda unit: HOUR  # So that it is not the flush that wakes it.
    world.wait(599)
    assert not world.evicted
    world.wait(3)
    assert len(world.evicted) == 1


def test_priority_preempts_within_a_team_even_at_its_max_and_not_between_teams():
    world = World(gpu_node("a"), RED, BLUE, *jobs("red", 4), *jobs("blue", 4))
    world.apply(*jobs("blue", 6, priority=100, prefix="urgent"))
    assert world.come_to_rest().running() == {"red": 4, "urgent": 4}

    world = World(gpu_node("a"), team("red", max={GPU: 2}), *jobs("red", 2))
    world.apply(job("urgent", team="red", priority=1))
    assert world.come_to_rest().running() == {"red": 1, "urgent": 1}


def test_only_system_critical_pods_are_shielded_and_may_take_anything():
    critical = 2_000_000_000
    assert not red_holds_all(job("blue-0", team="blue"), priority=critical).come_to_rest().evicted
    world = red_holds_all(
        job("system", 8, priority=critical, namespace="kube-system"), teams=[team("red", min={GPU: 8})]
    )
    assert world.come_to_rest().running() == {"system": 8}


def test_a_pod_of_no_team_preempts_by_priority_down_to_a_min():
    urgent = jobs(None, 8, prefix="free", namespace="free", priority=9)
    world = red_holds_all(*urgent, teams=[team("red", min={GPU: 3})])
    assert world.come_to_rest().running() == {"red": 3, "free": 5}


@pytest.mark.parametrize(("scheduler", "red"), [("berth", 3), ("default-scheduler", 0)])
def test_berths_pods_of_no_team_make_way_for_a_min_alone(scheduler, red):
    free = jobs(None, 8, prefix="free", namespace="free", nodeName="a", schedulerName=scheduler)
    world = World(gpu_node("a"), team("red", min={GPU: 3}), *free, *jobs("red", 8))
    assert world.come_to_rest().running().get("red", 0) == red


@pytest.mark.parametrize("speech", [jobs("speech", 4), gang("speech", 2, 1, team="speech")])
def test_siblings_share_their_parents_max_although_the_nodes_have_room(speech):
    teams = [
        team("top", max={GPU: 4}, namespaces=[]),
        *(team(name, parent="top") for name in ("vision", "speech")),
    ]
    world = World(gpu_node("a"), *teams, *jobs("vision", 4))
    world.apply(*speech)
    assert world.come_to_rest().running() == {"vision": 2, "speech": 2}


def test_a_min_beyond_the_cluster_harms_no_other_team():
    world = red_holds_all(*jobs("blue", 8), teams=[team("red", min={GPU: 800}), BLUE])
    assert world.come_to_rest().running() == {"red": 4, "blue": 4}


@pytest.mark.parametrize(
    "spec",
    [{"unschedulable": True}, {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}],
)
def test_a_closed_node_is_not_shared_out(spec):
    world = red_holds_all(gpu_node("closed", spec=spec), *jobs("blue", 8))
    assert world.come_to_rest().running() == {"red": 4, "blue": 4}


def test_new_weights_take_effect_with_no_other_change():
    world = World(gpu_node("a"), RED, BLUE, *jobs("red", 8), *jobs("blue", 8))
    world.wait(10 * HOUR)
    world.apply(team("blue", weight=3))
    assert world.come_to_rest().running() == {"red": 2, "blue": 6}


# Past use


@pytest.mark.parametrize(("first", "second"), [("red", "blue"), ("blue", "red")])
def test_past_use_breaks_a_tie_and_never_evicts(first, second):
    world = World(gpu_node("a"), RED, BLUE, job("past", 8, team=first))
    world.apply(job(f"{first}-0", 8, team=first))
    world.wait(1)
    world.apply(job(f"{second}-0", 8, team=second))
    world.wait(HOUR)
    world.end("past")
    assert (world.come_to_rest().running(), world.evicted) == ({second: 8}, [])


def test_a_team_that_has_been_served_well_waits_a_while_before_it_evicts():
    world = World(gpu_node("a"), RED, BLUE, *jobs("red", 9), *jobs("blue", 4))
    world.apply(job("blue-large", 4, team="blue"))
    world.wait(10 * HOUR)
    for number in range(4):  # Each GPU goes to red, since blue's next job needs four.
        world.apply(job(f"red-late-{number}", team="red", priority=1, nodeName="a"))
        world.end(f"blue-{number}")
    world.wait(2 * HOUR)
    assert not world.evicted
    world.wait(3 * HOUR)
    assert world.come_to_rest().running() == {"red": 4, "blue": 4}


def test_a_pod_that_no_node_could_take_claims_no_share():
    teams = RED, BLUE, team("green", weight=10)
    world = red_holds_all(job("green-0", 99, team="green"), *jobs("blue", 8), teams=teams)
    assert world.come_to_rest().running() == {"red": 4, "blue": 4}
