"""The fixtures that give a test a cluster and a running berth."""

import contextlib
import os

import pytest

from hack.berth import Berth
from hack.controlplane import GATED_FLAGS, ControlPlane
from hack.process import Process
from tests.harness.cluster import Cluster, SharedControlPlane
from tests.harness.forked import ForkedBerth

_PROCESSES = pytest.StashKey[list[Process]]()


def pytest_addoption(parser):
    parser.addoption(
        "--kube-scheduler", action="store_true", help="play the scenarios against kube-scheduler, not berth"
    )


def pytest_configure(config):
    # The servers, Helm and kubectl are written in Go, and would spend a fifth of their time on garbage.
    os.environ.setdefault("GOGC", "400")
    config.addinivalue_line(
        "markers", "fresh_cluster(*flags): `cluster` is booted for this test, with these kube-apiserver flags"
    )
    config.addinivalue_line(
        "markers", "gated_cluster: `cluster` has the features of later releases turned on"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for process in item.stash.get(_PROCESSES, []):
            report.sections.append((f"log of {process.name} (pid {process.pid})", process.tail(100)))
    return report


@pytest.fixture(scope="session")
def shared_control_plane():
    with contextlib.closing(SharedControlPlane()) as shared:
        yield shared


@pytest.fixture(scope="session")
def gated_control_plane():
    with contextlib.closing(SharedControlPlane(GATED_FLAGS)) as shared:
        yield shared


@pytest.fixture
def cluster(request, shared_control_plane, gated_control_plane):
    """An empty cluster."""
    fresh = request.node.get_closest_marker("fresh_cluster")
    shared = gated_control_plane if request.node.get_closest_marker("gated_cluster") else shared_control_plane
    with ControlPlane(fresh.args) if fresh else shared.lend() as control_plane:
        yield Cluster(control_plane)


@pytest.fixture
def new_cluster():
    """Boots further clusters; it takes ControlPlane's arguments."""
    with contextlib.ExitStack() as running:
        yield lambda *args, **kwargs: Cluster(running.enter_context(ControlPlane(*args, **kwargs)))


@pytest.fixture
def supervise(request, cluster):
    """Adopts a Process: its log is shown if the test fails, and it is killed before the cluster is wiped."""
    processes = request.node.stash.setdefault(_PROCESSES, [])

    def adopt(process):
        processes.append(process)
        return process

    yield adopt
    for process in processes:
        process.kill()
    processes.clear()


@pytest.fixture
def berth(cluster, supervise, tmp_path):
    """Starts `berth run` on `cluster`, as often as it is called, and waits for /readyz if `ready`."""

    def start(config=None, *args, kubeconfig=None, ready=True, **options):
        kind = Berth if options else ForkedBerth  # Another program or environment needs a real start.
        process = supervise(kind(kubeconfig or cluster.kubeconfig, tmp_path, config, args, **options))
        return process.wait_ready() if ready else process

    return start
