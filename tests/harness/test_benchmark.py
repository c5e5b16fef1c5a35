"""The benchmark runs, and counts what happened. Nothing here asserts a speed."""

import json
import subprocess
import sys

from benchmarks import report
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


def test_a_small_heat_of_preemption_is_counted_in_full(tmp_path, pytestconfig):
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

    (heat,) = json.loads(output.read_text())["results"]["preemption"]["berth"]
    assert (heat["victims"], heat["events_missing"]) == (15, 0)
    assert 0 < heat["seconds_to_last_bind"] <= heat["seconds_to_last_event"]
    assert heat["cpu_ms_per_pod_from_first_write"] < heat["cpu_ms_per_pod"]


def test_the_report_takes_medians_and_hides_no_lost_event():
    ours = [{"pods_per_second": rate, "events_missing": lost} for rate, lost in [(90, 0), (600, 7), (700, 0)]]
    theirs = [{"pods_per_second": 200, "events_missing": 0}]
    figures, ratios = report.tables({"plain": {"berth": ours, "kube-scheduler": theirs}})
    assert figures.splitlines()[2].replace(" ", "") == "|plain|berth|600|7|"
    assert ratios.splitlines()[2].replace(" ", "") == "|plain|3.00x|"
