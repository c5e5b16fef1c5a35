"""Annotated Jobs, with the real Job controller and garbage collector, and the chart's pods and accounts."""

import itertools
import json

import pytest
import yaml

from hack.controlplane import ControlPlane
from hack.deploy import CHART
from tests.chart.helm import Release
from tests.chart.kubelet import Container
from tests.harness import objects
from tests.harness.api import Api, ApiError, scheduled_condition
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually, hold

GANG = "berth.scheduler/gang"
LABEL = "scheduling.x-k8s.io/pod-group"
REQUIRED, PREFERRED = "berth.scheduler/required-topology", "berth.scheduler/preferred-topology"

_serial = itertools.count()


class Job:
    """It has a node of its own, with room for `room` of its pods."""

    def __init__(self, cluster, room=8):
        self.cluster, self.name = cluster, f"job-{next(_serial)}"
        names = {"metadata": {"name": self.name, "namespace": "default"}}
        self.reference = {"apiVersion": "batch/v1", "kind": "Job", **names}
        self.group_reference = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", **names}
        self.add_node(room)

    def add_node(self, room):
        self.cluster.create({"node": f"node-{next(_serial)}", "cpu": room, "labels": {"job": self.name}})

    def create(self, annotations=None, **spec):
        pod = objects.pod("", requests={"cpu": 1}, nodeSelector={"job": self.name}, restartPolicy="Never")
        template = {"metadata": {"labels": {"job": self.name}}, "spec": pod["spec"]}
        metadata = {"name": self.name, "annotations": {GANG: "true", **(annotations or {})}}
        job = {**self.reference, "metadata": metadata, "spec": {**spec, "template": template}}
        self.uid = self.cluster.create(job)["metadata"]["uid"]
        return self

    def annotate(self, annotations):
        self.cluster.patch(self.reference, {"metadata": {"annotations": annotations}})

    def group(self):
        return self.cluster.get(self.group_reference)

    def size(self):
        return (self.group() or {}).get("spec", {}).get("minMember")

    def pods(self, phase="Pending"):
        return self.cluster.list("Pod", labels=f"job={self.name}", fields=f"status.phase={phase}")

    def bound(self):
        return sum("nodeName" in pod["spec"] for pod in self.pods())

    def reasons(self):
        return [scheduled_condition(pod).get("reason") for pod in self.pods()]

    def warnings(self):
        return [each["note"] for each in self.cluster.events(self.name) if each["reason"] == "FailedPodGroup"]


class Installation:
    def __init__(self, cluster, directory):
        self.cluster, self._directory, self._release = cluster, directory, Release(cluster, "berth")
        self._release.install(installCRDs=False)
        self.scheduler = self.start("")
        self.controller = self.start("-controller")

    def start(self, suffix):
        spec = self._release.get("Deployment", suffix, "apps/v1")["spec"]["template"]["spec"]
        return Container(self.cluster, "berth", spec, self._directory)


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """Without the CRD."""
    with ControlPlane() as control_plane:
        installation = Installation(Cluster(control_plane), tmp_path_factory.mktemp("berth"))
        try:
            control_plane.start_controller_manager(["job"])
            installation.scheduler.wait_ready()
            yield installation
        finally:
            installation.scheduler.kill()
            installation.controller.kill()


@pytest.fixture(scope="module")
def early(installation):
    """A Job that is older than the CRD, and what was true of it until the CRD came."""
    cluster = installation.cluster
    job = Job(cluster).create(parallelism=2)
    eventually(lambda: job.reasons() == ["PodGroupIncomplete"] * 2 and job.warnings())
    before = job.warnings(), job.bound()
    cluster.create(yaml.safe_load((CHART / "definitions" / "podgroups.yaml").read_text()))
    # Only now, as it looks for new kinds just twice a minute.
    cluster.control_plane.start_controller_manager(["garbagecollector"])
    return job, before


@pytest.fixture
def cluster(installation, early):
    yield installation.cluster
    print(installation.controller.tail(), installation.scheduler.tail())


def test_a_job_says_that_the_crd_is_missing_and_runs_once_it_is_there(cluster, early):
    job, before = early
    assert before == (["the CustomResourceDefinition podgroups.scheduling.x-k8s.io is not installed"], 0)
    eventually(lambda: job.bound() == 2)


def test_a_job_is_bound_whole_or_not_at_all_and_its_group_goes_with_it(cluster):
    job = Job(cluster, room=3).create({REQUIRED: "job"}, parallelism=4, completions=4)

    eventually(lambda: job.reasons() == ["Unschedulable"] * 4)
    assert job.bound() == 0
    job.add_node(1)
    eventually(lambda: job.bound() == 4)

    group = job.group()
    assert (job.size(), group["metadata"]["annotations"]) == (4, {REQUIRED: "job"})
    assert [owner["uid"] for owner in group["metadata"]["ownerReferences"]] == [job.uid]
    metadata = cluster.get(job.reference)["metadata"]
    assert (metadata["annotations"].keys(), metadata.get("finalizers")) == ({GANG, REQUIRED}, None)
    assert [pod["metadata"].get("annotations") for pod in job.pods()] == [None] * 4

    cluster.request("DELETE", cluster.path(job.reference), propagationPolicy="Background")
    eventually(lambda: job.group() is None)
    hold(lambda: job.group() is None, 0.5)


