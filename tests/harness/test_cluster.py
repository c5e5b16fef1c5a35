"""The harness keeps the promises that every other test leans on."""

import subprocess
import sys

import pytest

from hack.process import free_port, is_listening
from tests.harness.api import Api, ApiError
from tests.harness.cluster import Cluster
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually, hold

DEFAULT = {"apiVersion": "v1", "kind": "Namespace", "name": "default"}
TEAM = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}
WIDGET = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}
WIDGETS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}


def test_a_shared_control_plane_keeps_nothing_of_its_last_test(shared_control_plane):
    stuck = pod("p", namespace="team", nodeName="a", metadata={"finalizers": ["example.com/stay"]})
    planes = []
    for _ in range(2):
        with shared_control_plane.lend() as plane:
            planes.append(plane)
            cluster = Cluster(plane)
            assert cluster.list("Pod") == cluster.list("Node") == []
            assert "touched" not in cluster.get(DEFAULT)["metadata"]["labels"]
            cluster.create(TEAM, node("a"), stuck, WIDGETS, WIDGET)
            cluster.patch(DEFAULT, {"metadata": {"labels": {"touched": "yes"}}})
    assert planes[0] is planes[1]


def test_other_users_are_known_and_hold_no_rights(cluster):
    plane = cluster.control_plane
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})
    for kubeconfig, user in (
        (plane.kubeconfig_for_service_account("robot"), "system:serviceaccount:default:robot"),
        (plane.kubeconfig_for_certificate("ada"), "ada"),
    ):
        with pytest.raises(ApiError, match=f"403.*{user}"):
            Api(kubeconfig).list("Pod")


def test_objects_survive_a_restart_of_the_api_server(cluster):
    cluster.create(pod("p"))
    cluster.control_plane.restart_apiserver()
    assert cluster.pod("p")["spec"]["schedulerName"] == "berth"


def test_children_die_with_a_parent_that_is_killed(tmp_path, pytestconfig):
    port = free_port()
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "-d", str(tmp_path), str(port)]
    script = (
        "import pathlib, hack.process\n"
        f"hack.process.Process({server!r}, pathlib.Path({str(tmp_path / 'log')!r})).wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath) as parent:
        eventually(lambda: is_listening(port))
        parent.kill()
    eventually(lambda: not is_listening(port))


def test_waiting_fails_when_the_check_does():
    with pytest.raises(AssertionError, match="returned None"):
        eventually(lambda: None, timeout=0)
    answers = iter([True, False])
    with pytest.raises(AssertionError, match="returned False"):
        hold(lambda: next(answers), duration=60)
