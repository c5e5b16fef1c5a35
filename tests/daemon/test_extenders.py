"""Extenders, from the pod's creation to its binding."""

import threading

import pytest

from hack.process import free_port
from tests.daemon.support import HIGH, bound, nominated, refused, terminating
from tests.extender.server import HANG, ExtenderServer, Reply, allow_preemption, bind_in, keep, offered, score
from tests.harness.waiting import eventually

LEASE = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": "berth", "namespace": "default"}


@pytest.mark.parametrize("names_only", [True, False])
def test_filter_prioritize_and_bind(cluster, berth, names_only):
    cluster.create({"node": "small"}, {"node": "large", "cpu": 64}, {"node": "vetoed", "cpu": 128})
    cluster.create({"node": "cordoned", "spec": {"unschedulable": True}})
    answers = {
        "filter": keep({"small", "large"}),
        "prioritize": score({"small": 10}),
        "bind": bind_in(cluster),
    }
    with ExtenderServer(**answers) as server:
        berth({"extenders": [server.config(nodeCacheCapable=names_only)]})
        pod = cluster.create({"pod": "p", "requests": {"cpu": 2}})
        assert bound(cluster, "p") == "small"
        assert sorted(offered(server.requests["filter"][0])) == ["large", "small", "vetoed"]
        assert sorted(offered(server.requests["prioritize"][0])) == ["large", "small"]
        assert [each["PodUID"] for each in server.requests["bind"]] == [pod["metadata"]["uid"]]

        server.answers["filter"] = keep({"new"}, "no licence")
        cluster.create({"pod": "q"})
        refused(cluster, "q", "0/4 nodes are available: 1 node(s) were unschedulable, 3 no licence.")
        server.answers["bind"] = {"Error": "the licence server is down"}
        cluster.create({"node": "new"})
        assert refused(cluster, "q", "the licence server is down")["reason"] == "SchedulerError"
        server.answers["bind"] = bind_in(cluster)
        assert bound(cluster, "q") == "new"


def test_preempt_chooses_the_node_and_may_add_a_victim(cluster, berth):
    cluster.create(HIGH)
    for node in ("a", "b", "c"):
        cluster.create({"node": node}, {"pod": f"on-{node}", "nodeName": node, "requests": {"cpu": 4}})
    extra = cluster.create({"pod": "extra", "nodeName": "b"})

    def with_extra(request):
        reply = allow_preemption({"b"})(request)
        reply["NodeNameToMetaVictims"]["b"]["Pods"].append({"UID": extra["metadata"]["uid"]})
        return reply

    with ExtenderServer(preempt=allow_preemption(set())) as server:
        berth({"extenders": [server.config()]})
        preemptor = {"pod": "p", "priorityClassName": "high", "requests": {"cpu": 4}}
        cluster.create(preemptor)
        refused(cluster, "p", "preemption: no candidate node was accepted.")
        assert server.requests["preempt"][0]["NodeNameToVictims"].keys() == {"a", "b", "c"}
        cluster.delete(preemptor)

        server.answers["preempt"] = Reply(b"<html>")
        cluster.create(preemptor)
        refused(cluster, "p", server.url)
        assert not terminating(cluster)

        server.answers["preempt"] = with_extra
        eventually(lambda: terminating(cluster) == {"on-b", "extra"} and nominated(cluster, "p") == "b")
        cluster.delete({"pod": "on-b"})
        assert bound(cluster, "p") == "b"


def test_a_slow_dead_or_garbled_extender_fails_only_its_own_pods(cluster, berth):
    def managing(name):
        return {"managedResources": [{"name": f"example.com/{name}", "ignoredByScheduler": True}]}

    dead = {"urlPrefix": f"http://127.0.0.1:{free_port()}", "filterVerb": "filter"}
    election = {"leaderElect": True, "resourceNamespace": "default", "retryPeriod": "200ms"}
    with ExtenderServer(filter=HANG) as server, ExtenderServer(filter=Reply(b'{"NodeNames": 7')) as garbled:
        extenders = [
            server.config(httpTimeout="600s", **managing("hung")),
            server.config(httpTimeout="200ms", **managing("slow")),
            garbled.config(**managing("garbled")),
            dead | managing("dead"),
            dead | managing("ignorable") | {"ignorable": True},
        ]
        process = berth({"extenders": extenders, "leaderElection": election})
        cluster.create({"node": "n"}, {"pod": "hung", "requests": {"example.com/hung": 1}})
        eventually(lambda: server.requests["filter"])
        renewed = cluster.get(LEASE)["spec"]["renewTime"]

        for name in ("slow", "garbled", "dead", "ignorable"):
            cluster.create({"pod": name, "requests": {f"example.com/{name}": 1}})
        cluster.create({"pod": "plain"})
        for name, url in (("slow", server.url), ("garbled", garbled.url), ("dead", dead["urlPrefix"])):
            assert refused(cluster, name, url)["reason"] == "SchedulerError"
        assert bound(cluster, "ignorable") == bound(cluster, "plain") == "n"
        eventually(lambda: cluster.get(LEASE)["spec"]["renewTime"] > renewed)
        assert process.get("/healthz") == process.get("/readyz") == (200, "ok")

        garbled.answers["filter"] = keep({"n"})
        assert bound(cluster, "garbled") == "n"
        assert cluster.node_of("hung") is None


