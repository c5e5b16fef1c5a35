"""The examples of docs/plugins.md work as they stand."""

import re
from pathlib import Path

import pytest
import yaml

from tests.core.offline import offline
from tests.daemon.support import HIGH
from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.waiting import eventually

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
PROTECTING, DISABLING, QUOTA = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))


@pytest.mark.parametrize(
    ("config", "namespace", "victims"),
    [(PROTECTING, "default", 1), (PROTECTING, "monitoring", 0), (DISABLING, "default", 0)],
)
def test_the_configs(config, namespace, victims):
    resident = objects.pod("resident", namespace=namespace, nodeName="n", requests={"cpu": 4})
    pod = objects.pod("p", priority=5, requests={"cpu": 4})
    (refusal,) = offline(objects.node("n"), resident, pod, config=config).step()
    assert len(refusal.victims) == victims


def without(point, plugin):
    return {"profiles": [{"plugins": {point: {"disabled": [{"name": plugin}]}}}]}


@pytest.mark.parametrize(
    ("config", "victims"),
    [
        (PROTECTING, 1),
        (DISABLING, 0),
        (without("postFilter", "DefaultPreemption"), 1),
        (without("postFilter", "CapacityScheduling"), 0),
        (without("multiPoint", "CapacityScheduling"), 0),
    ],
)
def test_the_config_that_evicts_nobody_stops_reclaim_too(config, victims):
    quota = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "spec": {"min": {"cpu": "2"}},
    }
    quotas = [{**quota, "metadata": {"name": "quota", "namespace": namespace}} for namespace in "ab"]
    borrowers = [objects.pod(name, namespace="a", nodeName="n", requests={"cpu": 2}) for name in "xy"]
    pod = objects.pod("p", namespace="b", requests={"cpu": 2})
    (refusal,) = offline(objects.node("n"), *quotas, *borrowers, pod, config=config).step()
    assert len(refusal.victims) == victims


@pytest.mark.parametrize(("enabled", "evictors"), [([], []), (["TeamScheduling"], ["TeamScheduling"])])
def test_the_newer_plugins_then_evict_only_if_they_are_named(enabled, evictors):
    post_filter = DISABLING["profiles"][0]["plugins"]["postFilter"] | {
        "enabled": [{"name": each} for each in enabled]
    }
    config = {"profiles": [{"plugins": {"postFilter": post_filter}}]}
    running = offline(config=config).scheduler.shared.enabled
    newer = ("TeamScheduling", "BackfillScheduling")
    assert [name for name in newer if ("berth", "postFilter", name) in running] == evictors


def test_the_quota_refuses_only_the_classes_that_it_names(cluster):
    cluster.create(HIGH, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team-a"}})
    # No controller runs here to fill in the status.
    cluster.create({**QUOTA, "status": {"hard": QUOTA["spec"]["hard"], "used": {"pods": "0"}}})

    def refused():
        pod = objects.pod("greedy", namespace="team-a", priorityClassName="high")
        try:
            cluster.request("POST", "/api/v1/namespaces/team-a/pods", pod, dryRun="All")
        except ApiError as error:
            return "exceeded quota: no-high-priority" in str(error)
        return False

    eventually(refused)
    assert cluster.create({"pod": "modest", "namespace": "team-a"})
