"""Asking about a workload, and the advice on labels, GPUs, volumes, devices, quotas and reservations."""

import json

import pytest

from scheduler.gangs.podgroups import GROUP_LABEL
from tests.devices import manifests as dra
from tests.gangs.support import group
from tests.harness.objects import container, node, pod
from tests.simulation.running import command, dumped, manifest, running, save, workload
from tests.volumes import manifests as storage

GPU, MODEL = "nvidia.com/gpu", "nvidia.com/gpu.product"


@pytest.fixture
def ask(tmp_path):
    def ask(subject, *manifests):
        args = "explain", subject, "-f", save(tmp_path / "input", *manifests)
        found = json.loads(command(*args, "-o", "json").stdout)
        shown = command(*args).stdout
        assert all(each["change"] in shown for each in found["suggestions"])
        return found

    return ask


def advice(found):
    return [(each["change"], each["nodes"]) for each in found["suggestions"]]


@pytest.mark.parametrize("subject", ["deploy/web", "Deployment/web", "deployments.v1.apps/web"])
def test_a_workload_is_explained_by_its_first_pod_that_does_not_fit(ask, subject):
    found = ask(subject, node("n"), workload("Deployment", "web", replicas=5, requests={"cpu": "1500m"}))
    assert (found["name"], found["verdict"], found["workload"]["waiting"]) == ("web-2", "pending", 5)
    assert advice(found) == [("ask for 1 cpu or less", 1)]


def test_other_workloads(ask):
    job = workload(
        "Job",
        "train",
        parallelism=3,
        requests={"cpu": 2},
        metadata={"annotations": {"berth.scheduler/gang": "true"}},
    )
    for subject in ("job/train", "pg/train"):
        found = ask(subject, node("n"), job)
        assert (found["verdict"], bool(found["gang"])) == ("pending", True)
    assert ask("sts/db", node("n"), workload("StatefulSet", "db", replicas=2))["verdict"] == "fits"
    assert (
        ask("deploy/web", dumped(node("n")), *running(workload("Deployment", "web"), "n"))["verdict"]
        == "bound"
    )
    found = ask("job/held", node("n"), workload("Job", "held", suspend=True))
    assert (found["verdict"], found["published"]) == ("empty", ["Job held is suspended."])


def test_an_operators_workload_is_explained_by_its_first_gang_that_does_not_fit(tmp_path):
    template = {"spec": {"containers": [container(requests={"cpu": 2})]}}
    spec = {"replicas": 3, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template}}
    serving = manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", spec=spec)
    args = "explain", "lws/llm", "-f", save(tmp_path / "input", node("n", cpu=6), serving), "--preset", "gpu"
    found = json.loads(command(*args, "-o", "json").stdout)
    assert (found["name"], found["verdict"], found["workload"]["waiting"]) == ("llm-1", "pending", 6)


@pytest.mark.parametrize("bound", [0, 1])
def test_members_beyond_a_gangs_minimum_must_fit_too(ask, bound):
    members = [pod(f"p{n}", requests={"cpu": 2}, labels={GROUP_LABEL: "g"}) for n in range(3)]
    members[0]["spec"] |= {"nodeName": "n"} if bound else {}
    found = ask("pg/g", node("n"), group("g", 1), *members)
    assert (found["name"], found["verdict"]) == ("p2", "pending")


def test_an_earlier_gang_that_can_preempt_is_said_to(ask):
    owner = {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Sweep", "name": "s"}]}
    members = [
        pod(f"{name}{n}", requests={"cpu": 2}, priority=9, labels={GROUP_LABEL: name}, metadata=owner)
        for name in "gh"
        for n in range(2)
    ]
    low = pod("low", requests={"cpu": 2}, nodeName="n")
    found = ask("sweep/s", node("n"), low, group("g", 2), group("h", 2), *members)
    assert (found["verdict"], [each["name"] for each in found["victims"]]) == ("preempts", ["low"])


def test_a_namespace_that_is_named_like_a_kind_still_works(ask):
    found = ask("jobs/p", node("n"), pod("p", namespace="jobs"), workload("Job", "p"))
    assert (found["namespace"], found["name"], found["workload"]) == ("jobs", "p", None)


def requiring(key, value):
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": dra.labelled(key, value)}
        }
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"nodeSelector": {MODEL: "a100"}},
        requiring(MODEL, "A100-80GB"),
        {"nodeSelector": {"nvidia.com/gpu-product": "A100"}},
    ],
)
def test_a_label_that_no_node_has_gets_the_nearest(ask, fields):
    models = ["NVIDIA-A100-SXM4-80GB", "A10", "A10"]
    found = ask(
        "p", *(node(f"n{n}", labels={MODEL: each}) for n, each in enumerate(models)), pod("p", **fields)
    )
    assert advice(found)[0][0].startswith(f"select {MODEL}={models[0]} in place of ")
    assert any(note.startswith("No node has the label") and models[0] in note for note in found["notes"])


