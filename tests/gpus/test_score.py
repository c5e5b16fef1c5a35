"""UsableGPURoom: the choices that it is for, and its arithmetic against the definition."""

import random
from functools import cache

import pytest

from tests.devices.manifests import claim, device, device_class, gang, request, resource_slice, user
from tests.gpus.support import (
    GPU,
    SCORE,
    WITHOUT_SCORE,
    card_node,
    elsewhere,
    plugin_node,
    resident,
    sharer,
    under_preset,
)
from tests.harness.objects import node, pod
from tests.replay.support import replayed


def scores(cluster, manifest):
    return {name: each.get(SCORE) for name, each in cluster.evaluate(manifest).scores.items()}


def mix_of(cluster):
    return cluster.frameworks["berth"].plugins[SCORE]._learner.mix().counts


@pytest.mark.parametrize(("profile", "chosen"), [(None, "roomy"), (WITHOUT_SCORE, "tight")])
def test_a_pod_does_not_take_the_last_cpus_beside_free_gpus(profile, chosen):
    old = [pod(f"old{n}", nodeName="tight", requests={GPU: 1, "cpu": 6}) for n in range(4)]
    cluster = under_preset(plugin_node("tight", cpu=32), plugin_node("roomy"), *old, profile=profile)
    assert cluster.evaluate(pod("p", requests={GPU: 1, "cpu": 8})).node == chosen


@pytest.mark.parametrize("size", [2, 4])
def test_a_small_pod_leaves_an_empty_node_whole(size):
    old = [pod(f"old{n}", nodeName="used", requests={GPU: size, "cpu": 8}) for n in range(8 // size - 1)]
    cluster = under_preset(plugin_node("used"), plugin_node("empty"), *old)
    assert cluster.evaluate(pod("p", requests={GPU: 1, "cpu": 1})).node == "used"


def test_a_pod_without_gpus_keeps_off_the_cpus_that_gpus_need():
    old = pod("old", nodeName="gpus", requests={GPU: 1, "cpu": 8})
    cluster = under_preset(plugin_node("gpus"), node("plain", cpu=128), old)
    assert cluster.evaluate(pod("p", requests={"cpu": 32})).node == "plain"


@pytest.mark.parametrize("wanted", ["a", "b"])
def test_a_model_that_others_need_is_left_to_them(wanted):
    picky = pod("picky", requests={GPU: 1}, nodeSelector={"model": wanted}, schedulerName="other")
    cluster = under_preset(*(plugin_node(name, labels={"model": name}) for name in "ab"), picky)
    assert cluster.evaluate(pod("p", requests={GPU: 1})).node != wanted


def test_a_preference_of_the_pod_outweighs_it():
    old = [pod(f"old{n}", nodeName="tight", requests={GPU: 1, "cpu": 6}) for n in range(4)]
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["tight"]}]}
    liking = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    cluster = under_preset(plugin_node("tight", cpu=32), plugin_node("roomy"), *old)
    probe = pod("p", requests={GPU: 1, "cpu": 8}, affinity={"nodeAffinity": liking})
    assert cluster.evaluate(probe).node == "tight"


def test_there_is_no_score_without_the_preset_without_gpus_or_where_best_fit_will_do():
    nodes, probe = [plugin_node("a"), plugin_node("b")], pod("p", requests={GPU: 1, "cpu": 1})
    assert scores(under_preset(*nodes), probe) == {"a": 100, "b": 100}
    for cluster, manifest in (
        (under_preset(*nodes, preset=None), probe),
        (under_preset(node("a"), node("b")), pod("p", requests={"cpu": 1})),
        (under_preset(*nodes), pod("p", requests={GPU: 1})),
    ):
        assert scores(cluster, manifest) == {"a": None, "b": None}


def test_it_works_without_dynamic_resources():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    cluster = under_preset(profile=profile)
    cluster.add(plugin_node("tight", cpu=8), plugin_node("roomy"))
    assert cluster.evaluate(pod("p", requests={GPU: 1, "cpu": 8})).node == "roomy"


@pytest.mark.parametrize(("others", "card"), [(50, "d0"), (35, "d1")])
def test_the_card_depends_on_the_mix(others, card):
    """A share of 20 leaves 20 of d0 or 35 of d1. That spoils d1 for shares of 50, and d0 for those of 35."""
    cluster = under_preset(
        *card_node("a"),
        *resident("x", 60, "a", "d0"),
        *resident("y", 45, "a", "d1"),
        *elsewhere("other", others, count=200),
        *sharer("p", 20),
    )
    assert cluster.drain() == {"p": "a"}
    assert cluster.devices_of("p") == [card]


