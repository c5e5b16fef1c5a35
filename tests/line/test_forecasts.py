import pytest

from examples.learned_run_times import LearnedRunTimes
from examples.smallest_first import SmallestFirst
from scheduler.framework import Plugin
from tests.teams.support import HOUR, World, gang, gpu_node, job, jobs, team


def in_line(*waiting, limit="1h", **options):
    world = World(gpu_node("a"), job("first", 8, limit=limit), **options)
    for manifest in waiting:
        world.wait(1)
        world.apply(manifest)
    return world


def test_each_job_is_told_its_place_and_its_start_and_again_as_the_line_moves():
    world = in_line(job("one", 8, limit="2h"), job("two", 8, limit="3h"), job("three", 8, limit="1h"))
    assert [world.expected_start(name) for name in ("one", "two", "three")] == [HOUR, 3 * HOUR, 6 * HOUR]
    assert world.message("two").endswith(
        "It is number 2 in line for nvidia.com/gpu. Its expected start is 2001-09-09T04:46:40Z."
    )
    world.end("one")
    world.wait(5)
    assert [world.expected_start(name) for name in ("two", "three")] == [HOUR, 4 * HOUR]
    assert "It is number 1 in line" in world.message("two")


def test_a_message_is_rewritten_only_when_it_changes_materially():
    world = in_line(*jobs(None, 30, 8, prefix="j", limit="1h"))
    world.wait(HOUR / 2)
    assert not world.rewritten
    world.end("j-0")
    world.wait(60)
    assert 3 < len(world.rewritten) < 10 and "j-1" in world.rewritten and "j-29" not in world.rewritten


@pytest.mark.parametrize(
    ("namespace", "who"), [("default", 'pod "default/first"'), ("other", "a pod of another namespace")]
)
def test_an_unknown_start_names_the_pod_with_no_limit_only_to_its_own_namespace(namespace, who):
    world = in_line(*gang("g", 2, 4, namespace=namespace), limit=None)
    assert world.expected_start("g-1") is None
    assert world.message("g-1").endswith(f"is unknown, as {who} on node a has no time limit.")


def test_the_other_causes_of_an_unknown_start():
    world = in_line(job("endless", 8), job("next", 8, limit="1h"), job("huge", 9, limit="1h"), team("t"))
    world.wait(5)
    assert world.message("next").endswith("as a job ahead of it has no time limit.")
    assert world.message("huge").endswith("could not take it even if they were empty.")


def test_a_plain_pod_is_refused_in_kube_schedulers_words_alone():
    assert in_line(job("plain")).message("plain").endswith("No preemption victims found for incoming pod.")


def test_a_line_is_counted_within_a_team_and_other_teams_work_delays_it():
    world = World(gpu_node("a"), team("red"), team("blue"), job("first", 8, limit="1h", team="red"))
    world.apply(*jobs("red", 9, 8, limit="1h"), *jobs("blue", 3, 8, limit="1h"))
    world.wait(5)
    assert "number 3 in line in team 'blue'" in world.message("blue-2")
    assert world.expected_start("blue-2") == 5 * HOUR


# Plugins


def test_under_the_preset_a_short_job_goes_first_unless_a_long_one_has_waited_long():
    options = {"preset": "gpu", "args": {"Coscheduling": {"holdAfterSeconds": 0}}}
    for waited, first in ((HOUR, "short"), (9 * HOUR, "long")):
        world = in_line(job("long", 8, limit="1h"), **options)
        world.wait(waited)
        world.apply(job("short", 8, limit="1m"))
        world.end("first")
        assert world.running() == {first: 8}


def test_learned_run_times_improve_estimates_and_let_nobody_into_reserved_room():
    world = World(gpu_node("a"), plugins=[LearnedRunTimes], preset="gpu")
    for name, seconds in (("past", 500), ("recent", 700)):
        world.apply(job(name, limit="9h"))
        world.wait(seconds)
        world.end(name)
    world.apply(job("first", 4, limit="1h"))
    world.apply(job("large", 8, limit="1h"))
    assert world.expected_start("large") == 1200 + 600
    world.wait(61)
    world.apply(job("probably-short", limit="9h"))
    assert "were reserved for" in world.message("probably-short")
    world.wait(600)
    assert world.expected_start("large") == 1200 + HOUR and not world.evicted


@pytest.mark.parametrize("answer", ["soon", -1, float("nan"), 1 / 3])
def test_a_bad_prediction_leaves_it_to_the_limit(answer):
    class Careless(Plugin):
        def predict_run_time(self, pod):
            return 1 / 0 if answer == 1 / 3 else answer

    assert in_line(job("p", 8, limit="1h"), plugins=[Careless]).expected_start("p") == HOUR


def test_a_plugin_orders_the_pods_within_each_team():
    profile = {
        "plugins": {"queueSort": {"enabled": [{"name": "SmallestFirst"}], "disabled": [{"name": "*"}]}}
    }
    red = [job(f"red-{hours}", 2, team="red", limit=f"{hours}h") for hours in (4, 3, 2, 1)]
    blue = jobs("blue", 4, 2, limit="9h")
    world = World(
        gpu_node("a"), team("red"), team("blue"), *red, *blue, plugins=[SmallestFirst], profile=profile
    )
    assert sorted(world.placed) == ["blue-0", "blue-1", "red-1", "red-2"]


def test_a_long_line_of_equal_jobs_is_not_told_each_change_in_the_nodes_reasons():
    world = in_line(*jobs(None, 30, 8, prefix="j", limit="1h"))
    before = world.message("j-29")
    world.apply(gpu_node("b"))
    world.wait(60)
    assert world.message("j-1").startswith("0/2 nodes") and world.message("j-29").startswith("0/1 nodes")
    assert world.message("j-29") != before
