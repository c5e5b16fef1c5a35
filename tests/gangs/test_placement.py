import pytest

from scheduler.framework import Plugin, Status
from scheduler.loading import registry_with
from tests.devices.manifests import claim, device_class, resource_slice, user
from tests.gangs.support import LABEL, VOLCANO, Offline, gang, group, members, on
from tests.harness.objects import node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def racks(**cpus_by_rack):
    return [
        node(f"{rack}{n}", cpu=cpu, labels={"rack": rack})
        for rack, cpus in cpus_by_rack.items()
        for n, cpu in enumerate(cpus)
    ]


def test_a_gang_without_room_holds_nothing_and_every_member_is_unschedulable():
    world = Offline(node("a"), *gang("g", [2, 2, 2]))
    assert world.nodes() == []
    assert not world.cache.assumed and not world.cache.nominations
    assert {(r.reason, r.message) for r in world.refusals.values()} == {
        (
            "Unschedulable",
            '0/1 nodes are available: 1 Insufficient cpu. PodGroup "default/g" needs 3 more pod(s) '
            "placed together, and has room for 2. It has no expected start, as the nodes could not take it "
            "even if they were empty.",
        )
    }
    assert len(world.refusals) == 3
    world.apply(node("b"))
    assert len(world.nodes()) == 3


def test_members_beyond_the_minimum_are_placed_one_by_one():
    world = Offline(node("a", cpu=3), *gang("g", [1] * 5, 2))
    assert len(world.nodes()) == 3
    assert all("PodGroup" not in refusal.message for refusal in world.refusals.values())
    assert len(world.refusals) == 2


def test_the_minimum_is_met_with_the_members_that_fit():
    world = Offline(node("a", cpu=4), *gang("g", [4, 9, 1, 1, 1], 3))
    assert set(world.refusals) == {"g-0", "g-1"}


@pytest.mark.parametrize(
    ("sizes", "cpus"), [([6, 6], [3, 3, 2, 2, 2]), ([5, 7], [4, 3, 3, 2]), ([10, 10], [5, 4, 4, 3, 2, 2])]
)
def test_unlike_members_are_packed_where_scores_alone_would_strand_one(sizes, cpus):
    world = Offline(*(node(f"n{n}", cpu=cpu) for n, cpu in enumerate(sizes)), *gang("g", cpus))
    assert len(world.nodes()) == len(cpus)


def test_a_member_that_can_go_anywhere_leaves_the_one_node_that_another_needs():
    header, free, picky = gang("g", [2, 2])
    picky["spec"]["nodeSelector"] = {"gpu": "yes"}
    world = Offline(node("gpu", cpu=3, labels={"gpu": "yes"}), node("plain", cpu=2), header, free, picky)
    assert world.nodes() == ["plain", "gpu"]


def test_a_member_may_need_a_smaller_one_beside_it():
    header, worker, leader = gang("g", [2, 1])
    leader["metadata"]["labels"]["role"] = "leader"
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"role": "leader"}}}
    worker["spec"]["affinity"] = {"podAffinity": {REQUIRED: [term]}}
    assert len(set(Offline(node("a"), node("b"), header, worker, leader).nodes())) == 1


def test_members_see_each_other_in_every_plugin():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {LABEL: "g"}}}
    apart = gang("g", [1, 1, 1], affinity={"podAntiAffinity": {REQUIRED: [term]}})
    world = Offline(node("a"), node("b"), *apart)
    assert world.nodes() == []
    world.apply(node("c"))
    assert sorted(world.nodes()) == ["a", "b", "c"]


def test_an_incomplete_gang_says_how_many_are_missing_and_a_missing_group_is_waited_for():
    first, second, third = members("g", [1, 1, 1])
    world = Offline(node("a"), first)
    assert 'waiting for PodGroup "default/g"' in world.refusals["g-0"].message
    world.apply(group("g", 3))
    assert "is missing 2 of its 3 members" in world.refusals["g-0"].message
    assert world.refusals["g-0"].reason == "PodGroupIncomplete"
    world.apply(second, {**third, "spec": {**third["spec"], "schedulingGates": [{"name": "later"}]}})
    assert world.nodes() == []
    world.apply(third)
    assert len(world.nodes()) == 3


def test_lowering_min_member_lets_a_waiting_gang_in():
    world = Offline(node("a"), *gang("g", [2, 2, 2]))
    world.apply(group("g", 2))
    assert len(world.nodes()) == 2


