"""Lists of jobs, replayed."""

from functools import partial

import pytest

from scheduler.framework import Plugin, Preemption, Status, Victims
from scheduler.replay import controller
from scheduler.simulation.objects import InputError
from tests.gangs.support import quota
from tests.harness.objects import node, pod
from tests.replay.support import GPU, gpu_node, job, places, replayed, runs, timed

HEADER = "name,submit,duration,pods,gpu,priority\n"


@pytest.fixture
def replay(tmp_path):
    return partial(replayed, tmp_path)


def test_jobs_wait_for_room_and_run_for_their_duration(replay):
    trace = f"{HEADER}a,5,100,1,8,0\n b,10.25,0.5,1,8,0\n at-once,20,0,1,8,0\n forever,30,,1,8,0"
    assert runs(replay(trace, [gpu_node("n")])) == {
        "a": [(5, 105)],
        "b": [(105, 105.5)],
        "at-once": [(105.5, 105.5)],
        "forever": [(105.5, None)],
    }


def test_a_gang_that_loses_a_member_starts_again_from_the_beginning(replay):
    history = replay(f"{HEADER}gang,0,100,2,8,0\n urgent,40,10,1,8,5", [gpu_node("a"), gpu_node("b")])
    assert runs(history) == {"gang": [(0, 40), (50, 150)], "urgent": [(40, 50)]}
    assert [run["evicted"] for run in job(history, "gang")["runs"]] == [True, False]
    assert places(history, "gang") == ["a", "b"]


def test_room_is_reserved_for_a_gang_that_has_waited_a_minute(replay):
    small = [f"s{number},{number * 50},100,1,4,0" for number in range(8)]
    history = runs(replay(HEADER + "\n".join([*small, "gang,10,10,2,4,0"]), [gpu_node("n")]))
    assert history["gang"] == [(150, 160)]
    assert history["s2"] == [(160, 260)]


def test_a_namespace_reclaims_its_minimum(replay):
    trace = "name,submit,duration,gpu,namespace\n borrower,0,100,8,red\n owner,30,20,8,blue"
    history = replay(trace, [gpu_node("n"), quota("red", {GPU: 0}), quota("blue", {GPU: 8})])
    assert runs(history) == {"borrower": [(0, 30), (50, 150)], "owner": [(30, 50)]}


def test_a_job_that_could_never_fit_is_reported_and_blocks_nothing(replay):
    rows = "huge,0,10,3,8,9\n wide,0,10,1,9,9\n a,100,,2,8,0\n late,200,10,1,1,0"
    history = replay(HEADER + rows, [gpu_node("a"), gpu_node("b")])
    assert runs(history) == {"huge": [], "wide": [], "a": [(100, None)], "late": []}
    assert [each["name"] for each in history["jobs"] if each["couldNeverFit"]] == ["huge", "wide"]
    assert all("Insufficient nvidia.com/gpu" in job(history, name)["reason"] for name in ("wide", "late"))
    assert "2 jobs would not start even with every other job gone, such as huge" in history["notes"][0]


def test_models_and_topology_restrict_the_nodes(replay):
    labels = {"a": ("A100", "1"), "b": ("V100", "2"), "c": ("V100", "2")}
    nodes = [
        gpu_node(name, labels={"nvidia.com/gpu.product": m, "rack": r}) for name, (m, r) in labels.items()
    ]
    trace = "name,submit,duration,pods,gpu,gpu_model,required_topology\n m,0,5,1,1,T4|A100,\n r,9,5,2,8,,rack"
    history = replay(trace, nodes)
    assert (places(history, "m"), places(history, "r")) == (["a"], ["b", "c"])


def test_a_gang_whose_gpus_come_by_claims_gets_the_tightest_rack_that_has_them(replay):
    racks = {"a": 1, "b": 4, "c": 3}
    nodes = [gpu_node(f"{r}{n}", labels={"block": "x", "rack": r}) for r in racks for n in range(racks[r])]
    trace = 'name,submit,duration,pods,gpu,preferred_topology\n g,0,5,3,8,"block,rack"\n half,9,5,1,0.5,'
    assert [each["node"] for each in job(replay(trace, nodes), "g")["runs"][0]["pods"]] == ["c0", "c1", "c2"]


def test_names_that_would_collide_as_pods_stay_apart(replay):
    rows = "a,0,10,2,1,0\n a-0,0,20,1,1,0\n x/y,0,30,1,1,0\n x%2Fy,0,40,1,1,0\n held,0,50,1,1,0"
    history = replay(HEADER + rows, [gpu_node("n"), pod("held", nodeName="n")])
    assert list(runs(history).values()) == [[(0, end)] for end in (10, 20, 30, 40, 50)]
    assert [run["end"] for run in history["others"]] == [None]


def test_a_running_pod_of_the_input_keeps_its_room_through_its_grace_period(replay):
    running = pod("old", nodeName="n", requests={GPU: 8}, terminationGracePeriodSeconds=7)
    history = replay(f"{HEADER}equal,0,10,1,1,0\n urgent,20,10,1,8,5", [gpu_node("n"), running])
    assert runs(history) == {"equal": [(37, 47)], "urgent": [(27, 37)]}
    assert [(run["end"], run["evicted"]) for run in history["others"]] == [(27, True)]
    assert "nothing replaced them" in history["notes"][0]


