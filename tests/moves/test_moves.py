import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from scheduler.moves.search import Search
from tests.gangs.support import LABEL, group, quota
from tests.moves.support import MOVABLE, Moving, budget, half_full, owned
from tests.teams.support import GPU, HOUR, gang, gpu_node, job, team

BIG = job("big", 8)


def test_both_nodes_are_kept_until_the_job_and_the_replacement_have_them():
    world = Moving(*half_full(), BIG)
    assert world.moves == {"goes": "a"}
    assert "Waiting for 1 pod(s) to move" in world.message("big")

    world.apply(job("other", 4), owned("stranger", 4), owned("goes.small", 2))
    assert world.placed == []
    assert 'reserved for the replacement of pod "default/goes" until' in world.message("other")

    world.let_victims_go()
    assert (world.node_of("big"), world.node_of("goes.0")) == ("b", "a")
    assert not world.cache.reservations


def test_the_replacement_goes_to_its_destination_whatever_the_scores_say():
    world = Moving(*half_full(priority=9), gpu_node("c", 7, cpu=999), BIG)
    world.apply(owned("goes.early", 4, priority=9))
    assert world.node_of("goes.early") == "a"


def test_the_destination_opens_if_no_replacement_comes():
    world = Moving(*half_full(), BIG)
    world.end("goes")
    world.apply(job("other", 4))
    world.wait(119)
    assert world.placed == ["big"]
    world.wait(2)
    assert world.node_of("other") == "a"


def test_a_job_that_is_tried_again_meanwhile_neither_preempts_nor_moves_more():
    world = Moving(*half_full(priority=9, terminationGracePeriodSeconds=900), job("big", 8, priority=5))
    world.wait(700)
    assert (world.moves, world.evicted) == ({"goes": "a"}, [])
    assert world.cache.nominated_node(world.refusals["big"].pod) == "b"


@pytest.mark.parametrize("waiting", [[job("big", 8, priority=5)], gang("big", 2, 4, priority=5, cpu=40)])
def test_moving_comes_before_preempting(waiting):
    nodes = gpu_node("a", cpu=1), gpu_node("b", cpu=99)
    world = Moving(*nodes, *half_full()[2:], *waiting).come_to_rest()
    assert (world.moves, world.evicted) == ({"goes": "a"}, [])
    assert world.running() == {"big": 8, "stays": 4, "goes.0": 4}


def test_a_pod_with_nowhere_to_go_is_left_to_preemption():
    world = Moving(*half_full(), job("more", 1, nodeName="a"), job("big", 8, priority=5))
    assert (world.moves, world.evicted) == ({}, ["goes"])


@pytest.mark.parametrize(
    "fields",
    [
        {"mark": None},
        {"mark": "false"},
        {"kind": "DaemonSet"},
        {"schedulerName": "default-scheduler"},
        {"priority": 2_000_000_000},
        {"labels": {LABEL: "g"}},
        {"nodeSelector": {"kubernetes.io/hostname": "b"}},
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}},
        {"annotations": {"yunikorn.apache.org/allow-preemption": "false"}},
        {"annotations": {"volcano.sh/preemptable": "false"}},
        {"labels": {"kai.scheduler/preemptibility": "non-preemptible"}},
    ],
    ids=str,
)
def test_some_pods_stay(fields):
    assert Moving(group("g", 1), *half_full(**fields), BIG).moves == {}


def test_nothing_moves_without_a_controller_in_a_protected_namespace_or_for_a_pod_that_never_preempts():
    bare = job("goes", 4, nodeName="b", annotations={MOVABLE: "true"})
    assert Moving(*half_full()[:3], bare, BIG).moves == {}
    assert Moving(*half_full(), job("big", 8, preemptionPolicy="Never")).moves == {}
    protected = {
        "pluginConfig": [{"name": "DefaultPreemption", "args": {"protectedNamespaces": ["default"]}}]
    }
    off = {"plugins": {"multiPoint": {"disabled": [{"name": "MovablePodRelocation"}]}}}
    for profile in (protected, off):
        assert Moving(*half_full(), BIG, profile=profile).moves == {}


def test_a_budget_is_kept_by_the_whole_plan_and_the_job_is_woken_when_it_allows_more():
    pods = [owned(name, 2, "b", labels={"app": "x"}) for name in ("one", "two")]
    world = Moving(*half_full()[:3], *pods, budget("x", 1, app="x"), BIG)
    assert world.moves == {}
    world.apply(budget("x", 2, app="x"), budget("second", 9, app="x"))
    world.wait(10)
    assert world.moves == {}
    world.cluster.delete(budget("second", 9))
    world.wait(10)
    assert world.moves == {"one": "a", "two": "a"}


