"""`--scale-up`, against adding one node after another by hand."""

import random

import pytest

from scheduler.simulation.what_if.fewest_copies import Trial, fewest_copies
from tests.harness.objects import node, pod
from tests.simulation.running import answer, manifest, places, running, save, simulate, workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def random_workload(dice, name):
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    spread = own | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules = dice.choice(
        [
            {},
            {},
            {},
            {"affinity": {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": HOST}]}}},
            {"affinity": {"podAffinity": {REQUIRED: [own | {"topologyKey": HOST}]}}},
            {"topologySpreadConstraints": [spread | {"topologyKey": dice.choice([HOST, ZONE])}]},
            {"nodeSelector": {ZONE: dice.choice("12")}},
        ]
    )
    fields, count = (
        {"requests": {"cpu": dice.choice([1, 1, 2, 3, 5, 7, 9])}, "pod": rules},
        dice.randint(1, 4),
    )
    if dice.random() < 0.25:
        gang = {"annotations": {"berth.scheduler/gang": "true"}}
        return count, workload("Job", name, parallelism=count, metadata=gang, **fields)
    return count, workload("Deployment", name, replicas=count, **fields)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 150))]
)
def test_no_other_number_of_copies_is_better(tmp_path, seed):
    dice = random.Random(seed)
    counts, workloads = zip(*(random_workload(dice, f"w{n}") for n in range(dice.randint(2, 4))), strict=True)
    first = {"priorityClassName": "system-node-critical"}
    agents = [workload("DaemonSet", "agent", requests={"cpu": 1}, pod=first)] * dice.randint(0, 1)
    cluster = [
        node("a", cpu=8, labels={ZONE: "1"}),
        node("b", cpu=6, labels={ZONE: "2"}),
        *agents,
        *workloads,
    ]

    def pending(count):
        copies = (node(f"a-new-{n + 1}", cpu=8, labels={ZONE: "1"}) for n in range(count))
        return simulate(save(tmp_path / "by-hand", *cluster, *copies)).summary.pending

    by_hand = [pending(count) for count in range(sum(counts) + 2)]
    summary = answer(save(tmp_path / "input", *cluster), "--scale-up", "a")["summary"]
    assert (summary["pending"], summary["nodesAdded"]) == (min(by_hand), by_hand.index(min(by_hand))), by_hand


def test_the_search_finds_the_fewest_however_the_results_jump():
    dice = random.Random(0)
    for _ in range(300):
        unmet = [dice.randint(dice.randint(0, 1), 4) for _ in range(dice.randint(1, 90))]

        def attempt(copies, unmet=unmet):
            return Trial(unmet[min(copies, len(unmet) - 1)], max(0, copies - len(unmet)), 1, copies)

        assert fewest_copies(attempt) == (unmet.index(min(unmet)), unmet.index(min(unmet)), 0)


def test_a_costly_search_counts_the_numbers_that_it_leaves_out():
    tried = set()

    def attempt(copies):
        tried.add(copies)
        return Trial(max(0, 500 - copies), 0, 10**6, None)

    found = fewest_copies(attempt)
    assert (found.copies, found.untried) == (500, len(set(range(500)) - tried))
    assert {497, 498, 499} < tried
    assert len(tried) < 20


def test_pods_that_fit_already_may_take_the_first_copies(ask):
    """The small pods prefer empty nodes, so one copy for the one pending pod is not enough."""
    small = workload("Deployment", "small", replicas=2, requests={"cpu": 1})
    cluster = [node("a"), pod("there", nodeName="a", requests={"cpu": 2})]
    summary = ask(cluster, small, pod("whole", requests={"cpu": 4}), "--scale-up", "a")["summary"]
    assert (summary["nodesAdded"], summary["pending"]) == (3, 0)


def test_a_copy_keeps_a_label_whose_value_happens_to_be_the_nodes_name(ask):
    model = node("gpu", labels={"nodepool": "gpu", "topology.example.com/node": "gpu"})
    pods = [
        pod("anywhere", requests={"cpu": 4}, nodeSelector={"nodepool": "gpu"}),
        pod("pinned", requests={"cpu": 4}, nodeSelector={"topology.example.com/node": "gpu"}),
    ]
    there = pod("there", nodeName="gpu", requests={"cpu": 4})
    assert places(ask([model, there], *pods, "--scale-up", "gpu")) == {
        "anywhere": "gpu-new-1",
        "pinned": None,
    }


def test_a_copy_has_the_daemon_pods_that_their_controllers_would_give_it(ask):
    def added(model, *rest):
        web = workload("Deployment", "web", replicas=4, requests={"cpu": 2})
        found = ask([model, *rest[:-1]], rest[-1], web, "--scale-up", "a")
        return found["summary"]["nodesAdded"], found.get("warnings", [])

    def agent(cpu, **rules):
        return workload("DaemonSet", "agent", requests={"cpu": cpu}, pod=rules)

    leaving = node("a", spec={"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]})
    assert added(leaving, agent(2)) == (4, [])
    assert added(node("a"), agent(4, nodeSelector={HOST: "a"})) == (2, [])
    on_delete = agent(2)
    on_delete["spec"]["updateStrategy"] = {"type": "OnDelete"}
    assert added(node("a"), *running(agent(0), "a"), on_delete) == (2, [])
    assert added(node("a"), agent(5)) == (1, ["A copy of a has no room for the pod of default/agent."])


def test_a_taint_that_keeps_pods_off_the_copies_is_named(ask):
    taint = manifest("v1", "Node", "a", spec={"taints": [{"key": "drain", "effect": "NoExecute"}]})
    found = ask([node("a"), *running(workload("Deployment", "web"), "a")], taint, "--scale-up", "a")
    assert "A copy of a has its taints: drain:NoExecute." in found["notes"]
