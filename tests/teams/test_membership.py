import pytest

from tests.gangs.support import VOLCANO, group, quota
from tests.harness.objects import node
from tests.teams.support import GPU, World, gang, gpu_node, job, jobs, team


@pytest.mark.parametrize(
    ("teams", "label", "cause"),
    [
        ([], "red", "team 'red' does not exist"),
        ([team("red", namespaces=["other"])], "red", "team 'red' does not list the namespace 'default'"),
        ([team("red"), team("blue")], None, "several teams list the namespace ('blue', 'red')"),
        ([team("red"), team("young", parent="red")], "red", "team 'red' has teams under it"),
        ([team("red", parent="gone")], None, "the parent of 'red', 'gone', does not exist"),
        ([team("red", parent="red")], "red", "its parents form a cycle: red, red"),
        ([team("red", parent="a"), team("a", parent="b"), team("b", parent="a")], "red", "red, a, b, a"),
        ([team("red", max={GPU: "lots"})], None, "max: 'lots' is not a quantity"),
        ([team("red", min={GPU: -1})], None, "min: nvidia.com/gpu is negative"),
        ([team("red", maximum={GPU: 1})], None, "unknown field `maximum`"),
        ([team("red", namespaces="default")], None, "its spec is not valid"),
        ([team("red", minRuntime="soon")], None, "minRuntime: expected seconds"),
        (
            [team("red", parent="top"), team("top", weight=-1, namespaces=[])],
            None,
            "the team above it, 'top'",
        ),
    ],
)
def test_a_pod_waits_for_a_team_that_it_can_use_and_no_other_team_is_harmed(teams, label, cause):
    healthy = [team("fine", namespaces=["fine"]), job("fine", namespace="fine")]
    world = World(gpu_node("a"), *teams, *healthy, job("p", team=label))
    assert cause in world.message("p")
    assert world.refusals["p"].reason == "TeamUnavailable"
    assert world.placed == ["fine"]


def test_a_pod_starts_once_its_team_is_mended_or_it_is_labelled():
    world = World(gpu_node("a"), team("red", parent="top"), team("blue"), job("p", team="red"), job("q"))
    world.apply(team("top", namespaces=[]))
    assert world.placed == ["p"]
    world.apply(job("q", team="blue"))
    assert world.placed == ["p", "q"]


def test_a_listed_namespace_goes_before_everyone_and_pods_of_no_team_run():
    teams = team("own", max={GPU: 1}), team("all", namespaces=["*"], max={GPU: 2})
    world = World(
        gpu_node("a"), *teams, *jobs(None, 3, prefix="x"), *jobs(None, 3, prefix="y", namespace="y")
    )
    assert world.running() == {"x": 1, "y": 2}
    assert World(gpu_node("a"), team("own"), job("free", namespace="free")).placed == ["free"]


def test_a_max_holds_for_the_teams_below_and_for_a_gang_as_a_whole():
    teams = team("top", max={GPU: 5}, namespaces=[]), team("red", parent="top"), team("blue", parent="top")
    world = World(gpu_node("a"), *teams, *jobs("red", 2), *gang("blue", 2, 2, team="blue"))
    assert sum(world.running().values()) in (2, 5)
    world = World(gpu_node("a"), *teams, *gang("blue", 3, 2, team="blue"))
    assert "team 'top' would exceed its max (nvidia.com/gpu 5) by PodGroup" in world.message("blue-0")
    assert world.refusals["blue-0"].reason == "QuotaExceeded"


@pytest.mark.parametrize("waiting", [1, 50])
def test_room_under_a_max_goes_to_the_next_pod(waiting):
    distinct = [job(f"late-{n:02}", team="red", cpu=f"{n + 1}m") for n in range(waiting)]
    world = World(gpu_node("a"), team("red", max={GPU: 2}), *jobs("red", 2))
    world.apply(*distinct)
    world.end("red-0")
    assert world.placed[2:] == ["late-00"]


def test_a_max_for_one_model_closes_only_its_nodes():
    nodes = [gpu_node(model, labels={"nvidia.com/gpu.product": model}) for model in ("A100", "T4")]
    world = World(*nodes, team("red", max={f"{GPU}.A100": 2}), *jobs("red", 11))
    assert sorted(map(world.node_of, world.placed)) == ["A100"] * 2 + ["T4"] * 8
    (name,) = world.refusals
    assert "team 'red' is at its max (nvidia.com/gpu.A100)" in world.message(name)
    world.end(next(each for each in world.placed if world.node_of(each) == "A100"))
    assert world.node_of(name) == "A100"


def volcano_queue(name, status=None, **spec):
    return {
        "apiVersion": VOLCANO,
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
        "status": status,
    }