@pytest.mark.parametrize(("preset", "card"), [("gpu", "d1"), (None, "d0")])
def test_a_share_fills_a_card_before_it_opens_another(preset, card):
    cluster = under_preset(*card_node("a"), *resident("x", 50, "a", "d1"), *sharer("p", 50), preset=preset)
    assert cluster.drain() == {"p": "a"}
    assert cluster.devices_of("p") == [card]


def test_a_selector_that_fails_on_a_later_card_does_not_fail_the_pod():
    host, cards = card_node("a")
    cards["spec"]["devices"][0] |= device("d0", fast=True)
    fast = request("r", "device.attributes['gpu.example.com'].fast", capacity={"requests": {"memory": "50"}})
    cluster = under_preset(host, cards, *resident("x", 50, "a", "d1"), claim("p", fast), user("p"))
    assert cluster.drain() == {"p": "a"}
    assert cluster.devices_of("p") == ["d0"]


def test_a_share_is_measured_against_each_model_of_card():
    """Two shares fill a card of 100, and leave 40 of a card of 140 that none of them could use."""
    cluster = under_preset(*card_node("small", 1, 100), *card_node("odd", 1, 140), *sharer("p", 50))
    assert cluster.drain() == {"p": "small"}


@pytest.mark.parametrize("by_claim", [True, False])
def test_whole_devices_are_packed_onto_the_fullest_node(by_claim):
    cluster = under_preset(device_class("answering", extendedResourceName=GPU))
    for name in "abcd":
        cluster.add(node(name), resource_slice(name, 4))
    for name in "pqrs":
        cluster.add(*((claim(name), user(name)) if by_claim else [pod(name, requests={GPU: 1})]))
    assert len(set(cluster.drain().values())) == 1


def test_each_pod_counts_once_whatever_trials_and_retries_it_goes_through():
    cluster = under_preset(node("a"), resource_slice("a", 2), node("b"), *gang(3))
    cluster.drain()
    assert list(mix_of(cluster).values()) == [3]
    cluster.add(resource_slice("b", 2)).queue.end_backoffs()
    assert sorted(set(cluster.drain().values())) == ["a", "b"]
    assert list(mix_of(cluster).values()) == [3]


def test_a_pod_whose_claim_comes_late_is_counted():
    late_claim, late = sharer("late", 30)
    cluster = under_preset(*card_node("a"), *card_node("b"), late)
    assert not mix_of(cluster)
    assert cluster.add(late_claim).drain()["late"] in "ab"
    assert list(mix_of(cluster).values()) == [1]


def test_the_mix_follows_a_change_of_workload_and_keeps_no_pod_that_has_gone():
    cluster = under_preset()
    for cpu, count in ((1, 4000), (8, 3000)):
        pods = [pod(f"p{n}", requests={GPU: 1, "cpu": cpu}, nodeName="gone") for n in range(count)]
        commonest = next(iter(mix_of(cluster.add(*pods))))
        assert commonest.ask.cpu == 1000 * cpu
        for each in pods:
            cluster.delete(each)
    assert not cluster.frameworks["berth"].plugins[SCORE]._learner._known


# The definition, for one node at a time. A kind is hundredths of a card, cores and a label or None.


