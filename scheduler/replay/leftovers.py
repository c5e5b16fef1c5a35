"""Why jobs still wait when a replay ends, and which of them could never have fitted."""

from collections.abc import Sequence

from scheduler.core.decisions import Placement
from scheduler.replay.agenda import Agenda
from scheduler.replay.cluster import ReplayCluster
from scheduler.replay.controller import JobController, Member, State
from scheduler.replay.history import JobHistory
from scheduler.simulation.simulation import gate_of


def explain_leftovers(
    active: Sequence[JobController], cluster: ReplayCluster, agenda: Agenda, members: dict[str, Member]
) -> list[str]:
    """Fills in the jobs' histories, and returns notes. It takes every job out of the cluster."""
    waiting = [each for each in active if any(member.state is State.WAITING for member in each.own)]
    for controller in waiting:
        controller.history.reason = _why(controller, cluster)
    unstarted = [each for each in waiting if not each.history.runs]
    if not unstarted:
        return []
    for controller in dict.fromkeys((*waiting, *active)):  # In this order, so that nobody is woken.
        controller.delete()
    never = []
    for controller in unstarted:
        alone = JobController(
            controller.job, JobHistory("", "", "", 0, 0, []), cluster, agenda, members, lambda _: None
        )
        alone.arrive_whole()
        if not _fits(cluster, members):
            controller.history.could_never_fit, controller.history.reason = True, _why(alone, cluster)
            never.append(controller.history)
        alone.delete()
    if not never:
        return []
    count = "1 job" if len(never) == 1 else f"{len(never):,} jobs"
    return [
        f"{count} would not start even with every other job gone, such as {never[0].name}: {never[0].reason}"
    ]


def _fits(cluster: ReplayCluster, members: dict[str, Member]) -> bool:
    fits = False
    while outcomes := cluster.step():
        for outcome in outcomes:
            if isinstance(outcome, Placement) or outcome.victims:
                fits = True
            else:
                members[outcome.pod.uid].message = outcome.message
    return fits


def _why(controller: JobController, cluster: ReplayCluster) -> str:
    member = next(each for each in controller.own if each.state is State.WAITING)
    pod = cluster.cache.pods.get(member.key)
    gate = pod and gate_of(cluster.frameworks[pod.scheduler_name], pod)
    return gate or member.message or "it was never tried"
