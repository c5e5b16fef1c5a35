"""The chart's probes of the controller, under the chart's own account."""

import pytest

from hack.controlplane import ControlPlane
from hack.process import free_port, is_listening
from tests.chart.helm import Release
from tests.chart.kubelet import Container
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane() as control_plane:
        yield Cluster(control_plane)


@pytest.fixture(scope="module")
def release(cluster):
    release = Release(cluster, "berth")
    release.install(webhook={"enabled": True})
    return release


@pytest.fixture
def start(cluster, release, supervise, tmp_path):
    def start(webhook_port):
        spec = release.get("Deployment", "-controller", "apps/v1")["spec"]["template"]["spec"]
        return supervise(Container(cluster, "berth", spec, tmp_path, f"127.0.0.1:{webhook_port}"))

    return start


@pytest.mark.parametrize(
    ("kind", "resource", "verb", "cause"),
    [
        ("ClusterRole", "jobs", "watch", "cannot watch jobs: 403 Forbidden"),
        ("ClusterRole", "pods", "list", "cannot watch pods: 403 Forbidden"),
        ("ClusterRole", "podgroups", "list", "missing permission: list podgroups"),
        ("Role", "leases", "get", "cannot read the lease"),
    ],
)
def test_it_is_alive_but_not_ready_until_it_may_read(cluster, release, start, kind, resource, verb, cause):
    (role,) = release.list(kind, RBAC, "controller")
    fewer = [
        {**rule, "verbs": [each.replace(verb, "none") for each in rule["verbs"]]}
        if rule["resources"] == [resource]
        else rule
        for rule in role["rules"]
    ]
    cluster.patch(role, {"rules": fewer})
    port = free_port()
    controller = start(port)

    controller.wait_until(lambda: cause in controller.get("/readyz")[1])
    assert controller.probe("startupProbe") and controller.probe("livenessProbe")
    assert not controller.probe("readinessProbe")
    assert "\nberth_controller_ready 0" in controller.get("/metrics")[1]

    cluster.patch(role, {"rules": role["rules"]})

    controller.wait_ready()
    assert is_listening(port)
    assert "\nberth_controller_ready 1" in controller.get("/metrics")[1]
    assert controller.stop() == 0


def test_it_is_not_ready_while_the_api_server_is_away(cluster, start):
    controller = start(free_port()).wait_ready()

    cluster.control_plane.stop_apiserver()
    try:
        eventually(lambda: "cannot watch jobs" in controller.get("/readyz")[1])
        assert controller.probe("livenessProbe")
    finally:
        cluster.control_plane.start_apiserver()

    controller.wait_ready()
