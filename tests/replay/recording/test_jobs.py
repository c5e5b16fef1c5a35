"""Which of a recording's pods become jobs, and for how long they run."""

import pytest

from tests.gangs.support import LABEL, gang, group, members, quota
from tests.harness.objects import node, pod
from tests.replay.recording.support import Script, condition, noted, owned_by, stamp
from tests.replay.support import job, places, runs
from tests.simulation.running import manifest, save

NOW = {"terminationGracePeriodSeconds": 0}
ONCE = {"restartPolicy": "Never", **NOW}


def sized(name, cpu=4, **fields):
    return pod(name, requests={"cpu": cpu}, **fields)


def test_a_pod_keeps_its_arrival_and_run_time_but_not_its_wait_or_node(tmp_path):
    script = Script(tmp_path, node("tight"), node("roomy", cpu=64))
    script.create(10, sized("finishes"), sized("is-deleted"))
    script.change(20, "finishes", status={"nominatedNodeName": "tight"})
    script.bind(100, "finishes", "tight")
    script.finish(160.5, "finishes")
    script.bind(200, "is-deleted", "tight")
    script.change(230, "is-deleted", metadata={"deletionTimestamp": stamp(260)})
    script.delete(240, "is-deleted")
    script.delete(900, "finishes")
    history = script.replayed()
    assert runs(history) == {"finishes": [(10, 70.5)], "is-deleted": [(10, 50)]}
    assert places(history, "finishes") == places(history, "is-deleted") == ["roomy"]
    assert history["notes"] == []
    assert history["zero"] == "2030-01-01T00:00:00Z"


def test_the_first_state_runs_on_and_those_that_wait_in_it_keep_their_order(tmp_path):
    older, newer = (sized(n, metadata={"creationTimestamp": stamp(t)}) for n, t in (("z", -90), ("a", -10)))
    done = sized("done", nodeName="n", status={"phase": "Succeeded"})
    script = Script(tmp_path, node("n"), sized("running", nodeName="n"), done, newer, older)
    script.finish(50, "running")
    script.bind(51, "a", "n")
    script.finish(61, "a")
    script.bind(62, "z", "n")
    script.finish(82, "z")
    history = script.replayed()
    assert runs(history) == {"z": [(50, 70)], "a": [(70, 80)]}
    assert [(run["start"], run["end"]) for run in history["others"]] == [(0, 50)]
    assert noted(history, "2 pods", "waited when the recording began")


@pytest.mark.parametrize("how", ["deleted", "held by a finalizer", "failed"])
def test_a_pod_that_leaves_while_it_waits_is_withdrawn(tmp_path, how):
    script = Script(tmp_path, node("n"), sized("full", nodeName="n"))
    script.create(5, sized("p"))
    if how == "held by a finalizer":
        script.change(30, "p", metadata={"deletionTimestamp": stamp(30)})
    elif how == "failed":
        script.change(30, "p", status={"phase": "Failed"})
    script.delete(30 if how == "deleted" else 99, "p")
    history = script.replayed()
    assert (job(history, "p")["withdrawn"], runs(history)) == (30, {"p": []})
    assert noted(history, "default/p left without having run")


def test_a_pod_that_outlasts_the_recording_never_ends(tmp_path):
    script = Script(tmp_path, node("n"))
    script.create(5, sized("p"))
    script.bind(6, "p", "n")
    history = script.replayed()
    assert runs(history) == {"p": [(5, None)]}
    assert noted(history, "default/p still ran or waited")


@pytest.mark.parametrize("lifting_is_seen", [True, False])
def test_a_gated_pod_arrives_when_its_gates_are_lifted(tmp_path, lifting_is_seen):
    script = Script(tmp_path, node("n"))
    script.create(5, sized("p", schedulingGates=[{"name": "queue"}]))
    script.change(40, "p", spec={"schedulingGates": []})
    if not lifting_is_seen:
        script.lines.pop()
    script.bind(40, "p", "n")
    script.finish(50, "p")
    history = script.replayed()
    assert (job(history, "p")["submit"], runs(history)) == (40, {"p": [(40, 50)]})
    assert noted(history, "scheduling gates")


def test_namesakes_may_overlap(tmp_path):
    script = Script(tmp_path, node("n"), sized("full", nodeName="n"))
    script.run(sized("p", 1), "elsewhere", 1, 1, 11)
    script.run(sized("p", 1), "elsewhere", 20, 20, 50)
    script.finish(100, "full")
    script.create(105, sized("p", 1, nodeName="n", schedulerName="other"))
    script.delete(107, "p")
    assert runs(script.replayed()) == {"p": [(100, 110)], "p~2": [(100, 130)]}


# Gangs


