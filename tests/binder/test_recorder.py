"""When an Event gives way to pods that wait for a decision."""

import asyncio
import json
import time

import pytest

from scheduler.binder import recorder
from scheduler.framework import PODS
from tests.harness import objects
from tests.kube.support import running, until


class Writes(list):
    async def send(self, kind, method, path, body):
        self.append(body["regarding"]["name"])


@pytest.mark.parametrize("ended_by", ["a lull", "its age", "a queue that is half full"])
def test_an_event_waits_while_there_is_a_backlog(monkeypatch, ended_by):
    asyncio.run(play(monkeypatch, ended_by))


async def play(monkeypatch, ended_by):
    pod = PODS.decode(json.dumps(objects.pod("p")).encode())
    writes, asked, busy, now = Writes(), [], True, time.time_ns()
    monkeypatch.setattr(recorder.time, "time_ns", lambda: now)
    monkeypatch.setattr(recorder, "_MAX_QUEUED", 100)
    events = recorder.Recorder(writes, pytest.fail, lambda: asked.append(True) or busy)
    events.scheduled(pod, "n")
    async with running(events.run()):
        now += recorder._LONGEST_DEFERRAL_NS - 1
        await until(lambda: len(asked) > 3)
        assert not writes
        if ended_by == "a lull":
            busy = False
        elif ended_by == "its age":
            now += 1
        else:
            for _ in range(80):
                events.scheduled(pod, "n")
        await until(lambda: writes)