def test_a_team_marks_the_pods_below_it_unless_they_refuse():
    teams = team("top", namespaces=[], movable=True), team("red", parent="top", minRuntime="1h")
    assert Moving(*teams, *half_full(mark="false"), BIG).come_to_rest(2 * HOUR).moves == {}
    world = Moving(*teams, *half_full(mark=None), BIG)
    world.wait(HOUR - 1)
    assert world.moves == {}
    world.wait(2)
    assert world.moves == {"goes": "a"}


def test_a_job_marks_its_pods():
    metadata = {"name": "goes", "namespace": "default", "uid": "goes", "annotations": {MOVABLE: "true"}}
    world = Moving(*half_full(mark=None, kind="Job"), BIG)
    world.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {}})
    assert world.moves == {"goes": "a"}


ANY_FAILURE = {"operator": "NotIn", "values": [0]}


def on_eviction(action):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    }


@pytest.mark.parametrize(
    ("spec", "failed", "moves"),
    [
        ({}, 4, 2),
        ({}, 5, 0),
        ({"backoffLimit": 0}, 0, 0),
        ({"backoffLimit": 1}, 0, 0),
        ({"backoffLimit": 0, **on_eviction("Ignore")}, 0, 2),
        (on_eviction("FailJob"), 0, 0),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": ANY_FAILURE}]}}, 0, 0),
        ({"backoffLimitPerIndex": 0}, 0, 0),
        ({"backoffLimitPerIndex": 1}, 9, 2),
    ],
    ids=str,
)
def test_no_plan_fails_a_job(spec, failed, moves):
    metadata = {"name": "goes", "namespace": "default", "uid": "goes"}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    pods = [owned(f"goes.{name}", 2, "b", kind="Job") for name in "xy"]
    assert len(Moving(owner | {"status": {"failed": failed}}, *half_full()[:3], *pods, BIG).moves) == moves


@pytest.mark.parametrize("reason", ["EvictionByEvictionAPI", "PreemptionByScheduler"])
@pytest.mark.parametrize("is_gang", [False, True], ids=["pod", "gang"])
def test_after_a_restart_a_job_waits_for_the_pod_that_was_evicted_for_it(is_gang, reason):
    world = Moving(*half_full()[:3], gpu_node("c"), owned("next", 4, "c"))
    leaving = owned("goes", 4, "b", priority=9 if reason == "EvictionByEvictionAPI" else 0)
    leaving["metadata"]["deletionTimestamp"] = datetime.fromtimestamp(
        world.clock.now() + 600, UTC
    ).isoformat()
    leaving["status"] = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}
    fields = {"priority": 5, "status": {"nominatedNodeName": "b"}}
    world.apply(leaving, *(gang("big", 1, **fields) if is_gang else [job("big-0", 8, **fields)]))
    world.wait(400)
    assert (world.moves, world.evicted) == ({}, [])
    world.end("goes")
    world.wait(10)
    assert world.node_of("big-0") == "b"


