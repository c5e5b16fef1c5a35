"""The rights that the preemption taint needs, and the policy that limits them."""

import pytest

from hack.controlplane import ControlPlane
from scheduler.model.preemption_taint import preemption_taint_key
from tests.chart.helm import render
from tests.chart.test_render import pod_specs
from tests.harness.api import Api, ApiError
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually

PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-"
OURS = {"key": PREFIX + "berth", "effect": "NoSchedule"}
THEIRS = {"key": "dedicated", "value": "gpu", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}
ACCOUNTS = ["berth", "berth-check", "berth-cleanup"]
REFUSAL = "berth may change nothing on a node but its own NoSchedule taints"


@pytest.fixture(scope="module")
def cluster():
    """With the accounts, rights and policies of the release and of its hooks."""
    with ControlPlane() as control_plane:
        cluster = Cluster(control_plane)
        kinds = "ServiceAccount", "ClusterRole", "ValidatingAdmissionPolicy"
        manifests = render(namespace="default")
        cluster.create(*(each for (kind, _), each in manifests.items() if kind.startswith(kinds)))
        yield cluster


def outcome(api, node, changes):
    try:
        api.patch(node, changes)
    except ApiError as error:
        return str(error)
    return "allowed"


@pytest.fixture(params=ACCOUNTS)
def api(cluster, request):
    """Once its policy is in force."""
    api = Api(cluster.control_plane.kubeconfig_for_service_account(request.param))
    node = cluster.create({"node": "first"})
    counts = iter(range(10**6))
    eventually(lambda: REFUSAL in outcome(api, node, {"metadata": {"labels": {"n": str(next(counts))}}}))
    yield api
    for node in cluster.list("Node"):
        cluster.delete(node)


@pytest.mark.parametrize("others", [[], [THEIRS]])
def test_our_taint_may_come_and_go(cluster, api, others):
    node = cluster.patch(cluster.create({"node": "node"}), {"spec": {"taints": others}})
    for taints in [*others, OURS], others:
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        node = api.patch(node, {"metadata": version, "spec": {"taints": taints}})
        assert node["spec"].get("taints", []) == taints


def test_nothing_else_may_change(cluster, api):
    node = cluster.create({"node": "node", "labels": {"pool": "a"}})
    node = cluster.patch(node, {"spec": {"taints": [THEIRS], "unschedulable": True}})
    owner = {"apiVersion": "v1", "kind": "Node", "name": "other", "uid": "1"}
    for changes in [
        {"spec": {"taints": [OURS]}},
        {"spec": {"taints": [{**THEIRS, "value": "cpu"}]}},
        {"spec": {"taints": [THEIRS, {**OURS, "effect": "NoExecute"}]}},
        {"spec": {"taints": [THEIRS, {**OURS, "key": "other"}]}},
        {"spec": {"unschedulable": None}},
        {"spec": {"providerID": "a"}},
        {"metadata": {"labels": {"pool": "b"}}},
        {"metadata": {"labels": None}},
        {"metadata": {"annotations": {"a": "b"}}},
        {"metadata": {"finalizers": ["example.com/a"]}},
        {"metadata": {"ownerReferences": [owner]}},
    ]:
        assert REFUSAL in outcome(api, node, changes), changes
    assert cluster.get(node) == node


@pytest.mark.parametrize("length", [5, 46, 47, 63])
def test_every_pod_tolerates_the_key_that_the_scheduler_uses(length):
    first = "x" * length
    specs = pod_specs(render({"config": {"profiles": [{"schedulerName": first}, {}]}}))
    for spec in specs.values():
        assert spec["tolerations"] == [
            {"key": preemption_taint_key(first), "operator": "Exists", "effect": "NoSchedule"}
        ]
    assert specs["berth-cleanup"]["containers"][0]["args"] == ["cleanup", f"--scheduler-name={first}"]


def test_the_cleanup_needs_nothing_that_an_uninstall_deletes():
    literal = {"name": "HTTPS_PROXY", "value": "proxy.example.com"}
    reference = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}}
    manifests = render({"extraEnv": [literal, reference], "extraVolumes": [{"name": "a", "emptyDir": {}}]})
    spec = pod_specs(manifests)["berth-cleanup"]
    assert not spec.keys() & {"volumes", "priorityClassName"}
    assert spec["containers"][0]["env"] == [literal]
    account = manifests["ServiceAccount", spec["serviceAccountName"]]
    assert account["metadata"]["annotations"]["helm.sh/hook"] == "post-delete"


def test_turned_off_it_leaves_no_trace():
    manifests = render({"preemptionTaint": {"enabled": False}})
    assert [key for key in manifests if "cleanup" in key[1] or "taints" in key[1]] == []
    assert PREFIX not in str(manifests)
    for name in "berth", "berth-check":
        assert "--no-preemption-taint" in pod_specs(manifests)[name]["containers"][0]["args"]
        rules = manifests["ClusterRole", name]["rules"]
        assert [rule["verbs"] for rule in rules if "nodes" in rule["resources"]] == [["list", "watch"]]
