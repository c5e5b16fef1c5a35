"""Logs in the Standard Workload Format."""

from datetime import UTC, datetime

import pytest

from scheduler.replay.traces.reading import read_trace
from scheduler.replay.traces.rows import Row
from tests.replay.traces.support import SAMPLES, noted, read, refusal

MIB = 2**20


def line(job=1, run=60, processors=1, status=1, queue=1, after=-1):
    return f"{job} 0 0 {run} {processors} -1 -1 -1 -1 -1 {status} -1 -1 -1 {queue} -1 {after} -1\n"


def test_a_log_is_read():
    trace = read_trace(SAMPLES / "log.swf")
    assert trace.rows == [
        Row("1", 0, 3600, pods=2, millicpus=8000, memory=16 * MIB, team="group-1", time_limit=7200),
        Row("2", 60, 90.5, pods=3, millicpus=2000, memory=8 * MIB, team="group-2"),
        Row("4", 1200, 0, millicpus=1000, time_limit=60),
    ]
    assert trace.zero == datetime(2024, 3, 25, 9, tzinfo=UTC)
    assert noted(trace, "never ran") == "9"


@pytest.mark.parametrize("header", ["", "; MaxProcs: 32\n", "; MaxNodes: 5\n; MaxProcs: 32\n"])
def test_without_the_size_of_a_node_each_processor_is_a_pod(tmp_path, header):
    trace = read(tmp_path, header + line(processors=16))
    assert trace.rows == [Row("1", 0, 60, pods=16, millicpus=1000)]
    assert noted(trace, "each processor became a pod") == ""


def test_a_job_that_ran_in_parts_is_one_job(tmp_path):
    summed_up = line(1, run=100) + line(1, run=70, status=2) + line(1, run=30, status=3)
    trace = read(tmp_path, summed_up + line(2, run=5, status=2) + line(2, run=6, status=4))
    assert [(row.name, row.duration) for row in trace.rows] == [("1", 100), ("2", 11)]
    assert noted(trace, "a part of a job") == "2 (and 2 more)"


def test_what_is_passed_over_is_noted(tmp_path):
    trace = read(tmp_path, "March\n" + line(1) + line(2, queue=2, after=1))
    assert [noted(trace, words) for words in ("above", "waited for another", "their queue")] == ["1", "3", ""]


@pytest.mark.parametrize(
    ("second", "start"),
    [
        ("2 0 0 60\n", "3:5: allocated processors: an SWF line has 18 fields, and this has 4"),
        (line(1), "3:1: job: '1' is on line 2 too"),
        (line("two"), "3:1: job: expected a number"),
        (line(2, run="long"), "3:4: run time: expected seconds, or -1"),
        (line(2, run=-2), "3:4: run time: '-2' is negative"),
        (line(2, processors=1.5), "3:5: allocated processors: expected a whole number"),
        (line(2, processors=100_001), "3:5: allocated processors: 100,001 would be more than the limit"),
    ],
)
def test_a_bad_line_is_named_by_line_and_column(tmp_path, second, start):
    assert refusal(tmp_path, "; A comment\n" + line(1) + second).startswith(start)