def test_succeeded_members_count_and_terminating_ones_do_not():
    header, done, leaving, fresh = gang("g", [1, 1, 1], 2)
    on("aa", [done, leaving])
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    world = Offline(node("a"), header, leaving, fresh)
    assert world.refusals["g-2"].reason == "PodGroupIncomplete"
    world.apply({**done, "status": {"phase": "Succeeded"}})
    assert not world.refusals


def test_a_broken_gang_goes_before_older_and_higher_pods():
    world = Offline()
    rival = pod("rival", requests={"cpu": 2}, priority=5, preemptionPolicy="Never")
    header, bound, waiting = on(["a"], gang("g", [2, 2]))
    for manifest in (rival, waiting, node("a"), header, bound):
        world.scheduler.apply(manifest)
    world.scheduler.queue.reorder()
    world.settle()
    assert set(world.refusals) == {"rival"}


def test_min_resources_keeps_a_driver_out_until_its_executors_would_fit():
    world = Offline(
        node("a"), group("g", 1, minResources={"cpu": "6", "limits.cpu": "99"}), *members("g", [1])
    )
    assert world.refusals["g-0"].reason == "Unschedulable"
    assert "minResources: insufficient cpu" in world.refusals["g-0"].message
    world.apply(node("b"))
    assert len(world.nodes()) == 1


def volcano_member(name, task, cpu=1):
    annotations = {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task}
    return pod(name, requests={"cpu": cpu}, metadata={"annotations": annotations})


def test_each_volcano_task_gets_its_minimum():
    header = group("g", 2, api=VOLCANO, minTaskMember={"server": 1, "worker": 1})
    world = Offline(
        node("a", cpu=3), header, volcano_member("w0", "worker", 2), volcano_member("w1", "worker", 2)
    )
    assert world.nodes() == []
    world.apply(volcano_member("s0", "server"))
    assert world.nodes("s0") == ["a"] and len(world.nodes()) == 2


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"networkTopology": {"mode": "hard"}}, "spec.networkTopology"),
        ({"minResources": {"cpu": "lots"}}, "not a quantity"),
    ],
)
def test_a_group_that_cannot_be_judged_keeps_its_pods_pending(spec, cause):
    world = Offline(node("a"), group("g", 1, api=VOLCANO, **spec), volcano_member("w", "worker"))
    assert cause in world.refusals["w"].message


@pytest.mark.parametrize("form", ["required", "preferred"])
def test_the_tightest_domain_that_fits_is_taken(form):
    world = Offline(
        *racks(big=[8, 8], crumbs=[1, 1, 1, 1, 3], snug=[2, 2, 2], small=[4]),
        *gang("g", [2] * 3, **{form: "rack"}),
    )
    assert sorted(world.nodes()) == ["snug0", "snug1", "snug2"]


def test_required_topology_never_spills_and_preferred_does():
    nodes = [*racks(a=[4], b=[4]), node("bare", cpu=64)]
    world = Offline(*nodes, *gang("g", [2] * 3, required="rack"))
    assert world.nodes() == []
    assert 'in one domain of "rack"' in world.refusals["g-0"].message
    assert len(Offline(*nodes, *gang("g", [2] * 3, preferred="rack")).nodes()) == 3


def test_later_members_stay_in_the_domain_of_the_placed_ones():
    world = Offline(*racks(a=[3], b=[64]), *on(["a0"], gang("g", [1] * 4, 2, required="rack")))
    assert world.nodes() == ["a0"] * 3
    assert "outside the pod group's topology domain" in world.refusals["g-3"].message


def test_what_a_trial_reserves_it_releases_and_a_refusal_at_permit_releases_everyone():
    held = []

    class Picky(Plugin):
        def reserve(self, state, pod, node):
            held.append(pod.name)

        def unreserve(self, state, pod, node):
            held.remove(pod.name)
            self.handle.wake()

        def permit(self, state, pod, node):
            return Status.unschedulable("not today") if pod.name == "g-2" else None

    options = {
        "config": {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Picky"}]}}}]},
        "registry": registry_with([Picky]),
    }
    assert Offline(node("a"), *gang("g", [2, 2, 2]), **options).nodes() == [] == held
    world = Offline(node("a"), *gang("g", [1, 1, 1]), **options)
    assert world.nodes() == [] == held
    assert world.refusals["g-0"].message == "not today"
    assert len(Offline(node("a"), *gang("g", [1, 1]), **options).nodes()) == len(held) == 2


def local_volume(name, node_name):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name]}]}
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": "default", "annotations": bound},
            "spec": {"volumeName": name},
            "status": {"phase": "Bound"},
        },
    ]


