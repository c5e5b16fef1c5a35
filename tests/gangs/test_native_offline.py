"""Native PodGroups in `simulate`, `explain` and `scheduler.testing`."""

import json

import pytest

from scheduler.framework import Plugin
from scheduler.simulation.objects import InputError
from scheduler.testing import Cluster
from tests.gangs.support import NATIVE, NATIVE_1_36, gang, native_group, native_members
from tests.harness.objects import node
from tests.simulation.running import command, manifest, nodes_of, reasons_of, save, simulate, workload


@pytest.fixture
def simulated(tmp_path):
    return lambda *manifests: simulate(save(tmp_path / "input.yaml", *manifests))


def placed(result):
    return sum(map(bool, nodes_of(result).values()))


@pytest.mark.parametrize("api", [NATIVE, NATIVE_1_36])
def test_groups_of_one_name_stay_apart(simulated, api):
    header, *labelled = gang("g", [1, 1], 3)
    for each in labelled:
        each["metadata"]["name"] += "-x"
    result = simulated(
        node("a"), header, *labelled, native_group("g", 2, api=api), *native_members("g", [1, 1])
    )
    assert nodes_of(result) == {"g-0": "a", "g-1": "a", "g-0-x": None, "g-1-x": None}


def test_a_manifest_changes_a_dumped_group_of_another_version(simulated):
    dumped = native_group("g", 3)
    dumped["metadata"] |= {"uid": "u", "creationTimestamp": "2030-01-01T00:00:00Z"}
    change = native_group("g", 2, api="scheduling.k8s.io/v1alpha3")
    assert placed(simulated(node("a"), dumped, change, *native_members("g", [1, 1]))) == 2


@pytest.mark.parametrize("api", ["scheduling.k8s.io/v1", "scheduling.x-k8s.io/v1"])
def test_a_group_of_an_unknown_version_is_noted(simulated, api):
    (note,) = simulated(node("a"), native_group("g", api=api)).notes
    assert f"Passed over 1 {api} PodGroup: berth reads {api}" in note


def test_a_group_gets_the_priority_of_its_class(simulated):
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=7)
    header = native_group("g", priorityClassName="high")
    assert (
        placed(simulated(node("a"), high, header, *native_members("g", [1], priorityClassName="high"))) == 1
    )
    assert "priority of 7" in reasons_of(simulated(node("a"), high, header, *native_members("g", [1])))["g-0"]
    with pytest.raises(InputError, match='PriorityClass "high" is not in the input'):
        simulated(node("a"), header)


@pytest.mark.parametrize(
    ("names", "count"), [(("other", "other"), 2), (("berth", "other"), 0), (("one", "other"), 0)]
)
def test_berth_stands_in_for_a_groups_scheduler_only_if_it_has_one(simulated, names, count):
    pods = native_members("g", [1, 1])
    for each, name in zip(pods, names, strict=True):
        each["spec"]["schedulerName"] = name
    result = simulated(node("a"), native_group("g", 2), *pods)
    assert placed(result) == count and all("scheduler" in each for each in reasons_of(result).values())


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"scheduling": {"schedulingPolicy": {"gang": {}}}}, 0),
        ({"scheduling": {"schedulingPolicy": {"gang": None}}}, 0),
        ({"scheduling": {"schedulingPolicy": {"gang": {"minCount": 2}}}}, 2),
        ({"scheduling": {"schedulingConstraints": {"topology": [{"key": "kubernetes.io/hostname"}]}}}, 1),
        ({"pod": {"schedulingGroup": {"podGroupName": "j"}}}, 2),
        (
            {
                "pod": {"schedulingGroup": {"podGroupName": "j"}},
                "metadata": {"annotations": {"berth.scheduler/gang": "true"}},
            },
            0,
        ),
    ],
)
def test_a_jobs_pods_are_in_the_groups_that_it_asks_for(simulated, fields, count):
    job = workload("Job", "j", requests={"cpu": 4}, parallelism=3, **fields)
    assert placed(simulated(node("a"), node("b"), native_group("j"), job)) == count


def test_explain_judges_the_whole_group(tmp_path):
    file = save(tmp_path / "input.yaml", node("a"), native_group("g", 2), *native_members("g", [4, 4]))
    found = json.loads(command("explain", "g-0", "-f", file, "-o", "json").stdout)
    assert found["verdict"] == "pending" and "has room for 1" in found["gang"]


def test_the_testing_kit_knows_native_groups():
    class Anywhere(Plugin):
        def filter(self, state, pod, node):
            return None

    first, second = native_members("g", [1, 1])
    cluster = Cluster(Anywhere, node("a"), native_group("g", 2))
    assert cluster.schedule(first).reason == "PodGroupIncomplete"
    assert cluster.schedule(second).node == cluster.outcome("g-0").node == "a"
