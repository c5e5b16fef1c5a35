"""The objects of a simulated cluster, each with the place that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from scheduler.config.documents import Document
from scheduler.config.errors import FieldPath, spell
from scheduler.model.kubernetes_version import DEFAULT_VERSION
from scheduler.model.resource import Resource
from scheduler.model.selectors import LabelSelector, Selector, to_selector

Manifest = dict[str, Any]


class InputError(Exception):
    """The input cannot be simulated. Its text is `file:line:column: cause`."""


@dataclass(frozen=True, slots=True)
class Origin:
    document: Document
    path: FieldPath = ()

    def place(self, path: FieldPath = ()) -> str:
        return self.document.place((*self.path, *path))

    def error(self, cause: str, path: FieldPath = ()) -> InputError:
        return InputError(
            f"{self.place(path)}: {spell(path)}: {cause}" if path else f"{self.place()}: {cause}"
        )


@dataclass(slots=True)
class Entry:
    """Manifests share their parts, so a change replaces `manifest`, or follows `own`."""

    manifest: Manifest
    origin: Origin
    stored: bool = False
    """It is a dump of an object that an API server has admitted."""
    refusal: str = ""
    """Why an API server would not admit this pod."""

    @property
    def metadata(self) -> Manifest:
        metadata: Manifest = self.manifest["metadata"]
        return metadata

    @property
    def spec(self) -> Manifest:
        return dig(self.manifest, "spec")

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace", ""))

    def __str__(self) -> str:
        return f"{self.manifest['kind']} {f'{self.namespace}/' if self.namespace else ''}{self.name}"

    def own(self) -> Manifest:
        """The manifest, now free to be changed in place."""
        self.manifest = msgspec.json.decode(msgspec.json.encode(self.manifest), type=Manifest)
        return self.manifest


class Objects:
    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str], dict[tuple[str, str], Entry]] = {}
        self.kubernetes_version = DEFAULT_VERSION
        self.notes: list[str] = []
        """What was ignored or assumed, for the user."""

    def put(self, entry: Entry) -> None:
        manifest = entry.manifest
        entry.metadata.setdefault("uid", f"{manifest['kind']}/{entry.namespace}/{entry.name}")
        entries = self._kinds.setdefault((manifest["apiVersion"], manifest["kind"]), {})
        entries[entry.namespace, entry.name] = entry

    def get(self, kind: Resource[Any], name: str, namespace: str = "") -> Entry | None:
        return self._kinds.get((kind.api_version, kind.kind), {}).get((namespace, name))

    def of(self, kind: Resource[Any]) -> list[Entry]:
        """In order of namespace and name, so that the order of the input never matters."""
        entries = self._kinds.get((kind.api_version, kind.kind), {})
        return [entries[key] for key in sorted(entries)]

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entries in self._kinds.values() for entry in entries.values())


def dig(manifest: Manifest, *keys: str) -> Manifest:
    """The mapping under these keys, or an empty one."""
    for key in keys:
        manifest = manifest.get(key) or {}
    return manifest


def blank(kind: Resource[Any], name: str, namespace: str = "", **metadata: Any) -> Manifest:
    scope = {"namespace": namespace} if namespace else {}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {**metadata, "name": name, **scope},
    }


def owned_by(owner: Entry) -> list[Manifest]:
    """The `ownerReferences` of an object that `owner` controls."""
    identity = {key: owner.manifest[key] for key in ("apiVersion", "kind")}
    return [{**identity, "name": owner.name, "uid": owner.metadata["uid"], "controller": True}]


def controller_of(entry: Entry) -> tuple[str, str]:
    """Its kind and name, or empty strings."""
    for owner in entry.metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            return owner.get("kind", ""), owner.get("name", "")
    return "", ""


def selector_of(entry: Entry) -> Selector:
    """Its `spec.selector`, a label selector. With none, everything."""
    try:
        return to_selector(msgspec.convert(dig(entry.spec, "selector"), LabelSelector))
    except ValueError as error:
        raise entry.origin.error(str(error), ("spec", "selector")) from None
