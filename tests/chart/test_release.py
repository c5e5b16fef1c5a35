"""A release's life on a real API server. Real controllers make the pods, and the test plays their kubelet."""

import http.client
import itertools
import re
import shutil
import ssl
import subprocess
from contextlib import closing

import pytest
import yaml

from hack.controlplane import ControlPlane
from hack.deploy import CHART, MANIFESTS
from hack.tools import binary
from tests.chart.helm import BUILT_IN_OPTIONS, FIRST_RELEASE, HelmError, Release, render
from tests.chart.kubelet import Container
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually

_serial = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    """Shared by this module: each test has its own namespaces and scheduler names."""
    with ControlPlane() as control_plane:
        control_plane.start_controller_manager(["deployment", "replicaset", "job"])
        cluster = Cluster(control_plane)
        cluster.create(*({"node": name, "labels": {"pool": "batch"}} for name in ("batch-1", "batch-2")))
        cluster.create({"node": "general", "cpu": 64})
        yield cluster


@pytest.fixture
def release(cluster):
    return Release(cluster, f"berth-{next(_serial)}")


@pytest.fixture
def run(cluster, supervise, tmp_path):
    def start(pod):
        return supervise(Container(cluster, pod["metadata"]["namespace"], pod["spec"], tmp_path))

    return start


@pytest.fixture
def run_hook(cluster, release, run, supervise):
    """Runs the hook that Helm waits for; returns Helm's exit status and the hook's process."""

    def run_hook(helm, component):
        supervise(helm)
        (pod,) = eventually(
            lambda: [each for each in release.list("Pod", component=component) if is_pending(each)]
        )
        hook = run(pod)
        phase = "Failed" if hook.wait() else "Succeeded"
        cluster.patch(pod, {"status": {"phase": phase}}, subresource="status")
        return helm.wait(), hook

    return run_hook


@pytest.fixture
def upgrade(release, run_hook, tmp_path):
    return lambda **values: run_hook(release.start_upgrade(tmp_path, **values), "check")


@pytest.fixture
def uninstall(release, run_hook, tmp_path):
    return lambda: run_hook(release.start_uninstall(tmp_path), "cleanup")


def is_pending(pod):
    return pod["status"]["phase"] == "Pending"


def scheduler_pod(release):
    return eventually(lambda: release.list("Pod", component="scheduler"))[0]


def config_map_of(workload):
    spec = workload["spec"]["template"]["spec"] if "template" in workload["spec"] else workload["spec"]
    return spec["volumes"][0]["configMap"]["name"]


def names(objects):
    return {each["metadata"]["name"] for each in objects}


def place(cluster, release, name, **fields):
    """Creates a pod for the release's scheduler, and returns the node that it gets."""
    name = f"{release.name}-{name}"
    cluster.create({"pod": name, "schedulerName": release.name, **fields})
    return eventually(lambda: cluster.node_of(name))


def test_the_deployments_pod_binds_the_pod_from_the_notes(cluster, release, run):
    notes = release.install()
    scheduler = run(scheduler_pod(release)).wait_ready()

    cluster.create(yaml.safe_load(re.search(r"<<EOF\n(.*)\nEOF", notes, re.DOTALL)[1]))

    eventually(lambda: cluster.node_of("hello-berth"))
    eventually(lambda: "Scheduled" in [event["reason"] for event in cluster.events("hello-berth")])
    assert scheduler.probe("startupProbe") and scheduler.probe("livenessProbe")
    assert release.get("Lease", api_version="coordination.k8s.io/v1")["spec"]["holderIdentity"]
    status, metrics = scheduler.get("/metrics")
    assert status == 200
    assert re.search(r'^scheduler_schedule_attempts_total\{.*result="scheduled".*\} 1', metrics, re.MULTILINE)
    assert 'code="403"' not in metrics
    assert scheduler.stop() == 0


def test_two_releases_coexist_and_one_packs_its_own_pool(cluster, release, run):
    packer = Release(cluster, "berth-packer")
    release.install()
    packer.install(**BUILT_IN_OPTIONS)
    # By default, the pods behind a Service are spread over nodes.
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    cluster.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service})
    for scheduler in [run(scheduler_pod(each)) for each in (release, packer)]:
        scheduler.wait_ready()

    packed = [
        place(cluster, packer, number, requests={"cpu": 1}, labels={"app": "web"}) for number in range(5)
    ]

    assert len(set(packed[:4])) == 1
    assert set(packed) == {"batch-1", "batch-2"}
    assert place(cluster, release, "spread", requests={"cpu": 1}) == "general"