def test_a_node_that_fails_ends_its_jobs_and_comes_back(replay):
    nodes = [gpu_node("a"), timed(gpu_node("b"), submit="0, 5m", end="1m")]
    history = replay(f"{HEADER}gang,0,100,2,8,0", nodes)
    assert runs(history) == {"gang": [(0, 60), (300, 400)]}
    assert [(each["name"], each["start"], each["end"]) for each in history["nodes"]] == [
        ("a", 0, None),
        ("b", 0, 60),
        ("b", 300, None),
    ]


def test_a_job_that_ends_as_its_node_goes_has_finished(replay):
    assert runs(replay(f"{HEADER}a,0,60,1,8,0", [timed(gpu_node("n"), end=60)])) == {"a": [(0, 60)]}


def test_shares_fill_cards_and_whole_gpus_take_empty_ones(replay):
    rows = "a,0,100,1,0.6,0\n b,1,50,1,0.4,0\n c,2,100,1,0.5,0\n whole,3,10,1,2,0\n late,4,10,1,0.6,0"
    running = pod("old", nodeName="n", requests={GPU: 1})
    history = replay(HEADER + rows, [gpu_node("n", 3), running])
    assert [places(history, name, "cards") for name in ("a", "b", "c", "whole")] == [
        [[1]],
        [[1]],
        [[2]],
        [[1, 2]],
    ]
    assert (runs(history)["late"], runs(history)["whole"]) == ([(100, 110)], [(110, 120)])
    assert history["others"][0]["pods"] == [{"node": "n", "gpus": 1, "cards": [0]}]
    assert (history["nodes"][0]["gpus"], places(history, "a", "gpus")) == (3, [0.6])


@pytest.mark.parametrize(("preset", "start"), [(None, 100), ("gpu", 10)])
def test_only_the_preset_preempts_for_shares_by_priority(replay, preset, start):
    history = replay(f"{HEADER}a,0,100,1,0.6,0\n b,10,5,1,0.6,5", [gpu_node("n", 1)], preset=preset)
    assert runs(history)["b"] == [(start, start + 5)]


@pytest.mark.parametrize(("preset", "start"), [(None, 100), ("gpu", 2)])
def test_the_preset_packs_by_gpus(replay, preset, start):
    trace = "name,submit,duration,gpu,cpu\n a,0,100,1,1\n b,1,100,1,1\n whole,2,10,8,1"
    assert runs(replay(trace, [gpu_node("a"), gpu_node("b")], preset=preset))["whole"][0][0] == start


def test_no_nodes_is_an_error(replay):
    with pytest.raises(InputError, match="has no nodes"):
        replay(f"{HEADER}a,0,1,1,1,0", [pod("p")])


# Users' plugins


class ShortestFirst(Plugin):
    def queue_sort_key(self, pod):
        return float(pod.annotations["berth.scheduler/time-limit"].removesuffix("s")), pod.key


def test_a_users_order_holds_among_equal_pods(replay):
    rows = [
        f"{name},{submit},10,8,{limit}"
        for submit, (name, limit) in enumerate(zip("abcde", (9, 7, 3, 8, 5), strict=True))
    ]
    profile = {
        "plugins": {"queueSort": {"enabled": [{"name": "ShortestFirst"}], "disabled": [{"name": "*"}]}}
    }
    trace = "\n".join(["name,submit,duration,gpu,time_limit", *rows])
    history = runs(replay(trace, [gpu_node("n")], plugins=[ShortestFirst], profile=profile))
    assert sorted(history, key=history.get) == list("acebd")


def test_a_plugin_that_goes_by_the_clock_is_retried_by_the_flush(replay):
    class NotBeforeNoon(Plugin):
        def filter(self, state, pod, node):
            return Status.unschedulable("too early") if self.handle.now() % 86400 < 43200 else None

    history = replay("name,submit,duration\n a,2030-01-01 10:58:00,10", [node("n")], plugins=[NotBeforeNoon])
    assert runs(history) == {"a": [(3900, 3910)]}


def test_a_plugin_is_told_the_limit_and_never_the_duration(replay):
    seen = []

    class Spy(Plugin):
        def filter(self, state, pod, node):
            seen.append(str(pod.raw))

    replay("name,submit,duration,time_limit,team\n a,0,98765,2h,vision", [node("n")], plugins=[Spy])
    assert "'berth.scheduler/time-limit': '7200s'" in seen[0]
    assert "'berth.scheduler/team': 'vision'" in seen[0]
    assert "98765" not in seen[0]


def test_jobs_that_evict_each_other_for_ever_are_given_up(replay, monkeypatch):
    class Ruthless(Plugin):
        def post_filter(self, state, pod, diagnosis):
            running = tuple(each for each in self.handle.pods if each.node_name and not each.terminating)
            return Preemption({"n": Victims(running)}) if running else None

    monkeypatch.setattr(controller, "MAX_RUNS", 20)
    history = replay(f"{HEADER}a,0,900,1,8,0\n b,1,900,1,8,0", [gpu_node("n")], plugins=[Ruthless])
    assert job(history, "a")["reason"] == "it was given up after 20 evictions"
    assert not job(history, "b")["runs"][-1]["evicted"]
