"""Regular expressions, by RE2, which has Go's syntax and never backtracks.

A call cannot be interrupted, so it is charged for its worst case before it starts.
"""

import re
from typing import Any

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import MAX_STEPS, spend

STEPS, LENGTH_PER_STEP = 60, 1

_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pPx]\{\^?\w*\} | \\[pP]. | \\.    # quoted text, or an escape
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*\]?                     # a class
    | \{(\d{1,4})(?:,(\d{0,4}))?\}                              # a repetition
    | \(\?[a-zA-Z-]*\) | .""",
    re.DOTALL | re.VERBOSE,
)
_STEPS_PER_UNICODE_CLASS = 4000
_STEPS_PER_MATCH = 15


def _size(pattern: str) -> tuple[int, int]:
    """With its repetitions written out: the pattern's length, and its number of classes such as `\\pL`."""
    groups, last = [(0, 0)], (0, 0)
    for piece in _PIECE.finditer(pattern):
        if piece[0] == r"\C":  # RE2 has it, and Go does not.
            raise ValueError(r"invalid escape sequence: \C")
        if piece[0] == "(":
            groups.append((0, 0))
            continue
        if piece[1]:
            times = max(int(piece[1]), int(piece[2] or 0), 1)
            added = last[0] * (times - 1), last[1] * (times - 1)
            last = min(last[0] * times, MAX_STEPS), min(last[1] * times, MAX_STEPS)
        elif piece[0].startswith("(?") or piece[0] == r"\Q\E":  # A repetition reaches across these.
            continue
        elif piece[0] == ")" and len(groups) > 1:
            added = last = groups.pop()
        else:
            added = last = len(piece[0]), piece[0].lower().count("\\p")
        groups[-1] = groups[-1][0] + added[0], groups[-1][1] + added[1]
    return sum(length for length, _ in groups), sum(classes for _, classes in groups)


def _steps(text: str, pattern: str, passes: int) -> int:
    """RE2 compiles the pattern on each call, and takes quadratic time over the like of `a{0,1000}`."""
    length, classes = _size(pattern)
    repeated = max(0, length - len(pattern))
    compiling = 4 * len(pattern) + 12 * length + repeated**2 // 64 + _STEPS_PER_UNICODE_CLASS * classes
    return compiling + passes * len(text) * length // 32


def _compile(pattern: str) -> Any:
    import re2  # Most clusters have no selector with a pattern.

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise ValueError(f"invalid regular expression {pattern[:80]!r}") from None
    finally:
        re2.purge()  # Its cache of patterns may grow to a gibibyte.


def _first(text: str, pattern: str) -> str | None:
    spend(_steps(text, pattern, 1))
    match = _compile(pattern).search(text)
    return match[0] if match else None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    # Each match may take a pass over the rest of the text, though by a faster method than the first.
    spend(_steps(text, pattern, 1 + len(text) // 16))
    found: list[str] = []
    previous_end = -1
    for match in _compile(pattern).finditer(text):
        if len(found) == most:
            break
        spend(_STEPS_PER_MATCH)
        if match.end() != previous_end:  # Go leaves out an empty match right after another match.
            found.append(match[0])
        previous_end = match.end()
    return found


FUNCTIONS: Table = {
    "matches(string, string)": lambda text, pattern: _first(text, pattern) is not None,
    "string.matches(string)": lambda text, pattern: _first(text, pattern) is not None,
    "string.find(string)": lambda text, pattern: _first(text, pattern) or "",
    "string.findAll(string)": _find_all,
    "string.findAll(string, int)": _find_all,
}