def test_a_gang_is_one_job_whose_group_lasts_as_long_as_it_does(tmp_path):
    script = Script(tmp_path, node("a"), node("b"), sized("full", nodeName="b"))
    script.create(10, *members("g", [4, 4]))
    script.create(12, group("g", 2))
    for name in ("g-0", "g-1"):
        script.bind(12, name, "elsewhere")
    script.finish(40, "g-0")
    script.change(41, "g", spec={"minMember": 1})
    script.finish(42, "g-1")
    script.delete(50, "g", "g-0", "g-1")
    script.delete(100, "full")
    history = script.replayed()
    assert (job(history, "g")["submit"], runs(history)) == (12, {"g": [(100, 130)]})
    assert places(history, "g") == ["a", "b"]


def test_the_pods_of_a_gang_job_are_in_the_group_that_the_controller_gave_them(tmp_path):
    script = Script(tmp_path, node("n", cpu=8))
    script.create(1, sized("j-0"), sized("j-1"), group("j", 2))
    for name in ("j-0", "j-1"):
        script.change(2, name, metadata={"labels": {LABEL: "j"}})
        script.bind(3, name, "n")
        script.finish(13, name)
    history = script.replayed()
    assert (runs(history), history["notes"]) == ({"j": [(1, 11)]}, [])


def test_a_gang_that_is_submitted_again_follows_the_first(tmp_path):
    script = Script(tmp_path, node("n", cpu=8), sized("full", 8, nodeName="n"))
    for start, size in ((10, 2), (30, 3)):
        script.create(start, *gang("g", [1] * size))
        for number in range(size):
            script.bind(start, f"g-{number}", "elsewhere")
            script.delete(start + 10, f"g-{number}")
        script.delete(start + 10, "g")
    script.delete(100, "full")
    history = script.replayed()
    found = [(run["start"], run["end"], len(run["pods"])) for job in history["jobs"] for run in job["runs"]]
    assert found == [(100, 110, 2), (110, 120, 3)]
    assert noted(history, "took the name of an earlier one")


def test_members_that_ran_in_the_first_state_count_towards_the_minimum(tmp_path):
    header, *placed, late = gang("g", [1, 1, 1])
    script = Script(
        tmp_path, node("n"), header, *(p | {"spec": p["spec"] | {"nodeName": "n"}} for p in placed)
    )
    script.run(late, "n", 10, 11, 21)
    assert runs(script.replayed()) == {"g": [(10, 20)]}


# Evictions


def preempted(tmp_path, victim, replacement, cpu):
    """The node is full when `urgent` comes, unless it has more than 4 CPUs."""
    script = Script(tmp_path, node("n", cpu=cpu))
    script.create(1, victim)
    script.bind(1, victim["metadata"]["name"], "n")
    script.run(sized("urgent", priority=9), "n", 30, 30.1, 50.1)
    script.preempt(30.05, victim["metadata"]["name"])
    if replacement:
        script.run(replacement, "n", 31, 50.2, 150.2)
    return script.replayed()


def of_job(name, prefix="j-", owner="j", **spec):
    return sized(name, metadata=owned_by("Job", owner) | {"generateName": prefix}, **ONCE | spec)


@pytest.mark.parametrize(
    "pair",
    [
        (of_job("v"), of_job("w")),
        (sized("v", **ONCE), sized("v", **ONCE)),
        (sized("v", metadata=owned_by("PyTorchJob", "t"), **ONCE),) * 2,
    ],
)
def test_a_replacement_is_the_same_job(tmp_path, pair):
    history = preempted(tmp_path, *pair, cpu=4)
    assert runs(history) == {"v": [(1, 30), (50, 150)], "urgent": [(30, 50)]}
    assert noted(history, "replaced evicted pods")
    assert runs(preempted(tmp_path, *pair, cpu=8)) == {"v": [(1, 101)], "urgent": [(30, 50)]}


@pytest.mark.parametrize("other", [of_job("w", owner="k"), of_job("w", prefix="j-1-"), sized("w")])
def test_another_pod_is_no_replacement(tmp_path, other):
    history = preempted(tmp_path, of_job("v"), other, cpu=8)
    assert runs(history) == {"v": [(1, 30.05)], "urgent": [(30, 50)], "w": [(31, 131)]}
    assert noted(history, "default/v had no replacement")


def test_a_victim_that_nobody_replaced_does_not_run_again(tmp_path):
    assert runs(preempted(tmp_path, of_job("v"), None, cpu=4))["v"] == [(1, 30)]


def test_a_replaced_server_runs_until_it_did(tmp_path):
    pair = (of_job(name, restartPolicy="Always") for name in "vw")
    assert runs(preempted(tmp_path, *pair, cpu=8))["v"] == [(1, 150.2)]


def test_a_pod_that_comes_long_after_an_eviction_is_new_work(tmp_path):
    script = Script(tmp_path, node("n"))
    script.create(1, of_job("v"))
    script.bind(1, "v", "n")
    script.preempt(10, "v")
    script.run(of_job("w"), "n", 5000, 5000, 5010)
    assert runs(script.replayed()) == {"v": [(1, 10)], "w": [(5000, 5010)]}


