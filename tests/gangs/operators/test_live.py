"""Operators' workloads on a real API server. The tests play the operators' part."""

import json

import pytest

from tests.chart.helm import render
from tests.gangs.operators import workloads as w
from tests.gangs.operators.workloads import GANG, nodes
from tests.gangs.support import definition
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually
from tests.simulation.running import command, manifest

RBAC = "rbac.authorization.k8s.io"


def says(cluster, manifest, text):
    name = manifest["metadata"]["name"]
    eventually(lambda: text in scheduled_condition(cluster.pod(name)).get("message", ""))


def bound(cluster):
    return {each["metadata"]["name"] for each in cluster.list("Pod") if each["spec"].get("nodeName")}


def with_rules(cluster, rules):
    """A kubeconfig."""
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "scheduler"}
    leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}
    cluster.create(
        manifest(f"{RBAC}/v1", "ClusterRole", "scheduler", rules=[*rules, leases]),
        manifest(
            f"{RBAC}/v1",
            "ClusterRoleBinding",
            "scheduler",
            roleRef=role,
            subjects=[{"kind": "User", "name": "b"}],
        ),
    )
    return cluster.control_plane.kubeconfig_for_certificate("b")


def rules_of_the_chart():
    return render()["ClusterRole", "berth"]["rules"]


def test_pods_wait_for_a_workload_whose_definition_is_installed_after_berth(cluster, berth, tmp_path):
    berth(None, "--preset", "gpu", kubeconfig=with_rules(cluster, rules_of_the_chart()))
    owner, *pods = w.three_nodes_each()["PyTorchJob"]
    cluster.create(*nodes("a", "b"), *pods)
    says(cluster, pods[0], 'waiting to see PyTorchJob "default/w"')

    cluster.create(definition(owner["apiVersion"], owner["kind"]), owner)
    says(cluster, pods[0], 'PyTorchJob "default/w" needs 3 more pod(s) placed together, and has room for 2')
    assert not bound(cluster)

    saved, options = tmp_path / "snapshot.json", ("--preset", "gpu", "-o", "json")
    command("snapshot", saved, "--kubeconfig", cluster.kubeconfig)
    result = json.loads(command("simulate", saved, *options).stdout)
    assert [each["node"] for each in result["placements"]] == [None] * 3
    found = json.loads(command("explain", "w-master-0", "--kubeconfig", cluster.kubeconfig, *options).stdout)
    assert "has room for 2" in found["gang"]
    (job,) = json.loads(command("queue", "--kubeconfig", cluster.kubeconfig, *options).stdout)["jobs"]
    assert (job["name"], job["kind"], job["pods"]) == ("w", "Gang", 3)

    cluster.create(*nodes("c"))
    eventually(lambda: len(bound(cluster)) == 3)
    eventually(
        lambda: (
            ("PyTorchJob", "Scheduled")
            in {(e["regarding"]["kind"], e["reason"]) for e in cluster.events("w")}
        )
    )


@pytest.mark.slow
def test_the_chart_lets_berth_read_every_kind(cluster, berth):
    every = list(w.three_nodes_each().values())[:-1]
    cluster.create(*(definition(owner["apiVersion"], owner["kind"]) for owner, *_ in every), *nodes("a", "b"))
    berth(None, "--preset", "gpu", kubeconfig=with_rules(cluster, rules_of_the_chart()))
    for owner, *pods in every:
        cluster.create(owner, *pods)
        says(cluster, pods[0], "placed together")
        assert not bound(cluster)
        for each in pods:
            cluster.delete(each)


@pytest.mark.slow
def test_pods_whose_workload_is_gone_are_placed_in_the_end(cluster, berth):
    berth(None, "--preset", "gpu")
    cluster.create(definition("ray.io/v1", "RayCluster"), *nodes("a"), *w.ray_pods("w", 2))
    eventually(lambda: len(bound(cluster)) == 2)


def test_without_permission_only_the_gangs_wait_and_they_say_why(cluster, berth):
    gang = w.jobset("gang", w.replicated("job", annotations=GANG))
    plain = w.jobset("plain", w.replicated("job"))
    cluster.create(definition(w.JOBSET, "JobSet"), gang, plain, *nodes("a", "b"))
    rules = [each for each in rules_of_the_chart() if "jobsets" not in each["resources"]]
    kubeconfig = with_rules(cluster, rules)
    berth(kubeconfig=kubeconfig)
    for owner in gang, plain:
        (member,) = w.jobset_pods(owner, "job")
        job = cluster.create(w.child_job(owner, "job"))
        member["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"]
        cluster.create(member)
    says(cluster, w.jobset_pods(gang, "job")[0], "berth needs list and watch on jobsets.jobset.x-k8s.io")
    eventually(lambda: bound(cluster) == {"plain-job-0-0"})

    granted = {"apiGroups": ["jobset.x-k8s.io"], "resources": ["jobsets"], "verbs": ["list", "watch"]}
    role = cluster.get(manifest(f"{RBAC}/v1", "ClusterRole", "scheduler"))
    cluster.patch(role, {"rules": [*role["rules"], granted]})
    eventually(lambda: len(bound(cluster)) == 2)
