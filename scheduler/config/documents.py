"""Reads YAML or JSON into plain data, within limits, and finds the place of a field in the text.

Scalars are typed as Kubernetes types them: keys and dates stay strings, `1e3` is a number, `12:30` is not.
Places are not kept, as a cluster dump has millions. `Document.place` parses again to find one.
"""

import json
import mmap
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import yaml

from scheduler.config.errors import FieldPath, show
from scheduler.config.plain_json import Compact, read_plain

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in (
        (None, ("", "~", "null")),
        (True, ("true", "yes", "on")),
        (False, ("false", "no", "off")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|[1-9][0-9]*|(?P<octal>0[0-7]*))")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 100
_BLANK = re.compile(r"\s*")
_WORTH_MAPPING = 2**24  # bytes
_SURELY_JSON = 2**16  # characters of valid JSON, after which a fault is not taken for YAML

_Spellings = dict[tuple[int, str | int], str]
_Parsed = tuple[Any, list[str]]  # A document's value, and its repeated keys.


@dataclass(frozen=True)
class Limits:
    size: int
    """Bytes in the file."""
    depth: int
    """Mappings and lists inside one another. The reader recurses, so keep this under 200."""
    aliased: int
    """Characters that the file would gain if every alias were written out."""


class DocumentError(Exception):
    """A file that cannot be read. Its text is `file:line:column: cause`, or `file: cause`."""


@dataclass(frozen=True)
class Document:
    """One document of a file. An alias shares its anchor's object, so copy `value` before changing it."""

    value: Any
    source: str
    _text: str | bytes | mmap.mmap = field(repr=False)
    _index: int
    _spellings: _Spellings = field(repr=False, default_factory=dict)
    repeats: Sequence[str] = ()
    """`place: duplicate key 'name'` for each key that a mapping has again. Its last value counts."""

    @property
    def is_plain_json(self) -> bool:
        """If so, its values share no parts, and no string holds half of a surrogate pair."""
        return not isinstance(self._text, str)

    def spelling(self, parent: Any, key: str | int) -> str:
        """The number or boolean `parent[key]` as it was written, such as `1.10` or `yes`."""
        return self._spellings.get((id(parent), key)) or str(parent[key]).lower()

    def place(self, path: FieldPath = ()) -> str:
        """`file:line:column` of a field, or of its closest ancestor that is written out."""
        events = yaml.parse(self._text[:], _LOADER)
        try:
            next(islice((e for e in events if isinstance(e, yaml.DocumentStartEvent)), self._index, None))
            return _place(self.source, _find(events, path))
        except (yaml.YAMLError, StopIteration):  # JSON that is not YAML, such as several values in a row
            return self.source


def read_file(path: Path, limits: Limits) -> list[Document]:
    return read_documents(read_bytes(path, limits), str(path), limits)


def read_large_json(path: Path, limits: Limits, compact: Compact) -> Document | None:
    """Without a copy of its text. None for any other file, and for any fault: `read_file` explains those."""
    try:
        if not _WORTH_MAPPING <= path.stat().st_size <= limits.size:
            return None
        with path.open("rb") as file:
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    value = read_plain(text, limits.depth, compact)
    return Document(value, str(path), text, 0) if value else None


def read_bytes(path: Path, limits: Limits) -> bytes:
    """Reads no more than is needed to tell that the file is too large."""
    try:
        if path.stat().st_size > limits.size:
            raise DocumentError(f"{path}: {_too_large(limits)}")
        with path.open("rb") as file:
            return file.read(limits.size + 1)
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None


def read_documents(data: bytes, source: str, limits: Limits) -> list[Document]:
    """The documents in `data`, without the empty ones."""
    if len(data) > limits.size:
        raise DocumentError(f"{source}: {_too_large(limits)}")
    if plain := read_plain(data, limits.depth):
        return [Document(plain, source, data, 0)]
    text = decode(data, source)
    spellings: _Spellings = {}
    try:
        values = _read_json(text, source, limits.depth)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and _is_broken_json(error):
            raise DocumentError(f"{source}:{error.lineno}:{error.colno}: invalid JSON: {error.msg}") from None
        values = _read_yaml(text, source, limits, spellings)  # which also says where short JSON is wrong
    return [
        Document(value, source, text, index, spellings, repeats)
        for index, (value, repeats) in enumerate(values)
        if value is not None
    ]


def _is_broken_json(error: json.JSONDecodeError) -> bool:
    """Spares a dump that was cut short its slow second reading as YAML."""
    return error.pos > _SURELY_JSON and not error.doc.startswith(("---", "...", "#"), error.pos)


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        raise DocumentError(f"{_place_after(source, before)}: not valid {error.encoding.upper()}") from None


def _read_json(text: str, source: str, depth: int) -> list[_Parsed]:
    """One value, or several objects in a row. Many times faster than the YAML parser."""
    repeats: list[list[str]] = []

    def to_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeats[-1] += [f"{source}: duplicate key {show(key)}" for key in mapping if counts[key] > 1]
        return mapping

    def after_blanks(position: int) -> int:
        return blanks.end() if (blanks := _BLANK.match(text, position)) else position

    decoder = json.JSONDecoder(object_pairs_hook=to_mapping, parse_constant=str)
    values, position = list[Any](), after_blanks(0)
    while position < len(text):
        if values and not (isinstance(values[0], dict) and text[position] == "{"):
            raise json.JSONDecodeError("Extra data", text, position)
        repeats.append([])
        value, end = decoder.raw_decode(text, position)
        values.append(value)
        position = after_blanks(end)
    level = [value for value in values if isinstance(value, dict | list)]
    for _ in range(depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise ValueError("too deep")
    return list(zip(values, repeats, strict=True))


def _read_yaml(text: str, source: str, limits: Limits, spellings: _Spellings) -> list[_Parsed]:
    try:
        return list(_Builder(text, source, limits, spellings).documents())
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first
            raise DocumentError(f"{_place(source, error.problem_mark)}: {_too_deep(limits)}") from None
        cause = f"invalid YAML: {error.problem}"
        if error.context and error.context_mark:
            cause += f" ({error.context} on line {error.context_mark.line + 1})"
        if error.problem_mark:
            cause += _invisible_cause(text, error.problem_mark.index)
        raise DocumentError(f"{_place(source, error.problem_mark)}: {cause}") from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        place = _place_after(source, text.partition(character)[0])
        raise DocumentError(f"{place}: the character {character!r} is not allowed") from None


@dataclass(frozen=True)
class _Anchor:
    value: Any
    size: int
    height: int


class _Builder:
    """Builds values straight from the parser's events, so that a limit stops it before the work is done."""

    def __init__(self, text: str, source: str, limits: Limits, spellings: _Spellings) -> None:
        self._spellings = spellings
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._source = source
        self._limits = limits
        self._anchors: dict[str, _Anchor] = {}
        self._dropped: list[Any] = []  # kept alive, as spellings go by the id of a mapping
        self._repeats: list[str] = []
        self._aliased = 0
        self._deepest = 0  # within the anchored value that is being built
        self._end = 0  # where the last value ended

    def documents(self) -> Iterator[_Parsed]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                self._repeats = []
                yield self._value(next(self._events), 0), self._repeats

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._node(event, depth)
        aliased, deepest, self._deepest = self._aliased, self._deepest, depth
        value = self._node(event, depth)
        size = self._end - event.start_mark.index + self._aliased - aliased
        self._anchors[event.anchor] = _Anchor(value, size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            self._fail(event, f"the alias {show(event.anchor)} has no complete anchor before it")
        self._aliased += anchor.size
        if self._aliased > self._limits.aliased:
            self._fail(event, f"aliases expand past the limit of {self._limits.aliased:,} characters")
        self._reach(event, depth + anchor.height)
        return anchor.value

    def _node(self, event: Any, depth: int) -> Any:
        if event.tag is not None and event.tag != "!" and not event.tag.startswith(_TAG):
            self._fail(event, f"unknown tag {show(event.tag)}; put a value that starts with ! in quotes")
        self._end = event.end_mark.index
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event)
        self._reach(event, depth + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1)
        items: list[Any] = []
        for item in self._children():
            items.append(self._value(item, depth + 1))
            self._note_spelling(items, len(items) - 1, item)
        return items

    def _note_spelling(self, parent: Any, key: str | int, event: Any) -> None:
        value = parent[key]
        typed = isinstance(value, int | float) and isinstance(event, yaml.ScalarEvent)
        if typed and event.value != str(value).lower():
            self._spellings[id(parent), key] = event.value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        bases: list[dict[str, Any]] = []
        for event in self._children():
            key = self._value(event, depth)
            if isinstance(key, dict | list):
                self._fail(event, f"a key must be a string, not {show(key)}")
            key = event.value if isinstance(event, yaml.ScalarEvent) else str(key)
            if key in own:
                self._repeats.append(f"{_place(self._source, event.start_mark)}: duplicate key {show(key)}")
                self._dropped.append(own[key])
                self._spellings.pop((id(own), key), None)
            value = self._value(written := next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        self._fail(event, f"<< merges mappings, not {show(base)}")
                    bases.append(base)
            else:
                own[sys.intern(key)] = value
                self._note_spelling(own, key, written)
        for base in bases:
            for name in base:
                spelling = self._spellings.get((id(base), name))
                if name not in own and spelling:
                    self._spellings[id(own), name] = spelling
                own.setdefault(name, base[name])
        self._dropped += bases
        return own

    def _children(self) -> Iterator[Any]:
        for event in self._events:
            self._end = event.end_mark.index
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _reach(self, event: Any, depth: int) -> None:
        if depth > self._limits.depth:
            self._fail(event, _too_deep(self._limits))
        self._deepest = max(self._deepest, depth)

    def _fail(self, event: Any, cause: str) -> NoReturn:
        raise DocumentError(f"{_place(self._source, event.start_mark)}: {cause}")


def _scalar(event: yaml.ScalarEvent) -> str | float | bool | None:
    text: str = event.value
    if event.tag is None:
        if event.style:
            return text
    elif event.tag.removeprefix(_TAG) not in ("int", "float", "bool", "null"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and len(text) <= _LONGEST_NUMBER:
        digits = text.replace("_", "")
        if match := _INTEGER.fullmatch(digits):
            return int(digits, 8 if match["octal"] else 0)
        if _FLOAT.fullmatch(digits):
            return float(digits)
    return text


def _find(events: Iterator[Any], path: FieldPath) -> Any:
    """The mark of the last key or list item on `path` that the next value has."""
    event = next(events)
    mark = event.start_mark
    for step in path:
        if not isinstance(event, yaml.CollectionStartEvent):
            break
        keyed = isinstance(event, yaml.MappingStartEvent)
        for index, child in enumerate(events):
            if isinstance(child, yaml.CollectionEndEvent):
                return mark
            event = next(events) if keyed else child
            if step == (getattr(child, "value", None) if keyed else index):
                mark = child.start_mark
                break
            _skip(event, events)
    return mark


def _skip(event: Any, events: Iterator[Any]) -> None:
    depth = int(isinstance(event, yaml.CollectionStartEvent))
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)


def _invisible_cause(text: str, index: int) -> str:
    if text.startswith("\t", index):
        return "; indent with spaces, not tabs"
    if text.startswith("```", index):
        return "; remove the Markdown code fence"
    if "\u00a0" in text[max(0, index - 200) : index + 200]:
        return "; there is a no-break space (U+00A0) nearby"
    return ""


def _too_large(limits: Limits) -> str:
    return f"larger than the limit of {limits.size:,} bytes"


def _too_deep(limits: Limits) -> str:
    return f"nested deeper than the limit of {limits.depth} levels"


def _place(source: str, mark: Any) -> str:
    return f"{source}:{mark.line + 1}:{mark.column + 1}"


def _place_after(source: str, before: str) -> str:
    lines = before.split("\n")
    return f"{source}:{len(lines)}:{len(lines[-1]) + 1}"
