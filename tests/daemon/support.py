"""What the daemon's tests wait for, and the scripted plugin."""

from pathlib import Path

from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually

SCRIPTED_FLAGS = ("--plugin-dir", Path(__file__).with_name("plugins"))
SCRIPTED_PROFILE = {
    "plugins": {
        "multiPoint": {"enabled": [{"name": "Scripted"}]},
        "bind": {"enabled": [{"name": "Scripted"}]},  # Ahead of DefaultBinder.
    }
}
HIGH = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "high"},
    "value": 100,
}


def bound(cluster, name):
    """Wait for the pod to be bound, and return its node."""
    return eventually(lambda: cluster.node_of(name))


def refused(cluster, name, text=""):
    """Wait for a PodScheduled=False condition with this text in its message, and return it."""

    def check():
        condition = scheduled_condition(cluster.pod(name))
        assert condition.get("status") == "False", condition
        assert text in condition["message"], condition
        return condition

    return eventually(check)


def nominated(cluster, name):
    return cluster.pod(name)["status"].get("nominatedNodeName")


def terminating(cluster):
    return {pod["metadata"]["name"] for pod in cluster.list("Pod") if "deletionTimestamp" in pod["metadata"]}


def relabel(cluster, name, **labels):
    cluster.patch({"pod": name}, {"metadata": {"labels": labels}})


def calls(process, name):
    """The points at which the scripted plugin was called for a pod."""
    return [line["point"] for line in process.logs(event="called", pod=f"default/{name}")]
