"""How each team stands, for its status, the metrics and `berth teams`."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from scheduler.config.errors import show
from scheduler.teams.quotas import is_device
from scheduler.teams.sizes import GPU
from scheduler.teams.team import Source
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Team


class Check(StrEnum):
    """The types of a Team's conditions. Only a team that is not `VALID` has its pods kept waiting."""

    VALID = "Valid"
    MIN_POSSIBLE = "MinPossible"
    PODS_IN_LEAVES = "PodsInLeaves"
    NAME_UNIQUE = "NameUnique"


class Problem(NamedTuple):
    check: Check
    reason: str
    message: str


class Amounts(NamedTuple):
    """By resource, with the teams below it: millicores for cpu, and else whole units."""

    used: dict[str, int]
    share: dict[str, float]
    waiting: dict[str, int]
    waiting_pods: int


class Standings:
    """What is costly to work out is as of its making, so make a new one for each pass over the teams."""

    def __init__(self, teams: Teams) -> None:
        self._teams = teams
        self.tree = teams.tree
        self._shared_out = list(teams.shares.current())
        self._turned_away = teams.accounts.turned_away()
        self._shadowed: dict[str, list[Source]] = {}
        for spec in self.tree.shadowed:
            self._shadowed.setdefault(spec.name, []).append(spec.source)

    @property
    def main_device(self) -> str:
        return next(filter(is_device, self._shared_out), GPU)

    def amounts(self, team: Team) -> Amounts:
        """Of every resource that is shared out, or that its `min` or `max` lists."""
        accounts, shares, row = self._teams.accounts, self._teams.recent_shares(), team.row
        names = dict.fromkeys((*shares, *team.spec.min, *team.spec.max))
        main_names = {name: self._teams.sizes.main_name(name) for name in names}
        return Amounts(
            {name: accounts.used.column(main).item(row) for name, main in main_names.items()},
            {name: shares[main].amount.item(row) for name, main in main_names.items() if main in shares},
            {name: accounts.waiting.column(main).item(row) for name, main in main_names.items()},
            accounts.waiting.column("pods").item(row),
        )

    def problems(self, team: Team) -> Iterator[Problem]:
        if team.problem:
            yield from invalidity(team)
        elif sentences := " ".join(self._teams.shares.impossible_minimums(team)):
            yield Problem(Check.MIN_POSSIBLE, "ImpossibleMin", sentences)
        if team.children and self._turned_away[team.name]:
            message = "Some pods name it, but it has teams under it, and only those run pods."
            yield Problem(Check.PODS_IN_LEAVES, "PodsInParent", message)
        if sources := self._shadowed.get(team.name):
            message = f"It counts in the place of the {' and the '.join(sources)} of the same name."
            yield Problem(Check.NAME_UNIQUE, "ShadowsQueue", message)

    def unknown_names(self) -> dict[str, int]:
        """The teams that do not exist, with the number of pods that name each."""
        return {name: pods for name, pods in self._turned_away.items() if name not in self.tree.by_name}


def invalidity(team: Team) -> list[Problem]:
    """The problem, if there is one, that shows without any pods or nodes."""
    return (
        [Problem(Check.VALID, team.problem_reason, f"Its pods wait, as {team.problem}.")]
        if team.problem
        else []
    )


def in_units(amounts: Mapping[str, float]) -> dict[str, float]:
    """Cores, bytes and devices."""
    return {
        name: round(min(each, 2**63) / (1000 if name == "cpu" else 1), 3) for name, each in amounts.items()
    }


def problem_notes(teams: Teams, most: int = 10) -> list[str]:
    """For commands that read teams from files, where no status can tell."""
    if not teams.is_counting:
        return []
    standings = Standings(teams)
    notes = [
        f"{team.spec.source} {show(team.name)}: {problem.message}"
        for team in standings.tree.by_name.values()
        for problem in standings.problems(team)
    ]
    rest = [f"Teams have {len(notes) - most:,} more problems, which `berth teams -f` lists."]
    return notes[:most] + (rest if len(notes) > most else [])
