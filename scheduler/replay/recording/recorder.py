"""Lists and watches a cluster, and writes what changes. It keeps one digest for each object that exists."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, BinaryIO, NoReturn

import msgspec

from scheduler.framework import NODES, PODS
from scheduler.kube import wire
from scheduler.kube.access import Permission
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.reflector import SILENCE, Reflector
from scheduler.model.resource import Json, Object, Resource
from scheduler.replay.recording import lines
from scheduler.replay.recording.digest import digest
from scheduler.simulation.kinds import is_built_in
from scheduler.simulation.objects import Manifest
from scheduler.simulation.scrubbing import scrubbed

_POLL = 0.5
_STALL = 10.0  # A poll that is this late shows that the process, or its machine, was asleep.
_TOO_QUIET = 0.9 * SILENCE  # A healthy watch is renewed sooner.
_NOTHING = {"fieldSelector": "metadata.name=-", "resourceVersion": "0"}  # No object, and from the cache.


async def check_access(client: Client) -> None:
    """Raises `KubeError` unless nodes and pods can be followed. An access review would be a write."""
    missing = []
    for kind in (NODES, PODS):
        for verb, watch in (("list", "false"), ("watch", "true")):
            try:
                async with client.stream(path(kind), params=_NOTHING | {"watch": watch}, silence=SILENCE):
                    pass
            except ApiError as error:
                if error.code != 403:
                    raise
                missing.append(f"  {Permission(verb, kind.group, kind.plural)}")
    if missing:
        raise KubeError("\n".join(["a recording needs these permissions, in all namespaces:", *missing]))


class Recorder:
    """`tell` gets what the user should hear at once. Writing raises `OSError`."""

    def __init__(self, file: BinaryIO, tell: Callable[[str], None]) -> None:
        self.changes = 0
        """Those after the first state."""
        self._file = file
        self._tell = tell
        self._start = round(time.time(), 3)
        self._now = 0.001
        self._gaps: dict[str, str] = {}  # What the user was told, by kind.

    def now(self) -> float:
        """By the wall clock, which goes on while a machine sleeps. It never goes back, and is never 0."""
        self._now = max(self._now, round(time.time() - self._start, 3))
        return self._now

    def begin(
        self, kinds: Sequence[Resource[Any]], schedulers: list[str], version: str | None, notes: Iterable[str]
    ) -> None:
        start = datetime.fromtimestamp(self._start, UTC)
        self._write(lines.Header(lines.VERSION, start, schedulers, list(map(lines.name_of, kinds)), version))
        for note in notes:
            self._write(lines.Note(0, note))
            self._tell(f"Note: {note}")

    async def follow(self, client: Client, kinds: Sequence[Resource[Any]], seconds: float | None) -> None:
        """For so long after the first state is written, or until it is cancelled."""
        followers = [_Follower(client, kind, self) for kind in kinds]
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each) for f in followers for each in (f.run(), f.report_gaps())]
                while not all(each.is_settled for each in followers):  # noqa: ASYNC110 (only at the start)
                    await asyncio.sleep(0.05)
                self._write(lines.Listed(self.now()))
                self._tell(f"Recording, from {sum(len(each.digests) for each in followers):,} objects.")
                await (asyncio.Future() if seconds is None else asyncio.sleep(seconds))
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def change(self, line: lines.Put | lines.Delete) -> None:
        self.changes += line.time > 0
        self._write(line)

    def open_gap(self, kind: Resource[Any], since: float, cause: str) -> None:
        self._write(lines.Gap(self.now(), lines.name_of(kind), round(max(since, 0), 3), cause))
        # An outage hits every kind, and is told once.
        news = cause if lines.is_about_rights(cause) else "outage"
        if news not in self._gaps.values():
            self._tell(f"Note: {cause}. The recording has a gap until that is over.")
        self._gaps[lines.name_of(kind)] = news

    def close_gap(self, kind: Resource[Any]) -> None:
        self._write(lines.Resumed(self.now(), lines.name_of(kind)))
        news = self._gaps.pop(lines.name_of(kind))
        if news not in self._gaps.values():
            self._tell(f"Recording {kind} again." if lines.is_about_rights(news) else "Recording again.")

    def _write(self, line: lines.Header | lines.Line) -> None:
        self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()


class _Scrubbed(Object, kw_only=True):
    manifest: Manifest
    digest: bytes


class _Follower:
    """One kind's reflector, and its sink."""

    def __init__(self, client: Client, kind: Resource[Any], recorder: Recorder) -> None:
        self.digests: dict[str, bytes] = {}
        self._kind = kind
        self._recorder = recorder
        self._has_had_gap = False
        self._reflector = Reflector(
            client, Resource(kind.api_version, kind.kind, kind.plural, self._decode), self
        )

    @property
    def is_settled(self) -> bool:
        """Its first list is over, or the recording says why not."""
        reflector = self._reflector
        return self._has_had_gap or reflector.absent or not reflector.unwatched_for

    async def run(self) -> NoReturn:
        await self._reflector.run()

    async def report_gaps(self) -> NoReturn:
        reflector, recorder = self._reflector, self._recorder
        while True:
            before = recorder.now()
            heard = before - reflector.staleness if reflector.has_synced else 0
            await asyncio.sleep(_POLL)
            if reflector.has_synced and recorder.now() - before > _STALL:
                recorder.open_gap(self._kind, before, "the recorder was suspended")
            elif reflector.problem or reflector.staleness > _TOO_QUIET:
                recorder.open_gap(self._kind, heard, reflector.problem or "the API server does not answer")
            else:
                continue
            self._has_had_gap = True
            while reflector.problem:  # noqa: ASYNC110 (rare, and not urgent)
                await asyncio.sleep(_POLL)
            # A watch that resumes brings what was missed too, but does not say when it is through.
            await reflector.synced(time.monotonic())
            recorder.close_gap(self._kind)

    def _decode(self, json: Json) -> _Scrubbed:
        kind, meta = self._kind, wire.metadata(json)
        whole = {"apiVersion": kind.api_version, "kind": kind.kind, **msgspec.json.decode(json)}
        manifest = scrubbed(whole, built_in=is_built_in(kind))
        return _Scrubbed(
            name=meta.name,
            namespace=meta.namespace,
            resource_version=meta.resource_version,
            manifest=manifest,
            digest=digest(manifest),
        )

    def put(self, obj: _Scrubbed) -> None:
        if self.digests.get(obj.key) != obj.digest:
            self.digests[obj.key] = obj.digest
            self._recorder.change(lines.Put(self._time(), obj.manifest))

    def delete(self, key: str) -> None:
        if self.digests.pop(key, None):
            self._recorder.change(lines.Delete(self._time(), lines.name_of(self._kind), key))

    def keys(self) -> Iterable[str]:
        return self.digests.keys()

    def _time(self) -> float:
        return self._recorder.now() if self._reflector.has_synced or self._has_had_gap else 0
