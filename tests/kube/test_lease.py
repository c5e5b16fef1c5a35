import asyncio
import time

import pytest

from scheduler.kube.lease import Elector, LeadershipLost
from tests.kube.support import connect, running, until

LEASE = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": "berth"}


class Clock:
    """Real time, plus the jumps of a process that was frozen."""

    offset = 0

    def __call__(self):
        return time.monotonic() + self.offset


def candidate(client, identity, **options):
    timings = {"lease_duration": 60, "renew_deadline": 40, "retry_period": 0.05}
    return Elector(client, name="berth", identity=identity, **{"namespace": "default", **timings, **options})


def spec(cluster):
    return cluster.get(LEASE)["spec"]


async def renewed(cluster):
    for _ in range(2):
        before = spec(cluster)["renewTime"]
        await until(lambda before=before: spec(cluster)["renewTime"] != before)


async def test_one_of_many_wins_and_a_release_hands_over_at_once(cluster):
    async with connect(cluster.kubeconfig) as client:
        electors = {name: candidate(client, name) for name in "abcde"}
        for term in range(2):
            before = time.monotonic()
            won = await asyncio.gather(*(each.try_acquire() for each in electors.values()))
            assert sum(won) == 1
            assert not any(each.problem for each in electors.values())
            assert spec(cluster)["leaseTransitions"] == term
            leader = electors[spec(cluster)["holderIdentity"]]
            assert leader.leading()
            assert before < leader.acquired_at < time.monotonic()
            async with running(leader.hold()) as holding:
                await renewed(cluster)
                await leader.release()
                await holding
            assert not leader.leading()
            assert not spec(cluster).get("holderIdentity")


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_standby_waits_out_the_holders_duration_on_its_own_clock(cluster, deleted):
    record = {"holderIdentity": "a", "leaseDurationSeconds": 100, "renewTime": "2001-01-01T00:00:00.000000Z"}
    cluster.create(
        {"apiVersion": LEASE["apiVersion"], "kind": "Lease", "metadata": {"name": "berth"}, "spec": record}
    )
    clock = Clock()
    async with connect(cluster.kubeconfig) as client:
        standby = candidate(client, "b", clock=clock)
        assert not await standby.try_acquire()
        clock.offset = 101
        cluster.patch(LEASE, {"spec": {"renewTime": "2001-01-01T00:00:01.000000Z"}})
        assert not await standby.try_acquire()
        if deleted:
            cluster.delete(LEASE)
        clock.offset += 70
        assert not await standby.try_acquire()
        clock.offset += 30
        assert await standby.try_acquire()
    assert (spec(cluster)["holderIdentity"], spec(cluster)["leaseDurationSeconds"]) == ("b", 60)


async def test_a_frozen_leader_wakes_up_fenced_and_writes_nothing(relay):
    clock = Clock()
    async with connect(relay.kubeconfig()) as client:
        leader = candidate(client, "a", clock=clock)
        await leader.acquire()
        clock.offset = 40
        assert not leader.leading()
        with pytest.raises(LeadershipLost, match="not renewed within 40 s"):
            await leader.hold()
        assert not await leader.try_acquire()
        await leader.release()
    assert not relay.requests("PUT")


@pytest.mark.parametrize("delay", [30, 45])
async def test_the_deadline_counts_from_before_the_renewal_was_sent(relay, delay):
    clock = Clock()
    async with connect(relay.kubeconfig()) as client:
        leader = candidate(client, "a", clock=clock)
        await leader.acquire()
        clock.offset = 8
        slow = relay.hold("PUT", times=1)
        relay.drop_request("PUT")
        holding = asyncio.create_task(leader.hold())
        await until(lambda: slow.hits)
        clock.offset = delay
        slow.remove()
        await until(lambda: holding.done() or len(relay.requests("PUT")) > 1)
        clock.offset = 45
        assert leader.leading() == (delay == 30)  # a reply after the old deadline earns nothing
        clock.offset = 48
        assert not leader.leading()
        with pytest.raises(LeadershipLost):
            await holding


async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts(cluster, relay):
    timings = {"lease_duration": 2, "renew_deadline": 1.5}
    async with connect(relay.kubeconfig()) as remote, connect(cluster.kubeconfig) as direct:
        leader, standby = candidate(remote, "a", **timings), candidate(direct, "b", **timings)
        await leader.acquire()
        holding = asyncio.create_task(leader.hold())
        relay.silence(new_connections=True)
        await standby.acquire()
        assert not leader.leading()
        with pytest.raises(LeadershipLost, match="cannot update leases"):
            await holding


@pytest.mark.parametrize("fault", ["lost reply", "500", "edited", "deleted", "spent bucket"])
async def test_renewal_outlasts_a_passing_fault(cluster, relay, fault):
    async with connect(relay.kubeconfig(), qps=0.001, burst=1) as client:
        leader = candidate(client, "a")
        await leader.acquire()
        if fault == "lost reply":
            relay.drop_reply("PUT", times=1)
        elif fault == "500":
            relay.respond(500, "PUT", times=1)
        elif fault == "edited":
            cluster.patch(LEASE, {"metadata": {"labels": {"team": "ops"}}})
        elif fault == "deleted":
            cluster.delete(LEASE)
        else:
            await client.request("GET", "/api")
        async with running(leader.hold()):
            await until(lambda: cluster.get(LEASE))
            await renewed(cluster)
            await until(lambda: leader.problem is None)
            assert leader.leading()
    assert (spec(cluster)["holderIdentity"], spec(cluster)["leaseTransitions"]) == ("a", 0)
    assert ("labels" in cluster.get(LEASE)["metadata"]) == (fault == "edited")


async def test_an_acquisition_whose_reply_is_lost_is_finished_by_the_next_attempt(relay):
    relay.drop_reply("POST", times=1)
    async with connect(relay.kubeconfig()) as client:
        elector = candidate(client, "a")
        assert not await elector.try_acquire()
        assert await elector.try_acquire()


@pytest.mark.parametrize("action", ["hold", "release"])
async def test_another_holder_is_never_overwritten(cluster, action):
    async with connect(cluster.kubeconfig) as client:
        leader = candidate(client, "a")
        await leader.acquire()
        cluster.patch(LEASE, {"spec": {"holderIdentity": "b"}})
        if action == "hold":
            with pytest.raises(LeadershipLost, match="now held by b"):
                await leader.hold()
        else:
            await leader.release()
        assert not leader.leading()
    assert spec(cluster)["holderIdentity"] == "b"


async def test_the_problem_names_its_cause(cluster):
    async with connect(cluster.control_plane.kubeconfig_for_certificate("bob")) as client:
        elector = candidate(client, "a")
        assert not await elector.try_acquire()
    assert elector.problem == (
        'missing permission: get leases.coordination.k8s.io "berth" in namespace "default"'
    )
    async with connect(cluster.kubeconfig) as client:
        elector = candidate(client, "a", namespace="nowhere")
        assert not await elector.try_acquire()
    assert 'namespaces "nowhere" not found' in elector.problem
