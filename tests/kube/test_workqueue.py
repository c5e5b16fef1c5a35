import asyncio
import time
from itertools import pairwise

from scheduler.kube.workqueue import WorkQueue


def play(script, work, **options):
    """Runs `script(queue)` beside two workers."""

    async def main():
        queue = WorkQueue(work, **{"initial_backoff": 60, "max_backoff": 60, **options})
        workers = [asyncio.create_task(queue.serve()) for _ in range(2)]
        await asyncio.wait_for(script(queue), 30)
        assert all(worker.cancel() for worker in workers)

    asyncio.run(main())


def test_a_burst_makes_one_call_and_a_forgotten_key_none():
    calls = []

    async def work(key):
        calls.append(key)
        return True

    async def script(queue):
        for key in "abcaab":
            queue.add(key)
        queue.forget("b")
        queue.forget("c")
        queue.add("c")
        await queue.drain()

    play(script, work, delay=0.01)
    assert sorted(calls) == ["a", "c"]


def test_a_key_added_during_its_work_waits_for_that_to_end():
    steps, started = [], asyncio.Event()

    async def work(key):
        steps.append("start")
        started.set()
        await asyncio.sleep(0.01)
        steps.append("end")
        return True

    async def script(queue):
        queue.add("a")
        await started.wait()
        queue.add("a")
        await queue.drain()

    play(script, work)
    assert steps == ["start", "end", "start", "end"]


def test_the_backoff_doubles():
    times, succeeded = [], asyncio.Event()

    async def work(key):
        times.append(time.monotonic())
        if len(times) == 4:
            succeeded.set()
        return succeeded.is_set()

    async def script(queue):
        queue.add("a")
        await succeeded.wait()
        assert not queue.is_backing_off("a")

    play(script, work, initial_backoff=0.01)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert all(gap >= least for gap, least in zip(gaps, (0.009, 0.019, 0.039), strict=True))


def test_adding_a_key_cuts_its_backoff_short_and_draining_does_not_wait_for_it():
    calls = []

    async def work(key):
        calls.append(key)
        return False

    async def script(queue):
        for _ in range(2):
            queue.add("a")
            await queue.drain()
            assert queue.is_backing_off("a")

    play(script, work)
    assert calls == ["a", "a"]
