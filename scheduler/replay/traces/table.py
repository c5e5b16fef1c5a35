"""Rows under a header, as spreadsheets save them. A place is `file:line:column`, counting whole columns."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from scheduler.config.errors import show
from scheduler.replay.traces.values import LONGEST_VALUE
from scheduler.simulation.objects import InputError

T = TypeVar("T")
U = TypeVar("U")

MAX_ROWS = 1_000_000
_MAX_COLUMNS = 500
_HEADER_WITHIN = 100  # lines
_LONGEST_HEADER = 10_000
_SEPARATORS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's first line
_NOT_IN_KEY = re.compile(r"[\W_]")


def key_of(title: str) -> str:
    """`Time Limit`, `time-limit` and `time_limit` are one column."""
    return _NOT_IN_KEY.sub("", title).lower()


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    titles: list[str]

    @property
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
                values[text] = parse(text)
            except ValueError as error:
                raise self.error(texts.index(text), name, str(error)) from None
        return [values[text] for text in texts]

    def require(self, name: str) -> None:
        """That no cell of the column is empty."""
        if "" in (texts := self.texts(name)):
            raise self.error(texts.index(""), name, "every job needs one, and this is empty")

    def keep(self, wanted: Sequence[bool]) -> None:
        self.rows = [row for row, is_wanted in zip(self.rows, wanted, strict=True) if is_wanted]
        self.lines = [line for line, is_wanted in zip(self.lines, wanted, strict=True) if is_wanted]

    def note(self, text: str, lines: Sequence[int] | None = None) -> None:
        """About the whole file, or about these lines if there are any."""
        if lines is None:
            self.notes.append(f"{self.source}: {text}")
        elif lines:
            more = f" (and {len(lines) - 1:,} more)" if len(lines) > 1 else ""
            self.notes.append(f"{self.source}:{lines[0]}{more}: {text}")

    def note_rows(self, text: str, concerned: Sequence[bool]) -> None:
        self.note(text, [line for line, is_so in zip(self.lines, concerned, strict=True) if is_so])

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


def find_header(text: str, names: Collection[str]) -> Header | None:
    """The line near the top, and the separator, that give the most of these names, and at least two."""
    known = {key_of(name) for name in names}
    best, most, separators = None, 1, _SEPARATORS
    for number, line in enumerate(islice(_lines(text), _HEADER_WITHIN), 1):
        if number == 1 and (hint := _SEPARATOR_HINT.fullmatch(line)):
            separators = hint[1].strip('"') + _SEPARATORS
        if len(line) > _LONGEST_HEADER:
            continue
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = Header(number, separator, [cell.strip() for cell in cells])
            if (count := len(known.intersection(header.keys))) > most:
                best, most = header, count
    return best


def read_table(text: str, source: str, header: Header, needed: Collection[str], quoted: bool = True) -> Table:
    """Without its empty rows. A row may stop short, once it is past the `needed` columns."""
    table, lines = Table(source, header), _lines(text)
    if (width := len(header.titles)) > _MAX_COLUMNS:
        raise table.header_error(f"more than the limit of {_MAX_COLUMNS} columns")
    above = list(islice(lines, header.line))[:-1]
    titles = [n for n, line in enumerate(above, 1) if key_of(line) and not _SEPARATOR_HINT.fullmatch(line)]
    table.note("this is above the header, and was passed over", titles)

    named = max(column for column, key in enumerate(header.keys) if key) + 1
    least = max((header.keys.index(key_of(name)) + 1 for name in needed if name in table), default=1)
    short, comments = [], []
    for line, row in _records(lines, source, header, quoted):
        first = row[0].strip() if row else ""
        if not first and not "".join(row).strip():
            continue
        if first.startswith("#") and len(row) < least:
            comments.append(line)
            continue
        if first.lstrip("\ufeff") == header.titles[0] and list(map(key_of, row)) == header.keys:
            continue  # Files that were joined end to end.
        if len(row) < least:
            raise table.error_at(line, len(row), f"the row ends after {len(row)} of {named} columns")
        if len(row) < named:
            short.append(line)
            row += [""] * (width - len(row))
        elif len(row) > named and "".join(row[named:]).strip():
            cause = f"more values than the header's {named}; is there a {header.separator!r} inside one?"
            raise table.error_at(line, named, cause)
        if len(table.rows) == MAX_ROWS:
            raise too_many_rows(source, line)
        table.rows.append(row)
        table.lines.append(line)
    table.note("this is a comment, and was passed over", comments)
    table.note("the row is shorter than the header; its last columns were taken to be empty", short)
    return table


def too_many_rows(source: str, line: int) -> InputError:
    return InputError(f"{source}:{line}: more than the limit of {MAX_ROWS:,} rows; replay a shorter period")


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline=None)


def _records(
    lines: Iterator[str], source: str, header: Header, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        lines,
        delimiter=header.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    line = header.line + 1
    try:
        for row in reader:
            yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}:{line}: invalid CSV: {error}; is a quote left open?") from None
