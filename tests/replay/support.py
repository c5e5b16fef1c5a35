"""Short ways to replay a trace."""

import json

import msgspec

from scheduler.clock import VirtualClock
from scheduler.config import parse_config
from scheduler.loading import registry_with
from scheduler.replay.inputs import read_timeline
from scheduler.replay.replay import Replay
from scheduler.simulation.memory import MemoryCluster
from tests.harness import objects

GPU = "nvidia.com/gpu"


def gpu_node(name, gpus=8, **fields):
    return objects.node(name, cpu=64, memory="512Gi", extra={GPU: gpus}, **fields)


def timed(manifest, **times):
    annotations = {f"berth.scheduler/{key}": str(value) for key, value in times.items()}
    metadata = manifest["metadata"]
    return manifest | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | annotations}}


def write_input(folder, trace, manifests):
    """The arguments of `berth replay`. Without a `trace`, the manifests are the trace."""
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    if trace is None:
        return [folder / "cluster.json"]
    (folder / "trace.csv").write_text("\n".join(line.strip() for line in trace.strip().splitlines()))
    return [folder / "trace.csv", folder / "cluster.json"]


def prepared(folder, trace, manifests, *, plugins=(), profile=None, preset=None):
    registry, (first, *rest) = registry_with(plugins), write_input(folder, trace, manifests)
    enabled = {"plugins": {"multiPoint": {"enabled": [{"name": each.__name__} for each in plugins]}}}
    config = parse_config({"profiles": [profile or enabled]}, registry.catalog(), preset=preset)
    timeline = read_timeline(first, rest, [MemoryCluster(config, registry, VirtualClock(0))], "default", None)
    return Replay(config, registry, timeline)


def replayed(*args, **options):
    """The history, as JSON has it."""
    return json.loads(msgspec.json.encode(prepared(*args, **options).run()))


def runs(history):
    """Each job's starts and ends."""
    return {job["name"]: [(run["start"], run["end"]) for run in job["runs"]] for job in history["jobs"]}


def job(history, name):
    (found,) = (each for each in history["jobs"] if each["name"] == name)
    return found


def places(history, name, key="node"):
    """In the job's last run."""
    return sorted(pod[key] for pod in job(history, name)["runs"][-1]["pods"])
