"""After any sequence of events, the cache's incremental state equals one worked out from scratch."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from scheduler.cache import pod_counts
from scheduler.cache.cache import Cache
from scheduler.cache.events import PENDING_PODS
from scheduler.cache.pod_counts import PodCounts, PodQuery
from scheduler.cache.reservation import Respected
from scheduler.framework import NODES, PODS
from scheduler.model.pod import HostPort
from scheduler.model.quantity import INT64_MAX
from scheduler.model.selectors import NodeSelector
from scheduler.plugins.affinity_terms import PlacedTerms, Role, summed
from scheduler.plugins.node_ports import UsedPorts
from scheduler.preemption.reprieve import evictable_room
from tests.harness import objects
from tests.parity import pods
from tests.parity.dice import EXTENDED, NAMESPACES, NODE_LABELS, POD_LABELS, Dice

RESOURCES = ["cpu", "memory", "pods", *EXTENDED]


def decode(resource, manifest, **metadata):
    return resource.decode(json.dumps({**manifest, "metadata": manifest["metadata"] | metadata}).encode())


class History:
    """Drives a cache, and keeps the plain truth beside it."""

    def __init__(self, seed, size):
        self.dice, self.cache, self.serial = Dice(seed), Cache({"berth"}), itertools.count(1)
        self.names = [f"node-{number}" for number in range(size)]
        self.nodes, self.pods = {}, {}  # As the watches last showed them.
        self.assumed, self.nominated = {}, {}  # Node names by UID.
        self.heard = {PODS: set(), PENDING_PODS: set()}
        self.events = 0
        self.cache.subscribe(self.hear)
        self.by_app = self.cache.pods.add_indexer(
            "app", lambda pod: [(pod.labels.get("app"), pod.node_name)], ""
        )
        self.samples = [self.new_pod("sample") for _ in range(25)]
        self.selectors = [pod.node_affinity.required or pod.node_selector for pod in self.samples]
        terms = [term for pod in self.samples for _, term in pod.pod_affinity.preferred]
        self.queries = [
            PodQuery(term.selector, term.namespaces or None, self.dice.chance(0.5)) for term in terms
        ]

    def hear(self, event):
        self.events += 1
        if (heard := self.heard.get(event.resource)) is None:
            return
        if event.new is None:  # Or a nomination has ended, whose start is not announced.
            heard.discard((event.old.uid, event.old.node_name))
        elif event.old is None:
            assert (event.new.uid, event.new.node_name) not in heard
            heard.add((event.new.uid, event.new.node_name))

    def new_pod(self, name):
        dice = self.dice
        manifest = pods.pod(dice, name, self.names)
        if dice.chance(0.05):
            manifest["spec"]["overhead"] = {"memory": "9Ei"}
        manifest["spec"]["priority"] = dice.choice([0, 5, 9])
        return decode(PODS, manifest, uid=f"uid-{next(self.serial)}", resourceVersion=str(next(self.serial)))

    # Events

    def put_node(self, name=None):
        dice = self.dice
        name = name or dice.choice(self.names)
        old = self.nodes.get(name)
        manifest = objects.node(
            name,
            cpu=dice.randint(1, 8),
            memory=dice.choice(["8Gi", "9Ei"]),
            labels=dice.labels(NODE_LABELS) | {"unique": str(next(self.serial))},
            extra=dict.fromkeys(dice.some(EXTENDED, 1, least=0), 4) if dice.chance(0.2) else {},
            status={"images": [{"names": dice.some("abc", 2), "sizeBytes": 1}]},
        )
        uid = old.uid if old and dice.chance(0.8) else f"uid-{next(self.serial)}"
        self.nodes[name] = decode(NODES, manifest, uid=uid)
        self.cache.put_node(self.nodes[name])

    def delete_node(self):
        name = self.dice.choice(self.names)
        self.nodes.pop(name, None)
        self.cache.delete_node(name)

    def put_pod(self, pod):
        old = self.pods.get(pod.key)
        if old and (old.uid != pod.uid or pod.finished):
            self.drop(old)
        if not pod.finished:
            self.pods[pod.key] = pod
            if pod.nominated_node_name != (old.nominated_node_name if old and old.uid == pod.uid else ""):
                self.nominated[pod.uid] = pod.nominated_node_name
            if pod.node_name:
                self.assumed.pop(pod.uid, None)
            if pod.node_name or pod.terminating or pod.uid in self.assumed:
                self.nominated.pop(pod.uid, None)
        self.cache.put_pod(pod)

    def drop(self, pod):
        del self.pods[pod.key]
        self.assumed.pop(pod.uid, None)
        self.nominated.pop(pod.uid, None)

    def create_pod(self):
        """Names are few, so some pods replace a namesake whose deletion was missed."""
        pod = self.new_pod(f"pod-{self.dice.randrange(len(self.names))}")
        self.put_pod(replace(pod, node_name=self.dice.choice(self.names)) if self.dice.chance(0.5) else pod)

    def update_pod(self):
        dice = self.dice
        if pod := self.pick(self.pods.values()):
            change = dice.choice(
                [
                    {"labels": dice.labels(POD_LABELS)},
                    {"terminating": True},
                    {"phase": "Succeeded"},
                    {"requests": dice.choice(self.samples).requests},
                    {"nominated_node_name": dice.choice(["", *self.names])},
                    {"node_name": pod.node_name or self.assumed.get(pod.uid) or dice.choice(self.names)},
                    {"node_name": pod.node_name or dice.choice(self.names)},
                ]
            )
            self.put_pod(replace(pod, resource_version=str(next(self.serial)), **change))

    def delete_pod(self):
        if pod := self.pick(self.pods.values()):
            self.drop(pod)
            self.cache.delete_pod(pod.key)

    def relist(self):
        """What is known comes again, and what is missing from the list is deleted."""
        for pod in [pod for pod in self.pods.values() if self.dice.chance(0.1)]:
            self.drop(pod)
        for resource, listed in ((NODES, self.nodes), (PODS, self.pods)):
            feed = self.cache.feed(resource)
            for each in listed.values():
                feed.put(each)
            for key in sorted(feed.keys() - listed.keys()):
                feed.delete(key)

    def assume(self):
        if pod := self.pick(self.waiting()):
            self.assumed[pod.uid] = self.dice.choice(self.names)
            self.nominated.pop(pod.uid, None)
            self.cache.assume(pod, self.assumed[pod.uid])

    def forget(self):
        """The binder may also forget a pod that the watch has settled."""
        if pod := self.pick(self.pods.values()):
            self.assumed.pop(pod.uid, None)
            self.cache.forget(pod)

    def nominate(self):
        if pod := self.pick(self.waiting()):
            self.nominated[pod.uid] = self.dice.choice(["", *self.names])
            self.cache.nominate(pod, self.nominated[pod.uid])

    def trial(self, depth=0):
        dice, events = self.dice, self.events
        before = dict(self.pods), dict(self.assumed), dict(self.nominated)
        with self.cache.trial() as trial:
            for _ in range(dice.randint(1, 4)):
                if dice.chance(0.5) and (pod := self.pick(self.waiting())):
                    self.assumed[pod.uid] = dice.choice(self.names)
                    self.nominated.pop(pod.uid, None)
                    trial.add(pod, self.assumed[pod.uid])
                elif pod := self.pick(self.placed()):
                    self.drop(pod)
                    trial.remove(pod)
            if depth < 2 and dice.chance(0.4):
                self.trial(depth + 1)
            if dice.chance(0.5):
                self.check_state()
        self.pods, self.assumed, self.nominated = before
        assert self.events == events

    # The truth

    def pick(self, choices):
        choices = list(choices)
        return self.dice.choice(choices) if choices else None

    def current(self):
        return [replace(p, node_name=self.assumed.get(p.uid, p.node_name)) for p in self.pods.values()]

    def placed(self):
        return [pod for pod in self.current() if pod.node_name]

    def waiting(self):
        return [pod for pod in self.current() if not pod.node_name and not pod.terminating]

    def nominees(self):
        return [
            replace(p, node_name=self.nominated[p.uid]) for p in self.waiting() if self.nominated.get(p.uid)
        ]

    def check_events(self):
        """A listener that adds up the events knows who waits and who holds room where."""
        assert self.heard[PODS] == {(pod.uid, pod.node_name) for pod in self.placed()}
        assert self.heard[PENDING_PODS] == {(pod.uid, "") for pod in self.pods.values() if not pod.node_name}
        assert self.cache.assumed.keys() == self.assumed.keys()

    def check_state(self):
        cache, placed, nominees = self.cache, self.placed(), self.nominees()
        assert {pod.key: pod for pod in cache.pods} == {pod.key: pod for pod in self.current()}
        assert {(key, pod.uid) for key in self.by_app for pod in self.by_app[key]} == {
            ((pod.labels.get("app"), pod.node_name), pod.uid) for pod in self.current()
        }
        assert {uid: each.node_name for uid, each in cache.nominations.items()} == {
            pod.uid: pod.node_name for pod in nominees
        }
        assert cache.table.infos.keys() == {*self.nodes, *(pod.node_name for pod in placed + nominees)}
        for name, info in cache.table.infos.items():
            assert info.pods.keys() == {pod.uid for pod in placed if pod.node_name == name}
        assert cache.table.image_holders == Counter(i for node in self.nodes.values() for i in node.images)
        everyone = cache.table.all()
        assert {node.name: node for node in everyone} == self.nodes
        self.check_columns(self.dice.choice([everyone, everyone[1:], everyone[:3]]), placed, nominees)
        self.check_aggregates(placed)

    def check_columns(self, nodes, placed, nominees):
        dice, table = self.dice, self.cache.table

        def totals(some, resource, field="requests"):
            sums = Counter()
            for pod in some:
                sums[pod.node_name] += 1 if resource == "pods" else getattr(pod, field).get(resource, 0)
            return [min(sums[node.name], INT64_MAX) for node in nodes]

        for resource in dice.some(RESOURCES, 3):
            offered = [min(node.allocatable.get(resource, 0), INT64_MAX - 1) for node in nodes]
            assert nodes.allocatable(resource).tolist() == offered
            used, held = totals(placed, resource), totals([p for p in nominees if p.priority >= 5], resource)
            assert nodes.requested(resource).tolist() == used
            free = [max(a - b - c, -INT64_MAX) for a, b, c in zip(offered, used, held, strict=True)]
            assert nodes.respecting(Respected(5)).free(resource).tolist() == free
            lesser = totals([pod for pod in placed if pod.priority <= 5], resource)
            assert evictable_room(table, 5)(resource)[nodes.rows].tolist() == lesser
        assert table.non_zero_requested("cpu")[nodes.rows].tolist() == totals(
            placed, "cpu", "non_zero_requests"
        )

        for selector in dice.some(self.selectors, 4):
            by_name = isinstance(selector, NodeSelector)
            expected = [selector.matches(*[node.name] * by_name, node.labels) for node in nodes]
            assert nodes.matching(selector).tolist() == expected
        for key in ("unique", dice.choice(list(NODE_LABELS))):
            label = table.label(key)
            assert [label.values[i] for i in label.ids[nodes.rows]] == [n.labels.get(key) for n in nodes]
            assert not label.ids[~table.present].any()

    def check_aggregates(self, placed):
        """Each is first asked for at some later point, and must catch up."""
        dice, cache = self.dice, self.cache

        def by_name(counts):
            column = counts.column(cache.table.size)
            assert counts.by_row == {row: column[row] for row in np.flatnonzero(column)}
            return Counter({cache.table.by_row[row].name: count for row, count in counts.by_row.items()})

        for query in dice.some(self.queries, 4):
            expected = Counter(pod.node_name for pod in placed if query.matches(pod))
            assert by_name(cache.aggregate(PodCounts, PodCounts).of(query)) == expected

        port = HostPort("0.0.0.0", "TCP", dice.randrange(8000, 8006))
        users = [p for p in placed for h in p.host_ports if (h.protocol, h.port) == ("TCP", port.port)]
        clashing = cache.aggregate(UsedPorts, UsedPorts).clashing(port)
        assert sum(map(by_name, clashing), Counter()) == Counter(pod.node_name for pod in users)

        pod, expected, found = dice.choice(self.samples), Counter(), Counter()
        labels = NAMESPACES[pod.namespace]
        for holder in placed:
            rules = holder.pod_affinity
            terms = [(Role.REQUIRES, 1, t) for t in rules.required]
            terms += [(Role.FORBIDS, 1, t) for t in rules.forbidden]
            terms += [(Role.PREFERS if w > 0 else Role.DISLIKES, abs(w), t) for w, t in rules.preferred]
            for role, weight, term in terms:
                if term.in_namespace(holder.namespace).selects(pod.namespace, labels, pod.labels):
                    expected[role, term.topology_key, holder.node_name] += weight
        for forbidding in (True, False):
            terms = cache.aggregate(PlacedTerms, lambda: PlacedTerms(lambda: cache.in_trial))
            summands = terms.selecting(pod, labels, forbidding=forbidding)
            for role, key, counts in summed(summands, cache.table.size):
                found.update({(role, key, name): count for name, count in by_name(counts).items()})
        assert found == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [3, 12, 24, 50])
def test_incremental_state_equals_the_truth(seed, size, monkeypatch):
    monkeypatch.setattr(pod_counts, "_MAX_QUERIES", 6)  # So that queries fall out of use and come back.
    monkeypatch.setattr("scheduler.cache.row_counts._KEEP_DENSE_FROM", 2)
    monkeypatch.setattr("scheduler.plugins.affinity_terms.MANY_TERMS", 2)
    monkeypatch.setattr("scheduler.cache.resource_columns._MAX_COLUMNS", 2)
    history = History(seed, size)
    for name in history.names[: size * 2 // 3]:
        history.put_node(name)
    events = [history.create_pod] * 5 + [history.update_pod] * 5 + [history.put_node] * 3
    events += [history.assume, history.nominate] * 2
    events += [history.delete_node, history.delete_pod, history.forget, history.trial]
    for step in range(250):
        (history.relist if step % 60 == 59 else history.dice.choice(events))()
        history.check_events()
        if history.dice.chance(0.4):  # Columns are repaired when read, after one change or after many.
            history.check_state()

    for pod in list(history.pods.values()):
        history.cache.delete_pod(pod.key)
    for name in history.names:
        history.cache.delete_node(name)
    table = history.cache.table
    assert not (table.infos or table.image_holders or history.cache.assumed or history.cache.nominations)
    assert not table.largest_allocatable
    assert not any(table.requested(each).any() or table.allocatable(each).any() for each in RESOURCES)
