"""One test for each case of each YAML file in this directory."""

from pathlib import Path

import pytest
import yaml

from hack.controlplane import GATED_FLAGS, LATER_GATES
from tests.scenarios.runner import Player

_GATES = "--feature-gates="


def _cluster_marks(flags):
    """Booting takes seconds, so cases that only need features of later releases share a cluster."""
    if not flags:
        return []
    gates = {
        gate for flag in flags if flag not in GATED_FLAGS for gate in flag.removeprefix(_GATES).split(",")
    }
    return [pytest.mark.gated_cluster if gates <= set(LATER_GATES) else pytest.mark.fresh_cluster(*flags)]


def pytest_generate_tests(metafunc):
    cases = []
    for path in sorted(Path(__file__).parent.glob("*.yaml")):
        for case in yaml.safe_load_all(path.read_text()):
            if metafunc.config.getoption("--kube-scheduler") and not case.get("reference", True):
                continue
            marks = _cluster_marks(case.get("apiserverFlags", []))
            cases.append(pytest.param(case, id=f"{path.stem}.yaml/{case['name']}", marks=marks))
    metafunc.parametrize("case", cases)


def test_scenario(case, cluster, berth, supervise, pytestconfig):
    def kube_scheduler(config):
        return supervise(cluster.control_plane.start_kube_scheduler(config))

    Player(case, cluster, kube_scheduler if pytestconfig.getoption("--kube-scheduler") else berth).play()
