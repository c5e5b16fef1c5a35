"""No test server keeps `status.declaredFeatures`, so these pods and nodes are written by hand."""

import json

import pytest

from scheduler.simulation.scrubbing import scrubbed
from tests.gangs.support import Offline, group, members
from tests.harness.objects import container, node, pod
from tests.simulation.running import command, nodes_of, save, simulate

REFUSAL = "node(s) didn't match Pod's required features"
RESTART = "RestartAllContainersOnContainerExits"
RULES = {"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
MOUNTS = {"volumeMounts": [{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}]}
NEEDS = [
    (RESTART, {"containers": [container(**RULES)]}),
    (RESTART, {"initContainers": [container("init", **RULES)]}),
    ("VolumeBindMountOptions", {"initContainers": [container("init", **MOUNTS)]}),
    ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}),
]


def declaring(name, *features, **fields):
    return node(name, status={"declaredFeatures": list(features)}, **fields)


@pytest.mark.parametrize("nodes", [1, 12], ids=["few nodes", "many nodes"])
@pytest.mark.parametrize(("feature", "spec"), NEEDS)
def test_a_pod_waits_until_a_node_declares_what_it_needs(feature, spec, nodes):
    world = Offline(*(declaring(f"n{n}", "Other") for n in range(nodes)), node("old"), pod("p", **spec))
    assert f"{nodes + 1} {REFUSAL}" in world.refusals.pop("p").message
    world.apply(declaring("n0", "Other", "Another"), declaring("new"))
    world.wait(20)
    assert not world.refusals, "it was woken for nothing"
    world.apply(declaring("n0", "Other", feature))
    assert world.nodes("p") == ["n0"]


def test_it_needs_all_of_its_features_on_one_node_and_preempts_only_there():
    both = declaring("both", RESTART, "VolumeBindMountOptions")
    residents = [
        pod(f"on-{name}", nodeName=name, requests={"cpu": 4}, priority=priority)
        for name, priority in (("both", 5), ("one", 0))
    ]
    needy = pod("p", priority=9, containers=[container(requests={"cpu": 1}, **RULES, **MOUNTS)])
    assert Offline(both, declaring("one", RESTART), *residents, needy).victims == {"on-both"}


def test_pods_that_differ_only_in_a_feature_are_judged_apart():
    needy = {"containers": [container(requests={"cpu": 4}, **RULES)]}
    world = Offline(pod("a-needy", **needy), pod("b-plain", requests={"cpu": 4}), node("tiny", cpu=1))
    world.apply(node("old"))
    world.wait(20)
    assert (world.nodes("a-"), world.nodes("b-")) == ([], ["old"])

    gang = members("g", [4, 4, 4])
    gang[1]["spec"] |= needy
    world = Offline(node("a"), declaring("b", RESTART), node("c"), group("g", 3), *gang)
    assert world.nodes("g-1") == ["b"] and len(world.nodes()) == 3


@pytest.mark.parametrize(("feature", "spec"), NEEDS)
def test_a_snapshot_keeps_the_need_and_explain_names_the_cure(tmp_path, feature, spec):
    file = save(tmp_path / "input", node("old"), scrubbed(pod("p", **spec), built_in=True))
    found = json.loads(command("explain", "p", "-f", file, "-o", "json").stdout)
    assert found["nodes"][0]["reasons"] == [REFUSAL]
    assert [each["nodes"] for each in found["suggestions"]] == [1]
    assert f"does not declare {feature}" in command("explain", "p", "-f", file, "-o", "wide").stdout
    newer = save(tmp_path / "newer", scrubbed(declaring("new", feature), built_in=True))
    assert nodes_of(simulate(file, newer)) == {"p": "new"}
