"""The search for devices keeps to the decision's budget. These tests count steps, and time nothing."""

import itertools

import pytest

from scheduler.framework.budget import STEPS, Budget
from scheduler.plugins.devices import cel
from tests.devices.manifests import (
    DRIVER,
    allocated,
    claim,
    device,
    device_class,
    gang,
    request,
    resource_slice,
    user,
)
from tests.devices.offline import Offline, with_args

TIMED_OUT = "timed out trying to allocate devices"
RAN_OUT = "The search ran out of its budget"


def hard_claim(name):
    matching = [{"matchAttribute": f"{DRIVER}/serial", "requests": ["pair"]}]
    return claim(name, request("many", count=10), request("pair", count=2), constraints=matching)


def with_hard_nodes(timeout, count=10):
    """Unlike nodes, on which a search would try every 10 of 40 devices, and find no two that match."""
    berth = Offline(with_args(filterTimeout=timeout)).add(device_class(), hard_claim("p"))
    for node in range(count):
        devices = [device(f"d{n}", serial=100 * node + n) for n in range(40)]
        berth.add({"node": f"n{node}"}, resource_slice(f"n{node}", devices))
    return berth


def easy_node(count=12):
    return {"node": "easy"}, resource_slice("easy", [device(f"d{n}", serial=0) for n in range(count)])


def attempts(berth, name):
    """The outcome of each attempt until the pod is no longer retried."""
    outcomes = []
    while outcome := berth.drain().get(name):
        assert berth.spent <= STEPS + 100_000 and len(outcomes) < 30
        outcomes.append(outcome)
        berth.clock.advance(11)
    return outcomes


@pytest.mark.parametrize(("timeout", "most"), [("0s", STEPS), ("1h", STEPS), ("10ms", 200_000)])
def test_hard_nodes_do_not_hold_up_an_attempt(timeout, most):
    berth = with_hard_nodes(timeout)
    assert f"10 {TIMED_OUT}" in berth.outcome(user("p"))
    assert 100_000 < berth.spent < most


def test_hard_nodes_do_not_hide_an_easy_one():
    assert with_hard_nodes("1h").add(*easy_node()).outcome(user("p")) == ["easy"]


def test_hard_nodes_do_not_use_up_a_gangs_budget():
    berth = with_hard_nodes("1h").add(*easy_node(48), *gang(4), *(hard_claim(f"m{n}") for n in range(4)))
    assert berth.drain() == {f"m{n}": "easy" for n in range(4)}


def test_a_pod_is_no_longer_retried_once_every_node_has_timed_out():
    *unfinished, last = attempts(with_hard_nodes("1h", 2).add(user("p")), "p")
    assert unfinished and all(RAN_OUT in each for each in unfinished)
    assert f"2 {TIMED_OUT}" in last and RAN_OUT not in last


def test_the_filters_of_one_decision_share_its_budget():
    berth = with_hard_nodes("1h")
    cycle = berth.attempt(user("p"))
    for _ in range(4):
        assert not cycle.feasible()
    assert STEPS <= berth.spent < STEPS + 2000


def test_an_attempt_that_runs_out_of_steps_is_taken_up_again_after_a_backoff(slow_selectors):
    wanted = request("r", f"device.attributes['{DRIVER}'].serial >= 0", count=2)
    berth = Offline().add(device_class(), claim("p", wanted))
    for n in range(12):
        devices = [device(name, serial=n) for name in ("ab" if n == 11 else "a")]
        berth.add({"node": f"n{n}"}, resource_slice(f"n{n}", devices))
    message = berth.add(user("p")).drain()["p"]
    assert TIMED_OUT in message and RAN_OUT in message and berth.step() == []
    berth.clock.advance(11)
    assert attempts(berth, "p")[-1] == "n11"
    assert len(slow_selectors) == 12


@pytest.fixture
def slow_selectors(monkeypatch):
    """Each evaluation takes 100,000 steps, and is listed here."""
    evaluated = []
    monkeypatch.setattr(cel, "compiled", lambda _: lambda each: (evaluated.append(each) or True, 100_000))
    return evaluated


@pytest.mark.parametrize("network", [False, True])
def test_many_slow_selectors_do_not_hold_up_an_attempt(slow_selectors, network):
    requests = [request(f"r{n}", *(f"slow({n}, {m})" for m in range(32))) for n in range(2)]
    berth = Offline().add(device_class(), {"node": "a"}, claim("p", *requests))
    berth.add(resource_slice("a", 4, **({"allNodes": True} if network else {})))
    for name in ("d0", "d1"):
        slow_selectors.clear()
        assert TIMED_OUT in berth.outcome(user("p"))
        assert 0 < len(slow_selectors) <= 6
        berth.add(allocated(claim(name), "a", name))
    assert attempts(berth.add(user("p")), "p")[-1] == "a"


def test_a_search_that_a_slow_machine_stopped_is_not_remembered_as_a_timeout(monkeypatch):
    berth = Offline(with_args(filterTimeout="1ms"))
    berth.add(device_class(), claim("p"), {"node": "a"}, resource_slice("a"))
    with monkeypatch.context() as starved:
        starved.setattr(berth.clock, "now", itertools.count(berth.clock.now()).__next__)
        for name in "bc":
            assert TIMED_OUT in berth.outcome(user("p"))
            berth.add({"node": name}, resource_slice(name))
    assert berth.outcome(user("p")) == ["a", "b", "c"]


def test_equal_input_takes_equal_steps_whatever_the_process_did_before():
    def spent():
        berth = Offline().add(device_class("gpu", "device.driver != 'seen only here'"), claim("p"))
        assert berth.add(*easy_node()).outcome(user("p")) == ["easy"]
        return berth.spent

    assert spent() == spent()


def with_gang(size, nodes):
    berth = Offline().add(device_class())
    for n in range(nodes):
        berth.add({"node": f"n{n}"}, resource_slice(f"n{n}", 8))
    return berth.add(*gang(size))


def test_a_large_gang_is_placed_at_its_first_attempt():
    berth = with_gang(400, 50)
    assert len({(each.node.name, *berth.devices_of(each.pod.name)) for each in berth.step()}) == 400
    assert berth.spent < 400 * 2000


def test_a_pod_that_a_paused_gangs_trial_kept_out_is_retried(monkeypatch):
    berth = with_gang(3, 0).add({"node": "a"}, resource_slice("a", 2), claim("p", request(count=2)))
    with monkeypatch.context() as slow:
        slow.setattr(Budget, "should_pause", True)
        berth.scheduler.step()
        assert berth.assumed("m0")
        berth.add(user("p", priority=10))
        (refusal,) = berth.schedule(berth.cache.pods.get("p", "default"))
    assert "cannot allocate all claims" in refusal.message
    assert len(berth.step()) == 3 and berth.assumed("m0") is None
    berth.clock.advance(11)
    assert berth.drain()["p"] == "a"
