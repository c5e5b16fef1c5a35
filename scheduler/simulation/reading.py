"""From files, folders and standard input to objects."""

import dataclasses
import functools
import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scheduler.config.documents import Document, DocumentError, Limits, read_bytes
from scheduler.config.errors import FieldError, nearest, show
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.model.resource import Resource
from scheduler.simulation import kinds
from scheduler.simulation.broken_documents import ignored_note, read_skipping_broken
from scheduler.simulation.objects import Entry, InputError, Manifest, Objects, Origin, dig
from scheduler.simulation.schemas import conform

LIMITS = Limits(size=2**30, depth=100, aliased=2**26)
STANDARD_INPUT = Path("-")
VERSION_KEY = "kubernetesVersion"
"""Beside the `items` of a snapshot. The first release wrote none."""

SUFFIXES = (".yaml", ".yml", ".json")
_OBJECT_KEYS = ("kind", "metadata", "spec", "items")
_MISSPELT = 0.88  # A letter or two off. PersistentVolume and PersistentVolumeClaim are less alike.
_INSTALL_HOOKS = {"pre-install", "post-install"}
_MAX_SIMILAR_NOTES = 5


def read(
    paths: Sequence[Path],
    wanted: Iterable[Resource[Any]],
    namespace: str = "default",
    kubernetes_version: KubernetesVersion | None = None,
) -> Objects:
    """The objects of the wanted kinds. Raises `InputError`.

    Those that name no namespace get this one. A version that is given overrides that of a snapshot.
    """
    objects, saved = Objects(), set[KubernetesVersion]()
    wanted = list(wanted)
    is_read = functools.partial(_is_read, tuple(kind.kind for kind in wanted))
    try:
        found = [
            entry for path in dict.fromkeys(paths) for entry in _entries(path, is_read, objects.notes, saved)
        ]
    except DocumentError as error:
        raise InputError(str(error)) from None
    if not found:
        raise InputError("\n".join(["the input holds no objects", *objects.notes]))
    objects.kubernetes_version = kubernetes_version or _newest(saved, objects.notes)
    objects.notes += filter(None, [objects.kubernetes_version.caveat])
    versions: dict[tuple[str, ...], list[Entry]] = {}  # One object may be written in several API versions.
    unnamed = []
    for kind, entry in _select(found, wanted, namespace, objects.notes):
        if entry.metadata.get("name"):
            versions.setdefault((kind.group, kind.kind, entry.namespace, entry.name), []).append(entry)
        else:
            unnamed.append((kind, entry))
    for each in versions.values():
        objects.put(_reconcile(each))
    serials: Counter[tuple[str, str, str]] = Counter()
    for kind, entry in sorted(unnamed, key=lambda pair: _canonical(pair[1].manifest)):
        prefix = entry.metadata["generateName"]
        series = kind.kind, entry.namespace, prefix
        while objects.get(kind, name := f"{prefix}{serials[series]}", entry.namespace):
            serials[series] += 1
        entry.metadata["name"] = name
        objects.put(entry)
    return objects


def _newest(saved: set[KubernetesVersion], notes: list[str]) -> KubernetesVersion:
    if len(saved) > 1:
        notes.append(
            f"The snapshots are of Kubernetes {' and '.join(map(str, sorted(saved)))}; the newest counts."
        )
    return max(saved, default=DEFAULT_VERSION)


def _saved_version(document: Document) -> Iterator[KubernetesVersion]:
    snapshot = document.value
    if not isinstance(snapshot, dict) or "items" not in snapshot or snapshot.get(VERSION_KEY) is None:
        return
    written = snapshot[VERSION_KEY]
    try:
        yield KubernetesVersion.parse(
            written if isinstance(written, str) else document.spelling(snapshot, VERSION_KEY)
        )
    except ValueError as error:
        raise Origin(document).error(str(error), (VERSION_KEY,)) from None


