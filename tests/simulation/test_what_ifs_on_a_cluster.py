"""berth predicts from a snapshot; then the real controllers, kubectl and the daemon do the thing."""

import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from hack.controlplane import scheduler_config
from hack.tools import binary
from tests.harness.api import ApiError, scheduled_condition
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually, hold
from tests.simulation.running import answer, command, manifest, places, save, workload

QUICK = {"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def app(kind, name, cpu, pool=None, pod=None, **spec):
    fields = {"schedulerName": "berth", "terminationGracePeriodSeconds": 0, **(pod or {})}
    selector = {"nodeSelector": {"pool": pool}} if pool else {}
    return workload(kind, name, requests={"cpu": cpu}, pod=fields | selector, **spec)


def start_controllers(cluster, *names):
    names = ("deployment", "replicaset", *names)
    cluster.control_plane.start_controller_manager(
        [f"{name}-controller" for name in names], "--kube-api-qps=200"
    )


def is_ready(each):
    return {"type": "Ready", "status": "True"}.items() <= next(
        (one for one in each["status"].get("conditions", ()) if one["type"] == "Ready"), {}
    ).items()


def run_pods(cluster):
    """In the place of kubelets, makes the bound pods ready. Returns the pods as they were."""
    pods = cluster.list("Pod")
    for each in pods:
        if each["spec"].get("nodeName") and not is_ready(each):
            try:
                guard = {"metadata": {"uid": each["metadata"]["uid"]}}
                cluster.patch(each, READY | guard, subresource="status")
            except ApiError as error:
                assert error.status in (404, 409, 422)
    return pods


def at_rest(cluster, count):
    def check():
        pods = run_pods(cluster)
        assert len(pods) == count
        assert all(is_ready(each) or scheduled_condition(each).get("status") == "False" for each in pods)
        return pods

    return eventually(check)


def snapshot(cluster, tmp_path):
    command("snapshot", tmp_path / "snapshot.json", "--kubeconfig", cluster.kubeconfig)
    return tmp_path / "snapshot.json"


def comes_to(check):
    eventually(check)
    hold(check)


def rolling(surge, unavailable):
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


# The kind, the cpu of its own nodes, a pod's cpu before and after, and the spec before and after.
ROLLOUTS = {
    "huge": ("Deployment", (4, 4), 3, 64, {"replicas": 2}, {}),
    "no-room-to-surge": ("Deployment", (4, 4), 3, 2, {"replicas": 2}, {}),
    "in-place": ("Deployment", (4, 4), 3, 2, {"replicas": 2, "strategy": rolling(0, 1)}, {}),
    "halfway": ("Deployment", (6,), 1, 2, {"replicas": 4}, {}),
    "percentages": ("Deployment", (9,), 1, 3, {"replicas": 5, "strategy": rolling("30%", "30%")}, {}),
    "recreated": ("Deployment", (4,), 1, 2, {"replicas": 3, "strategy": {"type": "Recreate"}}, {}),
    "also-more": ("Deployment", (8,), 1, 64, {"replicas": 2}, {"replicas": 4}),
    "also-fewer": ("Deployment", (4,), 1, 2, {"replicas": 4}, {"replicas": 1}),
    "stateful": ("StatefulSet", (5,), 1, 2, {"replicas": 4}, {}),
    "partitioned": (
        "StatefulSet",
        (8,),
        1,
        2,
        {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 1}}},
        {},
    ),
    "daemon": ("DaemonSet", (2, 2, 2), 1, 3, {}, {}),
    "daemon-fits": ("DaemonSet", (2, 2), 1, 2, {}, {}),
    "daemon-surge": ("DaemonSet", (2, 2), 1, 2, {"updateStrategy": rolling(1, 0)}, {}),
}


