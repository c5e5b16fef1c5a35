"""Moves in `simulate`, `explain` and `replay`."""

import json

import pytest

from scheduler.simulation.objects import InputError
from tests.moves.support import Moving, budget, half_full
from tests.replay.support import gpu_node, places, replayed, runs
from tests.simulation.running import command, save
from tests.teams.support import gang, job, team

TRACE = """
    name,submit,duration,gpu,movable,team
    old,0,1000,4,{0},{1}
    short,1,9,4,,
    young,2,1000,4,{0},{1}
    big,100,50,8,,
"""


def test_simulate_places_the_replacement_and_lists_the_move(tmp_path):
    file = save(tmp_path / "input", *half_full(), job("big", 8))
    result = json.loads(command("simulate", file, "-o", "json").stdout)
    assert {each["name"]: each["node"] for each in result["placements"]} == {"big": "b", "goes": "a"}
    assert result["moves"] == [
        {"namespace": "default", "name": "goes", "node": "b", "waiting": "default/big"}
    ]
    assert result["victims"] == []
    assert "TO MAKE ROOM FOR" in command("simulate", file).stdout


@pytest.mark.parametrize("waiting", [[job("big-0", 8)], gang("big", 1)], ids=["pod", "gang"])
@pytest.mark.parametrize(
    ("mark", "verdict", "words"), [("true", "moves", "Would be moved"), (None, "pending", "not marked")]
)
def test_explain_shows_the_plan(tmp_path, waiting, mark, verdict, words):
    file = save(tmp_path / "input", *half_full(mark=mark), *waiting)
    result = json.loads(command("explain", "big-0", "-f", file, "-o", "json").stdout)
    move = {"namespace": "default", "name": "goes", "node": "b", "destination": "a", "marked": bool(mark)}
    assert (result["verdict"], result["moves"]) == (verdict, [move])
    assert words in command("explain", "big-0", "-f", file).stdout


def test_explain_shows_the_plan_of_a_workloads_first_gang_that_needs_one(tmp_path):
    """Either member of a gang fits on c, and both fit only after a move."""
    owner = {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Sweep", "name": "s"}]}
    gangs = [*gang("first", 2, metadata=owner), *gang("second", 2, metadata=owner)]
    file = save(tmp_path / "input", *half_full(), gpu_node("c"), *gangs)
    result = json.loads(command("explain", "sweep/s", "-f", file, "-o", "json").stdout)
    assert (result["name"], result["verdict"]) == ("first-0", "moves")
    assert [each["name"] for each in result["moves"]] == ["goes"]


def test_explain_tells_of_moves_that_the_scheduler_has_begun(tmp_path):
    refusal = Moving(*half_full(), job("big", 8)).refusals["big"]
    condition = {"type": "PodScheduled", "status": "False", "message": refusal.message}
    big = job("big", 8, status={"nominatedNodeName": "b", "conditions": [condition]})
    *cluster, goes = half_full()
    goes["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    file = save(tmp_path / "input", *cluster, goes, big)
    result = json.loads(command("explain", "big", "-f", file, "-o", "json").stdout)
    assert (result["verdict"], result["node"], result["suggestions"]) == ("moves", "b", [])
    assert "waiting for other pods to move" in command("explain", "big", "-f", file).stdout


@pytest.mark.parametrize(
    ("fields", "waiting", "words"),
    [
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]}, {}, "through a ResourceClaim"),
        ({"labels": {"app": "x"}}, {}, "allows no eviction now, so these stay"),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, {}, "movable: default/goes."),
        ({}, {"preemptionPolicy": "Never"}, "because it has preemptionPolicy Never"),
    ],
)
def test_explain_says_why_a_marked_pod_stays(tmp_path, fields, waiting, words):
    file = save(tmp_path / "input", *half_full(**fields), budget("x", 0, app="x"), job("big", 8, **waiting))
    result = json.loads(command("explain", "big", "-f", file, "-o", "json").stdout)
    assert result["moves"] == []
    assert [note for note in result["notes"] if words in note]


@pytest.mark.parametrize("marks", [("true", ""), ("", "red")], ids=["column", "team"])
def test_a_replay_restarts_the_youngest_job_elsewhere(tmp_path, marks):
    cluster = [gpu_node("a"), gpu_node("b"), team("red", movable=True), team("blue")]
    trace = TRACE.format(*marks).replace(",,\n", ",,blue\n").replace("true,\n", "true,blue\n")
    history = replayed(tmp_path, trace, cluster, preset="gpu")
    assert runs(history) == {
        "old": [(0, 1000)],
        "short": [(1, 10)],
        "young": [(2, 100), (100, 1100)],
        "big": [(100, 150)],
    }
    assert places(history, "young") == places(history, "old")


def test_a_trace_must_say_true_or_false(tmp_path):
    with pytest.raises(InputError, match="expected true or false, got 'maybe'"):
        replayed(tmp_path, TRACE.format("maybe", ""), [gpu_node("a")])
