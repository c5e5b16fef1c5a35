"""Whole schedules of random traces, checked by rules that share no code with berth; and what they cost."""

import itertools
import random
from collections import Counter

import pytest

from scheduler.core import Scheduler
from scheduler.framework import Plugin
from tests.replay.support import gpu_node, replayed

NODES = {"a": 4, "b": 4, "c": 2}


def random_jobs(seed, count, *, gpus=(1, 1, 2, 4), pods=(1, 1, 1, 2), priorities=(0, 0, 0, 5), pace=12):
    dice = random.Random(seed)
    return [
        {
            "name": f"j{number:04}",
            "submit": dice.randrange(pace * count),
            "duration": dice.choice([5, 20, 60, 200]),
            "pods": dice.choice(pods),
            "gpu": dice.choice(gpus),
            "priority": dice.choice(priorities),
        }
        for number in range(count)
    ]


def replay(folder, jobs, **options):
    trace = "\n".join(",".join(map(str, row)) for row in (jobs[0], *(job.values() for job in jobs)))
    history = replayed(folder, trace, [gpu_node(*each) for each in NODES.items()], **options)
    return {job["name"]: job["runs"] for job in history["jobs"]}


def in_use(jobs, runs, moment):
    """Thousandths of GPUs, by node and by card."""
    used = Counter()
    for job in jobs:
        for run in (each for each in runs[job["name"]] if each["start"] <= moment < each["end"]):
            for pod in run["pods"]:
                used[pod["node"]] += round(1000 * job["gpu"])
                used.update(
                    {(pod["node"], card): round(1000 * min(job["gpu"], 1)) for card in pod.get("cards", ())}
                )
    return used


@pytest.mark.parametrize(("seed", "gpus"), [(1, (1, 1, 2, 4)), (2, (1, 2)), (3, (0.3, 0.5, 0.7, 1, 2, 4))])
def test_every_schedule_could_have_happened_and_comes_out_the_same_twice(tmp_path, seed, gpus):
    jobs = random_jobs(seed, 50 if min(gpus) == 1 else 20, gpus=gpus)
    runs = replay(tmp_path, jobs, preset="gpu")
    assert runs == replay(tmp_path, jobs[::-1], preset="gpu")
    for job in jobs:
        *lost, last = own = runs[job["name"]]
        moments = [job["submit"], *(run[key] for run in own for key in ("start", "end"))]
        assert moments == sorted(moments)
        assert last["end"] - last["start"] == pytest.approx(job["duration"])
        assert all(len(run["pods"]) == job["pods"] for run in own)
        assert all(run["evicted"] and job["priority"] == 0 for run in lost)
    assert any(len(own) > 1 for own in runs.values())
    for moment in {run["start"] for own in runs.values() for run in own}:
        assert all(used <= 1000 * NODES.get(key, 1) for key, used in in_use(jobs, runs, moment).items())


class ByName(Plugin):
    def queue_sort_key(self, pod):
        return pod.name

    def filter(self, state, pod, node):
        return None


BY_NAME = {
    "plugins": [ByName],
    "profile": {
        "plugins": {"multiPoint": {"enabled": [{"name": "ByName"}], "disabled": [{"name": "PrioritySort"}]}}
    },
}


@pytest.mark.parametrize(("options", "order"), [({}, ("submit", "name")), (BY_NAME, ("name",))])
def test_no_job_waits_beside_room_or_behind_an_equal_one_that_is_later(tmp_path, options, order):
    jobs = random_jobs(4, 80, pods=(1,), priorities=(0,))
    runs = replay(tmp_path, jobs, **options)
    start = {name: own[0]["start"] for name, own in runs.items()}
    for moment in {at for (run,) in runs.values() for at in (run["start"], run["end"])}:
        used = in_use(jobs, runs, moment)
        most_free = max(gpus - used[name] / 1000 for name, gpus in NODES.items())
        assert all(job["gpu"] > most_free for job in jobs if job["submit"] <= moment < start[job["name"]])
    for first, second in itertools.combinations(sorted(jobs, key=lambda job: [job[key] for key in order]), 2):
        if first["gpu"] == second["gpu"] and first["submit"] < start[second["name"]]:
            assert start[first["name"]] <= start[second["name"]]


@pytest.fixture
def decisions(monkeypatch):
    count, begin = Counter(), Scheduler._begin
    monkeypatch.setattr(Scheduler, "_begin", lambda *args: (count.update(["all"]), begin(*args)))
    return lambda: count.pop("all")


@pytest.mark.parametrize("options", [{}, BY_NAME])
def test_decisions_grow_with_the_jobs_and_not_with_the_backlog_or_the_time(tmp_path, decisions, options):
    jobs = random_jobs(5, 150, pods=(1,), priorities=(0,), pace=1)
    slow = [job | {key: job[key] * 10_000 for key in ("submit", "duration")} for job in jobs]
    replay(tmp_path, slow, **options)
    assert decisions() < 5 * len(jobs)


def test_a_plugin_that_keeps_failing_for_a_pod_is_tried_ever_more_rarely(tmp_path, decisions):
    class Broken(Plugin):
        def pre_filter(self, state, pod):
            return 1 / 0 if pod.name == "j0000" else None

    first, second = random_jobs(6, 2, pods=(1,))
    runs = replay(tmp_path, [first, second | {"submit": 20 * 86400}], plugins=[Broken])
    assert (runs["j0000"], runs["j0001"][0]["start"]) == ([], 20 * 86400)
    assert decisions() < 600