def usable_room(cards, cores, label, kinds):
    shares = [(size, 1 / len(kinds)) for size, _, wants in kinds if size < 100]

    @cache
    def filled(free):
        fitting = [(size, chance) for size, chance in shares if size <= free]
        expected = sum(chance * (size + filled(free - size)) for size, chance in fitting)
        return max(expected / (0.005 + sum(c for _, c in fitting)), filled(free - 1)) if fitting else 0

    worth = sum(1 if free == 100 else 0.95 * filled(free) / 100 + 0.05 * (free / 100) ** 2 for free in cards)
    total = 0
    for size, needs, wants in kinds:
        has_cards = max(cards) >= size if size < 100 else cards.count(100) >= size // 100
        if has_cards and cores >= needs and wants in (None, label):
            room = worth - (cards.count(100) % (size // 100) if size > 100 else 0)
            total += (2 * room + min(room, cores / needs * size / 100)) / 3
    return total / len(kinds), worth


def waste(cards, cores, label, kinds, size, needs):
    if size < 100:
        choices = [[*cards[:n], free - size, *cards[n + 1 :]] for n, free in enumerate(cards) if free >= size]
    else:
        choices = [[0] * (size // 100) + sorted(cards)[: -size // 100]]
    after, _ = max((usable_room(each, cores - needs, label, kinds) for each in choices), key=lambda r: r[1])
    return usable_room(cards, cores, label, kinds)[0] - after - size / 100 + sum(cards) / 100_000


@pytest.mark.parametrize("seed", range(15))
def test_the_scores_are_those_of_the_definition(seed):
    dice, cluster, kinds, nodes = random.Random(seed), under_preset(), [], {}

    def fields(size, cores, wants):
        kinds.append((size, cores, wants))
        return {"requests": {"cpu": cores}, "nodeSelector": {"model": wants} if wants else {}}

    def waiting(name, size, wants, **more):
        asked = (
            request(count=size // 100) if size >= 100 else request(capacity={"requests": {"memory": size}})
        )
        return claim(name, asked), user(name, **fields(size, dice.choice((1, 3, 9)), wants), **more)

    for name in (f"n{number}" for number in range(12)):
        cards, cores, label = [100] * dice.choice((1, 2, 4)), dice.choice((12, 24, 48)), dice.choice("xy")
        cluster.add(*card_node(name, len(cards), cpu=cores, labels={"model": label}))
        for card in dice.sample(range(len(cards)), dice.randrange(len(cards))):
            size, needs = dice.choice((20, 35, 47, 81)), dice.choice((1, 3))
            cluster.add(*resident(f"{name}-{card}", size, name, f"d{card}", **fields(size, needs, None)))
            cards[card], cores = 100 - size, cores - needs
        nodes[name] = cards, cores, label
    for number in range(10):
        size, wants = dice.choice((20, 35, 100, 200, 400)), dice.choice((None, None, "x"))
        cluster.add(*waiting(f"other{number}", size, wants, schedulerName="other"))
    probe_claim, probe = waiting("probe", dice.choice((20, 35, 47, 100, 200)), None)
    got = scores(cluster.add(probe_claim), probe)
    wastes = {name: waste(*nodes[name], kinds, *kinds[-1][:2]) for name in got}
    assert len(got) > 1
    expected = {name: 100 / (1 + 100 * (each - min(wastes.values()))) for name, each in wastes.items()}
    assert got == pytest.approx(expected, abs=0.51)


@pytest.mark.parametrize("seed", range(3))
def test_remembered_scores_are_those_that_would_be_worked_out_afresh(seed):
    dice, cluster, placed = random.Random(seed), under_preset(), []
    plugin, probe_claim, probe = cluster.frameworks["berth"].plugins[SCORE], *sharer("probe", 30)
    cluster.add(probe_claim, *card_node("first", 8), *card_node("second", 8))
    cluster.add(*elsewhere("picky", 40, count=150, requests={"cpu": 4}, nodeSelector={"model": "x"}))
    for step in range(50):
        name, roll = f"n{dice.randrange(12)}", dice.random()
        if roll < 0.35:
            shape = dice.choice((1, 4)), dice.choice((100, 200)), dice.choice((8, 32))
            cluster.add(*card_node(name, *shape, labels={"model": dice.choice("xy")}))
        elif roll < 0.45 and cluster.cache.nodes.get(name):
            cluster.delete(node(name))
        elif roll < 0.6 and placed:
            for manifest in reversed(placed.pop(dice.randrange(len(placed)))):
                cluster.delete(manifest)
        else:
            placed.append(sharer(f"p{step}", dice.choice((20, 45)), requests={"cpu": dice.choice((1, 4))}))
            cluster.add(*placed[-1]).drain()
        remembered, kept = scores(cluster, probe), plugin._waste
        plugin._waste = None
        stored = cluster.attempt(probe)
        nodes = stored.feasible()
        plugin._learner, learner = Frozen(kept.mix), plugin._learner
        afresh = dict(zip((each.name for each in nodes), stored.scores(nodes)[SCORE].tolist(), strict=True))
        plugin._waste, plugin._learner = kept, learner
        cluster.delete(probe)
        assert remembered == afresh


class Frozen:
    def __init__(self, mix):
        self.mix = lambda: mix


def test_a_replay_allocates_more_with_it_than_without(tmp_path):
    dice = random.Random(1)
    kinds = [(1, 12), (1, 12), (1, 3), (0.8, 3), (0.47, 10), (0.65, 12), (0.32, 4), (0, 24)]
    jobs = [dice.choice(kinds) for _ in range(330)]
    trace = "name,submit,duration,gpu,cpu\n" + "\n".join(
        f"j{n},{n},,{g},{c}" for n, (g, c) in enumerate(jobs)
    )
    nodes = [plugin_node(f"a{n}", 8, 96) for n in range(16)] + [
        plugin_node(f"b{n}", 2, 104) for n in range(12)
    ]

    def allocated(**options):
        history = replayed(tmp_path, trace, nodes, preset="gpu", **options)
        return sum(job["gpus"] for job in history["jobs"] if job["runs"])

    assert allocated() > allocated(profile=WITHOUT_SCORE) + 5
