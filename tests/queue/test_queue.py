"""The queue with the real plugins, on a fake clock."""

import weakref

import pytest

from scheduler.cache.events import Event
from scheduler.clock import VirtualClock
from scheduler.framework import NODES, Action, Hint, Plugin, Status
from scheduler.queue import hints
from scheduler.queue.unit import Place, Retry
from tests.core.offline import drain, offline, placements
from tests.gangs.support import quota
from tests.harness import objects

FIT = frozenset(["NodeResourcesFit"])


def places(scheduler):
    return {entry.pod.name: entry.place for entry in scheduler.queue}


class Closed(Plugin):
    """With no hints of its own, it is asked again after any change."""

    is_open = False

    def filter(self, state, pod, node):
        return None if self.is_open else Status.unschedulable("closed")


def test_priority_goes_first_and_then_age():
    def pod(name, priority, day):
        return objects.pod(
            name, priority=priority, metadata={"creationTimestamp": f"2030-01-0{day}T00:00:00Z"}
        )

    scheduler = offline(pod("a-young", 0, 2), pod("z-old", 0, 1), pod("lowly", -1, 1), pod("urgent", 5, 3))
    assert [scheduler.queue.pop().pod.name for _ in range(4)] == ["urgent", "z-old", "a-young", "lowly"]


def test_errors_back_off_doubling_to_the_limit_and_never_go_early():
    clock = VirtualClock(0)
    queue = offline(objects.pod("p"), clock=clock).queue
    entry = queue.pop()
    for delay in (1, 2, 4, 8, 10, 10):
        queue.requeue(entry, Retry(frozenset()))
        clock.advance(delay - 0.25)
        queue.flush()
        assert queue.pop() is None
        clock.advance(0.25)
        queue.flush()
        assert queue.pop() is entry


def test_a_woken_pod_in_backoff_yields_to_others_and_goes_early_without_them():
    scheduler = offline(objects.pod("urgent", priority=9))
    drain(scheduler)
    scheduler.apply(objects.node("n"))
    scheduler.apply(objects.pod("fresh"))
    assert places(scheduler) == {"urgent": Place.BACKOFF, "fresh": Place.ACTIVE}
    assert [decision.pod.name for decision in drain(scheduler)] == ["fresh", "urgent"]


def test_only_the_hints_of_the_plugins_that_rejected_are_asked():
    asked = []

    class Bystander(Closed):
        is_open = True

        def hints(self):
            return [Hint(NODES, Action.ALL, lambda *_: asked.append(True))]

    scheduler = offline(objects.node("n"), objects.pod("p", nodeSelector={"a": "b"}), plugins=[Bystander])
    drain(scheduler)
    scheduler.apply(objects.node("n", labels={"a": "c"}))
    assert (places(scheduler), asked) == ({"p": Place.UNSCHEDULABLE}, [])


def test_a_hint_that_raises_requeues():
    class Faulty(Closed):
        def hints(self):
            return [Hint(NODES, Action.ADD, lambda *_: 1 / 0)]

    scheduler = offline(objects.node("n"), objects.pod("p"), plugins=[Faulty])
    drain(scheduler)
    scheduler.apply(objects.node("other"))
    assert places(scheduler) == {"p": Place.BACKOFF}


def test_neither_a_heartbeat_nor_its_own_condition_wakes_even_a_pod_that_any_change_would():
    scheduler = offline(objects.node("n"), objects.pod("p"), plugins=[Closed])
    drain(scheduler)
    versions = scheduler.cache.table.versions.tolist()
    beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}
    scheduler.apply(objects.node("n", status={"conditions": [beat]}))
    scheduler.apply(objects.pod("p", status={"conditions": [{"type": "PodScheduled", "status": "False"}]}))
    assert places(scheduler) == {"p": Place.UNSCHEDULABLE}
    assert scheduler.cache.table.versions.tolist() == versions
    scheduler.apply(objects.node("n", labels={"a": "b"}))
    assert places(scheduler) == {"p": Place.BACKOFF}


def test_the_flush_rescues_a_pod_after_five_minutes_and_marks_it():
    clock = VirtualClock(0)
    scheduler = offline(objects.node("n"), objects.pod("p"), plugins=[Closed], clock=clock)
    drain(scheduler)
    (entry,) = scheduler.queue
    scheduler.frameworks["berth"].plugins["Closed"].is_open = True
    clock.advance_to(299)
    scheduler.queue.flush()
    assert not drain(scheduler)
    clock.advance_to(300)
    scheduler.queue.flush()
    drain(scheduler)
    assert entry.flushed
    assert placements(scheduler) == {"p": "n"}


def test_a_pod_that_a_hint_wakes_after_a_fruitless_flush_is_no_rescue():
    clock = VirtualClock(0)
    scheduler = offline(objects.pod("p"), clock=clock)
    drain(scheduler)
    (entry,) = scheduler.queue
    clock.advance_to(300)
    scheduler.queue.flush()
    drain(scheduler)
    scheduler.apply(objects.node("n"))
    drain(scheduler)
    assert (placements(scheduler), entry.flushed) == ({"p": "n"}, False)


