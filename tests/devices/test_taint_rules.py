"""DeviceTaintRules in each of their versions."""

import pytest

from tests.devices.manifests import (
    DRIVER,
    claim,
    device,
    device_class,
    resource_slice,
    selectors,
    taint_rule,
    user,
)
from tests.devices.offline import Offline

NO_FIT = "cannot allocate all claims"
TAINT = {"key": "example.com/hot", "effect": "NoExecute"}
IS_OLD = f"device.attributes['{DRIVER}'].model == 'old'"


@pytest.fixture
def berth():
    berth = Offline().add({"node": "a"}, {"node": "b"}, device_class(), claim("p"))
    return berth.add(resource_slice("a", [device("d", model="old")]), resource_slice("b", [device("d")]))


@pytest.mark.parametrize("version", ["v1alpha3", "v1beta2", "v1"])
def test_a_rule_keeps_a_pod_off_until_its_effect_is_none(berth, version):
    assert berth.add(taint_rule("r", TAINT, version, pool="a")).outcome(user("p")) == ["b"]
    assert NO_FIT in berth.add(taint_rule("r", TAINT, version), user("p")).drain()["p"]
    assert berth.add(taint_rule("r", {**TAINT, "effect": "None"}, version)).drain()["p"] in ("a", "b")


def test_a_rule_follows_its_class(berth):
    berth.add(taint_rule("r", TAINT, "v1alpha3", deviceClassName="suspect"))
    assert berth.outcome(user("p")) == ["a", "b"]
    assert NO_FIT in berth.add(device_class("suspect"), user("p")).drain()["p"]
    assert berth.add(device_class("suspect", f"has(device.attributes['{DRIVER}'].model)")).drain() == {
        "p": "b"
    }


def test_a_selector_that_fails_on_a_device_does_not_taint_it(berth):
    assert berth.add(taint_rule("r", TAINT, "v1alpha3", selectors=selectors(IS_OLD))).outcome(user("p")) == [
        "b"
    ]


def test_a_selector_that_berth_cannot_compile_keeps_its_devices_back(berth):
    message = berth.add(taint_rule("r", TAINT, "v1alpha3", selectors=selectors("novel(1)"))).outcome(
        user("p")
    )
    assert f"2 {NO_FIT} (berth cannot evaluate devices with the selectors of DeviceTaintRule r)" in message
