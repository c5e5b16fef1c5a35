import pytest

from tests.gangs.support import Offline, gang, group, members, on, quota, with_args
from tests.harness.objects import node, pod


def pods(namespace, count, *, cpu=1, **fields):
    return [
        pod(f"{namespace}-{n}", namespace=namespace, requests={"cpu": cpu}, **fields) for n in range(count)
    ]


def test_max_holds_until_a_pod_goes_or_it_is_raised():
    world = Offline(node("a", cpu=8), quota("red", maximum={"cpu": 2}), *pods("red", 4))
    assert len(world.nodes()) == 2
    assert {(r.reason, r.message.split(". ")[0]) for r in world.refusals.values()} == {
        ("QuotaExceeded", '0/1 nodes are available: ElasticQuota "red/q" would be exceeded (max: cpu 2)')
    }
    world.delete("red-0", namespace="red")
    assert len(world.refusals) == 1
    world.apply(quota("red", maximum={"cpu": 3}))
    assert not world.refusals


def test_other_schedulers_pods_count_and_priority_does_not_lift_max():
    foreign = pod("foreign", namespace="red", requests={"cpu": 2}, nodeName="a", schedulerName="other")
    world = Offline(node("a"), quota("red", maximum={"cpu": 2}), foreign, *pods("red", 1, priority=9))
    assert world.refusals["red-0"].reason == "QuotaExceeded"
    assert not world.victims


def test_an_unreadable_quota_admits_nobody():
    world = Offline(node("a"), quota("red", maximum={"cpu": "lots"}), *pods("red", 1))
    assert "is not valid" in world.refusals["red-0"].message


@pytest.mark.parametrize("cpu", [8, 1])
def test_a_gang_over_max_is_refused_whole_for_its_quota_whether_or_not_there_is_room(cpu):
    world = Offline(
        node("a", cpu=cpu), quota("red", maximum={"cpu": 2}), *gang("g", [1, 1, 1], namespace="red")
    )
    assert world.nodes() == []
    assert [refusal.reason for refusal in world.refusals.values()] == ["QuotaExceeded"] * 3
    world.apply(node("a", cpu=8), quota("red", maximum={"cpu": 3}))
    assert len(world.nodes()) == 3


def test_min_resources_counts_against_max():
    driver = [group("g", 1, namespace="red", minResources={"cpu": "3"}), *members("g", [1], namespace="red")]
    assert (
        Offline(node("a"), quota("red", maximum={"cpu": 2}), *driver).refusals["g-0"].reason
        == "QuotaExceeded"
    )


def shared(*manifests, config=None):
    return Offline(node("a"), quota("red", {"cpu": 2}), quota("blue", {"cpu": 2}), *manifests, config=config)


def test_only_what_is_borrowed_is_reclaimed_and_the_nomination_lasts():
    world = shared(*pods("red", 4, nodeName="a"), *pods("blue", 3))
    assert len(world.victims) == 2
    world.apply(node("too-small", cpu="1m"), pod("red-9", namespace="red", requests={"cpu": 1}))
    for victim in sorted(world.victims):
        world.delete(victim, namespace="red")
    assert (len(world.victims), len(world.nodes("blue")), len(world.nodes("red"))) == (2, 2, 2)


@pytest.mark.parametrize(
    "residents",
    [
        pods("free", 4, nodeName="a"),
        [*pods("red", 2, nodeName="a"), *pods("free", 2, nodeName="a")],
        pods("red", 4, nodeName="a", priority=1),
    ],
    ids=["no quota", "within its min", "higher priority"],
)
def test_nothing_is_reclaimed_from(residents):
    assert not shared(*residents, *pods("blue", 1)).victims


def test_a_pod_that_would_borrow_or_may_not_preempt_reclaims_nothing():
    assert not shared(*pods("red", 4, nodeName="a"), *pods("blue", 1, cpu=3)).victims
    assert not shared(*pods("red", 4, nodeName="a"), *pods("blue", 1, preemptionPolicy="Never")).victims


