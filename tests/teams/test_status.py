"""A Team's status and metrics, on a real API server."""

import json
import time

import pytest

from scheduler.daemon.gauges import read_gauges
from scheduler.teams.standings import Amounts
from scheduler.teams.status_format import TeamStatus, differs_materially, read_status, status_of
from scheduler.teams.stored_use import stored_use, to_status
from tests.chart.test_teams import TEAM_DEFINITION, queue_definition, team
from tests.daemon.support import bound, refused
from tests.faults.support import STANDBY
from tests.gangs.support import VOLCANO, definition, with_args
from tests.harness.objects import pod
from tests.harness.waiting import eventually, hold
from tests.simulation.running import command
from tests.teams.support import HOUR, World, gpu_node

GPU = "nvidia.com/gpu"
OPEN = {"namespaces": ["default"]}
# As the first release with teams wrote it. Never change this.
VERSION_1 = {"version": 1, "time": "2027-01-01T00:00:00Z", "amounts": {"cpu": 1500, GPU: 0.25}}


def job(name, of, gpus=1, **fields):
    labels = {"berth.scheduler/team": of, **fields.pop("labels", {})}
    return pod(name, requests={GPU: gpus}, labels=labels, terminationGracePeriodSeconds=0, **fields)


def status(cluster, name):
    return cluster.get(team(name)).get("status", {})


def problems(cluster, name):
    conditions = eventually(lambda: status(cluster, name).get("conditions"))
    return {each["type"]: each["reason"] for each in conditions if each["status"] == "False"}


def versions(cluster):
    return [each["metadata"]["resourceVersion"] for each in cluster.list("Team", team("")["apiVersion"])]


def test_version_1_of_past_use_is_read_and_still_written():
    amounts, moment = stored_use({"pastUse": VERSION_1})
    assert (amounts, moment) == ({"cpu": 1500, GPU: 0.25}, 1_798_761_600)
    assert to_status(amounts, moment) == VERSION_1


@pytest.mark.parametrize("spoiled", [{"used": {"cpu": "lots"}}, {"waitingPods": "3"}, {"conditions": [1]}])
def test_a_spoiled_status_counts_as_none(spoiled):
    assert read_status(spoiled) == TeamStatus()


def test_only_a_change_of_over_a_twentieth_is_material():
    def using(gpus, waiting_pods=0):
        return status_of(Amounts({GPU: gpus}, {GPU: 100 / 3}, {}, waiting_pods), GPU, [])

    assert using(100).share == {GPU: "33.33"}
    assert not differs_materially(using(100, 1000), using(104, 1001))
    assert differs_materially(using(100), using(106))
    assert differs_materially(using(100), using(100, 1))


def test_use_share_and_waiting_are_in_the_status_and_the_metrics(cluster, berth):
    cluster.create(TEAM_DEFINITION, {"node": "n", "extra": {GPU: 4}})
    cluster.create(team("lab"), team("red", parent="lab", **OPEN), team("blue", min={GPU: 3}, **OPEN))
    cluster.create(*(job(f"red-{n}", "red") for n in range(5)))
    process = berth()

    def row(name):
        return [status(cluster, name).get("gpus", {}).get(each) for each in ("used", "share", "waiting")]

    eventually(lambda: row("red") == row("lab") == ["4", "4", "1"])
    cluster.create(job("blue-0", "blue", 2), job("blue-1", "blue", 4))
    bound(cluster, "blue-0")
    eventually(lambda: (row("red"), row("blue")) == (["2", "0.5", "1"], ["2", "3.5", "4"]))
    assert (status(cluster, "blue")["used"][GPU], status(cluster, "blue")["waitingPods"]) == ("2", 1)

    for kind, value in {"min": 3, "used": 2, "share": 3.5, "waiting": 4}.items():
        assert process.metric("berth_team", team="blue", resource=GPU, type=kind) == value
    assert process.metric("berth_team_waiting_pods", team="lab") == 1
    assert process.metric("berth_reclaimed_pods_total") == 2
    eventually(lambda: process.metric("berth_team_below_min_seconds", team="blue") > 0)
    cluster.delete({"pod": "blue-1"})
    eventually(lambda: process.metric("berth_team_below_min_seconds", team="blue") == 0)


