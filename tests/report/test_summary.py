import statistics
from fractions import Fraction

import msgspec
import pytest

from scheduler.replay.history import NodeHistory
from scheduler.replay.summary import summarize
from tests.report.histories import history, job, random_history, run

HOUR = 3600


def test_the_json_of_a_replay_that_can_be_worked_out_by_hand():
    replay = history(
        job("first", 0, run(0, HOUR, 4, evicted=True), run(3 * HOUR, 4 * HOUR, 4), team="red"),
        job("urgent", HOUR / 2, run(HOUR, 3 * HOUR, 8), namespace="ops"),
        job("huge", 0, gpus=64, team="red", could_never_fit=True),
    )

    def group(jobs, never, wait, slowdown):
        waits = None if wait is None else dict.fromkeys(("mean", "median", "p95", "longest"), wait)
        return {"jobs": jobs, "neverStarted": never, "wait": waits, "slowdown": slowdown}

    assert msgspec.json.decode(msgspec.json.encode(summarize(replay))) == {
        "jobs": 3,
        "neverStarted": 1,
        "wait": {"mean": 900, "median": 900, "p95": 1710, "longest": 1800},
        "slowdown": 2.625,
        "start": 0,
        "end": 4 * HOUR,
        "gpuUse": 0.75,
        "gpuUseOverTime": [0.5] * 12 + [1] * 24 + [0.5] * 12,
        "gpuHoursIdleWhileWaiting": 2,
        "gpuHoursLost": 4,
        "evictions": 1,
        "estimates": None,
        "bySize": {"2-7": group(1, 0, 0, 4), "8-31": group(1, 0, 1800, 1.25), "32+": group(1, 1, None, None)},
        "byTeam": {"ops": group(1, 0, 1800, 1.25), "red": group(2, 1, 0, 4)},
        "whileBacklogged": {},
    }


def test_estimates_are_held_against_first_starts():
    replay = history(
        job("exact", 0, run(0, 10, evicted=True), run(900, 999), estimate=0),
        job("early", 0, run(100, 200), estimate=400),
        job("just-in-time", 0, run(160, 200), estimate=100),
        job("late", 0, run(200, 300), estimate=100),
        job("never", 0, estimate=5000),
        job("withdrawn-before", 0, estimate=500, withdrawn=400),
        job("withdrawn-after", 0, estimate=100, withdrawn=400),
        job("no-estimate", 0, run(7000, 7001)),
    )
    assert msgspec.to_builtins(summarize(replay).estimates) == {
        "jobs": 7,
        "late": 3,
        "error": {"mean": 115, "median": 80, "p95": 270, "longest": 300},
    }


def test_an_estimate_for_a_job_that_never_starts_is_late_by_no_known_time():
    estimates = summarize(history(job("never", 0, estimate=5))).estimates
    assert (estimates.late, estimates.error) == (1, None)


@pytest.mark.parametrize("jobs", [(), (job("endless", 5, run(5, None)),)])
def test_a_replay_of_no_length_has_no_use(jobs):
    summary = summarize(history(*jobs))
    assert (summary.gpu_use, summary.gpu_use_over_time, summary.slowdown) == (None, [], None)


def test_there_is_no_use_while_there_are_no_gpus():
    nodes = [NodeHistory("a", 0, 0, 24), NodeHistory("a", 2, 24, None)]
    summary = summarize(history(job("j", 0, run(24, 48)), nodes=nodes))
    assert summary.gpu_use_over_time == [None] * 24 + [0.5] * 24
    assert (summary.gpu_use, summary.gpu_hours_idle_while_waiting) == (0.5, 0)


def test_the_time_before_the_first_arrival_does_not_count():
    epoch = 1_700_000_000
    assert summarize(history(job("j", epoch, run(epoch, epoch + 60, 8)))).gpu_use == 1


def holds(span, second):
    return span.start <= second and (span.end is None or second < span.end)


def is_waiting(each, second):
    begun = [one for one in each.runs if one.start <= second]
    if second < each.submit or (begun and (holds(begun[-1], second) or not begun[-1].evicted)):
        return False
    if len(begun) < len(each.runs):
        return True
    return not each.could_never_fit and (each.withdrawn is None or second < each.withdrawn)


def naive_group(jobs):
    waits = sorted(each.runs[0].start - each.submit for each in jobs if each.runs)
    slowdowns = []
    for each in jobs:
        for one in each.runs:
            if one.end is not None and not one.evicted:
                length = one.end - one.start
                slowdowns.append(max(1, (one.start - each.submit + length) / max(60, length)))
    figures = [len(jobs), len(jobs) - len(waits), statistics.mean(slowdowns) if slowdowns else None]
    if waits:
        p95 = statistics.quantiles(waits, n=20, method="inclusive")[-1] if waits[1:] else waits[0]
        figures += [statistics.mean(waits), statistics.median(waits), p95, waits[-1]]
    return pytest.approx(figures, abs=6e-4)


def figures_of(group):
    waits = msgspec.structs.astuple(group.wait) if group.wait else ()
    return [group.jobs, group.never_started, group.slowdown, *waits]


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 1500), marks=pytest.mark.slow)])
def test_every_figure_is_what_counting_second_by_second_gives(seeds):
    for seed in seeds:
        replay = random_history(seed)
        summary = summarize(replay)
        runs = [one for each in replay.jobs for one in each.runs] + replay.others
        used, there, idle, lost = [], [], 0, 0
        for second in range(min((each.submit for each in replay.jobs), default=0), replay.end):
            running = [one for one in runs if holds(one, second)]
            used.append(sum(pod.gpus for one in running for pod in one.pods))
            there.append(sum(node.gpus for node in replay.nodes if holds(node, second)))
            lost += sum(pod.gpus for one in running if one.evicted for pod in one.pods)
            if any(each.gpus and is_waiting(each, second) for each in replay.jobs):
                idle += max(0, there[-1] - used[-1])

        def share(start, end, used=used, there=there):
            parts = {s: float(min(end, s + 1) - max(start, s)) for s in range(int(start), -int(-end // 1))}
            total = sum(there[s] * part for s, part in parts.items())
            return sum(used[s] * part for s, part in parts.items()) / total if total else None

        step = Fraction(len(used), 48)
        series = [share(index * step, (index + 1) * step) for index in range(48 if used else 0)]
        assert summary.gpu_use_over_time == pytest.approx(series, abs=6e-5), seed
        assert summary.gpu_use == pytest.approx(share(0, len(used)), abs=6e-5), seed
        assert summary.gpu_hours_idle_while_waiting == pytest.approx(idle / HOUR, abs=6e-4), seed
        assert summary.gpu_hours_lost == pytest.approx(lost / HOUR, abs=6e-4), seed
        assert summary.evictions == sum(one.evicted for one in runs), seed

        assert figures_of(summary) == naive_group(replay.jobs), seed
        sizes, teams = {}, {}
        for each in replay.jobs:
            limits = {"0": 0, "<1": 0.99, "1": 1.99, "2-7": 7.99, "8-31": 31.99, "32+": 1e9}
            sizes.setdefault(next(size for size in limits if each.gpus <= limits[size]), []).append(each)
            teams.setdefault(each.team or each.namespace, []).append(each)
        for got, wanted in ((summary.by_size, sizes), (summary.by_team, teams)):
            assert {key: figures_of(got[key]) for key in got} == {
                key: naive_group(wanted[key]) for key in wanted
            }, seed
