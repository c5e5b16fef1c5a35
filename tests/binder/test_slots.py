"""Who gets the next write slot."""

import asyncio
import random

import pytest

from scheduler.binder.writer import SLOTS, Slots, WriteKind


async def ask(slots, kind, count):
    tasks = [asyncio.create_task(slots.acquire(kind)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


def granted(tasks):
    return sum(task.done() for task in tasks)


@pytest.mark.parametrize(
    ("hung", "other"),
    [
        ([WriteKind.BIND], WriteKind.EVICTION),
        ([WriteKind.BIND], WriteKind.STATUS),
        ([WriteKind.EVENT, WriteKind.STATUS, WriteKind.EVICTION], WriteKind.BIND),
    ],
)
def test_hung_writes_leave_slots_for_the_other_side(hung, other):
    async def play():
        slots = Slots()
        waiting = [task for kind in hung for task in await ask(slots, kind, 100)]
        return granted(waiting), granted(await ask(slots, other, 100))

    assert asyncio.run(play()) == (SLOTS - 4, 4)


def test_a_freed_slot_goes_to_a_binding_first_and_to_an_event_last():
    async def play():
        slots = Slots()
        await ask(slots, WriteKind.STATUS, 16)
        await ask(slots, WriteKind.BIND, 16)
        waiting = {kind: await ask(slots, kind, 1) for kind in reversed(WriteKind)}
        order = []
        for kind in [WriteKind.STATUS] * 16 + [WriteKind.BIND] * 16:
            slots.release(kind)
            await asyncio.sleep(0)
            order += [each for each, tasks in waiting.items() if granted(tasks) and each not in order]
        return order

    assert asyncio.run(play()) == list(WriteKind)


@pytest.mark.parametrize("seed", range(10))
def test_cancelled_writes_leak_no_slot(seed):
    dice, in_flight, peak = random.Random(seed), 0, 0

    async def write(slots, kind):
        nonlocal in_flight, peak
        await slots.acquire(kind)
        in_flight += 1
        peak = max(peak, in_flight)
        try:
            for _ in range(dice.randrange(1, 5)):
                await asyncio.sleep(0)
        finally:
            in_flight -= 1
            slots.release(kind)

    async def play():
        slots = Slots()
        tasks = [asyncio.create_task(write(slots, dice.choice(list(WriteKind)))) for _ in range(400)]
        while left := [task for task in tasks if not task.done()]:
            await asyncio.sleep(0)
            for task in dice.choices(left, k=4):
                task.cancel()
        return granted(await ask(slots, WriteKind.BIND, 100)) + granted(
            await ask(slots, WriteKind.STATUS, 100)
        )

    assert asyncio.run(play()) == SLOTS
    assert peak == SLOTS
