"""The output of Slurm's `sacct -P`."""

from datetime import UTC, datetime

import pytest

from scheduler.replay.traces.gpu_types import with_gpu_models
from scheduler.replay.traces.reading import read_trace
from scheduler.replay.traces.rows import Row
from tests.replay.traces.support import GIB, SAMPLES, noted, read, refusal

NINE, TEN = "2024-03-25T09:00:00", "2024-03-25T10:00:00"


def listing(*jobs):
    """Each job gives the columns in which it differs. None takes a column out."""
    rows = [{"JobID": "1", "Submit": NINE, "ElapsedRaw": "60", "AllocTRES": "cpu=1"} | job for job in jobs]
    titles = [title for title, cell in rows[0].items() if cell is not None]
    return "\n".join(map("|".join, [titles, *([row[title] for title in titles] for row in rows)]))


def test_the_documented_command_is_read():
    trace = read_trace(SAMPLES / "sacct.txt")
    assert trace.rows == [
        Row("101", 0, 3600, 2, 8000, 64 * GIB, 4000, ("a100",), team="vision", time_limit=7200),
        Row("102_1", 660, 1820, 1, 6000, 16000 * 2**20, 1000, team="speech", time_limit=1800),
        Row("104", 300, 600, 1, 2000, 3 * GIB // 2, team="vision"),
        Row("104#2", 900, 1800, 1, 2000, 3 * GIB // 2, team="vision"),
        Row("105+0", 1800, 7200, 1, 8000, 32 * GIB, 2000, team="vision"),
    ]
    assert trace.zero == datetime(2024, 3, 25, 9, tzinfo=UTC)
    places = {
        "'User', 'Partition', 'QOS'": "",
        "a step": "3",
        "became eligible": "4",
        "never ran": "5 (and 1 more)",
        "requeued": "8",
        "still running": "9",
        "heterogeneous": "9",
        "partition's time limit": "9",
    }
    assert {words: noted(trace, words) for words in places} == places


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"ElapsedRaw": None, "Elapsed": "1-02:00:00"}, {"duration": 26 * 3600}),
        ({"ElapsedRaw": None, "Elapsed": "05:30"}, {"duration": 330}),
        ({"ElapsedRaw": None, "Start": NINE, "End": TEN}, {"duration": 3600}),
        ({"ElapsedRaw": None, "Start": NINE, "End": "Unknown"}, {"duration": None}),
        ({"ElapsedRaw": "3.600", "TimelimitRaw": "1,440"}, {"duration": 3600, "time_limit": 86400}),
        ({"ElapsedRaw": "3600.0", "NNodes": "2.0"}, {"duration": 3600, "pods": 2}),
        ({"Timelimit": "2-00:00:00"}, {"time_limit": 2 * 86400}),
        ({"Submit": "1711357200"}, {"submit": 0}),
        ({"JobID": None, "JobIDRaw": "7", "JobName": '"a quote'}, {"name": "7"}),
        ({"AllocTRES": "gres/gpu:a100=2,gres/gpu:v100=1"}, {"milligpus": 3000, "gpu_models": ()}),
        ({"AllocTRES": "", "ReqTRES": "gres/gpu=2,gres/gpumem=80G"}, {"milligpus": 2000}),
        ({"AllocTRES": "node=2,gres/gpu=3"}, {"pods": 2, "milligpus": 2000}),
        ({"AllocTRES": None, "NNodes": "1K", "NCPUS": "2K"}, {"pods": 1024, "millicpus": 2000}),
        ({"AllocTRES": "cpu=8,node=2", "ReqMem": "2Gc"}, {"memory": 8 * GIB}),
        ({"AllocTRES": "cpu=8,node=2", "ReqMem": "2Gn"}, {"memory": 2 * GIB}),
        ({"AllocTRES": "cpu=8,node=2", "ReqMem": "2048"}, {"memory": GIB}),
    ],
)
def test_other_columns_serve_too(tmp_path, columns, expected):
    (row,) = read(tmp_path, listing(columns)).rows
    assert {field: getattr(row, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"AllocTRES": "node=2,gres/gpu=3"}, "rounded up"),
        ({"AllocTRES": "cpu=1,license/matlab=1"}, "'license/matlab'"),
        ({"AllocTRES": None, "NCPUS": "4"}, "no job has a GPU"),
        ({}, "each job became one pod"),
    ],
)
def test_what_cannot_be_replayed_is_noted(tmp_path, columns, words):
    assert any(words in note for note in read(tmp_path, listing(columns)).notes)


def test_a_run_in_two_joined_listings_counts_once_at_its_full_length(tmp_path):
    trace = read(tmp_path, listing({"ElapsedRaw": "60"}) + "\n" + listing({"ElapsedRaw": "90"}))
    assert [(row.name, row.duration) for row in trace.rows] == [("1", 90)]
    assert noted(trace, "listed again") == "2"


@pytest.mark.parametrize(
    ("columns", "start"),
    [
        (
            {"Submit": None, "ElapsedRaw": None},
            "1: a replay needs more of sacct's columns; add Submit,Elapsed",
        ),
        ({"Submit": "Unknown"}, "2:2: Submit: a job that ran needs one"),
        ({"ElapsedRaw": "long"}, "2:3: ElapsedRaw: expected seconds"),
        ({"AllocTRES": "cpu"}, "2:4: AllocTRES: expected a list"),
        ({"AllocTRES": "mem=lots"}, "2:4: AllocTRES: expected an amount of memory"),
        ({"AllocTRES": "node=200000"}, "2:4: AllocTRES: 200,000 nodes are more than the limit"),
        ({"ElapsedRaw": "", "Start": TEN, "End": NINE}, "2:6: End: 'End - Start' is negative"),
        ({"Eligible": "1711357200"}, "2:5: Eligible: this is a number of seconds"),
        ({"JobName": "a|b"}, "2:6: more values than the header's 5; is there a '|' inside one?"),
        ({"State": "PENDING"}, "there are no jobs"),
    ],
)
def test_a_bad_listing_is_named_by_line_and_column(tmp_path, columns, start):
    assert refusal(tmp_path, listing(columns)).startswith(start)


def test_a_gpu_type_is_each_model_that_has_its_words(tmp_path):
    types = ("a100", "A100_80GB", "a10", "fast")
    jobs = [{"JobID": name, "ReqTRES": f"gres/gpu:{name}=1"} for name in types]
    small, large, other = "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A10"
    trace = with_gpu_models(read(tmp_path, listing(*jobs)), {small, large, other, ""})
    assert [row.gpu_models for row in trace.rows] == [(small, large), (large,), (other,), ()]
    assert trace.notes[-1] == "no node's GPU model is like 'fast', so jobs that ask for it get any GPU"
