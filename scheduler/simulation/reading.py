"""From files, folders and standard input to objects."""

import functools
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scheduler.config.documents import Document, DocumentError, Limits, read_bytes, read_large_json
from scheduler.config.errors import FieldError, nearest, show
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.model.resource import Resource
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS
from scheduler.simulation import kinds
from scheduler.simulation.broken_documents import ignored_note, read_skipping_broken
from scheduler.simulation.mentions import canonical, reconcile
from scheduler.simulation.objects import Entry, InputError, Manifest, Objects, Origin, dig
from scheduler.simulation.packed_pods import PackedPod, packed_if_running
from scheduler.simulation.schemas import conform
from scheduler.simulation.unread import report_unread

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
    wanted = [*wanted, *kinds.ONLY_FROM_FILES, POD_DISRUPTION_BUDGETS]
    is_read = functools.partial(_is_read, tuple(kind.kind for kind in wanted))
    try:
        found = [entry for path in dict.fromkeys(paths) for entry in _entries(path, is_read, objects, saved)]
    except DocumentError as error:
        raise InputError(str(error)) from None
    if not found:
        raise InputError("\n".join(["the input holds no objects", *objects.notes]))
    objects.kubernetes_version = kubernetes_version or _newest(saved, objects.notes)
    objects.notes += filter(None, [objects.kubernetes_version.caveat])
    versions: dict[tuple[str, ...], list[Entry]] = {}  # One object may be written in several API versions.
    unnamed, unread = [], list[Entry]()
    for kind, entry in _select(found, wanted, namespace, objects.notes, unread):
        if name := entry.metadata.get("name"):
            versions.setdefault((kind.group, kind.kind, entry.namespace, name), []).append(entry)
        else:
            unnamed.append((kind, entry))
    cluster_sources = {entry.origin.document.source for entry in found if entry.kind == "Node"}
    for each in versions.values():
        objects.put(reconcile(each, objects, cluster_sources))
    serials: Counter[tuple[str, str, str]] = Counter()
    for kind, entry in sorted(unnamed, key=lambda pair: canonical(pair[1].manifest)):
        prefix = entry.metadata["generateName"]
        series = kind.kind, entry.namespace, prefix
        while objects.get(kind, name := f"{prefix}{serials[series]}", entry.namespace):
            serials[series] += 1
        entry.metadata["name"] = name
        objects.put(entry)
    report_unread(unread, objects)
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
    path: Path, is_read: Callable[[str], bool], objects: Objects, saved: set[KubernetesVersion]
) -> Iterator[Entry]:
    """Adds to the objects' notes, and to the versions that snapshots have `saved`."""
    notes, faults, documents = objects.notes, list[str](), list[Document]()
    for file in _files(path):
        known, source = len(faults), "<stdin>" if file == STANDARD_INPUT else str(file)
        if file == STANDARD_INPUT:
            own = read_skipping_broken(
                sys.stdin.buffer.read(LIMITS.size + 1), source, LIMITS, is_read, faults
            )
        elif large := read_large_json(file, LIMITS, packed_if_running):
            own = [large]
        else:
            own = read_skipping_broken(read_bytes(file, LIMITS), source, LIMITS, is_read, faults)
        if len(faults) == known and all(map(_is_empty, own)):
            objects.warn(f"{source} holds no objects, so it adds nothing to this answer.")
        documents += [document for document in own if document.value]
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


def _files(path: Path) -> list[Path]:
    if path == STANDARD_INPUT or not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path}: holds no {', '.join(SUFFIXES)} files")
    return files


def _first_few(items: Sequence[Any], describe: Callable[[Any], str]) -> list[str]:
    notes = [describe(item) for item in items[:_MAX_SIMILAR_NOTES]]
    if more := len(items) - len(notes):
        notes[-1] += f" There are {more:,} more like it."
    return notes


def _is_empty(document: Document) -> bool:
    value = document.value
    is_list = isinstance(value, dict) and "items" in value and str(value.get("kind", "List")).endswith("List")
    return not (value["items"] if is_list else value)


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
    found: list[Entry], wanted: Iterable[Resource[Any]], namespace: str, notes: list[str], unread: list[Entry]
) -> Iterator[tuple[Resource[Any], Entry]]:
    """Adds the objects of other kinds to `unread`."""
    by_type = {(kind.api_version, kind.kind): kind for kind in wanted}
    names = tuple(dict.fromkeys(name for _, name in by_type))
    scopes = _custom_scopes(found)
    known_scopes = {key: kinds.is_namespaced(kind) for key, kind in by_type.items()}
    other_versions: Counter[str] = Counter()
    slips: dict[tuple[str, str], Entry] = {}
    for entry in found:
        api_version, name = entry.outline["apiVersion"], entry.kind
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
            unread.append(entry)
            continue
        namespaced = known_scopes[api_version, name]
        for slip in _check(entry, None if namespaced is None else name).items():
            slips.setdefault(slip, entry)
        if not entry.stored and _is_skipped_hook(entry):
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


def _is_skipped_hook(entry: Entry) -> bool:
    hooks = dig(entry.metadata, "annotations").get("helm.sh/hook", "").replace(",", " ").split()
    return bool(hooks) and _INSTALL_HOOKS.isdisjoint(hooks)


def _is_read(known: tuple[str, ...], kind: str) -> bool:
    """Whether an object of this kind, or a list of it, may matter. A misspelt kind does."""
    return kind == "List" or _resembled(kind.removesuffix("List"), known) is not None


@functools.lru_cache(maxsize=256)
def _resembled(kind: str, known: tuple[str, ...]) -> str | None:
    return nearest(unicodedata.normalize("NFKC", kind).strip(" ."), known, _MISSPELT)


def _custom_scopes(found: list[Entry]) -> dict[tuple[str, str], bool]:
    """Whether each kind that the input defines is namespaced."""
    specs = (each.manifest.get("spec") for each in found if each.kind == "CustomResourceDefinition")
    return {
        (str(spec.get("group")), str(spec["names"].get("kind"))): spec.get("scope") != "Cluster"
        for spec in specs
        if isinstance(spec, dict) and isinstance(spec.get("names"), dict)
    }


def _check(entry: Entry, kind: str | None) -> dict[str, str]:
    """Returns what `conform` does."""
    written = entry.outline.get("metadata")
    entry.stored = isinstance(written, dict) and bool(written.get("uid") and written.get("creationTimestamp"))
    slips = {}
    try:
        if not isinstance(entry.outline, PackedPod):
            slips = conform(entry.manifest, kind, entry.origin.document, stored=entry.stored)
    except FieldError as error:
        raise entry.origin.error(error.cause, error.path) from None
    metadata = dig(entry.outline, "metadata")
    if not (metadata.get("name") or metadata.get("generateName")):
        raise entry.origin.error("required", ("metadata", "name"))
    if not entry.origin.document.is_plain_json:  # Through an alias, another object may have the same.
        entry.manifest = {**entry.manifest, "metadata": dict(metadata)}
    return slips
