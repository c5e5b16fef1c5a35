"""Replicas that die, freeze or are cut off in mid-backlog."""

import json
import time

from tests.faults.support import (
    BINDING,
    ELECTION,
    POD_WATCH,
    SLOW_WRITES,
    STANDBY,
    add_nodes,
    add_pods,
    add_urgent_pods,
    assert_fills,
    freeze_and_take_over,
    load,
    logged,
)
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually, hold

SLOW_PLUGIN = """
import time
from scheduler.framework import Plugin

class Slow(Plugin):
    def pre_filter(self, state, pod):
        time.sleep(0.075)
"""


def test_a_killed_scheduler_is_restarted_in_mid_backlog(cluster, berth):
    add_nodes(cluster, 4, cpu=10)
    add_pods(cluster, 50)
    first = berth(SLOW_WRITES)
    logged(first, "bound")
    first.kill()
    assert load(cluster).total() < 40
    assert_fills(cluster, berth())


def test_of_two_that_start_at_once_one_schedules_and_hands_over_on_sigterm(cluster, berth):
    add_nodes(cluster, 2, cpu=10)
    add_pods(cluster, 10)
    config = {"leaderElection": {"leaderElect": True, "leaseDuration": "600s"}, "delayCacheUntilActive": True}
    replicas = [berth(config, ready=False) for _ in range(2)]
    standby, leader = sorted((each.wait_ready() for each in replicas), key=lambda r: r.metric("berth_leader"))
    eventually(lambda: len(leader.logs(event="bound")) == 10)
    eventually(lambda: standby.metric("scheduler_cache_size", type="pods") == 10)
    assert standby.metric("berth_leader") == 0
    assert not standby.logs(event="bound")

    assert leader.stop() == 0
    add_pods(cluster, 15, "later")
    assert_fills(cluster, standby)


def test_a_frozen_leader_binds_nothing_when_it_wakes(cluster, berth):
    freeze_and_take_over(cluster, berth, nodes=4, cpu=10, leader_config=SLOW_WRITES)


def test_a_leader_without_its_lease_drops_the_writes_that_wait_on_the_rate_limit(cluster, berth, relay):
    add_nodes(cluster, 4, cpu=15)
    leader = berth({**ELECTION, "clientConnection": {"qps": 5, "burst": 20}}, kubeconfig=relay.kubeconfig())
    standby = berth(STANDBY)
    add_pods(cluster, 70)
    logged(leader, "bound")
    relay.drop_request(None, "/leases", silently=True)
    cut_off_at = time.monotonic()
    add_urgent_pods(cluster, 60)

    assert leader.wait() == 1
    assert_fills(cluster, standby)
    bindings = relay.requests("POST", BINDING)
    assert cut_off_at < bindings[-1].at  # Its writes were still getting through,
    assert len(bindings) < 60  # and more were waiting.
    renewed_at = max(each.at for each in relay.requests(None, "/leases") if each.forwarded)
    assert bindings[-1].at < renewed_at + 5  # The lease's duration: the earliest takeover.


def test_a_standby_whose_watch_lags_catches_up_before_it_decides(cluster, berth, relay):
    add_nodes(cluster, 2, cpu=3)
    leader = berth(ELECTION)
    standby = berth(STANDBY, kubeconfig=relay.kubeconfig())
    add_pods(cluster, 6, schedulingGates=[{"name": "example.com/hold"}])
    eventually(
        lambda: standby.metric("scheduler_cache_size", type="nodes") == 2 and relay.requests("GET", POD_WATCH)
    )
    cluster.create({"pod": "huge", "requests": {"cpu": 3}, "nodeSelector": {"open": "yes"}})
    eventually(lambda: scheduled_condition(cluster.pod("huge")))
    relay.silence(POD_WATCH)
    for index in range(6):
        cluster.patch({"pod": f"p{index}"}, {"spec": {"schedulingGates": None}})
    assert_fills(cluster, leader)
    leader.kill()
    cluster.patch({"node": "n0"}, {"metadata": {"labels": {"open": "yes"}}})

    assert "Insufficient cpu" in logged(standby, "not scheduled", pod="default/huge")[0]["message"]
    assert not relay.requests("POST", BINDING)


def test_a_binding_that_arrives_after_the_takeover_is_void(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=1)
    held = relay.hold("POST", BINDING)
    leader = berth(ELECTION, kubeconfig=relay.kubeconfig())
    add_pods(cluster, 1)
    (late,) = eventually(lambda: relay.requests("POST", BINDING))
    leader.kill()
    add_urgent_pods(cluster, 1)
    assert_fills(cluster, berth(STANDBY))
    eventually(lambda: scheduled_condition(cluster.pod("p0")))

    held.remove()
    assert cluster.control_plane.request("POST", late.target, json.loads(late.body))[0] == 409
    hold(lambda: load(cluster) == {"n0": 1}, 0.3)


def test_a_busy_queue_does_not_starve_renewal(cluster, berth, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/slow.py").write_text(SLOW_PLUGIN)
    add_nodes(cluster, 1, cpu=70)
    add_pods(cluster, 71)  # Deciding them takes longer than the lease lasts.
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Slow"}]}}}
    leader = berth({**ELECTION, "profiles": [profile]}, "--plugin-dir", tmp_path / "plugins")
    assert_fills(cluster, leader)
    assert leader.metric("berth_leader") == 1
