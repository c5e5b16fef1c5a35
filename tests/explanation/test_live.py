"""`berth explain` on a cluster: whose config, whose permissions, and whether the scheduler runs."""

import json
import os
import subprocess

from hack.berth import BERTH
from hack.tools import binary
from tests.chart.helm import render
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.simulation.running import command, enabling, manifest, workload

PLUGIN = """
from scheduler.framework import Plugin, Status

class Never(Plugin):
    def filter(self, state, pod, node):
        print("this is not JSON")
        return Status.unresolvable("never")
"""


def explain(kubeconfig, *args):
    return json.loads(command("explain", *args, "--kubeconfig", kubeconfig, "-o", "json").stdout)


def reasons(found):
    return {each["name"]: each["reasons"] for each in found["nodes"]}


def test_kubectl_runs_it_in_the_contexts_namespace(cluster, tmp_path):
    cluster.create(
        manifest("v1", "Namespace", "ml"), node("n"), pod("p", namespace="ml", requests={"cpu": 9})
    )
    kubeconfig = json.loads(cluster.kubeconfig.read_text())
    kubeconfig["contexts"].append(
        {"name": "ml", "context": kubeconfig["contexts"][0]["context"] | {"namespace": "ml"}}
    )
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    env = os.environ | {"PATH": str(BERTH.parent), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    kubectl = [binary("kubectl"), "berth", "--context", "ml", "explain", "p"]

    shown = subprocess.check_output(kubectl, env=env, stdin=subprocess.DEVNULL, text=True)
    assert shown.startswith("ml/p fits none of 1 node.")
    assert "ask for 4 cpu or less: 1 node" in shown
    done = command("explain", "p", "--kubeconfig", tmp_path / "kubeconfig", status=1)
    assert 'no pod "p" in namespace "default"' in done.stderr


def test_it_takes_the_installed_config_and_runs_only_the_callers_plugins(cluster, tmp_path):
    release = render({"nodePool": {"pool": "batch"}, "config": enabling("Never")}, namespace="default")
    cluster.create(*(each for (kind, _), each in release.items() if kind in ("ConfigMap", "Deployment")))
    cluster.create(node("in", labels={"pool": "batch"}), node("out"), pod("p"))
    outside = "node(s) didn't match scheduler-enforced node affinity"

    found = explain(cluster.kubeconfig, "p")
    assert found["config"].startswith("ConfigMap default/berth-config-")
    assert (found["complete"], reasons(found)) == (False, {"in": [], "out": [outside]})
    assert found["notes"][0].startswith("Plugins left out: Never.")

    (tmp_path / "never.py").write_text(PLUGIN)
    found = explain(cluster.kubeconfig, "p", "--plugin-dir", tmp_path)
    assert (found["complete"], reasons(found)) == (True, {"in": ["never"], "out": [outside, "never"]})


def test_it_says_when_the_scheduler_is_not_running(cluster, berth):
    cluster.create(node("n"), pod("p", requests={"cpu": 9}), pod("typo", schedulerName="breth"))
    daemon = berth({"leaderElection": {"leaderElect": True, "resourceNamespace": "default"}})
    eventually(lambda: cluster.events("p"))
    assert explain(cluster.kubeconfig, "p")["notes"] == []
    assert explain(cluster.kubeconfig, "typo")["notes"][0].startswith('The scheduler "breth" is not running')
    daemon.stop()
    assert explain(cluster.kubeconfig, "p")["notes"] == [
        'The scheduler "berth" is not running: nobody holds its Lease "berth".'
    ]


def test_a_caller_with_few_permissions_is_told_what_is_missing(cluster):
    def grant(kind, resource):
        api, rule = (
            "rbac.authorization.k8s.io",
            {"apiGroups": [""], "resources": [resource], "verbs": ["get", "list"]},
        )
        binding = {
            "roleRef": {"apiGroup": api, "kind": kind, "name": resource},
            "subjects": [{"kind": "User", "name": "ann"}],
        }
        cluster.create(
            manifest(f"{api}/v1", kind, resource, rules=[rule]),
            manifest(f"{api}/v1", f"{kind}Binding", resource, **binding),
        )

    ann = cluster.control_plane.kubeconfig_for_certificate("ann")
    hidden = pod("hidden", namespace="kube-system", nodeName="n", requests={"cpu": 3})
    cluster.create(
        node("n"), hidden, pod("own", nodeName="n", requests={"cpu": 1}), pod("p", requests={"cpu": 4})
    )

    def failure():
        return command("explain", "p", "--kubeconfig", ann, status=1).stderr

    assert 'missing permission: get pods "p" in namespace "default"' in failure()
    grant("Role", "pods")
    assert eventually(lambda: explain(ann, "p"))["nodes"] == []
    grant("ClusterRole", "nodes")
    eventually(lambda: explain(ann, "p")["nodes"])
    shown = command("explain", "p", "--kubeconfig", ann).stdout
    for part in ("This answer is incomplete", "nodes look emptier than they are", "3 cpu free of 4 needed"):
        assert part in shown
    assert "hidden" not in shown


def test_a_user_of_one_namespace_gets_what_was_published_about_a_workload(cluster, berth):
    api = "rbac.authorization.k8s.io"
    rule = {
        "apiGroups": ["", "apps", "batch"],
        "resources": ["pods", "events", "jobs"],
        "verbs": ["get", "list"],
    }
    binding = {
        "roleRef": {"apiGroup": api, "kind": "Role", "name": "r"},
        "subjects": [{"kind": "User", "name": "ann"}],
    }
    ours = {"schedulerName": "berth"}
    cluster.create(
        manifest(f"{api}/v1", "Role", "r", rules=[rule]),
        manifest(f"{api}/v1", "RoleBinding", "r", **binding),
        node("n"),
        workload("Deployment", "web", replicas=3, requests={"cpu": 2}, pod=ours),
        workload("Job", "classless", pod=ours | {"priorityClassName": "absent"}),
    )
    cluster.control_plane.start_controller_manager(
        [f"{k}-controller" for k in ("deployment", "replicaset", "job")]
    )
    berth()
    ann = cluster.control_plane.kubeconfig_for_certificate("ann")

    found = eventually(lambda: (each := explain(ann, "deploy/web"))["published"] and each)
    assert found["workload"] == {"kind": "Deployment", "name": "web", "bound": 2, "waiting": 1}
    assert (found["verdict"], found["complete"]) == ("pending", False)
    assert found["reason"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert found["reason"] in command("explain", "deploy/web", "--kubeconfig", ann).stdout
    assert reasons(explain(cluster.kubeconfig, "deployments.apps/web")) == {"n": ["Insufficient cpu"]}

    found = eventually(lambda: (each := explain(ann, "job/classless"))["published"] and each)
    assert found["verdict"] == "empty"
    assert "no PriorityClass with name absent" in found["published"][0]
    assert 'found no job "other"' in command("explain", "job/other", "--kubeconfig", ann, status=1).stderr


def test_an_operators_kind_is_found_through_the_owners_in_between(cluster):
    def owned_by(api_version, kind, name):
        return {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": name}]}

    cluster.create(
        node("n"),
        workload("Job", "step", metadata=owned_by("example.com/v1", "Pipeline", "nightly")),
        pod("step-1", metadata=owned_by("batch/v1", "Job", "step"), requests={"cpu": 9}),
    )
    assert explain(cluster.kubeconfig, "pipeline/nightly")["name"] == "step-1"
