"""Reads a file in which the documents of kinds that berth never reads may be broken."""

import re
from collections.abc import Callable

from scheduler.config.documents import Document, DocumentError, Limits, read_documents

# A broken document cannot be parsed, so its kind is looked for in its text.
_BEFORE_DOCUMENT = re.compile(rb"^(?=---\s)", re.MULTILINE)
_KIND = re.compile(rb"""(?:^kind|"kind")[ \t]*:[ \t]*["']?(\w+)""", re.MULTILINE)
_ITEMS = re.compile(rb'(?:^items|"items")[ \t]*:', re.MULTILINE)


def read_skipping_broken(
    data: bytes, source: str, limits: Limits, is_read: Callable[[str], bool], faults: list[str]
) -> list[Document]:
    """Adds to `faults` a sentence for each document that it leaves out. Raises `DocumentError`."""
    try:
        return read_documents(data, source, limits)
    except DocumentError:
        if len(data) > limits.size:
            raise
        pieces, line, known = _BEFORE_DOCUMENT.split(data), 0, len(faults)
        for index, piece in enumerate(pieces):
            lines = piece.count(b"\n")
            if (kind := _unread_kind(piece, is_read)) and _fault(piece, source, limits):
                # Blank lines stand in for other text, so that every place keeps its line number.
                faults.append(ignored_note(kind, _fault(b"\n" * line + piece, source, limits)))
                pieces[index] = b"\n" * lines
            line += lines
        if len(faults) == known:
            raise
    return read_documents(b"".join(pieces), source, limits)


def ignored_note(kind: str, fault: object) -> str:
    return f"Passed over a broken {kind}, a kind that berth does not read: {fault}."


def _unread_kind(text: bytes, is_read: Callable[[str], bool]) -> str | None:
    """None unless the text surely holds nothing that is read. A list of no stated kind may hold anything."""
    kinds = [kind.decode() for kind in _KIND.findall(text)]
    untyped_list = _ITEMS.search(text) and not any(kind.endswith("List") for kind in kinds)
    return None if not kinds or untyped_list or any(map(is_read, kinds)) else kinds[0]


def _fault(text: bytes, source: str, limits: Limits) -> DocumentError | None:
    try:
        read_documents(text, source, limits)
    except DocumentError as error:
        return error
    return None