@pytest.mark.parametrize(
    "names", [["huge", "in-place"], pytest.param(list(ROLLOUTS), marks=pytest.mark.slow)], ids=["two", "all"]
)
def test_rollouts_end_where_they_were_predicted_to(cluster, berth, tmp_path, names):
    changed, count = [], 0
    for name in names:
        kind, sizes, before, after, spec, change = ROLLOUTS[name]
        cluster.create(*(node(f"{name}-{n}", cpu=cpu, labels={"pool": name}) for n, cpu in enumerate(sizes)))
        cluster.create(app(kind, name, before, name, **spec))
        changed.append(app(kind, name, after, name, **spec | change))
        count += spec.get("replicas", len(sizes))
    start_controllers(cluster, "statefulset", "daemonset")
    berth(QUICK)
    at_rest(cluster, count)
    saved = snapshot(cluster, tmp_path)
    unchanged = [app(ROLLOUTS[n][0], n, ROLLOUTS[n][2], n, **ROLLOUTS[n][4]) for n in names]
    assert answer(saved, save(tmp_path / "same", *unchanged))["placements"] == []

    found = answer(saved, save(tmp_path / "changed", *changed))
    predicted = {each["name"]: (each["updated"], each["old"]) for each in found["rollouts"]}
    pending = Counter(
        name for name in names for each, on in places(found).items() if not on and owns(name, each)
    )
    assert {each["name"] for each in found["rollouts"] if each["stuck"]} == set(pending)
    assert 0 < len(pending) < len(names) == len(predicted)
    for each in changed:
        cluster.patch(each, {"spec": each["spec"]})

    def agrees():
        states = Counter()
        for each in run_pods(cluster):
            name, cpu = (
                each["metadata"]["labels"]["app"],
                each["spec"]["containers"][0]["resources"]["requests"]["cpu"],
            )
            state = "old" if int(cpu) == ROLLOUTS[name][2] else "updated" if is_ready(each) else "pending"
            states[name, state] += each["metadata"]["name"] != "partitioned-0"
        assert {name: (states[name, "updated"], states[name, "old"]) for name in names} == predicted
        assert {name: states[name, "pending"] for name in names} == {name: pending[name] for name in names}
        return True

    comes_to(agrees)


def owns(workload_name, pod_name):
    return workload_name == max((name for name in ROLLOUTS if pod_name.startswith(f"{name}-")), key=len)


def apps_by_node(pods):
    return Counter((each["metadata"]["labels"]["app"], each["spec"].get("nodeName")) for each in pods)


def after(before, found):
    """The pods of each app on each node, as the answer has them."""
    moved, gone = places(found), {each["name"] for each in found["evictions"] if not each["replaced"]}
    return Counter(
        (each["metadata"]["labels"]["app"], moved.get(name, each["spec"]["nodeName"]))
        for each in before
        if (name := each["metadata"]["name"]) not in gone
    )


def budget(name, **spec):
    return manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": name}}, **spec}
    )


def drain(cluster, tmp_path, *args):
    """What `kubectl drain` has printed once it ends."""
    options = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={tmp_path}/cache"]
    flags = ["--ignore-daemonsets", "--force", "--timeout=14s"]
    with (tmp_path / "drain.log").open("w") as log:
        kubectl = subprocess.Popen(
            [binary("kubectl"), *options, "drain", *args, *flags], stdout=log, stderr=log
        )
        eventually(lambda: run_pods(cluster) and kubectl.poll() is not None)
    return (tmp_path / "drain.log").read_text()


@pytest.mark.slow
def test_a_drain_stops_at_the_budgets_that_were_named(cluster, berth, tmp_path):
    cluster.create(node("old", cpu=32, labels={"age": "old"}))
    cluster.create(
        app("Deployment", "moves", 1, replicas=2),
        budget("moves", maxUnavailable=1),
        app("Deployment", "stranded", 8),
        app("Deployment", "strict", 0),
        budget("strict", minAvailable=1),
        app("Deployment", "large", 5, replicas=2),
        budget("large", minAvailable="50%"),
        app("DaemonSet", "agent", 0),
        pod("bare", labels={"app": "bare"}, terminationGracePeriodSeconds=0),
    )
    start_controllers(cluster, "daemonset", "disruption")
    berth(QUICK)
    at_rest(cluster, 8)
    cluster.create(node("new"))
    at_rest(cluster, 9)
    ready = {"large": 2, "moves": 2, "strict": 1}
    for name, count in ready.items():
        eventually(
            lambda name=name, count=count: cluster.get(budget(name))["status"]["currentHealthy"] == count
        )

    found = answer(snapshot(cluster, tmp_path), "--drain", "age=old", "--fail-on-pending", status=1)
    blocking = {each["name"] for each in found["blockingBudgets"]}
    homeless = {name.partition("-")[0] for name, on in places(found).items() if on is None}
    lost = [each["name"] for each in found["evictions"] if not each["replaced"]]
    assert (blocking, homeless, lost) == ({"strict", "large"}, {"stranded", "large"}, ["bare"])

    assert "would violate the pod's disruption budget" in drain(cluster, tmp_path, "-l", "age=old")
    now = apps_by_node(at_rest(cluster, 8))
    assert {name for name, on in now if on == "old"} == blocking | {"agent"}
    assert {name for name, on in now if on is None} == homeless
    assert (now["moves", "new"], cluster.pod("bare")) == (2, None)


