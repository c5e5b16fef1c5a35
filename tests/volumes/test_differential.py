"""berth places pods and picks volumes as kube-scheduler does, and this test would notice if it did not."""

import numpy as np
import pytest

from scheduler.plugins.volumes import NodeVolumeLimits, VolumeBinding, VolumeZone
from tests.parity.compare import save
from tests.volumes import differential


def test_berth_agrees_with_kube_scheduler_until_a_plugin_is_spoiled(pytestconfig, shared_control_plane):
    recordings = list(differential.recordings(0, decisions=120, per_world=120, at_hand=shared_control_plane))
    decisions = [step for recording in recordings for step in recording["steps"] if "pod" in step]
    assert sum(bool(step["written"]) for step in decisions) > 15
    assert sum(bool(step["message"]) for step in decisions) > 20

    for recording in recordings:
        if found := differential.disagreements(recording):
            path = save(recording, pytestconfig.rootpath / ".run" / "parity" / "volumes")
            pytest.fail("\n".join([*map(str, found), f"The recording: {path}"]))

    def subjects_after(*spoiling):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            return {
                each.subject for recording in recordings for each in differential.disagreements(recording)
            }

    assert "feasible nodes" in subjects_after(NodeVolumeLimits, "filter_nodes", lambda *_: ())
    assert subjects_after(VolumeZone, "filter_nodes", lambda *_: ()) & {"feasible nodes", "refusal"}
    assert "VolumeBinding" in subjects_after(VolumeBinding, "score_nodes", lambda *_: None)
    assert subjects_after(np, "lexsort", lambda keys: np.argsort(-keys[-1])) & {"volumes", "feasible nodes"}
