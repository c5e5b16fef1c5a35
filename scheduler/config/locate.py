"""Finds the KubeSchedulerConfiguration in a file: on its own, in a ConfigMap, or among other manifests."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from scheduler.config.documents import Document, DocumentError, Limits, read_documents
from scheduler.config.errors import FieldPath, show, spell

KIND = "KubeSchedulerConfiguration"
LIMITS = Limits(size=2**20, depth=64, aliased=2**20)  # a ConfigMap holds 1 MiB

# A ConfigMap's other entries may be in any format, so they are told apart without being parsed.
_DECLARES_KIND = re.compile(rf"""\bkind["']?\s*:\s*["']?{KIND}\b""")


class Found(NamedTuple):
    document: Document
    passed_over: tuple[str, ...]
    """What else the file holds."""


def find_config(documents: Sequence[Document], source: str) -> Found:
    """Raises `DocumentError` if there is no config, or no telling which of several is meant."""
    if not documents:
        raise DocumentError(f"{source}: is empty; expected a {KIND}")
    # kube-scheduler reads the first document alone, so a config there wins over any other.
    if _kind(documents[0].value) in (KIND, None):
        return _first(documents)
    bare = [document for document in documents if _kind(document.value) == KIND]
    wrapped = {text: place for each in documents for text, place in _in_config_maps(each, each.value, ())}
    places = [*(document.place() for document in bare), *wrapped.values()]
    if len(places) > 1:
        raise DocumentError(f"{source}: holds {len(places)} configs; keep one of {', '.join(places)}")
    if not places:
        cause = f"expected {KIND}, or a ConfigMap that holds one, got {show(_kind(documents[0].value))}"
        raise DocumentError(f"{documents[0].place(('kind',))}: kind: {cause}")
    if bare:
        found = _first(bare)
    else:
        ((text, place),) = wrapped.items()
        found = find_config(read_documents(text.encode(errors="replace"), place, LIMITS), place)
    return Found(found.document, (*found.passed_over, *(["the other documents"] if documents[1:] else [])))


def _first(documents: Sequence[Document]) -> Found:
    first = documents[0]
    if first.repeats:
        raise DocumentError(first.repeats[0])
    return Found(first, ("documents after the first",) if documents[1:] else ())


def _kind(value: Any) -> Any:
    return (value.get("kind") or None) if isinstance(value, dict) else None


def _in_config_maps(document: Document, value: Any, path: FieldPath) -> Iterator[tuple[str, str]]:
    """The text and the place of each entry that is a config."""
    kind = _kind(value)
    if kind == "List" and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _in_config_maps(document, item, (*path, "items", index))
    elif kind == "ConfigMap" and isinstance(value.get("data"), dict):
        for key, text in value["data"].items():
            if isinstance(text, str) and _DECLARES_KIND.search(text):
                yield text, f"{document.place((*path, 'data', key))}: {spell(('data', key))}"
