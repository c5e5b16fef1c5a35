"""Plugins that loop, block or try to end the process."""

import asyncio
import contextlib
import re
import signal
import socket
import threading
import time

import pytest

from scheduler.cache.store import Postponed
from scheduler.framework import NODES, Hint, Plugin, Pod, PreemptionContext, PreemptionEvaluator, Status
from scheduler.loading import registry_with
from scheduler.runtime import alarm, guard
from scheduler.runtime.faults import DeadlineExceeded, contain
from scheduler.testing import Cluster, PluginFailed, node, pod
from tests.authoring.support import enabling
from tests.core.offline import OfflineCluster
from tests.harness.waiting import PATIENCE

INTERRUPTED = "it was interrupted at its deadline"


def spin():
    while True:
        pass


def read_socket():
    near, far = socket.socketpair()
    with near, far:
        near.recv(1)


def deadlock():
    lock = threading.Lock()
    with lock:
        lock.acquire()


def catch_exception():
    while True:
        with contextlib.suppress(Exception):
            time.sleep(600)


def catch_everything():
    while True:
        try:
            time.sleep(600)
        except BaseException:
            continue


def catch_and_accept():
    with contextlib.suppress(BaseException):
        time.sleep(600)


def backtrack():
    re.match("(a+)+$", "a" * 64 + "b")


class Hasty(Plugin):
    call_timeout = 0.2


def failing_at(method, fail):
    """A plugin that fails for pods named `bad`, and otherwise does nothing."""
    harmless = {"score": 0, "queue_sort_key": (0,), "filter_nodes": ()}.get(method)

    def call(self, *args):
        if any(isinstance(arg, Pod) and arg.name == "bad" for arg in args):
            fail()
        return harmless

    return type("Faulty", (Hasty,), {method: call})


@pytest.mark.parametrize(
    "hang", [spin, read_socket, deadlock, catch_exception, catch_everything, catch_and_accept, backtrack]
)
def test_any_way_to_hang_fails_that_pod_alone(hang):
    cluster = Cluster(failing_at("filter", hang), node("a"))
    with pytest.raises(PluginFailed, match=f'running "Faulty" filter plugin: {INTERRUPTED}'):
        cluster.schedule(pod("bad"))
    cluster.delete(pod("bad"))
    assert cluster.schedule(pod("good")).node == "a"


@pytest.mark.parametrize(
    "method",
    ["pre_enqueue", "pre_filter", "filter_nodes", "pre_score", "score", "score_nodes", "reserve", "permit"],
)
def test_every_point_is_interrupted_and_holds_no_room(method):
    offline = OfflineCluster(enabling("Faulty"), registry_with([failing_at(method, spin)]))
    for manifest in (node("a"), node("b"), pod("bad", requests={"cpu": 1})):
        offline.apply(manifest)
    (refusal,) = offline.step()
    assert refusal.reason == "SchedulerError"
    assert '"Faulty"' in refusal.message and INTERRUPTED in refusal.message
    assert not offline.cache.assumed and not offline.cache.table.all().requested("cpu").any()


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit])
def test_what_would_end_the_process_fails_one_attempt(error):
    def fail():
        raise error

    with pytest.raises(PluginFailed, match=f"filter plugin: {error.__name__}$"):
        Cluster(failing_at("filter", fail), node("a"), pod("bad"))


def test_ctrl_c_still_ends_a_simulation():
    with pytest.raises(KeyboardInterrupt):
        contain(60, lambda: signal.default_int_handler(signal.SIGINT, None))


def test_a_call_is_interrupted_even_if_the_main_thread_misses_the_first_signal():
    def miss_it_and_block():
        signal.sigwait([signal.SIGALRM])
        time.sleep(PATIENCE)

    with pytest.raises(alarm.Overrun):
        alarm.call_within(0.05, miss_it_and_block)


def test_a_loop_of_trials_is_interrupted_between_them():
    class Restless(Plugin):
        call_timeout = 0.002

        def post_filter(self, state, pod, diagnosis):
            full = self.handle.nodes.get("a")
            while True:
                self.handle.run_filters(state, full, without=self.handle.pods_on(full))

    offline = OfflineCluster(enabling("Restless", disabled=["DefaultPreemption"]), registry_with([Restless]))
    offline.apply(node("a"))
    for number in range(40):
        offline.apply(pod(f"held-{number}", node="a", requests={"cpu": "100m"}))
    for number in range(100):
        offline.apply(pod(f"p{number}", requests={"cpu": 1}))
        assert INTERRUPTED in offline.step()[0].message
        offline.delete(pod(f"p{number}"))
        assert offline.cache.table.all().requested("cpu").tolist() == [4000]
        assert len(offline.cache.pods) == 40


@pytest.mark.parametrize("method", ["may_evict", "importance", "cost"])
def test_a_preemption_rule_is_interrupted(method):
    class Preempting(Hasty):
        def setup(self):
            self.evaluator = type("Evaluator", (PreemptionEvaluator,), {method: lambda *_: spin()})(
                self.handle
            )

        def post_filter(self, state, pod, diagnosis):
            return self.evaluator.preempt(PreemptionContext(), state, pod, diagnosis)

    cluster = Cluster(
        Preempting, node("a"), pod("low", node="a", requests={"cpu": 4}), disable=["DefaultPreemption"]
    )
    with pytest.raises(PluginFailed, match=f'PostFilter plugin "Preempting": {INTERRUPTED}'):
        cluster.schedule(pod("high", requests={"cpu": 4}, priority=1))