def test_a_gang_that_lost_its_node_is_not_counted_twice(tmp_path):
    script = Script(tmp_path, node("n", cpu=8), group("g", 2))
    script.create(1, *(of_job(name, labels={LABEL: "g"}) for name in "ab"))
    for name in "ab":
        script.bind(1, name, "n")
    script.delete(20, "n")
    script.delete(60, "a", "b")
    script.create(70, node("n", cpu=8))
    for name in "cd":
        script.run(of_job(name, labels={LABEL: "g"}), "n", 61, 70, 170)
    history = script.replayed()
    assert runs(history) == {"g": [(1, 20), (70, 170)]}
    assert places(history, "g") == ["n", "n"]


# What happens whatever berth does


def with_a_foreign_pod(tmp_path):
    script = Script(tmp_path, node("tight"), node("roomy", cpu=6))
    script.run(sized("foreign", schedulerName="default-scheduler"), "tight", 1, 5, 50)
    script.create(1, sized("hopeless", 99, schedulerName="default-scheduler"))
    script.create(2, sized("pinned", 1, nodeName="roomy"))
    return script


def test_pods_that_berth_did_not_place_stay_where_they_were(tmp_path):
    history = with_a_foreign_pod(tmp_path).replayed()
    stays = [(run["start"], run["end"], run["pods"][0]["node"]) for run in history["others"]]
    assert (history["jobs"], stays) == ([], [(2, None, "roomy"), (5, 50, "tight")])
    assert noted(history, "2 pods", "stays where it was recorded")
    assert noted(history, "default/hopeless waited in vain")
    assert noted(history, "To replay the pods of default-scheduler")


def test_a_profile_takes_over_the_pods_of_the_scheduler_that_it_names(tmp_path):
    config = {"profiles": [{"schedulerName": "default-scheduler"}]}
    history = with_a_foreign_pod(tmp_path).replayed(config=config)
    assert runs(history) == {"foreign": [(1, 46)], "hopeless": []}
    assert places(history, "foreign") == ["roomy"]


def test_nodes_and_quotas_change_when_they_did(tmp_path):
    script = Script(
        tmp_path, node("n", cpu=8, spec={"unschedulable": True}), quota("default", {"cpu": 4}, {"cpu": 4})
    )
    for name in "ab":
        script.run(sized(name), "n", 1, 500, 600)
    script.change(20, "n", spec={"unschedulable": False})
    script.change(60, "q", spec={"min": {"cpu": "8"}, "max": {"cpu": "8"}})
    assert runs(script.replayed()) == {"a": [(20, 120)], "b": [(60, 160)]}


def test_the_taint_of_a_recorded_preemption_keeps_nobody_out(tmp_path):
    key = "status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-gpu"
    script = Script(tmp_path, node("n", spec={"taints": [{"key": key, "effect": "NoSchedule"}]}))
    script.header["schedulers"] = ["gpu"]
    script.run(sized("p", schedulerName="gpu"), "n", 1, 1, 11)
    assert runs(script.replayed()) == {"p": [(1, 11)]}


def test_in_a_gap_the_servers_times_count(tmp_path):
    script = Script(tmp_path, node("n"))
    script.add("gap", 101, kind="v1 Pod", since=100, cause="cannot watch pods: refused")
    status = {
        "phase": "Succeeded",
        "conditions": [condition("PodScheduled", 130), condition("Ready", 190, "False")],
    }
    script.create(300, sized("p", nodeName="gone", metadata={"creationTimestamp": stamp(120)}, status=status))
    script.add("resumed", 301, kind="v1 Pod")
    script.run(sized("skewed", metadata={"creationTimestamp": stamp(350)}), "n", 400, 400, 410)
    history = script.replayed()
    assert runs(history) == {"p": [(120, 180)], "skewed": [(400, 410)]}
    assert noted(history, "out of touch from 100 s to 301 s")


def test_files_add_to_a_recording_and_go_before_it(tmp_path):
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
    script = Script(tmp_path, node("n"), urgent, quota("default", {"cpu": 4}, {"cpu": 4}))
    for name in "ab":
        script.run(sized(name), "n", 10, 500, 600)
    script.change(5, "q", spec={"max": {"cpu": "0"}})
    extra = pod("extra", priorityClassName="urgent")
    wider = quota("default", {"cpu": 8}, {"cpu": 8})
    annotated = manifest("v1", "Node", "n", {"annotations": {"berth.scheduler/submit": "30"}})
    history = script.replayed(save(tmp_path / "more.yaml", node("new"), wider, extra, annotated))
    assert runs(history) == {"a": [(10, 110)], "b": [(30, 130)], "extra": [(0, None)]}
    assert noted(history, "and 1 more", "whatever was recorded")
