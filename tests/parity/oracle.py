"""Plays a World on a real cluster and records what kube-scheduler decides.

The recording is plain JSON: {"seed", "config", "steps"}, where a step is {"apply": OBJECT},
{"delete": OBJECT} or {"pod": OBJECT, "scores", "node", "message"}. Objects are as the server returned them.
"""

import contextlib
import json
import re
import time
from collections import Counter

from tests.harness import objects
from tests.harness.cluster import Cluster, SharedControlPlane
from tests.harness.waiting import PATIENCE
from tests.parity.world import Change, World, merged

VERSION = "1.34.3"
_APISERVER_FLAGS = ("--enable-priority-and-fairness=false",)  # It only costs time here.

# Each pod gets exactly one attempt, so no retry can run while the cluster is being changed.
_ONE_ATTEMPT = {"podInitialBackoffSeconds": 86400, "podMaxBackoffSeconds": 86400}
_FLAGS = ("--feature-gates=SchedulerPopFromBackoffQ=false", "--vmodule=schedule_one=10,eventhandlers=4")
_LINE = re.compile(r'\] "([^"]+)" (.*)')
_FIELD = re.compile(r'(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')


def recordings(first_seed, decisions, per_world):
    """Recordings of consecutive seeds, with `decisions` in all."""
    with contextlib.closing(SharedControlPlane(_APISERVER_FLAGS, version=VERSION)) as shared:
        for seed, done in enumerate(range(0, decisions, per_world), first_seed):
            with shared.lend() as plane:
                recording = _record(Cluster(plane), seed, min(per_world, decisions - done))
            yield recording


def _record(cluster, seed, decisions):
    world = World(seed)
    steps = [{"apply": cluster.create(manifest)} for manifest in world.objects]
    marker = cluster.create(objects.pod("marker", nodeName="nowhere"))
    config = {**world.config, **_ONE_ATTEMPT, "clientConnection": {"qps": 5000, "burst": 5000}}
    scheduler = cluster.control_plane.start_kube_scheduler(config, *_FLAGS)
    with scheduler.log_path.open() as file:
        oracle = _Oracle(cluster, world, _Log(scheduler, file), steps, marker)
        while decisions > 0:
            batch = min(decisions, world.dice.randint(6, 24))
            oracle.decide([world.pod() for _ in range(batch)])
            oracle.change()
            decisions -= batch
    scheduler.kill()
    return {"seed": seed, "config": world.config, "steps": steps}


class _Oracle:
    def __init__(self, cluster, world, log, steps, marker):
        self._cluster = cluster
        self._world = world
        self._log = log
        self._steps = steps
        self._marker = marker
        self._updates = Counter()

    def decide(self, pods):
        """kube-scheduler decides one pod at a time, and counts each placement before the next decision."""
        created = {_key(pod): (pod, self._cluster.create(pod)) for pod in pods}
        self._log.read_until(lambda: created.keys() <= self._log.finished)
        attempts, self._log.attempts = self._log.attempts, {}
        for key, outcome in attempts.items():
            generated, stored = created[key]
            self._steps.append({"pod": stored, **outcome})
            if node := outcome["node"]:
                self._world.bind(generated, node)
                self._steps.append({"apply": merged(stored, {"spec": {"nodeName": node}})})

    def change(self):
        world = self._world
        for _ in range(world.dice.randint(2, 6)):
            self._make(world.change())
        while len(world.placed) > 4 * len(world.nodes):
            self._make(world.delete_pod())

        # An event is logged before it is handled, but events of one kind are handled in order. So once a
        # later, harmless event has been logged, every change above is in kube-scheduler's cache.
        touch = {"metadata": {"annotations": {"step": str(len(self._steps))}}}
        self._make(Change("patch", world.nodes[world.first_node], touch))
        self._cluster.patch(self._marker, touch)
        self._updates[_key(self._marker)] += 1
        awaited = (world.first_node, _key(self._marker))
        self._log.read_until(lambda: all(self._log.updates[key] == self._updates[key] for key in awaited))

    def _make(self, change):
        cluster, manifest = self._cluster, change.manifest
        if change.verb == "create":
            self._steps.append({"apply": cluster.create(manifest)})
        elif change.verb == "terminate":
            self._steps.append({"apply": cluster.terminate(manifest)})
        elif change.verb == "delete":
            # Deleting a pod returns it, and deleting a node returns only a Status.
            node = cluster.get(manifest) if manifest["kind"] == "Node" else None
            reply = cluster.delete(manifest)
            self._steps.append({"delete": node or reply})
        else:
            before = cluster.get(manifest) if manifest["kind"] == "Node" else None
            after = cluster.patch(manifest, change.patch, subresource=change.subresource)
            self._steps.append({"apply": after})
            if before and before != after:  # A patch that changes nothing makes no event.
                self._updates[after["metadata"]["name"]] += 1


class _Log:
    """kube-scheduler's log, read as it grows."""

    def __init__(self, scheduler, file):
        self._scheduler = scheduler
        self._file = file
        self._partial = ""
        self.attempts = {}
        self.finished = set()
        self.updates = Counter()

    def read_until(self, done):
        deadline = time.monotonic() + PATIENCE
        while True:
            *lines, self._partial = (self._partial + self._file.read()).split("\n")
            for match in filter(None, map(_LINE.search, lines)):
                self._note(match[1], {key: text or word for key, text, word in _FIELD.findall(match[2])})
            if done():
                return
            self._scheduler.check_running()
            assert time.monotonic() < deadline, f"kube-scheduler fell silent:\n{self._scheduler.tail()}"
            time.sleep(0.003)

    def _note(self, message, fields):
        pod = fields.get("pod")
        match message:
            case "Plugin scored node for pod":
                scores = self.attempts[pod]["scores"].setdefault(fields["node"], {})
                scores[fields["plugin"]] = int(fields["score"])
            case "Calculated node's final score for pod":
                self.attempts[pod]["scores"].setdefault(fields["node"], {})
            case "Attempting to schedule pod":
                assert pod not in self.finished, f"kube-scheduler tried {pod} twice"
                self.attempts[pod] = {"scores": {}, "node": None, "message": ""}
            case "Successfully bound pod to node":
                self.attempts[pod]["node"] = fields["node"]
                self.finished.add(pod)
            case "Unable to schedule pod; no fit; waiting":
                self.attempts[pod]["message"] = json.loads(f'"{fields["err"]}"')
                self.finished.add(pod)
            case "Error scheduling pod; retrying":
                raise AssertionError(f"kube-scheduler could not judge {pod}: {fields['err']}")
            case "Update event for node" | "Update event for scheduled pod":
                self.updates[pod or fields["node"]] += 1


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
