"""The Job of each CronJob's next run."""

import itertools

from scheduler.framework import PODS
from scheduler.gangs.jobs import Job
from scheduler.simulation.departures import evict
from scheduler.simulation.kinds import CRON_JOBS, JOBS
from scheduler.simulation.objects import Entry, Objects, blank, controller_of, dig, is_active, owned_by


def start_cron_jobs(objects: Objects) -> None:
    """Raises `InputError`."""
    started = []
    for cron_job in objects.of(CRON_JOBS):
        template, policy = dig(cron_job.spec, "jobTemplate"), cron_job.spec.get("concurrencyPolicy")
        if not dig(template, "spec", "template", "spec"):
            raise cron_job.origin.error("required", ("spec", "jobTemplate", "spec", "template", "spec"))
        if "deletionTimestamp" in cron_job.metadata:
            continue
        if cron_job.spec.get("suspend"):
            objects.notes.append(f"{cron_job} is suspended, so it makes no pods.")
            continue
        running = [job for job in _owned_by(cron_job, objects.of(JOBS)) if not _is_over(job)]
        if running and cron_job.stored:
            continue
        for job in running if policy in ("Forbid", "Replace") else ():  # The two runs never overlap.
            pods = list(filter(is_active, _owned_by(job, objects.of(PODS))))
            evict(objects, pods, "next-run", replaced=False)
            objects.remove(job)
        names = itertools.chain([cron_job.name], (f"{cron_job.name}-{n}" for n in itertools.count(2)))
        name = next(name for name in names if not objects.get(JOBS, name, cron_job.namespace))
        metadata = {key: dig(template, "metadata", key) for key in ("labels", "annotations")}
        job_head = blank(JOBS, name, cron_job.namespace, ownerReferences=owned_by(cron_job), **metadata)
        objects.put(Entry(job_head | {"spec": template["spec"]}, cron_job.origin))
        started.append(cron_job)
    if len(started) > 1:
        objects.notes.append(f"The {len(started):,} CronJobs each run once, all at the same time.")


def _owned_by(owner: Entry, entries: list[Entry]) -> list[Entry]:
    identity = owner.manifest["kind"], owner.name
    return [each for each in entries if each.namespace == owner.namespace and controller_of(each) == identity]


def _is_over(job: Entry) -> bool:
    try:
        return Job.of(job.manifest).is_over
    except ValueError as error:
        raise job.origin.error(f"{job}: {error}") from None
