"""A real berth on a real API server, and the replay of its recording, place the same pods alike.

A replay takes no time to decide or bind. So the tolerance for a start is the time that the cluster, berth and
the recorder have taken so far to react, as measured here. Each pause is longer than all reactions before it,
so a slow machine cannot change the order of events.
"""

import contextlib
import time
from datetime import datetime

import pytest

from tests.gangs.support import LABEL, X_K8S, definition, group
from tests.harness.api import scheduled_condition
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.replay.recording.support import Recorder, replayed
from tests.replay.support import GPU, job, places
from tests.simulation.running import manifest, workload

BACKOFF = 1
CONFIG = {"podInitialBackoffSeconds": BACKOFF, "podMaxBackoffSeconds": BACKOFF}
MEMBERS = ["gang-0", "gang-1", "gang-2"]


def needing(gpus, name, **fields):
    return pod(name, requests={"cpu": 1, GPU: gpus}, **fields)


class Play:
    def __init__(self, cluster, recorder):
        self._cluster, self._recorder = cluster, recorder
        self._zero = datetime.fromisoformat(recorder.lines()[0]["start"]).timestamp()
        self.lag = 0
        self.started = {}
        """By job: its nodes, its start by this test's own clock, and the tolerance."""

    def pause(self):
        """Events are further apart than the replay can be ahead, and than any backoff."""
        time.sleep(BACKOFF + 0.1 + self.lag)

    @contextlib.contextmanager
    def step(self, *, starts=None, waiting=()):
        began = time.time()
        yield
        for name in waiting:
            eventually(lambda name=name: self._is_refused(name), interval=0.01)
        for name, pods in (starts or {}).items():
            nodes = eventually(lambda pods=pods: self._nodes_of(pods), interval=0.01)
            self.started[name] = nodes, time.time() - self._zero, self.lag + time.time() - began
        self.lag += time.time() - began

    def _is_refused(self, name):
        return scheduled_condition(self._cluster.pod(name)).get(
            "status"
        ) == "False" and self._recorder.versions(name)

    def _nodes_of(self, pods):
        """Once the recorder has them too."""
        assert all(
            any(each["spec"].get("nodeName") for each in self._recorder.versions(name)) for name in pods
        )
        return sorted(map(self._cluster.node_of, pods))


def test_the_replay_of_a_recording_does_what_the_cluster_did(cluster, berth, supervise, tmp_path):
    cluster.create(
        definition(X_K8S, "PodGroup"),
        node("large", cpu=16, extra={GPU: 8}),
        node("small", cpu=8, extra={GPU: 4}),
        node("plain", cpu=64),
        needing(1, "resident", nodeName="small", schedulerName="default-scheduler"),
    )
    recorder = supervise(Recorder(tmp_path / "live.jsonl", cluster.kubeconfig))
    berth(CONFIG)
    play = Play(cluster, recorder.wait_ready())

    with play.step(starts={"solo": ["solo"], "anywhere": ["anywhere"]}):
        cluster.create(needing(6, "solo"), pod("anywhere", requests={"cpu": 2}))
    with play.step(waiting=[*MEMBERS, "quitter"]):
        cluster.create(group("gang", 3), *(needing(3, name, labels={LABEL: "gang"}) for name in MEMBERS))
        cluster.create(needing(9, "quitter"))
        eventually(lambda: recorder.versions("gang"))
    play.pause()
    with play.step(starts={"gang": MEMBERS}):
        cluster.patch({"pod": "solo"}, {"status": {"phase": "Succeeded"}}, subresource="status")
    with play.step(waiting=["late"]):
        cluster.delete({"pod": "quitter"})
        cluster.create(needing(4, "late"))
    play.pause()
    with play.step(starts={"late": ["late"]}):
        cluster.delete({"pod": next(name for name in MEMBERS if cluster.node_of(name) == "large")})
    assert recorder.stop() == 0

    history = replayed(recorder.path, config=CONFIG)
    assert {each["name"] for each in history["jobs"] if each["runs"]} == play.started.keys()
    for name, (nodes, start, tolerance) in play.started.items():
        (run,) = job(history, name)["runs"]
        assert places(history, name) == nodes
        assert run["start"] == pytest.approx(start, abs=tolerance), name
    assert job(history, "quitter")["withdrawn"]


@pytest.mark.slow
def test_a_victim_and_the_pod_that_its_job_made_next_are_one_job(cluster, berth, supervise, tmp_path):
    def bound():
        return [each for each in cluster.list("Pod") if each["spec"].get("nodeName")]

    def finish(running):
        cluster.patch(running, {"status": {"phase": "Succeeded"}}, subresource="status")

    cluster.create(node("n"), manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9))
    supervise(cluster.control_plane.start_controller_manager(["job"]))
    recorder = supervise(Recorder(tmp_path / "live.jsonl", cluster.kubeconfig)).wait_ready()
    berth(CONFIG)
    spec = {"schedulerName": "berth", "terminationGracePeriodSeconds": 0}
    cluster.create(workload("Job", "train", requests={"cpu": 4}, pod=spec))
    (victim,) = eventually(bound)
    urgent = cluster.create(pod("urgent", requests={"cpu": 4}, priorityClassName="high"))
    eventually(lambda: cluster.node_of("urgent") and cluster.get(victim) is None)
    finish(urgent)
    (replacement,) = eventually(lambda: {each["metadata"]["name"] for each in bound()} - {"urgent"})
    eventually(lambda: any(each["spec"].get("nodeName") for each in recorder.versions(replacement)))
    recorder.stop()

    history = replayed(recorder.path, config=CONFIG)
    evictions = {each["name"]: [run["evicted"] for run in each["runs"]] for each in history["jobs"]}
    assert evictions == {victim["metadata"]["name"]: [True, False], "urgent": [False]}