@pytest.mark.parametrize(
    ("asked", "taken", "expected"),
    [
        ({GPU: 2}, 4, [(f"wait for 2 {GPU} to come free", 1)]),
        ({GPU: 2}, 3, [(f"ask for 1 {GPU} or less", 1)]),
        ({GPU: 8}, 4, []),
        ({f"{GPU}s": 1}, 1, [(f"ask for {GPU} in place of {GPU}s", 1)]),
        ({"google.com/tpu": 1}, 1, []),
    ],
)
def test_a_pod_is_never_advised_to_do_without_its_devices(ask, asked, taken, expected):
    cluster = node("cpu"), node("gpu", extra={GPU: 4}), pod("other", nodeName="gpu", requests={GPU: taken})
    assert advice(ask("p", *cluster, pod("p", requests=asked))) == expected


@pytest.mark.parametrize(
    ("objects", "change"),
    [
        ([], "create the PersistentVolumeClaim data"),
        (storage.bound_pair("data1"), "use the claim data1 in place of data"),
        ([storage.claim("data", "9Gi"), storage.volume("v", "2Gi")], "ask for 2Gi or less in the claim data"),
        (
            [storage.claim("data", storageClassName="shelv"), storage.volume("v")],
            "create the claim data anew with the storageClassName shelf",
        ),
        ([storage.claim("data")], "provide a PersistentVolume of the class shelf of 1Gi for the claim data"),
        (storage.bound_pair("data", on="far"), "move the data of the claim data"),
    ],
)
def test_volumes(ask, objects, change):
    found = ask("p", node("n"), storage.storage_class(), *objects, storage.pod("p", storage.mount("data")))
    assert (found["verdict"], advice(found)[0][0][: len(change)]) == ("pending", change)


@pytest.mark.parametrize(
    ("objects", "change"),
    [
        ([], "create the ResourceClaim p"),
        ([dra.claim("p", dra.request(count=4))], "ask for 2 of gpu in the claim p"),
        ([dra.claim("p", dra.request("r", "false"))], "drop the selector false in the claim p"),
        (
            [dra.claim("p", dra.request(deviceClassName="gpus"))],
            "ask for the DeviceClass gpu in place of gpus in the claim p",
        ),
        (
            [
                dra.claim("p"),
                dra.allocated(dra.claim("other"), "n", "d0", "d1", node="n", reserved_for=["x"]),
            ],
            "wait for other pods to give up their devices",
        ),
    ],
)
def test_devices(ask, objects, change):
    found = ask("p", node("n"), dra.device_class(), dra.resource_slice("n", 2), *objects, dra.user("p"))
    assert (found["verdict"], advice(found)) == ("pending", [(change, 1)])


def team(name, **spec):
    return manifest("berth.scheduler/v1alpha1", "Team", name, spec={"namespaces": ["default"], **spec})


@pytest.mark.parametrize(
    ("quota", "holder"),
    [
        (team("vision", max={GPU: 4}), "team 'vision'"),
        (
            manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", spec={"max": {GPU: 4}}),
            "ElasticQuota q",
        ),
    ],
)
def test_quotas(ask, quota, holder):
    def advised(taken):
        other = pod("other", nodeName="n", requests={GPU: taken})
        return {
            change
            for change, _ in advice(
                ask("p", node("n", extra={GPU: 8}), quota, other, pod("p", requests={GPU: 2}))
            )
        }

    raised = f"have the max of {holder} raised to {{}} {GPU}, or wait for its other pods to end"
    assert advised(3) == {f"ask for 1 {GPU} or less", raised.format(5)}
    assert advised(4) == {raised.format(6)}


def test_a_misspelt_team(ask):
    found = ask("p", node("n"), team("vision"), pod("p", labels={"berth.scheduler/team": "visoin"}))
    assert advice(found) == [("label it berth.scheduler/team=vision", 1)]


def test_reservations(ask):
    said = (
        '0/1 nodes are available: 1 node(s) were reserved for PodGroup "default/big" until '
        "2030-01-01T01:00:00Z (its expected start)."
    )
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]}
    ((change, nodes),) = advice(ask("p", node("n"), dumped(pod("p", status=status))))
    assert (change.split()[2], nodes) == ("berth.scheduler/time-limit=58m", 1)
    nominee = pod("nominee", priority=5, requests={"cpu": 4}, status={"nominatedNodeName": "n"})
    ((change, _),) = advice(ask("p", node("n"), nominee, pod("p", requests={"cpu": 1})))
    assert change.startswith("have a priority above 5")