def test_a_looping_hint_is_asked_about_few_pods_and_wakes_them_all():
    asked = []

    class Looping(Plugin):
        call_timeout = 0.5

        def hints(self):
            return [Hint(NODES, when=lambda pod, old, new: (asked.append(pod), spin()))]

        def filter(self, state, pod, node):
            return None if node.name == "new" else Status.unresolvable("old")

    offline = OfflineCluster(enabling("Looping"), registry_with([Looping]))
    offline.apply(node("old"))
    for number in range(500):
        offline.apply(pod(f"p{number}"))
        offline.step()
    offline.apply(node("new", allocatable={"pods": 500}))
    assert 0 < len(asked) < 50
    # Until the shortened deadline has passed, a busy machine could make the filter overrun too.
    offline.frameworks["berth"].guards["Looping"]._clock = lambda: time.monotonic() + 60
    while offline.step():
        pass
    assert {each.node_name for each in offline.cache.pods} == {"new"}


def test_a_pod_that_hangs_the_sort_key_goes_last():
    config = enabling("Faulty", disabled=["PrioritySort"])
    offline = OfflineCluster(config, registry_with([failing_at("queue_sort_key", spin)]))
    for manifest in (node("a"), pod("bad"), pod("good")):
        offline.apply(manifest)
    assert [offline.step()[0].pod.name for _ in range(2)] == ["good", "bad"]


def test_an_index_that_fell_behind_gives_no_answer_until_it_is_whole():
    class Indexing(Plugin):
        call_timeout = 1.0

        def setup(self):
            self.index = self.handle.add_indexer(
                self.handle.pods, "all", lambda p: spin() if p.name == "bad" else "all"
            )

        def score(self, state, pod, node):
            return 0

    offline = OfflineCluster(enabling("Indexing"), registry_with([Indexing]))
    profile, now = offline.frameworks["berth"], [0.0]
    profile.guards["Indexing"]._clock = lambda: now[0] + time.monotonic()
    offline.apply(pod("bad", node="a"))
    now[0] -= 60  # So that the test does not race the allowance.
    offline.apply(pod("good", node="a"))
    index = profile.plugins["Indexing"].index
    with pytest.raises(RuntimeError, match="its index is behind"):
        index["all"]
    now[0] += 120
    assert [each.name for each in index["all"]] == ["good"]


def test_the_signal_is_given_back_to_whoever_had_it():
    handler = signal.getsignal(signal.SIGALRM)
    assert signal.getitimer(signal.ITIMER_REAL)[0] > 0, "pytest-timeout has it"
    with pytest.raises(alarm.Overrun):
        alarm.call_within(0.01, spin)
    assert signal.getsignal(signal.SIGALRM) is handler
    assert signal.getitimer(signal.ITIMER_REAL)[0] > 1


class Rationed:
    """A guard on a fake clock. Its calls take the seconds that they are given."""

    def __init__(self, monkeypatch):
        self.now = 1000.0
        self.guard = guard.Guard(2.0, lambda point, seconds: None, lambda: self.now)
        monkeypatch.setattr(guard, "contain", self._contain)

    def _contain(self, limit, seconds, passing):
        self.now += min(limit, seconds)
        if seconds > limit:
            raise DeadlineExceeded

    def passes(self, name, seconds, labels=None):
        try:
            self.guard.call("Filter", Pod(name=name, uid=name, labels=labels or {}), seconds)
        except DeadlineExceeded:
            return False
        return True


@pytest.mark.parametrize("count", [1, 6, 100, 2000])
def test_retries_of_hanging_pods_take_a_small_share_of_the_time(monkeypatch, count):
    rationed = Rationed(monkeypatch)

    def round_of_attempts():
        started = rationed.now
        assert not any(rationed.passes(f"bad-{number}", 1e9) for number in range(count))
        return rationed.now - started

    assert round_of_attempts() <= 2 + 0.025 * count
    started, lost = rationed.now, 0.0
    for _ in range(60):
        rationed.now += 10  # The longest backoff.
        lost += round_of_attempts()
        assert rationed.passes("good", 0.001)
    assert 0 < lost < 0.11 * (rationed.now - started)


def test_a_slow_pod_that_is_caught_among_hanging_ones_gets_through(monkeypatch):
    rationed = Rationed(monkeypatch)
    for _ in range(100):
        assert not any(rationed.passes(f"bad-{number}", 1e9) for number in range(25))
        if rationed.passes("slow", 0.5):
            return
        rationed.now += 10
    pytest.fail("the slow pod was starved")


def test_an_edit_ends_a_pods_penalty(monkeypatch):
    rationed = Rationed(monkeypatch)
    assert not rationed.passes("p", 1e9)
    assert not rationed.passes("p", 0.001)
    assert rationed.passes("p", 0.001, labels={"fixed": "yes"})


def test_slow_calls_in_bulk_stop_after_a_second_and_resume_later(monkeypatch):
    rationed, subject = Rationed(monkeypatch), Pod(name="p")
    with pytest.raises(Postponed):
        for _ in range(5000):
            rationed.guard.call_in_bulk("QueueingHint", subject, 0.01)
    assert rationed.now == pytest.approx(1001, abs=0.05)
    rationed.now += 1
    rationed.guard.call_in_bulk("QueueingHint", subject, 0.01)
