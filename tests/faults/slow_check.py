"""Faults that take real tens of seconds, or many rounds. `make test-slow-faults` runs them."""

import pytest

from scheduler.kube.client import DEFAULT_TIMEOUT
from tests.faults.support import (
    BINDING,
    POD_WATCH,
    SLOW_WRITES,
    add_nodes,
    add_pods,
    assert_fills,
    freeze_and_take_over,
    load,
    logged,
)
from tests.harness.waiting import eventually


@pytest.mark.parametrize("round_number", range(12))
def test_a_leader_frozen_at_full_speed_overfills_nothing(cluster, berth, round_number):
    # Every other leader wakes to find that its requests have timed out, as well as its lease.
    seconds = round_number % 2 * (DEFAULT_TIMEOUT + 0.5)
    freeze_and_take_over(cluster, berth, nodes=10, cpu=20, leader_config={}, seconds=seconds)


def test_a_restart_after_sigkill_waits_out_the_default_lease(cluster, berth):
    add_nodes(cluster, 4, cpu=10)
    add_pods(cluster, 50)
    election = {"leaderElection": {"leaderElect": True}}
    first = berth({**election, **SLOW_WRITES})
    logged(first, "bound")
    first.kill()
    second = berth(election)
    assert second.metric("berth_leader") == 0
    assert load(cluster).total() < 40
    assert_fills(cluster, second)


def test_connections_that_fall_silent_are_replaced_within_90_seconds(cluster, berth, relay):
    add_nodes(cluster, 2, cpu=2)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    eventually(lambda: relay.requests("GET", POD_WATCH))
    relay.silence()
    add_pods(cluster, 5)
    eventually(lambda: load(cluster), timeout=90)
    assert_fills(cluster, scheduler)


@pytest.mark.parametrize("lose", ["drop_request", "drop_reply"])
def test_a_binding_that_is_never_answered_is_settled_sooner(cluster, berth, relay, lose):
    add_nodes(cluster, 2, cpu=2)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    getattr(relay, lose)("POST", BINDING, times=2, silently=True)
    add_pods(cluster, 5)
    eventually(lambda: len(scheduler.logs(event="bound")) == 4, timeout=30)
    assert_fills(cluster, scheduler)
