"""berth writes to its own PodGroups, and to no other scheduler's."""

import json

import pytest

from tests.gangs.support import VOLCANO, X_K8S, definition, group, members, with_args
from tests.harness.waiting import eventually, hold
from tests.relay import Relay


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
    subjects = [each["involvedObject"] for each in cluster.list("Event")]
    assert {each["name"] for each in subjects if each["kind"] == "PodGroup"} == {"with-pods"}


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


def test_an_empty_volcano_group_goes_by_its_job_if_berth_may_read_that(cluster, berth):
    def of_job(name, scheduler):
        spec = {"pytorchReplicaSpecs": {"Worker": {"template": {"spec": {"schedulerName": scheduler}}}}}
        kind = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
        cluster.create(job := {**kind, "metadata": {"name": name}, "spec": spec})
        manifest = group(name, 2, api=VOLCANO)
        owner = {**kind, "name": name, "uid": cluster.get(job)["metadata"]["uid"], "controller": True}
        manifest["metadata"]["ownerReferences"] = [owner]
        cluster.create(manifest)
        return manifest

    cluster.create(definition(VOLCANO, "PodGroup"), definition("kubeflow.org/v1", "PyTorchJob"))
    theirs, forbidden, ours = (
        of_job("theirs", "volcano"),
        of_job("forbidden", "berth"),
        of_job("ours", "berth"),
    )
    with Relay(cluster.control_plane) as relay:
        relay.respond(403, "GET", "pytorchjobs/forbidden")
        relay.respond(403, "GET", r"pytorchjobs\?")  # The first release's role cannot list them.
        process = berth(kubeconfig=relay.kubeconfig())
        eventually(lambda: phase(cluster, ours) == "Inqueue")
        eventually(
            lambda: "get pytorchjobs.kubeflow.org" in [line.get("permission") for line in process.logs()]
        )
        hold(lambda: unwritten(cluster, [theirs, forbidden]))