def mounting(manifest, claim):
    manifest["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return manifest


@pytest.mark.parametrize("required", [None, "rack"])
@pytest.mark.parametrize("home", ["a0", "a1"])
def test_members_that_differ_only_in_their_volumes_are_not_taken_for_alike(home, required):
    header, free, pinned = gang("g", [4, 4], required=required)
    world = Offline(*racks(a=[4, 4]), *local_volume("v", home), header, free, mounting(pinned, "v"))
    assert world.nodes("g-1") == [home]


@pytest.mark.parametrize(("owner", "bound"), [("first-run", 1), ("second-run", 0)])
def test_pods_that_succeeded_before_the_group_was_recreated_count_only_for_their_own_job(owner, bound):
    def of(uid):
        return {"ownerReferences": [{"kind": "Run", "name": "run", "uid": uid, "controller": True}]}

    done = {"phase": "Succeeded", "startTime": "2029-01-01T00:00:00Z"}
    world = Offline(
        node("a"),
        pod("done", labels={LABEL: "g"}, nodeName="a", status=done, metadata=of("first-run")),
        *gang("g", [4, 4], created=1, metadata=of(owner)),
    )
    assert len(world.nodes("g")) == bound


def test_members_that_trickle_into_a_large_refused_gang_share_one_more_trial():
    world = Offline(node("a", cpu=39), *gang("g", [2] * 40, 39))
    for manifest in members("g", [1] * 80)[40:]:
        world.apply(manifest)
    assert max(entry.attempts for entry in world.scheduler.queue) == 1
    world.wait(1)
    assert len(world.nodes("g")) == 39
    waiting = [each.name for each in world.cache.pods if not each.node_name]
    assert {world.refusals[name].reason for name in waiting} == {"Unschedulable"}


def test_a_gang_that_only_arithmetic_rules_out_is_woken_by_a_departure():
    residents = [pod(name, requests={"cpu": 1}, nodeName="a") for name in "xy"]
    world = Offline(node("a", labels={"rack": "1"}), *residents, *gang("g", [1] * 3, required="rack"))
    assert "none has room" in world.refusals["g-0"].message
    world.delete("x")
    assert world.nodes("g") == ["a"] * 3


def test_room_for_one_member_wakes_none_of_many_gangs_and_room_for_all_wakes_the_first():
    nodes = [node(name, labels={"rack": name[0]}) for name in ("a1", "a2", "b1", "b2")]
    residents = [pod(name, requests={"cpu": 4}, nodeName=name) for name in ("a1", "a2", "b1", "b2")]
    gangs = [each for n in range(40) for each in gang(f"g{n:02}", [f"{4000 - n}m"] * 2, required="rack")]
    world = Offline(*nodes, *residents, *gangs)
    world.refusals.clear()
    world.delete("a1", "b1")
    assert not world.refusals
    world.delete("b2")
    assert (sorted(world.nodes("g00")), world.refusals) == (["b1", "b2"], {})


@pytest.mark.parametrize(("overlaps", "bound"), [(False, 0), (True, 1)])
def test_a_lone_finished_pod_of_another_workload_counts_only_if_they_ran_together(overlaps, bound):
    def member(name, owner, **fields):
        reference = {"apiVersion": "x/v1", "kind": "Run", "name": owner, "uid": owner, "controller": True}
        return pod(name, labels={LABEL: "g"}, metadata={"ownerReferences": [reference]}, **fields)

    world = Offline(node("a"), group("g", 2), member("old", "first", nodeName="a"))
    world.apply(*[member("beside", "second", nodeName="a")] * overlaps)
    world.apply(member("old", "first", nodeName="a", status={"phase": "Succeeded"}))
    world.delete("beside")
    world.apply(member("new", "second"))
    assert len(world.nodes("new")) == bound


@pytest.mark.parametrize("name", ["nvidia.com/gpu", "gpu.deviceclass.resource.k8s.io/devices"])
def test_min_resources_may_name_devices_that_members_claim(name):
    devices = (
        device_class(extendedResourceName="nvidia.com/gpu"),
        resource_slice("a", 2),
        claim("p"),
        claim("q"),
    )
    pods = [user(each, labels={LABEL: "g"}) for each in "pq"]
    world = Offline(node("a"), *devices, group("g", 2, minResources={name: "2"}), *pods)
    assert world.nodes() == ["a", "a"] and not world.cache.reservations
