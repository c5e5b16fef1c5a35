"""Manifests with times, replayed."""

from functools import partial

import pytest

from scheduler.simulation.objects import InputError
from tests.devices.manifests import claim, device_class, resource_slice
from tests.gangs.support import gang
from tests.harness.objects import node, pod
from tests.replay.support import job, places, replayed, runs, timed


@pytest.fixture
def replay(tmp_path):
    return partial(replayed, tmp_path, None)


def workload(kind, name, cpu, pod_fields=None, **spec):
    template = pod("", requests={"cpu": cpu}, labels={"app": name}, **(pod_fields or {}))
    template = {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": template, **selector, **spec},
    }


def test_a_deployment_comes_and_goes_with_its_constraints(replay):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    web = timed(workload("Deployment", "web", 1, apart, replicas=3), submit="1m", end="1h")
    history = replay([node("a"), timed(node("b"), submit="10m"), web])
    assert runs(history) == {"web-0": [(60, 3600)], "web-1": [(600, 3600)], "web-2": []}
    assert job(history, "web-2")["withdrawn"] == 3600


@pytest.mark.parametrize("is_gang", [False, True])
def test_a_job_runs_all_its_completions_a_few_at_a_time(replay, is_gang):
    batch = timed(
        workload("Job", "j", 1, parallelism=2, completions=5), duration=10, gang=str(is_gang).lower()
    )
    history = replay([node("n"), batch])
    starts = [run["start"] for each in history["jobs"] for run in each["runs"] for _ in run["pods"]]
    assert sorted(starts) == [0, 0, 10, 10, 20]
    assert ("j" in runs(history)) == is_gang


def test_a_victim_has_its_grace_period_and_is_then_replaced(replay):
    low = timed(pod("low", requests={"cpu": 4}), duration=100)
    high = timed(pod("high", requests={"cpu": 4}, priority=5), submit=90, duration=10)
    assert runs(replay([node("n"), low, high])) == {"low": [(0, 120), (130, 230)], "high": [(120, 130)]}


def test_members_that_join_late_or_end_early_have_times_of_their_own(replay):
    group, *members = gang("g", [1, 1, 1], 2)
    times = [{"duration": 10}, {"duration": 50}, {"submit": 20, "duration": 30}]
    history = replay(
        [node("n"), group, *(timed(each, **own) for each, own in zip(members, times, strict=True))]
    )
    assert runs(history) == {"g": [(0, 50)]}
    pods = job(history, "g")["runs"][0]["pods"]
    assert [(each.get("start"), each.get("end")) for each in pods] == [(None, 10), (None, None), (20, None)]


def test_a_gang_goes_on_without_a_member_that_it_can_spare(replay):
    group, *members = gang("g", [4, 4], 1)
    manifests = [node("a"), timed(node("b"), submit="0,50", end=20), group]
    history = replay([*manifests, *(timed(each, duration=100) for each in members)])
    assert runs(history) == {"g": [(0, 150)]}
    assert not job(history, "g")["runs"][0]["evicted"]


def test_a_daemon_set_follows_its_nodes(replay):
    history = replay([node("a"), timed(node("b"), submit=10, duration=20), workload("DaemonSet", "d", 1)])
    assert runs(history) == {"d-a": [(0, None)], "d-b": [(10, 30)]}


def test_claims_from_a_template_are_freed_and_made_anew(replay):
    template = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": "t"},
        "spec": {"spec": claim("t")["spec"]},
    }
    claims = [{"name": "c", "resourceClaimTemplateName": "t"}]
    pods = [timed(pod(name, resourceClaims=claims), duration=30) for name in ("p", "q")]
    failing = timed(node("n"), submit="0, 20", end=10)
    history = replay([failing, device_class(), resource_slice("n", 1), template, *pods])
    assert sorted(runs(history).values()) == [[(0, 10), (50, 80)], [(20, 50)]]
    assert (places(history, "p", "cards"), job(history, "p")["gpus"]) == ([[0]], 1)


def test_a_running_pod_can_end_and_pods_that_cannot_run_say_why(replay):
    running = timed(pod("old", nodeName="n", requests={"cpu": 4}), duration="1m")
    gated, classless = pod("gated", schedulingGates=[{"name": "g"}]), pod("odd", priorityClassName="absent")
    history = replay([node("n"), running, pod("p", requests={"cpu": 1}), gated, classless])
    assert runs(history) == {"gated": [], "p": [(60, None)]}
    assert "scheduling gates" in job(history, "gated")["reason"]
    assert any("Pod default/odd would not be created" in note for note in history["notes"])


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (timed(pod("p"), submit="soon"), "berth.scheduler/submit: .*soon"),
        (timed(pod("p"), submit=10, end=5), "followed by a later"),
        (timed(pod("p"), submit="1,5", end="2"), "only a node"),
        (timed(node("m"), submit="1,5"), "followed by a later"),
        (timed(node("m"), end="1,5"), "followed by a later"),
        (timed(node("m"), end=5, duration=5), "either"),
    ],
)
def test_times_that_make_no_sense_are_named(replay, manifest, cause):
    with pytest.raises(InputError, match=f"cluster.json:.*{cause}"):
        replay([node("n"), manifest])
