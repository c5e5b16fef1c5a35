"""berth's own list of jobs."""

from datetime import UTC, datetime

import pytest

from scheduler.replay.traces.reading import read_trace
from scheduler.replay.traces.rows import Row
from tests.replay.traces.support import GIB, SAMPLES, noted, read, refusal

A100, H100 = "NVIDIA-A100-SXM4-80GB", "NVIDIA-H100-80GB-HBM3"
HEADER = "name,submit,duration"


def column(name, *cells, separator="\t"):
    rows = [{"name": f"j{n}", "submit": "0", "duration": "1", name: cell} for n, cell in enumerate(cells)]
    return "\n".join(map(separator.join, [rows[0], *(row.values() for row in rows)]))


def test_a_file_of_version_1_keeps_its_meaning():
    """If this fails, change the code and not the file."""
    trace = read_trace(SAMPLES / "version-1.csv")
    assert trace.rows == [
        Row(
            "pretrain", 0, 36 * 3600, pods=4, millicpus=48_000, memory=512 * GIB, milligpus=8000,
            gpu_models=(A100,), team="language", namespace="research", priority=100, time_limit=48 * 3600,
            required_topology="topology.kubernetes.io/zone",
            preferred_topology="example.com/block,example.com/rack",
        ),
        Row("notebook", 90.5, None, millicpus=500, memory=4 * GIB, milligpus=250, team="vision"),
        Row(
            "tune", 1200, 5400, pods=2, millicpus=8000, memory=64 * GIB, milligpus=2000,
            gpu_models=(A100, H100), team="vision", priority=-10, time_limit=6300,
        ),
        Row("prepare", 1500, 1200, millicpus=2500, memory=8 * 10**9),
    ]  # fmt: skip
    assert (trace.zero, trace.notes) == (None, [])


@pytest.mark.parametrize(
    ("name", "field", "value", "spellings"),
    [
        (
            "duration",
            "duration",
            5400,
            ["5400", "5400.0", "5.4e3", "1h30m", "1h 30m", "1.5 hours", "1:30:00"],
        ),
        ("duration", "duration", 129_600, ["1-12:00:00", "36:00:00", "1d12h", "1 day, 12:00:00", "129 600"]),
        ("cpu", "millicpus", 300, ["0.3", "0,3", "300m", "0.30000000000000004"]),
        ("memory", "memory", 2 * GIB, ["2Gi", "2 GiB", "2gi", "2048Mi", "2147483648", "2,147,483,648"]),
        ("memory", "memory", 1_500_000_000, ["1.5G", "1,5 GB", "1500M", "1.5e9"]),
        ("gpu", "milligpus", 2000, ["2", "2.0", "2,00"]),
        ("priority", "priority", -10, ["-10", "-10.0", "\N{MINUS SIGN}10"]),
    ],
)
def test_a_value_may_be_spelled_in_many_ways(tmp_path, name, field, value, spellings):
    rows = read(tmp_path, column(name, *spellings)).rows
    assert [getattr(row, field) for row in rows] == [value] * len(spellings)


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-03-04T09:00:00", "2024-03-25 14:30:15"),
        ("2024-03-04T09:00:00Z", "2024-03-25T16:30:15+02:00"),
        ("2024/03/04 09:00", "2024/03/25 14:30:15"),
        ("3/4/2024 9:00 AM", "3/25/2024 2:30:15 PM"),
        ("04/03/2024 09:00", "25/03/2024 14:30:15"),
        ("04.03.24 09:00", "25.03.24 14:30:15"),
        ("4 Mar 2024 09:00", "March 25, 2024 2:30:15 pm"),
        ("Mon Mar 4 10:00:00 CET 2024", "2024-03-25 16:30:15 UTC+2"),
        ("1709542800", "1711377015"),
    ],
)
def test_dates_count_from_the_earliest(tmp_path, dates):
    trace = read(tmp_path, column("submit", *reversed(dates)))
    assert trace.zero == datetime(2024, 3, 4, 9, tzinfo=UTC)
    assert [row.submit for row in trace.rows] == [21 * 86400 + 5 * 3600 + 30 * 60 + 15, 0]


