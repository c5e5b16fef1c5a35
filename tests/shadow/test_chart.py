"""The chart's value `shadow`."""

import asyncio

import pytest

from scheduler.config import parse_config
from scheduler.kube.credentials import Credentials
from scheduler.loading import registry_with
from scheduler.shadow.daemon import shadowing
from tests.chart.helm import HelmError, render
from tests.shadow.support import OTHER, read_only_token


def test_the_release_is_one_pod_that_may_only_read():
    rule = {"apiGroups": ["example.com"], "resources": ["things"], "verbs": ["*"]}
    values = {"shadow": OTHER, "installCRDs": True, "extraRules": [rule], "prometheusRule": {"enabled": True}}
    manifests = render(values)

    kinds = {
        "ServiceAccount",
        "ClusterRole",
        "ClusterRoleBinding",
        "ConfigMap",
        "Deployment",
        "Service",
        "Job",
    }
    assert {kind for kind, _ in manifests} == kinds | {"PodDisruptionBudget", "PrometheusRule"}
    assert {name for kind, name in manifests if kind in ("Deployment", "Job")} == {"berth", "berth-check"}
    for name in "berth", "berth-check":
        rules = manifests["ClusterRole", name]["rules"]
        assert {verb for each in rules for verb in each["verbs"]} == {"get", "list", "watch"}
        assert rules[-1]["resources"] == ["things"]
    for workload in manifests["Deployment", "berth"], manifests["Job", "berth-check"]:
        spec = workload["spec"]["template"]["spec"]
        assert f"--shadow={OTHER}" in spec["containers"][0]["args"]
        assert "priorityClassName" not in spec
    assert manifests["Deployment", "berth"]["spec"]["replicas"] == 1
    assert "BerthNoLeader" not in str(manifests["PrometheusRule", "berth"])


def test_the_webhook_is_refused():
    with pytest.raises(HelmError, match="a scheduler that binds none"):
        render({"shadow": OTHER, "webhook": {"enabled": True}})


def test_the_check_finds_the_read_only_rights_enough(cluster):
    registry = registry_with()
    credentials = Credentials.load(cluster.control_plane.kubeconfig_for_token(read_only_token(cluster)), None)

    async def missing():
        async with shadowing(parse_config({}, registry.catalog()), registry, credentials, OTHER) as daemon:
            assert len(daemon.permissions.required) > 20
            return await daemon.permissions.check()

    assert asyncio.run(missing()) == []