def test_with_preemption_off_a_plan_that_was_called_off_keeps_no_node():
    profile = {"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}
    world = Moving(*half_full(), BIG, profile=profile)
    moves, goes = world.cluster.scheduler.moves, world.cache.pods.get("default/goes")
    moves.eviction_failed(goes, may_be_gone=False)
    moves.call_off(goes)
    world.wait(400)
    assert not world.cache.reservations


@pytest.mark.parametrize(
    "limit", [team("red", namespaces=["red"], max={GPU: 4}), quota("red", None, {GPU: 4})]
)
def test_the_replacement_keeps_its_part_of_a_max(limit):
    world = Moving(
        limit, *half_full(namespace="red"), gpu_node("c", 1), job("eager", 1, namespace="red"), BIG
    )
    world.come_to_rest()
    assert world.running() == {"big": 8, "stays": 4, "goes.0": 4}


@pytest.mark.parametrize("change", ["mark", "team", "room"])
@pytest.mark.parametrize("waiting", [[BIG], gang("big", 1)], ids=["pod", "gang"])
def test_a_waiting_job_is_woken_when_a_move_becomes_possible(change, waiting):
    if change == "room":
        world = Moving(*half_full(), job("more", 1, nodeName="a"), *waiting)
    else:
        world = Moving(*half_full(mark=None), *waiting)
    assert world.moves == {}
    if change == "room":
        world.end("more")
    else:
        world.apply(owned("goes", 4, "b") if change == "mark" else team("red", movable=True))
    world.wait(6)
    assert world.moves == {"goes": "a"}


def test_no_search_runs_while_no_pod_is_marked(monkeypatch):
    monkeypatch.delattr(Search, "__init__")
    assert "Insufficient" in Moving(*half_full(mark=None), BIG).message("big")


def test_nothing_moves_if_a_terminating_pod_makes_room_anyway():
    world = Moving(*half_full(), gpu_node("c"))
    leaving = job("leaving", 8, nodeName="c")
    leaving["metadata"]["deletionTimestamp"] = datetime.fromtimestamp(world.clock.now() + 30, UTC).isoformat()
    world.apply(leaving, BIG)
    assert world.moves == {}
    world.wait(400)
    assert world.moves == {"goes": "a"}


def test_the_fewest_pods_move():
    small = [owned(f"small{n}", 1, "c") for n in range(2)]
    assert Moving(*half_full(), gpu_node("c"), *small, BIG).moves == {"goes": "a"}


def test_a_pod_moves_for_its_port():
    def port(number):
        return [{"name": "main", "ports": [{"hostPort": number}]}]

    holder = owned("goes", 0, "b", containers=port(80))
    waiting = job("web", 0, containers=port(80), nodeSelector={"kubernetes.io/hostname": "b"})
    world = Moving(gpu_node("a"), gpu_node("b"), holder, owned("idle", 0, "b", containers=port(81)), waiting)
    assert world.moves == {"goes": "a"}


def test_a_gang_gets_one_rack_and_moves_nothing_unless_all_of_it_then_fits():
    racks = {"a": "r1", "b": "r1", "c": "r2", "d": "r2"}
    nodes = [gpu_node(name, labels={"rack": rack}) for name, rack in racks.items()]
    pods = [owned(f"on{name}", 4, name, mark="false" if name == "a" else "true") for name in racks]
    assert Moving(*nodes, *pods, *gang("big", 3)).moves == {}
    world = Moving(*nodes, *pods, *gang("big", 2, required="rack")).come_to_rest()
    assert world.moves.keys() == {"onc", "ond"}
    assert {world.node_of("big-0"), world.node_of("big-1")} == {"c", "d"}


def test_a_job_may_move_pods_into_the_room_that_is_reserved_for_it():
    world = Moving(*half_full(mark=None), job("more", 1, nodeName="a"), BIG, preset="gpu")
    world.wait(90)
    world.end("more")
    world.apply(owned("goes", 4, "b"))
    assert world.come_to_rest().running() == {"big": 8, "stays": 4, "goes.0": 4}


def test_the_rate_is_bounded():
    pods = [each for n in range(6) for each in (gpu_node(f"n{n}"), owned(f"p{n}", 4, f"n{n}"))]
    world = Moving(*pods, *(job(f"big-{n}", 8) for n in range(3)), settings={"maxMovesPerMinute": 2})
    world.let_victims_go()
    world.wait(59)
    assert len(world.moves) == 2
    world.wait(7)
    assert len(world.moves) == 3


def test_a_plan_has_a_largest_size():
    pods = [*half_full()[:3], *(owned(f"p{n}", 1, "b") for n in range(3)), BIG]
    assert [len(Moving(*pods, settings={"maxMovesPerJob": most}).moves) for most in (2, 3)] == [0, 3]


@pytest.mark.parametrize("seed", range(40))
def test_moves_come_to_rest_lose_no_pod_and_each_round_places_a_job(seed):
    rng, cluster, sizes = random.Random(seed), [], Counter()
    for n in range(rng.randint(3, 7)):
        cluster.append(gpu_node(f"n{n}"))
        for k in range(rng.randint(1, 3)):
            sizes[f"p{n}x{k}"] = rng.choice((1, 2, 2))
            mark, priority = rng.choice(("true", "true", "true", None)), rng.randint(5, 9)
            cluster.append(owned(f"p{n}x{k}", sizes[f"p{n}x{k}"], f"n{n}", mark=mark, priority=priority))
    unmarked = {
        each["metadata"]["name"] for each in cluster if MOVABLE not in each["metadata"].get("annotations", {})
    }
    world = Moving(*cluster, preset=rng.choice((None, "gpu")))
    for n in range(3):
        before, name, members = len(world.moves), f"big{n}", rng.randint(1, 2)
        placed = len([each for each in world.placed if each.startswith("big")])
        world.apply(*(gang(name, 2, 7) if members == 2 else [job(name, 7)]))
        world.come_to_rest()
        assert len(world.moves) == before or len([e for e in world.placed if e.startswith("big")]) > placed
    world.come_to_rest(HOUR)
    used, running = Counter(), Counter()
    for pod in world.cache.pods:
        used[pod.node_name] += pod.requests[GPU]
        running[pod.name.partition(".")[0]] += pod.requests[GPU] * bool(pod.node_name)
    assert all(gpus <= 8 for node, gpus in used.items() if node)
    assert running >= sizes
    assert not world.evicted and unmarked.isdisjoint(world.moves)


def test_hopeless_searches_are_rationed_and_a_job_that_was_passed_over_gets_its_turn(monkeypatch):
    monkeypatch.setattr("scheduler.moves.moves._MOST_STEPS_IN_VAIN", 1)
    hopeless = job("hopeless", 8, nodeSelector={"kubernetes.io/hostname": "a"})
    world = Moving(*half_full(), hopeless)
    world.apply(BIG)
    assert world.moves == {}
    assert "gave up" in world.message("big")
    world.wait(20)
    assert world.moves == {"goes": "a"}
