"""berth decides as kube-scheduler does, and this test would notice if it did not."""

import pytest

from scheduler.framework import Status
from scheduler.plugins import taint_toleration
from scheduler.plugins.node_ports import NodePorts
from tests.parity import oracle
from tests.parity.compare import disagreements, save


# One test, so that two workers do not each record.
def test_berth_agrees_with_kube_scheduler_until_a_plugin_is_spoiled(pytestconfig):
    recordings = list(oracle.recordings(first_seed=0, decisions=600, per_world=150))
    decisions = [step for recording in recordings for step in recording["steps"] if "pod" in step]
    assert len(decisions) == 600
    assert sum(bool(step["scores"]) for step in decisions) > 200
    assert sum(bool(step["message"]) for step in decisions) > 50

    for recording in recordings:
        if found := disagreements(recording):
            path = save(recording, pytestconfig.rootpath / ".run" / "parity")
            pytest.fail("\n".join([*map(str, found), f'To replay: make parity ARGS="--replay {path}"']))

    def subjects_after(*spoiling):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            return {each.subject for recording in recordings for each in disagreements(recording)}

    assert subjects_after(taint_toleration, "MAX_SCORE", 99) == {"TaintToleration"}
    assert "feasible nodes" in subjects_after(NodePorts, "filter_nodes", lambda *_: ())
    reworded = Status.unresolvable("node(s) had a taint")
    assert subjects_after(taint_toleration, "_UNTOLERATED", reworded) == {"refusal"}