def test_room_stays_held_while_an_extender_that_timed_out_may_still_bind(cluster, berth):
    cluster.create({"node": "a"})
    with ExtenderServer(bind=HANG) as server:
        process = berth({"extenders": [server.config(httpTimeout="100ms")]})
        cluster.create({"pod": "first", "requests": {"cpu": 3}})
        eventually(lambda: server.requests["bind"])
        reads = process.metric("berth_api_requests_total", verb="GET")
        eventually(lambda: process.metric("berth_api_requests_total", verb="GET") > reads)
        cluster.create({"pod": "second", "requests": {"cpu": 3}})
        refused(cluster, "second", "Insufficient cpu")
        bind_in(cluster)(server.requests["bind"][0])
        assert bound(cluster, "first") == "a"
        assert len(server.requests["bind"]) == 1


@pytest.mark.parametrize("verb", ["filter", "prioritize", "preempt", "bind"])
@pytest.mark.parametrize("change", ["deleted", "recreated", "bound by another", "nodes deleted"])
def test_the_daemon_outlives_whatever_happens_during_a_call_that_then_fails(cluster, berth, verb, change):
    nodes, go = ({"node": "a"}, {"node": "b"}), threading.Event()
    pod = {"pod": "p", "priorityClassName": "high", "requests": {"cpu": 4, "example.com/asks": 1}}
    cluster.create(HIGH, *nodes)
    if verb == "preempt":
        cluster.create(*({"pod": f"on-{n}", "nodeName": n, "requests": {"cpu": 4}} for n in "ab"))
    with ExtenderServer(**{verb: lambda request: go.wait(60) and Reply(b"", 500)}) as server:
        managed = [{"name": "example.com/asks", "ignoredByScheduler": True}]
        process = berth({"extenders": [server.config(httpTimeout="60s", managedResources=managed)]})
        created = cluster.create(pod)
        eventually(lambda: server.requests[verb])
        if change == "bound by another":
            request = {"PodName": "p", "PodNamespace": "default", "PodUID": created["metadata"]["uid"]}
            bind_in(cluster)({**request, "Node": "a"})
        else:
            for each in nodes if change == "nodes deleted" else (pod,):
                cluster.delete(each)
        if change == "recreated":
            cluster.create({"pod": "p"})
        marker = {"nodeSelector": {"kubernetes.io/hostname": "marker"}}
        cluster.create({"node": "marker", "cpu": 1}, {"pod": "before", **marker})
        bound(cluster, "before")  # So berth has seen the change.
        go.set()
        cluster.create({"pod": "after", **marker})
        assert bound(cluster, "after") == "marker"
        assert process.stop() == 0


def test_nobody_is_evicted_from_a_node_that_went_while_an_ignorable_extender_failed(cluster, berth):
    go = threading.Event()
    cluster.create(HIGH, {"node": "a"}, {"pod": "victim", "nodeName": "a", "requests": {"cpu": 4}})
    with ExtenderServer(preempt=lambda request: go.wait(60) and Reply(b"", 500)) as server:
        process = berth({"extenders": [server.config(httpTimeout="60s", ignorable=True)]})
        cluster.create({"pod": "p", "priorityClassName": "high", "requests": {"cpu": 4}})
        eventually(lambda: server.requests["preempt"])
        cluster.delete({"node": "a"})
        eventually(lambda: process.metric("scheduler_cache_size", type="nodes") == 0)
        go.set()
        refused(cluster, "p")
        assert process.metric("scheduler_preemption_victims_count") == 0
