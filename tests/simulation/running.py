"""Simulations and commands in this process, and manifests for both."""

import json
from unittest import mock

from typer.testing import CliRunner

from scheduler.cli.app import app
from scheduler.config import parse_config
from scheduler.loading import registry_with
from scheduler.simulation import cluster, kinds, reading
from scheduler.simulation.simulation import Simulation
from tests.harness import objects
from tests.parity.dice import CONTROLLERS
from tests.parity.world import World


def save(path, *manifests):
    path.write_text("\n---\n".join(map(json.dumps, manifests)))
    return path


def full_node(folder):
    """A file in which the pod `urgent` fits only if `low` is evicted."""
    low = objects.pod("low", requests={"cpu": 2}, nodeName="n")
    urgent = objects.pod("urgent", requests={"cpu": 2}, priority=1000)
    return save(folder / "full-node.yaml", objects.node("n", cpu=2), low, urgent)


def load(*paths, config=None, plugins=()):
    registry = registry_with(plugins)
    simulation = Simulation(parse_config(config or {}, registry.catalog()), registry)
    found = reading.read(paths, kinds.needed_by([simulation.scheduler]))
    cluster.complete(found)
    return simulation, found


def simulate(*paths, **options):
    simulation, found = load(*paths, **options)
    return simulation.run(found)


def nodes_of(result):
    return {each.name: each.node for each in result.placements}


def reasons_of(result):
    return {each.name: each.reason for each in result.placements if each.reason}


def generated_world(seed, nodes):
    """Its controllers are scaled to zero, so that they add no pods."""
    world = World(seed, nodes=nodes)
    for each in world.objects:
        if each["kind"] in CONTROLLERS:
            each["spec"]["replicas"] = 0
    return world


def command(*args, status=0, input=None):
    """The settings that a command makes for its whole process would outlast the test, and are left out."""
    with (
        mock.patch("scheduler.logs.configure"),
        mock.patch("structlog.configure"),
        mock.patch("gc.set_threshold"),
        mock.patch("gc.freeze"),
    ):
        done = CliRunner().invoke(app, list(map(str, args)), input=input, catch_exceptions=False)
    assert status in (None, done.exit_code), done.stderr
    return done


def enabling(*plugins):
    enabled = [{"name": each if isinstance(each, str) else each.__name__} for each in plugins]
    return {"profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}]}


def manifest(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def workload(kind, name, *, requests=None, pod=None, metadata=None, status=None, **spec):
    labels = {"app": name}
    template = {"containers": [objects.container(requests=requests)], **(pod or {})}
    if kind == "Job":
        template["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": labels}
    spec["template"] = {"metadata": {"labels": labels}, "spec": template}
    api_version = "batch/v1" if kind == "Job" else "apps/v1"
    return manifest(api_version, kind, name, metadata, spec=spec, **({"status": status} if status else {}))


def answer(*args, status=0):
    """The JSON of `berth simulate`."""
    return json.loads(command("simulate", *args, "-o", "json", status=status).stdout)


def places(found):
    return {each["name"]: each["node"] for each in found["placements"]}


def dumped(written):
    """As if it came from a cluster."""
    metadata = written["metadata"]
    stamps = {"uid": f"{written['kind']}-{metadata['name']}", "creationTimestamp": "2030-01-01T00:00:00Z"}
    return written | {"metadata": stamps | {"resourceVersion": "7"} | metadata}


def running(owner, *nodes):
    """Dumps of a workload and of its pods on these nodes. A Deployment's ReplicaSet is left out."""
    kind, name, template = owner["kind"], owner["metadata"]["name"], owner["spec"]["template"]
    labels = template["metadata"]["labels"]
    reference = {"apiVersion": owner["apiVersion"], "kind": kind, "name": name, "controller": True}
    if label := {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}.get(kind):
        labels, reference = labels | {label: "h"}, reference | {"kind": "ReplicaSet", "name": f"{name}-h"}
    stem = f"{name}-" if kind == "StatefulSet" else f"{name}-old"
    metadata = {"ownerReferences": [reference]}
    pods = [
        objects.pod(f"{stem}{index}", labels=labels, metadata=metadata, nodeName=node, **template["spec"])
        for index, node in enumerate(nodes)
    ]
    return [dumped(each) for each in (owner, *pods)]
