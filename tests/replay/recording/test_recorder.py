"""`berth record` on a real API server."""

import signal

import pytest

from tests.gangs.support import X_K8S, definition, quota
from tests.harness.objects import container, node, pod
from tests.harness.waiting import eventually
from tests.relay import Relay
from tests.replay.recording.support import Recorder, noted, replayed
from tests.replay.support import runs
from tests.simulation.running import command, manifest


@pytest.fixture
def record(cluster, supervise, tmp_path):
    return lambda kubeconfig: supervise(Recorder(tmp_path / "week.jsonl", kubeconfig)).wait_ready()


def first_state(path, kubeconfig, *args, status=0):
    """Records only that, in this process. Returns what the user is told."""
    return command("record", path, "--kubeconfig", kubeconfig, "--duration", "0", *args, status=status).stderr


def test_it_only_reads_and_saves_what_matters_without_secrets(cluster, record):
    secretive = container(env=[{"name": "TOKEN", "value": "hunter2"}], args=["hunter2"])
    cluster.create(node("n"), pod("p", containers=[secretive], nodeName="n"))
    with Relay(cluster.control_plane) as relay:
        recorder = record(relay.kubeconfig())
        cluster.create(pod("q", metadata={"annotations": {"password": "hunter2"}}))
        for second in range(3):
            beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"2030-01-01T00:00:0{second}Z"}
            cluster.patch({"node": "n"}, {"status": {"conditions": [beat]}}, subresource="status")
            probe = {"type": "Ready", "status": str(second % 2 == 0)}
            progress = {"conditions": [probe], "nominatedNodeName": f"n{second}"}
            cluster.patch({"pod": "q"}, {"status": progress}, subresource="status")
        cluster.patch({"node": "n"}, {"spec": {"unschedulable": True}})
        cluster.delete({"pod": "q"})
        eventually(lambda: recorder.deletions() and recorder.versions("n")[-1]["spec"].get("unschedulable"))
        recorder.signal(signal.SIGINT)
        assert recorder.wait() == 0
        assert {request.method for request in relay.requests()} == {"GET"}

    header, *lines = recorder.lines()
    assert (header["berthRecording"], header["schedulers"]) == (1, ["berth"])
    assert header["kubernetesVersion"] == "{major}.{minor}".format_map(cluster.request("GET", "/version"))
    assert len(recorder.versions("n")) == 2
    assert len([each for each in recorder.versions("q") if "deletionTimestamp" not in each["metadata"]]) == 1
    assert [line["time"] for line in lines if line.get("object") in recorder.versions("p")] == [0]
    assert "hunter2" not in recorder.path.read_text()
    assert recorder.path.stat().st_mode & 0o777 == 0o600
    assert "changes in" in recorder.output()


def test_it_catches_up_after_an_outage_and_a_relist_and_may_be_killed(cluster, record):
    cluster.create(
        node("n"), pod("stays", nodeName="n"), pod("goes", nodeName="n"), pod("reborn", nodeName="n")
    )
    with Relay(cluster.control_plane) as relay:
        recorder = record(relay.kubeconfig())
        outage = relay.respond(503)
        relay.cut()
        eventually(lambda: {"v1 Pod", "v1 Node"} <= {line["kind"] for line in recorder.lines("gap")})
        cluster.delete({"pod": "goes"})
        cluster.delete({"pod": "reborn"})
        cluster.create(pod("reborn"), definition(X_K8S, "ElasticQuota"), quota("default", {"cpu": 1}))
        relay.expire("/pods")
        outage.remove()
        eventually(lambda: "v1 Pod" in {line["kind"] for line in recorder.lines("resumed")})
        eventually(lambda: recorder.versions("q"))
        recorder.kill()

    assert recorder.deletions() == ["default/goes"]
    assert [len(recorder.versions(name)) for name in ("stays", "reborn")] == [1, 2]
    assert recorder.output().count("has a gap") == 1
    history = replayed(recorder.path)
    assert list(runs(history)) == ["reborn~2"]
    assert sorted(run["end"] is None for run in history["others"]) == [False, False, True]
    assert noted(history, "out of touch")


def test_missing_rights_are_named(cluster, tmp_path):
    def grant(name, verbs, resources):
        api = "rbac.authorization.k8s.io"
        role = {"apiGroup": api, "kind": "ClusterRole", "name": name}
        rule = {"apiGroups": [""], "resources": resources, "verbs": verbs}
        cluster.create(
            manifest(f"{api}/v1", "ClusterRole", name, rules=[rule]),
            manifest(
                f"{api}/v1",
                "ClusterRoleBinding",
                name,
                roleRef=role,
                subjects=[{"kind": "User", "name": "ann"}],
            ),
        )

    cluster.create(node("n"))
    ann = cluster.control_plane.kubeconfig_for_certificate("ann")
    grant("listing", ["list"], ["pods", "nodes", "namespaces"])
    path = tmp_path / "week.jsonl"
    assert "  watch nodes\n" in first_state(path, ann, status=1)
    assert not path.exists()

    grant("watching", ["watch"], ["pods", "nodes"])
    review = manifest("authorization.k8s.io/v1", "SubjectAccessReview", "")
    asked = {"user": "ann", "resourceAttributes": {"verb": "watch", "resource": "pods"}}
    eventually(lambda: cluster.create(review | {"spec": asked})["status"]["allowed"])
    told, history = first_state(path, ann), replayed(path)
    for right in ("watch namespaces", "list jobs.batch"):
        assert f"missing permission: {right}" in told
        assert noted(history, "lacked the right to", right)
    assert not noted(history, "out of touch")


def test_a_file_is_overwritten_only_with_force(cluster, tmp_path):
    path = tmp_path / "week.jsonl"
    path.write_text("precious")
    assert "overwrite it with --force" in command("record", path, status=2).stderr
    assert path.read_text() == "precious"
    first_state(path, cluster.kubeconfig, "--force")
    assert path.read_text().startswith('{"berthRecording":1,')
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_ends_it_with_the_cause(cluster, tmp_path):
    path = tmp_path / "week.jsonl"
    path.symlink_to("/dev/full")
    told = first_state(path, cluster.kubeconfig, "--force", status=1)
    assert told == f"berth: cannot write {path}: No space left on device\n"


@pytest.mark.parametrize(
    ("args", "cause"), [(["week.json"], "must end in .jsonl"), (["w.jsonl", "--duration", "soon"], "1h30m")]
)
def test_bad_usage_is_named(tmp_path, args, cause):
    assert cause in command("record", tmp_path / args[0], *args[1:], status=2).stderr
