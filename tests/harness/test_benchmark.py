"""The benchmark runs, and counts what happened. Nothing here asserts a speed."""

import json
import subprocess
import sys

import pytest

from benchmarks import report
from benchmarks.stalls import cluster as stalls
from benchmarks.stalls import objects, targets
from benchmarks.stalls.catalog import SCENARIOS
from benchmarks.stalls.scenario import Scale, Scenario
from benchmarks.workloads import ON_REQUEST, TABLE


def test_the_api_server_accepts_every_workload(cluster):
    cluster.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    )
    for workload in TABLE + ON_REQUEST:
        small = workload.scaled(0.005)
        for collection, manifests in small.stages()[1:]:
            for manifest in manifests:
                stored = cluster.request("POST", collection, manifest, dryRun="All", fieldValidation="Strict")
                assert stored["metadata"]["name"] == manifest["metadata"]["name"]


@pytest.mark.slow
def test_a_small_run_of_preemption_is_counted_in_full(tmp_path, pytestconfig):
    output = tmp_path / "results.json"
    options = [
        "preemption",
        "--scale=0.01",
        "--heats=1",
        "--only=berth",
        "--cache",
        tmp_path,
        "--output",
        output,
    ]
    subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=pytestconfig.rootpath, check=True)

    (run,) = json.loads(output.read_text())["results"]["preemption"]["berth"]
    assert (run["victims"], run["events_missing"]) == (15, 0)
    assert 0 < run["seconds_to_last_bind"] <= run["seconds_to_last_event"]
    assert run["cpu_ms_per_pod_from_first_write"] < run["cpu_ms_per_pod"]


def test_the_report_takes_medians_and_hides_no_lost_event():
    ours = [{"pods_per_second": rate, "events_missing": lost} for rate, lost in [(90, 0), (600, 7), (700, 0)]]
    theirs = [{"pods_per_second": 200, "events_missing": 0}]
    figures, ratios = report.tables({"plain": {"berth": ours, "kube-scheduler": theirs}})
    assert figures.splitlines()[2].replace(" ", "") == "|plain|berth|600|7|"
    assert ratios.splitlines()[2].replace(" ", "") == "|plain|3.00x|"


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_stalling_workload_has_work_and_no_two_pods_of_one_name(name):
    scenario = SCENARIOS[name](Scale(0.01))
    running = [body for method, path, body in scenario.cluster if method == "POST" and path.endswith("/pods")]
    pods = [*running, *scenario.stuck, *scenario.backlog, *scenario.arrivals]
    assert len({(pod["metadata"]["namespace"], pod["metadata"]["name"]) for pod in pods}) == len(pods)
    assert scenario.backlog or scenario.arrivals or scenario.churn


@pytest.mark.slow
def test_a_run_that_cannot_finish_ends_at_its_deadline_with_its_figures():
    def too_large(n):
        pods = [objects.pod("too-large", cpu="64")]
        return Scenario(objects.nodes(1), arrivals=pods, with_tenth=False)

    ((scheduler, figures),) = stalls.runs(too_large, 1, ["berth"], 1, deadline=1)
    assert (figures["unfinished"], figures["lease_lost"], figures["probes_unbound"]) == (1, 0, 0)
    assert 0 < figures["probe_median_ms"] <= figures["probe_longest_ms"]
    assert "did not finish" in targets.missed({scheduler: figures})


@pytest.mark.parametrize(
    ("worse", "said"),
    [
        ({"lease_lost": 1}, "lost the Lease"),
        ({"loop_held_s": 2.048}, "loop_held_s is 2.048, over the limit"),
        ({"cpu_ms_per_pod": 2.1}, "over twice that at a tenth, 2"),
        ({"probe_median_ms": 11}, "over kube-scheduler's, 10"),
        ({"final_rss_mib": 161}, "final_rss_mib is 161"),
        ({"pods_per_second": 490}, "4.9x kube-scheduler's"),
    ],
)
def test_one_bad_figure_misses_one_target(worse, said):
    good = {"loop_held_s": 1.024, "cpu_ms_per_pod": 2, "start_rss_mib": 60, "pods_per_second": 500}
    others = {
        stalls.TENTH: {"cpu_ms_per_pod": 1},
        "kube-scheduler": {"cpu_ms_per_pod": 5, "probe_median_ms": 10, "pods_per_second": 100},
    }
    assert not list(targets.missed({"berth": good, **others}))
    (miss,) = targets.missed({"berth": good | worse, **others})
    assert said in miss
