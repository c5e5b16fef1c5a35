"""Simulations in this process, the commands in their own, and manifests for both."""

import json
import subprocess

from hack.berth import BERTH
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


def command(*args, status=0, program=BERTH, **options):
    done = subprocess.run([program, *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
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
