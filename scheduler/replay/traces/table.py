"""Rows under a header, as spreadsheets save them. A place is `file:line:column`, counting whole columns."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from typing import TypeVar

from scheduler.config.durations import LONGEST_VALUE
from scheduler.config.errors import show
from scheduler.simulation.objects import InputError

T = TypeVar("T")
U = TypeVar("U")

HEADER_WITHIN = 100  # lines
_MAX_COLUMNS = 500
_LONGEST_HEADER = 10_000
_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=([^"])"?[,;\s]*', re.IGNORECASE)  # Excel's first line
_NOT_IN_KEY = re.compile(r"[\W_]")


def key_of(title: str) -> str:
    """`Time Limit`, `time-limit` and `time_limit` are one column."""
    return _NOT_IN_KEY.sub("", title).lower()


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    titles: list[str]

    @cached_property
    def keys(self) -> list[str]:
        return [key_of(title) for title in self.titles]


@dataclass
class Table:
    """Columns go by name. One that the file lacks is empty."""

    source: str
    header: Header
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Where each row starts."""
    notes: list[str] = field(default_factory=list)

    def __contains__(self, name: str) -> bool:
        return key_of(name) in self.header.keys

    def texts(self, name: str) -> list[str]:
        if name not in self:
            return [""] * len(self.rows)
        column = self._column(name)
        return [row[column].strip() for row in self.rows]

    def cells(self, *names: str) -> Iterator[str]:
        for name in names:
            yield from self.texts(name)

    def read(
        self, name: str, parse: Callable[[str], T], empty: U, longest: int = LONGEST_VALUE
    ) -> list[T | U]:
        """A column's values. `parse` sees each text once, and its ValueError gets the place."""
        texts = self.texts(name)
        values: dict[str, T | U] = dict.fromkeys([*texts, ""], empty)
        for text in filter(None, values):
            try:
                if len(text) > longest:
                    raise ValueError(f"{show(text)} is longer than {longest:,} characters")
                if "\n" in text:
                    raise ValueError(f"{show(text)} runs over several lines; is a quote out of place?")
                values[text] = parse(text)
            except ValueError as error:
                raise self.error(texts.index(text), name, str(error)) from None
        return [values[text] for text in texts]

    def require(self, name: str) -> None:
        """That no cell of the column is empty."""
        if "" in (texts := self.texts(name)):
            raise self.error(texts.index(""), name, "every job needs one, and this is empty")

    def require_unique(self, name: str, values: Sequence[str]) -> None:
        first_rows: dict[str, int] = {}
        for row, value in enumerate(values):
            if (first := first_rows.setdefault(value, row)) != row:
                raise self.error(row, name, f"{show(value)} is on line {self.lines[first]} too")

    def skip(self, why: str, unwanted: Sequence[bool]) -> None:
        """Takes rows out, with a note."""
        self.note_rows(why, unwanted)
        wanted = [not is_so for is_so in unwanted]
        self.rows, self.lines = list(compress(self.rows, wanted)), list(compress(self.lines, wanted))

    def note(self, text: str, lines: Sequence[int] | None = None) -> None:
        """About the whole file, or about these lines if there are any."""
        if lines is None:
            self.notes.append(f"{self.source}: {text}")
        elif lines:
            more = f" (and {len(lines) - 1:,} more)" if len(lines) > 1 else ""
            self.notes.append(f"{self.source}:{lines[0]}{more}: {text}")

    def note_rows(self, text: str, concerned: Sequence[bool]) -> None:
        self.note(text, list(compress(self.lines, concerned)))

    def error(self, row: int, name: str, cause: str) -> InputError:
        return self.error_at(self.lines[row], self._column(name), cause)

    def error_at(self, line: int, column: int, cause: str) -> InputError:
        title = self.header.titles[column] if column < len(self.header.titles) else ""
        label = f"{title if title.isprintable() else show(title)}: " if title else ""
        return InputError(f"{self.source}:{line}:{column + 1}: {label}{cause}")

    def header_error(self, cause: str) -> InputError:
        return InputError(f"{self.source}:{self.header.line}: {cause}")

    def _column(self, name: str) -> int:
        keys, key = self.header.keys, key_of(name)
        column = keys.index(key)
        if key in keys[column + 1 :]:
            again = keys.index(key, column + 1)
            raise self.error_at(self.header.line, again, f"column {column + 1} has the same name")
        return column


def find_header(lines: Sequence[str], names: Collection[str]) -> Header | None:
    """The line near the top, and the separator, that give the most of these names, and at least two."""
    known = {key_of(name) for name in names}
    hint = _SEPARATOR_HINT.fullmatch(lines[0])
    best, most = None, 1
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in hint[1] + _SEPARATORS if hint else _SEPARATORS:
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True))
            header = Header(number, separator, [cell.strip() for cell in cells])
            if (count := len(known.intersection(header.keys))) > most:
                best, most = header, count
    return best


def read_table(
    lines: Sequence[str], source: str, header: Header, needed: Collection[str], quoted: bool = True
) -> Table:
    """Without its empty rows. A row may stop short, once it is past the `needed` columns."""
    table = Table(source, header)
    width = max(column for column, key in enumerate(header.keys, 1) if key)
    if width > _MAX_COLUMNS or len(lines[header.line - 1].rstrip(_SEPARATORS)) > _LONGEST_HEADER:
        raise table.header_error(
            f"the header is past the limit of {_MAX_COLUMNS} columns or {_LONGEST_HEADER:,} characters"
        )
    above = enumerate(lines[: header.line - 1], 1)
    titles = [number for number, line in above if key_of(line) and not _SEPARATOR_HINT.fullmatch(line)]
    table.note("this is above the header, and was passed over", titles)

    least = max((header.keys.index(key_of(name)) + 1 for name in needed if name in table), default=1)
    short, comments = [], []
    for line, row in _records(lines, table, quoted):
        first = row[0].strip() if row else ""
        if not first and not "".join(row).strip():
            continue
        if first.startswith("#") and (len(row) < width or not "".join(row[1:]).strip()):
            comments.append(line)
            continue
        if first.lstrip("\ufeff") == header.titles[0] and list(map(key_of, row)) == header.keys:
            continue  # Files that were joined end to end.
        if len(row) < least:
            raise table.error_at(line, len(row), f"the row ends after {len(row)} of {width} columns")
        if len(row) < width:
            short.append(line)
            row += [""] * (width - len(row))
        elif len(row) > width and "".join(row[width:]).strip():
            cause = f"more values than the header's {width}; is there a {header.separator!r} inside one?"
            raise table.error_at(line, width, cause)
        table.rows.append(row)
        table.lines.append(line)
    table.note("this is a comment, and was passed over", comments)
    table.note("the row is shorter than the header, and its last columns were taken to be empty", short)
    return table


def _records(lines: Sequence[str], table: Table, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row under the header, with its first line. A stray quote would swallow the rows after it."""
    header = table.header
    reader = csv.reader(
        # One more line at the end, which only a quote that is never closed runs into.
        (f"{line}\n" for line in chain(lines[header.line :], [""])),
        delimiter=header.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    first, spanning = header.line + 1, []
    try:
        for row in reader:
            if (last := header.line + reader.line_num) > first:
                if last > len(lines):
                    raise table.error_at(first, len(row) - 1, "a quote is never closed")
                spanning.append(first)
            yield first, row
            first = last + 1
    except csv.Error as error:
        raise InputError(f"{table.source}:{first}: {error}; is a quote never closed?") from None
    table.note("a quoted value runs over several lines, which were read as one row", spanning)
