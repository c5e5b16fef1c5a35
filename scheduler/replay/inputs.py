"""From the files that `berth replay` is given to one timeline."""

from collections.abc import Sequence
from pathlib import Path

from scheduler.framework import NODES
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.replay import shares
from scheduler.replay.job_list import GPU_MODEL, job_of
from scheduler.replay.manifests import add_manifests
from scheduler.replay.recording.overlay import lay_over
from scheduler.replay.recording.reading import is_recording
from scheduler.replay.recording.timeline import in_order, recorded_timeline
from scheduler.replay.timeline import Timeline
from scheduler.replay.traces.gpu_types import with_gpu_models
from scheduler.replay.traces.reading import read_trace
from scheduler.replay.traces.rows import Trace
from scheduler.simulation import cluster, kinds, reading
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.objects import InputError, Objects, dig


def read_timeline(
    trace: Path,
    files: Sequence[Path],
    schedulers: Sequence[MemoryCluster],
    namespace: str,
    version: KubernetesVersion | None,
) -> Timeline:
    """The schedulers are empty ones with the configs to be replayed, and are used up. Raises `InputError`."""
    if trace == reading.STANDARD_INPUT and trace in files:
        raise InputError("standard input can be only one of TRACE and the FILEs")
    jobs = None
    if is_recording(trace):
        timeline = recorded_timeline(trace, schedulers)
    elif trace.is_dir() or trace.suffix.lower() in reading.SUFFIXES:
        timeline, files = Timeline(), [trace, *files]
    else:
        jobs = read_trace(trace)
        timeline = Timeline(zero=jobs.zero)
    if files:
        objects = reading.read(files, kinds.needed_by(schedulers), namespace, version)
        if is_recording(trace):
            lay_over(timeline, objects, str(trace))
            _add_objects(timeline, objects, schedulers)
            timeline.changes = in_order(timeline.changes)
        else:
            _add_objects(timeline, objects, schedulers)
    if not any(change.manifest["kind"] == NODES.kind for change in timeline.changes):
        raise InputError(
            "the input has no nodes; name a FILE that has some, such as one from `berth snapshot`"
        )
    if jobs:
        _add_jobs(timeline, jobs, namespace)
    timeline.kubernetes_version = version or timeline.kubernetes_version
    return timeline


def _add_objects(timeline: Timeline, objects: Objects, schedulers: Sequence[MemoryCluster]) -> None:
    cluster.complete(objects, every_wave=True, rollouts=False)
    for scheduler in schedulers:  # This names the place of any object that a scheduler cannot read.
        cluster.populate(scheduler, objects)
    timeline.not_before = max(timeline.not_before, schedulers[0].clock.now())
    if objects.kubernetes_version != DEFAULT_VERSION:
        timeline.kubernetes_version = objects.kubernetes_version
    timeline.notes += objects.notes
    add_manifests(timeline, objects, [each.cache for each in schedulers])


def _add_jobs(timeline: Timeline, trace: Trace, namespace: str) -> None:
    nodes = (change.manifest for change in timeline.changes if change.manifest["kind"] == NODES.kind)
    trace = with_gpu_models(trace, {dig(node, "metadata", "labels").get(GPU_MODEL, "") for node in nodes})
    timeline.notes[:0] = trace.notes
    by_claims = any(row.milligpus % 1000 for row in trace.rows)
    if by_claims:
        timeline.changes = list(shares.as_devices(timeline.changes))
    timeline.jobs[:0] = [job_of(row, namespace, by_claims=by_claims) for row in trace.rows]