def test_the_group_follows_the_job_and_comes_back_when_deleted(cluster):
    job = Job(cluster, room=1).create({REQUIRED: "job"}, parallelism=2)
    eventually(lambda: job.size() == 2)

    cluster.patch(job.reference, {"spec": {"parallelism": 3}})
    job.annotate({REQUIRED: None, PREFERRED: "job"})
    eventually(lambda: job.size() == 3 and job.group()["metadata"]["annotations"] == {PREFERRED: "job"})
    cluster.delete(job.group_reference)
    eventually(lambda: job.size() == 3 and job.reasons() == ["Unschedulable"] * 3)

    job.annotate({GANG: None})
    eventually(lambda: job.group() is None and job.bound() == 1)

    job.annotate({GANG: "true"})
    eventually(lambda: [pod["metadata"]["labels"].get(LABEL) for pod in job.pods()] == [job.name] * 3)


@pytest.mark.parametrize("manual", [False, True])
def test_later_pods_join_too(cluster, manual):
    """Suspending replaces pods without the backoff that follows a failure."""
    job = Job(cluster)
    selector = {"manualSelector": True, "selector": {"matchLabels": {"job": job.name}}} if manual else {}
    job.create(parallelism=2, **selector)
    eventually(lambda: job.bound() == 2)

    cluster.patch(job.reference, {"spec": {"suspend": True}})
    eventually(lambda: all("deletionTimestamp" in pod["metadata"] for pod in job.pods()))
    for pod in job.pods():
        cluster.patch(pod, {"status": {"phase": "Failed"}}, subresource="status")
    cluster.patch(job.reference, {"spec": {"suspend": False}})

    eventually(lambda: job.bound() == 2)
    assert [pod["metadata"]["labels"][LABEL] for pod in job.pods()] == [job.name] * 2


def test_a_short_last_wave_runs_even_after_the_first_was_cleaned_up(cluster):
    job = Job(cluster, room=3).create(parallelism=3, completions=5)
    eventually(lambda: job.bound() == 3)
    (host,) = {pod["spec"]["nodeName"] for pod in job.pods()}
    cluster.patch({"node": host}, {"spec": {"unschedulable": True}})
    for pod in job.pods():
        cluster.patch(pod, {"status": {"phase": "Succeeded"}}, subresource="status")
    eventually(lambda: cluster.get(job.reference)["status"].get("succeeded") == 3 and len(job.pods()) == 2)
    assert job.size() == 3

    for pod in job.pods("Succeeded"):
        cluster.delete(pod)
    eventually(lambda: job.size() == 2)
    job.add_node(2)
    eventually(lambda: job.bound() == 2)


def test_a_group_that_the_user_wrote_is_joined_and_left_as_it_is(cluster):
    job = Job(cluster, room=2)
    written = cluster.create({**job.group_reference, "spec": {"minMember": 2}})
    job.create({REQUIRED: "job"}, parallelism=3)

    eventually(lambda: job.bound() == 2)

    assert job.group()["spec"] == written["spec"]
    assert job.group()["metadata"].keys() == written["metadata"].keys()


def test_another_workloads_group_is_not_joined(cluster):
    job, other = Job(cluster), Job(cluster).create({GANG: "false"}, suspend=True)
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": other.name,
        "uid": other.uid,
        "controller": True,
    }
    metadata = {"name": job.name, "ownerReferences": [owner]}
    cluster.create({**job.group_reference, "metadata": metadata, "spec": {"minMember": 1}})
    job.create(parallelism=2)

    assert "belongs to another workload" in eventually(job.warnings)[0]
    eventually(lambda: job.reasons() == ["PodGroupIncomplete"] * 2)
    assert job.size() == 1

    cluster.delete(job.group_reference)
    eventually(lambda: job.bound() == 2)


def test_without_the_controller_a_gang_waits_and_other_pods_of_jobs_do_not(cluster, installation):
    assert installation.controller.stop() == 0
    records = [json.loads(line) for line in installation.controller.output().splitlines()]
    assert [record for record in records if record["level"] == "error"] == []
    gang, plain = Job(cluster).create(parallelism=2), Job(cluster).create({GANG: "false"}, parallelism=2)

    eventually(lambda: plain.bound() == 2 and gang.reasons() == ["PodGroupIncomplete"] * 2)
    assert all("berth controller" in scheduled_condition(pod)["message"] for pod in gang.pods())

    installation.controller = installation.start("-controller")
    eventually(lambda: gang.bound() == 2)


def test_the_controllers_account_can_change_only_the_metadata_of_jobs_pods(cluster):
    account = Api(cluster.control_plane.kubeconfig_for_service_account("berth-controller", "berth"))
    member = eventually(Job(cluster).create().pods)[0]
    bare = cluster.create({"pod": "bare"})
    label = {"metadata": {"labels": {"a": "b"}}}

    assert account.patch(member, label)["metadata"]["labels"]["a"] == "b"
    for pod, patch in (bare, label), (member, {"spec": {"activeDeadlineSeconds": 600}}):
        with pytest.raises(ApiError, match="may change only the metadata"):
            account.patch(pod, patch)