def test_protected_namespaces_are_not_reclaimed_from():
    config = with_args("DefaultPreemption", protectedNamespaces=["red"])
    assert not shared(*pods("red", 4, nodeName="a"), *pods("blue", 1), config=config).victims


def test_no_priority_lets_a_borrower_take_another_namespaces_minimum():
    residents = [*pods("red", 2, nodeName="a", priority=9), *pods("blue", 2, nodeName="a")]
    assert not shared(*residents, pod("more", namespace="red", requests={"cpu": 1}, priority=9)).victims


def test_a_gang_reclaims_whole_and_a_borrowing_gang_is_evicted_whole():
    world = shared(*on("aaaa", gang("old", [1] * 4, namespace="red")), *gang("g", [1, 1], namespace="blue"))
    assert world.victims == {f"old-{n}" for n in range(4)}
    assert not shared(*pods("red", 4, nodeName="a"), *gang("g", [1, 1, 1], namespace="blue")).victims


def test_a_gang_that_would_itself_borrow_reclaims_nothing():
    world = Offline(
        node("n"),
        *(quota(namespace, {"cpu": 2}) for namespace in "ab"),
        *on("nn", gang("theirs", [2, 2], namespace="b")),
        *gang("ours", [2, 2], namespace="a"),
    )
    assert not world.victims


@pytest.mark.parametrize(("their_min", "victims"), [(10, 20), (11, 0)])
def test_a_large_gang_reclaims_no_more_than_is_borrowed(their_min, victims):
    names = [f"n{n}" for n in range(30)]
    world = Offline(
        *(node(name, cpu=1) for name in names),
        quota("a", {"cpu": 20}),
        quota("b", {"cpu": their_min}),
        *on(names, pods("b", 30)),
        *gang("g", [1] * 20, namespace="a"),
    )
    assert len(world.victims) == victims


@pytest.mark.parametrize("preemptor", [{"priority": 9}, {"namespace": "blue"}], ids=["priority", "reclaim"])
def test_a_pod_that_lacks_cpu_spares_guaranteed_gpus(preemptor):
    gpus = {"nvidia.com/gpu": 8}
    world = Offline(
        node("a", cpu=8, extra=gpus),
        quota("red", {"cpu": 4, **gpus}),
        quota("blue", {"cpu": 4}),
        pod("plain", namespace="red", requests={"cpu": 4}, nodeName="a"),
        pod("train", namespace="red", requests={"cpu": 4, **gpus}, nodeName="a"),
        pod("p", requests={"cpu": 4}, **preemptor),
    )
    assert world.victims == {"plain"}


def test_a_first_quota_wakes_a_pod_that_reserved_room_keeps_out():
    resident = pod("x", requests={"cpu": 2}, nodeName="a")
    world = Offline(node("a", cpu=2), node("b", cpu=2), resident, *gang("g", [2, 2]))
    world.wait(61)
    world.apply(pod("p", namespace="blue", requests={"cpu": 2}))
    assert not world.nodes("p")
    world.apply(quota("blue", {"cpu": 2}))
    assert world.nodes("p") == ["b"]


def test_reclaim_clears_one_node_after_another_so_that_a_large_pod_still_fits():
    borrowed = [
        pod(f"{n}{each}", namespace="red", requests={"cpu": 1}, nodeName=n) for n in "abcd" for each in "0123"
    ]
    world = Offline(*map(node, "abcd"), quota("red", {"cpu": 8}), quota("blue", {"cpu": 8}), *borrowed)
    for name, cpu in (("p0", 1), ("p1", 1), ("p2", 1), ("p3", 1), ("large", 4)):
        world.apply(pod(name, namespace="blue", requests={"cpu": cpu}))
        world.delete(*world.victims, namespace="red")
    assert len(set(world.nodes("p"))) == len(world.nodes("large")) == 1
