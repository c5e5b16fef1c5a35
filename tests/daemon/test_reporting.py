"""Conditions, Events, logs, metrics and health, as users and operators see them."""

import json
import re
import socket
import ssl
import urllib.request
from collections import defaultdict
from importlib import metadata

from prometheus_client.parser import text_string_to_metric_families

from hack.process import free_port
from tests.daemon.support import (
    HIGH,
    SCRIPTED_FLAGS,
    SCRIPTED_PROFILE,
    bound,
    calls,
    refused,
    relabel,
    terminating,
)
from tests.harness.waiting import eventually


def test_a_repeated_refusal_is_one_condition_and_one_series(cluster, berth):
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "absent"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    cluster.create({"node": "n"}, {"pod": "p", "affinity": affinity})
    process = berth()
    first = refused(cluster, "p")
    assert (first["reason"], first["observedGeneration"]) == ("Unschedulable", 1)
    assert first["message"] == (
        "0/1 nodes are available: 1 node(s) didn't match pod affinity rules. "
        "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    )
    eventually(lambda: cluster.events("p"))

    relabel(cluster, "p", retry="1")
    version = cluster.pod("p")["metadata"]["resourceVersion"]
    (event,) = eventually(lambda: [each for each in cluster.events("p") if each.get("series")])
    assert (event["type"], event["reason"], event["action"]) == ("Warning", "FailedScheduling", "Scheduling")
    assert (event["note"], event["series"]["count"]) == (first["message"], 2)
    assert len(cluster.events("p")) == 1
    assert cluster.pod("p")["metadata"]["resourceVersion"] == version
    # The server would hide a patch that changes nothing, so count them: one condition and one series.
    eventually(lambda: process.metric("berth_api_requests_total", verb="PATCH") == 2)

    process.stop()
    process = berth()
    eventually(lambda: len(cluster.events("p")) == 2)
    assert process.metric("berth_api_requests_total", verb="PATCH") is None

    cluster.create({"node": "second"})
    assert refused(cluster, "p", "0/2 nodes")["lastTransitionTime"] == first["lastTransitionTime"]


def test_each_profile_decides_and_reports_in_its_own_name(cluster, berth):
    args = {"scoringStrategy": {"type": "MostAllocated"}}
    packer = {"schedulerName": "packer", "pluginConfig": [{"name": "NodeResourcesFit", "args": args}]}
    size = {"cpu": 1, "memory": "8Gi"}
    cluster.create({"node": "busy"}, {"node": "idle"})
    cluster.create({"pod": "resident", "nodeName": "busy", "requests": {"cpu": 2, "memory": "16Gi"}})
    cluster.create({"pod": "foreign", "schedulerName": "other"})
    process = berth({"profiles": [{}, packer]})

    for name, profile, node in (("spread", "berth", "idle"), ("packed", "packer", "busy")):
        pod = cluster.create({"pod": name, "schedulerName": profile, "requests": size})
        assert bound(cluster, name) == node
        (event,) = eventually(lambda name=name: cluster.events(name))
        assert (event["type"], event["reason"], event["action"]) == ("Normal", "Scheduled", "Binding")
        assert event["note"] == f"Successfully assigned default/{name} to {node}"
        assert (event["reportingController"], event["regarding"]["uid"]) == (profile, pod["metadata"]["uid"])
        assert process.logs(event="bound", level="info", pod=f"default/{name}", node=node, profile=profile)
        assert process.metric("scheduler_schedule_attempts_total", result="scheduled", profile=profile) == 1
    assert "conditions" not in cluster.pod("foreign")["status"]
    assert not cluster.events("foreign")
    for line in process.output().splitlines():
        assert json.loads(line).keys() >= {"event", "level", "timestamp"}
    assert not process.logs(level="debug")


def first_line(process, request_line):
    with socket.create_connection(("127.0.0.1", process.port)) as client, client.makefile("rb") as reply:
        client.sendall(request_line + b"\r\n\r\n")
        return reply.readline().rstrip()


def test_the_routes_and_the_log_level(cluster, berth):
    cluster.create({"node": "n"}, {"pod": "p"})
    process = berth(None, "--log-level", "debug", "--log-level", "warning")
    eventually(lambda: cluster.events("p"))
    assert [process.get(route) for route in ("/livez", "/healthz", "/readyz")] == [(200, "ok")] * 3
    assert process.get("/configz")[0] == 404
    with socket.create_connection(("127.0.0.1", process.port)):  # A silent client holds nobody up.
        assert first_line(process, b"GET /livez?verbose HTTP/1.1") == b"HTTP/1.0 200 OK"
        assert first_line(process, b"HEAD /metrics HTTP/1.1") == b"HTTP/1.0 200 OK"
        assert first_line(process, b"POST /metrics HTTP/1.1") == b"HTTP/1.0 405 Method Not Allowed"
        assert first_line(process, b"\x1b[2J not HTTP HTTP/1.1").startswith(b"HTTP/1.0 400 ")
    assert process.stop() == 0
    assert process.output() == ""


def test_without_permissions_it_is_alive_and_says_why_it_is_not_ready(cluster, berth):
    process = berth(kubeconfig=cluster.control_plane.kubeconfig_for_certificate("nobody"), ready=False)
    process.wait_until(lambda: "pods/binding" in process.get("/readyz")[1])
    assert (process.get("/readyz")[0], process.get("/livez")[0]) == (503, 200)


def shapes(text):
    """By `scheduler_*` sample name: its family's type, its label names and its bucket bounds."""
    found = defaultdict(lambda: (set(), set(), set()))
    for family in text_string_to_metric_families(text):
        for sample in family.samples if family.name.startswith("scheduler_") else ():
            types, labels, bounds = found[sample.name]
            types.add(family.type)
            labels.add(frozenset(sample.labels))
            bounds.add(float(sample.labels.get("le", "inf")))
    return dict(found)


def test_metrics_have_kube_schedulers_names_labels_and_buckets(cluster, berth, monkeypatch):
    cluster.create(HIGH)
    port = free_port()
    monkeypatch.setattr("hack.controlplane.free_port", lambda: port)
    reference = {"profiles": [{"schedulerName": "reference"}]}
    cluster.control_plane.start_kube_scheduler(reference, "--authorization-always-allow-paths=*")
    process = berth()
    for scheduler in ("berth", "reference"):
        common = {"schedulerName": scheduler, "nodeSelector": {"for": scheduler}, "requests": {"cpu": 3}}
        cluster.create(
            {"node": scheduler, "labels": {"for": scheduler}}, {"pod": f"{scheduler}-low", **common}
        )
        bound(cluster, f"{scheduler}-low")
        cluster.create({"pod": f"{scheduler}-high", "priorityClassName": "high", **common})
    eventually(lambda: len(terminating(cluster)) == 2)
    tls = ssl.create_default_context(cafile=cluster.control_plane.authority.certificate)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    promised = re.findall(
        r"\S+",
        """schedule_attempts_total scheduling_attempt_duration_seconds_bucket preemption_attempts_total
        scheduling_algorithm_duration_seconds_bucket framework_extension_point_duration_seconds_bucket
        pod_scheduling_attempts_bucket preemption_victims_bucket pod_scheduling_sli_duration_seconds_bucket
        plugin_execution_duration_seconds_bucket pending_pods queue_incoming_pods_total unschedulable_pods
        cache_size goroutines""",
    )

    def agree():
        # kube-scheduler times plugins in a random tenth of its attempts.
        cluster.create({"pod": f"filler-{len(cluster.list('Pod'))}", "schedulerName": "reference"})
        with opener.open(f"https://127.0.0.1:{port}/metrics") as response:
            theirs = shapes(response.read().decode())
        ours = shapes(process.get("/metrics")[1])
        assert ours.keys() >= {f"scheduler_{name}" for name in promised}
        assert ours == {name: theirs.get(name) for name in ours}
        return True

    eventually(agree)
    assert process.metric("scheduler_preemption_victims_sum") == 1
    assert process.metric("scheduler_pending_pods", queue="unschedulable") == 1
    assert process.metric("scheduler_unschedulable_pods", plugin="NodeResourcesFit", profile="berth") == 1
    assert process.metric("berth_queue_flush_rescues_total") == 0


def test_the_version_is_in_the_first_log_line_and_in_a_metric(cluster, berth):
    process, version = berth(), metadata.version("berth-scheduler")
    assert process.logs()[0]["version"] == version
    assert process.metric("berth_build_info", version=version) == 1


def test_the_metrics_that_kube_schedulers_dashboards_read(cluster, berth):
    election = {"leaderElection": {"leaderElect": True, "resourceNamespace": "default"}}
    cluster.create({"node": "a"}, {"node": "b"})
    process = berth({**election, "profiles": [SCRIPTED_PROFILE]}, *SCRIPTED_FLAGS)
    cluster.create({"pod": "p", "labels": {"permit": "wait"}})
    eventually(lambda: "permit" in calls(process, "p"))
    evaluations = {"plugin": "TaintToleration", "extension_point": "Filter", "profile": "berth"}
    assert process.metric("scheduler_plugin_evaluation_total", **evaluations) == 2
    relabel(cluster, "p", permit="allow")
    eventually(lambda: process.metric("scheduler_pod_scheduling_attempts_count"))

    assert 'scheduler_pod_scheduling_attempts_bucket{le="1"} 1' in process.get("/metrics")[1]
    assert process.metric("scheduler_permit_wait_duration_seconds_count", result="Success") == 1
    (server,) = re.findall(r"127\.0\.0\.1:\d+", cluster.kubeconfig.read_text())
    assert process.metric("rest_client_requests_total", code="201", method="POST", host=server)
    assert process.metric("leader_election_master_status", name="berth") == 1
    assert berth(election).metric("leader_election_master_status", name="berth") == 0


def test_the_oldest_pending_pods_age_survives_a_restart(cluster, berth):
    cluster.create({"node": "n"}, {"pod": "p", "requests": {"cpu": 64}})
    first = berth()
    eventually(lambda: first.metric("berth_oldest_pending_pod_seconds") > 4)
    first.stop()
    assert berth().metric("berth_oldest_pending_pod_seconds") > 4
