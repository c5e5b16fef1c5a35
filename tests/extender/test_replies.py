"""Odd replies go to the real kube-scheduler and to berth, and each pod must fare the same with both."""

import json

import pytest

from tests.extender.server import ExtenderServer, Reply, bind_in, keep
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually

ERROR = "SchedulerError"


@pytest.fixture(params=["kube-scheduler", "berth"])
def start(request, cluster, berth):
    return berth if request.param == "berth" else cluster.control_plane.start_kube_scheduler


def by_pod(cases):
    """Answers with the reply of the case that the pod is named after."""
    return lambda request: cases[request["Pod"]["metadata"]["name"]][0]


def fates(cluster, names):
    """Each pod's node, or else the reason why it has none, once all have one or the other."""

    def known():
        found = {
            name: cluster.node_of(name) or scheduled_condition(cluster.pod(name)).get("reason")
            for name in names
        }
        return all(found.values()) and found

    return eventually(known)


def check(cluster, start, verb, cases, **fields):
    # No scheduler offers `full`, and each prefers `a` unless the extender says otherwise.
    cluster.create({"node": "a", "cpu": 1000}, {"node": "b", "cpu": 4}, {"node": "full", "cpu": "1m"})
    with ExtenderServer(**{verb: by_pod(cases)}) as server:
        start({"extenders": [server.config(**fields)]})
        cluster.create(*({"pod": name, "requests": {"cpu": "200m"}} for name in cases))
        assert fates(cluster, cases) == {name: fate for name, (_, fate) in cases.items()}


def test_filter_by_names(cluster, start):
    only_b = {"NodeNames": ["b"]}
    cases = {
        "failed-unoffered": (only_b | {"FailedNodes": {"a": "no", "full": "no", "gone": "no"}}, "b"),
        "unresolvable-unoffered": (only_b | {"FailedAndUnresolvableNodes": {"gone": "no"}}, "b"),
        "passed-and-failed": (only_b | {"FailedNodes": {"b": "no"}}, "b"),
        "nulls": (only_b | {"Nodes": None, "FailedNodes": {"a": None}, "Error": None}, "b"),
        "case": ({"nodenames": ["b", "b"], "FAILEDNODES": {}, "other": 1}, "b"),
        "objects": ({"Nodes": {"items": [{"metadata": {"name": "b"}}]}}, "b"),
        "repeated-key": (Reply(b'{"NodeNames": ["a"], "nodeNames": ["b"]}'), "b"),
        "two-values": (Reply(b' {"NodeNames": ["b"]}\n{"NodeNames": ["a"]} done'), "b"),
        "latin-1": (Reply(b'{"NodeNames": ["b"], "FailedNodes": {"a": "d\xe9j\xe0"}}'), "b"),
        "half-a-pair": (Reply(rb'{"NodeNames": ["b"], "FailedNodes": {"a": "\ud83d"}}'), "b"),
        "null": (None, "Unschedulable"),
        "passed-unoffered": ({"NodeNames": ["b", "full"]}, ERROR),
        "null-name": ({"NodeNames": ["b", None]}, ERROR),
        "error": (only_b | {"error": "no"}, ERROR),
        "empty": (Reply(b""), ERROR),
        "list-of-failed": (only_b | {"FailedNodes": []}, ERROR),
    }
    check(cluster, start, "filter", cases, nodeCacheCapable=True)


def test_filter_by_objects(cluster, start):
    cases = {
        "failed-unoffered": (
            {"Nodes": {"items": [{"metadata": {"name": "b"}}]}, "FailedNodes": {"x": ""}},
            "b",
        ),
        "case": ({"nodes": {"Items": [{"Metadata": {"Name": "b"}, "spec": None}]}}, "b"),
        "names": ({"NodeNames": ["b"]}, "Unschedulable"),
        "null-items": ({"Nodes": {"items": None}}, "Unschedulable"),
    }
    check(cluster, start, "filter", cases)


def test_prioritize(cluster, start):
    b = {"Host": "b", "Score": 10}
    cases = {
        "unoffered": ([{"Host": "full", "Score": 10}, {"Host": "gone", "Score": 10}, b], "b"),
        "nulls": ([None, {}, {"Host": "a", "Score": None}, b], "b"),
        "case": ([{"host": "b", "SCORE": 10}], "b"),
        "twice": ([{"Host": "a", "Score": 10}, b, b], "b"),
        "negative": ([{"Host": "a", "Score": -10}], "b"),
        "two-values": (Reply(json.dumps([b]).encode() * 2), "b"),
        "fraction": ([{"Host": "b", "Score": 9.5}], "a"),
        "null": (None, "a"),
    }
    check(cluster, start, "prioritize", cases, weight=10)


def test_preempt(cluster, start):
    def victims(*names):
        return {
            "pods": [{"uid": cluster.pod(name)["metadata"]["uid"]} for name in names],
            "NumPDBViolations": None,
        }

    def answer(request):
        chosen = {"a": victims("low", "low"), "unoffered": victims("peer")}
        return Reply(json.dumps({"nodeNameToMetaVictims": chosen}).encode() + b"\nok")

    critical = {"requests": {"cpu": 3}, "priorityClassName": "system-cluster-critical"}
    cluster.create({"node": "a"}, {"node": "unoffered"}, {"pod": "peer", "nodeName": "unoffered", **critical})
    cluster.create({"pod": "low", "nodeName": "a", "requests": {"cpu": 3}})
    with ExtenderServer(preempt=answer) as server:
        start({"extenders": [server.config()]})
        cluster.create({"pod": "urgent", **critical})
        eventually(lambda: "deletionTimestamp" in cluster.pod("low")["metadata"])
    assert "deletionTimestamp" not in cluster.pod("peer")["metadata"]


def test_bind(cluster, start):
    replies = {"null": None, "null-error": {"error": None, "other": 1}, "two-values": Reply(b"{}\nok")}

    def answer(request):
        bind_in(cluster)(request)
        return replies[request["PodName"]]

    cluster.create({"node": "a"})
    with ExtenderServer(filter=keep({"a"}), bind=answer) as server:
        start({"extenders": [server.config()]})
        cluster.create(*({"pod": name} for name in replies))
        for name in replies:
            reasons = eventually(lambda name=name: [event["reason"] for event in cluster.events(name)])
            assert reasons == ["Scheduled"], name
