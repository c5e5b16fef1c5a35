"""The replay benchmark's conversions, baselines and figures, on made-up files."""

import json
import random
from dataclasses import replace

import pytest

from benchmarks import public_traces, replay
from benchmarks.baselines import BatchQueue, fill
from benchmarks.public_traces import DAY, HOUR, Job, Node, in_racks, philly_nodes
from scheduler.replay.traces.reading import read_trace

PHILLY = """timestamp,duration,num_gpus,gpu_time,cluster
2017-09-11 00:01:00,3600.0,12,43200.0,b
2017-09-04 00:00:00,10.0,1,10.0,a
2017-09-18 00:00:00,10.0,1,10.0,a
2017-09-11 00:00:00,1800.0,8,14400.0,a
"""


def job(name, submit, duration, gpus, pods=1, limit=None):
    return Job(name, submit, duration, pods, gpus * 1000, time_limit=limit)


def cells(output, first):
    (row,) = (line for line in output.splitlines() if line.startswith(f"| {first} "))
    return [cell.strip() for cell in row.split("|")[2:-1]]


@pytest.mark.parametrize(
    ("limits", "expected"), [("derived", [HOUR, 4 * HOUR]), ("day", [DAY, DAY]), ("none", [None, None])]
)
def test_a_window_of_philly_becomes_a_trace_with_teams(tmp_path, limits, expected):
    (tmp_path / "philly.csv").write_text(PHILLY)
    jobs = public_traces.philly_jobs(tmp_path, first_week=1, weeks=1, limits=limits)
    trace, cluster = replay.write_input(tmp_path, jobs, [], public_traces.team_minimums(jobs, 16))
    rows = read_trace(trace).rows
    assert [(row.submit, row.duration, row.pods, row.milligpus, row.team) for row in rows] == [
        (0, 1800, 1, 8000, "team-a"),
        (60, 3600, 2, 6000, "team-b"),
    ]
    assert [row.time_limit for row in rows] == expected
    assert {
        team["metadata"]["name"]: team["spec"]["min"] for team in json.loads(cluster.read_text())["items"]
    } == {
        "team-a": {"nvidia.com/gpu": 4},
        "team-b": {"nvidia.com/gpu": 12},
    }


def test_easy_lets_a_job_pass_only_if_it_cannot_delay_the_first():
    jobs = [
        job("running", 0, 100, 4, limit=100),
        job("too large", 0, 10, 8, pods=2),
        job("first", 1, 10, 7, limit=10),
        job("in the way", 2, 200, 2, limit=200),
        job("in time", 3, 50, 2, limit=50),
        job("beside", 4, 200, 1, limit=200),
    ]
    plain, easy = (BatchQueue(philly_nodes(1), backfill=backfill).play(jobs) for backfill in (False, True))
    assert plain == {"running": 0, "first": 100, "in the way": 110, "in time": 110, "beside": 110}
    assert easy == plain | {"in time": 3, "beside": 4}


@pytest.mark.parametrize("seed", range(20))
def test_with_exact_limits_easy_never_delays_the_first_waiting_job(seed):
    draw, nodes, jobs = random.Random(seed), philly_nodes(3), []
    for number in range(30):
        duration, (pods, gpus) = draw.randint(1, 400), draw.choice([(1, 1), (1, 2), (1, 4), (1, 8), (2, 6)])
        jobs.append(job(str(number), number * 5, duration, gpus, pods, limit=duration))
    starts = BatchQueue(nodes, backfill=True).play(jobs)
    for now in starts.values():
        assert sum(each.gpus for each in jobs if 0 <= now - starts[each.name] < each.duration) <= 24
    first = next(number for number, each in enumerate(jobs) if starts[each.name] > each.submit)
    assert starts[str(first)] == BatchQueue(nodes, backfill=False).play(jobs[: first + 1])[str(first)]


def test_filling_minds_cards_cpus_and_models():
    nodes = [Node("large", 2, millicpus=4000, gpu_model="a"), Node("small", 1, millicpus=4000, gpu_model="b")]
    share, pair = Job("share", 0, None, 1, 600), Job("pair", 0, None, 1, 2000)
    assert fill([share, pair], nodes, best_fit=False) == [share]
    assert fill([share, pair], nodes, best_fit=True) == [share, pair]
    assert len(fill([share] * 5, nodes, best_fit=True)) == 3
    assert len(fill([replace(share, millicpus=3000)] * 5, nodes, best_fit=True)) == 2
    assert len(fill([replace(share, gpu_models=("b",))] * 5, nodes, best_fit=True)) == 1


def test_estimates_are_set_against_the_real_starts():
    starts, estimates = {"a": HOUR, "b": 5 * HOUR, "c": 0, "d": 0}, {"a": HOUR, "b": 4 * HOUR, "c": 3 * HOUR}
    assert replay.estimates(replay.Outcome(starts, {}, 0, estimates=estimates)) == (
        "3 jobs had an estimate. It was off by 1.00 h at the median and 2.80 h at p95;"
        " 33.3% started after it, by at most 1.00 h."
    )


def test_a_rack_is_known_by_its_block_too():
    nodes = in_racks(philly_nodes(8), 2, 2)
    spans = {"alone": (0, 0), "rack": (0, 1), "block": (0, 2), "namesakes": (0, 4), "large": (0, 1, 2)}
    hosts = {name: [nodes[number].name for number in numbers] for name, numbers in spans.items()}
    figures = replay.closeness(
        [job(name, 0, 1, 8) for name in spans], nodes, replay.Outcome({}, {}, 0, hosts=hosts)
    )
    assert list(figures.values()) == ["4", "3", "1", "3", "1.75"]


def test_philly_is_replayed_beside_the_baselines(tmp_path, capsys):
    (tmp_path / "philly.csv").write_text(PHILLY)
    replay.main([str(tmp_path), "philly", "--first-week", "1", "--weeks", "1", "--nodes", "2"])
    output = capsys.readouterr().out
    for scheduler in ("first come, first served", "EASY", "berth"):  # The second job waits for 29 minutes.
        assert cells(output, scheduler)[:7] == ["0.24", "0.46", "0.48", "0.24", "1.24", "0", "0"]


@pytest.mark.slow
def test_openb_is_replayed_beside_the_baselines(tmp_path, capsys):
    (tmp_path / "openb_node_list_gpu_node.csv").write_text(
        "sn,cpu_milli,memory_mib,gpu,model\nn,9000,900,2,T4"
    )
    pods = "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n1000,100,1,400,T4|A10"
    (tmp_path / "openb_pod_list_default.csv").write_text(pods)
    replay.main([str(tmp_path), "openb"])
    output = capsys.readouterr().out
    assert [cells(output, name)[0] for name in ("first fit", "best fit", "berth")] == ["80.00%"] * 3
