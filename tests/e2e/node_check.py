"""What a new user does, from `helm install` to `helm uninstall`, beside kube-scheduler."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.e2e.workloads import deployment, gang_job, pod
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually, hold

ROUNDS = int(os.environ.get("BERTH_E2E_ROUNDS", "3"))
PREEMPTION_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/berth-preemption-"

pytestmark = pytest.mark.timeout(600)


def running(cluster, namespace, app, count=1):
    """Wait until the app has this many pods, all Running and none Terminating, and return them."""

    def check():
        pods = cluster.pods(namespace, app)
        assert [phase(each) for each in pods] == ["Running"] * count
        return pods

    return eventually(check)


def phase(pod):
    return "Terminating" if "deletionTimestamp" in pod["metadata"] else pod["status"]["phase"]


def bound_by(cluster, pod):
    """The scheduler that reported binding the pod."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    (event,) = eventually(lambda: [e for e in cluster.events(name, namespace) if e["reason"] == "Scheduled"])
    return event["reportingController"]


def uids(pods):
    return {each["metadata"]["uid"] for each in pods}


def urgent_pod(cluster, name, namespace):
    return pod(
        name, namespace, cpu=cluster.most_of_the_cpu(), schedulerName="berth", priorityClassName="urgent"
    )


def check_phases(history):
    """The last phase of each pod that a pre-upgrade check has run in, by uid."""
    return {
        each["metadata"]["uid"]: each["status"]["phase"]
        for each in history.states()
        if each["metadata"].get("labels", {}).get("app.kubernetes.io/component") == "check"
    }


def left_behind(cluster, objects_before_install):
    """The objects that were not there before the install, but for those that docs/install.md says stay."""
    groups_of_crds = (".scheduling.x-k8s.io", ".berth.scheduler")
    return {
        (kind, namespace, name)
        for kind, namespace, name in cluster.objects() - objects_before_install
        # These are the tests' own namespaces.
        if kind != "Namespace" and namespace in ("", "berth", "default", "kube-system")
        if (kind, namespace, name) != ("Lease", "berth", "berth")
        if not (kind in ("CustomResourceDefinition", "APIService") and name.endswith(groups_of_crds))
    }


def wait_until_nothing_is_left(cluster, objects_before_install):
    def check():
        assert left_behind(cluster, objects_before_install) == set()
        return True

    eventually(check)


@pytest.mark.parametrize("install_values", [{"shadow": "default-scheduler"}], ids=["shadow"])
def test_a_shadow_agrees_with_rights_that_only_read_and_can_then_schedule(cluster, namespace):
    """It comes first, so that the cluster has none of the CRDs, which outlive a release."""
    (shadow,) = cluster.list("Pod", namespace="berth")
    port = shadow["spec"]["containers"][0]["ports"][0]["containerPort"]
    account = f"system:serviceaccount:berth:{shadow['spec']['serviceAccountName']}"
    rights = cluster.kubectl(
        "auth", "can-i", "--list", "--no-headers", "--namespace=berth", f"--as={account}"
    )
    # Every account may create the reviews that ask about itself.
    verbs = [
        line.rpartition("[")[2].strip("] ")
        for line in rights.splitlines()
        if not line.startswith("selfsubject")
    ]
    assert set(" ".join(verbs).split()) == {"get", "list", "watch"}

    cluster.create(deployment("web", namespace, replicas=3), pod("too-big", namespace, cpu="999"))

    def has_compared_all():
        with closing(HTTPConnection(shadow["status"]["podIP"], port, timeout=60)) as connection:
            connection.request("GET", "/shadow")
            found = json.load(connection.getresponse())
        assert found["decisions"] == {"agree": 4, "differ": 0, "refuse": 0}, found
        return True

    eventually(has_compared_all)
    assert {bound_by(cluster, each) for each in running(cluster, namespace, "web", 3)} == {
        "default-scheduler"
    }
    assert cluster.list("Lease", "coordination.k8s.io/v1", namespace="berth") == []

    cluster.leave_shadow_mode()

    eventually(lambda: cluster.berth_pods("check") == [])
    cluster.create(pod("after", namespace, schedulerName="berth"))
    assert bound_by(cluster, *running(cluster, namespace, "after")) == "berth"


def test_a_deployment_runs(cluster, namespace):
    cluster.create(deployment("web", namespace, replicas=3, schedulerName="berth"))

    assert {bound_by(cluster, each) for each in running(cluster, namespace, "web", 3)} == {"berth"}


