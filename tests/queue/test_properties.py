"""After any sequence of events no pod is lost or held twice, and each is where a plain model puts it."""

import itertools
from dataclasses import dataclass

import pytest

from scheduler.clock import VirtualClock
from scheduler.framework import NODES, Action, Hint, Plugin, Status
from scheduler.queue.unit import Place, Retry
from tests.core.offline import offline
from tests.harness import objects
from tests.parity.dice import Dice
from tests.parity.world import merged

COLOURS = ["Red", "Blue"]


class Red(Plugin):
    """Its pods are woken by a node of its colour."""

    def hints(self):
        return [Hint(NODES, Action.ADD, lambda pod, _, node: node.labels["colour"] == type(self).__name__)]

    def filter(self, state, pod, node):
        return Status.unschedulable("never asked")


class Blue(Red):
    pass


@dataclass
class Expected:
    manifest: dict
    state: str  # ready, parked, gated or flying
    plugins: frozenset = frozenset()
    seen: frozenset = frozenset()  # Colours, since it was popped.
    parked_at: float = 0


class Model:
    def __init__(self, seed):
        self.dice, self.clock, self.serial = Dice(seed), VirtualClock(0), itertools.count()
        self.scheduler = offline(plugins=[Red, Blue], clock=self.clock)
        self.queue = self.scheduler.queue
        self.pods, self.flying = {}, []

    def pick(self):
        return self.pods[self.dice.choice(sorted(self.pods))] if self.pods else None

    def create(self):
        """Names are few, so some pods replace a namesake."""
        dice = self.dice
        name, gates = f"pod-{dice.randrange(12)}", [{"name": "gate"}] if dice.chance(0.2) else []
        metadata = {"uid": str(next(self.serial))}
        manifest = objects.pod(name, metadata=metadata, priority=dice.randrange(3), schedulingGates=gates)
        self.pods[name] = Expected(manifest, "gated" if gates else "ready")
        self.scheduler.apply(manifest)

    def update(self):
        if pod := self.pick():
            patch = {"metadata": {"labels": {"version": str(next(self.serial))}}}
            if pod.state == "gated" and self.dice.chance(0.5):
                patch, pod.state = {"spec": {"schedulingGates": None}}, "ready"
            pod.manifest = merged(pod.manifest, patch)
            self.scheduler.apply(pod.manifest)

    def leave(self):
        if pod := self.pick():
            del self.pods[pod.manifest["metadata"]["name"]]
            ends = [{"spec": {"nodeName": "n"}}, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}]
            if end := self.dice.choice([*ends, {"status": {"phase": "Failed"}}, None]):
                self.scheduler.apply(merged(pod.manifest, end))
            else:
                self.scheduler.delete(pod.manifest)

    def add_node(self):
        colour = self.dice.choice(COLOURS)
        for pod in self.pods.values():
            pod.seen |= {colour}
            if pod.state == "parked" and colour in pod.plugins:
                pod.state = "ready"
        self.scheduler.apply(objects.node(f"node-{next(self.serial)}", labels={"colour": colour}))

    def wake(self):
        if pod := self.pick():
            pod.seen = frozenset(COLOURS)
            pod.state = "ready" if pod.state == "parked" else pod.state
            self.queue.wake(
                "Red", [self.scheduler.cache.pods.get(pod.manifest["metadata"]["name"], "default")]
            )

    def pop(self):
        active = [entry.pod.priority for entry in self.queue if entry.place is Place.ACTIVE]
        entry = self.queue.pop()
        if entry is None:
            assert not active
            return None
        pod = self.pods[entry.pod.name]
        assert pod.state == "ready"
        assert entry.pod.priority >= max(active, default=0)
        pod.state, pod.seen = "flying", frozenset()
        self.flying.append((entry, entry.pod))
        return entry

    def fail(self):
        """The pod may have left, or been replaced, while it was in flight."""
        if self.flying:
            entry, popped = self.flying.pop(self.dice.randrange(len(self.flying)))
            plugins, pod = frozenset(self.dice.some(COLOURS, 2, least=0)), self.pods.get(popped.name)
            if pod and pod.manifest["metadata"]["uid"] == popped.uid:
                pod.state = "parked" if plugins and not plugins & pod.seen else "ready"
                pod.plugins, pod.parked_at = plugins, self.clock.now()
            self.queue.requeue(entry, Retry(plugins))

    def tick(self, seconds=None):
        self.clock.advance(seconds or self.dice.choice([0.5, 3, 120]))
        for pod in self.pods.values():
            if pod.state == "parked" and self.clock.now() - pod.parked_at >= 300:
                pod.state = "ready"
        self.queue.flush()

    def check(self):
        states = {Place.UNSCHEDULABLE: "parked", Place.GATED: "gated", Place.IN_FLIGHT: "flying"}
        actual = sorted((e.pod.name, states.get(e.place, "ready"), e.pod.raw) for e in self.queue)
        assert actual == sorted((name, pod.state, pod.manifest) for name, pod in self.pods.items())


@pytest.mark.parametrize("seed", range(15))
def test_the_queue_follows_the_model(seed):
    model = Model(seed)
    events = [model.pop, model.fail] * 4 + [model.create, model.update] * 2
    events += [model.leave, model.add_node, model.wake, model.tick]
    for _ in range(500):
        model.dice.choice(events)()
        model.check()

    while model.flying:
        model.fail()
    model.tick(300)
    popped = sorted(entry.pod.name for entry in iter(model.pop, None))
    assert popped == sorted(name for name, pod in model.pods.items() if pod.state != "gated")
