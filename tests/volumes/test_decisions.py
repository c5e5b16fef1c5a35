"""Assumptions, trials and configuration, with no cluster."""

import pytest

from scheduler.config import ConfigError
from scheduler.core.decisions import Placement
from scheduler.plugins.volumes import PLUGINS
from scheduler.plugins.volumes.assume_cache import AssumeCache
from scheduler.runtime.cycle import SchedulingCycle
from tests.core.offline import OfflineCluster
from tests.harness.objects import node
from tests.parity.dice import HOSTNAME
from tests.parity.world import merged
from tests.volumes.manifests import (
    DRIVER,
    attachment,
    bound_pair,
    capacity,
    claim,
    csi_driver,
    csi_node,
    pod,
    reference,
    storage_class,
    volume,
    within,
)

NO_VOLUME = "didn't find available persistent volumes to bind"


class World(OfflineCluster):
    def __init__(self, *manifests, profiles=({},)):
        super().__init__({"profiles": list(profiles)})
        self.add(node("a"), node("b"), storage_class(), *manifests)

    def add(self, *manifests):
        for manifest in manifests:
            self.apply(manifest)

    def decide_on(self, manifest):
        self.apply(manifest)
        (decision,) = self.step()
        return decision

    def assume(self, manifest):
        """Reserve has run, and the binding is still to come."""
        self.binds = False
        placement = self.decide_on(manifest)
        self.binds = True
        assert isinstance(placement, Placement)
        return placement

    def retried(self):
        self.clock.advance(11)
        return [(each.pod.name, isinstance(each, Placement)) for each in self.step()]

    def volumes_of(self, name):
        assume_cache = self.scheduler.shared.find(AssumeCache)
        return [each.name for each in assume_cache.prebound(assume_cache.stores.claims.get(name, "default"))]


def test_a_volume_goes_to_one_claim_whatever_the_profile():
    world = World(volume("v", on="a"), claim("x"), claim("y"), profiles=[{"schedulerName": n} for n in "pq"])
    assert world.decide_on(pod("first", "x", schedulerName="p")).node.name == "a"
    assert NO_VOLUME in world.decide_on(pod("second", "y", schedulerName="q")).message


def test_a_pods_claims_take_the_smallest_volumes_that_are_left():
    sizes = {"one": "1Gi", "two": "2Gi", "three": "3Gi", "nine": "9Gi"}
    world = World(
        *(volume(name, size) for name, size in sizes.items()), claim("x", "2Gi"), claim("y"), claim("z")
    )
    world.decide_on(pod("p", "x", "y", "z"))
    assert [world.volumes_of(name) for name in "yzx"] == [["one"], ["two"], ["three"]]


def test_a_claim_that_is_mounted_twice_needs_one_volume():
    assert World(volume("v", on="b"), claim("x")).evaluate(pod("p", "x", "x")).feasible == ["b"]


def test_a_volume_from_a_manifest_is_available():
    assert World(volume("v", on="b", phase=None), claim("x")).evaluate(pod("p", "x")).feasible == ["b"]


def test_a_volume_that_names_its_node_by_field_is_honoured():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
    world = World(*bound_pair("x", nodeAffinity={"required": {"nodeSelectorTerms": [term]}}))
    assert world.evaluate(pod("p", "x")).feasible == ["b"]


@pytest.mark.parametrize("static", [True, False])
def test_pods_that_share_a_claim_share_its_assumption_until_the_last_lets_go(static):
    volumes = [volume(name, on=name, storageClassName="fast") for name in "ab" if static]
    world = World(storage_class("fast", DRIVER), claim("x", storageClassName="fast"), *volumes)
    first, second = world.assume(pod("first", "x")), world.assume(pod("second", "x"))
    assert second.node.name == first.node.name
    first.release()
    assert world.evaluate(pod("third", "x")).feasible == [first.node.name]
    second.release()
    assert world.evaluate(pod("third", "x")).feasible == ["a", "b"]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_released_volume_wakes_the_pod_that_it_kept_out(deleted):
    world = World(volume("v", on="a"), claim("x"), claim("y"))
    first = world.assume(pod("first", "x"))
    assert NO_VOLUME in world.decide_on(pod("second", "y")).message
    if deleted:  # The binder calls the pod off only some time after the event.
        world.delete(pod("first"))
        assert world.retried() == [("second", False)]
    first.release()
    assert world.retried() == [("second", True)]


def test_reserving_in_a_trial_wakes_nobody_and_leaves_nothing():
    world = World(volume("v", on="a"), claim("x"), claim("huge", "9Gi"))
    world.decide_on(pod("parked", "huge"))
    world.add(pod("member", "x"))
    profile, member = world.frameworks["berth"], world.queue.pop().pod
    attempt, binding = SchedulingCycle(profile, member), profile.plugins["VolumeBinding"]
    (chosen,) = attempt.feasible()
    with world.cache.trial() as trial:
        trial.add(member, chosen.name)
        binding.reserve(attempt.state, member, chosen)
        assert world.volumes_of("x") == ["v"]
        binding.unreserve(attempt.state, member, chosen)
    assert world.volumes_of("x") == []
    assert world.retried() == []


def test_an_assumption_outlasts_an_unrelated_update_but_not_another_claims_binding():
    world = World(volume("v", on="a"), claim("x"), claim("y"))
    world.assume(pod("first", "x"))
    world.add(volume("v", on="a", metadata={"labels": {"new": "label"}}))
    assert world.evaluate(pod("second", "y")).feasible == []
    world.add(volume("v", on="a", claimRef=reference("y")))
    assert (world.volumes_of("x"), world.volumes_of("y")) == ([], ["v"])