def test_an_annotated_job_runs_as_a_gang(cluster, namespace):
    cluster.create(gang_job("train", namespace, size=3))

    members = running(cluster, namespace, "train", 3)

    assert {bound_by(cluster, each) for each in members} == {"berth"}
    assert {each["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] for each in members} == {"train"}
    (group,) = cluster.list("PodGroup", "scheduling.x-k8s.io/v1alpha1", namespace=namespace)
    assert group["spec"]["minMember"] == 3


@pytest.mark.timeout(300 + 60 * ROUNDS)
def test_preempting_kube_schedulers_pod_gets_no_pod_rejected(cluster, namespace, history, capsys):
    """The victim's replacement is kube-scheduler's to place, and it wants the room that was just freed."""
    assert ROUNDS > 0, "ROUNDS must be 1 or more"
    cluster.create(deployment("filler", namespace, cpu=cluster.most_of_the_cpu()))
    berth_pods = uids(cluster.list("Pod", namespace="berth"))

    def preempt(name):
        (victim,) = eventually(
            lambda: [p for p in cluster.pods(namespace, "filler") if phase(p) == "Running"]
        )
        assert bound_by(cluster, victim) == "default-scheduler"
        cluster.create(urgent_pod(cluster, name, namespace))
        eventually(lambda: phase(cluster.pod(name, namespace)) != "Pending")
        outcome = phase(cluster.pod(name, namespace))
        # The room is free once the victim has stopped, which is a moment before its object goes.
        eventually(lambda: cluster.get(victim) is None)
        eventually(lambda: cluster.taints() == [])
        cluster.kubectl("delete", "pod", name, f"--namespace={namespace}")
        return outcome

    outcomes = [preempt(f"urgent-{number}") for number in range(ROUNDS)]

    with capsys.disabled():
        print(f"{len(history.rejected())} pods rejected in {ROUNDS} rounds ", end="")
    assert history.rejected() == {}
    assert outcomes == ["Running"] * ROUNDS
    assert uids(cluster.list("Pod", namespace="berth")) == berth_pods


def test_the_check_stops_an_upgrade_to_a_bad_config(cluster):
    schedulers = uids(cluster.berth_pods("scheduler"))
    config = {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "NoSuchPlugin"}]}}}]}

    refused = cluster.upgrade(config=config, check=False)

    assert refused.returncode != 0 and "pre-upgrade" in refused.stdout
    (check,) = cluster.berth_pods("check")
    assert "NoSuchPlugin" in cluster.kubectl("logs", "--namespace=berth", check["metadata"]["name"])
    assert uids(cluster.berth_pods("scheduler")) == schedulers

    # A failed check stays for its log, until the next upgrade.
    cluster.upgrade()
    eventually(lambda: cluster.berth_pods("check") == [])


def test_an_upgrade_is_checked_and_its_scheduler_binds(cluster, namespace, history):
    old_schedulers, old_checks = uids(cluster.berth_pods("scheduler")), check_phases(history)

    cluster.upgrade(binPacking=True)

    assert [last for uid, last in check_phases(history).items() if uid not in old_checks] == ["Succeeded"]
    assert uids(cluster.berth_pods("scheduler")).isdisjoint(old_schedulers)
    cluster.create(pod("after", namespace, schedulerName="berth"))
    assert bound_by(cluster, *running(cluster, namespace, "after")) == "berth"


def test_the_webhook_routes_a_pod_to_berth(cluster, namespace):
    cluster.upgrade(webhook={"enabled": True})
    cluster.kubectl("label", "namespace", namespace, "berth.scheduler/default=true")
    plain = pod("plain", namespace)

    # The API server learns of the label and the webhook a moment later, and the webhook of the new leader.
    def dry_run():
        return cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", plain, dryRun="All")

    eventually(lambda: dry_run()["spec"]["schedulerName"] == "berth")
    cluster.create(plain)

    assert bound_by(cluster, *running(cluster, namespace, "plain")) == "berth"


def test_an_uninstall_leaves_nothing(cluster, objects_before_install):
    assert ("Deployment", "berth", "berth") in left_behind(cluster, objects_before_install)

    cluster.uninstall()

    wait_until_nothing_is_left(cluster, objects_before_install)


def test_an_uninstall_during_a_preemption_leaves_no_taint(cluster, namespace, objects_before_install):
    cluster.create(deployment("slow", namespace, cpu=cluster.most_of_the_cpu(), slow_to_stop=True))
    (victim,) = running(cluster, namespace, "slow")
    cluster.create(urgent_pod(cluster, "urgent", namespace))
    eventually(lambda: phase(cluster.get(victim)) == "Terminating")
    (taint,) = hold(cluster.taints)
    assert taint["key"].startswith(PREEMPTION_TAINT) and taint["effect"] == "NoSchedule"

    cluster.uninstall()

    assert cluster.taints() == []
    # The preemptor was still waiting, so the taint did not go because its preemption had ended.
    assert phase(cluster.get(victim)) == "Terminating"
    assert scheduled_condition(cluster.pod("urgent", namespace))["status"] == "False"

    wait_until_nothing_is_left(cluster, objects_before_install)
    # A scheduler that outlived the clean-up could have tainted the node again.
    assert cluster.taints() == []
    cluster.create(pod("later", namespace))
    assert bound_by(cluster, *running(cluster, namespace, "later")) == "default-scheduler"
