"""What a pod's Job and PodGroup say about its team and its time limit."""

from collections.abc import Collection

from scheduler.cache.cache import Cache
from scheduler.cache.events import Event
from scheduler.framework import Handle, Pod, Store
from scheduler.gangs.job_gate import JOBS, Job
from scheduler.gangs.members import members_of
from scheduler.gangs.podgroups import PodGroup, group_of
from scheduler.model.job_settings import NO_SETTINGS, JobSettings


class Owners:
    """It knows no Jobs until `watch` is called."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._members = members_of(cache)
        self._jobs: Store[Job] | None = None

    def watch(self, handle: Handle) -> None:
        self._jobs = handle.watch(JOBS)

    def settings_of(self, pod: Pod) -> list[JobSettings]:
        """The pod's own, its PodGroup's and its Job's, of those that say anything."""
        found = [] if pod.settings is NO_SETTINGS else [pod.settings]
        if (ref := group_of(pod)) and (group := self._members.group(ref)):
            found += () if group.settings is NO_SETTINGS else (group.settings,)
        if (job := self.job_of(pod)) and job.settings is not NO_SETTINGS:
            found.append(job.settings)
        return found

    def job_of(self, pod: Pod) -> Job | None:
        if self._jobs and (owner := pod.controller) and owner.kind == JOBS.kind:
            job = self._jobs.get(owner.name, pod.namespace)
            return job if job and job.uid == owner.uid else None
        return None

    def pods_affected_by(self, event: Event) -> Collection[Pod]:
        """Those whose `settings_of` may have changed with their Job or their PodGroup."""
        changed = event.new or event.old
        if not isinstance(changed, Job | PodGroup):
            return ()
        before, after = (each.settings if each else NO_SETTINGS for each in (event.old, event.new))
        if before == after:
            return ()
        if isinstance(changed, PodGroup):
            return [*self._members.unplaced(changed.ref), *self._members.bound(changed.ref)]
        by_controller = self._cache.shared_index(
            self._cache.pods, "controller", lambda pod: (pod.controller.uid,) if pod.controller else ()
        )
        return list(by_controller[changed.uid])
