"""Numbers as spreadsheets write them: `1,234.5`, `1.234,5`, `1 234,5`."""

import re
from collections.abc import Iterable
from functools import cached_property

from scheduler.config.errors import show

_SPACERS = " _'\u2019\u00a0\u202f"
_LEADING_NUMBER = re.compile(rf"([-+]?)([0-9][0-9.,{_SPACERS}]*[0-9])(.*)", re.DOTALL)
_SYNTAX = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{2,3}})*[{other}{_SPACERS}]\d{{3}})(?:[{mark}]\d+)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACERS) for mark, other in (".,", ",.")}


class DecimalMarks:
    """`1,500` alone has two readings. The other numbers of its file tell which, or else the separator."""

    def __init__(self, separator: str, cells: Iterable[str]) -> None:
        self._separator = separator
        self._cells = cells  # Looked at only if a number has two readings.

    def plain(self, text: str) -> str:
        """`text` with a decimal point, and no thousands separators, in the number that it starts with."""
        if text.isdigit():
            return text
        readings = _readings(text := text.replace("\N{MINUS SIGN}", "-"))
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), text)
        if len(self._marks) == 1:
            return readings[next(iter(self._marks))]
        if self._separator == "," and not self._marks:
            return readings["."]
        if "." in text and self._separator != ";" and not self._marks:
            return readings["."]
        first, second = sorted(readings.values())
        raise ValueError(
            f"{show(text)} could be {first} or {second}, and the other numbers do not tell which;"
            " write numbers without thousands separators, and with more or fewer than three decimals"
        )

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that some number in the file can only be read with."""
        every = map(_readings, {cell for cell in self._cells if not cell.isdigit()})
        return {mark for readings in every if len(readings) == 1 for mark in readings}


def plain_count(text: str) -> str:
    """As `DecimalMarks.plain`, for a file of whole numbers, where `3.600` and `3,600` are both 3600."""
    return min(_readings(text).values(), key=lambda reading: "." in reading, default=text)


def _readings(text: str) -> dict[str, str]:
    """By decimal mark."""
    if not (match := _LEADING_NUMBER.fullmatch(text)):
        return {}
    sign, number, unit = match.groups()
    has_exponent = unit[:1] in ("e", "E")
    return {
        mark: sign + number.translate(_TO_PLAIN[mark]) + unit
        for mark, syntax in _SYNTAX.items()
        if syntax.fullmatch(number) and (mark in number or not has_exponent)
    }
