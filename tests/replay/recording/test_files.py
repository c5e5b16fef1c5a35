"""Recordings that are cut, damaged, saved again or old."""

import gzip
import json
import random
from pathlib import Path

import pytest

from scheduler.replay.recording import reading
from scheduler.simulation.objects import InputError
from tests.harness.objects import node, pod
from tests.replay.recording.support import Script, noted, replayed
from tests.replay.support import job, places, runs
from tests.simulation.running import command

VERSION_1 = Path(__file__).with_name("version-1.jsonl")


@pytest.fixture
def script(tmp_path):
    script = Script(tmp_path, node("n"))
    script.run(pod("p", labels={"city": "Köln"}), "n", 1, 2, 12)
    return script


def test_a_recording_of_version_1_still_replays():
    """`berth record` wrote this file in test_fidelity.py. Never change it."""
    history = json.loads(command("replay", VERSION_1, "-o", "json").stdout)
    assert runs(history) == {
        "solo": [(0.651, 2.339)],
        "anywhere": [(0.672, None)],
        "gang": [(2.339, None)],
        "quitter": [],
        "late": [(4.114, None)],
    }
    assert places(history, "gang") == ["large", "large", "small"]
    assert job(history, "quitter")["withdrawn"] == 2.49


def test_a_file_that_is_cut_anywhere_loses_only_its_last_line(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "cut.jsonl"
    for size in random.Random(1).sample(range(whole.index(b'{"type":"listed"'), len(whole)), 8):
        kept = whole[:size]
        path.write_bytes(kept[: kept.rindex(b"\n") + 1])
        expected = replayed(path)
        path.write_bytes(kept)
        history = replayed(path)
        assert history["jobs"] == expected["jobs"]
        assert noted(history, f"line {len(kept.splitlines())} ", "cut short")


def test_a_file_may_be_cut_within_a_character(script):
    data = script.save().read_bytes().replace(rb"\u00f6", "ö".encode())
    script.path.write_bytes(data[: data.rindex("ö".encode()) + 1])
    history = replayed(script.path)
    assert runs(history) == {"p": [(1, None)]}
    assert noted(history, "line 6 ", "cut short")


def test_a_first_state_that_is_not_whole_is_noted(script):
    script.lines = script.lines[:1]
    assert noted(script.replayed(), "before the cluster's first state is complete")


def put(manifest, **fields):
    named = manifest | {"metadata": {"uid": "u"} | manifest["metadata"]}
    return json.dumps({"type": "put", "time": 3, "object": named} | fields).encode()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"type":"put","ti', "malformed"),
        (b"\0\0\0\xff", ""),
        (b"[]", "Expected `object`"),
        (b'{"type":"put","time":1,"object":' + b'{"a":' * 9000, ""),
        (b'{"type":"shout","time":1}', "shout"),
        (put(pod("q"), time=-1), "$.time"),
        (put(pod("q", requests={"cpu": "much"})), "requests.cpu"),
        (put(pod("q", metadata={"uid": ""})), "metadata.uid"),
        (put(pod("q") | {"kind": "Pdo"}), "its kind"),
        (put(node("m") | {"spec": []}), "spec"),
    ],
    ids=range(10),
)
def test_a_damaged_line_is_named_and_passed_over(script, line, cause):
    lines = script.save().read_bytes().splitlines()
    script.path.write_bytes(b"\n".join([*lines[:4], line, *lines[4:]]))
    history = replayed(script.path)
    assert runs(history) == {"p": [(1, 11)]}
    assert noted(history, "line 5 ", "damaged", cause)


def test_many_damaged_lines_make_few_notes(script):
    script.path.write_text(script.save().read_text() + "?\n" * 100)
    notes = replayed(script.path)["notes"]
    assert len(notes) == 4
    assert notes[-1].endswith("28, 29 and 77 others.")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("week.jsonl.gz", lambda text: gzip.compress(text.encode())),
        ("WEEK.JSONL", lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("week.jsonl", lambda text: text.encode("utf-16")),
    ],
)
def test_a_file_that_was_saved_again_gives_the_same(script, tmp_path, name, save):
    (tmp_path / name).write_bytes(save(script.save().read_text()))
    assert replayed(tmp_path / name) == replayed(script.path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "", ":1: expected the first line of a file from `berth record`"),
        (lambda text: text.partition("\n")[2], ":1: expected the first line"),
        (lambda text: text.replace('Recording": 1', 'Recording": 2'), "has version 2, and this berth reads"),
        (lambda text: text.replace('"start"', '"begin"'), ":1: Object missing required field `start`"),
        (lambda text: text + text, ":7: another recording begins here"),
        (lambda text: text + "x" * 2**24, ":7: longer than the limit of 16 MiB"),
    ],
)
def test_what_is_no_single_recording_is_refused(script, spoil, cause):
    script.path.write_text(spoil(script.save().read_text()))
    assert cause in command("replay", script.path, status=2).stderr


def test_a_file_past_the_limit_is_refused_unread(script):
    with script.save().open("r+b") as file:
        file.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 2 GiB"):
        replayed(script.path)


def test_kinds_that_were_not_recorded_are_noted(script):
    script.header["kinds"] = [each for each in script.header["kinds"] if "Budget" not in each]
    assert noted(script.replayed(), "not recorded: policy/v1 PodDisruptionBudget.")
