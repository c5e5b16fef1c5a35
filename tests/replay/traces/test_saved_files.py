"""Files as editors and spreadsheets save them, and files that are no trace."""

import csv
import gzip
import io
import random
import re

import pytest

from scheduler.replay.traces import reading
from scheduler.simulation.objects import InputError
from tests.replay.traces.support import SAMPLES, noted, read, refusal

SEPARATORS = {"version-1.csv": ",", "dates.csv": ",", "sacct.txt": "|"}
EVERY_SAMPLE = [*SEPARATORS, "log.swf"]
HEADER = "name,submit,duration"

TEXTS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no last newline": str.rstrip,
    "a title": lambda text: "Jobs of March, by name\n\n" + text,
}


def saved(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


TABLES = {
    "commas": saved,
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "Excel's hint": lambda rows: "sep=~\n" + saved(rows, delimiter="~"),
    "all quoted": lambda rows: saved(rows, delimiter="|", quoting=csv.QUOTE_ALL),
    "padded": lambda rows: saved([f" {cell} " for cell in row] for row in rows),
    "capitals": lambda rows: saved([[title.upper().replace("_", " ") for title in rows[0]], *rows[1:]]),
    "another order": lambda rows: saved(row[::-1] for row in rows),
    "empty cells around": lambda rows: saved(["", *row, "", ""] for row in [[], *rows, []]),
    "an index": lambda rows: saved([number or "", *row] for number, row in enumerate(rows)),
    "joined": lambda rows: saved([*rows[:2], rows[0], *rows[2:]]),
    "a comment": lambda rows: saved([*rows[:2], ["# later"], *rows[2:]]),
}


def assert_same(found, sample):
    clean = reading.read_trace(SAMPLES / sample)
    assert (found.rows, found.zero) == (clean.rows, clean.zero)


@pytest.mark.parametrize("sample", EVERY_SAMPLE)
@pytest.mark.parametrize("way", TEXTS)
def test_an_editor_changes_nothing(tmp_path, sample, way):
    assert_same(read(tmp_path, TEXTS[way]((SAMPLES / sample).read_text())), sample)


@pytest.mark.parametrize("sample", SEPARATORS)
@pytest.mark.parametrize("way", TABLES)
def test_a_spreadsheet_changes_nothing(tmp_path, sample, way):
    rows = list(csv.reader((SAMPLES / sample).read_text().splitlines(), delimiter=SEPARATORS[sample]))
    assert_same(read(tmp_path, TABLES[way](rows)), sample)


def test_a_file_may_be_compressed(tmp_path):
    packed = gzip.compress((SAMPLES / "log.swf").read_bytes())
    assert_same(read(tmp_path, packed, "log.swf.gz"), "log.swf")
    assert "ended before" in refusal(tmp_path, packed[:-20], "log.swf.gz")


def test_lines_that_are_passed_over_are_noted_and_still_counted(tmp_path):
    text = f"March\n\n{HEADER},gpu\n# a comment\n\na,0,1\n"
    trace = read(tmp_path, text)
    assert [noted(trace, words) for words in ("above the header", "a comment", "shorter")] == ["1", "4", "6"]
    assert refusal(tmp_path, text + "b,0,1,many").startswith("7:4: gpu: ")


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (" \n", "the trace is empty"),
        (HEADER, "there are no jobs"),
        ("a,0,1\nb,5,1", "1: expected a CSV header"),
        ("JobID  Submit\n----- ------", "1: this is sacct's table for the screen"),
        (f"{HEADER}\na,0", "2:3: duration: the row ends after 2 of 3"),
        (f"{HEADER}\na,0,1,5", "2:4: more values than the header's 3"),
        (f'{HEADER}\na,"0,1\nb,0,1', "2:2: submit: a quote is never closed"),
        (f'{HEADER}\n"a,0,1\nb",0,1', "2:1: name: 'a,0,1\\nb' runs over several lines"),
        (f"{HEADER}\nZo\xeb,0,1".encode("latin-1"), "2:3: not valid UTF-8"),
        (HEADER + ",x" * 500, "1: the header is past the limit"),
        (f"{HEADER},pods\n" + "".join(f"{n},0,1,100000\n" for n in range(101)), "10,100,000 pods are more"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, start):
    assert refusal(tmp_path, content).startswith(start)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_BYTES", "larger than"), ("MAX_LINES", "longer than")])
def test_a_file_past_a_limit_is_refused_unread(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(reading, limit, 10)
    assert refusal(tmp_path, gzip.compress(b"junk\n" * 11), "trace.gz").startswith(cause)


ODD_VALUES = [
    "", "0", "-1", "-0", "1.5", ".", "..", "1e999", "1e-999", "9" * 30, "nan", "\0", '"', "|", ";", "=",
    "\u00b2", "1..2h", "1:2:3:4", "99:99:99", "0001-01-01T00:00+14:00", "9999-12-31", "2024-02-30",
    "2024-03-25 09:00+99", "2024-03-25", "Unknown", "2K", "1.2.3G", "cpu=", "node=0", "node=1e9", "mem=1P",
    "31/12/99 25:61",
]  # fmt: skip


@pytest.mark.parametrize("sample", EVERY_SAMPLE)
def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path, sample, cases=200):
    draw, refused = random.Random(sample), 0
    for _ in range(cases):
        parts = re.split(r"( {2,}|[,|\n])", (SAMPLES / sample).read_text())
        for _ in range(draw.randint(1, 3)):
            parts[draw.randrange(0, len(parts), 2)] = draw.choice(ODD_VALUES)
        try:
            rows = read(tmp_path, "".join(parts)).rows
        except InputError as error:
            assert str(error).startswith(str(tmp_path))
            refused += 1
            continue
        assert len({row.name for row in rows}) == len(rows)
        for row in rows:
            assert min(row.submit, row.duration or 0, row.pods - 1, row.millicpus, row.memory) >= 0
    assert 0 < refused < cases
