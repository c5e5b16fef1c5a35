"""Regular expressions, by RE2, which has Go's syntax and never backtracks.

RE2 comes inside cel-expr-python, so it is called through two fixed CEL programs. A call cannot be
interrupted, so it is charged for its worst case before it starts.
"""

import re
from functools import cache
from itertools import count, islice
from typing import Any

from scheduler.plugins.devices.cel.library.table import Table
from scheduler.plugins.devices.cel.meter import MAX_STEPS, spend

STEPS, LENGTH_PER_STEP = 120, 1

# The library cuts a string at a NUL character on its way in or out, so `nul` stands in for that.
_TEXT = r"text.replace(nul, '\x00')"
_MATCHES = f"{_TEXT}.matches(pattern)"
_MARK_MATCHES = rf"regex.replace({_TEXT}, pattern, mark + '\\0' + mark).replace('\x00', nul).split(mark)"
_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pPx]\{\^?\w*\} | \\[pP]. | \\.    # quoted text, or an escape
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*\]?                     # a class
    | \{(\d{1,4})(?:,(\d{0,4}))?\}                              # a repetition
    | \(\?[a-zA-Z-]*\) | .""",
    re.DOTALL | re.VERBOSE,
)
_STEPS_PER_UNICODE_CLASS = 4000


@cache
def _program(source: str) -> Any:
    # It takes 18 MB, which a cluster whose selectors have no patterns need not spend.
    from cel_expr_python import cel

    variables = dict.fromkeys(("text", "pattern", "mark", "nul"), cel.Type.STRING)
    config = cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}, {name: strings}]")
    return cel.NewEnv(config=config, variables=variables).compile(source)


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


def _run(source: str, text: str, pattern: str, passes: int) -> Any:
    spend(_steps(text, pattern, passes))
    used = set(text)
    mark, nul = islice((each for each in map(chr, count(0xE000)) if each not in used), 2)
    data = {
        "text": text.replace("\0", nul),
        "pattern": pattern.replace("\0", r"\x00"),
        "mark": mark,
        "nul": nul,
    }
    result = _program(source).eval(data=data)
    if result.type().name() == "ERROR":
        raise ValueError(result.plain_value().removeprefix("INVALID_ARGUMENT: "))
    value = result.plain_value()
    return [each.replace(nul, "\0") for each in value[1::2]] if isinstance(value, list) else value


def _matches(text: str, pattern: str) -> bool:
    return bool(_run(_MATCHES, text, pattern, 1))


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    # Each match may take a pass over the rest of the text, though by a faster method than the first.
    found: list[str] = _run(_MARK_MATCHES, text, pattern, 1 + len(text) // 16)
    return found if most < 0 else found[:most]


FUNCTIONS: Table = {
    "matches(string, string)": _matches,
    "string.matches(string)": _matches,
    "string.find(string)": lambda text, pattern: next(iter(_find_all(text, pattern)), ""),
    "string.findAll(string)": _find_all,
    "string.findAll(string, int)": _find_all,
}
