"""One test for each case of each YAML file in this directory."""

from pathlib import Path

import pytest
import yaml

from tests.scenarios.runner import Player


def pytest_generate_tests(metafunc):
    cases = []
    for path in sorted(Path(__file__).parent.glob("*.yaml")):
        for case in yaml.safe_load_all(path.read_text()):
            if metafunc.config.getoption("--kube-scheduler") and not case.get("reference", True):
                continue
            flags = case.get("apiserverFlags")
            marks = [pytest.mark.fresh_cluster(*flags)] if flags else []
            cases.append(pytest.param(case, id=f"{path.stem}.yaml/{case['name']}", marks=marks))
    metafunc.parametrize("case", cases)


def test_scenario(case, cluster, berth, supervise, pytestconfig):
    def kube_scheduler(config):
        return supervise(cluster.control_plane.start_kube_scheduler(config))

    Player(case, cluster, kube_scheduler if pytestconfig.getoption("--kube-scheduler") else berth).play()
