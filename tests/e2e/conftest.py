"""One cluster with a real node for the whole run, and a namespace for each test."""

import os
from pathlib import Path

import pytest

from hack.controlplane import ControlPlane
from tests.e2e.cluster import OneNodeCluster
from tests.e2e.history import PodHistory
from tests.e2e.kubelet import NODE, start_containerd, start_kubelet
from tests.harness.waiting import eventually

_NODE_PROCESSES = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Every test also requires that no pod has been restarted or rejected."""
    result = yield
    # A kubelet that has died reports neither.
    for process in item.config.stash[_NODE_PROCESSES]:
        process.check_running()
    assert item.funcargs["history"].restarted() == {}
    assert item.funcargs["history"].rejected() == {}
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # After the last test's teardown there is no cluster to ask.
    if report.failed and report.when != "teardown":
        for process in item.config.stash.get(_NODE_PROCESSES, []):
            report.sections.append((f"log of {process.name}", process.tail(15)))
        if cluster := (item.funcargs or {}).get("cluster"):
            report.sections.extend(cluster.describe())
    return report


@pytest.fixture(scope="session")
def cluster(pytestconfig, tmp_path_factory):
    """A Ready node, kube-controller-manager, kube-scheduler and an empty namespace for berth."""
    if "BERTH_E2E_BUILD" not in os.environ:
        pytest.exit("These tests start a kubelet, so run them only through `make e2e`.", returncode=2)
    directory = tmp_path_factory.mktemp("node")
    build = Path(os.environ["BERTH_E2E_BUILD"])
    processes = pytestconfig.stash.setdefault(_NODE_PROCESSES, [])
    with ControlPlane(["--kubelet-preferred-address-types=InternalIP"], for_kubelet=True) as plane:
        plane.start_controller_manager(
            ["*"],
            f"--root-ca-file={plane.authority.certificate}",
            f"--flex-volume-plugin-dir={directory / 'volume-plugins'}",
        )
        plane.start_kube_scheduler({"profiles": [{"schedulerName": "default-scheduler"}]})
        processes.append(start_containerd(directory, build.glob("*.tar")))
        processes.append(kubelet := start_kubelet(directory, plane.kubeconfig))
        cluster = OneNodeCluster(plane, build / "chart")
        kubelet.wait_until(lambda: cluster.get({"node": NODE}) and not cluster.taints())
        cluster.kubectl("wait", "--for=condition=Ready", f"node/{NODE}")
        cluster.kubectl("create", "priorityclass", "urgent", "--value=1000")
        _create_namespace(cluster, "berth")
        yield cluster


@pytest.fixture(scope="session")
def objects_before_install(cluster):
    return cluster.objects()


@pytest.fixture(scope="session")
def history(cluster, tmp_path_factory):
    return PodHistory(cluster, tmp_path_factory.mktemp("history") / "pods.jsonl")


@pytest.fixture
def install_values():
    """A test that sets them as a parameter gets a new release."""
    return {}


@pytest.fixture(autouse=True)
def release(cluster, objects_before_install, history, install_values):
    """berth is installed when a test starts, and both records begin before the first install."""
    if install_values and cluster.is_installed():
        cluster.uninstall()
    if not cluster.is_installed():
        cluster.install(**install_values)


@pytest.fixture
def namespace(cluster, request):
    """The name of a new namespace. Its pods are gone before the next test needs their room."""
    name = request.node.originalname.removeprefix("test_").replace("_", "-")[:40].rstrip("-")
    _create_namespace(cluster, name)
    yield name
    cluster.kubectl("delete", "deployments,jobs", "--all", f"--namespace={name}")
    # The kubelet does not shorten the grace period of a pod that it has begun to stop.
    cluster.kubectl("delete", "pods", "--all", "--force", f"--namespace={name}")
    cluster.kubectl("delete", "namespace", name, "--wait=false")
    eventually(lambda: not cluster.list("Pod", namespace=name))


def _create_namespace(cluster, name):
    cluster.kubectl("create", "namespace", name)
    # kube-controller-manager adds these, and no pod can start without them.
    for kind, added in (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")):
        reference = {"apiVersion": "v1", "kind": kind, "name": added, "namespace": name}
        eventually(lambda reference=reference: cluster.get(reference))