def test_a_written_volume_stays_taken_until_the_watch_catches_up():
    first_version = volume("v", on="a", metadata={"resourceVersion": "1"})
    world = World(first_version, claim("x"), claim("y"))
    placement, assume_cache = world.assume(pod("first", "x")), world.scheduler.shared.find(AssumeCache)
    assume_cache.mark_written(assume_cache.stores.volumes.get("v"))
    placement.release()
    assert NO_VOLUME in world.decide_on(pod("second", "y")).message
    # A relist shows the claimRef written and removed again.
    world.add(merged(first_version, {"metadata": {"resourceVersion": "3"}}))
    assert world.retried() == [("second", True)]


def test_a_reserved_pod_is_checked_again_against_its_own_volume():
    world = World(volume("v", nodeAffinity=within("rack", "k")), claim("x"), node("a", labels={"rack": "k"}))
    placement = world.assume(pod("p", "x"))
    world.add(node("a", labels={"rack": "k", "more": "labels"}))
    assert placement.recheck() is None
    world.add(node("a"))
    assert NO_VOLUME in placement.recheck()


def test_capacities_are_not_added_up_and_follow_their_nodes():
    on_a = {"nodeTopology": {"matchLabels": {"rack": "k"}}, "capacity": "2Gi"}
    world = World(storage_class("fast", DRIVER), csi_driver(), *(capacity(n, "fast", **on_a) for n in "12"))
    world.add(claim("small", "2Gi", storageClassName="fast"), claim("large", "3Gi", storageClassName="fast"))
    assert world.evaluate(pod("p", "small")).feasible == []
    world.add(node("a", labels={"rack": "k"}))
    assert world.evaluate(pod("p", "small")).feasible == ["a"]
    assert "2 node(s) did not have enough free storage" in world.evaluate(pod("p", "large")).message


def test_many_volumes_can_come_and_go():
    world = World(claim("x", selector={"matchLabels": {"wanted": "yes"}}), volume("stays", "1Mi"))
    for number in range(60):
        name = f"n{number}"
        manifest = volume(name, on=name, metadata={"labels": {"wanted": "yes"}})
        world.add(node(name), manifest)
        assert world.evaluate(pod("p", "x")).feasible == [name]
        world.delete(manifest)


@pytest.mark.parametrize(
    ("surroundings", "held", "wanted"),
    [
        (bound_pair("x", modes=["ReadWriteOncePod"]), "x", "x"),
        (
            [],
            {"gcePersistentDisk": {"pdName": "d"}},
            {"gcePersistentDisk": {"pdName": "d", "readOnly": True}},
        ),
        ([*bound_pair("x"), *bound_pair("y"), csi_node("a", {DRIVER: 1})], "x", "y"),
    ],
    ids=["ReadWriteOncePod", "disk", "limit"],
)
def test_preemption_evicts_the_holder_and_nobody_else(surroundings, held, wanted):
    world = World(*surroundings, pod("holder", held, nodeName="a"), pod("bystander", nodeName="a"))
    preemptor = pod("urgent", wanted, priority=9, nodeSelector={HOSTNAME: "a"})
    assert [victim.name for victim in world.decide_on(preemptor).victims] == ["holder"]
    world.delete(pod("holder"))
    assert world.retried() == [("urgent", True)]


def test_an_attachment_holds_its_slot_after_its_pod_has_gone():
    lingering = attachment("lingering", "a", "x")
    world = World(*bound_pair("x"), *bound_pair("y", on="a"), csi_node("a", {DRIVER: 1}), lingering)
    assert "exceed max volume count" in world.decide_on(pod("p", "y")).message
    world.delete(lingering)
    assert world.retried() == [("p", True)]


def test_pods_without_volumes_start_no_bookkeeping():
    world = World(volume("v"), claim("x"))
    world.decide_on(pod("plain"))
    kinds = world.cache._placements._aggregates
    assert [kind for kind in kinds if "volumes" in kind.__module__] == []


def test_upstreams_extension_points_can_be_named_and_filters_work_without_prefilter():
    binding = {"enabled": [{"name": "VolumeBinding"}]}
    disabled = [{"name": plugin.__name__} for plugin, _ in PLUGINS]
    plugins = {"preScore": binding, "score": binding, "preFilter": {"disabled": disabled}}
    world = World(*bound_pair("x", on="b"), profiles=[{"plugins": plugins}])
    assert world.evaluate(pod("p", "x")).feasible == ["b"]
    assert world.evaluate(pod("plain")).feasible == ["a", "b"]
    assert '2 looking up PVC default/y: persistentvolumeclaim "y"' in world.evaluate(pod("p", "y")).message


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"bindTimeoutSeconds": -1}, "bindTimeoutSeconds"),
        ({"shape": [{"utilization": 0, "score": 11}]}, "shape"),
        ({"shape": [{"utilization": 50}, {"utilization": 50}]}, "must rise"),
    ],
)
def test_bad_args_are_named(args, cause):
    with pytest.raises(ConfigError, match=cause):
        World(profiles=[{"pluginConfig": [{"name": "VolumeBinding", "args": args}]}])


def test_a_gang_that_lacks_a_volume_holds_none_and_is_placed_when_it_comes():
    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "db", "namespace": "default"},
        "spec": {"minMember": 2},
    }
    members = [pod(name, name, labels={"scheduling.x-k8s.io/pod-group": "db"}) for name in "xy"]
    world = World(group, volume("one", on="a"), claim("x"), claim("y"), *members)
    assert sorted(world.retried()) == [("x", False), ("y", False)]
    assert world.volumes_of("x") + world.volumes_of("y") == []
    assert world.retried() == []
    world.add(volume("two", on="b"))
    assert sorted(world.retried()) == [("x", True), ("y", True)]
    assert sorted(world.volumes_of("x") + world.volumes_of("y")) == ["one", "two"]
