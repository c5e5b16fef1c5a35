"""One scheduler drains one backlog on a fresh control plane.

Watching the pods would take CPU from both schedulers. Instead, etcd's revision and the scheduler's CPU time
are sampled meanwhile. Afterwards each pod's and Event's resourceVersion says when it was written.
"""

import bisect
import contextlib
import json
import signal
import time
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks import writes
from benchmarks.schedulers import cpu_seconds, is_idle, memory_mib, started
from benchmarks.workloads import OTHER_PODS, PODS, Manifest, Workload
from hack.controlplane import ControlPlane
from hack.etcd import Etcd
from hack.process import Process

SAMPLE_SECONDS = 0.04
QUIET_SAMPLES = 25  # The cluster is inspected only after this long with no writes.
EVENT_PATIENCE = 15  # Seconds with no writes after which missing Events count as lost,
BIND_PATIENCE = 300  # and after which unbound pods fail the run.
CHURN_PER_SECOND = 10


@dataclass(frozen=True)
class Result:
    pods_per_second: float  # From the first write to the last bind.
    cpu_ms_per_pod: float  # From the start of the process to its last Event.
    cpu_ms_per_pod_from_first_write: float
    seconds_to_first_bind: float  # From the start of the process.
    seconds_to_last_bind: float  # From the first write, as is the next.
    seconds_to_last_event: float
    peak_rss_mib: float
    final_rss_mib: float
    victims: int
    events_missing: int  # Scheduled and Preempted Events that should exist and do not.
    sampler_cpu_share: float  # Of one core, from the start of the process to its last Event.


class Sample(NamedTuple):
    revision: int
    time: float
    cpu: float
    own_cpu: float


def run(plane: ControlPlane, workload: Workload, scheduler: str) -> Result:
    with contextlib.closing(Etcd(plane.etcd_port)) as etcd, contextlib.ExitStack() as running:
        samples = [Sample(etcd.revision(), time.monotonic(), 0, time.process_time())]
        process = running.enter_context(started(plane, scheduler, workload.berth_profile))
        if workload.unschedulable:
            _add_backlog_after_refusals(plane, workload, process)
            samples = [Sample(etcd.revision(), time.monotonic(), cpu_seconds(process), time.process_time())]
            process.signal(signal.SIGCONT)
            running.enter_context(writes.trickling(plane, workload.churn(), CHURN_PER_SECOND))
        outcome = _sample_until_done(plane, workload, process, etcd, samples)
        peak, final = memory_mib(process, "VmHWM"), memory_mib(process, "VmRSS")
        first_revision = etcd.first_change("/registry/pods/default/", samples[0].revision)

    def after(revision: int) -> int:
        return bisect.bisect_left(samples, revision, key=lambda sample: sample.revision)

    # Each interval is widened to the samples around it, so no rate is overstated.
    start, first_write = samples[0], samples[after(first_revision) - 1]
    first_bind, last_bind = samples[after(min(outcome.binds))], samples[after(max(outcome.binds))]
    last_event = samples[after(max(outcome.binds + outcome.events))]
    return Result(
        pods_per_second=workload.pending / (last_bind.time - first_write.time),
        cpu_ms_per_pod=1000 * (last_event.cpu - start.cpu) / workload.pending,
        cpu_ms_per_pod_from_first_write=1000 * (last_event.cpu - first_write.cpu) / workload.pending,
        seconds_to_first_bind=first_bind.time - start.time,
        seconds_to_last_bind=last_bind.time - first_write.time,
        seconds_to_last_event=last_event.time - first_write.time,
        peak_rss_mib=peak,
        final_rss_mib=final,
        victims=outcome.victims,
        events_missing=outcome.events_missing,
        sampler_cpu_share=(last_event.own_cpu - start.own_cpu) / (last_event.time - start.time),
    )


def _add_backlog_after_refusals(plane: ControlPlane, workload: Workload, process: Process) -> None:
    """Let the scheduler refuse the unschedulable pods; then freeze it, so that it meets the backlog whole."""

    def all_refused() -> bool:
        pods = json.loads(plane.request("GET", f"{OTHER_PODS}?resourceVersion=0")[1])["items"]
        return all(pod["status"].get("conditions") for pod in pods)

    process.wait_until(lambda: is_idle(plane.apiserver) and is_idle(process) and all_refused(), timeout=1800)
    process.signal(signal.SIGSTOP)
    writes.create(plane, PODS, workload.pending_pods())


class _Outcome(NamedTuple):
    binds: list[int]  # Revisions, as are the next.
    events: list[int]
    victims: int
    events_missing: int


def _sample_until_done(
    plane: ControlPlane, workload: Workload, process: Process, etcd: Etcd, samples: list[Sample]
) -> _Outcome:
    def sample() -> None:
        process.check_running()
        samples.append(Sample(etcd.revision(), time.monotonic(), cpu_seconds(process), time.process_time()))

    last_busy = time.monotonic()
    while True:
        before = samples[-1]
        for _ in range(QUIET_SAMPLES):
            time.sleep(SAMPLE_SECONDS)
            sample()
        # The API server's own Lease makes the odd write, and so does churn.
        churn = CHURN_PER_SECOND * (samples[-1].time - before.time) + 1 if workload.unschedulable else 0
        if samples[-1].revision - before.revision > 1 + churn:
            last_busy = time.monotonic()
            continue
        idle = time.monotonic() - last_busy
        begun = samples[-1].revision - samples[0].revision >= workload.pending
        if begun and not _list(plane, "pods?resourceVersion=0&fieldSelector=spec.nodeName%3D"):
            outcome = _inspect(plane, workload)
            if not outcome.events_missing or idle > EVENT_PATIENCE:
                sample()
                return outcome
        elif idle > BIND_PATIENCE:
            raise TimeoutError(f"{process.name} stopped before every pod was bound:\n{process.tail()}")


def _inspect(plane: ControlPlane, workload: Workload) -> _Outcome:
    pods = {pod["metadata"]["name"]: pod for pod in _list(plane, "pods", metadata_only=True)}
    pending = {f"pending-{number}" for number in range(workload.pending)}
    victims = {f"running-{number}" for number in range(workload.running)} - pods.keys()
    events = _list(plane, "events")
    expected = {("Scheduled", name) for name in pending} | {("Preempted", name) for name in victims}
    written = {(event["reason"], event["involvedObject"]["name"]) for event in events}
    return _Outcome(
        binds=[_revision(pods[name]) for name in pending],
        events=[_revision(event) for event in events],
        victims=len(victims),
        events_missing=len(expected - written),
    )


def _list(plane: ControlPlane, query: str, *, metadata_only: bool = False) -> list[Manifest]:
    form = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" if metadata_only else ""
    status, body = plane.request(
        "GET", f"/api/v1/namespaces/default/{query}", accept=f"application/json{form}"
    )
    if status != 200:
        raise RuntimeError(f"listing {query}: {status} {body!r}")
    return list(json.loads(body)["items"] or [])


def _revision(manifest: Manifest) -> int:
    return int(manifest["metadata"]["resourceVersion"])
