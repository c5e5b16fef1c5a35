"""A snapshot that the first release wrote gives the answers that it gave then.

Each pending pod depends on another kind of object, so one that is no longer read changes an answer:

| Pod | Depends on |
| --- | --- |
| `pair-*`, `too-large-*` | a PodGroup with a required topology; a Job that is a gang |
| `over-quota` | an ElasticQuota |
| `with-device`, `with-volume` | a ResourceClaim and its slice; a claim, its class and a local volume |
| `urgent` | a PodDisruptionBudget, which protects the victim of lower priority |
"""

import json

import pytest

from tests.released import RECORDED, recorded
from tests.simulation.running import command

SNAPSHOT = RECORDED / "snapshot.json"
_WORDING = {"reason", "reasons", "gang", "config", "change"}


def assert_keeps(released, current, path=()):
    """Keys may be added, and sentences reworded."""
    assert type(current) is type(released), path
    if isinstance(released, dict):
        assert released.keys() <= current.keys(), path
        for key, value in released.items():
            assert_keeps(value, current[key], (*path, key))
    elif isinstance(released, list):
        assert len(current) == len(released), path
        for position, value in enumerate(released):
            assert_keeps(value, current[position], (*path, position))
    elif not _WORDING.intersection(path):
        assert current == released, path


def test_simulate(tmp_path):
    plain = tmp_path / "plain.yaml"
    plain.write_text("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n")
    result = command("simulate", SNAPSHOT, "--compare", plain, "-o", "json")
    assert_keeps(recorded("simulate"), json.loads(result.stdout))


@pytest.mark.parametrize("pod", recorded("explain"))
def test_explain(pod):
    result = command("explain", pod, "-f", SNAPSHOT, "-o", "json")
    assert_keeps(recorded("explain")[pod], json.loads(result.stdout))