def _entries(
    path: Path, is_read: Callable[[str], bool], notes: list[str], saved: set[KubernetesVersion]
) -> Iterator[Entry]:
    """Adds to `notes`, and to the versions that snapshots have `saved`."""
    faults: list[str] = []
    documents = [
        document
        for source, data in _contents(path)
        for document in read_skipping_broken(data, source, LIMITS, is_read, faults)
    ]
    # Such as a chart's values beside its output, or what Helm prints when it pulls a chart.
    strangers = [document for document in documents if not _holds_objects(document)]
    if strangers and len(strangers) == len(documents):
        raise Origin(strangers[0]).error("expected a Kubernetes object, with apiVersion and kind")
    for document in filter(_holds_objects, documents):
        saved.update(_saved_version(document))
        yield from _flatten(document.value, Origin(document), {}, is_read, faults)
    notes += _first_few(strangers, lambda each: f"Passed over {each.place()}: it is not a Kubernetes object.")
    notes += _first_few(faults, str)
    repeats = [repeat for document in documents for repeat in document.repeats]
    notes += _first_few(repeats, lambda each: f"{each}; its last value counts, as in kubectl.")


def _contents(path: Path) -> Iterator[tuple[str, bytes]]:
    if path == STANDARD_INPUT:
        yield "<stdin>", sys.stdin.buffer.read(LIMITS.size + 1)
        return
    files = [path]
    if path.is_dir():
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES and file.is_file()
            if not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if not files:
            raise InputError(f"{path}: holds no {', '.join(SUFFIXES)} files")
    for file in files:
        yield str(file), read_bytes(file, LIMITS)


def _first_few(items: Sequence[Any], describe: Callable[[Any], str]) -> list[str]:
    notes = [describe(item) for item in items[:_MAX_SIMILAR_NOTES]]
    if more := len(items) - len(notes):
        notes[-1] += f" There are {more:,} more like it."
    return notes


def _holds_objects(document: Document) -> bool:
    values = document.value if isinstance(document.value, list) else [document.value]
    return any(isinstance(value, dict) and key in value for value in values for key in _OBJECT_KEYS)


