"""What controllers make for a workload reaches the plugins that need it."""

import pytest

from scheduler.explanation import cases
from scheduler.explanation.explanation import explain
from scheduler.loading import registry_with
from tests.harness.objects import node, pod
from tests.simulation.running import manifest, nodes_of, reasons_of, save, simulate, workload

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
GROUP = "scheduling.x-k8s.io/pod-group"
GANG = {"berth.scheduler/gang": "true"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "input"


def ask(file, name):
    return explain(cases.from_files([file], "default", name, None, registry_with()))


def local_volume(node_name):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name]}]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "2Gi"},
        "storageClassName": "local",
        "local": {"path": "/mnt"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return manifest("v1", "PersistentVolume", node_name, spec=spec)


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
@pytest.mark.parametrize(
    "volumes",
    [
        {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]},
        {"pod": {"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]}},
    ],
)
def test_each_pod_gets_a_volume_of_its_own(file, mode, volumes):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": mode}
    save(
        file,
        *map(node, "abc"),
        *map(local_volume, "bc"),
        manifest("storage.k8s.io/v1", "StorageClass", "local", default, **local),
        workload("StatefulSet", "db", replicas=3, **volumes),
    )
    placed = nodes_of(simulate(file))
    assert ({placed["db-0"], placed["db-1"]}, placed["db-2"]) == ({"b", "c"}, None)


def test_each_pod_gets_a_device_of_its_own(file):
    devices = {
        "driver": "gpu.example.com",
        "nodeName": "b",
        "pool": {"name": "b", "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "gpu-0"}, {"name": "gpu-1"}],
    }
    wish = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    save(
        file,
        *map(node, "ab"),
        manifest("resource.k8s.io/v1", "DeviceClass", "gpu", spec={}),
        manifest("resource.k8s.io/v1", "ResourceSlice", "b", spec=devices),
        manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", spec={"spec": wish}),
        workload(
            "Job",
            "j",
            parallelism=3,
            pod={"resourceClaims": [{"name": "g", "resourceClaimTemplateName": "gpu"}]},
        ),
    )
    assert nodes_of(simulate(file)) == {"j-0": "b", "j-1": "b", "j-2": None}


def gang(size, annotations=None, **fields):
    metadata = {"annotations": GANG | (annotations or {})}
    return workload("Job", "j", parallelism=size, requests={"cpu": 4}, metadata=metadata, **fields)


def test_a_gang_is_placed_whole_or_not_at_all(file):
    save(file, *map(node, "ab"), gang(3, completions=2))
    assert set(nodes_of(simulate(file)).values()) == {"a", "b"}
    assert (ask(file, "j-1").verdict, ask(file, "j-1").node) == ("fits", nodes_of(simulate(file))["j-1"])

    save(file, *map(node, "ab"), gang(3))
    assert set(nodes_of(simulate(file)).values()) == {None}
    found = ask(file, "j-0")
    assert (found.verdict, found.node, found.nodes[0].reasons) == ("pending", None, [])
    assert found.gang == reasons_of(simulate(file))["j-0"]


@pytest.mark.parametrize(
    "metadata",
    [{"labels": {GROUP: "shared"}}, {"annotations": {"scheduling.k8s.io/group-name": "shared"}}],
)
def test_a_template_that_names_another_group_keeps_it(file, metadata):
    job = gang(1)
    job["spec"]["template"]["metadata"] = metadata
    reasons = reasons_of(simulate(save(file, node("a"), job)))
    assert 'waiting for PodGroup "default/shared"' in reasons["j-0"]


@pytest.mark.parametrize(("nodes", "verdict"), [("ab", "pending"), ("abc", "fits")])
def test_a_member_beyond_the_minimum_has_its_own_verdict(file, nodes, verdict):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", spec={"minMember": 2})
    members = [pod(f"m{n}", labels={GROUP: "g"}, requests={"cpu": 4}) for n in range(3)]
    result, found = simulate(save(file, *map(node, nodes), group, *members)), ask(file, "m2")
    assert (found.verdict, found.node) == (verdict, nodes_of(result)["m2"])
    assert found.reason == reasons_of(result).get("m2")


@pytest.mark.parametrize(("job", "nodes"), [(gang(2), 2), (gang(1, suspend=True), 1)])
def test_a_jobs_pod_that_is_not_yet_labelled_joins_its_gang(file, job, nodes):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "Job/default/j", "controller": True}
    save(
        file,
        *map(node, "ab"),
        job,
        pod("early", requests={"cpu": 4}, metadata={"ownerReferences": [owner]}),
    )
    placed = nodes_of(simulate(file)).values()
    assert None not in placed
    assert len(set(placed)) == nodes


def test_a_gang_keeps_to_its_jobs_topology_and_preempts_as_one(file):
    nodes = [node(name, labels={"rack": name[0]}) for name in ("a1", "b1", "b2")]
    lows = [pod(f"low-{name}", nodeName=name, requests={"cpu": 4}, priority=-1) for name in ("b1", "b2")]
    save(file, *nodes, *lows, gang(2, {"berth.scheduler/required-topology": "rack"}))
    result, found = simulate(file), ask(file, "j-0")
    assert set(nodes_of(result).values()) == {"b1", "b2"}
    assert found.verdict == "preempts"
    assert {v.name for v in found.victims} == {v.name for v in result.victims} == {"low-b1", "low-b2"}


def test_a_quota_shows_in_both_commands(file):
    quota = manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", spec={"max": {"cpu": 1}})
    save(file, node("a"), quota, pod("p", requests={"cpu": 2}))
    (reason,) = ask(file, "p").nodes[0].reasons
    assert "quota" in reason.lower()
    assert reason in reasons_of(simulate(file))["p"]