def kai_queue(name, parent="", **resources):
    unlimited = {key: {"limit": -1, "overQuotaWeight": 1} for key in ("gpu", "cpu", "memory")}
    spec = {"parentQueue": parent, "resources": unlimited | resources}
    return {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def in_volcano_queue(name, count, queue):
    member = {"annotations": {"scheduling.k8s.io/group-name": name}}
    return [group(name, 1, api=VOLCANO, queue=queue), *jobs(None, count, prefix=name, **member)]


def in_kai_queue(name, count, **fields):
    return jobs(None, count, prefix=name, labels={"kai.scheduler/queue": name}, **fields)


def test_volcanos_queues_are_teams():
    queues = [
        volcano_queue("root"),
        volcano_queue("red", parent="root", deserved={GPU: 2}, capability={GPU: 7, "cpu": 0}),
        volcano_queue("blue", weight=2),
    ]
    world = World(gpu_node("a"), *queues, *in_volcano_queue("red", 8, "red"))
    assert world.running() == {"red": 7}
    world.apply(*in_volcano_queue("blue", 8, "blue"))
    assert world.come_to_rest().running() == {"red": 4, "blue": 4}


@pytest.mark.parametrize(
    ("queue", "cause"),
    [
        (volcano_queue("other"), "team 'red' does not exist"),
        (volcano_queue("red", {"state": "Closed"}), "team 'red' is closed"),
        (volcano_queue("red", affinity={"nodeGroupAffinity": {}}), "berth cannot evaluate spec.affinity"),
    ],
)
def test_a_queue_that_a_pod_group_names_is_not_ignored_where_there_are_queues(queue, cause):
    assert cause in World(gpu_node("a"), queue, *in_volcano_queue("g", 1, "red")).message("g-0")
    assert World(gpu_node("a"), *in_volcano_queue("g", 1, "red")).placed == ["g-0"]


def test_pods_that_are_seen_before_their_pod_group_count_for_its_queue():
    header, *pods = in_volcano_queue("red", 2, "red")
    running = pods[0] | {"spec": pods[0]["spec"] | {"nodeName": "a"}}
    world = World(gpu_node("a"), volcano_queue("red", capability={GPU: 1}), running, pods[1], header)
    assert "team 'red' would exceed its max" in world.message("red-1")


def test_a_queue_that_is_not_reclaimable_keeps_what_it_has():
    queues = volcano_queue("red", reclaimable=False), volcano_queue("blue")
    world = World(gpu_node("a"), *queues, *in_volcano_queue("red", 8, "red"))
    world.apply(*in_volcano_queue("blue", 8, "blue"))
    assert not world.come_to_rest().evicted


def test_kais_queues_are_teams_in_their_own_units():
    top = kai_queue("top", gpu={"quota": -1, "limit": -1})
    red = kai_queue("red", "top", gpu={"quota": 2, "limit": -1, "overQuotaWeight": 1})
    blue = kai_queue("blue", "top", gpu={"limit": -1, "overQuotaWeight": 2})
    world = World(gpu_node("a"), top, red, blue, *in_kai_queue("red", 8), *in_kai_queue("blue", 8))
    assert world.running() == {"red": 4, "blue": 4}

    limits = {"cpu": {"limit": 2500}, "memory": {"limit": 1000}}
    world = World(gpu_node("a"), kai_queue("red", **limits), *in_kai_queue("red", 3, cpu=1))
    assert world.running() == {"red": 2}
    big = in_kai_queue("red", 1)[0]
    big["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Gi"
    assert "max (memory 1000000000)" in World(gpu_node("a"), kai_queue("red", **limits), big).message("red-0")


def test_a_limit_that_a_kai_queue_leaves_out_is_zero():
    world = World(gpu_node("a"), kai_queue("red", gpu={"quota": 4}), *in_kai_queue("red", 1))
    assert "max (nvidia.com/gpu 0)" in world.message("red-0")


def of_namespace(name, count, **fields):
    return jobs(None, count, prefix=name, namespace=name, **fields)


@pytest.mark.parametrize(("priority", "outcome"), [(0, {"red": 16, "blue": 16}), (1, {"red": 32})])
def test_elastic_quotas_share_equally_but_a_borrower_of_higher_priority_stays(priority, outcome):
    nodes, quotas = [gpu_node(name) for name in "abcd"], [quota(name, {GPU: 8}) for name in ("red", "blue")]
    world = World(*nodes, *quotas, *of_namespace("red", 40, priority=priority))
    world.apply(*of_namespace("blue", 40))
    assert world.come_to_rest().running() == outcome


def test_a_namespace_that_has_gone_leaves_no_account_behind(monkeypatch):
    monkeypatch.setattr("scheduler.teams.teams._SPARE_ACCOUNTS", 4)
    world = World(node("a"), team("all", namespaces=["*"], max={"cpu": 2}), job("stays", 0, cpu=1))
    world.apply(job("waits", 0, cpu=2))
    for number in range(50):
        world.apply(job("brief", 0, cpu=1, namespace=f"n{number}"))
        world.end("brief")
    assert len(world.cluster.scheduler.teams.accounts) < 12
    world.end("stays")
    assert world.placed[-1] == "waits"


def test_a_namespace_that_only_a_parent_lists_does_not_get_round_its_max():
    parent = team("research", max={GPU: 0})
    world = World(gpu_node("a"), parent, team("vision", parent="research", namespaces=["v"]), job("p"))
    assert "team 'research' has teams under it" in world.message("p")
    world.apply(job("other", namespace="other"))
    assert world.placed == ["other"]
