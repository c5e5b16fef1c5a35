"""Each team's terms and standing as metrics, whatever the team was read from."""

import math
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.framework import Handle
from scheduler.teams.standings import Standings, in_units
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Team


class TeamMetrics(Collector):
    def __init__(self, handle: Handle, teams: Teams) -> None:
        self._handle = handle
        self._teams = teams
        self._below_min_since: dict[tuple[str, str], float] = {}
        handle.metrics.register(self)

    def review(self) -> None:
        """Notes which teams are kept below their `min`. Its calls set the precision of that metric."""
        now, since = self._handle.now(), self._below_min_since
        self._below_min_since = {
            (name, resource): since.get((name, resource), now)
            for name, team in self._teams.tree.by_name.items()
            for resource in team.spec.min
            if self._is_kept_below_min(team, resource)
        }

    def _is_kept_below_min(self, team: Team, resource: str) -> bool:
        accounts, main_name = self._teams.accounts, self._teams.sizes.main_name(resource)
        owed = min(team.spec.min[resource], team.spec.max.get(resource, math.inf))
        used, waiting = (each.column(main_name).item(team.row) for each in (accounts.used, accounts.waiting))
        return bool(waiting and used < owed)

    def collect(self) -> Iterator[Metric]:
        amounts = GaugeMetricFamily(
            "berth_team",
            "A team's min, max, use, share and waiting requests: cpu in cores, memory in bytes.",
            labels=["team", "resource", "type"],
        )
        pods = GaugeMetricFamily(
            "berth_team_waiting_pods", "A team's pods that have no node.", labels=["team"]
        )
        below_min = GaugeMetricFamily(
            "berth_team_below_min_seconds",
            "For how long a team has had less than its min while its pods waited for that resource.",
            labels=["team", "resource"],
        )
        standings, now = Standings(self._teams), self._handle.now()
        for name, team in standings.tree.by_name.items():
            own, spec = standings.amounts(team), team.spec
            types: dict[str, Mapping[str, float]] = {
                "min": spec.min,
                "max": spec.max,
                "used": own.used,
                "share": own.share,
                "waiting": own.waiting,
            }
            for kind, by_resource in types.items():
                for resource, value in in_units(by_resource).items():
                    amounts.add_metric([name, resource, kind], value)
            pods.add_metric([name], own.waiting_pods)
            for resource in spec.min:
                below_min.add_metric([name, resource], now - self._below_min_since.get((name, resource), now))
        yield from (amounts, pods, below_min)