@pytest.mark.slow
def test_a_no_execute_taint_evicts_the_pods_that_were_named(cluster, berth, tmp_path):
    tolerant = {"key": "repair", "operator": "Exists", "effect": "NoExecute"}
    cluster.create(
        node("a", cpu=16),
        app("Deployment", "moves", 1),
        budget("moves", minAvailable=1),
        app("Deployment", "stranded", 8),
        app("Deployment", "stays", 1, pod={"tolerations": [tolerant]}),
        app("Deployment", "lingers", 1, pod={"tolerations": [tolerant | {"tolerationSeconds": 1}]}),
        app("DaemonSet", "agent", 0),
    )
    start_controllers(cluster, "daemonset", "taint-eviction")
    berth(QUICK)
    at_rest(cluster, 5)
    cluster.create(node("b"))
    before = at_rest(cluster, 6)
    taints = {"taints": [{"key": "repair", "effect": effect} for effect in ("NoExecute", "NoSchedule")]}

    found = answer(
        snapshot(cluster, tmp_path), save(tmp_path / "taint", manifest("v1", "Node", "a", spec=taints))
    )
    expected = after(before, found)
    assert set(expected) == {
        ("moves", "b"),
        ("stranded", None),
        ("stays", "a"),
        ("lingers", "b"),
        ("agent", "b"),
    }
    cluster.patch({"node": "a"}, {"spec": taints})
    comes_to(lambda: apps_by_node(run_pods(cluster)) == expected)


@pytest.mark.slow
def test_repacking_uses_the_nodes_that_were_predicted(cluster, berth, tmp_path):
    packing = {
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}},
        "pluginConfig": [
            {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
        ],
    }
    cluster.create(*map(node, "abcd"), app("Deployment", "web", 1, replicas=6))
    start_controllers(cluster)
    spreading = berth()
    before = at_rest(cluster, 6)
    config = save(tmp_path / "packing", scheduler_config({"profiles": [packing]}))

    found = answer(snapshot(cluster, tmp_path), "--repack", "--config", config)
    assert (len(apps_by_node(before)), found["summary"]["nodesUsed"]) == (4, 2)
    spreading.stop()
    for each in before:
        cluster.delete(each)
    berth({"profiles": [packing]})
    assert sorted(apps_by_node(at_rest(cluster, 6)).values()) == sorted(after(before, found).values())


@pytest.mark.slow
def test_the_nodes_that_were_added_are_enough_and_one_less_is_not(cluster, berth, tmp_path):
    cluster.create(node("model"), app("DaemonSet", "agent", 1))
    start_controllers(cluster, "daemonset")
    daemon = berth(QUICK)
    at_rest(cluster, 1)
    cluster.create(app("Deployment", "web", 2, replicas=4), app("Deployment", "huge", 64))
    at_rest(cluster, 6)

    found = answer(snapshot(cluster, tmp_path), "--scale-up", "model")
    added = found["summary"]["nodesAdded"]
    assert (added, found["summary"]["pending"]) == (3, 1)
    daemon.stop()
    for number in range(added):
        assert apps_by_node(cluster.list("Pod"))["web", None] > 0
        cluster.create(node(f"copy-{number}"))
        eventually(lambda: len(cluster.list("Pod", labels="app=agent")) == number + 2)  # noqa: B023
        agent = next(
            each for each in cluster.list("Pod", labels="app=agent") if "nodeName" not in each["spec"]
        )
        binding = manifest("v1", "Binding", agent["metadata"]["name"], target={"name": f"copy-{number}"})
        cluster.request("POST", f"{cluster.path(agent)}/binding", binding)
        daemon = berth(QUICK)
        comes_to(lambda: apps_by_node(run_pods(cluster))["web", None] == added - number - 1)  # noqa: B023
        daemon.stop()
    assert [name for name, on in apps_by_node(cluster.list("Pod")) if on is None] == ["huge"]


@pytest.mark.slow
def test_a_cron_job_runs_as_predicted(cluster, berth, tmp_path):
    job = app("Job", "nightly", 3, parallelism=3)
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job["spec"]}}
    cron_job = manifest("batch/v1", "CronJob", "nightly", spec=spec)
    cluster.create(node("a"), node("b"))
    found = answer(snapshot(cluster, tmp_path), save(tmp_path / "cron", cron_job))
    assert Counter(places(found).values()) == {"a": 1, "b": 1, None: 1}

    overdue = {"lastScheduleTime": f"{datetime.now(UTC) - timedelta(minutes=2):%Y-%m-%dT%H:%M:00Z}"}
    cluster.create(cron_job | {"status": overdue})
    start_controllers(cluster, "cronjob", "job")
    berth()
    assert Counter(each["spec"].get("nodeName") for each in at_rest(cluster, 3)) == Counter(
        places(found).values()
    )
