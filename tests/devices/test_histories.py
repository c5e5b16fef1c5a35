"""Through random histories no wake-up is missed, kept verdicts are right, and no device is held twice."""

from collections import Counter

import pytest

from scheduler.framework.budget import Budget
from scheduler.plugins.devices.allocator import allocate
from scheduler.plugins.devices.filter_cache import FITS
from scheduler.plugins.devices.held_devices import HeldDevices
from scheduler.plugins.devices.limits import STEPS_PER_NODE
from scheduler.plugins.devices.pools import Generation, pools_of
from scheduler.plugins.devices.requests import AllocationError
from tests.devices import generated, manifests
from tests.devices.generated_sharing import Sharing
from tests.devices.offline import steps
from tests.harness import objects
from tests.hints.completeness import Checker
from tests.parity.dice import Dice

NODES = ["n0", "n1", "n2"]
CLAIMS = [f"c{number}" for number in range(10)]


def history(dice, length):
    existing = {}
    for step in range(length):
        node, kind = dice.choice(NODES), dice.choice("nnssffkcccopppdddd")
        if kind == "d" and existing:
            yield "delete", existing.pop(dice.choice(sorted(existing)))
            continue
        if kind == "n":
            manifest = objects.node(node, labels=dice.labels({"rack": ["r1", "r2"]}))
        elif kind == "s":
            manifest = dice.choice(generated.local_slices(dice, node, 4, plain=False))
        elif kind == "f":
            manifest = generated.network_slice(dice, f"far-{node}", 5)
        elif kind == "k":
            manifest = dice.choice([*generated.classes(), manifests.device_class("gpu", "false")])
        elif kind == "c":
            manifest = generated.claim(dice, dice.choice(CLAIMS), counts=(1, 1, 2))
            manifest["metadata"]["uid"] = str(step)
        elif kind == "o":  # Another scheduler allocates, or a claim is deallocated.
            manifest = manifests.claim(f"theirs-{node}")
            if dice.chance(0.6):
                manifest = manifests.allocated(manifest, node, *dice.some(["d0", "d1", "d2"], 3), node=node)
        else:
            narrowed = dice.fields(nodeSelector=(0.3, lambda: {"rack": "r1"}))
            claims = dice.some([*CLAIMS, f"theirs-{node}"], dice.choice([1, 1, 2]))
            manifest = manifests.user(f"p{step}", *claims, **narrowed)
        existing[manifest["kind"], manifest["metadata"]["name"]] = manifest
        yield "apply", manifest


def cured_for_devices(checker):
    """A pod that waits for room and devices together has a suffix on the plugin's name."""
    return sum(count for name, count in checker.cured.items() if name.startswith("DynamicResources"))


def check_against_a_fresh_look(scheduler):
    plugin = scheduler.frameworks["berth"].plugins["DynamicResources"]
    assumed = Counter(
        device for each in plugin._assume_cache._assumed.values() for device in each.allocation.held
    )
    assert max(assumed.values(), default=1) == 1
    held = HeldDevices()
    for each in (*plugin._assume_cache._assumed.values(), *plugin._pod_claims._claims):
        if each.allocation:
            held.count(each.allocation, 1)
    assert vars(plugin._tracker.held) == vars(held)

    slices = [each for name in ("", *NODES) for each in plugin._tracker._by_node[name]]
    nodes = scheduler.cache.table.all()
    shared, cache, classes = scheduler.scheduler.shared, plugin._filter_cache, plugin._pod_claims._classes
    shared.budget = Budget(scheduler.clock)
    for claim in list(plugin._pod_claims._claims)[-4:]:
        if not all(classes.get(each.device_class) for request in claim.demand.requests for each in request):
            continue
        requests = cache.requests([claim], STEPS_PER_NODE)
        for position, node in enumerate(nodes):
            pools = pools_of(
                [each for each in slices if each.node_selection.includes(node.name, node.labels)],
                node,
                lambda name: Generation([each for each in slices if each.pool_name == name]),
            )
            try:
                fits = allocate(requests, pools, held, steps()) is not None
            except AllocationError as error:
                fits = str(error)
            try:
                (code,), _ = cache.filter([claim], nodes.indices[position : position + 1], STEPS_PER_NODE)
            except AllocationError as error:
                assert fits == str(error)
            else:
                assert fits == (code == FITS)


@pytest.mark.slow
def test_random_histories():
    cured = 0
    for seed in range(25):
        checker = Checker()
        for manifest in generated.classes():
            checker.apply(manifest)
        for verb, manifest in history(Dice(seed), 120):
            getattr(checker, verb)(manifest)
            check_against_a_fresh_look(checker.scheduler)
        cured += cured_for_devices(checker)
    assert cured > 50


def history_of_sharing(dice, length):
    make, existing = Sharing(dice, for_1_34=False), {}
    for step in range(length):
        node, kind = dice.choice(NODES), dice.choice("nsswwfrkppppdddd")
        if kind == "d" and existing:
            yield "delete", existing.pop(dice.choice(sorted(existing)))
            continue
        changed = {
            "n": [objects.node(node)],
            "s": make.local_slices(node, 3),
            "w": [make.part_of_pool(NODES)],
            "f": [make.spanning_slice("far", NODES, 3)],
            "r": [make.rule("rule", [*NODES, "wide"])],
            "k": [dice.choice([*make.classes(), manifests.device_class("gpu", "false")])],
        }.get(kind) or [make.claim(f"p{step}"), manifests.user(f"p{step}")]
        for manifest in changed:
            existing[manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]] = manifest
            yield "apply", manifest


@pytest.mark.slow
def test_no_wake_up_is_missed_with_shares_partitions_and_rules():
    cured = 0
    for seed in range(20):
        checker = Checker()
        for manifest in (*Sharing.classes(), *map(objects.node, NODES)):
            checker.apply(manifest)
        for verb, manifest in history_of_sharing(Dice(seed), 80):
            getattr(checker, verb)(manifest)
        cured += cured_for_devices(checker)
    assert cured > 50