def test_each_problem_has_a_condition_until_it_is_mended(cluster, berth):
    cluster.create(TEAM_DEFINITION, queue_definition(VOLCANO), {"node": "n", "extra": {GPU: 4}})
    cluster.create(team("a", parent="b"), team("b", parent="a"), team("orphan", parent="gone"))
    cluster.create(team("odd", defaultTimeLimit="2h", maxTimeLimit="1h"), team("under-odd", parent="odd"))
    cluster.create(
        team("greedy", min={"a.b/fpga": 5}), team("top"), team("leaf", parent="top"), job("p", "top")
    )
    cluster.create(team("twin"), team("twin") | {"apiVersion": VOLCANO, "kind": "Queue"})
    berth()
    expected = {
        "a": {"Valid": "Cycle"},
        "orphan": {"Valid": "MissingParent"},
        "odd": {"Valid": "InvalidSpec"},
        "under-odd": {"Valid": "InvalidParent"},
        "greedy": {"MinPossible": "ImpossibleMin"},
        "top": {"PodsInLeaves": "PodsInParent"},
        "twin": {"NameUnique": "ShadowsQueue"},
        "leaf": {},
    }
    eventually(lambda: {name: problems(cluster, name) for name in expected} == expected)

    cluster.create(team("gone"))
    cluster.patch(team("greedy"), {"spec": {"min": None}})
    eventually(
        lambda: problems(cluster, "gone") == problems(cluster, "orphan") == problems(cluster, "greedy") == {}
    )
    assert "a.b/fpga" not in status(cluster, "greedy")["used"]
    before = versions(cluster)
    hold(lambda: versions(cluster) == before)


@pytest.mark.slow
def test_a_schema_that_prunes_the_status_causes_no_loop(cluster, berth):
    crd = definition(team("")["apiVersion"], "Team")
    crd["spec"]["scope"] = "Cluster"
    schema = {"type": "object", "properties": {"spec": {"type": "object"}, "status": {"type": "object"}}}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    cluster.create(crd, team("red"))
    process = berth()
    eventually(lambda: process.metric("berth_api_requests_total", verb="PATCH"))
    hold(lambda: process.metric("berth_api_requests_total", verb="PATCH") == 1, duration=3.5)


@pytest.mark.parametrize(
    ("heavy", "light", "has_standby"),
    [
        ("red", "blue", False),
        pytest.param("blue", "red", False, marks=pytest.mark.slow),
        pytest.param("red", "blue", True, marks=pytest.mark.slow),
    ],
)
def test_past_use_outlives_the_leader_and_decides_a_tie(cluster, berth, heavy, light, has_standby):
    config = with_args("TeamScheduling", usageHalfLifeSeconds=60) | STANDBY
    cluster.create(
        TEAM_DEFINITION, {"node": "n", "extra": {GPU: 1}}, team("red", **OPEN), team("blue", **OPEN)
    )
    first = berth(config)
    cluster.create(job("earlier", heavy))
    eventually(lambda: status(cluster, heavy).get("pastUse", {}).get("amounts", {}).get(GPU, 0) > 0.02)
    cluster.patch({"node": "n"}, {"spec": {"unschedulable": True}})
    cluster.delete({"pod": "earlier"})
    eventually(lambda: status(cluster, heavy)["gpus"]["used"] == "0")
    shown = json.loads(command("teams", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)["teams"]
    assert [each["name"] for each in shown if each["pastUse"].get(GPU)] == [heavy]

    # The next leader has seen none of that use.
    if has_standby:
        berth(config)
    first.stop()
    cluster.create(job("a-first", heavy), job("b-second", light))
    for name in ("a-first", "b-second") if has_standby else ():
        refused(cluster, name)
    cluster.patch({"node": "n"}, {"spec": {"unschedulable": False}})
    if not has_standby:
        berth(config)

    assert eventually(lambda: [name for name in ("a-first", "b-second") if cluster.node_of(name)]) == [
        "b-second"
    ]


@pytest.mark.slow
def test_many_teams_are_written_at_a_bounded_rate(cluster, berth):
    cluster.create(TEAM_DEFINITION, *(team(f"t{n}") for n in range(60)))
    started, process = time.monotonic(), berth()
    eventually(lambda: process.metric("berth_api_requests_total", verb="PATCH") == 60)
    assert time.monotonic() - started > 59 / 10
    hold(lambda: process.metric("berth_api_requests_total", verb="PATCH") == 60, duration=2.5)


def test_the_order_of_teams_follows_a_node_that_opens():
    closed = gpu_node("n", 1, spec={"unschedulable": True})
    world = World(gpu_node("n", 1), team("red", **OPEN), team("blue", **OPEN), job("earlier", "red"))
    world.wait(HOUR)
    world.apply(closed)
    world.end("earlier")
    world.apply(job("a-first", "red"), job("b-second", "blue"))
    world.apply(gpu_node("n", 1))
    assert world.placed == ["earlier", "b-second"]


def test_backfilled_pods_are_counted():
    world = World(
        gpu_node("n", 2), team("red", **OPEN), job("a", "red", activeDeadlineSeconds=9 * HOUR), preset="gpu"
    )
    world.apply(job("large", "red", 2, activeDeadlineSeconds=HOUR))
    world.wait(HOUR)
    world.apply(job("short", "red", activeDeadlineSeconds=5 * HOUR))
    gauges = read_gauges(world.cluster.scheduler, (), leading=True, lease_name=None, binding_cycles=0)
    assert world.placed == ["a", "short"]
    assert [each.samples[0].value for each in gauges if each.name == "berth_backfilled_pods"] == [1]