@pytest.mark.parametrize(
    ("meanwhile", "place"),
    [
        (objects.node("n", cpu=8), Place.BACKOFF),
        (objects.pod("p", requests={"cpu": 1}), Place.BACKOFF),
        (objects.node("n", cpu=5), Place.UNSCHEDULABLE),
        (objects.node("n", labels={"a": "b"}), Place.UNSCHEDULABLE),
    ],
)
def test_events_in_flight_are_put_to_the_hints(meanwhile, place):
    scheduler = offline(objects.node("n"), objects.pod("p", requests={"cpu": 6}))
    entry = scheduler.queue.pop()
    scheduler.apply(meanwhile)
    scheduler.queue.requeue(entry, Retry(FIT))
    assert entry.place is place


def test_a_pod_that_missed_more_events_than_are_kept_is_retried(monkeypatch):
    monkeypatch.setattr(hints, "_MAX_IN_FLIGHT_EVENTS", 3)
    scheduler = offline(objects.node("n"), objects.pod("p", requests={"cpu": 6}))
    entry = scheduler.queue.pop()
    scheduler.apply(objects.node("large", cpu=8))
    for number in range(3):
        scheduler.apply(objects.node(f"small-{number}"))
    scheduler.queue.requeue(entry, Retry(FIT))
    assert entry.place is Place.BACKOFF


@pytest.mark.parametrize("limit", ["node", "quota"])
def test_freed_room_wakes_different_pods_one_at_a_time_and_in_order(limit):
    residents = [objects.pod(name, requests={"cpu": 2}, nodeName="n") for name in "ab"]
    waiting = [objects.pod(f"p{n:03}", requests={"cpu": f"{1000 - n}m"}) for n in range(200)]
    limits = (
        [objects.node("n")]
        if limit == "node"
        else [objects.node("n", cpu=99), quota("default", None, {"cpu": 4})]
    )
    scheduler = offline(*limits, *residents, *waiting)
    drain(scheduler)
    scheduler.delete(residents[0])
    assert [each.pod.name for each in drain(scheduler)] == ["p000", "p001"]

    scheduler.delete(residents[1])
    scheduler.delete(waiting[2])  # The room passes to the next.
    assert [each.pod.name for each in drain(scheduler)] == ["p003", "p004"]


CLOSED_NODES = {
    "selector": {"labels": {"pool": "other"}},
    "taint": {"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}},
    "cordon": {"spec": {"unschedulable": True}},
}


@pytest.mark.parametrize("size", [1, 2], ids=["pod", "gang"])
@pytest.mark.parametrize("closed_at_first", [True, False])
@pytest.mark.parametrize("rule", CLOSED_NODES)
def test_room_on_a_node_that_a_unit_may_not_use_waits_until_it_may(rule, closed_at_first, size):
    closed = objects.node("n", **{"labels": {"pool": "ours"}} | CLOSED_NODES[rule])
    opened, resident = (
        objects.node("n", labels={"pool": "ours"}),
        objects.pod("a", requests={"cpu": 4}, nodeName="n"),
    )
    too_small = objects.node("small", cpu=1, labels={"pool": "ours"})
    labels = {"scheduling.x-k8s.io/pod-group": "g"} if size > 1 else {}
    pods = [
        objects.pod(f"p{n}", requests={"cpu": 2}, labels=labels, nodeSelector={"pool": "ours"})
        for n in range(size)
    ]
    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "g", "namespace": "default"},
        "spec": {"minMember": size},
    }
    scheduler = offline(closed if closed_at_first else opened, too_small, resident, group, *pods)
    drain(scheduler)
    scheduler.apply(closed)

    scheduler.delete(resident)
    # A filter that has not rejected the unit could not wake it later, so it must first get to do that.
    assert bool(drain(scheduler)) is not closed_at_first

    scheduler.apply(opened)
    drain(scheduler)
    assert [pod.node_name for pod in scheduler.cache.pods] == ["n"] * size


def test_one_refusal_speaks_for_all_replicas():
    resident = objects.pod("a", requests={"cpu": 4}, nodeName="n")
    scheduler = offline(
        objects.node("n"), resident, *(objects.pod(f"p{n:02}", requests={"cpu": 2}) for n in range(99))
    )
    drain(scheduler)
    scheduler.delete(resident)
    assert [each.pod.name for each in drain(scheduler)] == ["p00", "p01", "p02"]


def test_an_event_is_let_go_once_every_unit_that_missed_it_has_landed():
    class Thing:
        pass

    events, first, second = hints.InFlightEvents(), Thing(), Thing()

    def record():
        thing = Thing()
        events.record(Event(NODES, Action.ADD, None, thing))
        return weakref.ref(thing)

    events.open(first)
    earlier = record()
    events.open(second)
    later = record()
    assert earlier()
    events.close(first)
    assert not earlier()
    assert later()
