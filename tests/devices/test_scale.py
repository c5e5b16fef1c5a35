"""The work for a pod does not grow with the nodes, the kinds of claim or the waiting pods."""

import pytest

from scheduler.plugins.devices import allocator, cel, filter_cache, node_groups, pod_claims, selectors
from tests.devices.manifests import (
    DRIVER,
    allocated,
    claim,
    device,
    device_class,
    request,
    resource_slice,
    share,
    shared,
    user,
)
from tests.devices.offline import Offline


def calls_of(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or real(*args))
    return calls


def cluster(nodes):
    """Two models of node. As in a real cluster, every device has a UUID."""
    berth = Offline().add(device_class("gpu", f"device.driver == '{DRIVER}'"))
    for n in range(nodes):
        devices = [device(f"d{d}", uuid=f"{n}-{d}", memory=1000 + n % 2) for d in range(8)]
        berth.add({"node": f"n{n}"}, resource_slice(f"n{n}", devices))
    return berth


def needing(memory, name="r"):
    return request(name, f"device.attributes['{DRIVER}'].memory >= {memory}")


def steps_for_each_pod(kinds, nodes, pods=60):
    berth, spent = cluster(nodes), 0
    berth.add(claim("first", needing(0))).outcome(user("first"))  # It looks at every node.
    for n in range(pods):
        assert berth.add(claim(f"p{n}", needing(n % kinds)), user(f"p{n}")).drain()[f"p{n}"].startswith("n")
        spent += berth.spent
    return spent / pods


def test_ten_times_the_nodes_take_less_than_twice_the_steps():
    assert steps_for_each_pod(60, 200) < 2 * steps_for_each_pod(60, 20)


def test_kinds_of_claim_share_a_selectors_results_and_nodes_share_a_search(monkeypatch):
    evaluations = calls_of(monkeypatch, cel, "_evaluate")
    searches = calls_of(monkeypatch, filter_cache.FilterCache, "_search")
    berth = cluster(40)
    for n in range(30):
        assert len(berth.add(claim(f"p{n}", needing(1001, f"r{n}"))).outcome(user(f"p{n}"))) == 20
    assert (len(evaluations), len(searches)) == (1 + 2, 2 * 30)


@pytest.mark.parametrize("also", ["true", f"device.attributes['{DRIVER}'].uuid != '0-0'"])
def test_shares_in_many_sizes_need_no_search_and_a_few_hundred_steps(monkeypatch, also):
    searches = calls_of(monkeypatch, filter_cache.FilterCache, "_search")
    berth = Offline().add(resource_slice("far", driver="nic.example.com", allNodes=True))
    berth.add(device_class("gpu", f"device.driver == '{DRIVER}'", also))
    for n in range(60):
        cards = [shared(f"d{d}", memory="100Gi") | device(f"d{d}", uuid=f"{n}-{d}") for d in range(8)]
        berth.add({"node": f"n{n}"}, resource_slice(f"n{n}", cards))
    for n in range(40):
        assert berth.add(share(f"p{n}", memory=f"{n + 1}Gi"), user(f"p{n}")).drain()[f"p{n}"].startswith("n")
        assert n == 0 or berth.spent < 500
    assert searches == []


def test_a_selector_that_reads_the_uuid_tells_nodes_apart():
    berth = cluster(6).add(claim("any", needing(0)))
    berth.add(claim("p", request("r", f"device.attributes['{DRIVER}'].uuid == '4-7'")))
    assert (len(berth.outcome(user("any"))), berth.outcome(user("p"))) == (6, ["n4"])


@pytest.mark.parametrize("network", [False, True])
def test_a_decision_looks_only_at_the_nodes_that_have_changed(monkeypatch, network):
    searches = calls_of(monkeypatch, filter_cache.FilterCache, "_search")
    looks = calls_of(monkeypatch, node_groups.NodeGroups, "_group")
    berth, names = Offline().add(device_class()), [f"n{number}" for number in range(40)]
    for name in names:
        berth.add({"node": name}, resource_slice(name, 2))
    if network:
        berth.add(resource_slice("far", 40, allNodes=True))
    for name in names:
        berth.add(claim(name), user(name))
    assert set(berth.drain().values()) <= set(names)
    assert len(searches) <= (8 if network else 3)  # One for each number of free devices that matters.
    assert len(looks) <= 2 * len(names)


def test_one_request_looks_at_no_more_devices_than_it_takes(monkeypatch):
    looks = calls_of(monkeypatch, allocator.Alternative, "selects")
    berth = Offline().add(device_class(), {"node": "a"}, resource_slice("a", 128), claim("p"))
    assert berth.outcome(user("p")) == ["a"]
    assert len(looks) == 2  # In Filter and in Reserve.


def test_another_pods_claim_costs_the_waiting_pods_nothing(monkeypatch):
    berth = cluster(1)
    for n in range(20):
        berth.add(claim(f"p{n}", needing(5000)), user(f"p{n}"))
    assert len(berth.drain()) == 20
    hints = berth.frameworks["berth"].plugins["DynamicResources"].hints()
    assert all(hint.resource.kind != "ResourceClaim" for hint in hints)
    looks = calls_of(monkeypatch, pod_claims, "claim_names")
    berth.add(claim("other"), allocated(claim("other"), "n0", "d0")).clock.advance(11)
    assert (berth.drain(), looks) == ({}, [])
    assert berth.add(claim("p7")).drain() == {"p7": "n0"}


def test_large_claims_do_not_stay_in_memory(monkeypatch):
    for module, name in (
        (selectors, "_PROGRAM_BYTES"),
        (selectors, "_RESULT_BYTES"),
        (filter_cache, "_RESULT_BYTES"),
    ):
        monkeypatch.setattr(module, name, 100_000)
    berth = cluster(1)
    for n in range(60):
        berth.add(claim(f"p{n}", request("r", f"{n} >= 0 // {'long' * 2500}")))
    for n in range(60):
        assert berth.outcome(user(f"p{n}")) == ["n0"]
    cache = berth.frameworks["berth"].plugins["DynamicResources"]._filter_cache
    assert all(
        0 < len(each._entries) <= 10
        for each in (cache._results, cache._selectors._results, cache._selectors._programs)
    )


def test_groups_that_no_node_is_in_any_more_are_dropped(monkeypatch):
    monkeypatch.setattr(node_groups, "_SMALL_BYTES", 0)
    berth = cluster(2).add(claim("p", needing(1001)))
    for memory in range(980, 1020):
        berth.add(resource_slice("n0", [device("d", memory=memory)]))
        assert berth.outcome(user("p")) == (["n0", "n1"] if memory >= 1001 else ["n1"])
    ((groups, _),) = (
        berth.frameworks["berth"].plugins["DynamicResources"]._filter_cache._groups._entries.values()
    )
    assert len(groups) < 10
