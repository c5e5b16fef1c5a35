"""What the real kube-scheduler sends is recorded, and berth must send the same for the same objects."""

from scheduler.model.victims import Victims
from tests.extender.calling import as_node, as_pod, call
from tests.extender.server import ExtenderServer, allow_preemption, bind_in, keep, score
from tests.harness.waiting import eventually


def test_requests_are_kube_schedulers(cluster):
    answers = {
        "filter": keep({"a", "b"}),
        "prioritize": score({"b": 10}),
        "preempt": allow_preemption({"a", "b"}),
    }
    cluster.create({"node": "a"}, {"node": "b"})
    cluster.create(*({"pod": f"low-{node}", "nodeName": node, "requests": {"cpu": 3}} for node in "ab"))
    with ExtenderServer(**answers) as whole, ExtenderServer(**answers, bind=bind_in(cluster)) as cached:
        entries = {whole: whole.config(), cached: cached.config(nodeCacheCapable=True)}
        kube_scheduler = cluster.control_plane.start_kube_scheduler({"extenders": list(entries.values())})
        cluster.create({"pod": "small"})
        assert eventually(lambda: cluster.node_of("small")) == "b"
        cluster.create(
            {"pod": "urgent", "requests": {"cpu": 3}, "priorityClassName": "system-cluster-critical"}
        )
        eventually(lambda: cached.requests["preempt"])
        kube_scheduler.kill()

        filtering, preempting = whole.requests["filter"][0], whole.requests["preempt"][0]
        small, nodes = as_pod(filtering["Pod"]), [as_node(node) for node in filtering["Nodes"]["items"]]
        victims = {
            node: Victims(tuple(map(as_pod, each["Pods"])), each["NumPDBViolations"])
            for node, each in preempting["NodeNameToVictims"].items()
        }
        arguments = {
            "filter": (small, nodes),
            "prioritize": (small, nodes),
            "preempt": (as_pod(preempting["Pod"]), victims),
            "bind": (small, "b"),
        }
        assert len(nodes) == len(victims) == 2
        cached.answers["bind"] = {}
        for server, entry in entries.items():
            for verb in server.answers:
                theirs, *_ = server.requests[verb]
                server.requests[verb].clear()
                call(entry, verb, *arguments[verb])
                assert server.requests[verb][-1] == theirs, verb
