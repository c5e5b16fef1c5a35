"""berth places pods and picks volumes as kube-scheduler does, and this test would notice if it did not."""

import numpy as np
import pytest

from scheduler.plugins.volumes import NodeVolumeLimits, VolumeBinding, VolumeZone
from scheduler.plugins.volumes.pool import Pool
from tests.parity.compare import save
from tests.volumes import differential


def test_berth_agrees_with_kube_scheduler_until_a_plugin_is_spoiled(pytestconfig, shared_control_plane):
    recordings = list(differential.recordings(0, decisions=120, per_world=120, at_hand=shared_control_plane))
    decisions = [step for recording in recordings for step in recording["steps"] if "pod" in step]
    assert sum(bool(step["written"]) for step in decisions) > 15
    assert sum(bool(step["message"]) for step in decisions) > 20

    for recording in recordings:
        if found := list(differential.disagreements(recording)):
            path = save(recording, pytestconfig.rootpath / ".run" / "parity" / "volumes")
            pytest.fail("\n".join([*map(str, found), f"The recording: {path}"]))

    def is_noticed(subject, *spoiling):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            found = (each for recording in recordings for each in differential.disagreements(recording))
            return any(each.subject == subject for each in found)

    # kube-scheduler breaks ties at random, so each fault must show in several decisions of a recording.
    assert is_noticed("feasible nodes", NodeVolumeLimits, "filter_nodes", lambda *_: ())
    assert is_noticed("feasible nodes", VolumeZone, "filter_nodes", lambda *_: ())
    assert is_noticed("VolumeBinding", VolumeBinding, "score_nodes", lambda *_: None)
    assert is_noticed("volumes", Pool, "_smallest_first", lambda pool: np.argsort(-pool._size))
