"""What `berth teams` shows: the tree, with each team's terms, use, share and problems."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from scheduler.config.errors import show
from scheduler.explanation import listing
from scheduler.explanation.cases import ExplainError
from scheduler.explanation.policy import from_file
from scheduler.framework import NODES, PODS
from scheduler.kube.client import Client
from scheduler.runtime.registry import Registry
from scheduler.simulation import cluster, kinds, reading
from scheduler.simulation.memory import MemoryCluster
from scheduler.simulation.operators.kinds import OPERATOR_KINDS
from scheduler.teams.quotas import is_device
from scheduler.teams.sizes import scarcity
from scheduler.teams.standings import Standings, in_units, invalidity
from scheduler.teams.status_format import TeamStatus, as_number, read_status
from scheduler.teams.team import TEAMS, Source
from scheduler.teams.teams import SOURCES, Teams
from scheduler.teams.tree import Team

_FOR_USE = ("DeviceClass", "Job", "Node", "Pod", "PodGroup", "ResourceClaim", "ResourceSlice")
_PLUGIN_IS_OFF = "the config does not enable TeamScheduling, so berth reads no teams"


class TeamProblem(msgspec.Struct):
    reason: str
    message: str


class TeamRow(msgspec.Struct, rename="camel", kw_only=True):
    """An entry of `teams` in the JSON, key for key. Amounts are cores, bytes and devices; None is unknown."""

    name: str
    kind: Source
    parent: str | None
    depth: int
    weight: float
    min: dict[str, float]
    max: dict[str, float]
    used: dict[str, float] | None = None
    share: dict[str, float] | None = None
    waiting: dict[str, float] | None = None
    waiting_pods: int | None = None
    past_use: dict[str, float] | None
    problems: list[TeamProblem]


@dataclass
class TeamTable:
    teams: list[TeamRow]
    """Each parent is followed by the teams below it."""
    notes: list[str]

    def resources(self) -> list[str]:
        """The scarcest first, and among devices those that the teams use or are owed."""
        amounts = [each or {} for row in self.teams for each in (row.used, row.waiting, row.min, row.max)]
        wanted = {name for each in amounts for name, amount in each.items() if amount}
        shared = {name for row in self.teams for name in row.share or ()}
        return sorted(
            wanted,
            key=lambda name: (
                -scarcity(name),
                is_device(name) and name not in shared,
                "gpu" not in name,
                name,
            ),
        )


def from_files(files: Sequence[Path], config: Path | None, registry: Registry) -> TeamTable:
    """As the files have it. No waiting pod is placed."""
    scheduler = _reading_teams(MemoryCluster(from_file(config, registry).config, registry))
    objects = reading.read(files, kinds.needed_by([scheduler]))
    cluster.complete(objects)
    cluster.populate(scheduler, objects)
    return _counted(scheduler, objects.notes)


async def from_cluster(client: Client, config: Path | None, registry: Registry) -> TeamTable:
    """It counts the pods itself. For a caller who may not list them, it goes by each Team's status."""
    configs = await listing.configs_of(client, registry, config)
    scheduler = _reading_teams(listing.scheduler_as_of_now(next(iter(configs), None), registry))
    feeds = sorted(scheduler.cache.feeds(), key=lambda feed: feed.resource == PODS)
    unread = [f.resource for f in feeds if f.resource in SOURCES and not await listing.fill(client, f)]
    names = ", ".join(map(str, unread))
    if unread and not scheduler.scheduler.teams.is_counting:
        raise ExplainError(f"missing permission: list {names}")
    notes = [f"Left out, as you may not list them: {names}."] if unread else []
    if len(configs) > 1:
        name = show(configs[0].profiles[0].scheduler_name)
        notes.append(f"berth has several releases here. This is the view of {name}; --config picks another.")
    for feed in feeds if scheduler.scheduler.teams.is_counting else ():
        is_needed = feed.resource.kind in _FOR_USE or feed.resource in OPERATOR_KINDS
        if is_needed and not await listing.fill(client, feed):
            if feed.resource in (NODES, PODS):
                return _published(scheduler, notes)
            notes.append(
                f"You may not list {feed.resource}, so some use may be missed or put in the wrong team."
            )
    table = _counted(scheduler, notes)
    if not configs and table.teams:
        table.notes.append(
            "berth's config was not found, so only pods for the scheduler `berth` count as waiting."
        )
    return table


def _reading_teams(scheduler: MemoryCluster) -> MemoryCluster:
    if TEAMS not in kinds.watched_by(scheduler):
        raise ExplainError(_PLUGIN_IS_OFF)
    return scheduler


def _counted(scheduler: MemoryCluster, notes: list[str]) -> TeamTable:
    teams, rows = scheduler.scheduler.teams, []
    standings = Standings(teams)
    for team in _from_the_top(teams):
        problems = [TeamProblem(each.reason, each.message) for each in standings.problems(team)]
        row, amounts = _row(teams, team, problems), standings.amounts(team)
        row.used, row.share = in_units(amounts.used), in_units(amounts.share)
        row.waiting, row.waiting_pods = in_units(amounts.waiting), amounts.waiting_pods
        rows.append(row)
    unknown = sorted(standings.unknown_names().items())
    notes += [
        f"Team {show(name)} does not exist, and {pods:,} pod(s) name it." for name, pods in unknown[:10]
    ]
    if rows and (pods := teams.accounts.demand.column("pods").item(teams.tree.no_team.row)):
        notes.append(
            f"{pods:,} of berth's pods have no team. Together they have a share, with a weight of 1."
        )
    return TeamTable(rows, notes)


def _published(scheduler: MemoryCluster, notes: list[str]) -> TeamTable:
    teams, rows = scheduler.scheduler.teams, []
    for team in _from_the_top(teams):
        stored = scheduler.cache.store(TEAMS).get(team.name)
        status = read_status(stored.status) if stored else TeamStatus()
        problems = [
            TeamProblem(each.reason, each.message) for each in status.conditions if each.status == "False"
        ]
        own = [TeamProblem(each.reason, each.message) for each in invalidity(team)]
        rows.append(row := _row(teams, team, problems if status.conditions else own))
        if status.conditions:
            row.used, row.share, row.waiting = (
                {name: as_number(quantity) for name, quantity in each.items()}
                for each in (status.used, status.share, status.waiting)
            )
            row.waiting_pods = status.waiting_pods
    source = (
        "You may not list all nodes and pods, so the figures are those that berth last wrote to each Team."
    )
    return TeamTable(rows, [source, *notes])


def _from_the_top(teams: Teams) -> Iterator[Team]:
    rows = teams.tree.teams
    yield from sorted(
        teams.tree.by_name.values(), key=lambda team: [rows[row].name for row in team.path[::-1]]
    )


def _row(teams: Teams, team: Team, problems: list[TeamProblem]) -> TeamRow:
    spec = team.spec
    return TeamRow(
        name=team.name,
        kind=spec.source,
        parent=spec.parent or None,
        depth=len(team.path) - 1,
        weight=spec.weight,
        min=in_units(spec.min),
        max=in_units(spec.max),
        # Only a Team has a status that keeps it.
        past_use=in_units(teams.history.past_use_of(team.row)) if spec.source is Source.TEAM else None,
        problems=problems,
    )