@pytest.mark.parametrize(("other", "seconds"), [("0,5", 1.5), ("2.000,5", 1.5), ("0.5", 1500)])
def test_the_other_numbers_tell_what_a_comma_means(tmp_path, other, seconds):
    assert read(tmp_path, column("duration", "1,500", other, separator=";")).rows[0].duration == seconds


@pytest.mark.parametrize(
    ("name", "cells", "place", "cause"),
    [
        ("name", ["a", ""], "3:1", "empty"),
        ("name", ["a", "b", "a"], "4:1", "is on line 2 too"),
        ("submit", ["0", "-5"], "3:2", "negative"),
        ("submit", ["soon"], "2:2", "expected seconds, or a date"),
        ("submit", ["#DIV/0!"], "2:2", "expected seconds, or a date"),
        ("submit", ["0", "2024-03-04"], "3:2", "line 2 has a number of seconds"),
        ("submit", ["2024-03-04 09:00Z", "2024-03-04 10:00"], "3:2", "no time zone"),
        ("submit", ["2024-03-04 09:00 IST"], "2:2", "time zone IST"),
        ("submit", ["03/04/2024", "05/04/2024"], "2:2", "its day or its month first"),
        ("submit", ["25/03/2024", "03/26/2024"], "3:2", "no month where the other dates"),
        ("submit", ["March 4"], "2:2", "lacks its year"),
        ("submit", ["45355.375", "45376"], "2:2", "a spreadsheet's dates"),
        ("duration", ["1", "NaN"], "3:3", "expected seconds"),
        ("duration", ["1:30"], "2:3", "hours or minutes"),
        ("duration", ["1,500"], "2:3", "could be 1.500 or 1500"),
        ("duration", ["1e300"], "2:3", "limit of 100 years"),
        ("duration", ["9" * 101], "2:3", "longer than 100"),
        ("pods", ["0"], "2:4", "from 1 to 100,000"),
        ("pods", ["1.5"], "2:4", "whole number"),
        ("cpu", ["-1"], "2:4", "from 0 to"),
        ("memory", ["512m"], "2:4", "write 512Mi"),
        ("memory", ["1e30"], "2:4", "limit of 8Ei"),
        ("gpu", ["1.5"], "2:4", "whole cards"),
        ("gpu", ["0.0001"], "2:4", "smallest share"),
        ("gpu_model", ["A100,H100"], "2:4", "split by '|'"),
        ("namespace", ["My Team"], "2:4", "lower-case"),
        ("time_limit", ["0"], "2:4", "above 0"),
        ("required_topology", ["rack=1"], "2:4", "keys of node labels"),
    ],
)
def test_a_bad_value_is_named_by_line_and_column(tmp_path, name, cells, place, cause):
    message = refusal(tmp_path, column(name, *cells))
    assert message.startswith(f"{place}: {name}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,submit,gpu\na,0,1", "1: the header lacks duration"),
        (f"{HEADER},gpus\na,0,1,1", "1:4: gpus: unknown column; did you mean 'gpu'?"),
        (f"{HEADER},gpu,GPU\na,0,1,1,2", "1:5: GPU: column 4 has the same name"),
    ],
)
def test_a_bad_header_is_refused(tmp_path, text, message):
    assert refusal(tmp_path, text) == message


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        (f"{HEADER},owner\na,0,1,ana", "'owner' is unknown", ""),
        (f"{HEADER},,gpu\na,0,1,x,1", "column 4 has no name", ""),
        (f"{HEADER}\na,0,1", "no job asks for any", ""),
        (f"{HEADER},memory\na,0,1,1Gi\nb,0,1,64\nc,0,1,32", "no unit is bytes", "3 (and 1 more)"),
        (f"{HEADER}\na,2024-03-04,1", "taken to be in UTC", ""),
        (f"{HEADER}\na,1709542800,1", "Unix times", ""),
        (f"{HEADER}\na,45355,1", "taken to be seconds", ""),
        (f"{HEADER}\na,20240325,1", "taken to be seconds", ""),
        (f"{HEADER}\na,0,1\nTotal,,1", "row of totals", "3"),
    ],
)
def test_what_is_assumed_or_passed_over_is_noted(tmp_path, text, words, place):
    assert noted(read(tmp_path, text), words) == place
