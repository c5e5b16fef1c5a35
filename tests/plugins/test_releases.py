"""The scores and sums that depend on the release. The expected values are worked out from the formulas."""

import random

import pytest

from scheduler.model.kubernetes_version import KubernetesVersion
from tests.core.offline import drain, offline, placements
from tests.harness.objects import container, node, pod

BALANCE = "NodeResourcesBalancedAllocation"
MI = 2**20


def at(minor, scheduler):
    scheduler.cache.put_kubernetes_version(KubernetesVersion(1, minor))
    return scheduler


def scores(scheduler, manifest, plugin):
    return {name: each[plugin] for name, each in scheduler.evaluate(manifest).scores.items()}


def test_from_1_36_the_balance_score_is_of_the_change_even_after_an_upgrade():
    rng, loads = random.Random(1), {}
    scheduler = offline()
    for name in map("n{}".format, range(40)):  # Enough for the scores to be cached.
        cpu, memory = loads[name] = rng.randrange(48), rng.randrange(60)
        scheduler.apply(node(name, cpu=64, memory="64Gi"))
        scheduler.apply(pod(f"on-{name}", nodeName=name, requests={"cpu": cpu, "memory": f"{memory}Gi"}))

    def balance(cpu, memory):
        return int((1 - abs(cpu - memory) / 128) * 100)

    after = {name: balance(cpu + 16, memory + 2) for name, (cpu, memory) in loads.items()}
    change = {name: 50 + (50 + after[name] - balance(*load)) // 2 for name, load in loads.items()}
    assert min(change.values()) < 75 < max(change.values())
    probe = pod("p", requests={"cpu": 16, "memory": "2Gi"})
    for minor, expected in ((31, after), (35, after), (36, change), (37, change), (35, after)):
        assert scores(at(minor, scheduler), probe, BALANCE) == expected


@pytest.mark.parametrize(("minor", "score"), [(35, 0), (36, 48), (37, 24)])
def test_the_image_of_a_volume(minor, score):
    """Half of the nodes have it, so it counts for 500Mi, between 23Mi and 1000Mi for each image."""
    images = [{"names": ["example.invalid/weights:latest"], "sizeBytes": 1000 * MI}]
    scheduler = at(minor, offline(node("has", status={"images": images}), node("lacks")))
    probe = pod("p", volumes=[{"name": "v", "image": {"reference": "example.invalid/weights"}}])
    assert scores(scheduler, probe, "ImageLocality") == {"has": score, "lacks": 0}


def resizing(*containers, init=(), infeasible=False, **status):
    """Each container is the CPUs that it asks for, is allocated, and has in force."""

    def specs(sizes, prefix):
        return [container(f"{prefix}{n}", {"cpu": size[0]}) for n, size in enumerate(sizes)]

    def statuses(sizes, prefix):
        return [
            {"name": f"{prefix}{n}", **sized(allocated, in_force)}
            for n, (_, allocated, in_force) in enumerate(sizes)
        ]

    verdict = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    status |= {
        "containerStatuses": statuses(containers, "c"),
        "initContainerStatuses": statuses(init, "i"),
        "conditions": [verdict] if infeasible else [],
    }
    return pod(
        "r", nodeName="n", containers=specs(containers, "c"), initContainers=specs(init, "i"), status=status
    )


def sized(allocated, in_force):
    return {
        "allocatedResources": allocated and {"cpu": str(allocated)},
        "resources": in_force and {"requests": {"cpu": str(in_force)}},
    }


@pytest.mark.parametrize(
    ("manifest", "until_1_36", "from_1_37"),
    [
        pytest.param(resizing((2, 2, 2), (1, 1, 1)), 3, 3, id="at rest"),
        pytest.param(resizing((3, 1, 1), (1, 3, 3)), 6, 4, id="one grows and one shrinks"),
        pytest.param(resizing((1, 4, 1), (1, 1, 3)), 7, 5, id="the allocated total is the largest"),
        pytest.param(resizing((9, 1, 2), (9, 2, 1), infeasible=True), 4, 3, id="infeasible"),
        pytest.param(resizing((1, 1, 1), init=[(2, 5, 5)]), 2, 5, id="an init container shrinks"),
        pytest.param(resizing((1, 3, None), (1, None, 2)), 3, 5, id="what is missing is taken from the rest"),
        pytest.param(resizing((1, 2, 2), **sized(3, 4)), 2, 4, id="the pod's own totals"),
        pytest.param(resizing((1, 2, 2), **sized(None, 4)), 2, 2, id="only if it has both"),
    ],
)
def test_a_pods_size_during_a_resize(manifest, until_1_36, from_1_37):
    for minors in ((36, 37, 36), (37, 36, 37)):
        scheduler = at(minors[0], offline(node("n", cpu=16)))
        scheduler.apply(manifest)
        for minor in minors:
            info = at(minor, scheduler).cache.table.infos["n"]
            cpus = from_1_37 if minor == 37 else until_1_36
            assert (info.requested["cpu"], info.non_zero["cpu"]) == (1000 * cpus, 1000 * cpus)
        scheduler.delete(manifest)
        assert info.requested == {}


def test_an_upgrade_that_shrinks_a_sum_wakes_a_pod_that_now_fits():
    scheduler = offline(node("n", cpu=6), resizing((3, 1, 1), (1, 3, 3)), pod("p", requests={"cpu": 2}))
    assert "Insufficient cpu" in drain(scheduler)[0].message
    at(37, scheduler).clock.advance(2)
    drain(scheduler)
    assert placements(scheduler)["p"] == "n"
