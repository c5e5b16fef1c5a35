"""The Team, PodGroup and ElasticQuota CRDs outlive releases, and never replace anybody else's."""

import json
import subprocess

import pytest
import yaml

from hack.deploy import CHART
from hack.tools import binary
from tests.chart.helm import Release, render
from tests.harness.api import ApiError
from tests.harness.waiting import eventually

GROUPS, QUOTAS = "podgroups.scheduling.x-k8s.io", "elasticquotas.scheduling.x-k8s.io"
TEAMS = "teams.berth.scheduler"


def definitions(cluster):
    found = cluster.list("CustomResourceDefinition", "apiextensions.k8s.io/v1")
    return {each["metadata"]["name"]: each["metadata"] for each in found}


def rendered(release):
    manifests = yaml.safe_load_all(json.loads(release.helm("status", "--output=json"))["manifest"])
    return {
        each["metadata"]["name"] for each in manifests if each and each["kind"] == "CustomResourceDefinition"
    }


def custom(kind, name, **fields):
    return {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": kind, "metadata": {"name": name}, **fields}


def test_without_a_cluster_to_look_at_they_are_rendered_only_on_request():
    def names(values):
        return {name for kind, name in render(values) if kind == "CustomResourceDefinition"}

    assert names({}) == set()
    assert names({"installCRDs": True}) == {GROUPS, QUOTAS, TEAMS}


@pytest.mark.fresh_cluster
@pytest.mark.slow
def test_their_life_across_releases(cluster):
    def identities():
        return {
            name: (each["uid"], each["generation"], each.get("annotations"))
            for name, each in definitions(cluster).items()
        }

    theirs = yaml.safe_load((CHART / "definitions" / "podgroups.yaml").read_text())
    theirs["spec"]["names"]["shortNames"] = ["theirs"]
    cluster.create(theirs)
    before = identities()
    first, second = Release(cluster, "berth-first"), Release(cluster, "berth-second")

    first.install(installCRDs=False)
    assert identities() == before
    first.upgrade_unchecked()
    installed = identities()
    assert installed == {**before, QUOTAS: installed[QUOTAS], TEAMS: installed[TEAMS]}

    second.install(installCRDs=True)
    first.upgrade_unchecked()
    assert (rendered(first), rendered(second)) == ({QUOTAS, TEAMS}, set())

    first.upgrade_unchecked(installCRDs=False)
    first.upgrade_unchecked()
    first.helm("uninstall", "--no-hooks")
    second.helm("uninstall", "--no-hooks")
    first.install()
    assert identities() == installed


def test_they_keep_every_field_and_print_their_columns(cluster, tmp_path):
    cluster.create(*(yaml.safe_load(path.read_text()) for path in (CHART / "definitions").iterdir()))
    amounts = {"cpu": "1500m", "memory": "1.5Gi", "example.com/gpu": 8, "ephemeral-storage": "1e9"}
    status = {"phase": "Running", "running": 3, "succeeded": 0, "failed": 1, "occupiedBy": "a"}
    group = {
        "spec": {"minMember": 3, "minResources": amounts, "scheduleTimeoutSeconds": 0},
        "status": {**status, "scheduleStartTime": "2020-01-01T00:00:00Z"},
    }
    quota = {"spec": {"min": amounts, "max": amounts}, "status": {"used": {"cpu": "1"}}}
    for kind, fields in ("PodGroup", group), ("ElasticQuota", quota):
        assert fields.items() <= cluster.create(custom(kind, "a", **fields)).items()
    with pytest.raises(ApiError, match=r"spec\.minMember"):
        cluster.create(custom("PodGroup", "b", spec={"minMember": 0}))
    with pytest.raises(ApiError, match=r"spec\.max\.cpu"):
        cluster.create(custom("ElasticQuota", "b", spec={"max": {"cpu": "lots"}}))

    def row(name):
        flags = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={tmp_path}", "--no-headers"]
        return subprocess.run([binary("kubectl"), "get", name, *flags], capture_output=True, text=True).stdout

    assert eventually(lambda: row("pg")).split()[:6] == ["a", "Running", "3", "3", "0", "1"]
    assert eventually(lambda: row("eq")).split()[:2] == ["a", '{"cpu":"1"}']
