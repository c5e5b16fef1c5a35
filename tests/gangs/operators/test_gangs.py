"""Which pods are a gang, and of what size."""

import pytest

from examples.tensorflow_gangs import TensorFlowGangs
from scheduler.framework import GangKind, Plugin, Role, resource
from scheduler.gangs.jobs import Job
from scheduler.runtime.framework import SetupError
from tests.gangs.operators import workloads as w
from tests.gangs.operators.workloads import GANG, GPU, NO_GANG, nodes, under_preset
from tests.gangs.support import LABEL, group
from tests.harness.objects import pod

KINDS = list(w.three_nodes_each())
WITH_OWNERS = KINDS[:-1]


def annotated(manifests, annotations):
    manifests[0]["metadata"]["annotations"] |= annotations
    return manifests


def messages(cluster):
    return {each.message for each in cluster.refusals.values()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_workload_starts_whole_or_not_at_all(kind):
    cluster, manifests = under_preset(*nodes("a", "b")), w.three_nodes_each()[kind]
    for each in manifests:
        cluster.apply(each)
        assert cluster.nodes() == []
    (message,) = messages(cluster)
    assert f'{kind} "default/w' in message

    cluster.apply(*nodes("c"))
    assert len(cluster.nodes()) == sum(each["kind"] == "Pod" for each in manifests)


@pytest.mark.parametrize("kind", KINDS)
def test_without_the_preset_its_pods_are_placed_one_by_one(kind):
    assert set(under_preset(*nodes("a", "b"), *w.three_nodes_each()[kind], preset=None).nodes()) == {"a", "b"}


@pytest.mark.parametrize("kind", WITH_OWNERS)
def test_the_annotation_goes_before_the_preset_and_may_change(kind):
    manifests = annotated(w.three_nodes_each()[kind], GANG)
    assert under_preset(*nodes("a", "b"), *manifests, preset=None).nodes() == []

    cluster = under_preset(*nodes("a", "b"), *manifests)
    cluster.apply(annotated(manifests, NO_GANG)[0])
    assert set(cluster.nodes()) == {"a", "b"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_pod_group_that_the_pods_name_wins(kind):
    manifests = w.three_nodes_each()[kind]
    for each in manifests:
        if each["kind"] == "Pod":
            each["metadata"]["labels"] = each["metadata"]["labels"] | {LABEL: "mine"}
    cluster = under_preset(*nodes("a", "b"), *manifests)
    assert all('waiting for PodGroup "default/mine"' in each for each in messages(cluster))
    cluster.apply(group("mine", 2))
    assert set(cluster.nodes()) == {"a", "b"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_workload_is_preempted_whole(kind):
    manifests = w.three_nodes_each()[kind]
    cluster = under_preset(*nodes("a", "b", "c"), *manifests)
    cluster.apply(pod("urgent", requests={GPU: 8}, priority=10))
    assert cluster.victims == {each["metadata"]["name"] for each in manifests if each["kind"] == "Pod"}


@pytest.mark.parametrize("kind", WITH_OWNERS)
@pytest.mark.parametrize(
    "key", ["berth.scheduler/required-topology", "kueue.x-k8s.io/podset-required-topology"]
)
def test_the_owner_names_the_topology(kind, key):
    manifests = annotated(w.three_nodes_each()[kind], {key: "rack"})
    cluster = under_preset(*nodes("a", "b", rack="1"), *nodes("c", "d", rack="2"), *manifests, preset=None)
    assert cluster.nodes() == []
    cluster.apply(*nodes("e", rack="2"))
    assert set(cluster.nodes()) == {"c", "d", "e"}


@pytest.mark.parametrize("kind", WITH_OWNERS)
@pytest.mark.parametrize("order", [1, -1], ids=["owner first", "owner last"])
def test_the_owner_names_the_team(kind, order):
    spec = {"namespaces": ["default"], "max": {GPU: "24"}}
    teams = [
        {"apiVersion": "berth.scheduler/v1alpha1", "kind": "Team", "metadata": {"name": name}, "spec": spec}
        for name in ("vision", "speech")
    ]
    manifests, label = w.three_nodes_each()[kind], {"berth.scheduler/team": "vision"}
    manifests[0]["metadata"]["labels"] = label
    cluster = under_preset(*nodes(*"abcd"), *teams, *manifests[::order])
    cluster.apply(pod("more", requests={GPU: 1}, labels=label))
    assert cluster.refusals.keys() == {"more"}
    assert cluster.refusals["more"].reason == "QuotaExceeded"


def test_the_workloads_of_other_schedulers_lose_single_pods():
    pods = w.pytorch_pods("w", 1, schedulerName="default-scheduler")
    running = [w.ended(each, name, "Running") for each, name in zip(pods, "ab", strict=True)]
    cluster = under_preset(*nodes("a", "b"), w.pytorch_job("w", 1), *running)
    cluster.apply(pod("urgent", requests={GPU: 8}, priority=10))
    assert len(cluster.victims) == 1


@pytest.mark.parametrize("metadata", [{"labels": {LABEL: "mine"}}, {"annotations": NO_GANG}])
def test_nobody_waits_for_a_role_that_stays_out(metadata):
    job = w.jobset("w", w.replicated("in", 2), w.replicated("out", metadata=metadata))
    assert under_preset(*nodes("a", "b"), job, *w.jobset_pods(job, "in")).nodes() == ["a", "b"]


# Sizes


def placed_on(count, *manifests):
    return len(under_preset(*nodes(*"abcdefgh"[:count]), *manifests).nodes())


@pytest.mark.parametrize(
    ("spec", "needed"),
    [
        ({}, 4),
        ({"elasticPolicy": {"minReplicas": 2}}, 2),
        ({"elasticPolicy": {"minReplicas": 2}, "runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}, 3),
        ({"runPolicy": {"schedulingPolicy": {"minAvailable": 9}}}, 4),
    ],
)
def test_the_minimum_of_a_pytorch_job_includes_its_master(spec, needed):
    manifests = [w.pytorch_job("w", 3, **spec), *w.pytorch_pods("w", 3)[::-1]]
    assert placed_on(needed - 1, *manifests) == 0
    cluster = under_preset(*nodes(*"abcd"[:needed]), *manifests)
    assert (len(cluster.nodes()), len(cluster.nodes("w-master"))) == (needed, 1)


@pytest.mark.parametrize(
    ("groups", "pods", "needed"),
    [
        ([{"replicas": 4, "minReplicas": 2}], 4, 2),
        ([{"replicas": 1, "minReplicas": 2}], 2, 2),
        ([{"replicas": 5, "maxReplicas": 3}], 3, 3),
        ([{"replicas": 2, "numOfHosts": 2}], 4, 4),
        ([{"replicas": 2}, {"groupName": "off", "replicas": 9, "suspend": True}], 2, 2),
    ],
)
def test_the_minimum_of_a_ray_cluster(groups, pods, needed):
    manifests = [w.ray_cluster("w", *groups), *w.ray_pods("w", pods)]
    assert (placed_on(needed - 1, *manifests), placed_on(needed, *manifests)) == (0, needed + 1)


def test_a_gang_shrinks_with_its_owner():
    cluster = under_preset(*nodes("a", "b"), w.ray_cluster("w", {"replicas": 3}), *w.ray_pods("w", 2))
    assert messages(cluster) == {'RayCluster "default/w" is missing 1 of its 4 members.'}
    cluster.apply(w.ray_cluster("w", {"replicas": 2}))
    assert len(cluster.nodes()) == 3


def test_each_group_of_a_leader_worker_set_is_a_gang_of_the_size_that_it_was_made_with():
    owner = w.leader_worker_set("w", 5, replicas=2)
    cluster = under_preset(*nodes("a", "b", "c"), owner, *w.lws_pods("w", 2, 0), *w.lws_pods("w", 2, 1))
    assert (len(cluster.nodes("w-0")), len(cluster.nodes("w-1"))) == (2, 0)


def test_pods_without_role_labels_are_counted_in_all():
    job, *pods = w.three_nodes_each()["JobSet"]
    for each in pods:
        del each["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"]
    assert (placed_on(2, job, *pods), placed_on(3, job, *pods)) == (0, 3)


@pytest.mark.parametrize("total", ["0", "-1", "many", "1.5", "²"])
def test_a_size_that_is_no_number_is_refused_by_name(total):
    cluster = under_preset(*nodes("a"), *w.kueue_pods("w", 1, total))
    assert "pod-group-total-count, with a whole number above 0" in cluster.refusals["w-0"].message


def test_pods_that_disagree_on_the_size_wait_until_they_agree():
    cluster = under_preset(*nodes("a", "b"), *w.kueue_pods("w", 2), w.kueue_pods("w", 3)[2])
    assert all("its pods disagree on its size: '2', '3'" in each for each in messages(cluster))
    cluster.delete("w-2")
    assert len(cluster.nodes()) == 2


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (w.replicated("b", after={"a": "Warm"}), "Invalid enum value 'Warm'"),
        (w.replicated("b", after={"z": "Ready"}), '"b" waits for "z", which does not come before it'),
        (w.replicated("b", replicas=-1), "replicatedJobs[1].replicas"),
        (w.replicated("a"), 'two are named "a"'),
    ],
)
def test_a_spec_that_berth_does_not_understand_is_refused_by_name(job, cause):
    owner = w.jobset("w", w.replicated("a"), job)
    (refusal,) = under_preset(*nodes("a"), owner, *w.jobset_pods(owner, "a")).refusals.values()
    assert refusal.reason == "SchedulerError"
    assert cause in refusal.message


# JobSets and their Jobs


def test_a_jobset_whose_jobs_are_annotated_is_one_gang_and_needs_no_controller():
    owner = w.jobset("w", w.replicated("workers", 2, annotations=GANG))
    jobs = [w.child_job(owner, "workers", number) for number in range(2)]
    assert not any(Job.of(each).is_gang for each in jobs)
    cluster = under_preset(*nodes("a"), owner, *jobs, *w.jobset_pods(owner, "workers"), preset=None)
    assert cluster.nodes() == []
    cluster.apply(*nodes("b"))
    assert len(cluster.nodes()) == 2


def test_jobs_that_ask_for_different_topologies_are_refused():
    jobs = [w.replicated(key, annotations={"berth.scheduler/required-topology": key}) for key in ("a", "b")]
    owner = w.jobset("w", *jobs)
    (message,) = messages(under_preset(*nodes("a"), owner, *w.jobset_pods(owner, "a")))
    assert "its Jobs differ in berth.scheduler/required-topology" in message


def test_a_restarted_jobset_does_not_count_its_earlier_pods_or_jobs():
    owner = w.jobset("w", w.replicated("workers", 2))
    earlier = [w.ended(w.jobset_pods(owner, "workers")[0]), w.child_job(owner, "workers", succeeded=1)]
    assert placed_on(1, owner, *earlier, *w.jobset_pods(owner, "workers", attempt=1)) == 0


def test_a_last_wave_does_not_wait_for_pods_that_were_cleaned_up():
    owner = w.jobset("w", w.replicated("workers", pods=3, completions=4))
    last = w.jobset_pods(owner, "workers")[0]
    cluster = under_preset(*nodes("a"), owner, w.child_job(owner, "workers", succeeded=1), last)
    assert cluster.nodes() == []
    cluster.apply(w.child_job(owner, "workers", succeeded=3))
    assert cluster.nodes() == ["a"]


# Plugins


def tf_job(**spec):
    return w.workload("kubeflow.org/v1", "TFJob", "w", spec)


def test_a_plugin_adds_a_kind():
    specs = {"Master": {"template": w.template()}, "Worker": {"replicas": 2, "template": w.template()}}
    manifests = [*nodes("a", "b"), tf_job(tfReplicaSpecs=specs), *w.pytorch_pods("w", 2, kind="TFJob")]
    assert len(under_preset(*manifests).nodes()) == 2

    cluster = under_preset(*manifests, plugins=[TensorFlowGangs], preset=None)
    assert cluster.nodes() == []
    cluster.apply(*nodes("c"))
    assert len(cluster.nodes()) == 3


def test_a_plugin_that_fails_on_a_workload_keeps_only_its_pods_waiting():
    manifests = [*nodes("a", "b"), tf_job(), *w.pytorch_pods("w", 0, kind="TFJob"), pod("other")]
    cluster = under_preset(*manifests, plugins=[TensorFlowGangs])
    assert cluster.refusals.keys() == {"w-master-0"}
    assert "plugin \"TensorFlowGangs\": KeyError: 'tfReplicaSpecs'" in cluster.refusals["w-master-0"].message


def test_a_plugin_replaces_a_built_in_kind():
    class HeadAndOneMore(Plugin):
        def gang_kinds(self):
            clusters = resource("ray.io/v1", "RayCluster", "rayclusters")
            return [GangKind(clusters, name_label="ray.io/cluster", roles=lambda cluster: [Role("all", 2)])]

    cluster = under_preset(*nodes("a"), *w.three_nodes_each()["RayCluster"], plugins=[HeadAndOneMore])
    assert len(cluster.nodes()) == 2


def test_a_plugin_that_gives_something_else_does_not_start():
    class Wrong(Plugin):
        def gang_kinds(self):
            return ["TFJob"]

    with pytest.raises(SetupError, match="must give GangKind objects"):
        under_preset(plugins=[Wrong])
