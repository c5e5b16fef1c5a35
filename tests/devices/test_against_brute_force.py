"""Through random histories, berth filters, scores and allocates as a search of every possibility does."""

from collections import Counter
from functools import partial

import pytest
from kubernetes.utils import parse_quantity

from scheduler.framework.status_error import StatusError
from scheduler.plugins.devices import device_table, held_devices, picks, share_filter, tracker
from tests.devices import brute_force, manifests
from tests.devices.generated_sharing import NIC, Sharing
from tests.devices.offline import Offline
from tests.harness import objects
from tests.parity.dice import Dice

NODES = ["n0", "n1", "n2", "n3"]


class History:
    def __init__(self, seed):
        self.dice = Dice(seed)
        self.make = Sharing(self.dice, for_1_34=False)
        self.berth = Offline()
        self.outcomes = Counter()
        self._manifests = {}
        self._allocations = {}  # By claim: the results, and how to give them up.
        self._has_network = seed % 2
        self.apply(*self.make.classes(), *map(objects.node, NODES))
        self.apply(*(each for node in NODES for each in self.make.local_slices(node, 5)))
        self.apply(*(self.make.part_of_pool(NODES) for _ in range(6 * self._has_network)))

    def apply(self, *changed):
        for each in changed:
            self._manifests[each["apiVersion"], each["kind"], each["metadata"]["name"]] = each
            self.berth.apply(each)

    def change(self):
        dice, make, node = self.dice, self.make, self.dice.choice(NODES)
        kind = dice.choice("snbrdff" + "wwp" * self._has_network)
        removable = [key for key in self._manifests if key[1] in ("ResourceSlice", "DeviceTaintRule")]
        if kind == "s":
            self.apply(*make.local_slices(node, 5))
        elif kind == "n":  # Another driver has a pool of the same name.
            self.apply(*make.local_slices(node, 2, driver=NIC))
        elif kind == "b":
            self.apply(make.waiting_slice(node))
        elif kind == "r":
            self.apply(make.rule(dice.choice(["one", "two"]), [*NODES, "wide"]))
        elif kind == "w":
            self.apply(make.part_of_pool(NODES))
        elif kind == "p":
            self.apply(make.spanning_slice("far", NODES, 5))
        elif kind == "d" and removable:
            self.berth.delete(self._manifests.pop(dice.choice(removable)))
        elif self._allocations:
            self._allocations.pop(dice.choice(sorted(self._allocations)))[1]()

    def decide(self, name):
        claims = [self.make.claim(f"{name}-{n}") for n in range(self.dice.choice([1, 1, 1, 2]))]
        pod = manifests.user(name, *(each["metadata"]["name"] for each in claims))
        self.berth.add(*claims)
        results = [each for results, _ in self._allocations.values() for each in results]
        world = brute_force.World(self._manifests.values(), results)
        fits = {node: found for node in NODES if (found := world.first_fit(claims, node))}
        if "error" in fits.values():
            with pytest.raises(StatusError, match="is currently being updated"):
                self.berth.attempt(pod).feasible()
            return
        evaluation = self.berth.evaluate(pod)
        assert sorted(evaluation.feasible) == sorted(fits)
        self.outcomes[bool(fits)] += 1
        points = {
            node: sum({(p.claim, p.request): p.points for p in found}.values())
            for node, found in fits.items()
        }
        if len(set(points.values())) > 1:
            self.outcomes["scored"] += 1
            scores = {node: each["DynamicResources"] for node, each in evaluation.scores.items()}
            assert scores == {node: 2 * (100 * each // max(points.values())) for node, each in points.items()}
        if fits:
            node = self.dice.choice(sorted(fits))
            self._place(pod, claims, node, fits[node])

    def _place(self, pod, claims, node, expected):
        placement = self.berth.reserve(pod, node)
        documents = [self.berth.assumed(each["metadata"]["name"]) for each in claims]
        results = [each for document in documents for each in document["devices"]["results"]]
        assert list(map(_essentials, results)) == [
            (each.request, each.offer.id, each.offer.is_shared, brute_force.consumed_by(each))
            for each in expected
        ]
        if self.dice.chance(0.5):
            self._allocations[pod["metadata"]["name"]] = results, placement.release
            return
        placement.release()  # The same allocations now come from the watch, as another scheduler's would.
        for claim, document in zip(claims, documents, strict=True):
            self.berth.apply({**claim, "status": {"allocation": document}})
            release = partial(self.berth.apply, claim)
            self._allocations[claim["metadata"]["name"]] = document["devices"]["results"], release


def _essentials(result):
    consumed = {name: parse_quantity(each) for name, each in result.get("consumedCapacity", {}).items()}
    return (
        result["request"],
        (result["driver"], result["pool"], result["device"]),
        "shareID" in result,
        consumed,
    )


def play(seeds):
    outcomes = Counter()
    for seed in seeds:
        history = History(seed)
        for step in range(30):
            if history.dice.chance(0.6):
                history.change()
            history.decide(f"p{step}")
        outcomes += history.outcomes
    return outcomes


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 200), marks=pytest.mark.slow)], ids=str)
def test_random_histories(seeds, monkeypatch):
    monkeypatch.setattr(device_table, "_SMALL", 0)
    outcomes = play(seeds)
    assert min(outcomes[True], outcomes[False]) > 5 * len(seeds) and outcomes["scored"] > len(seeds) / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        (share_filter, "_most_taken", lambda *_: 0),
        (share_filter.ShareFilter, "_reaches_beyond_table", lambda *_: False),
        (tracker.DeviceTracker, "_forget_pool", lambda *_: None),
        (picks.Picks, "_consumes_counters", lambda _, device: bool(device.counters)),
        (held_devices.HeldDevices, "is_taken", lambda self, device: device.id in self._whole),
    ],
    ids=lambda fault: fault[1],
)
def test_the_histories_find_a_fault(fault, monkeypatch):
    monkeypatch.setattr(*fault)
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        play(range(300))