def _flatten(
    value: Any, origin: Origin, implied: Manifest, is_read: Callable[[str], bool], faults: list[str]
) -> Iterator[Entry]:
    """`implied` is the type of a list's items, which the API server leaves out of them."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if item is not None:
                yield from _flatten(
                    item, Origin(origin.document, (*origin.path, index)), implied, is_read, faults
                )
        return
    if not isinstance(value, dict):
        raise origin.error(f"expected a Kubernetes object, got {show(value)}")
    for key, default in implied.items():
        value.setdefault(key, default)
    kind = value.get("kind", "List" if "items" in value else None)
    try:
        if isinstance(kind, str) and kind.endswith("List") and "items" in value:
            typed = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
            items = Origin(origin.document, (*origin.path, "items"))
            yield from _flatten(value["items"] or [], items, typed if typed["kind"] else {}, is_read, faults)
        else:
            _check_type(value, origin)
            yield Entry(value, origin)
    except InputError as error:
        if not kind or not isinstance(kind, str) or is_read(kind):
            raise
        faults.append(ignored_note(kind, error))


def _check_type(value: Manifest, origin: Origin) -> None:
    for key in ("kind", "apiVersion"):
        if not value.get(key) or not isinstance(value[key], str):
            raise origin.error(
                f"expected a string, got {show(value[key])}" if key in value else "required", (key,)
            )


def _select(
    found: list[Entry], wanted: Iterable[Resource[Any]], namespace: str, notes: list[str]
) -> Iterator[tuple[Resource[Any], Entry]]:
    by_type = {(kind.api_version, kind.kind): kind for kind in wanted}
    names = tuple(dict.fromkeys(name for _, name in by_type))
    scopes = _custom_scopes(found)
    other_versions: Counter[str] = Counter()
    slips: dict[tuple[str, str], Entry] = {}
    for entry in found:
        api_version, name = entry.manifest["apiVersion"], entry.manifest["kind"]
        kind = by_type.get((api_version, name))
        if kind is None:
            meant, group = _resembled(name, names), api_version.rpartition("/")[0]
            alike = (each for each in by_type.values() if each.kind == meant)
            if like := next((each for each in alike if group in (each.group, "", "extensions")), None):
                if name != like.kind and kinds.is_built_in(like):
                    raise entry.origin.error(
                        f"unknown kind {show(name)}; did you mean {like.kind}?", ("kind",)
                    )
                other_versions[f"{api_version} {name}: berth reads {like.api_version} {like.kind}"] += 1
            continue
        namespaced = kinds.is_namespaced(kind)
        for slip in _check(entry, None if namespaced is None else name).items():
            slips.setdefault(slip, entry)
        hooks = dig(entry.metadata, "annotations").get("helm.sh/hook", "").replace(",", " ").split()
        if hooks and not entry.stored and _INSTALL_HOOKS.isdisjoint(hooks):
            continue
        namespaced = scopes.get((kind.group, name)) if namespaced is None else namespaced
        if namespaced:
            entry.metadata["namespace"] = entry.namespace or namespace
        elif namespaced is not None:
            entry.metadata.pop("namespace", None)
        if "/" in entry.namespace:  # Two objects could then have one key.
            raise entry.origin.error(f"the namespace {show(entry.namespace)} has a slash in it")
        yield kind, entry
    notes += [f"Passed over {count} {what}." for what, count in sorted(other_versions.items())]
    notes += [
        f"Passed over the field {show(key)} of the object at {entry.origin.place()}; did you mean {field}?"
        for (key, field), entry in sorted(slips.items())
    ]


def _is_read(known: tuple[str, ...], kind: str) -> bool:
    """Whether an object of this kind, or a list of it, may matter. A misspelt kind does."""
    return kind == "List" or _resembled(kind.removesuffix("List"), known) is not None


@functools.lru_cache(maxsize=256)
def _resembled(kind: str, known: tuple[str, ...]) -> str | None:
    return nearest(unicodedata.normalize("NFKC", kind).strip(" ."), known, _MISSPELT)


def _custom_scopes(found: list[Entry]) -> dict[tuple[str, str], bool]:
    """Whether each kind that the input defines is namespaced."""
    specs = (
        each.manifest.get("spec") for each in found if each.manifest["kind"] == "CustomResourceDefinition"
    )
    return {
        (str(spec.get("group")), str(spec["names"].get("kind"))): spec.get("scope") != "Cluster"
        for spec in specs
        if isinstance(spec, dict) and isinstance(spec.get("names"), dict)
    }


def _check(entry: Entry, kind: str | None) -> dict[str, str]:
    """Returns what `conform` does."""
    written = entry.manifest.get("metadata")
    entry.stored = isinstance(written, dict) and bool(written.get("uid") and written.get("creationTimestamp"))
    try:
        slips = conform(entry.manifest, kind, entry.origin.document, stored=entry.stored)
    except FieldError as error:
        raise entry.origin.error(error.cause, error.path) from None
    metadata = dict(dig(entry.manifest, "metadata"))  # Through an alias, another object may have the same.
    if not (metadata.get("name") or metadata.get("generateName")):
        raise entry.origin.error("required", ("metadata", "name"))
    entry.manifest = {**entry.manifest, "metadata": metadata}
    return slips


def _reconcile(versions: list[Entry]) -> Entry:
    """One object out of its mentions, in any order: a manifest is applied on top of the latest dump."""
    if len(versions) == 1:
        return versions[0]
    dumps = [entry for entry in versions if entry.stored]
    latest = max(map(_age, dumps), default=None)
    dumped = _only([entry for entry in dumps if _age(entry) == latest])
    written = _only([entry for entry in versions if not entry.stored])
    if dumped and written and written.manifest["kind"] != "Pod":
        return dataclasses.replace(written, manifest=applied(dumped.manifest, written.manifest))
    return written or dumped or versions[0]


def _age(entry: Entry) -> tuple[int, str]:
    version = entry.metadata.get("resourceVersion", "")
    return len(version), version


def _only(entries: list[Entry]) -> Entry | None:
    for other in entries[1:]:
        if other.manifest != entries[0].manifest and not _age(other)[0]:
            raise other.origin.error(f"{other} is also defined, differently, at {entries[0].origin.place()}")
    return max(entries, key=lambda entry: _canonical(entry.manifest), default=None)


def applied(base: Manifest, changes: Manifest) -> Manifest:
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = applied(base[key], value) if both and key != "template" else value
    return result


def _canonical(manifest: Manifest) -> str:
    return json.dumps(manifest, sort_keys=True)
