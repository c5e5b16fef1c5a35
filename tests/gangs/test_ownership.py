"""berth writes to its own PodGroups and ElasticQuotas, and to no other scheduler's."""

import json

import pytest

from tests.gangs.support import VOLCANO, X_K8S, definition, group, members, quota, with_args
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually, hold


def annotated(name, annotations, api=VOLCANO):
    manifest = group(name, 2, api=api)
    manifest["metadata"]["annotations"] = annotations
    return manifest


def of_applied_job(name, scheduler, **more):
    """A group as the training operator makes it, with a copy of its job's annotations."""
    replicas = {"Worker": {"template": {"spec": {"schedulerName": scheduler}}}}
    job = {"kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": replicas}}
    return annotated(name, {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(job), **more})


def phase(cluster, manifest):
    return cluster.get(manifest).get("status", {}).get("phase")


def unwritten(cluster, manifests):
    return not any("status" in cluster.get(each) for each in manifests)


def test_only_groups_whose_workload_names_berth_get_a_status(cluster, berth):
    theirs = [
        group("held", 64, api=VOLCANO, queue="research", minResources={"nvidia.com/gpu": "512"}),
        of_applied_job("applied-for-volcano", "volcano", **{"berth.scheduler/gang": "true"}),
        group("empty", 2),
        group("foreign", 2),
    ]
    ours = [of_applied_job("applied", "berth"), annotated("marked", {"berth.scheduler/gang": "true"})]
    foreign = members("foreign", [1], schedulerName="other")
    cluster.create(definition(VOLCANO, "PodGroup"), definition(X_K8S, "PodGroup"), *theirs, *ours, *foreign)
    process = berth()
    eventually(lambda: [phase(cluster, each) for each in ours] == ["Inqueue", "Inqueue"])

    cluster.create(with_pods := group("with-pods", 2), *members("with-pods", [1, 1]))
    eventually(lambda: phase(cluster, with_pods) == "Scheduling")
    for name in ("foreign-0", "with-pods-0", "with-pods-1"):
        cluster.delete({"pod": name})
    eventually(lambda: phase(cluster, with_pods) == "Pending")
    hold(lambda: unwritten(cluster, theirs))
    assert [line["group"] for line in process.logs() if "advice" in line] == ["default/held"]
    assert not [each for each in cluster.list("Event") if each["involvedObject"]["kind"] == "PodGroup"]


@pytest.mark.parametrize("enqueue", [True, False])
def test_the_arg_settles_groups_of_unknown_owner(cluster, berth, enqueue):
    unknown, ours = group("unknown", 2, api=VOLCANO), of_applied_job("ours", "berth")
    theirs, marker = (
        of_applied_job("theirs", "volcano"),
        annotated("m", {"berth.scheduler/gang": "true"}, X_K8S),
    )
    cluster.create(
        definition(VOLCANO, "PodGroup"), definition(X_K8S, "PodGroup"), unknown, ours, theirs, marker
    )
    berth(with_args("Coscheduling", enqueueVolcanoGroups=enqueue))
    wanted = ["Pending", *["Inqueue" if enqueue else None] * 2, None]

    def settled():
        return [phase(cluster, each) for each in (marker, unknown, ours, theirs)] == wanted

    eventually(settled)
    hold(settled)


def test_a_quota_gets_a_status_only_where_berth_has_pods(cluster, berth):
    ours, theirs = quota("default", {"cpu": 1}), quota("kube-public", {"cpu": 1})
    foreign = pod("f", namespace="kube-public", requests={"cpu": 1}, nodeName="a", schedulerName="other")
    cluster.create(definition(X_K8S, "ElasticQuota"), node("a"), ours, theirs, foreign)
    berth()
    cluster.create(pod("p", requests={"cpu": 1}))
    eventually(lambda: cluster.get(ours).get("status") == {"used": {"cpu": "1"}})
    hold(lambda: unwritten(cluster, [theirs]))
