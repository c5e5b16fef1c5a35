"""What must hold after any history of volumes, claims, nodes and pods."""

from collections import Counter

import pytest

from tests.core.offline import OfflineCluster
from tests.hints.completeness import Checker, MissedWakeUp
from tests.volumes.history import History


def play(seed, spoil=lambda hints: None):
    checker = Checker()
    spoil(checker.scheduler.frameworks["berth"].hints)
    history = History(seed, checker, node_count=1 + seed % 3)
    dice = history.maker.dice
    for _ in range(200):
        if dice.chance(0.25):
            history.add_pod(placed=dice.chance(0.2))
        else:
            history.change()
    return checker.cured


@pytest.mark.slow
def test_every_change_that_lets_a_pod_in_requeues_it():
    cured = sum(map(play, range(30)), Counter())
    for plugin in ("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone"):
        assert cured[plugin] >= 10, cured


@pytest.mark.parametrize(
    ("plugin", "kind", "likely_seed"),
    [
        ("VolumeRestrictions", "Pod", 14),
        ("NodeVolumeLimits", "CSINode", 3),
        ("VolumeBinding", "PersistentVolume", 23),
        ("VolumeZone", "PersistentVolume", 5),
    ],
)
def test_a_missing_hint_is_found_out(plugin, kind, likely_seed):
    def spoil(hints):
        hints[plugin] = [hint for hint in hints[plugin] if hint.resource.kind != kind]

    with pytest.raises(MissedWakeUp, match=plugin):
        for seed in (likely_seed, *range(100)):
            play(seed, spoil)


@pytest.mark.parametrize("seed", range(6))
def test_state_that_is_kept_up_to_date_judges_as_state_built_afresh(seed):
    kept = OfflineCluster()
    history = History(seed, kept, node_count=[3, 12][seed % 2])
    verdicts = set()
    for _ in range(20):
        for _ in range(12):
            history.change()
        history.add_pod(placed=True)
        fresh = OfflineCluster()
        for manifest in history.objects.values():
            fresh.apply(manifest)
        for _ in range(5):
            pod = history.pod("probe")
            ours, theirs = kept.evaluate(pod), fresh.evaluate(pod)
            assert (sorted(ours.feasible), ours.message) == (sorted(theirs.feasible), theirs.message)
            verdicts.add(bool(ours.feasible))
    assert verdicts == {True, False}
