import io

import pytest
from rich.console import Console

from scheduler.cli import replay_report
from scheduler.replay.summary import summarize
from scheduler.report.figures import duration
from tests.report.histories import MARKUP, history, job, named, random_history, run

HOUR = 3600


def printed(*histories, wide=False):
    """The lines, with single spaces."""
    out, summaries = Console(file=io.StringIO(), width=200), list(map(summarize, histories))
    if histories[1:]:
        replay_report.compare(out, ["old", "new"], summaries, histories, wide=wide)
    else:
        replay_report.report(out, summaries[0], histories[0], wide=wide)
    return [" ".join(line.split()) for line in out.file.getvalue().splitlines() if line]


def test_the_summary_of_a_replay_that_can_be_worked_out_by_hand():
    replay = history(
        job("first", 0, run(0, HOUR, 4, evicted=True), run(3 * HOUR, 4 * HOUR, 4), team="red"),
        job("urgent", HOUR / 2, run(HOUR, 3 * HOUR, 8), namespace="ops", estimate=HOUR - 300),
        job("huge", 0, gpus=64, team="red", reason="too few GPUs", could_never_fit=True),
        notes=["Something was assumed."],
    )
    assert printed(replay) == [
        "Replayed 3 jobs on 1 node over 4.0 h; 1 never started.",
        "Waits by job size",
        "SIZE JOBS MEAN MEDIAN P95 LONGEST SLOWDOWN NEVER STARTED",
        "2-7 GPUs 1 0 s 0 s 0 s 0 s 4.0 0",
        "8-31 GPUs 1 30 min 30 min 30 min 30 min 1.2 0",
        "32+ GPUs 1 - - - - - 1",
        "all 3 15 min 15 min 28 min 30 min 2.6 1",
        "Waits by team",
        "TEAM JOBS MEAN MEDIAN P95 LONGEST SLOWDOWN NEVER STARTED",
        "red 2 0 s 0 s 0 s 0 s 4.0 1",
        "ops 1 30 min 30 min 30 min 30 min 1.2 0",
        "Cluster",
        "GPU use 75.0%",
        "GPU-hours idle while jobs waited 2.0",
        "GPU-hours lost to evictions 4.0",
        "evictions 1",
        "Estimated starts",
        "jobs with an estimate 1",
        "median error 5 min",
        "p95 error 5 min",
        "more than a minute late 100.0%",
        "GPU use, from 0 to 100%, in steps of 5 min",
        "▅" * 12 + "█" * 24 + "▅" * 12,
        "Jobs waiting, from 0 to 1, in steps of 5 min",
        "▁" * 6 + "█" * 30 + "▁" * 12,
        "Never started",
        "default/huge",
        "could never fit: too few GPUs",
        "Note: Something was assumed.",
    ]


def test_a_comparison_gives_changes_from_the_first_config():
    old = history(job("j", 0, run(2 * HOUR, 4 * HOUR, 8)))
    new = history(job("j", 0, run(HOUR / 2, 2.5 * HOUR, 8), estimate=0), notes=["Only here."])
    assert {
        "mean wait 2.0 h 30 min (-75%)",
        "GPU use 50.0% 80.0% (+30.0 points)",
        "evictions 0 0",
        "median error - 30 min",
        "Note: With new: Only here.",
    } <= set(printed(old, new))


def test_a_job_may_have_another_size_under_another_config():
    lines = printed(history(job("share", 0, gpus=1)), history(job("share", 0, run(60, 90, 0.5))))
    assert {"under 1 GPU - 60 s", "1 GPU - -"} <= set(lines)


@pytest.mark.parametrize("configs", [1, 2])
def test_only_wide_lists_every_team(configs):
    replays = [history(*(job("j", 0, run(0, 9), team=f"team-{n}") for n in range(23)))] * configs
    assert "and 3 more; -o wide lists them all" in printed(*replays)
    assert sum(line.startswith("team-") for line in printed(*replays, wide=True)) == 23


@pytest.mark.parametrize("configs", [1, 2])
def test_names_stay_text(configs):
    output = "\n".join(printed(*[named(MARKUP + "\x1b[2J\n")] * configs))
    assert (output.count(MARKUP + r"\x1b[2J\n"), "\x1b" in output) == (2 + 2 * configs, False)


def test_any_replay_can_be_printed():
    for replay in (history(), history(job("j", 5, run(5, None))), *map(random_history, range(15))):
        assert printed(replay)[0].startswith(f"Replayed {len(replay.jobs)} job")
        assert printed(replay, replay)[1] == "Comparison"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "0 s"), (0.004, "0.004 s"), (99.4, "99 s"), (99.5, "2 min"), (5970, "1.7 h"), (360_000, "4.2 d")],
)
def test_a_duration_has_two_or_three_digits(seconds, words):
    assert duration(seconds) == words
