"""Changes that would go wrong in a cluster, though every pod that waits finds a node."""

import pytest

from tests.gangs.operators import workloads as w
from tests.harness.objects import container, node
from tests.simulation.running import command, dumped, manifest, places, running, save, workload
from tests.simulation.test_what_ifs import budget, progress, web
from tests.volumes import manifests as storage

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DRAIN = "--drain", "a"
REPAIR = {"taints": [{"key": "repair", "effect": "NoExecute"}]}


@pytest.fixture
def warned(ask):
    """The warnings of a check that must fail."""
    return lambda *args: " ".join(ask(*args, "--fail-on-pending", status=1).get("warnings", ()))


def test_a_drained_pod_that_preempts_another(warned):
    urgent = workload("Deployment", "urgent", requests={"cpu": 4}, pod={"priority": 9})
    cluster = [node("a"), node("b"), *running(urgent, "a"), *running(web(4, replicas=1), "b")]
    assert "would be preempted" in warned(cluster, *DRAIN)


def on_eviction(action):
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}


def on_exit(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": values}}


@pytest.mark.parametrize(
    ("rules", "spec", "replaced"),
    [
        ([on_eviction("FailJob")], {}, False),
        ([on_exit("FailJob", "NotIn", 0), on_eviction("Ignore")], {}, False),
        ([on_exit("FailJob", "In", 42), on_eviction("Ignore")], {"backoffLimit": 0}, True),
        ([], {"backoffLimitPerIndex": 0, "completions": 1}, False),
        ([], {"backoffLimitPerIndex": 1, "completions": 1}, True),
    ],
)
def test_a_job_goes_by_its_whole_failure_policy(ask, rules, spec, replaced):
    job = workload("Job", "j", podFailurePolicy={"rules": rules}, **spec)
    found = ask(
        [node("a"), node("b"), *running(job, "a")], *DRAIN, "--fail-on-pending", status=int(not replaced)
    )
    assert places(found) == ({"j-old0": "b"} if replaced else {})


def test_a_jobs_failures_by_a_taint_and_by_a_drain_add_up(warned):
    job = workload("Job", "j", parallelism=2, backoffLimit=1)
    cluster = [*map(node, "abc"), *running(job, "a", "b")]
    assert "backoffLimit" in warned(cluster, manifest("v1", "Node", "b", spec=REPAIR), *DRAIN)


def test_a_drained_pod_that_runs_only_once(warned):
    step = w.member(
        "step", 0, {}, ("argoproj.io/v1alpha1", "Workflow", "w"), nodeName="a", restartPolicy="Never"
    )
    assert "their Workflow may fail" in warned([node("a"), node("b"), step], *DRAIN)


def test_a_stateful_sets_pod_comes_back_with_the_new_template_or_after_its_deletion(ask):
    spec = {"kind": "StatefulSet", "replicas": 1, "updateStrategy": {"type": "OnDelete"}}
    owner, member = running(web(1, **spec), "a")
    assert places(ask([node("a"), node("b"), owner, member], web(64, **spec), *DRAIN)) == {"web-0": None}
    member["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    assert places(ask([node("a"), owner, member], *DRAIN)) == {"web-0": None}


@pytest.mark.parametrize(
    ("on", "change", "blocks"),
    [
        ("ab", web(1, replicas=1), True),
        ("a", web(1, replicas=2), False),
        ("ab", manifest("v1", "Node", "b", spec=REPAIR), True),
    ],
    ids=["scaled down", "scaled up", "tainted"],
)
def test_a_budget_counts_the_other_changes_of_the_input(ask, on, change, blocks):
    status = {"observedGeneration": 1, "disruptionsAllowed": len(on) - 1}
    cluster = [
        *map(node, "ab"),
        *running(web(1, replicas=len(on)), *on),
        budget(minAvailable=1) | {"status": status},
    ]
    assert ("blockingBudgets" in ask(cluster, change, *DRAIN)) == blocks


def test_what_a_drain_cannot_see_is_said(ask, warned):
    assert "The input has no pods" in warned([node("a")], *DRAIN)
    scratch = web(1, replicas=1, pod={"volumes": [{"name": "v", "emptyDir": {}}]})
    quota = manifest("v1", "ResourceQuota", "q", spec={"hard": {"pods": 1}})
    notes = " ".join(ask([node("a"), node("b"), *running(scratch, "a")], quota, *DRAIN)["notes"])
    assert all(
        each in notes for each in ("--delete-emptydir-data", "no PodDisruptionBudgets", "ResourceQuotas")
    )


def test_a_taint_that_misses_its_node(warned):
    pods = running(web(1, replicas=1), "node-1")
    assert "did you mean node-1?" in warned(
        [node("node-1"), *pods], manifest("v1", "Node", "node-l", spec=REPAIR)
    )
    assert "left on their nodes" in warned([node("node-1", spec=REPAIR), *pods])


@pytest.mark.parametrize("version", ["6", "8"])
def test_an_edited_dump_need_not_be_as_old_as_the_snapshot(ask, warned, version):
    def saved(cpu, **metadata):
        return web(cpu, "StatefulSet", 1, metadata={"generation": 3} | metadata)

    cluster = [node("a"), *running(saved(1), "a")]
    assert progress(ask(cluster, dumped(saved(64, resourceVersion=version)))) == (0, 0, True)
    assert "a newer one" in warned(cluster, dumped(saved(64, resourceVersion="5", generation=2)))


@pytest.mark.parametrize("kind", ["Rollout", "Deployment", "StatefulSet"])
def test_a_manifest_without_replicas_keeps_those_that_run(ask, kind):
    _, *pods = running(web(1, kind, 3), *"aaa")
    change = web(2, kind)
    del change["spec"]["replicas"]
    (rollout,) = ask([node("a", cpu=5), *pods], change, "--fail-on-pending", status=1)["rollouts"]
    assert rollout["replicas"] == 3


@pytest.mark.parametrize(
    "rule",
    [
        {"initContainers": [container("init", {"cpu": 64})]},
        {"resources": {"requests": {"cpu": "64"}}},
        {"affinity": {"nodeAffinity": {REQUIRED: storage.within("x", "y")["required"]}}},
        {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "missing"}}]},
    ],
    ids=lambda rule: next(iter(rule)),
)
def test_pods_alone_show_that_a_rule_is_new(ask, rule):
    changed = web(1, replicas=1, pod=rule)
    assert progress(ask([node("a"), *running(web(1, replicas=1), "a")[1:]], changed)) == (0, 1, True)
    found = ask([node("a"), *running(changed, "a")[1:]], changed, "--fail-on-pending")
    assert "only the pods to compare with" in found["notes"][0]


