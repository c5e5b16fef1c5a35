"""DynamicResources, without a cluster."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.config import ConfigError
from scheduler.core.schedule_one import place
from scheduler.plugins.devices import dynamic_resources
from tests.devices.manifests import (
    allocated,
    claim,
    device_class,
    labelled,
    request,
    resource_slice,
    user,
)
from tests.devices.offline import Offline, with_args
from tests.harness import objects

NO_FIT = "cannot allocate all claims"
TAINT = {"key": "example.com/hot", "effect": "NoSchedule"}


@pytest.fixture
def berth():
    return Offline().add({"node": "a", "labels": {"rack": "r1"}}, {"node": "b"}, device_class())


def test_without_the_api_a_pod_with_claims_says_why_it_waits():
    outcomes = Offline().add({"node": "a"}, user("p"), templated("t"), {"pod": "plain"}).drain()
    assert 'could not find ResourceClaim "default/p"' in outcomes["p"]
    assert 'pod "default/t": ResourceClaim not created yet' in outcomes["t"]
    assert all("has no DeviceClass of resource.k8s.io/v1" in outcomes[name] for name in "pt")
    assert outcomes["plain"] == "a"


def templated(name, *statuses, age=3600):
    pod = objects.pod(name, resourceClaims=[{"name": "c", "resourceClaimTemplateName": "t"}])
    pod["metadata"]["creationTimestamp"] = (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
    return {**pod, "status": {"resourceClaimStatuses": [{"name": "c", **each} for each in statuses]}}


def test_a_new_pod_awaits_its_claim_in_silence_and_then_says_why(berth, monkeypatch):
    monkeypatch.setattr(dynamic_resources, "_GRACE_SECONDS", 60)
    pods = [templated("new", age=59.99), templated("old"), templated("skewed", age=-3600)]
    created = datetime.fromisoformat(pods[0]["metadata"]["creationTimestamp"]).timestamp()
    berth.clock.advance_to(created + 59.99)
    assert berth.add(*pods).drain().keys() == {"old", "skewed"}
    berth.clock.advance(1)
    assert 'pod "default/new": ResourceClaim not created yet' in berth.drain()["new"]
    berth.add(templated("new", {}))
    assert berth.drain()["new"] in ("a", "b")


def test_a_claim_from_a_template_must_be_the_pods_own(berth):
    berth.add(resource_slice("b"), templated("p", {"resourceClaimName": "made"}))
    assert 'could not find ResourceClaim "default/made"' in berth.drain()["p"]
    made = claim("made")
    assert "was not created for pod default/p (pod is not owner)" in berth.add(made).drain()["p"]
    made["metadata"]["ownerReferences"] = [{"uid": "default/p", "controller": True}]
    assert berth.add(made).drain() == {"p": "b"}
    assert berth.outcome(templated("needs-none", {})) == ["a", "b"]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (claim("p", request(deviceClassName="tpu")), "request r: device class tpu does not exist"),
        (claim("p", request(count=33)), "claim default/p: number of requested devices 33 exceeds"),
        (claim("p", request("r", "nothing(1)")), "claim default/p: selector #0: CEL compile error"),
        (
            claim("p", request(capacity={"requests": {"m": "-1"}})),
            "cannot evaluate a request for negative capacity in claim default/p",
        ),
        (claim("p", request(derivedAttributes=[{}])), "cannot evaluate derivedAttributes"),
        (claim("p", request(allocationMode="Some")), "cannot evaluate allocationMode Some"),
        (claim("p", request(capacity={"limits": {"m": "1"}})), "cannot evaluate limits"),
        (claim("p", constraints=[{"nearAttribute": "a/b"}]), "cannot evaluate nearAttribute"),
        (claim("p", {"name": "r", "someday": {"a": 1}}), "cannot evaluate someday"),
        (allocated(claim("p"), "a", "d0", reserved_for=map(str, range(256))), "resourceclaim in use"),
    ],
)
def test_a_claim_that_cannot_be_met_is_named(berth, wanted, message):
    assert message in berth.add(resource_slice("a"), wanted).outcome(user("p"))


@pytest.mark.parametrize("mode", ["ExactCount", "All"])
@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"consumesCounters": [{"counterSet": "s", "compatibilityGroups": ["g"]}]}, "compatibilityGroups"),
        ({"nodeAllocatableResources": {"cpu": {}}}, "nodeAllocatableResources"),
        ({"attributes": {"numa": {"ints": [0, 1]}}}, "attributes of type ints"),
    ],
)
def test_a_device_with_a_feature_that_is_not_evaluated_is_never_allocated(berth, fields, name, mode):
    berth.add(resource_slice("a", [{"name": "odd", **fields}]), claim("p", request(allocationMode=mode)))
    assert f"1 {NO_FIT} (berth cannot evaluate devices with {name})" in berth.outcome(user("p"))
    berth.add(resource_slice("b", [{"name": "plain", "allowMultipleAllocations": False}]))
    assert berth.outcome(user("p")) == ["b"]


def test_taints_of_a_driver_and_of_a_rule_must_be_tolerated(berth):
    tolerations = [{"key": TAINT["key"], "operator": "Exists", "tolerationSeconds": 5}]
    berth.add(resource_slice("a", [{"name": "d", "taints": [TAINT]}]), resource_slice("b"))
    berth.add(claim("p"), claim("brave", request(tolerations=tolerations)))
    assert berth.outcome(user("p")) == ["b"]
    spec = {"deviceSelector": {"pool": "b"}, "taint": TAINT}
    rule = {**device_class("rule"), "kind": "DeviceTaintRule", "spec": spec}
    assert NO_FIT in berth.add(rule, user("p")).drain()["p"]
    assert berth.outcome(user("brave")) == ["a", "b"]
    berth.delete(rule)
    assert berth.drain() == {"p": "b"}
    berth.reserve(user("brave"), "a")
    assert berth.assumed("brave")["devices"]["results"][0]["tolerations"] == tolerations


@pytest.mark.parametrize("effect", ["None", "SomethingNew"])
def test_a_device_taint_of_another_effect_keeps_nobody_out(berth, effect):
    berth.add(resource_slice("a", [{"name": "d", "taints": [{**TAINT, "effect": effect}]}]), claim("p"))
    assert berth.outcome(user("p")) == ["a"]


def test_devices_that_choose_their_own_nodes(berth):
    devices = [
        {"name": "local", "nodeName": "b"},
        {"name": "racked", "nodeSelector": labelled("rack", "r1")},
        {"name": "bound", "allNodes": True, "bindsToNode": True},
    ]
    berth.add(resource_slice("far", devices, perDeviceNodeSelection=True), claim("p"), claim("q"))
    berth.reserve(user("p"), "a")
    berth.reserve(user("q"), "a")
    assert (berth.devices_of("p"), berth.devices_of("q")) == (["racked"], ["bound"])
    assert berth.add(claim("r")).outcome(user("r")) == ["b"]
    berth.add({"node": "c", "labels": {"rack": "r1"}})
    assert (berth.outcome(user("s", "p")), berth.outcome(user("s", "q"))) == (["a", "c"], ["a"])


def test_admin_access_neither_minds_nor_holds_a_device(berth):
    berth.add(resource_slice("a"), allocated(claim("watcher"), "a", "d0", adminAccess=True))
    berth.add(claim("p"), claim("admin", request(adminAccess=True)))
    assert berth.add(user("p")).drain() == {"p": "a"}
    assert berth.outcome(user("admin")) == ["a"]


def test_allocations_stand_in_a_simulation_until_their_last_pod_goes(berth):
    berth.add(resource_slice("b"), claim("shared"), claim("late"), user("p", "shared"), user("q", "shared"))
    assert berth.drain() == {"p": "b", "q": "b"}
    assert NO_FIT in berth.add(user("late")).drain()["late"]
    berth.delete(user("p"))
    assert NO_FIT in berth.outcome(user("twin", "late"))
    berth.delete(user("q"))
    assert berth.drain() == {"late": "b"}


def test_profiles_draw_on_the_same_devices():
    berth = Offline({"profiles": [{"schedulerName": "berth"}, {"schedulerName": "other"}]})
    berth.add({"node": "a"}, device_class(), resource_slice("a"), claim("p"), claim("q"))
    outcomes = berth.add(user("p"), user("q", schedulerName="other")).drain()
    assert outcomes["p"] == "a" and NO_FIT in outcomes["q"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_reservations_can_be_undone_in_any_order(berth, order):
    berth.add(resource_slice("a", 2), claim("shared"), claim("own"), claim("both", request(count=2)))
    pods = [user("p", "shared"), user("q", "shared"), user("own")]
    placements = [berth.reserve(pod, "a") for pod in pods]
    assert (berth.devices_of("shared"), berth.devices_of("own")) == (["d0"], ["d1"])
    for index in order:
        assert NO_FIT in berth.outcome(user("both"))
        placements[index].release()
    assert berth.outcome(user("both")) == ["a"]


def test_a_pod_can_be_reserved_again_in_the_same_cycle(berth):
    attempt = berth.add(resource_slice("a"), resource_slice("b"), claim("p")).attempt(user("p"))
    for node in list(attempt.feasible()):
        placement = place(attempt, node)
        assert berth.assumed("p")["devices"]["results"][0]["pool"] == node.name
        placement.release()
        assert berth.assumed("p") is None


@pytest.mark.parametrize("claims", ["pqr", "ppp", "ppq"])
def test_a_gang_gets_all_its_devices_or_none(berth, claims):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": 3}}
    berth.add({**group, "metadata": {"name": "g", "namespace": "default"}}, *map(claim, "pqr"))
    needed = len(set(claims))
    members = [
        user(f"m{n}", name, labels={"scheduling.x-k8s.io/pod-group": "g"}) for n, name in enumerate(claims)
    ]
    outcomes = berth.add(resource_slice("b", needed - 1), *members).drain()
    assert len(outcomes) == 3 and all(NO_FIT in message for message in outcomes.values())
    assert berth.assumed("p") is None and berth.step() == []
    assert berth.add(resource_slice("b", needed)).drain() == {"m0": "b", "m1": "b", "m2": "b"}
    assert sorted(berth.devices_of(name) for name in set(claims)) == [[f"d{n}"] for n in range(needed)]


def test_a_release_after_the_decision_wakes_the_pods_that_were_kept_out(berth):
    placement = berth.add(resource_slice("a"), claim("p"), claim("q")).reserve(user("p"), "a")
    berth.queue.pop()
    assert NO_FIT in berth.add(user("q")).drain()["q"]
    placement.release()
    assert berth.drain() == {"q": "a"}


def test_another_schedulers_allocation_supersedes_an_assumed_one(berth):
    berth.add(resource_slice("a"), resource_slice("b"), claim("p"), claim("q")).reserve(user("p"), "a")
    berth.queue.pop()
    assert NO_FIT in berth.add(user("q", nodeSelector={"rack": "r1"})).drain()["q"]
    assert berth.add(allocated(claim("p"), "b", "d0", node="b")).drain() == {"q": "a"}


def test_a_node_that_changes_after_reserve_is_judged_by_the_allocation(berth):
    berth.add(resource_slice("far", nodeSelector=labelled("rack", "r1")), claim("p"))
    placement = berth.reserve(user("p"), "a")
    berth.add({"node": "a", "labels": {"rack": "r1", "other": "x"}})
    assert placement.recheck() is None
    berth.add({"node": "a"})
    assert "resourceclaim not available on the node" in placement.recheck()


@pytest.mark.parametrize(("reserved_for", "freed"), [([], True), (["default/p"], True), (["other"], False)])
def test_post_filter_frees_a_claim_that_nobody_else_has_reserved(berth, reserved_for, freed):
    berth.add(allocated(claim("p"), "x", "d0", node="gone", reserved_for=reserved_for), user("p"))
    (refusal,) = berth.step()
    assert (
        "deallocation of ResourceClaim completed" if freed else "still not schedulable"
    ) in refusal.message
    assert [write.body["status"]["allocation"] for write in berth.last_decision.writes] == [None] * freed


def test_post_filter_leaves_a_claim_that_a_pod_in_flight_counts_on(berth):
    berth.add(allocated(claim("c"), "b", "d0", node="b")).reserve(user("first", "c"), "b")
    assert "still not schedulable" in berth.outcome(user("p", "c", nodeSelector={"rack": "r1"}))


def test_a_verdict_follows_a_taint_that_moves_between_network_attached_devices(berth):
    def taint(name):
        spec = {"deviceSelector": {"device": name}, "taint": TAINT}
        return {**device_class("rule"), "kind": "DeviceTaintRule", "spec": spec}

    berth.add(resource_slice("far", 2, allNodes=True), taint("d0"), claim("p")).outcome(user("p"))
    assert berth.add(allocated(claim("theirs"), "far", "d0")).outcome(user("p")) == ["a", "b"]
    assert NO_FIT in berth.add(taint("d1")).outcome(user("p"))
    assert berth.add(allocated(claim("theirs"), "far", "d1")).outcome(user("p")) == ["a", "b"]


def test_a_negative_timeout_is_refused():
    with pytest.raises(ConfigError, match="filterTimeout"):
        Offline(with_args(filterTimeout="-1s"))


def test_a_config_entry_is_written_once_however_many_requests_it_covers():
    entry = {"requests": ["x", "y"], "opaque": {"driver": "gpu.example.com", "parameters": {}}}
    berth = Offline().add({"node": "a"}, device_class(), resource_slice("a", 2))
    berth.add(claim("p", request("x"), request("y"), config=[entry])).reserve(user("p"), "a")
    assert berth.assumed("p")["devices"]["config"] == [{"source": "FromClaim", **entry}]
