"""Which Jobs are gangs and of what size, and what the scheduler does with their pods meanwhile."""

import pytest

from scheduler.gangs.jobs import Job
from tests.core.offline import OfflineCluster
from tests.harness.objects import node, pod

GANG = {"berth.scheduler/gang": "true"}
LABEL = "scheduling.x-k8s.io/pod-group"


@pytest.mark.parametrize(
    ("spec", "status", "succeeded_members", "expected"),
    [
        ({"parallelism": 4}, {}, 0, 4),
        ({"parallelism": 0}, {}, 0, 1),
        ({"parallelism": 4, "completions": 0}, {}, 0, 1),
        ({"parallelism": 4, "completions": 3}, {}, 0, 3),
        ({"parallelism": 4, "completions": 4}, {"succeeded": 1}, 1, 4),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 4}, 0, 4),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 8}, 8, 4),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 8}, 1, 3),
        ({"parallelism": 4, "completions": 10}, {"succeeded": 8}, 0, 2),
        ({"parallelism": 4, "completions": 6}, {"failedIndexes": "0,2-4"}, 0, 2),
        ({"parallelism": 4}, {"succeeded": 1, "active": 2}, 1, 3),
    ],
)
def test_min_member(spec, status, succeeded_members, expected):
    assert Job.of({"spec": spec, "status": status}).min_member(succeeded_members) == expected


@pytest.mark.parametrize(
    ("annotations", "template", "expected"),
    [
        (GANG, {}, True),
        ({"berth.scheduler/gang": "false"}, {}, False),
        (GANG, {"labels": {LABEL: "train"}}, True),
        (GANG, {"labels": {LABEL: "other"}}, False),
        (GANG, {"annotations": {"scheduling.k8s.io/group-name": "train"}}, False),
    ],
)
def test_a_template_that_names_another_group_beats_the_annotation(annotations, template, expected):
    metadata = {"name": "train", "namespace": "ml", "annotations": annotations}
    assert Job.of({"metadata": metadata, "spec": {"template": {"metadata": template}}}).is_gang is expected


@pytest.mark.parametrize(
    ("job", "owner", "placed"),
    [
        ({"annotations": GANG}, {}, False),
        ({}, {}, True),
        ({"annotations": GANG, "name": "other"}, {}, True),
        ({"annotations": GANG, "uid": "2"}, {}, True),
        ({"annotations": GANG}, {"apiVersion": "batch.volcano.sh/v1alpha1"}, True),
    ],
)
def test_offline_only_the_pod_of_a_known_gang_job_waits(job, owner, placed):
    kind, identity = {"apiVersion": "batch/v1", "kind": "Job"}, {"name": "train", "uid": "1"}
    scheduler = OfflineCluster()
    scheduler.apply(node("a"))
    scheduler.apply({**kind, "metadata": {**identity, "namespace": "default", **job}})
    owners = [{**kind, **identity, "controller": True, **owner}]

    evaluation = scheduler.evaluate(pod("p", metadata={"ownerReferences": owners}))

    assert (evaluation.node == "a") is placed
    assert ("waiting for the berth controller" in evaluation.message) is not placed
