"""Short ways to read a list of jobs."""

from pathlib import Path

import pytest

from scheduler.replay.traces.reading import read_trace
from scheduler.simulation.objects import InputError

SAMPLES = Path(__file__).parent
GIB = 2**30


def read(folder, content, name="trace"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(folder / name)


def refusal(folder, content, name="trace"):
    """The message, from the line number on."""
    with pytest.raises(InputError) as raised:
        read(folder, content, name)
    assert str(raised.value).startswith(f"{folder / name}:")
    return str(raised.value).removeprefix(f"{folder / name}:").strip()


def noted(trace, words):
    """The place of the one note with these words, without the file."""
    (note,) = (each for each in trace.notes if words in each)
    return note.partition(": ")[0].partition(":")[2]
