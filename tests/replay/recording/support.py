"""Recordings that are written by hand or by `berth record`, and their replays."""

import copy
import itertools
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from hack.process import Process
from scheduler.clock import VirtualClock
from scheduler.config import parse_config
from scheduler.loading import registry_with
from scheduler.replay.inputs import read_timeline
from scheduler.replay.recording.lines import name_of
from scheduler.replay.replay import Replay
from scheduler.simulation import kinds
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.mentions import applied
from tests.harness.forked import Forked

START = datetime(2030, 1, 1, tzinfo=UTC)
REGISTRY = registry_with(())


def stamp(time):
    return (START + timedelta(seconds=int(time))).isoformat()


def condition(kind, time, status="True", **fields):
    return {"type": kind, "status": status, "lastTransitionTime": stamp(time), **fields}


def owned_by(kind, name, uid=None):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": uid or name, "controller": True}]}


def reader(config=None):
    return MemoryCluster(parse_config(config or {}, REGISTRY.catalog()), REGISTRY, VirtualClock(0))


KINDS = [name_of(kind) for kind in kinds.needed_by([reader()])]


class Script:
    """A cluster's history, told in any order of time. Objects are named by their names alone."""

    def __init__(self, folder, *first_state):
        self.path = folder / "recording.jsonl"
        self.header = {"berthRecording": 1, "start": stamp(0), "schedulers": ["berth"], "kinds": KINDS}
        self.lines, self.latest, self._uids = [], {}, itertools.count()
        self.create(0, *first_state)
        self.add("listed", 0)

    def add(self, type, time, **fields):
        self.lines.append({"type": type, "time": time, **fields})

    def create(self, time, *manifests):
        for each in manifests:
            given = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": stamp(time)} | each["metadata"]
            self.latest[given["name"]] = each | {"metadata": given}
            self.change(time, given["name"])

    def change(self, time, name, **fields):
        self.latest[name] = applied(self.latest[name], fields)
        self.add("put", time, object=copy.deepcopy(self.latest[name]))

    def delete(self, time, *names):
        for each in map(self.latest.get, names):
            key = "/".join(filter(None, map(each["metadata"].get, ("namespace", "name"))))
            self.add("delete", time, kind=f"{each['apiVersion']} {each['kind']}", key=key)

    def uid(self, name):
        return self.latest[name]["metadata"]["uid"]

    def bind(self, time, name, node):
        self.change(
            time, name, spec={"nodeName": node}, status={"conditions": [condition("PodScheduled", time)]}
        )

    def finish(self, time, *names):
        for name in names:
            self.change(time, name, status={"phase": "Succeeded"})

    def preempt(self, time, *names):
        mark = condition("DisruptionTarget", time, reason="PreemptionByScheduler")
        for name in names:
            self.change(time, name, status={"conditions": [mark]})
            self.delete(time, name)

    def run(self, manifest, node, created, bound, ended):
        name = manifest["metadata"]["name"]
        self.create(created, manifest)
        self.bind(bound, name, node)
        self.finish(ended, name)

    def save(self):
        lines = [self.header, *sorted(self.lines, key=lambda line: line["time"])]
        self.path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return self.path

    def replayed(self, *files, config=None):
        return replayed(self.save(), *files, config=config)


def replayed(path, *files, config=None):
    """The history, as JSON has it."""
    timeline = read_timeline(path, files, [reader(config)], "default", None)
    history = Replay(parse_config(config or {}, REGISTRY.catalog()), REGISTRY, timeline).run()
    return json.loads(msgspec.json.encode(history))


def noted(history, *parts):
    return any(all(part in note for part in parts) for note in history["notes"])


class Recorder(Forked, Process):
    """`berth record` as a process."""

    def __init__(self, path, kubeconfig, *args):
        self.path = path
        command = [Path(sys.executable).with_name("berth"), "record", path, "--kubeconfig", kubeconfig, *args]
        super().__init__(command, path.with_suffix(".log"), cwd=path.parent)

    def wait_ready(self):
        self.wait_until(lambda: self.lines("listed"))
        return self

    def lines(self, type=None):
        *whole, _unfinished = self.path.read_text().split("\n")
        return [line for line in map(json.loads, whole) if type in (None, line.get("type"))]

    def versions(self, name):
        return [line["object"] for line in self.lines("put") if line["object"]["metadata"]["name"] == name]

    def deletions(self):
        return [line["key"] for line in self.lines("delete")]
