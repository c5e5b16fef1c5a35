"""Who gets the next write slot."""

import asyncio
import random

import pytest

from scheduler.binder.writer import SLOTS, Lane, Slots


async def ask(slots, lane, count):
    tasks = [asyncio.create_task(slots.acquire(lane)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


def granted(tasks):
    return sum(task.done() for task in tasks)


@pytest.mark.parametrize(
    ("hung", "other"),
    [
        ([Lane.BIND], Lane.EVICTION),
        ([Lane.BIND], Lane.STATUS),
        ([Lane.EVENT, Lane.STATUS, Lane.EVICTION], Lane.BIND),
    ],
)
def test_hung_writes_leave_slots_for_the_other_side(hung, other):
    async def play():
        slots = Slots()
        waiting = [task for lane in hung for task in await ask(slots, lane, 100)]
        return granted(waiting), granted(await ask(slots, other, 100))

    assert asyncio.run(play()) == (SLOTS - 4, 4)


def test_a_freed_slot_goes_to_a_binding_first_and_to_an_event_last():
    async def play():
        slots = Slots()
        await ask(slots, Lane.STATUS, 16)
        await ask(slots, Lane.BIND, 16)
        waiting = {lane: await ask(slots, lane, 1) for lane in reversed(Lane)}
        order = []
        for lane in [Lane.STATUS] * 16 + [Lane.BIND] * 16:
            slots.release(lane)
            await asyncio.sleep(0)
            order += [each for each, tasks in waiting.items() if granted(tasks) and each not in order]
        return order

    assert asyncio.run(play()) == list(Lane)


@pytest.mark.parametrize("seed", range(10))
def test_cancelled_writes_leak_no_slot(seed):
    dice, in_flight, peak = random.Random(seed), 0, 0

    async def write(slots, lane):
        nonlocal in_flight, peak
        await slots.acquire(lane)
        in_flight += 1
        peak = max(peak, in_flight)
        try:
            for _ in range(dice.randrange(1, 5)):
                await asyncio.sleep(0)
        finally:
            in_flight -= 1
            slots.release(lane)

    async def play():
        slots = Slots()
        tasks = [asyncio.create_task(write(slots, dice.choice(list(Lane)))) for _ in range(400)]
        while left := [task for task in tasks if not task.done()]:
            await asyncio.sleep(0)
            for task in dice.choices(left, k=4):
                task.cancel()
        return granted(await ask(slots, Lane.BIND, 100)) + granted(await ask(slots, Lane.STATUS, 100))

    assert asyncio.run(play()) == SLOTS
    assert peak == SLOTS
