"""Operators' workloads in `simulate`, `explain` and `replay`."""

import json
import re

import pytest
import yaml

from hack.deploy import ROOT
from scheduler.framework import PODS
from scheduler.simulation.scrubbing import scrubbed
from tests.gangs.operators import workloads as w
from tests.gangs.operators.workloads import GANG, GPU, nodes
from tests.harness.objects import pod
from tests.replay.recording.support import Script
from tests.replay.support import replayed, runs, timed
from tests.simulation.running import command, load, save

KINDS = list(w.three_nodes_each())[:-1]
TRAINER = "trainer.kubeflow.org/v1alpha1"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def simulated(folder, *manifests):
    file = save(folder / "input.yaml", *manifests)
    return json.loads(command("simulate", file, "--preset", "gpu", "-o", "json").stdout)


def placed(result):
    return {each["name"]: each["node"] for each in result["placements"]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_workload_makes_the_pods_that_its_operator_would(kind, tmp_path):
    owner, *pods = w.three_nodes_each()[kind]
    _, objects = load(save(tmp_path / "owner.yaml", owner))
    made = {each.name: each.metadata for each in objects.of(PODS)}
    assert made.keys() == {each["metadata"]["name"] for each in pods}
    for wanted in (each["metadata"] for each in pods):
        labels = {
            key: value for key, value in wanted["labels"].items() if not key.endswith(("-key", "-hash"))
        }
        (own,), (theirs,) = made[wanted["name"]]["ownerReferences"], wanted["ownerReferences"]
        assert labels.items() <= made[wanted["name"]]["labels"].items()
        assert own | {"uid": ""} == theirs | {"uid": ""}


@pytest.mark.parametrize("kind", KINDS)
def test_simulate_and_explain_judge_it_as_a_gang(kind, tmp_path):
    owner, first, *_ = w.three_nodes_each()[kind]
    assert all(placed(simulated(tmp_path, *nodes("a", "b", "c"), owner)).values())
    assert not any(placed(simulated(tmp_path, *nodes("a", "b"), owner)).values())

    arguments = first["metadata"]["name"], "-f", tmp_path / "input.yaml", "--preset", "gpu", "-o", "json"
    found = json.loads(command("explain", *arguments).stdout)
    assert found["verdict"] == "pending"
    assert f'{kind} "default/w' in found["gang"]


@pytest.mark.parametrize("kind", KINDS)
def test_pods_that_exist_are_not_made_again(kind, tmp_path):
    owner, *pods = w.three_nodes_each()[kind]
    assert len(placed(simulated(tmp_path, *nodes("a"), owner, *pods[1:]))) == len(pods)


def test_pods_without_their_workload_get_a_note(tmp_path):
    (note,) = simulated(tmp_path, *nodes("a"), *w.pytorch_pods("w", 2))["notes"]
    assert note.startswith("The input lacks PyTorchJob default/w")


def test_a_workload_that_is_suspended_or_over_makes_no_pods(tmp_path):
    over = w.mpi_job("over", 2) | {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}
    result = simulated(tmp_path, *nodes("a"), w.pytorch_job("w", 2, runPolicy={"suspend": True}), over)
    assert (placed(result), result["notes"]) == (
        {},
        ["PyTorchJob default/w is suspended, so it makes no pods."],
    )


@pytest.mark.parametrize(
    "owner",
    [
        w.jobset("w", w.replicated("job", 2, pods=2, gpus=4), annotations={w.JOBSET_EXCLUSIVE: "rack"}),
        w.leader_worker_set(
            "w", 2, replicas=2, leader_gpus=4, workers=w.template(4), annotations={w.LWS_EXCLUSIVE: "rack"}
        ),
    ],
    ids=["JobSet", "LeaderWorkerSet"],
)
def test_exclusive_placement_gives_each_group_a_domain(owner, tmp_path):
    racks = [*nodes("a", gpus=4, rack="a"), *nodes("b", gpus=16, rack="b"), *nodes("c", gpus=16, rack="c")]
    assert list(placed(simulated(tmp_path, *racks, owner)).values()) in (list("bbcc"), list("ccbb"))


def train_job(*jobs, **policy):
    spec = {"mlPolicy": {"numNodes": 1, **policy}, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    trainer = {"numNodes": 3, "resourcesPerNode": {"limits": {GPU: 8}}}
    return [
        w.workload(TRAINER, "TrainJob", "w", {"runtimeRef": {"name": "torch"}, "trainer": trainer}),
        w.workload(TRAINER, "ClusterTrainingRuntime", "torch", spec),
    ]


def trainer(name="node", **fields):
    job = w.replicated(name, gpus=0, **fields)
    job["template"]["metadata"]["labels"] = {STEP: "trainer"}
    return job


def test_a_train_job_sizes_the_jobset_of_its_runtime(tmp_path):
    job, runtime = train_job(trainer())
    assert sorted(placed(simulated(tmp_path, *nodes("a", "b", "c"), job, runtime)).values()) == list("abc")
    assert list(placed(simulated(tmp_path, *nodes("a", "b"), job, runtime)).values()) == [None] * 3
    assert 'lacks its ClusterTrainingRuntime "torch"' in simulated(tmp_path, *nodes("a"), job)["notes"][0]

    mpi = train_job(trainer("launcher"), w.replicated("node"), mpi={"runLauncherAsNode": True})
    assert list(placed(simulated(tmp_path, *nodes("a"), *mpi))) == [
        "w-launcher-0-0",
        "w-node-0-0",
        "w-node-0-1",
    ]


def test_a_stage_after_a_completion_is_named_and_its_room_is_checked(tmp_path):
    manifests = train_job(w.replicated("dataset", gpus=0), trainer(after={"dataset": "Complete"}))
    result = simulated(tmp_path, *nodes("a", "b"), *manifests)
    assert "creates node only after other Jobs have completed" in result["notes"][0]
    assert "room for the pods that are created later" in result["placements"][0]["reason"]


@pytest.mark.parametrize(
    ("kind", "field"), [("RayJob", "rayClusterSpec"), ("RayService", "rayClusterConfig")]
)
def test_a_ray_job_or_service_makes_its_cluster(kind, field, tmp_path):
    owner = w.workload("ray.io/v1", kind, "w", {field: w.ray_cluster("", {"replicas": 2})["spec"]})
    assert list(placed(simulated(tmp_path, *nodes("a"), owner)).values()) == [None] * 3


@pytest.mark.parametrize(
    ("owner", "error"),
    [
        (w.pytorch_job("w", "two"), r"PyTorchJob default/w: Expected `int \| null`, got `str`.*replicas"),
        (w.pytorch_job("w", 10**9), "expand past the limit"),
        (w.jobset("w", w.replicated("a", gpus="lots")), r"replicatedJobs\[0\].*limits.*expected a quantity"),
        (w.jobset("w", {"name": "a"}), '"a" needs a pod template with containers'),
        (w.ray_cluster("w", {"replicas": 1, "template": 3}), r"workerGroupSpecs\[0\].template"),
        (w.workload(w.LWS, "LeaderWorkerSet", "w", {}), '"workerTemplate" needs a pod template'),
        (w.workload("kubeflow.org/v2beta1", "MPIJob", "w", {}), "has no replica specs"),
        (w.workload("ray.io/v1", "RayJob", "w", {}), '"headGroupSpec" needs a pod template'),
        (w.workload(TRAINER, "TrainJob", "w", []), "TrainJob default/w: Expected `object`"),
    ],
)
def test_a_faulty_workload_is_named_with_its_place(owner, error, tmp_path):
    said = command("simulate", save(tmp_path / "input.yaml", owner), status=2).stderr
    assert re.search(rf"input.yaml:1:\d+: .*{error}", said), said


def test_a_snapshot_keeps_what_sizes_a_gang_and_not_what_may_be_secret():
    cluster = w.ray_cluster("w", {"replicas": 2, "rayStartParams": {"redis-password": "hunter2"}})
    assert "hunter2" not in json.dumps(scrubbed(cluster, built_in=False))
    for key in w.JOBSET_EXCLUSIVE, w.LWS_EXCLUSIVE:
        owner = w.jobset("w", w.replicated("a"), annotations={key: "topology.kubernetes.io/zone"})
        assert scrubbed(owner, built_in=False) == owner


def test_the_recipes_in_the_manual_are_gangs(tmp_path):
    blocks = re.findall(r"```yaml\n(apiVersion.*?)```", (ROOT / "docs/operators.md").read_text(), re.DOTALL)
    assert len(blocks) == 7
    for block in blocks:
        manifests = list(yaml.safe_load_all(block))
        if manifests[0]["kind"] == "TrainJob":
            manifests.append(train_job(trainer())[1])
            manifests[-1]["metadata"]["name"] = manifests[0]["spec"]["runtimeRef"]["name"]
        enough = placed(simulated(tmp_path, *nodes(*"abcd"), *manifests))
        assert len(set(enough.values()) - {None}) > 1 and all(enough.values()), block
        assert not any(placed(simulated(tmp_path, *nodes("a"), *manifests)).values()), block


# Replays


@pytest.mark.parametrize("kind", KINDS)
def test_a_workload_is_one_job_of_a_replay(kind, tmp_path):
    owner = timed(w.three_nodes_each()[kind][0], submit=10, duration=100)
    in_the_way = timed(pod("early", requests={GPU: 8}), duration=50)
    history = replayed(tmp_path, None, [*nodes("a", "b", "c"), owner, in_the_way], preset="gpu")
    assert sorted(runs(history).values()) == [[(0, 50)], [(50, 150)]]


def test_a_recorded_jobset_stays_a_gang_when_it_starts_later_than_it_did(tmp_path):
    """It ran on a node that the replay takes away, and was deleted before the replay has room for it."""
    owner = w.jobset("w", w.replicated("workers", 2), annotations=GANG)
    script = Script(tmp_path, *nodes("a", "b"), pod("long", requests={GPU: 8}, nodeName="b"))
    script.create(10, owner, *(w.child_job(owner, "workers", number) for number in range(2)))
    for each, name in zip(w.jobset_pods(owner, "workers"), "ac", strict=True):
        script.run(each, name, 10, 10, 30)
    for name in "w-workers-0", "w-workers-1":
        script.change(30, name, status={"succeeded": 1})
    script.delete(40, "w", "w-workers-0", "w-workers-1")
    script.delete(100, "long")
    assert runs(script.replayed()) == {"w": [(100, 120)]}