def test_a_manifest_that_an_api_server_would_refuse(tmp_path, warned):
    cluster = [dumped(node("a")), *running(web(1), "a", "a")]

    def error(change):
        return command("simulate", save(tmp_path / "input", *cluster, change), status=2).stderr

    def patch(**spec):
        return manifest("apps/v1", "Deployment", "web", spec={"template": {"spec": spec}})

    assert "give all of it" in error(patch(nodeSelector={"kubernetes.io/hostname": "a"}))
    assert "lacks the labels of its selector" in warned(cluster, patch(containers=[container()]))
    assert "both be 0" in error(web(2, strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}))


def test_a_node_that_shrinks_below_its_pods(ask, warned):
    cluster = [node("a"), *running(web(1), "a", "a")]
    assert "ask for more cpu" in warned(cluster, node("a", cpu=1))
    ask(cluster, node("a", cpu=2), "--fail-on-pending")


def test_a_template_that_names_a_node(ask, warned):
    assert "kubelet would reject" in warned([node("a")], web(3, pod={"nodeName": "a"}))
    ask([node("a")], web(2, pod={"nodeName": "a"}), "--fail-on-pending")
    owner, member = running(web(1, replicas=1), "a")
    owner["spec"]["template"]["spec"]["nodeName"] = "a"
    assert "names a node" in warned([node("a"), node("b"), owner, member], *DRAIN)
    assert places(ask([node("a"), node("b"), owner, member], "--repack")) == {}


@pytest.mark.parametrize(("mode", "status"), [("ReadWriteOnce", 1), ("ReadWriteMany", 0)])
def test_a_new_pod_that_needs_the_old_pods_volume(ask, mode, status):
    mount = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    volume = storage.bound_pair("data", modes=[mode])
    cluster = [node("a"), node("b"), *volume, *running(web(3, replicas=1, pod=mount), "a")]
    found = ask(cluster, web(2, replicas=1, pod=mount), "--fail-on-pending", status=status)
    assert places(found) == {"web-0": "b"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (workload("Job", "held", suspend=True), "is suspended"),
        (workload("Job", "done"), "has finished"),
        (workload("DaemonSet", "agent", pod={"nodeSelector": {"x": "y"}}), "suits no node"),
        (web(1, replicas=0), "has 0 replicas"),
        (workload("Deployment", "api"), "the one in prod"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_manifest_that_changes_nothing_says_why(ask, change, words):
    done = workload("Job", "done", status={"conditions": [{"type": "Complete", "status": "True"}]})
    elsewhere = workload("Deployment", "api", replicas=0, metadata={"namespace": "prod"})
    (note,) = ask([node("a"), done, elsewhere], change)["notes"]
    assert words in note


def test_an_operators_workload_whose_pods_have_changed(ask, warned):
    pods = w.lws_pods("llm", 1, nodeName="a")
    same, larger = (w.leader_worker_set("llm", 1, leader_gpus=gpus) for gpus in (8, 16))
    ask([*w.nodes("a"), same, *pods], same, "--fail-on-pending")
    assert "exists already" in warned([*w.nodes("a"), same, *pods], larger)

    job = w.pytorch_job("train", 0)
    job["spec"]["pytorchReplicaSpecs"]["Master"]["template"] = w.template(16)
    assert "exists already" in warned([*w.nodes("a"), *w.pytorch_pods("train", 0, nodeName="a")], job)
    ended = job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    assert "has ended" in warned([*w.nodes("a"), ended], job)


def test_a_ray_service_changes_the_cluster_that_it_has(ask):
    def service(workers):
        spec = {"rayClusterConfig": w.ray_cluster("", {"replicas": workers})["spec"]}
        return w.workload("ray.io/v1", "RayService", "s", spec)

    cluster = w.ray_cluster("s-1", {"replicas": 1})
    cluster["metadata"]["ownerReferences"] = w.owners("ray.io/v1", "RayService", "s")
    ask([*w.nodes("a"), cluster], service(1), "--fail-on-pending")
    assert ask([*w.nodes("a"), cluster], service(2))["summary"]["pending"] == 1


def test_an_operators_pods_that_are_left_out(warned):
    job = w.workload("trainer.kubeflow.org/v1alpha1", "TrainJob", "t", {"runtimeRef": {"name": "torch"}})
    assert "lacks its ClusterTrainingRuntime" in warned(w.nodes("a"), job)
    stages = w.replicated("data", gpus=0), w.replicated("train", gpus=64, after={"data": "Complete"})
    assert "not simulated" in warned(w.nodes("a"), w.jobset("j", *stages))
