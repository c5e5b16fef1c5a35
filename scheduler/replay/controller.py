"""What a job's controller and the kubelets would do: make its pods, end them, and replace those it loses."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from scheduler.framework import Pod
from scheduler.replay.agenda import Agenda, Turn
from scheduler.replay.cluster import ReplayCluster, grace_of
from scheduler.replay.gpus import asked_by
from scheduler.replay.history import JobHistory, Place, Run
from scheduler.replay.timeline import Job, JobPod, rounded
from scheduler.simulation.objects import Manifest

MAX_RUNS = 1000  # A plugin could have two jobs evict each other for ever.


class State(Enum):
    PLANNED = auto()
    WAITING = auto()
    RUNNING = auto()
    LEAVING = auto()
    """Evicted, and within its grace period."""
    LOST = auto()
    SUCCEEDED = auto()
    WITHDRAWN = auto()


_OVER = (State.SUCCEEDED, State.WITHDRAWN)


@dataclass(eq=False, slots=True)
class Member:
    """One of a job's pods, through all its replacements."""

    controller: "JobController"
    plan: JobPod
    state: State = State.PLANNED
    uid: str = ""
    """Of the pod that exists now, if one does."""
    key: str = ""
    creations: int = 0
    place: Place | None = None
    message: str = ""


class JobController:
    """It lives from the job's arrival until `on_over`. `members` holds every job's pods, by UID."""

    def __init__(
        self,
        job: Job,
        history: JobHistory,
        cluster: ReplayCluster,
        agenda: Agenda,
        members: dict[str, Member],
        on_over: Callable[["JobController"], None],
    ) -> None:
        self.job = job
        self.history = history
        self.own = [Member(self, plan) for plan in job.pods()]
        self._cluster = cluster
        self._agenda = agenda
        self._members = members
        self._on_over = on_over
        self._run: Run | None = None
        self._review_is_due = False

    def arrive(self) -> None:
        if self.job.group:
            self._cluster.create(self.job.group)
        for member in self.own:
            if member.plan.submit <= self._agenda.now:
                self._create(member)
            else:
                self._agenda.add(member.plan.submit, Turn.ARRIVALS, partial(self._create_if_planned, member))
            if member.plan.end is not None:
                self._agenda.add(member.plan.end, Turn.ENDINGS, partial(self._withdraw, member))

    def arrive_whole(self) -> None:
        """With every pod at once, whatever their times."""
        if self.job.group:
            self._cluster.create(self.job.group)
        for member in self.own:
            self._create(member)

    def delete(self) -> None:
        for member in self.own:
            self._delete(member)
        if self.job.group:
            self._cluster.delete(self.job.group)

    # What the scheduler and the nodes do to a pod

    def placed(self, member: Member, pod: Pod) -> None:
        now = self._agenda.now
        if self._run is None:
            self._run = Run(now, None, [])
            self.history.runs.append(self._run)
        member.state, member.place = State.RUNNING, self._cluster.gpus.place_of(pod)
        member.place.start = None if now == self._run.start else now
        self._run.pods.append(member.place)
        self._cluster.note_start(pod)
        if member.plan.duration is not None:
            self._agenda.add(
                now + member.plan.duration, Turn.ENDINGS, partial(self._succeed, member, pod.uid)
            )

    def evicted(self, member: Member) -> None:
        if member.state is State.RUNNING:
            member.state, gone_at = State.LEAVING, self._agenda.now + self._cluster.grace_seconds[member.uid]
            self._agenda.add(gone_at, Turn.ENDINGS, partial(self.lose, member, member.uid))

    def lose(self, member: Member, uid: str) -> None:
        if member.uid == uid:
            self._stop(member, State.LOST)
            self._delete(member)

    def _succeed(self, member: Member, uid: str) -> None:
        if member.uid == uid and member.state is State.RUNNING:
            self._stop(member, State.SUCCEEDED)

    def _withdraw(self, member: Member) -> None:
        if member.state not in _OVER:
            if self._run is None:
                self.history.withdrawn = self._agenda.now
            self._stop(member, State.WITHDRAWN)
            self._delete(member)

    def _stop(self, member: Member, state: State) -> None:
        if member.place:
            member.place.end = self._agenda.now
        member.state, member.place = state, None
        if not self._review_is_due:  # One review covers all that happens to a gang at one moment.
            self._review_is_due = True
            self._agenda.add(self._agenda.now, Turn.ARRIVALS, self._review)

    # What the controller does about it

    def _review(self) -> None:
        lost = self._in(State.LOST)
        if lost and self._in(State.LEAVING):
            self._review_is_due = False
            return
        is_broken = bool(lost) and len(self._in(State.RUNNING, State.SUCCEEDED)) < self.job.min_pods
        for member in self._in(State.RUNNING, State.SUCCEEDED) if is_broken else ():
            self.lose(member, member.uid)
        self._review_is_due = False
        if self._run and not self._in(State.RUNNING, State.LEAVING):
            self._end_run(self._run, evicted=is_broken)
        if len(self.history.runs) >= MAX_RUNS and is_broken:
            self.history.reason = f"it was given up after {MAX_RUNS:,} evictions"
        elif len(self._in(*_OVER)) < len(self.own):
            self._carry_on()
            return
        self.delete()
        self._on_over(self)

    def _carry_on(self) -> None:
        for member in self._in(State.LOST):
            self._create(member)
        for member in self._in(State.SUCCEEDED):  # They stay, since they count towards the gang's minimum.
            if pod := self._cluster.cache.pods.get(member.key):
                self._cluster.note_success(pod)

    def _end_run(self, run: Run, *, evicted: bool) -> None:
        self._run, run.end, run.evicted = None, self._agenda.now, evicted
        for place in run.pods:
            place.end = None if place.end == run.end else place.end

    def _in(self, *states: State) -> list[Member]:
        return [member for member in self.own if member.state in states]

    # Pods and their claims

    def _create_if_planned(self, member: Member) -> None:
        if member.state is State.PLANNED:
            self._create(member)

    def _create(self, member: Member) -> None:
        plan, cluster = member.plan, self._cluster
        metadata = plan.manifest["metadata"]
        name = f"{metadata['namespace']}/{metadata['name']}"
        member.state, member.creations = State.WAITING, member.creations + 1
        member.uid = f"{metadata.get('uid', name)}/{member.creations}"
        # In a recording, a pod's namesake may have replaced it long before it gets to run here.
        member.key = name
        while cluster.cache.pods.get(member.key) or cluster.cache.finished.get(member.key):
            member.key += "-x"
        own_name = member.key.partition("/")[2]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": own_name, "uid": member.uid, "controller": True}
        for claim in plan.claims:
            cluster.create(claim, ownerReferences=[owner])
        self._members[member.uid], cluster.grace_seconds[member.uid] = member, grace_of(plan.manifest)
        cluster.create(cluster.for_berth(plan.manifest), name=own_name, uid=member.uid)
        if self.job.gpus is None and member.creations == 1 and (pod := cluster.cache.pods.get(member.key)):
            self.history.gpus = rounded(self.history.gpus + asked_by(pod, plan))

    def _delete(self, member: Member) -> None:
        if self._members.pop(member.uid, None):
            self._cluster.remove(member.key)
            claim: Manifest
            for claim in member.plan.claims:
                self._cluster.delete(claim)
        member.uid = ""
