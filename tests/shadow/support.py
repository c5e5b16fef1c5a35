"""Starting shadow mode under the chart's read-only rights, and reading what it has found."""

import functools
import json

from tests.chart.helm import render
from tests.harness.waiting import eventually

OTHER = "default-scheduler"
PACKING = {
    "profiles": [
        {
            "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
            ],
        }
    ]
}


@functools.cache
def rendered():
    return render({"shadow": OTHER}, namespace="default")


def read_only_token(cluster):
    cluster.create(
        *(rendered()[kind, "berth"] for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"))
    )
    return cluster.control_plane.service_account_token("berth")


def start_kube_scheduler(cluster, qps=5000):
    fields = {"profiles": [{"schedulerName": OTHER}], "clientConnection": {"qps": qps, "burst": 2 * qps}}
    return cluster.control_plane.start_kube_scheduler(fields)


def bind(cluster, name, node_name):
    """Plays the other scheduler."""
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": name},
        "target": {"name": node_name},
    }
    cluster.request("POST", cluster.path({"pod": name}) + "/binding", binding)


def findings(process, decisions):
    """The route's document, once this many decisions have been compared."""

    def check():
        process.check_running()
        found = json.loads(process.get("/shadow")[1])
        assert sum(found["decisions"].values()) >= decisions, (found["decisions"], found["skipped"])
        return found

    return eventually(check)
