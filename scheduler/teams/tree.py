"""The teams as a tree, with a row for each, and which team a pod belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.cache.nodes import Ints
from scheduler.config.errors import show
from scheduler.gangs.podgroups import DEFAULT_QUEUE
from scheduler.model.job_settings import TEAM_LABEL
from scheduler.teams.team import EVERYONE, Source, TeamSpec

MAX_DEPTH = 16
_INHERITED = ("min_runtime", "default_time_limit", "max_time_limit", "movable")
_QUEUES = (Source.KAI, Source.VOLCANO)


@dataclass(eq=False)
class Team:
    spec: TeamSpec
    """With what it inherits."""
    row: int
    path: tuple[int, ...]
    """The rows from itself up to the top."""
    problem: str = ""
    """Why its pods wait. Such a team stands by itself at the top, with no share."""
    problem_reason: str = "InvalidSpec"
    """For its status."""
    children: list["Team"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_declared(self) -> bool:
        """False for the two rows of pods that have no team."""
        return bool(self.spec.name)

    @property
    def runs_pods(self) -> bool:
        return self.is_declared and not self.children

    @property
    def outweighs_priority(self) -> bool:
        """Whether priority counts only among its own pods."""
        return self.is_declared and self.spec.source is not Source.ELASTIC_QUOTA


class Applicant(NamedTuple):
    """All that decides a pod's team."""

    namespace: str
    team: str
    queue: str
    is_berths: bool


class Membership(NamedTuple):
    team: Team
    refusal: str = ""
    """Why a pod may not start. One that runs already still counts for `team`."""


class Tree:
    def __init__(self, specs: Iterable[TeamSpec]) -> None:
        self.others = Team(TeamSpec(name="", weight=0), 0, (0,))
        """For DaemonSet pods, and other schedulers' pods of no team. What they use is not shared out."""
        self.no_team = Team(TeamSpec(name=""), 1, (1,))
        """berth's pods of no team have a share together, as a team with no minimum would."""
        self.teams = [self.others, self.no_team]
        self.by_name: dict[str, Team] = {}
        self.shadowed: list[TeamSpec] = []
        """Those that another of the same name goes before."""
        order = list(Source)
        for spec in sorted(specs, key=lambda each: (order.index(each.source), each.name)):
            if spec.name in self.by_name:
                self.shadowed.append(spec)
            else:
                row = len(self.teams)
                self.teams.append(self.by_name.setdefault(spec.name, Team(spec, row, (row,))))
        for team in self.by_name.values():
            self._attach(team)
        self._listing: dict[tuple[str, Source], list[Team]] = {}
        for team in self.by_name.values():
            for namespace in () if team.children else team.spec.namespaces:
                self._listing.setdefault((namespace, team.spec.source), []).append(team)
        self._parents_listing = {
            namespace: team
            for team in self.by_name.values()
            if team.children
            for namespace in team.spec.namespaces
        }
        self.has_queues = any(team.spec.source in _QUEUES for team in self.teams)
        self.outweighs_priority = any(team.outweighs_priority for team in self.teams)
        self.parents: Ints = np.array([(*team.path, len(self.teams))[1] for team in self.teams])
        """The top's parent is one past the last row."""
        self.depths: Ints = np.array([len(team.path) for team in self.teams])
        self.levels: list[Ints] = [(self.depths == n + 1).nonzero()[0] for n in range(self.depths.max())]
        """The rows at each depth, from the top down."""

    def _attach(self, team: Team) -> None:
        line, team.problem = [team], team.spec.problem
        while (name := line[-1].spec.parent) and not team.problem:
            parent = self.by_name.get(name)
            if parent is None:
                team.problem_reason = "MissingParent"
                team.problem = f"the parent of {show(line[-1].name)}, {show(name)}, does not exist"
            elif parent in line:
                team.problem_reason = "Cycle"
                team.problem = f"its parents form a cycle: {', '.join(each.name for each in (*line, parent))}"
            elif parent.spec.problem:
                team.problem_reason = "InvalidParent"
                team.problem = f"the team above it, {show(name)}, cannot be used: {parent.spec.problem}"
            elif len(line) == MAX_DEPTH:
                team.problem_reason = "TooDeep"
                team.problem = f"it is more than {MAX_DEPTH} levels deep"
            else:
                line.append(parent)
        if team.problem or len(line) == 1:
            return
        team.path = tuple(each.row for each in line)
        line[1].children.append(team)
        for name in _INHERITED:
            values = (getattr(each.spec, name) for each in line)
            team.spec = replace(team.spec, **{name: next((v for v in values if v is not None), None)})

    def membership(self, applicant: Applicant) -> Membership:
        namespace, name, queue, is_berths = applicant
        teamless = self.no_team if is_berths else self.others
        listing = (
            self._listing.get((namespace, Source.TEAM))
            or self._listing.get((namespace, Source.ELASTIC_QUOTA))
            or self._listing.get((EVERYONE, Source.TEAM), [])
        )
        if not name and queue == DEFAULT_QUEUE:  # Volcano fills this in, so nobody need have chosen it.
            name = queue if queue in self.by_name and not listing else ""
        elif not name and (self.has_queues or queue in self.by_name):
            name = queue
        if not (name or listing) and (parent := self._parents_listing.get(namespace)):
            name = parent.name  # As a pod of no team, it would get round the parent's max.
        if not name and len(listing) > 1:
            names = ", ".join(show(each.name) for each in listing[:5]) + ", ..." * (len(listing) > 5)
            return Membership(
                teamless, f"several teams list the namespace ({names}); label the pod {TEAM_LABEL}"
            )
        if not name and not (listing and (is_berths or namespace in listing[0].spec.namespaces)):
            return Membership(teamless)
        team = self.by_name.get(name) if name else listing[0]
        if team is None:
            return Membership(teamless, f"team {show(name)} does not exist")
        if team.problem:
            return Membership(team, f"team {show(team.name)} cannot be used: {team.problem}")
        if team.children:
            return Membership(teamless, f"team {show(name)} has teams under it, and only those run pods")
        if team.spec.namespaces.isdisjoint((namespace, EVERYONE)):
            return Membership(teamless, f"team {show(name)} does not list the namespace {show(namespace)}")
        return Membership(team, f"team {show(team.name)} is closed" if team.spec.is_closed else "")
