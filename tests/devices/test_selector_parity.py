"""Generated selectors have the values that kube-scheduler gives them."""

import pytest

from hack.controlplane import GATED_FLAGS
from scheduler.plugins.devices.cel import values
from scheduler.plugins.devices.selectors import Selector
from tests.devices import selector_parity
from tests.harness.cluster import Cluster
from tests.volumes.reference import reference


def test_generated_selectors_agree_until_the_interpreter_is_spoiled(gated_control_plane):
    with reference(gated_control_plane, GATED_FLAGS) as shared, shared.lend() as plane:
        cases = selector_parity.record_seed(Cluster(plane), 0, 200)
    kinds = selector_parity.kinds(cases)
    assert min(kinds[kind] for kind in ("match", "no match", "error", "value")) > 20
    assert kinds[selector_parity.NOT_COMPILED] < 20
    assert selector_parity.differences(cases) == []

    for spoiling in (
        (values, "Domains", type("Unused", (), {})),
        (values, "_NUMBERS", frozenset({int})),
        (Selector, "reads", ()),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*spoiling)
            assert selector_parity.differences(cases), spoiling
