"""Keeps each Team's status current, at a rate that does not grow with the number of teams."""

import asyncio
import math
from typing import Any, NamedTuple

import msgspec

from scheduler.cache.events import Event
from scheduler.framework import Handle, Write, WriteError
from scheduler.framework.experimental import may_need
from scheduler.runtime.status_writer import StatusWriter
from scheduler.teams import stored_use
from scheduler.teams.metrics import TeamMetrics
from scheduler.teams.standings import Standings
from scheduler.teams.status_format import (
    TeamStatus,
    conditions_of,
    differs_materially,
    read_status,
    status_of,
)
from scheduler.teams.team import TEAMS, TeamObject
from scheduler.teams.teams import Teams

_SHORTEST_ROUND = 1.0
_TEAMS_PER_SECOND = 100  # So many are compared with their status, which bounds the CPU that this takes.
_WRITES_PER_SECOND = 10
_PAUSE_IF_FORBIDDEN = 60.0
_LONGEST_SAVE_INTERVAL = 180.0
_SAVES_PER_HALF_LIFE = 20
_MOST_PAST_RESOURCES = 64
_PAST_USE_PRECISION = 1e-3
_LEAST_PAST_USE = 1e-6


class _Written(NamedTuple):
    uid: str
    time: float
    status: TeamStatus


class TeamStatusWriter:
    """A material change is written in the next round. Lesser ones and past use wait for the save interval."""

    def __init__(self, handle: Handle, teams: Teams, half_life: float) -> None:
        self._handle = handle
        self._teams = teams
        self._store = handle.watch(TEAMS)
        self._half_life = half_life
        self._save_interval = min(half_life / _SAVES_PER_HALF_LIFE, _LONGEST_SAVE_INTERVAL)
        self._standings = Standings(teams)
        self._written: dict[str, _Written] = {}
        self._writer = StatusWriter(handle, self._refresh)
        self._metrics = TeamMetrics(handle, teams)
        loss = "Teams get no status, and a restart forgets their past use"
        may_need(handle, TEAMS, "patch", subresource="status", otherwise=loss)
        handle._cache.subscribe(self._on_event, to=[TEAMS])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._writer.run())
            while True:
                await asyncio.sleep(max(_SHORTEST_ROUND, len(self._teams.tree.teams) / _TEAMS_PER_SECOND))
                if self._teams.is_counting:
                    self._standings = Standings(self._teams)
                    self._metrics.review()
                    for each in self._store:
                        self._writer.mark(each.name)

    def _on_event(self, event: Event) -> None:
        if event.new is None:
            self._writer.forget(event.old.name)
            self._written.pop(event.old.name, None)

    async def _refresh(self, name: str) -> None:
        await asyncio.sleep(0)  # A round of a thousand teams must not hold up the loop.
        stored, now = self._store.get(name), self._handle.now()
        if stored is None:
            return
        if self._standings.tree is not self._teams.tree:
            self._standings = Standings(self._teams)
        standings, before = self._standings, read_status(stored.status)
        team = standings.tree.by_name[name]
        conditions = conditions_of(standings.problems(team), stored.generation, before, now)
        wanted = status_of(standings.amounts(team), standings.main_device, conditions)
        past = dict(list(self._teams.past_use_of(team).items())[:_MOST_PAST_RESOURCES])
        if self._is_worth_a_write(stored, before, wanted, past):
            status = msgspec.to_builtins(wanted) | {stored_use.FIELD: stored_use.to_status(past, now)}
            await self._write(stored, status)
            if self._store.get(name):
                self._written[name] = _Written(stored.uid, now, wanted)

    def _is_worth_a_write(
        self, stored: TeamObject, before: TeamStatus, wanted: TeamStatus, past: dict[str, float]
    ) -> bool:
        now, last = self._handle.now(), self._written.get(stored.name)
        if last and last.uid == stored.uid and now - last.time < self._save_interval:
            # Against the last write too, or a schema that prunes or another writer would cause a loop.
            return differs_materially(before, wanted) and differs_materially(last.status, wanted)
        # Stored use is taken to decay, so that of an idle team stays true without a write.
        amounts, time = stored_use.stored_use(stored.status) or ({}, now)
        kept = 0.5 ** (max(now - time, 0) / self._half_life)
        # Its time is in whole seconds.
        precision = _PAST_USE_PRECISION + 2 / self._half_life
        return before != wanted or not all(
            math.isclose(
                kept * amounts.get(name, 0), past.get(name, 0), rel_tol=precision, abs_tol=_LEAST_PAST_USE
            )
            for name in amounts | past
        )

    async def _write(self, stored: TeamObject, status: dict[str, Any]) -> None:
        before = {field: value for field, value in stored.status.items() if field in status}
        body = {"metadata": {"uid": stored.uid}, "status": _replacing(before, status)}
        try:
            await self._writer.patch(Write("patch", TEAMS, body, stored.name))
        except WriteError as error:
            await asyncio.sleep(_PAUSE_IF_FORBIDDEN if error.code == 403 else 1 / _WRITES_PER_SECOND)
            raise
        await asyncio.sleep(1 / _WRITES_PER_SECOND)


def _replacing(old: Any, new: Any) -> Any:
    """The merge patch that leaves nothing of `old`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), value) for key, value in new.items()}