def test_a_second_release_cannot_take_the_same_scheduler_name(cluster, release):
    release.install()
    with pytest.raises(HelmError, match="cannot be imported into the current release"):
        Release(cluster, "berth-rival").install(schedulerName=release.name)


def test_an_upgrade_with_a_bad_config_changes_nothing(cluster, release, run, upgrade):
    release.install()
    before = release.get("Deployment", api_version="apps/v1")["spec"]

    status, check = upgrade(config={"profiles": [{"plugins": {"score": {"enabled": [{"name": "Nope"}]}}}]})

    assert status != 0
    assert check.returncode == 2
    assert "Nope" in check.output()
    assert release.get("Deployment", api_version="apps/v1")["spec"] == before
    assert release.list("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "check") == []
    run(scheduler_pod(release))
    assert place(cluster, release, "after")


def test_an_upgrade_with_a_bad_flag_is_stopped_by_the_check(release, upgrade):
    release.install()

    status, check = upgrade(extraArgs=["--bind-timeout=soon"])

    assert (status, check.returncode) == (1, 2)
    assert "soon" in check.output()


@pytest.mark.slow
def test_an_upgrade_may_add_a_permission(cluster, release, upgrade, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    rules = older / "templates" / "_rbac.tpl"
    rules.write_text(rules.read_text().replace("pods/binding", "pods/eviction"))
    release.install(older)
    assert not can(cluster, release, "", "create", "pods/binding")

    status, check = upgrade()

    assert (status, check.returncode) == (0, 0)
    eventually(lambda: can(cluster, release, "", "create", "pods/binding"))
    assert release.list("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "check") == []


def test_an_install_of_the_first_release_upgrades_in_place(release, upgrade):
    def deployments():
        return {each["metadata"]["uid"] for each in release.list("Deployment", "apps/v1")}

    def prioritized():
        return [pod for pod in release.list("Pod") if pod["spec"]["priority"] == 1_000_000_000]

    release.install(FIRST_RELEASE, **BUILT_IN_OPTIONS)
    before = deployments()

    status, check = upgrade(**BUILT_IN_OPTIONS, commonLabels={"team": "a"}, podLabels={"tier": "b"})

    assert (status, check.returncode) == (0, 0)
    assert deployments() == before
    eventually(
        lambda: {pod["spec"]["containers"][0]["name"] for pod in prioritized()} == {"scheduler", "controller"}
    )


def test_reusing_the_first_releases_values_gives_the_new_defaults(release):
    release.install(FIRST_RELEASE)
    release.upgrade_unchecked("--reuse-values")
    reused = release.helm("get manifest")
    release.upgrade_unchecked()
    assert release.helm("get manifest") == reused


def test_an_uninstall_removes_its_own_taints_and_no_others(cluster, release, uninstall):
    release.install()
    (toleration,) = release.get("Deployment", "", "apps/v1")["spec"]["template"]["spec"]["tolerations"]
    ours, theirs = ({"key": toleration["key"] + suffix, "effect": "NoSchedule"} for suffix in ("", "-gpu"))
    node = cluster.create({"node": "tainted"})
    cluster.patch(node, {"spec": {"taints": [ours, theirs]}})

    status, cleanup = uninstall()

    assert (status, cleanup.returncode) == (0, 0)
    assert cluster.get(node)["spec"]["taints"] == [theirs]
    cluster.delete(node)


def test_a_cleanup_that_fails_leaves_no_rights_behind(cluster, release, supervise, tmp_path):
    release.install()
    helm = supervise(release.start_uninstall(tmp_path))
    (job,) = eventually(lambda: release.list("Job", "batch/v1", "cleanup"))

    cluster.patch(job, {"spec": {"activeDeadlineSeconds": 1}})

    assert helm.wait() != 0
    assert release.list("ClusterRoleBinding", "rbac.authorization.k8s.io/v1") == []
    assert release.list("ServiceAccount") == []


@pytest.mark.slow
def test_old_pods_keep_their_config_while_a_rollout_is_stuck_and_after_a_rollback(cluster, release):
    release.install()
    eventually(lambda: len(release.list("Pod", component="scheduler")) == 2)
    for pod in release.list("Pod", component="scheduler"):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        cluster.patch(pod, {"status": {"phase": "Running", "conditions": [ready]}}, subresource="status")
    eventually(lambda: release.get("Deployment", "", "apps/v1")["status"].get("availableReplicas") == 2)
    working = config_map_of(scheduler_pod(release))

    # No new pod ever turns ready. After the second attempt, only a ReplicaSet still names the working config.
    for seconds in (11, 12):
        release.upgrade_unchecked(config={"podMaxBackoffSeconds": seconds})
        latest = config_map_of(release.get("Deployment", api_version="apps/v1"))
        assert latest != working
        assert {working, latest} <= names(release.list("ConfigMap"))
    assert [
        config_map_of(pod) for pod in release.list("Pod", component="scheduler") if not is_pending(pod)
    ] == [working] * 2

    release.helm("rollback", "1")

    assert config_map_of(release.get("Deployment", api_version="apps/v1")) == working
    (config_map,) = release.list("ConfigMap")
    assert (config_map["metadata"]["name"], config_map["immutable"]) == (working, True)


def test_a_config_that_no_pod_uses_goes_with_the_next_upgrade(release):
    release.install(replicaCount=0)
    first = names(release.list("ConfigMap"))
    for _ in range(2):
        release.upgrade_unchecked(replicaCount=0, binPacking=True)
    (kept,) = names(release.list("ConfigMap"))
    assert kept not in first


def test_every_option_installs_the_certificate_is_stable_and_uninstall_leaves_nothing(release, uninstall):
    release.install(**BUILT_IN_OPTIONS)
    eventually(lambda: len(release.list("Pod")) == 4)  # Pod Security admitted them.

    def certificate():
        (configuration,) = release.list("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1")
        return release.get("Secret", "-webhook-tls")["data"], configuration["webhooks"][0]["clientConfig"]

    before = certificate()
    release.upgrade_unchecked(**{**BUILT_IN_OPTIONS, "binPacking": False})
    assert certificate() == before

    assert uninstall()[0] == 0

    kinds = {(each["kind"], each["apiVersion"]) for each in render(BUILT_IN_OPTIONS).values()}
    assert [each for kind in kinds for each in release.list(*kind)] == []


def can(cluster, release, account, verb, resource, group="", **attributes):
    resource, _, subresource = resource.partition("/")
    attributes = {
        "verb": verb,
        "group": group,
        "resource": resource,
        "subresource": subresource,
        **attributes,
    }
    user = f"system:serviceaccount:{release.name}:{release.name}{account}"
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return cluster.request("POST", path, review)["status"]["allowed"]


def test_the_accounts_can_do_no_more_than_their_jobs(cluster, release):
    release.install(webhook={"enabled": True}, gangJobs={"enabled": False})
    lease = {"resource": "leases", "group": "coordination.k8s.io", "namespace": release.name}
    eventually(lambda: can(cluster, release, "", "update", **lease, name=release.name))
    eventually(lambda: can(cluster, release, "-controller", "get", **lease, name=release.name))

    assert not can(cluster, release, "", "update", **lease, name="another")
    assert not can(cluster, release, "", "create", **{**lease, "namespace": "kube-system"})
    assert not can(cluster, release, "", "create", "pods")
    assert not can(cluster, release, "", "get", "secrets", namespace=release.name)
    assert not can(cluster, release, "-controller", "update", **lease, name=release.name)
    assert not can(cluster, release, "-controller", "patch", "pods")


def test_lease_requests_do_not_share_a_queue_with_the_rest(cluster, release):
    release.install()
    plane = cluster.control_plane
    headers = {"Authorization": f"Bearer {plane.service_account_token(release.name, release.name)}"}
    tls = ssl.create_default_context(cafile=plane.authority.certificate)
    levels = cluster.list("PriorityLevelConfiguration", "flowcontrol.apiserver.k8s.io/v1")
    level_names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels}

    def level(method, path):
        with closing(http.client.HTTPSConnection("127.0.0.1", plane.port, context=tls)) as connection:
            connection.request(method, path, headers=headers)
            return level_names[connection.getresponse().headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    lease = f"/apis/coordination.k8s.io/v1/namespaces/{release.name}/leases/{release.name}"
    eventually(lambda: level("POST", "/api/v1/namespaces/default/pods/none/binding") == release.name)
    eventually(lambda: level("PUT", lease) == "leader-election")
    assert level("GET", "/api/v1/nodes") == release.name


def test_the_plain_manifests_apply_and_their_pods_are_admitted(cluster):
    command = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", "apply", "-k", MANIFESTS.parent]
    assert "Warning" not in subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    eventually(lambda: len(cluster.list("Pod", namespace="berth")) == 4)
