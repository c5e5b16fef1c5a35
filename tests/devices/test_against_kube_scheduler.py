"""berth allocates, refuses and fails as kube-scheduler does."""

from collections import Counter

import pytest

from scheduler.model.device_capacity import Capacity
from scheduler.model.device_slices import DeviceProperties
from scheduler.plugins.devices import results
from scheduler.plugins.devices.picks import Picks
from tests.devices import expressions, parity
from tests.devices.manifests import claim, device_class, request, resource_slice, user
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.volumes.reference import reference


@pytest.fixture(scope="module")
def planes(shared_control_plane):
    with reference(shared_control_plane) as shared:
        yield shared


def test_generated_claims_agree_until_the_allocator_is_spoiled(planes):
    recordings = []
    for seed in range(2):
        with planes.lend() as plane:
            recordings.append(parity.record_world(Cluster(plane), seed))
    kinds = Counter(parity.kind_of(step) for each in recordings for step in each["steps"] if "pod" in step)
    assert min(kinds["placed"], kinds["refused"]) > 15 and kinds["error"]
    assert [str(found) for each in recordings for found in parity.disagreements(each)] == []

    def subjects_after(*spoiling):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            return {found.subject for each in recordings for found in parity.disagreements(each)}

    assert "feasible nodes" in subjects_after(DeviceProperties, "attribute", lambda *_: ("int", 0))
    assert subjects_after(results, "_class_config", lambda _: ()) == {"allocation"}


def test_kube_scheduler_gives_the_listed_selectors_their_listed_values(planes):
    expected = dict.fromkeys(expressions.TRUE, "placed") | dict.fromkeys(expressions.FALSE, "refused")
    expected |= dict.fromkeys(expressions.FAILING, "error")
    surroundings = [objects.node("a"), device_class(), resource_slice("a", [expressions.DEVICE])]
    pods = (
        (user(f"p{n}"), [claim(f"p{n}", request("r", text, adminAccess=True))])
        for n, text in enumerate(expected)
    )
    with planes.lend() as plane:
        steps = [step for step in parity.record(Cluster(plane), surroundings, pods) if "pod" in step]
    assert dict(zip(expected, map(parity.kind_of, steps), strict=True)) == expected


@pytest.mark.slow
@pytest.mark.gated_cluster
def test_with_the_gates_on_claims_agree_until_the_allocator_is_spoiled(cluster):
    recording = parity.record_gated_world(cluster, 1)
    kinds = Counter(parity.kind_of(step) for step in recording["steps"] if "pod" in step)
    assert min(kinds["placed"], kinds["refused"]) > 15
    assert [str(found) for found in parity.disagreements(recording)] == []
    for spoiling in ((Capacity, "consumed_by", lambda *_: 0), (Picks, "has_counters", lambda *_: True)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            assert parity.disagreements(recording)
